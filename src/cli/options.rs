//! The flags that commands share.

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;
use std::time::Duration;

use clap::ValueHint;

use crate::cache::{Address, PublicKey};
use crate::model::{ByteSize, Reporter};
use crate::realise::{Limits, Memory};
use crate::recipe::{Assignment, EditedSource};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Shared options")]
pub struct Options {
    /// The set of settings, and the lock, to use
    #[arg(long, global = true, value_name = "NAME")]
    pub track: Option<String>,

    /// Override a setting; may be repeated
    #[arg(long = "set", global = true, value_name = "NAME=VALUE")]
    pub assignments: Vec<Assignment>,

    /// Build the step NAME from this folder, keeping its build folders; may be repeated
    #[arg(long = "source", global = true, value_name = "NAME=DIR", conflicts_with = "from")]
    pub edited: Vec<EditedSource>,

    /// Take the targets from a bundle file, or from a cache's frozen release of this name
    #[arg(long, global = true, value_name = "BUNDLE", conflicts_with_all = ["track", "assignments"], value_hint = ValueHint::FilePath)]
    pub from: Option<PathBuf>,

    /// The store [default: the project's `store/`]
    #[arg(long, global = true, env = "RDRV_STORE", hide_env_values = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub store: Option<PathBuf>,

    /// The cores that all running builds share [default: all]
    #[arg(long, short, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,

    /// The memory that all running builds share, such as 16G [default: 90% of the machine's]
    #[arg(long, global = true, value_name = "SIZE")]
    pub memory: Option<ByteSize>,

    /// End within this time, such as 5h30m: save resumable steps' work, and exit with 75
    #[arg(long, global = true, value_name = "TIME", value_parser = parse_time)]
    pub deadline: Option<Duration>,

    /// Start steps over, instead of going on from their saved work or kept folders
    #[arg(long, global = true)]
    pub fresh: bool,

    /// A cache to read: file://, http(s)://, s3:// or oci://; may be repeated
    #[arg(long = "cache", global = true, value_name = "URL", value_parser = Discreet::<Address>::new())]
    pub caches: Vec<Address>,

    /// A cache to read and to write; may be repeated
    #[arg(long, global = true, value_name = "URL", value_parser = Discreet::<Address>::new())]
    pub push: Vec<Address>,

    /// A public key whose entries in a cache may be used; may be repeated
    #[arg(long, global = true, value_name = "KEY", value_parser = Discreet::<PublicKey>::new())]
    pub trust: Vec<PublicKey>,

    /// The key that signs what is pushed, and is trusted [default: RDRV_SIGNING_KEY]
    #[arg(long, global = true, value_name = "FILE")]
    pub signing_key: Option<PathBuf>,

    /// Fail where the lock has no answer, instead of adding one
    #[arg(long, global = true)]
    pub locked: bool,

    /// Fail instead of using the network
    #[arg(long, global = true)]
    pub offline: bool,

    /// After a failure, go on with the steps that do not depend on it
    #[arg(long, short, global = true)]
    pub keep_going: bool,

    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,

    /// Show every line of every build
    #[arg(long, global = true)]
    pub verbose: bool,

    /// Show no progress
    #[arg(long, short, global = true, conflicts_with = "verbose")]
    pub quiet: bool,

    #[arg(skip)]
    own_key: OnceLock<Option<PublicKey>>,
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
        self.track.iter().for_each(|track| flag("--track", track.clone()));
        self.assignments.iter().for_each(|it| flag("--set", format!("{}={}", it.name, it.value)));
        self.edited.iter().for_each(|it| flag("--source", format!("{}={}", it.name, it.folder)));
        self.from.iter().for_each(|from| flag("--from", from.display().to_string()));
        self.store.iter().for_each(|store| flag("--store", store.display().to_string()));
        let caches = [&self.caches[..], &self.push].concat();
        let own_key = *self
            .own_key
            .get_or_init(|| super::caches::signing_key(self).ok()?.map(|key| key.public()));
        caches.iter().for_each(|cache| flag("--cache", cache.to_string()));
        self.trust
            .iter()
            .chain(&own_key)
            .filter(|_| !caches.is_empty())
            .for_each(|key| flag("--trust", key.to_string()));
        words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
    }
}

pub fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let days_of_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    let time = text
        .parse::<jiff::Span>()
        .and_then(|span| span.to_duration(days_of_24_hours))
        .and_then(Duration::try_from);
    time.map_err(|_| "expected a time such as 30d, 12h or 5h30m")
}

/// Parses a value that may hold a secret. clap's own parser would repeat it in its error.
#[derive(Clone)]
pub struct Discreet<T>(PhantomData<T>);

impl<T> Discreet<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: FromStr<Err = &'static str> + Clone + Send + Sync + 'static> clap::builder::TypedValueParser
    for Discreet<T>
{
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        flag: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<T, clap::Error> {
        value.to_string_lossy().parse().map_err(|hint| {
            let message = format!(
                "invalid value for '{}'\nhint: {hint}\n",
                flag.map(ToString::to_string).unwrap_or_default()
            );
            clap::Error::raw(clap::error::ErrorKind::ValueValidation, message).with_cmd(command)
        })
    }
}

pub fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty()
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "+,-./:=_".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_quoted_words_back_as_they_were() {
        for word in ["a=b", "", "it's $(x) `y` \"z\"; *", "~"] {
            let output = std::process::Command::new("sh")
                .arg("-c")
                .arg(format!("printf %s {}", quoted(word)))
                .output()
                .unwrap();
            assert_eq!(output.stdout, word.as_bytes());
        }
    }
}
