//! A `find` for attributes, and the files that it would miss.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{Attributes, ExactPath, Sought};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Search {
    pub sought: Sought,
    /// A file or folder, from the sandbox's root.
    pub path: ExactPath,
}

impl Search {
    pub const HINT: &str = "name the files or their folder instead, as in `chmod -R a-s /usr/bin` or `chown -R app /srv`";

    pub fn first_missed(&self, table: &Attributes) -> Option<Self> {
        let mut inside = table.iter().filter(|(path, _)| path.starts_with(&self.path.0));
        let (path, _) = inside.find(|(_, it)| it.hides(self.sought))?;
        Some(Self { path: ExactPath(path.clone()), sought: self.sought })
    }
}

impl fmt::Display for Search {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the {} of `/{}`", self.sought.name(), self.path.0)
    }
}
