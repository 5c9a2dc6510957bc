//! The two programs whose behaviour rdrv reproduces.

/// The program whose rules are followed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Git,
    Gnu,
}
