//! A `find` for attributes, and the files that it would miss.

use crate::model::{Attributes, Sought, TreePath};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Search {
    pub sought: Sought,
    /// A file or folder, from the sandbox's root.
    pub path: TreePath,
}

#[derive(Debug, thiserror::Error)]
pub enum Missed {
    #[error("the step has run `find`, which has missed the {} of `/{}`: a build does not see it", .0.name(), .1)]
    Mounted(Sought, TreePath),
    #[error("the step has run `find` for the {} that it had given a file: a build does not see it", .0.name())]
    Own(Sought),
}

impl Missed {
    pub const HINT: &str = "name the files or their folder instead, as in `chmod -R a-s /usr/bin` or `chown -R app /srv`";
}

impl Search {
    pub fn first_missed(&self, table: &Attributes) -> Option<Missed> {
        let mut inside = table.iter().filter(|(path, _)| path.starts_with(&self.path));
        let (path, _) = inside.find(|(_, it)| it.hides(self.sought))?;
        Some(Missed::Mounted(self.sought, path.clone()))
    }
}
