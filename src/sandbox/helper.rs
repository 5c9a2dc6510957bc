//! The process that holds the namespaces, and starts one sandbox after another in them.

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use super::error::{During, SetupError, Stage};
use super::network::Counters;
use super::signals::Forwarder;
use super::spec::{ExitReport, Isolation, Reply, Report};
use super::{Sandbox, channel, confine, init, kernel};

/// `parent` is the id of the rdrv at the other end of its input.
pub fn main(parent: i32) -> ExitCode {
    // It only ever ends for want of someone to talk to: rdrv, or a first process that was killed.
    let _ = serve(parent);
    ExitCode::FAILURE
}

fn serve(parent: i32) -> io::Result<()> {
    kernel::close_inherited()?;
    let socket = io::stdin();
    let answer =
        |report, can_go_on| channel::send(socket.as_fd(), &Reply { report, can_go_on }, &[]);
    let (mut sandbox, mut streams) = channel::receive::<Sandbox>(socket.as_fd())?;
    let isolation = sandbox.spec.isolation;
    if let Err(error) = set_up(isolation) {
        return answer(Err(error), false);
    }
    let unused = Counters::read();
    while let Some(mut report) = run(&sandbox, streams, parent).transpose() {
        let mut can_go_on = false;
        if let (Ok(ending), Isolation::Build) = (&mut report, isolation) {
            let network = Counters::read();
            ending.tried_network = network.has_tried_to_leave();
            // Else the next build could find, say, a port that is still closing.
            can_go_on = network.is_untouched_since(&unused);
        }
        answer(report, can_go_on)?;
        (sandbox, streams) = channel::receive(socket.as_fd())?;
    }
    Ok(())
}

fn set_up(isolation: Isolation) -> Result<(), SetupError> {
    enter_namespaces(isolation)?;
    confine::descendants(isolation).during(Stage::Start, "confine its programs")?;
    // The signal also comes when the thread that started it ends, so it only prompts a look.
    // Set last, because a change of credentials clears it.
    rustix::process::set_parent_process_death_signal(Some(Signal::CHILD))
        .during(Stage::Start, "tie itself to rdrv")
}

/// Whose end has ended a wait.
enum Gone {
    Init,
    Rdrv,
}

/// `None` if rdrv or the sandbox's first process was killed.
fn run(
    sandbox: &Sandbox,
    streams: Vec<OwnedFd>,
    parent: i32,
) -> Result<Option<ExitReport>, SetupError> {
    let (mut report, reporter) = io::pipe().during(Stage::Start, "make a pipe")?;
    let Some(init) = kernel::fork_init().during(Stage::Namespaces, "create its namespaces")? else {
        drop(report);
        kernel::exit(become_init(sandbox, streams, reporter).is_ok());
    };
    drop((streams, reporter));

    let is_orphan = || rustix::process::getppid().is_none_or(|pid| pid.as_raw_pid() != parent);
    let look = || match rustix::process::waitpid(Some(init), WaitOptions::NOHANG)? {
        Some(_) => Ok(Some(Gone::Init)),
        None => Ok(is_orphan().then_some(Gone::Rdrv)),
    };
    let gone = Forwarder::new().and_then(|mut signals| signals.until(init, look));
    if let Gone::Rdrv = gone.during(Stage::Start, "wait for its first process")? {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    report.read_to_end(&mut bytes).during(Stage::Start, "hear from its first process")?;
    rmp_serde::from_slice::<Report>(&bytes).ok().transpose()
}

fn become_init(
    sandbox: &Sandbox,
    streams: Vec<OwnedFd>,
    mut reporter: PipeWriter,
) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // Init has no parent that it can see, so the pipe tells if the helper died first.
    let mut watched = [PollFd::new(&reporter, PollFlags::empty())];
    if rustix::event::poll(&mut watched, Some(&Timespec::default()))? != 0 {
        return Ok(());
    }
    // This also lets go of the socket.
    kernel::replace_standard_streams(streams)?;
    // The helper reads it once init has ended, so a report must fit into the pipe.
    let report: Report = init::run(sandbox).map_err(SetupError::shortened);
    reporter.write_all(&rmp_serde::to_vec(&report).map_err(io::Error::other)?)
}

fn enter_namespaces(isolation: Isolation) -> Result<(), SetupError> {
    let stage = Stage::Namespaces;
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let mut namespaces = UnshareFlags::NEWUSER | UnshareFlags::NEWUTS;
    if isolation == Isolation::Build {
        namespaces |= UnshareFlags::NEWNET | UnshareFlags::NEWCGROUP;
    }
    kernel::enter_namespaces(namespaces).during(stage, "create its namespaces")?;

    // One user, who is root inside: that needs no sub-uids and no setuid helper.
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("0 {user} 1")),
        ("gid_map", format!("0 {group} 1")),
    ] {
        std::fs::write(format!("/proc/self/{file}"), text)
            .during(stage, format_args!("write its {file}"))?;
    }
    if isolation == Isolation::Build {
        kernel::raise_loopback().during(stage, "raise its loopback interface")?;
        rustix::system::sethostname(b"localhost").during(stage, "set its host name")?;
        rustix::system::setdomainname(b"(none)").during(stage, "set its domain name")?;
    }
    Ok(())
}
