//! The process that holds the namespaces, and starts one sandbox after another in them.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::panic::resume_unwind;
use std::process::ExitCode;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{dup2_stderr, dup2_stdin, dup2_stdout, getegid, geteuid, getppid, sethostname};
use rustix::system::setdomainname;

use super::network::Counters;
use super::tracer::Tracer;
use super::{confine, init, recorder};
use crate::sandbox::error::{During, SetupError, Stage};
use crate::sandbox::signals::Forwarder;
use crate::sandbox::spec::{ExitReport, Isolation, Process, Reply, Report, Request};
use crate::sandbox::{channel, kernel};

/// `parent` is the pid of the rdrv process at the other end of standard input.
pub fn main(parent: i32) -> ExitCode {
    // `serve` returns only once rdrv has hung up, or init was killed.
    let _ = serve(parent);
    ExitCode::FAILURE
}

fn serve(parent: i32) -> io::Result<()> {
    kernel::close_inherited()?;
    let socket = io::stdin();
    let answer =
        |report, is_reusable| channel::send(socket.as_fd(), &Reply { report, is_reusable }, &[]);
    let (mut request, mut streams) = channel::receive::<Request>(socket.as_fd())?;
    let isolation = request.spec.isolation;
    let listener = match set_up(isolation) {
        Ok(listener) => listener,
        Err(error) => return answer(Err(error), false),
    };
    let initial = Counters::read();
    while let Some(mut report) = run(&request, streams, parent, listener.as_ref()).transpose() {
        let mut is_reusable = false;
        if let (Ok(exit), true) = (&mut report, isolation.is_build()) {
            let network = Counters::read();
            exit.tried_network = network.has_tried_to_leave();
            // Otherwise the next build could find, say, a port that is still closing.
            is_reusable = network.is_untouched_since(&initial);
        }
        answer(report, is_reusable)?;
        (request, streams) = channel::receive(socket.as_fd())?;
    }
    Ok(())
}

fn set_up(isolation: Isolation) -> Result<Option<OwnedFd>, SetupError> {
    enter_namespaces(isolation)?;
    let listener = confine::descendants(isolation).during(Stage::Start, "confine its programs")?;
    // This signal is also sent when the rdrv thread that spawned the helper ends. So it does not
    // kill the helper, and only makes it check its parent.
    // Set last, because a change of credentials clears it.
    set_pdeathsig(Signal::SIGCHLD).during(Stage::Start, "set its parent-death signal")?;
    Ok(listener)
}

/// The process whose exit ended the wait.
enum Exited {
    Init,
    Rdrv,
}

/// `None` if rdrv or the sandbox's first process was killed.
fn run(
    request: &Request,
    streams: Vec<OwnedFd>,
    parent: i32,
    listener: Option<&OwnedFd>,
) -> Result<Option<ExitReport>, SetupError> {
    let (mut report, reporter) = io::pipe().during(Stage::Start, "make a pipe")?;
    let (go, not_yet) = io::pipe().during(Stage::Start, "make a pipe")?;
    let lacks_listener = listener.is_none() && request.spec.isolation.is_build();
    // What a user does in a shell is not recorded, and may need a debugger.
    let is_traced = lacks_listener && !request.spec.is_attached;
    let Some(init) = kernel::fork_init().during(Stage::Namespaces, "create its namespaces")? else {
        drop((report, not_yet));
        let is_confined = !lacks_listener || confine::without_listener(is_traced).is_ok();
        kernel::exit(is_confined && become_init(request, streams, go, reporter).is_ok());
    };
    let mut tracer = (is_traced.then(|| Tracer::attach(init)).transpose())
        .inspect_err(|_| _ = kill(init, Signal::SIGKILL))
        .during(Stage::Start, "record owners with either a seccomp listener or ptrace")?;
    drop((streams, reporter, go, not_yet));

    let who_exited = || {
        let has_exited = match &mut tracer {
            Some(tracer) => tracer.serve()?,
            None => waitpid(init, Some(WaitPidFlag::WNOHANG))? != WaitStatus::StillAlive,
        };
        let is_orphan = || (getppid().as_raw() != parent).then_some(Exited::Rdrv);
        Ok(has_exited.then_some(Exited::Init).or_else(is_orphan))
    };
    let wait = || {
        let (mut signals, (stop, is_running)) = (Forwarder::new()?, io::pipe()?);
        std::thread::scope(|scope| {
            let recording = listener.map(|it| scope.spawn(|| recorder::record(it, &stop)));
            let exited = signals.until(init, who_exited);
            drop(is_running);
            let changes = recording.map(|it| it.join().unwrap_or_else(|it| resume_unwind(it)));
            io::Result::Ok((exited?, changes.transpose()?))
        })
    };
    let (exited, changes) = wait().during(Stage::Start, "wait for its first process")?;
    if let Exited::Rdrv = exited {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    report.read_to_end(&mut bytes).during(Stage::Start, "read the report of its first process")?;
    let exit = rmp_serde::from_slice::<Report>(&bytes).ok().transpose()?;
    // The reply of an attached sandbox is read only after the helper has exited, so it must be short.
    let changes = changes.or(tracer.map(Tracer::finish)).filter(|_| !request.spec.is_attached);
    Ok(exit.map(|exit| ExitReport { changes: changes.unwrap_or_default(), ..exit }))
}

fn become_init(
    request: &Request,
    streams: Vec<OwnedFd>,
    mut go: PipeReader,
    mut reporter: PipeWriter,
) -> io::Result<()> {
    set_pdeathsig(Signal::SIGKILL)?;
    // The helper closes this once any tracer is attached.
    go.read_to_end(&mut Vec::new())?;
    drop(go);
    // Init has no parent that it can see, so the pipe tells if the helper died first.
    let mut watched = [PollFd::new(reporter.as_fd(), PollFlags::empty())];
    if poll(&mut watched, PollTimeout::ZERO)? != 0 {
        return Ok(());
    }
    // This also closes init's copy of the socket.
    for (stream, replace) in streams.into_iter().zip([dup2_stdin, dup2_stdout, dup2_stderr]) {
        replace(stream)?;
    }
    // The helper reads the pipe only after init has exited, so a report must fit into the pipe.
    let report: Report = init::run(request).map_err(SetupError::shortened);
    reporter.write_all(&rmp_serde::to_vec(&report).map_err(io::Error::other)?)
}

fn enter_namespaces(isolation: Isolation) -> Result<(), SetupError> {
    let stage = Stage::Namespaces;
    let (user, group) = (geteuid(), getegid());
    let mut namespaces = CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWUTS;
    if isolation.is_build() {
        namespaces |= CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWCGROUP;
    }
    unshare(namespaces).during(stage, "create its namespaces")?;

    // One user, who in a build is root: that needs no sub-uids and no setuid helper.
    let Process { uid, gid, .. } = match isolation {
        Isolation::Build => Process::default(),
        Isolation::Container(process) => process,
    };
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{uid} {user} 1")),
        ("gid_map", format!("{gid} {group} 1")),
    ] {
        std::fs::write(format!("/proc/self/{file}"), text)
            .during(stage, format_args!("write its {file}"))?;
    }
    if isolation.is_build() {
        kernel::bring_up_loopback().during(stage, "bring up its loopback interface")?;
        sethostname("localhost").during(stage, "set its host name")?;
        setdomainname(b"(none)").during(stage, "set its domain name")?;
    }
    Ok(())
}
