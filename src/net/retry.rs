//! Trying again.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use reqwest::StatusCode;

use super::{Net, NetError};

const ATTEMPTS: u32 = 4;
/// A registry that many jobs pull from at once says 429 for a while, and then serves them.
const ATTEMPTS_WHEN_LIMITED: u32 = 9;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What to do about a server that has timed out.
#[derive(Clone, Copy, PartialEq)]
pub enum Silence {
    Retry,
    /// There is another way to the same end, so it gets one time-out and no more.
    GiveUp,
}

impl Net {
    /// Tries again, with growing pauses, while the failure is of a kind that may pass.
    pub fn with_retries<T>(
        &self,
        silence: Silence,
        attempt: impl FnMut() -> Result<T, NetError>,
    ) -> Result<T, NetError> {
        self.with_retries_of(NetError::is_outage, silence, attempt)
    }

    pub(super) fn with_retries_of<T>(
        &self,
        may_pass: impl Fn(&NetError) -> bool,
        silence: Silence,
        mut attempt: impl FnMut() -> Result<T, NetError>,
    ) -> Result<T, NetError> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let error = match attempt() {
                Err(error) if may_pass(&error) => error,
                result => return result,
            };
            let (most, asked) = match error {
                NetError::Silent { .. } if silence == Silence::GiveUp => (1, None),
                NetError::Status { status: StatusCode::TOO_MANY_REQUESTS, retry_after, .. } => {
                    (ATTEMPTS_WHEN_LIMITED, retry_after)
                }
                NetError::Status { retry_after, .. } if silence == Silence::Retry => {
                    (ATTEMPTS, retry_after)
                }
                _ => (ATTEMPTS, None),
            };
            if attempts >= most {
                return Err(error);
            }
            // Up to half as long again, so that jobs that were refused together return apart.
            let jitter = 1.0 + (RandomState::new().hash_one(attempts) % 500) as f64 / 1000.0;
            let pause = asked.unwrap_or(FIRST_PAUSE * (1 << (attempts - 1))).min(LONGEST_PAUSE);
            let until = Instant::now() + pause.mul_f64(jitter);
            while Instant::now() < until {
                (self.config.check_cancelled)()?;
                std::thread::sleep(Duration::from_millis(20));
            }
        }
    }
}
