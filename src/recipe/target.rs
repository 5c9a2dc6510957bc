//! A target of the recipes, with the arches that it is built for.

use std::fmt;

use crate::model::ArchSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub name: String,
    pub arch: Option<ArchSet>,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.arch.iter().try_for_each(|arch| write!(f, ".{arch}"))
    }
}

/// What a command wants of its targets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    Targets,
    /// Also the checks of the steps that they are made from.
    TargetsAndChecks,
    Checks,
    /// As `Checks`, for targets that the user has not named: a recipe may refuse some of their arches.
    AllChecks,
}

impl Goal {
    pub(super) fn wants_targets(self) -> bool {
        matches!(self, Self::Targets | Self::TargetsAndChecks)
    }
}
