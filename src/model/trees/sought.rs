//! The tests of `find` that ask for attributes, which a build does not see.

use serde::{Deserialize, Serialize};

use super::chmod_mode::{SET_ID_BITS, is_symbolic_mode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sought {
    SetId,
    User,
    Group,
}

impl Sought {
    /// For a test such as `-perm /6000`. `None` if the test sees all that it needs.
    pub fn by_test(name: &str, value: &str) -> Option<Self> {
        match name {
            "-perm" => names_set_id_bit(value).then_some(Self::SetId),
            "-user" | "-uid" | "-nouser" => Some(Self::User),
            "-group" | "-gid" | "-nogroup" => Some(Self::Group),
            _ => None,
        }
    }

    /// Whether the test with this `value`, once negated, holds for every file. They all seem to be root's.
    pub fn finds_all_if_negated(self, value: &str) -> bool {
        self != Self::SetId && !["root", "0"].contains(&value)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::SetId => "setuid or setgid bit",
            Self::User => "owner",
            Self::Group => "group",
        }
    }
}

fn names_set_id_bit(mode: &str) -> bool {
    match u32::from_str_radix(mode.trim_start_matches(['/', '-', '+']), 8) {
        Ok(bits) => bits & SET_ID_BITS != 0,
        Err(_) => mode.contains('s') && is_symbolic_mode(mode.trim_start_matches('/')),
    }
}
