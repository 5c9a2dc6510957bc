//! `--source NAME=DIR`: a folder that stands in for a step's source and patches.

use std::str::FromStr;

use super::error::Mistake;
use crate::model::{Action, Graph, Step};

#[derive(Clone, Debug)]
pub struct EditedSource {
    /// The step's name, without its arch.
    pub name: String,
    /// Absolute, and with no link in it.
    pub folder: String,
}

impl FromStr for EditedSource {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, folder) = text.split_once('=').ok_or("expected NAME=DIR")?;
        let found = std::fs::canonicalize(folder).ok().filter(|it| it.is_dir());
        let found = found.ok_or_else(|| format!("there is no folder `{folder}`"))?;
        let folder = found.to_str().ok_or("the folder's path is not UTF-8")?.to_owned();
        Ok(Self { name: name.trim().to_owned(), folder })
    }
}

impl EditedSource {
    /// A slip in the name must not build the unedited source without a word.
    pub(super) fn check_used(&self, graph: &Graph) -> Result<(), Mistake> {
        let has_source =
            |step: &&Step| matches!(&step.action, Action::Derivation(it) if it.src.is_some());
        let steps = graph.iter().map(|(_, step)| step).filter(has_source);
        let names = std::collections::BTreeSet::from_iter(steps.map(|step| &step.stem));
        match names.contains(&self.name) {
            true => Ok(()),
            false => Err(Mistake::unknown("step", &self.name, &Vec::from_iter(names))),
        }
    }
}
