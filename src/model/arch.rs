//! GPU arches by name. What is known about each of them is in `gpu`.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::str::FromStr;

/// An AMD GPU target such as `gfx90a`. Safe in a path or an image tag.
///
/// The name is a decimal major version, then one hexadecimal digit each for minor and step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    major: u8,
    minor: u8,
    step: u8,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a GPU arch such as `gfx1201`")]
pub struct InvalidArch(String);

impl Arch {
    pub const fn new(major: u8, minor: u8, step: u8) -> Option<Self> {
        if major > 0 && major < 100 && minor < 16 && step < 16 {
            Some(Self { major, minor, step })
        } else {
            None
        }
    }
}

impl FromStr for Arch {
    type Err = InvalidArch;

    fn from_str(name: &str) -> Result<Self, InvalidArch> {
        let parse = || {
            let digits = name.strip_prefix("gfx")?;
            let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
            let rest = u8::from_str_radix(rest, 16).ok()?;
            Self::new(major.parse().ok()?, rest >> 4, rest & 0xf)
        };
        parse().filter(|arch| arch.to_string() == name).ok_or_else(|| InvalidArch(name.to_owned()))
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "gfx{}{:x}{:x}", self.major, self.minor, self.step)
    }
}

super::serde_as_text!(Arch);

/// The arches of one build: one or more, in no order. Written `gfx942+gfx950`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArchSet(BTreeSet<Arch>);

impl ArchSet {
    pub fn new(arches: impl IntoIterator<Item = Arch>) -> Option<Self> {
        let arches = BTreeSet::from_iter(arches);
        (!arches.is_empty()).then_some(Self(arches))
    }

    pub fn iter(&self) -> impl Iterator<Item = Arch> {
        self.0.iter().copied()
    }

    pub fn includes(&self, other: &Self) -> bool {
        other.iter().all(|wanted| self.iter().any(|it| it == wanted))
    }

    /// The form that recipes and `$ARCH` get, which CMake reads as a list.
    pub fn as_cmake_list(&self) -> String {
        self.joined(";")
    }

    pub fn joined(&self, separator: &str) -> String {
        let mut text = String::with_capacity(8 * self.0.len());
        for arch in self.iter() {
            let before = if text.is_empty() { "" } else { separator };
            let _ = write!(text, "{before}{arch}");
        }
        text
    }
}

impl From<Arch> for ArchSet {
    fn from(arch: Arch) -> Self {
        Self([arch].into())
    }
}

impl FromStr for ArchSet {
    type Err = InvalidArch;

    fn from_str(text: &str) -> Result<Self, InvalidArch> {
        text.split(['+', ';']).map(str::parse).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for ArchSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.joined("+"))
    }
}

super::serde_as_text!(ArchSet);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_names_are_arches() {
        for name in ["gfx90a", "gfx1201", "gfx803"] {
            assert_eq!(name.parse::<Arch>().unwrap().to_string(), name);
        }
        for name in
            ["", "gfx", "gfx90", "gfx90A", "gfx0900", "gfx+900", "gfx12010", "gfx9é", "1201"]
        {
            assert!(name.parse::<Arch>().is_err(), "{name}");
        }
    }

    #[test]
    fn a_set_has_no_order() {
        let set: ArchSet = "gfx1100+gfx950;gfx942+gfx950".parse().unwrap();
        assert_eq!(set.to_string(), "gfx942+gfx950+gfx1100");
        assert_eq!(set.as_cmake_list(), "gfx942;gfx950;gfx1100");
    }
}
