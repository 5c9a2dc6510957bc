//! The threads that watch an evaluation.

use std::sync::{Condvar, Mutex, Once, OnceLock, PoisonError};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use starlark::codemap::FileSpanRef;
use starlark::eval::{BeforeStmtFuncDyn, Evaluator};

use super::limits::{MAX_MEMORY, MAX_TIME, RUNAWAY_HINT, too_much_memory, too_much_time};
use super::position::Position;
use super::process::{Aborts, Stack, resident_bytes};
use crate::recipe::error::{InputError, RecipeError};
use crate::runtime::Locked;

/// Lets the interpreter's own time check fire first, since its error lists the callers too.
const GRACE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

static SUPERVISED: OnceLock<Supervised> = OnceLock::new();
static STATE: Mutex<State> = Mutex::new(State { watches: 0, round: None });
static WATCH_STARTED: Condvar = Condvar::new();

struct Supervised {
    thread: ThreadId,
    stack: Option<Stack>,
    refuse: Box<dyn Fn(RecipeError) + Send + Sync>,
}

struct State {
    watches: usize,
    /// When the current round started, and the process's resident memory at that time.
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
        supervised.stop(InputError::new(
            format!(
                "the recipes make a value that is too large for the interpreter's memory ({reason})"
            ),
            RUNAWAY_HINT,
        ));
    }
}

/// The limits are enforced while a `Watch` exists.
pub struct Watch(());

impl Watch {
    /// The limits count from `started`, which the watches of one round share.
    pub fn since(started: Instant) -> Self {
        static STARTED: Once = Once::new();
        if let Some(supervised) = SUPERVISED.get() {
            STARTED.call_once(|| supervised.start());
        }
        let mut state = STATE.locked();
        if state.round.is_none_or(|(known, _)| known != started) {
            state.round = Some((started, resident_bytes().unwrap_or(usize::MAX)));
        }
        state.watches += 1;
        WATCH_STARTED.notify_one();
        Self(())
    }
}

impl<'e> BeforeStmtFuncDyn<'e> for Watch {
    fn call<'v>(
        &mut self,
        span: FileSpanRef<'_>,
        _is_continued: bool,
        eval: &mut Evaluator<'v, '_, 'e>,
    ) -> starlark::Result<()> {
        Position::enter(span.to_file_span(), eval.call_stack_count() <= 1);
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        STATE.locked().watches -= 1;
    }
}

impl Supervised {
    /// If a thread cannot be started, only the interpreter's own checks apply.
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
                self.stop(InputError::new(
                    "the recipes need more memory than there is",
                    RUNAWAY_HINT,
                ));
            }
            drop(aborts);
            let _ = signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGABRT);
        });
    }

    fn poll(&self) {
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let state = WATCH_STARTED.wait_while(STATE.locked(), |state| state.watches == 0);
            let state = state.unwrap_or_else(PoisonError::into_inner);
            // The mutex stays locked, so that the evaluation cannot finish while the process exits.
            if let Some(error) = state.round.and_then(|round| self.excess(round)) {
                return self.stop(error);
            }
        }
    }

    fn excess(&self, (started, resident): (Instant, usize)) -> Option<InputError> {
        if self.stack.as_ref().is_some_and(Stack::is_nearly_full) {
            let hint =
                "look for a loop that puts a list, tuple or dict into another, over and over";
            Some(InputError::new("the recipes make a value that nests too deep", hint))
        } else if resident_bytes().is_some_and(|now| now.saturating_sub(resident) > MAX_MEMORY) {
            Some(too_much_memory())
        } else {
            (started.elapsed() > MAX_TIME + GRACE).then(too_much_time)
        }
    }

    fn stop(&self, error: InputError) {
        (self.refuse)(Position::blame(error).into());
    }
}
