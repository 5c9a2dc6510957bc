//! Builds that wait until a test lets them go on, by running `sleep MARKER || ...`.

use std::sync::atomic::{AtomicU32, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::wait_until;

/// Ends the `sleep` of every build that has the marker, as if its work were done.
pub fn release(marker: &str) {
    for process in sleepers(marker) {
        // It may have ended since it was listed.
        let _ = kill(process, Signal::SIGKILL);
    }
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

/// Waits until `count` builds or more are in `sleep MARKER`.
#[track_caller]
pub fn wait_for_sleepers(marker: &str, count: usize) {
    wait_until(&format!("{count} builds sleep"), || sleepers(marker).len() >= count);
}

/// A time to sleep that no other call, and no other run of the tests, gets.
pub fn marker() -> String {
    static SECONDS: AtomicU32 = AtomicU32::new(600);
    format!("{}.{}", SECONDS.fetch_add(1, Ordering::Relaxed), std::process::id())
}
