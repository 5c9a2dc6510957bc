//! A project's inputs once they are pinned and on disk, and which of them a name or a file means.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::model::{INPUT_PREFIX, Source, input_name};
use crate::recipe::error::InputError;
use crate::recipe::lock::{Answer, Lock, Query};
use crate::recipe::project::{INPUTS, Project, SHIPPED};

/// The project that a recipe belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Owner {
    Top,
    /// An index into [`Inputs::all`].
    Input(usize),
}

#[derive(Clone)]
pub struct Input {
    /// `team`, or `team:lib` for an input of an input. Messages show its files below `@team/`.
    pub label: String,
    pub project: Project,
    /// `None` for a folder of this machine.
    pub source: Option<Source>,
    pub is_private: bool,
}

#[derive(Clone, Default)]
pub struct Inputs {
    pub all: Vec<Input>,
    /// What each project means by `@NAME`.
    pub(super) names: BTreeMap<(Owner, String), Owner>,
    /// Their part of the lock.
    pub(in crate::recipe) pins: BTreeMap<Query, Answer>,
    /// The lock that `@rdrv` has for the track. It answers what the project's own does not.
    pub(in crate::recipe) shipped_lock: Lock,
    /// Whether `--override-input` has replaced any, so that the lock must stay as it is.
    pub(in crate::recipe) is_overridden: bool,
}

impl Input {
    pub fn stem(&self) -> String {
        input_name(&self.label)
    }

    /// Whether these are rdrv's own recipes, which act for whoever calls them.
    pub fn is_shipped(&self) -> bool {
        matches!(self.source, Some(Source::Recipes { .. }))
    }
}

impl Inputs {
    pub(in crate::recipe) fn get(&self, owner: Owner) -> Option<&Input> {
        match owner {
            Owner::Top => None,
            Owner::Input(index) => self.all.get(index),
        }
    }

    pub(in crate::recipe) fn project<'a>(&'a self, owner: Owner, top: &'a Project) -> &'a Project {
        self.get(owner).map_or(top, |input| &input.project)
    }

    /// The input that a recipe of `owner` means by `@name`.
    pub(in crate::recipe) fn named(&self, owner: Owner, name: &str) -> Result<Owner, InputError> {
        let owner = if name == SHIPPED { Owner::Top } else { owner };
        self.names.get(&(owner, name.to_owned())).copied().ok_or_else(|| {
            let own = self.names.keys().filter(|(it, _)| *it == owner);
            let hint = match crate::model::nearest(name, own.map(|(_, it)| &**it).chain([SHIPPED]))
            {
                Some(near) if near != name => format!("did you mean `@{near}`?"),
                Some(_) => "start the line with `load(\"@rdrv//`".to_owned(),
                None => format!("add `{name} = {{ git = \"URL\" }}` to {INPUTS}"),
            };
            InputError::new(format!("unknown input `@{name}`"), hint)
        })
    }

    /// The project of a file that is named as messages show it, and the file's path in an input.
    pub(in crate::recipe) fn owner_of<'a>(&self, shown: &'a str) -> (Owner, &'a str) {
        let in_input = shown.strip_prefix('@').and_then(|it| it.split_once('/'));
        let found = in_input.and_then(|(label, path)| {
            Some((Owner::Input(self.all.iter().position(|it| it.label == label)?), path))
        });
        found.unwrap_or((Owner::Top, shown))
    }

    /// Where the file of a [`Patch`](crate::model::Patch) is.
    pub(in crate::recipe) fn path_of(&self, file: &str, top: &Project) -> PathBuf {
        let (owner, path) = self.owner_of(file);
        self.project(owner, top).root().join(path)
    }

    /// Whether `rdrv update NAME` means an input.
    pub(in crate::recipe) fn has(&self, name: &str) -> bool {
        self.all.iter().any(|input| is_name_of(&input.label, name))
    }
}

pub(super) fn is_name_of(label: &str, typed: &str) -> bool {
    let typed = typed.trim_start_matches('@').trim_start_matches(INPUT_PREFIX);
    label == typed || label.rsplit(':').next() == Some(typed)
}
