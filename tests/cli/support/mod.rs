//! A project in a temporary folder, and ways to look at what rdrv did with it.

pub mod cache;
pub mod debian;
pub mod git;
pub mod http;
pub mod libraries;
#[path = "../../../src/gpu/formats/samples.rs"]
pub mod samples;
pub mod servers;
pub mod sleeper;
pub mod slurm;

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const RDRV: &str = env!("CARGO_BIN_EXE_rdrv");
const NOBODY: u32 = 65534;

/// Ends the test as skipped unless all these programs are installed. In CI that is a failure.
macro_rules! require {
    ($($tool:expr),+) => {
        if !($($crate::support::has_tool($tool))&&+) {
            return;
        }
    };
}
pub(crate) use require;

/// A project whose `rootfs` is busybox, with `BASE` bound to it and `main` as the rest of its recipe.
macro_rules! project {
    ($main:expr) => {{
        $crate::support::require!("busybox");
        $crate::support::Project::with_busybox($main)
    }};
}
pub(crate) use project;

pub fn find_tool(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tools");
    // One certain copy, such as `jobserver/bin/make`, which is newer than Debian's.
    if name.contains('/') {
        return Some(tools.join(name)).filter(|tool| tool.is_file());
    }
    let unpacked =
        ["debian/usr/bin", "debian/usr/sbin", "seaweedfs/bin", "python/bin", "actionlint/bin"]
            .map(|it| tools.join(it));
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into()]).chain(unpacked);
    folders.map(|folder| folder.join(name)).find(|tool| tool.is_file())
}

/// `root` stands for being that user.
pub fn has_tool(name: &str) -> bool {
    let is_found = if name == "root" { is_root() } else { find_tool(name).is_some() };
    if !is_found {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "it needs `{name}`");
        // Straight to the stream, which the test harness does not capture.
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let line = format!("SKIPPED {test}: it needs `{name}`\n");
        std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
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

pub struct Project {
    /// Holds the project, and beside it a home folder and whatever a test needs outside.
    pub outside: PathBuf,
    pub root: PathBuf,
    pub env: Vec<(String, String)>,
    is_plain_user: bool,
    _temporary: tempfile::TempDir,
}

impl Project {
    /// A folder with nothing in it, so that rdrv uses the shipped recipes.
    pub fn empty() -> Self {
        let temporary = tempfile::Builder::new().prefix("rdrv-test").tempdir().unwrap();
        let outside = temporary.path().canonicalize().unwrap();
        // Spaces, commas and colons are what mount options and apt's files stumble over.
        let root = outside.join("a project, v:1");
        fs::create_dir(&root).unwrap();
        Self { outside, root, env: Vec::new(), is_plain_user: false, _temporary: temporary }
    }

    pub fn new(main: &str) -> Self {
        let project = Self::empty();
        project.write("derivations/main.star", main);
        project
    }

    /// Its target `it` unpacks the file `archive`, which the test is to make.
    pub fn unpacking(options: &str) -> Self {
        let project = Self::empty();
        let url = url::Url::from_file_path(project.root.join("archive")).unwrap();
        let main = format!("targets = {{\"it\": url(\"{url}\", unpack = True{options})}}");
        project.write("derivations/main.star", main);
        project
    }

    pub fn with_busybox(main: &str) -> Self {
        let project = Self::new(&format!("BASE = local(\"rootfs\")\n{main}"));
        fs::create_dir_all(project.root.join("rootfs/bin")).unwrap();
        let busybox = find_tool("busybox").unwrap();
        let script = format!(
            "cp {} busybox; for tool in $(./busybox --list); do [ -e $tool ] || ln -s busybox $tool; done",
            busybox.display()
        );
        sh(&project.root.join("rootfs/bin"), &script);
        project
    }

    /// Copies a program of this machine into `rootfs`, with the libraries that it needs.
    pub fn install(&self, program: &Path, place: &str) {
        self.sh(&format!(
            "install -D '{program}' 'rootfs{place}'
            ldd '{program}' | grep -o '/[^ ]*' | while read -r library; do
                case $library in /lib64/*) folder=lib64 ;; *) folder=lib/x86_64-linux-gnu ;; esac
                install -D \"$library\" \"rootfs/$folder/${{library##*/}}\"
            done",
            program = program.display()
        ));
    }

    /// From here on rdrv runs as a user without privileges or sub-uids, also if the tests are root.
    pub fn drop_privileges(&mut self) {
        if is_root() {
            // The binary may lie in a home folder that others cannot enter.
            sh(&self.outside, &format!("ln '{RDRV}' rdrv 2>/dev/null || cp '{RDRV}' rdrv"));
            sh(
                &self.outside,
                &format!(
                    "chmod 755 .; find . ! -path ./rdrv -exec chown -h {NOBODY}:{NOBODY} {{}} +"
                ),
            );
            self.is_plain_user = true;
        }
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Has rdrv fetch all that starts with a prefix from its mirror.
    pub fn mirror(&self, mirrors: &[(&str, &str)]) {
        let lines = mirrors.iter().map(|(prefix, mirror)| format!("{prefix:?} = {mirror:?}\n"));
        self.write(
            "../home/.config/rdrv/rdrv.toml",
            format!("[mirrors]\n{}", String::from_iter(lines)),
        );
    }

    pub fn has(&self, path: &str) -> bool {
        self.root.join(path).symlink_metadata().is_ok()
    }

    pub fn mode(&self, path: &str) -> u32 {
        self.root.join(path).metadata().unwrap().permissions().mode() & 0o7777
    }

    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) {
        let text = self.read(path);
        assert!(text.contains(from), "{path} lacks {from}");
        self.write(path, text.replace(from, to));
    }

    #[track_caller]
    pub fn edit_recipe(&self, from: &str, to: &str) {
        self.edit("derivations/main.star", from, to);
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        sh(&self.root, script)
    }

    /// Everything below a folder, as `find` prints it without the leading `./`.
    pub fn listing(&self, folder: &str) -> Vec<String> {
        let text = sh(&self.root.join(folder), "find . -mindepth 1 | cut -c 3- | LC_ALL=C sort");
        text.lines().map(str::to_owned).collect()
    }

    pub fn binary(&self) -> PathBuf {
        if self.is_plain_user { self.outside.join("rdrv") } else { RDRV.into() }
    }

    /// A script in which `rdrv` runs the binary.
    pub fn script(&self, script: &str) -> Run {
        let script = format!("rdrv() {{ '{}' \"$@\"; }}\n{script}", self.binary().display());
        self.finish(self.start(self.program(Path::new("sh"), &["-euc", &script])))
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(&self.binary(), arguments)
    }

    pub fn program(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.root).stdin(Stdio::null()).env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.outside.join("home"));
        command.envs(self.env.iter().cloned());
        if self.is_plain_user {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// `line` is split at spaces.
    pub fn rdrv(&self, line: &str) -> Run {
        self.rdrv_with(&line.split(' ').collect::<Vec<_>>())
    }

    pub fn rdrv_with(&self, arguments: &[&str]) -> Run {
        self.finish(self.start(self.command(arguments)))
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.start(self.command(&line.split(' ').collect::<Vec<_>>()))
    }

    pub fn start(&self, mut command: Command) -> Child {
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn finish(&self, child: Child) -> Run {
        let output = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Run {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// A successful `realise --json`.
    #[track_caller]
    pub fn realise(&self, line: &str) -> Run {
        self.rdrv(&format!("realise --json {line}")).succeeds()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // Outputs may hold folders that their owner cannot change.
        let _ = Command::new("find")
            .arg(&self.outside)
            .args(["-type", "d", "-exec", "chmod", "u+rwx", "{}", ";"])
            .output();
    }
}

#[derive(Debug)]
pub struct Run {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Each of `parts` is somewhere in the output.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(
                self.stdout.contains(part) || self.stderr.contains(part),
                "no `{part}` in:\n{}\n{}",
                self.stdout,
                self.stderr
            );
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self:#?}"))
    }

    pub fn tree(&self) -> String {
        self.json()["targets"][0]["tree"].as_str().unwrap().to_owned()
    }

    /// The names of the steps with this outcome, sorted.
    pub fn steps(&self, outcome: &str) -> Vec<String> {
        let json = self.json();
        let steps = json["steps"].as_array().unwrap().iter();
        let names = steps
            .filter(|step| step["outcome"] == outcome)
            .map(|step| step["name"].as_str().unwrap().to_owned());
        Vec::from_iter(BTreeSet::from_iter(names))
    }

    #[track_caller]
    pub fn built(self, names: &[&str]) -> Self {
        assert_eq!(self.steps("built"), names, "{}", self.stderr);
        self
    }
}
