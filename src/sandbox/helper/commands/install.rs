//! Which folders an `install -d` means to give a mode and an owner. It makes no call if it sees nothing to change.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;

use super::Chmod;
use crate::model::PERMISSION_BITS;
use crate::sandbox::spec::Change;

/// The options of GNU's `install` that go with `-d`.
#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true, infer_long_args = true)]
pub struct InstallFolders {
    #[arg(short, long, required = true)]
    directory: bool,
    #[arg(short, long, allow_hyphen_values = true)]
    mode: Option<String>,
    #[arg(short, long)]
    owner: Option<String>,
    #[arg(short, long)]
    group: Option<String>,
    #[arg(short = 'v', short_aliases = ['c', 'p', 'D', 'Z'], long = "verbose")]
    unimportant: bool,
    pub folders: Vec<PathBuf>,
}

impl InstallFolders {
    pub fn parse(words: &[OsString]) -> Option<Self> {
        Self::try_parse_from(words).ok()
    }

    /// What it may do to each folder without a system call. Only root counts as an owner here, since
    /// for anyone else it calls `chown`.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let root = |id: &Option<String>| matches!(id.as_deref(), Some("0" | "root")).then_some(0);
        // With `-m`, it treats the setgid bit as `chmod` does. Without, it removes the bit.
        let cleared = Chmod::with_mode(self.mode.as_deref()).cleared_bits(true);
        let (uid, gid) = (root(&self.owner), root(&self.group));
        let owner = uid.or(gid).map(|_| Change::Owner { uid, gid });
        owner.into_iter().chain([Change::Cleared(cleared), Change::Permissions(PERMISSION_BITS)])
    }
}
