//! Which files and which requirements are for one CPython on Linux x86-64.

use std::fmt;
use std::str::FromStr;

use pep508_rs::pep440_rs::Version;
use pep508_rs::{MarkerEnvironment, MarkerEnvironmentBuilder};
use serde::{Deserialize, Serialize};

/// The `3.12` of a Python, or the `2.36` of a C library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MinorVersion(u32, u32);

impl FromStr for MinorVersion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(major, minor): (&str, &str)| Some(Self(major.parse().ok()?, minor.parse().ok()?));
        text.split_once('.').and_then(parse).ok_or("expected two numbers, such as \"3.12\"")
    }
}

impl fmt::Display for MinorVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

crate::model::serde_as_text!(MinorVersion);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Platform {
    pub python: MinorVersion,
    pub glibc: MinorVersion,
}

/// How well a wheel's tags fit: by Python and ABI, then by C library. Higher is better.
pub type Fit = (u32, u32);

impl Platform {
    pub const DEFAULT_GLIBC: MinorVersion = MinorVersion(2, 36);

    /// A late patch release, since `Requires-Python` often shuts out the first few.
    pub fn python_version(&self) -> Version {
        Version::new([self.python.0.into(), self.python.1.into(), 99u64])
    }

    pub fn markers(&self) -> MarkerEnvironment {
        let (full, short) = (self.python_version().to_string(), self.python.to_string());
        let builder = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &full,
            os_name: "posix",
            platform_machine: "x86_64",
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system: "Linux",
            platform_version: "",
            python_full_version: &full,
            python_version: &short,
            sys_platform: "linux",
        };
        builder.try_into().expect("numbers with dots between them are versions")
    }

    /// Each tag may be several, joined by dots. `None` if the wheel cannot be installed.
    pub fn fit(&self, pythons: &str, abis: &str, systems: &str) -> Option<Fit> {
        let pairs =
            pythons.split('.').flat_map(|python| abis.split('.').map(move |abi| (python, abi)));
        let interpreter =
            pairs.filter_map(|(python, abi)| self.interpreter_fit(python, abi)).max()?;
        Some((interpreter, systems.split('.').filter_map(|it| self.system_fit(it)).max()?))
    }

    fn interpreter_fit(&self, python: &str, abi: &str) -> Option<u32> {
        let MinorVersion(major, minor) = self.python;
        let (kind, rest) = python.split_at_checked(2)?;
        let named = match rest.strip_prefix(&major.to_string())? {
            "" => 0,
            digits => digits.parse().ok().filter(|&named| named <= minor)?,
        };
        match (kind, abi) {
            ("cp", _) if named == minor && abi == python => Some(3000),
            ("cp", "abi3") => Some(2000 + named),
            ("cp", "none") if named == minor => Some(1000),
            ("py", "none") => Some(named),
            _ => None,
        }
    }

    fn system_fit(&self, system: &str) -> Option<u32> {
        let glibc = match system.strip_suffix("_x86_64").unwrap_or(system) {
            "any" => return Some(0),
            "linux" => return Some(1),
            "manylinux1" => MinorVersion(2, 5),
            "manylinux2010" => MinorVersion(2, 12),
            "manylinux2014" => MinorVersion(2, 17),
            other => other.strip_prefix("manylinux_")?.replace('_', ".").parse().ok()?,
        };
        (glibc <= self.glibc).then_some(glibc.1.saturating_add(2))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_rank_as_in_pip() {
        let platform = Platform { python: MinorVersion(3, 12), glibc: MinorVersion(2, 36) };
        let fit = |tags: &str| {
            let [pythons, abis, systems] = tags.split('-').collect::<Vec<_>>()[..] else {
                panic!()
            };
            platform.fit(pythons, abis, systems)
        };
        let best_first = [
            "cp312-cp312-manylinux_2_28_x86_64",
            "cp312-cp312-manylinux2014_x86_64.manylinux_2_17_x86_64",
            "cp312-cp312-linux_x86_64",
            "cp39-abi3-manylinux1_x86_64",
            "py3-none-linux_x86_64",
            "py2.py3-none-any",
        ];
        assert!(best_first.map(|tags| fit(tags).unwrap()).is_sorted_by(|a, b| a > b));
        for tags in [
            "cp313-abi3-any",
            "cp311-cp311-linux_x86_64",
            "cp312-cp312t-linux_x86_64",
            "cp312-cp312-manylinux_2_39_x86_64",
            "cp312-cp312-manylinux_2_17_aarch64",
            "cp312-cp312-musllinux_1_2_x86_64",
            "cp312-cp312-win_amd64",
            "py2-none-any",
        ] {
            assert_eq!(fit(tags), None, "{tags}");
        }
    }
}
