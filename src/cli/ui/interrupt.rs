//! Turning SIGINT, SIGTERM and SIGHUP into cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::runtime::{self, SaveGuard};

/// A last resort, for what cannot be cancelled, such as a read from a network file system that hangs.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Shared {
    /// 128 plus the signal, once there has been one.
    exit_status: AtomicU8,
    is_handed_over: AtomicBool,
}

pub struct Interrupt(Arc<Shared>);

impl Interrupt {
    /// The first signal cancels the run. A second signal exits at once.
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
                runtime::interrupt();
                let mut until = Instant::now() + EXIT_TIMEOUT;
                while Instant::now() < until && signals.pending().next().is_none() {
                    std::thread::sleep(Duration::from_millis(50));
                    if SaveGuard::is_held() {
                        until = Instant::now() + EXIT_TIMEOUT;
                    }
                }
                std::process::exit(128 + signal);
            });
        }
        Self(shared)
    }

    pub fn exit_status(&self) -> Option<u8> {
        Some(self.0.exit_status.load(Ordering::SeqCst)).filter(|&status| status != 0)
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
