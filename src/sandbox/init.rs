//! The sandbox's first process: it mounts the root, runs the programs and reaps orphans.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{DumpableBehavior, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::CpuSet;

use super::error::{During, SetupError, Stage};
use super::signals::Forwarder;
use super::spec::{ExitReport, Isolation, Program, Spec};
use super::terminal::Terminal;
use super::{Sandbox, kernel, limits, mounts};

pub fn run(Sandbox { folder, spec }: &Sandbox) -> Result<ExitReport, SetupError> {
    std::env::set_current_dir(folder).during(Stage::Start, "enter its folder")?;
    rustix::process::umask(0o022.into());
    if spec.isolation == Isolation::Build {
        limits::set_for_build().during(Stage::Start, "set its resource limits")?;
    }
    share_the_machine(spec).during(Stage::Start, "keep to its cores")?;
    mounts::enter_root(spec)?;
    shield_from_programs(spec).during(Stage::Start, "shield itself from its programs")?;
    let mut signals = Forwarder::new().during(Stage::Start, "watch for signals")?;

    std::env::set_current_dir(&spec.workdir)
        .during(Stage::Start, format_args!("enter `{}`", spec.workdir.display()))?;

    let mut ending = ExitReport::default();
    for (index, program) in spec.programs.iter().enumerate() {
        let status = run_program(spec, program, &mut signals)
            .during(Stage::Program, format_args!("run `{}`", program.name.display()))?;
        (ending.program, ending.status) = (index, status);
        ending.was_interrupted = signals.has_interrupted;
        if status != 0 || ending.was_interrupted {
            break;
        }
    }
    ending.peak_memory = kernel::peak_memory_of_children();
    Ok(ending)
}

fn share_the_machine(spec: &Spec) -> io::Result<()> {
    if spec.cores.is_empty() {
        return Ok(());
    }
    // Should memory run out all the same, the kernel is to pick a build and not the user's editor.
    let _ = std::fs::write("/proc/self/oom_score_adj", "500");
    let mut cores = CpuSet::new();
    spec.cores.iter().for_each(|&core| cores.set(core));
    Ok(rustix::thread::sched_setaffinity(None, &cores)?)
}

fn shield_from_programs(spec: &Spec) -> io::Result<()> {
    // Otherwise `/proc/1/exe` and `/proc/1/fd` would lead out to the host.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    if !spec.is_attached {
        rustix::process::setsid()?;
        // Linux may schedule each session as a group, and then heeds only the group's own niceness.
        if let Ok(niceness @ 1..) = rustix::process::getpriority_process(None) {
            let _ = std::fs::write("/proc/self/autogroup", niceness.to_string());
        }
        // The host decides where core dumps go, and may hand them to a program of its own.
        rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    }
    Ok(())
}

fn run_program(spec: &Spec, program: &Program, signals: &mut Forwarder) -> io::Result<u8> {
    let mut command = Command::new(&program.name);
    command.args(&program.arguments).envs(spec.env.iter().cloned());
    let mut terminal = if spec.is_attached {
        // This makes it `execvp`, which runs a user's script even without a `#!` line.
        kernel::before_exec(&mut command, || Ok(()));
        Terminal::attach(&mut command)?
    } else {
        // Opened in here, on a read-only mount: root could change the mode of the host's own.
        command.stdin(File::open("/dev/null")?).process_group(0);
        None
    };
    let child = Pid::from_child(&command.spawn()?);
    drop(command);
    terminal.as_mut().map(Terminal::start_relay).transpose()?;

    let status = signals.until(child, || {
        terminal.as_ref().map(Terminal::copy_size);
        while let Some((pid, status)) = rustix::process::wait(WaitOptions::NOHANG)? {
            if pid == child {
                return Ok(Some(status));
            }
        }
        Ok(None)
    })?;
    if signals.has_interrupted {
        // `sh` dies at once, while Ninja and Make go on to remove their half-written outputs.
        let wait_for_group = || rustix::process::waitpgid(child, WaitOptions::empty());
        while rustix::io::retry_on_intr(wait_for_group).is_ok() {}
    }
    kernel::signal_all_others(if signals.has_interrupted { Signal::INT } else { Signal::KILL });
    while rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty())).is_ok() {}
    let by_signal = status.terminating_signal().map(|signal| 128 + signal);
    Ok(status.exit_status().or(by_signal).unwrap_or(1) as u8)
}
