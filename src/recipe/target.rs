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
