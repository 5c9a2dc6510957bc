//! Builds that wait until a test lets them go on, by running `sleep MARKER || ...`.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// Ends the `sleep` of every build that has the marker, as if its work were done.
pub fn release(marker: &str) {
    for process in sleepers(marker) {
        // It may have ended since it was listed.
        let _ = kill(process, Signal::SIGKILL);
    }
}

pub fn send_signal(child: &std::process::Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

/// The builds that are in `sleep MARKER`.
pub fn sleepers(marker: &str) -> Vec<Pid> {
    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    processes
        .filter(|it| {
            std::fs::read(it.path().join("cmdline"))
                .is_ok_and(|line| line == format!("sleep\0{marker}\0").as_bytes())
        })
        .filter_map(|it| it.file_name().to_str()?.parse().ok().map(Pid::from_raw))
        .collect()
}

/// A time to sleep that no other test, and no other run of the tests, uses.
pub fn marker(number: u32) -> String {
    format!("{}.{}", 600 + number, std::process::id())
}
