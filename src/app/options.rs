//! What the user has asked of any command. `cli/flags.rs` describes each option.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use super::signing_key::signing_key;
use crate::cache::{Address, PublicKey};
use crate::model::{ByteSize, Reporter};
use crate::realise::{Limits, Memory};
use crate::recipe::{Assignment, EditedSource};

#[derive(Clone)]
pub struct Options {
    /// `-C`, as an absolute path. The process has changed to it already.
    pub directory: Option<PathBuf>,
    pub track: Option<String>,
    pub assignments: Vec<Assignment>,
    pub edited: Vec<EditedSource>,
    pub input_overrides: Vec<EditedSource>,
    pub from: Option<PathBuf>,
    pub store: Option<PathBuf>,
    pub jobs: Option<NonZeroUsize>,
    pub memory: Option<ByteSize>,
    pub deadline: Option<Duration>,
    pub fresh: bool,
    pub caches: Vec<Address>,
    pub push: Vec<Address>,
    pub trust: Vec<PublicKey>,
    pub signing_key: Option<PathBuf>,
    pub locked: bool,
    pub offline: bool,
    pub keep_going: bool,
    /// The public half of the signing key, read when a hint first needs it.
    pub own_key: OnceLock<Option<PublicKey>>,
}

impl Options {
    pub fn limits(&self, jobs: Option<NonZeroUsize>, reporter: &dyn Reporter) -> Limits {
        let Memory { total, swap, .. } = Memory::of_machine();
        let (usual, most) = (ByteSize(total / 10 * 9), ByteSize(total + swap));
        if self.memory.is_some_and(|asked| asked > most) {
            reporter.warn(&format!("`--memory` is more than there is; builds share {most}"));
        }
        let jobs =
            jobs.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        Limits { jobs, memory: self.memory.unwrap_or(usual).min(most) }
    }

    /// A command for the user to paste: `rdrv`, `words`, and the flags that make it mean the same
    /// steps in the same store as this run.
    pub fn command_line(&self, words: &[&str]) -> String {
        let mut words: Vec<String> =
            ["rdrv"].iter().chain(words).map(|word| (*word).to_owned()).collect();
        let mut flag = |name: &str, value: String| words.extend([name.to_owned(), value]);
        self.directory.iter().for_each(|it| flag("-C", it.display().to_string()));
        self.track.iter().for_each(|track| flag("--track", track.clone()));
        self.assignments.iter().for_each(|it| flag("--set", format!("{}={}", it.name, it.value)));
        self.edited.iter().for_each(|it| flag("--source", format!("{}={}", it.name, it.folder)));
        self.input_overrides
            .iter()
            .for_each(|it| flag("--override-input", format!("{}={}", it.name, it.folder)));
        self.from.iter().for_each(|from| flag("--from", from.display().to_string()));
        self.store.iter().for_each(|store| flag("--store", store.display().to_string()));
        let caches = [&self.caches[..], &self.push].concat();
        let own_key = *self
            .own_key
            .get_or_init(|| signing_key(self.signing_key.as_deref()).ok()?.map(|key| key.public()));
        caches.iter().for_each(|cache| flag("--cache", cache.to_string()));
        self.trust
            .iter()
            .chain(&own_key)
            .filter(|_| !caches.is_empty())
            .for_each(|key| flag("--trust", key.to_string()));
        words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
    }
}

/// One word for a shell. Of `NAME=VALUE`, only the value is quoted.
pub fn quoted(word: &str) -> String {
    // Only a NUL cannot be quoted, and no argument or path holds one.
    let quote = |text| shlex::try_quote(text).unwrap_or_default();
    match word.split_once('=').filter(|(name, _)| !name.contains(':') && quote(name) == *name) {
        Some((name, value)) => format!("{name}={}", quote(value)),
        None => quote(word).into_owned(),
    }
}
