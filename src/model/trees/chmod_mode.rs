//! Modes as `chmod` and `find -perm` take them.

/// The setuid and setgid bits of a mode.
pub const SET_ID_BITS: u32 = SETUID | SETGID;
pub const SETUID: u32 = 0o4000;
pub const SETGID: u32 = 0o2000;

/// Whether `mode` is such as `u+x,go-w`.
pub fn is_symbolic_mode(mode: &str) -> bool {
    mode.contains(['+', '-', '=']) && mode.chars().all(|it| "ugoa+-=rwxXst,".contains(it))
}
