//! In every kind of wait, a signal ends rdrv within a second, and `--deadline` is kept.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::cache::{Cached, noise};
use crate::support::debian::Archive;
use crate::support::http::{Server, basic_challenge, response};
use crate::support::servers::Daemon;
use crate::support::sleeper::{marker, sleepers, wait_for_sleepers};
use crate::support::{Project, Run, project, require, wait_until};

const BUILD: &str =
    r#"targets = {"it": derivation(name = "it", base = BASE, run = "touch /out/it")}"#;
/// What a busy machine may add to a deadline.
const SLACK: Duration = Duration::from_secs(2);

/// A command that gets stuck.
struct Stuck {
    cached: Cached,
    line: String,
    is_waiting: Box<dyn Fn(&Project) -> bool>,
    /// Of a `sleep` that a child of rdrv has started, and that must not survive.
    marker: Option<String>,
    /// How long the wait may outlast the deadline.
    overrun: Duration,
}

impl Stuck {
    fn new(main: &str, line: &str, is_waiting: impl Fn(&Project) -> bool + 'static) -> Self {
        let (cached, is_waiting) = (Cached::new(Project::with_busybox(main)), Box::new(is_waiting));
        Self { cached, line: line.to_owned(), is_waiting, marker: None, overrun: Duration::ZERO }
    }

    /// Until `server` has had a request that starts with `request`.
    fn at(server: Server, request: &'static str, main: &str, line: &str) -> Self {
        Self::new(main, line, move |_| server.requests().iter().any(|it| it.starts_with(request)))
    }

    /// Until stderr holds `words`.
    fn saying(words: &'static str, main: &str, line: &str) -> Self {
        Self::new(main, line, move |project| project.read("../stderr").contains(words))
    }

    /// With `program` replaced by a script whose own child never ends.
    fn in_child(program: &str, main: &str, line: &str) -> Self {
        let marker = marker();
        let awaited = marker.clone();
        let mut stuck = Self::new(main, line, move |_| !sleepers(&awaited).is_empty());
        stuck.fake(program, &format!("sleep {marker} & wait"));
        Self { marker: Some(marker), ..stuck }
    }

    fn fake(&mut self, program: &str, script: &str) {
        self.cached.write(&format!("../bin/{program}"), format!("#!/bin/sh\n{script}\n"));
        self.cached.sh("chmod +x ../bin/*");
        let path =
            format!("{}/bin:{}", self.cached.outside.display(), std::env::var("PATH").unwrap());
        self.cached.set_env("PATH", path);
    }

    fn pushing(mut self) -> Self {
        self.line = self.cached.pushing("store", &self.line);
        self
    }

    fn start(&self, options: &[&str]) -> std::process::Child {
        let mut command = self.cached.command(&Vec::from_iter(self.line.split(' ')));
        let stderr = File::create(self.cached.outside.join("stderr")).unwrap();
        command.args(options).stdout(std::process::Stdio::null()).stderr(stderr).spawn().unwrap()
    }

    fn finish(&self, mut rdrv: std::process::Child) -> Run {
        wait_until("rdrv has ended", || rdrv.try_wait().unwrap().is_some());
        let (status, stderr) = (rdrv.wait().unwrap().code(), self.cached.read("../stderr"));
        Run { status, stdout: String::new(), stderr }
    }

    fn leaves_no_child(&self) {
        wait_until("the child's child has ended", || {
            self.marker.iter().all(|it| sleepers(it).is_empty())
        });
    }
}

/// The best of three counts, since a busy machine may not run rdrv at all for a second.
fn answers_within_a_second(signal: Signal, set_up: fn() -> Stuck) {
    // Under `nohup` rdrv would inherit an ignored SIGHUP. A handler is not inherited.
    signal_hook::flag::register(Signal::SIGHUP as i32, Arc::default()).unwrap();
    let mut times = Vec::new();
    while times.last().is_none_or(|it| *it > Duration::from_secs(1)) {
        assert!(times.len() < 3, "{times:?}");
        let stuck = set_up();
        let rdrv = stuck.start(&[]);
        wait_until("rdrv waits", || (stuck.is_waiting)(&stuck.cached));
        let sent = Instant::now();
        kill(Pid::from_raw(rdrv.id().cast_signed()), signal).unwrap();
        let run = stuck.finish(rdrv);
        times.push(sent.elapsed());
        run.exits(128 + signal as i32).says(&["interrupted"]);
        stuck.leaves_no_child();
    }
}

/// On a busy machine a short deadline may come before the wait does.
fn keeps_the_deadline(set_up: fn() -> Stuck) {
    for seconds in [3, 10, 30] {
        let (stuck, started) = (set_up(), Instant::now());
        let mut rdrv = stuck.start(&["--deadline", &format!("{seconds}s")]);
        let mut has_waited = false;
        wait_until("rdrv has ended", || {
            has_waited |= (stuck.is_waiting)(&stuck.cached);
            rdrv.try_wait().unwrap().is_some()
        });
        let (took, run) = (started.elapsed(), stuck.finish(rdrv));
        assert!(
            took < Duration::from_secs(seconds) + stuck.overrun + SLACK,
            "{took:?}: {}",
            run.stderr
        );
        assert!(matches!(run.status, Some(1 | 75)), "{run:?}");
        run.says(&["deadline"]);
        stuck.leaves_no_child();
        if has_waited {
            return;
        }
    }
    panic!("rdrv never got as far as the wait");
}

macro_rules! waits {
    ($($name:ident: $signal:ident),+ $(,)?) => {$(
        mod $name {
            use super::*;

            #[test]
            fn ends_on_a_signal() {
                require!("busybox");
                answers_within_a_second(Signal::$signal, super::$name);
            }

            #[test]
            fn ends_at_the_deadline() {
                require!("busybox");
                keeps_the_deadline(super::$name);
            }
        }
    )+};
}

waits! {
    tls_handshake: SIGINT,
    response_headers: SIGTERM,
    dripping_body: SIGHUP,
    back_off: SIGINT,
    cache_look_up: SIGINT,
    folder_cache_that_hangs: SIGINT,
    silent_upload: SIGINT,
    sweep_marker: SIGINT,
    git: SIGINT,
    credential_helper: SIGINT,
    hashing: SIGINT,
    lock_file: SIGINT,
    store_under_gc: SIGINT,
}

fn hang() -> Vec<u8> {
    std::thread::sleep(Duration::from_secs(600));
    Vec::new()
}

fn download(url: &str) -> String {
    format!(r#"targets = {{"it": url("{url}")}}"#)
}

/// Sends `start` to its first client, and then a byte every tenth of a second if `drips`.
fn raw_server(scheme: &str, start: &'static str, drips: bool) -> Stuck {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("{scheme}://{}/file", listener.local_addr().unwrap());
    let has_client = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_client);
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let _ = stream.read(&mut [0; 4096]).and_then(|_| stream.write_all(start.as_bytes()));
        flag.store(true, Ordering::SeqCst);
        while !drips || stream.write_all(b" ").is_ok() {
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    Stuck::new(&download(&url), "realise it", move |_| has_client.load(Ordering::SeqCst))
}

fn tls_handshake() -> Stuck {
    raw_server("https", "", false)
}

fn response_headers() -> Stuck {
    raw_server("http", "HTTP/1.1 200 OK\r\n", false)
}

fn dripping_body() -> Stuck {
    raw_server("http", "HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n", true)
}

fn back_off() -> Stuck {
    let server = Server::start(|_, _| response("429 Too Many Requests\r\nRetry-After: 60", ""));
    let main = download(&server.url("file"));
    Stuck::at(server, "GET", &main, "realise it")
}

fn cache_look_up() -> Stuck {
    let server = Server::start(|_, _| hang());
    let line = format!("plan it --cache {}", server.url("cache"));
    Stuck::at(server, "GET", BUILD, &line)
}

/// Opening a pipe that nobody writes to blocks, as a dead network file system does.
fn folder_cache_that_hangs() -> Stuck {
    let is_open_for_reading = |project: &Project| {
        use std::os::unix::fs::OpenOptionsExt;
        let mut options = File::options();
        let pipe = options.write(true).custom_flags(nix::fcntl::OFlag::O_NONBLOCK.bits());
        // Kept open, so that rdrv's read blocks in turn.
        pipe.open(project.outside.join("cache/meta/format")).map(std::mem::forget).is_ok()
    };
    let stuck = Stuck::new(BUILD, "plan it", is_open_for_reading).pushing();
    stuck.cached.sh("mkdir -p ../cache/meta; mkfifo ../cache/meta/format");
    stuck
}

fn silent_upload() -> Stuck {
    let server = Server::with_bodies(|_, head, _| match head {
        _ if head.starts_with("PUT /cache/packs/") => hang(),
        _ if head.starts_with("PUT") => response("201 Created", ""),
        _ => response("404 Not Found", ""),
    });
    let url = server.url("cache");
    let main = BUILD.replace("touch /out/it", "echo it > /out/it");
    let mut stuck = Stuck::at(server, "PUT /cache/packs/", &main, "realise it");
    stuck.cached.url = url;
    Stuck { overrun: Duration::from_secs(1), ..stuck.pushing() }
}

fn sweep_marker() -> Stuck {
    let stuck = Stuck::saying("for `rdrv gc` to finish", BUILD, "realise it").pushing();
    stuck.cached.sh("mkdir -p ../cache/meta; date +%s > ../cache/meta/sweep");
    stuck
}

fn git() -> Stuck {
    let main = r#"targets = {"it": git("file:///nowhere/top.git", "main")}"#;
    let mut stuck = Stuck::in_child("git", main, "realise it");
    let sleep = format!("sleep {} & wait", stuck.marker.as_ref().unwrap());
    stuck.fake("git", &format!("case \"$*\" in *ls-remote*) {sleep} ;; *) exit 1 ;; esac"));
    stuck
}

fn credential_helper() -> Stuck {
    let server = Server::start(|_, _| basic_challenge());
    let main = format!(r#"targets = {{"it": oci("127.0.0.1:{}/image:1")}}"#, server.port);
    let stuck = Stuck::in_child("docker-credential-slow", &main, "realise it");
    stuck.cached.write("../home/.docker/config.json", r#"{"credsStore": "slow"}"#);
    stuck
}

fn hashing() -> Stuck {
    let is_open = |project: &Project| {
        let file = project.root.join("src/holes");
        let processes = std::fs::read_dir("/proc").unwrap().flatten();
        let mut open = processes.filter_map(|it| it.path().join("fd").read_dir().ok()).flatten();
        open.any(|it| it.and_then(|it| it.path().read_link()).is_ok_and(|it| it == file))
    };
    let stuck = Stuck::new(r#"targets = {"it": local("src")}"#, "plan it", is_open);
    stuck.cached.sh("mkdir src; truncate -s 500G src/holes");
    stuck
}

/// Locks `path` as another rdrv would, until the test drops the result.
fn locked_out(main: &str, prepare: &str, path: &str) -> Stuck {
    let stuck = Stuck::new(main, "realise it", |_| false);
    stuck.cached.script(prepare).succeeds();
    let file = File::open(stuck.cached.root.join(path)).unwrap();
    file.lock().unwrap();
    let has_waiter = move |_: &Project| {
        let inode = format!(":{} ", std::os::unix::fs::MetadataExt::ino(&file.metadata().unwrap()));
        let locks = std::fs::read_to_string("/proc/locks").unwrap();
        locks.lines().any(|line| line.contains("->") && line.contains(&inode))
    };
    Stuck { is_waiting: Box::new(has_waiter), ..stuck }
}

fn lock_file() -> Stuck {
    let main = download(&Server::serving("hello").url("file"));
    locked_out(&main, "mkdir -p derivations/tracks", "derivations/tracks")
}

fn store_under_gc() -> Stuck {
    locked_out(BUILD, "rdrv gc", "store/gc.lock")
}

#[test]
fn a_signal_ends_the_wait_for_another_rdrv() {
    require!("busybox");
    answers_within_a_second(Signal::SIGINT, another_rdrv);
    keeps_the_deadline(another_rdrv);
}

fn another_rdrv() -> Stuck {
    struct KillOnDrop(std::process::Child);
    impl Drop for KillOnDrop {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let marker = marker();
    let main = BUILD.replace("touch /out/it", &format!("sleep {marker}"));
    let stuck = Stuck::saying("for another rdrv", &main, "realise it");
    let other = KillOnDrop(stuck.cached.spawn("realise it"));
    wait_for_sleepers(&marker, 1);
    let is_waiting = move |project: &Project| {
        let _lives_as_long_as_this = &other;
        (stuck.is_waiting)(project)
    };
    Stuck { is_waiting: Box::new(is_waiting), ..stuck }
}

#[test]
fn a_signal_ends_the_wait_for_a_slurm_controller_that_hangs() {
    require!("busybox");
    answers_within_a_second(Signal::SIGINT, || {
        let mut stuck = Stuck::in_child("squeue", BUILD, "realise it --on slurm").pushing();
        stuck.fake("sbatch", "echo 1");
        ["sinfo", "scontrol", "scancel"].into_iter().for_each(|program| stuck.fake(program, ""));
        stuck
    });
}

#[test]
fn apt_ends_on_a_signal_and_at_the_deadline() {
    require!("busybox", "apt-get", "gpg");
    let apt = || {
        let server = Server::start(|_, _| hang());
        let mirror = server.url("");
        let main = r#"targets = {"it": debs(name = "it", suite = "sid", packages = ["it"])}"#;
        let mut stuck = Stuck::at(server, "GET", main, "realise it");
        Archive::for_project(&mut stuck.cached);
        stuck.cached.set_env("RDRV_DEBIAN_MIRROR", mirror);
        stuck
    };
    answers_within_a_second(Signal::SIGINT, apt);
    keeps_the_deadline(apt);
}

#[test]
fn a_build_that_ignores_sigint_is_killed_at_the_deadline() {
    require!("busybox");
    keeps_the_deadline(|| {
        let marker = marker();
        let script = format!("trap '' INT; sleep {marker}\", resumable = True");
        let main = BUILD.replace("touch /out/it\"", &script);
        let sleeping = marker.clone();
        let stuck = Stuck::new(&main, "realise it", move |_| !sleepers(&sleeping).is_empty());
        Stuck { marker: Some(marker), ..stuck }
    });
}

#[test]
fn a_finished_steps_upload_passes_the_deadline_while_it_moves() {
    require!("nginx");
    let mut cached = Cached::new(project!(&BUILD.replace("touch /out/it", "cp /noise /out")));
    cached.write("rootfs/noise", noise(1, 8 << 20));
    cached.realise("it --store ../a");
    let nginx = Daemon::nginx(&cached, false);
    let port = nginx.port;
    let slow = Server::with_bodies(move |_, head, body| {
        let mut content = Vec::new();
        while body.take(100_000).read_to_end(&mut content).unwrap() > 0 {
            std::thread::sleep(Duration::from_millis(if content.len() > 100_000 { 90 } else { 0 }));
        }
        crate::support::http::forward(port, head, &mut &content[..])
    });
    cached.url = slow.url("cache");
    let started = Instant::now();
    cached.push("a", "it --deadline 5s").warns(0);
    assert!(started.elapsed() > Duration::from_secs(5));
    cached.pull("b", "it").substituted(&["it"]);
}
