//! Modes as `chmod` and `find -perm` take them.

use super::attributes::SET_ID_BITS;

/// Whether `mode` is such as `u+x,go-w`.
pub fn is_symbolic_mode(mode: &str) -> bool {
    mode.contains(['+', '-', '=']) && mode.chars().all(|it| "ugoa+-=rwxXst,".contains(it))
}

/// Whether the value of `find -perm` has a setuid or a setgid bit.
pub fn names_set_id_bit(mode: &str) -> bool {
    match u32::from_str_radix(mode.trim_start_matches(['/', '-', '+']), 8) {
        Ok(bits) => bits & SET_ID_BITS != 0,
        Err(_) => mode.contains('s') && is_symbolic_mode(mode.trim_start_matches('/')),
    }
}
