//! Plain data and its hashes. Nothing here does I/O.

mod arch;
mod capture;
mod compiler_cache;
mod diagnostic;
mod graph;
mod hash;
pub mod limits;
mod manifest;
mod patch;
mod path;
mod patterns;
mod privacy;
mod progress;
mod record;
mod redact;
mod select;
mod size;
mod source;
mod step;
mod text;
mod tree;

pub use arch::{Arch, ArchSet};
pub use capture::StackError;
pub use compiler_cache::{CompilerCacheArgument, Compiles, Superseded};
pub use diagnostic::{Diagnostic, Location, did_you_mean, nearest};
pub use graph::{Graph, StepId};
pub use hash::{BlobHash, Key, Sha256, Sha256Writer, TreeHash};
pub use patch::{Patch, PatchPattern};
pub use path::{InvalidPath, TreePath};
pub use patterns::Patterns;
pub use privacy::{Privacy, PrivateOrigin, Secret};
pub use progress::{Activity, Cancelled, Reporter, Task};
pub use record::{Cost, Outcome, Record};
pub use redact::{is_credential, redact, redact_credentials, redact_with_digest};
pub use select::{SelectError, Selection};
pub use size::ByteSize;
pub use source::{Commit, DebPin, Snapshot, Source, UrlLayout, WheelExtra, WheelFile};
pub use step::{Action, Check, Derivation, Document, Image, Phase, Requirement, Step};
pub(crate) use text::serde_as_text;
pub use tree::{Blob, Entry, Mode, Tree, TreeError};

/// The time of every file in the store, in a build and in an image: the start of 1980, which is
/// the earliest that a zip file, and so a wheel, can hold.
pub const FIXED_TIME: u32 = 315_532_800;

/// The time of a patched file in a build: a day later, so that Make remakes what depends on it.
pub const PATCHED_TIME: u32 = FIXED_TIME + 24 * 3600;

/// The number in a format file's one line, such as `rdrv store 1`.
pub fn format_number(line: &[u8], prefix: &str) -> Option<u32> {
    str::from_utf8(line).ok()?.trim().strip_prefix(prefix)?.parse().ok()
}

/// Property tests try the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
