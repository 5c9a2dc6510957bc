//! `NAME=DIR`: a folder that replaces a step's source and patches, or an input.

use std::str::FromStr;

use crate::model::{Action, Graph, Step};
use crate::recipe::error::InputError;

#[derive(Clone, Debug)]
pub struct EditedSource {
    /// An input's name, or a step's without its arch.
    pub name: String,
    /// A canonical path.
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
    /// Fails if no step has this name, so that a typo does not silently build the unedited source.
    pub(in crate::recipe) fn check_used(&self, graph: &Graph) -> Result<(), InputError> {
        let has_source =
            |step: &&Step| matches!(&step.action, Action::Derivation(it) if it.src.is_some());
        let steps = graph.iter().map(|(_, step)| step).filter(has_source);
        let names = std::collections::BTreeSet::from_iter(steps.map(|step| &step.stem));
        match names.contains(&self.name) {
            true => Ok(()),
            false => Err(InputError::unknown("step", &self.name, &Vec::from_iter(names))),
        }
    }
}
