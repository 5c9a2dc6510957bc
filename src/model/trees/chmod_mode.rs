//! Modes as `chmod` and `find -perm` take them.

/// Whether `mode` is such as `u+x,go-w`.
pub fn is_symbolic_mode(mode: &str) -> bool {
    mode.contains(['+', '-', '=']) && mode.chars().all(|it| "ugoa+-=rwxXst,".contains(it))
}
