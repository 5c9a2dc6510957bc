//! What rdrv and its helper tell each other. Paths are `OsString`s, which serde carries even if
//! they are not UTF-8.

use std::ffi::{OsStr, OsString};

use nix::sched::CpuSet;
use serde::{Deserialize, Serialize};

use super::error::SetupError;
use crate::model::{BlobHash, ExactPath, Sought};

/// Every program in a sandbox starts with this umask.
pub(super) const UMASK: u32 = 0o022;

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// Holds the folders of each overlay `n`: `n.upper` and `n.work`.
    pub folder: OsString,
    pub spec: Spec,
    /// Whether init tries out the root, which `probe` has prepared.
    pub is_probe: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spec {
    /// The layers of the overlay that is seen as `/`, topmost first.
    pub root: Vec<OsString>,
    /// The folder that the redirects in any overlay's layers lead to.
    pub data_layer: Option<OsString>,
    pub isolation: Isolation,
    /// Mounted in order, after `/proc` and `/dev`.
    pub mounts: Vec<Mount>,
    pub env: Vec<(OsString, OsString)>,
    pub workdir: OsString,
    /// Run in order until one fails.
    pub programs: Vec<Program>,
    /// Whether the programs share the user's input and output.
    pub is_attached: bool,
    /// The only cores that the programs run on; if empty, all of rdrv's cores.
    pub cores: Vec<usize>,
}

pub(super) fn cpu_set(cores: &[usize]) -> nix::Result<CpuSet> {
    let mut set = CpuSet::new();
    cores.iter().try_for_each(|&core| set.set(core)).map(|()| set)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Isolation {
    /// No network, no `/sys`, a read-only `/proc`.
    Build,
    /// The host's network and `/sys`.
    Container(Process),
}

impl Isolation {
    pub(super) fn is_build(self) -> bool {
        self == Self::Build
    }
}

/// Who a container's programs run as, and how they are asked to stop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub uid: u32,
    pub gid: u32,
    /// What the program gets in place of SIGTERM.
    pub stop_signal: Option<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mount {
    Bind {
        source: OsString,
        target: OsString,
        is_writable: bool,
    },
    /// A writable view of some layers, topmost first, which themselves stay unchanged.
    Overlay {
        lower: Vec<OsString>,
        target: OsString,
    },
    /// A small folder in memory that holds a read-only view of each layer, by name.
    Views {
        layers: Vec<(String, OsString)>,
        target: OsString,
    },
    /// A read-only folder in memory, with a file for each name and text.
    Texts {
        files: Vec<(String, String)>,
        target: OsString,
    },
}

impl Mount {
    pub fn read_only(source: impl Into<OsString>, target: impl Into<OsString>) -> Self {
        Self::Bind { source: source.into(), target: target.into(), is_writable: false }
    }

    pub(super) fn target(&self) -> &OsStr {
        let (Self::Bind { target, .. }
        | Self::Overlay { target, .. }
        | Self::Views { target, .. }
        | Self::Texts { target, .. }) = self;
        target
    }

    pub fn writable(source: impl Into<OsString>, target: impl Into<OsString>) -> Self {
        Self::Bind { source: source.into(), target: target.into(), is_writable: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub name: OsString,
    pub arguments: Vec<OsString>,
}

impl Program {
    /// `None` if `words` is empty.
    pub fn from_words(words: &[impl AsRef<OsStr>]) -> Option<Self> {
        let mut words = words.iter().map(|word| word.as_ref().to_owned());
        Some(Self { name: words.next()?, arguments: words.collect() })
    }
}

/// How the programs ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ExitReport {
    /// The index of the last program that ran.
    pub program: usize,
    /// Its exit status, or 128 plus the signal that ended it.
    pub status: u8,
    /// Whether it was interrupted, and all its processes then ended by themselves.
    pub was_interrupted: bool,
    /// The most memory that any one process held, in bytes.
    pub peak_memory: u64,
    /// Whether the kernel saw an attempt to reach another machine.
    pub tried_network: bool,
    /// What a build has done to its files' attributes, in order.
    pub changes: Vec<ChangedFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedFile {
    /// From the sandbox's root.
    pub path: ExactPath,
    pub change: Change,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    /// `None` leaves an id as it is.
    Owner { uid: Option<u32>, gid: Option<u32> },
    /// `chown --reference`.
    OwnerFrom(ExactPath),
    /// `setcap`, with the hash of the file's content at the time.
    Granted { capability: Vec<u8>, content: Option<BlobHash> },
    /// The file has lost its capabilities.
    Revoked,
    /// A `chmod` that takes away these of the setuid and setgid bits, if the file has them.
    Cleared(u32),
    /// A `chmod` that sets or clears these permission bits of a folder, whatever they were.
    Permissions(u32),
    /// A `chmod` that gives a folder the setgid bit.
    Setgid,
    /// The file is about to be renamed into the place of that one.
    Succeeds(ExactPath),
    /// A rename.
    MovedFrom(ExactPath),
    /// A rename across mounts, which the kernel refuses. `mv` then copies and removes each file.
    MovedAcross(ExactPath),
    /// A rename with `RENAME_EXCHANGE`.
    ExchangedWith(ExactPath),
    /// A copy that takes the attributes which that one file or folder has now.
    CopiedFrom(ExactPath),
    /// A hard link to that file.
    LinkedFrom(ExactPath),
    /// The entry exists by now, so what happens to its folder from here on does not affect its group.
    Exists,
    /// `find` has looked here for attributes.
    Searched(Sought),
    /// An entry was removed, so one that is made in its place does not have its attributes.
    Removed,
}

impl Change {
    pub(super) fn is_to_root(&self) -> bool {
        matches!(self, Self::Owner { uid: None | Some(0), gid: None | Some(0) })
    }

    /// Whether it would change nothing about a new file.
    pub(super) fn only_resets(&self) -> bool {
        self.is_to_root()
            || matches!(
                self,
                Self::Revoked | Self::Cleared(_) | Self::Permissions(_) | Self::Removed
            )
    }
}

pub(super) type Report = Result<ExitReport, SetupError>;

#[derive(Serialize, Deserialize)]
pub(super) struct Reply {
    pub report: Report,
    /// Whether the helper can run another build, which would see no trace of this build.
    pub is_reusable: bool,
}
