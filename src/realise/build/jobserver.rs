//! A jobserver for one build: a FIFO with a token for each of its jobs but the first.
//!
//! Make, Ninja and Cargo take a token before they start one more job, and put it back afterwards.
//! So a token that stays in the FIFO is an idle core, and an empty FIFO may mean work that waits.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use nix::unistd::mkfifo;

use super::build_dir::{BuildDir, JOB_VARIABLES};
use crate::model::{Blob, Derivation, StepId, TreeHash};
use crate::realise::context::Context;
use crate::realise::resources::Share;
use crate::runtime::{Locked, Memo};
use crate::sandbox::Mount;
use crate::store::fs::At;
use crate::store::{Scratch, Store, StoreError};

/// Inside the sandbox.
const FIFO: &str = "/in/.jobserver";
const FIFO_NAME: &str = "fifo";
/// A token counts as idle after this long in the FIFO. Between two jobs it lies there far less.
const IDLE_AFTER: Duration = Duration::from_millis(100);
/// Time for a build's tools to start and take their first tokens.
const START_UP: Duration = Duration::from_secs(1);
/// A step whose scripts or flags mention one of these may start jobs without taking tokens.
const JOB_COUNT_WORDS: [&str; 5] = ["JOBS", "MAKEFLAGS", "PARALLEL_LEVEL", "ctest", "nproc"];

/// The jobservers of the running builds.
#[derive(Default)]
pub struct JobServers {
    running: Mutex<BTreeMap<StepId, Arc<JobServer>>>,
    support: Memo<TreeHash, Support>,
}

pub struct JobServer {
    folder: Scratch,
    fifo: File,
    makeflags: String,
    /// With one of these set, CMake or a setup.py would pass `-j`, which bypasses the jobserver.
    unset: Vec<&'static str>,
    /// The jobs that it keeps even when their tokens lie unused.
    min_jobs: usize,
    state: Mutex<State>,
}

struct State {
    share: Share,
    /// When its sandbox was first seen running.
    started: Option<Instant>,
    /// How many of the build's threads want a core just now.
    runnable: usize,
    /// Since when the FIFO has never been empty, and the fewest tokens that it held in that time.
    unused: Option<(Instant, usize)>,
    peak_jobs: usize,
    last_growth: Instant,
}

/// Takes a jobserver off the list when it is dropped.
pub struct Registration<'a> {
    servers: &'a JobServers,
    id: StepId,
    pub server: Arc<JobServer>,
}

/// Whether the build tools in some trees can use a jobserver that is a FIFO. Of several, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Support {
    NoTools,
    Yes,
    /// Make before 4.4 would stop with an error, and Ninja before 1.13 would ignore it.
    No,
}

impl JobServers {
    pub fn all(&self) -> Vec<(StepId, Arc<JobServer>)> {
        self.running.locked().iter().map(|(id, server)| (*id, Arc::clone(server))).collect()
    }

    /// For a derivation whose inputs are in the store.
    pub fn is_supported(&self, store: &Store, derivation: &Derivation<TreeHash>) -> bool {
        let trees = derivation.base.iter().chain(derivation.inputs.values());
        // A tree that cannot be read fails the build itself, with a better message.
        let support =
            |&tree| self.support.get(tree, || Self::support_in(store, tree)).unwrap_or(Support::No);
        !derivation.flags.contains_key("MAKEFLAGS")
            && trees.map(support).max() == Some(Support::Yes)
    }

    /// A tool that knows the FIFO form has its prefix, `fifo:`, among its strings. Looking for that
    /// needs no sandbox to run `--version` in.
    fn support_in(store: &Store, tree: TreeHash) -> Result<Support, StoreError> {
        let support_of = |blob: &Blob, otherwise: Support| {
            let program = store.blobs.read(blob)?;
            Ok(match memchr::memmem::find(&program, b"fifo:") {
                _ if !program.starts_with(b"\x7fELF") => Support::NoTools,
                Some(_) => Support::Yes,
                None => otherwise,
            })
        };
        store.trees.get(tree)?.files().try_fold(Support::NoTools, |support, (path, blob)| {
            let found = match path.name() {
                b"make" | b"gmake" | b"ninja" | b"ninja-build" => support_of(blob, Support::No),
                b"cargo" if support == Support::NoTools => support_of(blob, Support::NoTools),
                // A Ninja that the step will install, and that may be an old one.
                name if name.starts_with(b"ninja-") && name.ends_with(b".whl") => Ok(Support::No),
                _ => Ok(Support::NoTools),
            };
            found.map(|found| support.max(found))
        })
    }

    /// `None` for a build that has to keep a fixed number of jobs.
    pub fn start(
        &self,
        context: &Context<'_>,
        id: StepId,
        derivation: &Derivation<TreeHash>,
        share: &Share,
    ) -> Result<Option<Registration<'_>>, StoreError> {
        if !self.is_supported(context.sources.store, derivation) {
            return Ok(None);
        }
        let folder = context.sources.store.scratch()?;
        let path = folder.join(FIFO_NAME);
        mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR).at("create", &path)?;
        let flags = OFlag::O_RDWR | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let mut fifo = File::from(open(&path, flags, Mode::empty()).at("open", &path)?);
        fifo.write_all(&vec![b'+'; share.jobs.len() - 1]).at("write", &path)?;

        let scripts = derivation.run.iter().map(|phase| &phase.script);
        let texts = scripts.chain(derivation.flags.iter().flat_map(<[_; 2]>::from));
        let mentions = |word: &str| texts.clone().any(|text| text.contains(word));
        let unset = JOB_VARIABLES.into_iter().filter(|name| !mentions(name)).collect();
        let makeflags = format!("-j{} --jobserver-auth=fifo:{FIFO}", context.limits.jobs);
        let min_jobs = if JOB_COUNT_WORDS.into_iter().any(mentions) { share.jobs.len() } else { 1 };
        let state = State {
            share: share.clone(),
            started: None,
            runnable: 0,
            unused: None,
            peak_jobs: share.jobs.len(),
            last_growth: Instant::now(),
        };
        let server = Arc::new(JobServer {
            folder,
            fifo,
            makeflags,
            unset,
            min_jobs,
            state: Mutex::new(state),
        });
        self.running.locked().insert(id, Arc::clone(&server));
        Ok(Some(Registration { servers: self, id, server }))
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.servers.running.locked().remove(&self.id);
    }
}

impl JobServer {
    pub fn install(&self, build_dir: &mut BuildDir) {
        build_dir.spec.mounts.push(Mount::read_only(self.folder.join(FIFO_NAME), FIFO));
        let is_replaced =
            |name: &OsStr| name == "MAKEFLAGS" || self.unset.iter().any(|it| name == *it);
        build_dir.spec.env.retain(|(name, _)| !is_replaced(name));
        build_dir.set_default("MAKEFLAGS", self.makeflags.clone());
    }

    pub fn share(&self) -> Share {
        self.state.locked().share.clone()
    }

    pub fn peak_jobs(&self) -> usize {
        self.state.locked().peak_jobs
    }

    pub fn last_growth(&self) -> Instant {
        self.state.locked().last_growth
    }

    pub fn report_runnable(&self, threads: usize) {
        let state = &mut *self.state.locked();
        state.runnable = threads;
        state.started.get_or_insert_with(Instant::now);
    }

    /// Looks into the FIFO, and returns whether it is empty.
    pub fn observe(&self) -> bool {
        let tokens = rustix::io::ioctl_fionread(&self.fifo).map_or(0, |count| count as usize);
        let state = &mut *self.state.locked();
        let (since, fewest) = state.unused.unwrap_or((Instant::now(), tokens));
        state.unused = (tokens > 0).then_some((since, fewest.min(tokens)));
        state.peak_jobs = state.peak_jobs.max(state.share.jobs.len().saturating_sub(tokens));
        tokens == 0
    }

    /// Takes the idle tokens out, and returns their number. A tool that ignores the jobserver keeps
    /// the cores that it is running on.
    pub fn take_idle(&self) -> usize {
        let state = &mut *self.state.locked();
        if state.started.is_none_or(|it| it.elapsed() < START_UP) {
            return 0;
        }
        let Some((_, idle)) = state.unused.take_if(|(since, _)| since.elapsed() >= IDLE_AFTER)
        else {
            return 0;
        };
        let spare = state.share.jobs.len().saturating_sub(self.min_jobs.max(state.runnable));
        (&self.fifo).read(&mut vec![0; idle.min(spare)]).unwrap_or(0)
    }

    /// Adds a token for each job that its share has gained. Tokens for lost ones are gone already.
    pub fn set_share(&self, share: &Share) {
        let state = &mut *self.state.locked();
        if let gained @ 1.. = share.jobs.len().saturating_sub(state.share.jobs.len()) {
            // This fails only if the build has filled the FIFO itself.
            let _ = (&self.fifo).write_all(&vec![b'+'; gained]);
            state.last_growth = Instant::now();
        }
        state.share.clone_from(share);
    }
}
