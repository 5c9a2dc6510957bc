//! When a wait is cancelled, and the one place where synchronous code enters the tokio runtime.
//!
//! Signals and the deadline apply to the whole process, so their state is global.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use super::deadline::Deadline;
use super::threads::Locked;
use crate::model::Cancelled;

const CLEANUP_TIME: Duration = Duration::from_millis(400);

/// Started by the first wait, so a run with nothing to do and the sandbox's helper never have it.
/// Its workers only drive connections: each future is polled by the thread that waits for it.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build();
    runtime.expect("the process can start two more threads")
});
static INTERRUPT: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
static INTERRUPTED_AT: OnceLock<Instant> = OnceLock::new();
static SAVES: AtomicUsize = AtomicUsize::new(0);

/// Cancels the run, for SIGINT, SIGTERM or SIGHUP.
pub fn interrupt() {
    INTERRUPTED_AT.get_or_init(Instant::now);
    INTERRUPT.cancel();
}

/// `Err` after a signal, whatever the deadline.
pub fn check_interrupted() -> Result<(), Cancelled> {
    INTERRUPTED_AT.get().map_or(Ok(()), |_| Err(Cancelled))
}

/// `Err` after a signal or the deadline's cutoff. Every `Reporter` and `Task` answers the same.
pub fn check_cancelled() -> Result<(), Cancelled> {
    CancelToken::Work.check()
}

/// What a wait is for, which decides when it is cancelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CancelToken {
    /// Ends on a signal, or at the cutoff shortly before the deadline.
    Work,
    /// The upload of saved work. Ends on a signal, or at the deadline itself.
    SavedWork,
    /// The upload of a finished step. Ends on a signal, or when it stalls after the deadline.
    Upload,
    /// Removing what cancelled work has left. Ends a moment after a signal or the deadline.
    Cleanup,
    /// For a request whose answer must be known, such as the id of a submitted job.
    Never,
}

impl CancelToken {
    pub fn check(self) -> Result<(), Cancelled> {
        let now = Instant::now();
        let has_expired =
            self.after_signal().into_iter().chain(self.expiry(now)).any(|it| it <= now);
        if has_expired { Err(Cancelled) } else { Ok(()) }
    }

    /// Runs `future` on this thread, and drops it as soon as the token is cancelled.
    pub fn block_on<T>(self, future: impl Future<Output = T>) -> Result<T, Cancelled> {
        self.block_on_transfer(&IdleClock::default(), future)
    }

    /// Like `block_on`, for a future that resets `idle` whenever its bytes move.
    pub fn block_on_transfer<T>(
        self,
        idle: &IdleClock,
        future: impl Future<Output = T>,
    ) -> Result<T, Cancelled> {
        self.check()?;
        let signalled = async {
            INTERRUPT.cancelled().await;
            sleep_while(|| self.after_signal()).await;
        };
        RUNTIME.block_on(async {
            tokio::select! {
                biased;
                value = pin!(future) => Ok(value),
                () = signalled => Err(Cancelled),
                () = sleep_while(|| self.expiry(idle.since())) => Err(Cancelled),
            }
        })
    }

    /// No bytes move during a sleep, so not even an upload sleeps past the deadline.
    pub fn sleep(self, time: Duration) -> Result<(), Cancelled> {
        let token = if self == Self::Upload { Self::SavedWork } else { self };
        token.block_on(async { tokio::time::sleep(time).await })
    }

    /// When the signal that has arrived cancels this token.
    fn after_signal(self) -> Option<Instant> {
        let interrupted = *INTERRUPTED_AT.get()?;
        match self {
            Self::Work | Self::SavedWork | Self::Upload => Some(interrupted),
            Self::Cleanup => Some(interrupted + CLEANUP_TIME),
            Self::Never => None,
        }
    }

    /// When the deadline cancels a wait that has made no progress since `idle_since`.
    fn expiry(self, idle_since: Instant) -> Option<Instant> {
        let deadline = Deadline::current()?;
        match self {
            Self::Work => Some(deadline.cutoff()),
            Self::SavedWork => Some(deadline.end()),
            Self::Upload => Some(deadline.end().max(idle_since + deadline.max_stall())),
            Self::Cleanup => Some(deadline.end().max(idle_since + CLEANUP_TIME)),
            Self::Never => None,
        }
    }
}

/// Sleeps until an instant that may move later meanwhile. `None` is for ever.
async fn sleep_while(end: impl Fn() -> Option<Instant>) {
    loop {
        match end() {
            Some(end) if end <= Instant::now() => return,
            Some(end) => sleep_until(end.into()).await,
            None => std::future::pending().await,
        }
    }
}

/// The time since a transfer last made progress. Clones share one clock.
#[derive(Clone)]
pub struct IdleClock(Arc<Mutex<Instant>>);

impl Default for IdleClock {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Instant::now())))
    }
}

impl IdleClock {
    /// Notes progress. For `unseen` longer, the transfer counts as moving where we cannot watch it.
    pub fn reset(&self, unseen: Duration) {
        *self.0.locked() = Instant::now() + unseen;
    }

    /// Completes once the transfer has been idle for `timeout`.
    pub async fn exceeds(&self, timeout: Duration) {
        sleep_while(|| self.since().checked_add(timeout)).await;
    }

    fn since(&self) -> Instant {
        *self.0.locked()
    }
}

/// Held while work is saved. A signal then neither ends the process nor cancels a wait for a file lock.
pub struct SaveGuard(());

impl SaveGuard {
    pub fn new() -> Self {
        SAVES.fetch_add(1, Ordering::SeqCst);
        Self(())
    }

    pub fn is_held() -> bool {
        SAVES.load(Ordering::SeqCst) > 0
    }
}

impl Drop for SaveGuard {
    fn drop(&mut self) {
        SAVES.fetch_sub(1, Ordering::SeqCst);
    }
}
