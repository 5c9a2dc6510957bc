//! Plain data and its hashes. Nothing here does I/O or starts a thread.

mod arch;
mod diagnostic;
mod hash;
pub mod limits;
mod progress;
mod redact;
#[cfg(test)]
mod seeded;
mod signal;
mod size;
mod steps;
mod text;
mod trees;

pub use arch::{Arch, ArchSet};
pub use diagnostic::{Cancelled, Diagnostic, Location, counted, did_you_mean, nearest};
pub use hash::{BlobHash, Key, Sha256, Sha256Writer, TreeHash};
pub use progress::{Activity, Reporter, Task};
pub use redact::{is_credential, redact, redact_credentials, redact_with_digest};
#[cfg(test)]
pub use seeded::seeded;
pub use signal::signal_number;
pub use size::ByteSize;
pub use steps::action::{Action, Derivation, Phase};
pub use steps::compiler_cache::{CompilerCacheArgument, Compiles, Superseded};
pub use steps::document::Document;
pub use steps::graph::{Graph, Step, StepId};
pub use steps::image::{
    Check, Closure, Image, ImageConfig, LayerPart, MAX_LAYERS, Requirement, SYSTEM_PATH,
};
pub use steps::logins::Logins;
pub use steps::patch::{Patch, PatchPattern};
pub use steps::privacy::{Privacy, PrivateOrigin, Secret};
pub use steps::record::{Cost, INPUT_PREFIX, Outcome, Record, input_name};
pub use steps::source::{
    Commit, DebPin, OciPart, Snapshot, Source, UrlLayout, WheelExtra, WheelFile,
};
pub use text::format_number;
pub(crate) use text::serde_as_text;
pub use trees::attributes::{Attributes, CAPABILITY_XATTR, ExactPath, FileAttributes};
pub use trees::build_attributes::{BuildAttributes, mount_point_of};
pub use trees::chmod_mode::{
    ModeEdit, PERMISSION_BITS, SET_ID_BITS, SETGID, SETUID, is_symbolic_mode,
};
pub use trees::entry::{Blob, Entry, FIXED_TIME, Mode, PATCHED_TIME};
pub use trees::ownership::Ownership;
pub use trees::path::{InvalidPath, TreePath};
pub use trees::patterns::Patterns;
pub use trees::search::{Missed, Search};
pub use trees::select::{SelectError, Selection};
pub use trees::sought::Sought;
pub use trees::stack::{StackError, stack_trees};
pub use trees::tree::{Tree, TreeError};
