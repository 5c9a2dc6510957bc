//! The flags that all commands share.

use std::ffi::OsStr;
use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use clap::ValueHint;

use crate::app::Options;
use crate::cache::{Address, PublicKey};
use crate::model::ByteSize;
use crate::recipe::{Assignment, EditedSource};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Shared options")]
pub struct Flags {
    /// Run as if rdrv had been started in this folder
    #[arg(short = 'C', global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub directories: Vec<PathBuf>,

    /// The set of settings, and the lock, to use
    #[arg(long, global = true, value_name = "NAME")]
    pub track: Option<String>,

    /// Override a setting; may be repeated
    #[arg(long = "set", global = true, value_name = "NAME=VALUE")]
    pub assignments: Vec<Assignment>,

    /// Build the step NAME from this folder, keeping its build folders; may be repeated
    #[arg(long = "source", global = true, value_name = "NAME=DIR", conflicts_with = "from")]
    pub edited: Vec<EditedSource>,

    /// Take the input NAME from this folder, and leave the lock alone; may be repeated
    #[arg(
        long = "override-input",
        global = true,
        value_name = "NAME=DIR",
        conflicts_with = "from"
    )]
    pub input_overrides: Vec<EditedSource>,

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

    /// Start steps over, instead of resuming from their saved work or kept folders
    #[arg(long, global = true)]
    pub fresh: bool,

    /// A cache to read: file://, http(s)://, s3:// or oci://; may be repeated
    #[arg(long = "cache", global = true, value_name = "URL", value_parser = SecretParser::<Address>::new())]
    pub caches: Vec<Address>,

    /// A cache to read and to write; may be repeated
    #[arg(long, global = true, value_name = "URL", value_parser = SecretParser::<Address>::new())]
    pub push: Vec<Address>,

    /// A public key whose entries in a cache may be used; may be repeated
    #[arg(long, global = true, value_name = "KEY", value_parser = SecretParser::<PublicKey>::new())]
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

    /// After a failure, continue with the steps that do not depend on it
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
}

impl From<Flags> for Options {
    fn from(flags: Flags) -> Self {
        Self {
            directory: flags.directories.first().and_then(|_| std::env::current_dir().ok()),
            track: flags.track,
            assignments: flags.assignments,
            edited: flags.edited,
            input_overrides: flags.input_overrides,
            from: flags.from,
            store: flags.store,
            jobs: flags.jobs,
            memory: flags.memory,
            deadline: flags.deadline,
            fresh: flags.fresh,
            caches: flags.caches,
            push: flags.push,
            trust: flags.trust,
            signing_key: flags.signing_key,
            locked: flags.locked,
            offline: flags.offline,
            keep_going: flags.keep_going,
            own_key: Default::default(),
        }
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
pub struct SecretParser<T>(PhantomData<T>);

impl<T> SecretParser<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: FromStr<Err = &'static str> + Clone + Send + Sync + 'static> clap::builder::TypedValueParser
    for SecretParser<T>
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
