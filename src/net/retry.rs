//! How often a request is retried, and after what pause.

use std::time::Duration;

use reqwest::StatusCode;

use super::error::NetError;
use crate::runtime::backoff;

const ATTEMPTS: u32 = 4;
/// A registry that many jobs pull from at once says 429 for a while, and then serves them.
const ATTEMPTS_WHEN_RATE_LIMITED: u32 = 9;
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// What to do when a server exceeds the idle timeout.
#[derive(Clone, Copy, PartialEq)]
pub enum OnTimeout {
    Retry,
    /// For a cache, which the run can do without.
    GiveUp,
}

/// `None` once the attempts are used up.
pub fn pause_after(attempts: u32, error: &NetError, on_timeout: OnTimeout) -> Option<Duration> {
    let (max_attempts, requested) = match *error {
        NetError::Timeout { .. } if on_timeout == OnTimeout::GiveUp => (1, None),
        NetError::Status { status: StatusCode::TOO_MANY_REQUESTS, retry_after, .. } => {
            (ATTEMPTS_WHEN_RATE_LIMITED, retry_after)
        }
        NetError::Status { retry_after, .. } if on_timeout == OnTimeout::Retry => {
            (ATTEMPTS, retry_after)
        }
        _ => (ATTEMPTS, None),
    };
    (attempts < max_attempts).then(|| requested.unwrap_or(backoff(FIRST_PAUSE, attempts)))
}
