//! Modes as `chmod` and `find -perm` take them.

use serde::{Deserialize, Serialize};

/// The bits of a mode that a tree holds.
pub const PERMISSION_BITS: u32 = 0o1777;
/// The setuid and setgid bits of a mode.
pub const SET_ID_BITS: u32 = SETUID | SETGID;
pub const SETUID: u32 = 0o4000;
pub const SETGID: u32 = 0o2000;

/// A change to some of a folder's [`PERMISSION_BITS`]. The others stay as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModeEdit {
    mask: u32,
    bits: u32,
}

impl ModeEdit {
    /// Sets the bits of `mask` as they are in `mode`.
    pub fn new(mask: u32, mode: u32) -> Self {
        Self { mask, bits: mode & mask }
    }

    pub fn whole(mode: u32) -> Self {
        Self::new(PERMISSION_BITS, mode)
    }

    pub fn is_empty(&self) -> bool {
        self.mask == 0
    }

    pub fn applied_to(self, mode: u32) -> u32 {
        mode & !self.mask | self.bits
    }

    /// Sets the same bits, as they are in `mode`.
    pub fn with_bits_of(self, mode: u32) -> Self {
        Self::new(self.mask, mode)
    }

    pub fn then(self, later: Self) -> Self {
        Self::new(self.mask | later.mask, later.applied_to(self.bits))
    }
}

/// Whether `mode` is such as `u+x,go-w`.
pub fn is_symbolic_mode(mode: &str) -> bool {
    mode.contains(['+', '-', '=']) && mode.chars().all(|it| "ugoa+-=rwxXst,".contains(it))
}
