//! Ctrl-C and its kin.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::model::Cancelled;

/// How long the run may take to end in good order. A stalled download would not notice in time.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Shared {
    /// 128 plus the signal, once there has been one.
    exit_status: AtomicU8,
    is_handed_over: AtomicBool,
    delays: AtomicUsize,
}

#[derive(Clone)]
pub struct Interrupt(Arc<Shared>);

/// The grace period does not run while one of these lives.
pub struct Delay(Arc<Shared>);

impl Drop for Delay {
    fn drop(&mut self) {
        self.0.delays.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Interrupt {
    /// The first signal asks the run to stop. A second, or the end of the grace period, ends it.
    pub fn watch() -> Self {
        let shared = Arc::new(Shared::default());
        let state = Arc::clone(&shared);
        // Under `nohup` a build must outlive the terminal.
        let ignored = ignored_signals();
        let wanted = [SIGHUP, SIGINT, SIGTERM]
            .into_iter()
            .filter(|&signal| signal != SIGHUP || ignored >> (signal - 1) & 1 == 0);
        // Without the handlers a signal ends rdrv at once, which the store survives.
        if let Ok(mut signals) = Signals::new(wanted) {
            std::thread::spawn(move || {
                let Some(signal) =
                    signals.forever().find(|_| !state.is_handed_over.load(Ordering::SeqCst))
                else {
                    return;
                };
                state.exit_status.store(128 + signal as u8, Ordering::SeqCst);
                let mut until = Instant::now() + GRACE;
                while Instant::now() < until && signals.pending().next().is_none() {
                    std::thread::sleep(Duration::from_millis(50));
                    if state.delays.load(Ordering::SeqCst) > 0 {
                        until = Instant::now() + GRACE;
                    }
                }
                std::process::exit(128 + signal);
            });
        }
        Self(shared)
    }

    pub fn delay_exit(&self) -> Delay {
        self.0.delays.fetch_add(1, Ordering::SeqCst);
        Delay(Arc::clone(&self.0))
    }

    pub fn exit_status(&self) -> Option<u8> {
        Some(self.0.exit_status.load(Ordering::SeqCst)).filter(|&status| status != 0)
    }

    pub fn check_cancelled(&self) -> Result<(), Cancelled> {
        self.exit_status().map_or(Ok(()), |_| Err(Cancelled))
    }

    pub fn stop_watching(&self) {
        self.0.is_handed_over.store(true, Ordering::SeqCst);
    }
}

/// One bit per signal, as the kernel lists them.
fn ignored_signals() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0)
}
