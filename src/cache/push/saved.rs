//! Pushing saved work. Unlike an output, it is replaced as the build gets further.

use std::time::Duration;

use crate::cache::client::Client;
use crate::cache::error::CacheError;
use crate::cache::format::{Entry, SigningKey, Slot};
use crate::cache::transfer::upload_trees;
use crate::model::{Activity, Record};
use crate::runtime::{CancelToken, Deadline, retry};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Tries until the deadline while the cache is down, since the work may be that of hours.
pub fn push(
    client: &Client<'_>,
    signer: &SigningKey,
    saved: &Record,
    replace: bool,
) -> Result<(), CacheError> {
    let attempt = || push_once(client, signer, saved, replace);
    retry(CancelToken::SavedWork, attempt, |_, result| {
        Deadline::current()
            .and(result.as_ref().is_err_and(CacheError::is_outage).then_some(RETRY_PAUSE))
    })
}

pub fn push_once(
    client: &Client<'_>,
    signer: &SigningKey,
    saved: &Record,
    replace: bool,
) -> Result<(), CacheError> {
    let client = client.for_writing(CancelToken::SavedWork);
    let warn = |error: &CacheError| client.remote.warn(client.reporter, &saved.name, error);
    write(&client, signer, saved, replace).inspect_err(warn)
}

/// Leaves work alone that another machine has taken further, unless told to `replace` it.
fn write(
    client: &Client<'_>,
    signer: &SigningKey,
    saved: &Record,
    replace: bool,
) -> Result<(), CacheError> {
    let (remote, slot) = (&client.remote, Slot::Saved(saved.key));
    let is_further = |theirs: Entry| {
        client.trusts(&theirs, slot) && theirs.record.cost.milliseconds > saved.cost.milliseconds
    };
    let must_replace = replace || remote.rejection(slot).is_some();
    if !must_replace && remote.readable_entry(slot)?.is_some_and(is_further) {
        return Ok(());
    }
    remote.write_format()?;
    let task = client.reporter.begin(Activity::Push, &format!("the work on {}", saved.name));
    let (contents, _lease) = upload_trees(client, slot, &[saved.tree], &*task)?;
    let entry = Entry::new(saved.clone(), contents).signed(slot, signer);
    remote.request(|backend| backend.put(&slot.name(), entry)).inspect(|()| task.done())
}
