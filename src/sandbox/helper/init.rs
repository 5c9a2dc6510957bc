//! The sandbox's first process: it mounts the root, runs the programs and reaps orphans.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sched::sched_setaffinity;
use nix::sys::prctl::set_dumpable;
use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{Pid, setsid};
use rustix::io::retry_on_intr;
// nix's `wait` reaps a process that a real-time signal killed, and then loses its status.
use rustix::process::{WaitOptions, getpriority_process, wait, waitpgid};

use super::terminal::Terminal;
use super::{limits, mounts};
use crate::sandbox::error::{During, SetupError, Stage};
use crate::sandbox::signals::{Forwarder, is_init};
use crate::sandbox::spec::{
    ExitReport, Isolation, Process, Program, Request, Spec, UMASK, cpu_set,
};
use crate::sandbox::{kernel, probe};

pub fn run(Request { folder, spec, is_probe }: &Request) -> Result<ExitReport, SetupError> {
    std::env::set_current_dir(folder).during(Stage::Start, "enter its folder")?;
    umask(Mode::from_bits_truncate(UMASK));
    if spec.isolation.is_build() {
        limits::set_for_build().during(Stage::Start, "set its resource limits")?;
    }
    limit_to_cores(spec).during(Stage::Start, "set its CPU affinity")?;
    if !spec.is_attached {
        start_session().during(Stage::Start, "start a session")?;
    }
    mounts::enter_root(spec)?;
    if *is_probe {
        probe::change_root()?;
    }
    protect_from_programs(spec)
        .during(Stage::Start, "protect its first process from its programs")?;
    let mut signals = Forwarder::new().during(Stage::Start, "watch for signals")?;
    if let Isolation::Container(Process { stop_signal: Some(signal), .. }) = spec.isolation {
        signals.stop_signal = signal;
    }

    std::env::set_current_dir(&spec.workdir)
        .during(Stage::Start, format_args!("enter `{}`", spec.workdir.display()))?;

    let mut exit = ExitReport::default();
    for (index, program) in spec.programs.iter().enumerate() {
        let status = run_program(spec, program, &mut signals)
            .during(Stage::Program, format_args!("run `{}`", program.name.display()))?;
        (exit.program, exit.status) = (index, status);
        exit.was_interrupted = signals.has_interrupted;
        if status != 0 || exit.was_interrupted {
            break;
        }
    }
    let peak_kibibytes = getrusage(UsageWho::RUSAGE_CHILDREN).map_or(0, |usage| usage.max_rss());
    exit.peak_memory = u64::try_from(peak_kibibytes).unwrap_or(0) * 1024;
    Ok(exit)
}

fn limit_to_cores(spec: &Spec) -> io::Result<()> {
    if spec.cores.is_empty() {
        return Ok(());
    }
    // If memory runs out despite the budget, the kernel should kill a build, not the user's editor.
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
    Ok(sched_setaffinity(Pid::this(), &cpu_set(&spec.cores)?)?)
}

/// Call it while `/proc` is still writable.
fn start_session() -> io::Result<()> {
    setsid()?;
    // Linux may schedule each session as a group, and then heeds only the group's own niceness.
    if let Ok(niceness @ 1..) = getpriority_process(None) {
        let _ = std::fs::write("/proc/self/autogroup", niceness.to_string());
    }
    Ok(())
}

fn protect_from_programs(spec: &Spec) -> io::Result<()> {
    // Otherwise `/proc/1/exe` and `/proc/1/fd` would lead out to the host.
    set_dumpable(false)?;
    if !spec.is_attached {
        // The host decides where core dumps go, and may hand them to a program of its own.
        setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    }
    Ok(())
}

fn run_program(spec: &Spec, program: &Program, signals: &mut Forwarder) -> io::Result<u8> {
    let mut command = Command::new(&program.name);
    command.args(&program.arguments).envs(spec.env.iter().cloned());
    let mut terminal = if spec.is_attached {
        // With a hook, std uses `execvp`, which runs a user's script even without a `#!` line.
        kernel::before_exec(&mut command, || Ok(()));
        Terminal::attach(&mut command)?
    } else {
        // Opened inside, on a read-only mount: root could chmod the host's own `/dev/null`.
        command.stdin(File::open("/dev/null")?).process_group(0);
        None
    };
    let child = rustix::process::Pid::from_child(&command.spawn()?);
    drop(command);
    terminal.as_mut().map(Terminal::start_relay).transpose()?;

    let status = signals.until(Pid::from_raw(child.as_raw_pid()), || {
        terminal.as_ref().map(Terminal::copy_size);
        while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
            if pid == child {
                return Ok(Some(status));
            }
        }
        Ok(None)
    })?;
    if signals.has_interrupted {
        // `sh` dies at once, while Ninja and Make go on to remove their half-written outputs.
        let wait_for_group = || waitpgid(child, WaitOptions::empty());
        while retry_on_intr(wait_for_group).is_ok() {}
    }
    signal_all_others(if signals.has_interrupted { Signal::SIGINT } else { Signal::SIGKILL });
    while retry_on_intr(|| wait(WaitOptions::empty())).is_ok() {}
    let by_signal = status.terminating_signal().map(|signal| 128 + signal);
    Ok(status.exit_status().or(by_signal).unwrap_or(1) as u8)
}

/// Does nothing unless called by init, which reaches only the processes of its own namespace.
fn signal_all_others(signal: Signal) {
    if is_init() {
        // This fails if no other process is left.
        let _ = kill(Pid::from_raw(-1), signal);
    }
}
