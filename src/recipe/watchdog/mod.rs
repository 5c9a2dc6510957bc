//! The limits on evaluation, for work that the interpreter does in one step.
//!
//! Starlark checks its limits every 1,000 steps, but one step can fill the memory or the stack, or
//! run for hours. Nothing can unwind such a step, so a second thread watches it, and has the
//! program end with the refusal.

mod position;
mod process;

use std::sync::{Condvar, Mutex, Once, OnceLock, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

pub use position::Position;

use self::process::{Aborts, Stack, resident_bytes};
use super::RecipeError;
use super::error::Mistake;
use crate::model::ByteSize;
use crate::runtime::Locked;

pub const MOST_MEMORY: usize = 1 << 30;
/// For loading, and for each round. One tick may stand for much work, such as a sort.
pub const MOST_TIME: Duration = Duration::from_secs(30);
pub const RUNAWAY_HINT: &str = "look for a loop that runs away; long work belongs in a derivation";

/// Lets the interpreter's own check of the time come first, which knows the callers too.
const GRACE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

static SUPERVISED: OnceLock<Supervised> = OnceLock::new();
static STATE: Mutex<State> = Mutex::new(State { watches: 0, round: None });
static HAS_BEGUN: Condvar = Condvar::new();

struct Supervised {
    thread: ThreadId,
    stack: Option<Stack>,
    refuse: Box<dyn Fn(RecipeError) + Send + Sync>,
}

struct State {
    watches: usize,
    /// When it began, and the memory that the process had then.
    round: Option<(Instant, usize)>,
}

/// Call on the thread that will evaluate recipes, near the top of its stack. `refuse` is called on
/// any thread, and must end the process.
pub fn supervise(stack_size: Option<usize>, refuse: impl Fn(RecipeError) + Send + Sync + 'static) {
    let (thread, stack) = (std::thread::current().id(), stack_size.map(Stack::of_this_thread));
    SUPERVISED.get_or_init(|| Supervised { thread, stack, refuse: Box::new(refuse) });
}

/// For the panic hook. The interpreter panics at a value of 4 GiB, before it asks for the memory.
pub fn refuse_if_too_large(panic: &std::panic::PanicHookInfo<'_>) {
    let is_foreign = panic.location().is_some_and(|it| !it.file().starts_with("src/"));
    if let Some(supervised) = SUPERVISED.get().filter(|it| it.thread == std::thread::current().id())
        && is_foreign
        && STATE.locked().watches > 0
    {
        let reason = panic.payload_as_str().unwrap_or_default();
        supervised.stop(Mistake::new(
            format!(
                "the recipes make a value that is too large for the interpreter's memory ({reason})"
            ),
            RUNAWAY_HINT,
        ));
    }
}

pub fn too_much_memory() -> Mistake {
    let limit = ByteSize(MOST_MEMORY as u64);
    Mistake::new(format!("the recipes need more than {limit} of memory"), RUNAWAY_HINT)
}

pub fn too_much_time() -> Mistake {
    Mistake::new(
        format!("the recipes have run for more than {} s", MOST_TIME.as_secs()),
        RUNAWAY_HINT,
    )
}

/// The limits hold while one of these lives.
pub struct Watch(());

impl Watch {
    /// The limits count from `began`, which the watches of one round share.
    pub fn since(began: Instant) -> Self {
        static STARTED: Once = Once::new();
        if let Some(supervised) = SUPERVISED.get() {
            STARTED.call_once(|| supervised.start());
        }
        let mut state = STATE.locked();
        if state.round.is_none_or(|(known, _)| known != began) {
            state.round = Some((began, resident_bytes().unwrap_or(usize::MAX)));
        }
        state.watches += 1;
        HAS_BEGUN.notify_one();
        Self(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        STATE.locked().watches -= 1;
    }
}

impl Supervised {
    /// Where a thread cannot be had, the interpreter's own checks are left.
    fn start(&'static self) {
        let thread = std::thread::Builder::new;
        let _ = thread().spawn(|| self.poll());
        let Ok(aborts) = Aborts::catch() else { return };
        // Should this fail, dropping `aborts` lets an abort through again.
        let _ = thread().spawn(move || {
            // A request for memory that the machine refuses ends in an abort.
            if aborts.wait().is_err() {
                return;
            }
            if STATE.locked().watches > 0 {
                self.stop(Mistake::new("the recipes need more memory than there is", RUNAWAY_HINT));
            }
            drop(aborts);
            let _ = signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGABRT);
        });
    }

    fn poll(&self) {
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let state = HAS_BEGUN.wait_while(STATE.locked(), |state| state.watches == 0);
            let state = state.unwrap_or_else(PoisonError::into_inner);
            // With the lock held, so that the evaluation cannot end and the run go on meanwhile.
            if let Some(mistake) = state.round.and_then(|round| self.excess(round)) {
                return self.stop(mistake);
            }
        }
    }

    fn excess(&self, (began, resident): (Instant, usize)) -> Option<Mistake> {
        if self.stack.as_ref().is_some_and(Stack::is_nearly_full) {
            let hint =
                "look for a loop that puts a list, tuple or dict into another, over and over";
            Some(Mistake::new("the recipes make a value that nests too deep", hint))
        } else if resident_bytes().is_some_and(|now| now.saturating_sub(resident) > MOST_MEMORY) {
            Some(too_much_memory())
        } else {
            (began.elapsed() > MOST_TIME + GRACE).then(too_much_time)
        }
    }

    fn stop(&self, mistake: Mistake) {
        (self.refuse)(Position::blame(mistake).into());
    }
}
