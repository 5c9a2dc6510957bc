//! Retries, file locks and long reads that can be cancelled.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::time::Duration;

use tokio::sync::oneshot;

use super::cancel::{CancelToken, SaveGuard};
use crate::model::Cancelled;

const MAX_BACKOFF: Duration = Duration::from_secs(60);
const SAVE_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Calls `attempt` until `pause_after`, given the number of attempts so far and the last result, says `None`.
pub fn retry<T, E: From<Cancelled>>(
    cancel: CancelToken,
    mut attempt: impl FnMut() -> Result<T, E>,
    pause_after: impl Fn(u32, &Result<T, E>) -> Option<Duration>,
) -> Result<T, E> {
    let mut attempts = 0;
    loop {
        attempts += 1;
        let result = attempt();
        let Some(pause) = pause_after(attempts, &result) else { return result };
        // Up to half as long again, so that jobs that were refused together do not return together.
        cancel.sleep(pause.min(MAX_BACKOFF).mul_f64(1.0 + fastrand::f64() / 2.0))?;
    }
}

/// `first`, doubled for each attempt after the first.
pub fn backoff(first: Duration, attempts: u32) -> Duration {
    first.saturating_mul(2u32.saturating_pow(attempts.saturating_sub(1)))
}

/// [`File::lock`], except that the error may carry [`Cancelled`].
pub fn lock_exclusive(file: &File) -> io::Result<()> {
    lock(file, File::try_lock, File::lock)
}

/// [`File::lock_shared`], except that the error may carry [`Cancelled`].
pub fn lock_shared(file: &File) -> io::Result<()> {
    lock(file, File::try_lock_shared, File::lock_shared)
}

/// A cancelled run still gets a lock that is free or briefly held, which it needs to keep its results.
fn lock(
    file: &File,
    try_lock: fn(&File) -> Result<(), TryLockError>,
    wait: fn(&File) -> io::Result<()>,
) -> io::Result<()> {
    match try_lock(file) {
        Err(TryLockError::WouldBlock) => {}
        result => return Ok(result?),
    }
    // `flock` cannot be cancelled, so a thread waits in it. The duplicate descriptor shares the lock.
    let (duplicate, (sender, mut locked)) = (file.try_clone()?, oneshot::channel());
    std::thread::Builder::new().spawn(move || sender.send(wait(&duplicate)).is_ok())?;
    loop {
        let result = match SaveGuard::is_held() {
            true => CancelToken::Never.block_on(async {
                tokio::time::timeout(SAVE_POLL_INTERVAL, &mut locked).await.ok()
            }),
            false => CancelToken::Cleanup.block_on(&mut locked).map(Some),
        };
        match result {
            Ok(Some(result)) => return result.map_err(io::Error::other)?,
            Err(cancelled) if !SaveGuard::is_held() => return Err(cancelled.into()),
            _ => {}
        }
    }
}

/// A reader that fails with [`Cancelled`] once its token is cancelled, for files that may be huge.
pub struct Cancellable<R>(pub R, pub CancelToken);

impl<R: Read> Read for Cancellable<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check()?;
        self.0.read(buffer)
    }
}
