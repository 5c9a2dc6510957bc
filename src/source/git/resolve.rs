//! Finding the commit of a branch or a tag.

use std::collections::HashMap;

use super::error::GitError;
use super::remote::Remote;
use crate::model::{Commit, Task};
use crate::source::{SourceError, Sources};

/// `None` only where the remote has answered, and has no such ref.
pub fn resolve(
    sources: &Sources<'_>,
    address: &str,
    name: &str,
    task: &dyn Task,
) -> Result<Option<Commit>, SourceError> {
    let (remote, folder) = (Remote { sources, address, task }, sources.store.scratch()?);
    // In git's own order. `^{}` is the commit behind an annotated tag.
    let candidates = ["", "refs/", "refs/tags/", "refs/heads/"]
        .map(|prefix| [format!("{prefix}{name}^{{}}"), format!("{prefix}{name}")]);
    let list = |patterns: &[&str]| {
        let mut git = remote.command(folder.path());
        git.args(["ls-remote", "origin"]).args(patterns);
        let listing = remote.stdout_or_error(remote.run_with_retries(&mut git, b"")?)?;
        Ok::<_, SourceError>(String::from_utf8_lossy(&listing).into_owned())
    };
    let listing = list(&["HEAD", &candidates[0][0], &candidates[0][1]])?;
    // A proxy's error page, or a mirror that is being filled, reads as a repository with no refs.
    if listing.is_empty() && list(&[])?.is_empty() {
        return Err(GitError::NoRefs(remote.shown()).into());
    }
    let ids: HashMap<_, _> =
        listing.lines().filter_map(|it| it.split_once('\t')).map(|(id, name)| (name, id)).collect();
    let found = candidates.as_flattened().iter().find_map(|name| ids.get(name.as_str()));
    Ok(found.map(|id| id.parse()).transpose().map_err(|_| GitError::Unexpected(remote.shown()))?)
}
