//! The machine that runs the tests: its programs, its user and its environment.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub fn find_tool(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools");
    // A specific copy, such as `jobserver/bin/make`, which is newer than Debian's.
    if name.contains('/') {
        return Some(tools.join(name)).filter(|tool| tool.is_file());
    }
    let unpacked =
        ["debian/usr/bin", "debian/usr/sbin", "seaweedfs/bin", "python/bin", "actionlint/bin"]
            .map(|it| tools.join(it));
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]).chain(unpacked);
    folders.map(|folder| folder.join(name)).find(|tool| tool.is_file())
}

/// Reports the test as skipped if the program is missing. The name `root` asks for that user instead.
pub fn has_tool(name: &str) -> bool {
    let is_found = if name == "root" { is_root() } else { find_tool(name).is_some() };
    if !is_found {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "it needs `{name}`");
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        report(&format!("SKIPPED {test}: it needs `{name}`"));
    }
    is_found
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

/// Runs a script on the host and returns what it printed.
#[track_caller]
pub fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-euc", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Prints a line that the test harness does not capture.
pub fn report(line: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes()).unwrap();
}

/// A count that the scripts in `bench/` raise through an environment variable.
pub fn count_from(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |count| count.parse().unwrap())
}

pub fn send_signal(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}
