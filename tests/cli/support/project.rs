//! A project in a temporary folder, and ways to run rdrv in it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rayon::prelude::*;

use super::{Run, cloud, find_tool, is_root, sh};

pub const RDRV: &str = env!("CARGO_BIN_EXE_rdrv");
/// The lock of a project that has no track of its own.
pub const LOCK: &str = "derivations/tracks/default.lock";
const NOBODY: u32 = 65534;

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

    /// A project whose target `it` unpacks the file `archive`, which the test must write.
    pub fn unpacking(options: &str) -> Self {
        let project = Self::empty();
        let url = url::Url::from_file_path(project.root.join("archive")).unwrap();
        let main = format!("targets = {{\"it\": url(\"{url}\", unpack = True{options})}}");
        project.write("derivations/main.star", main);
        project
    }

    pub fn with_busybox(main: &str) -> Self {
        let project = Self::new(&format!("BASE = local(\"rootfs\")\n{main}"));
        static APPLETS: LazyLock<String> = LazyLock::new(|| sh(Path::new("/"), "busybox --list"));
        let bin = project.root.join("rootfs/bin");
        fs::create_dir_all(&bin).unwrap();
        fs::copy(find_tool("busybox").unwrap(), bin.join("busybox")).unwrap();
        for applet in APPLETS.lines().filter(|applet| *applet != "busybox") {
            symlink("busybox", bin.join(applet)).unwrap();
        }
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

    /// Copies Debian's CMake into `rootfs`, with the program that runs its builds.
    pub fn install_cmake(&self, generator: &str) {
        self.install(Path::new("/usr/bin/cmake"), "/usr/bin/cmake");
        self.install(&find_tool(generator).unwrap(), &format!("/usr/bin/{generator}"));
        self.sh("cp -r --parents /usr/share/cmake-*/Modules /usr/share/cmake-*/Templates rootfs");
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

    /// Configures a mirror for each address prefix.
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
        let script = self.with_rdrv_function(script);
        self.finish(self.start(self.program(Path::new("sh"), &["-euc", &script])))
    }

    /// Like `script`, but as root in a new namespace, such as `--mount` or `--net`.
    pub fn script_in(&self, namespace: &str, script: &str) -> Run {
        let script = self.with_rdrv_function(script);
        let mut arguments = vec![namespace, "sh", "-euc", &script];
        if !is_root() {
            arguments.insert(0, "--map-root-user");
        }
        self.finish(self.start(self.program(Path::new("unshare"), &arguments)))
    }

    fn with_rdrv_function(&self, script: &str) -> String {
        format!("rdrv() {{ '{}' \"$@\"; }}\n{script}", self.binary().display())
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<String>) {
        self.env.push((name.to_owned(), value.into()));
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
        command.envs(cloud::closed_defaults()).envs(self.env.iter().cloned());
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
    /// On a file system mounted with `discard` each deletion waits for the disk, so many run at once.
    fn drop(&mut self) {
        static POOL: LazyLock<rayon::ThreadPool> =
            LazyLock::new(|| rayon::ThreadPoolBuilder::new().num_threads(16).build().unwrap());
        POOL.install(|| remove_tree(&self.outside));
    }
}

fn remove_tree(folder: &Path) {
    // Outputs may hold folders without write permission.
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    let entries = Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten());
    entries.par_iter().for_each(|entry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => remove_tree(&entry.path()),
        _ => drop(fs::remove_file(entry.path())),
    });
    let _ = fs::remove_dir(folder);
}
