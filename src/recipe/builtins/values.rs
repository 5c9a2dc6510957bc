//! The types of ours that the Starlark interpreter holds.

#![allow(unsafe_code, reason = "`derive(ProvidesStaticType)` expands to an unsafe impl")]

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use allocative::Allocative;
use starlark::values::{
    NoSerialize, ProvidesStaticType, StarlarkPagable, StarlarkValue, starlark_value,
};

use crate::recipe::answers::{Answers, Keeping};
use crate::recipe::draft::{DraftId, Drafts};
use crate::recipe::private::Marks;
use crate::recipe::{EditedSource, Project, Settings};
use crate::source::debian::Repository;

/// What the functions read and write.
#[derive(ProvidesStaticType)]
pub struct Context {
    pub project: Project,
    pub settings: Settings,
    pub edited: Vec<EditedSource>,
    pub drafts: RefCell<Drafts>,
    /// Each with the source of its keys.
    pub repositories: RefCell<Vec<(Repository, Option<DraftId>)>>,
    pub answers: RefCell<Answers>,
    /// What becomes of the answers to a recipe's questions. `None` while it may not ask any.
    pub asking: Cell<Option<Keeping>>,
    pub marks: RefCell<Marks>,
    /// What the target under evaluation has read of private sources, if anything.
    pub private_read: RefCell<Option<PrivateRead>>,
    pub printed: RefCell<Printed>,
    /// When loading, or this round, began.
    pub began: Cell<Instant>,
}

#[derive(Default)]
pub struct PrivateRead {
    /// The name of the last source.
    pub source: String,
    pub answers: blake3::Hasher,
}

impl Context {
    pub fn new(project: Project, settings: Settings, edited: Vec<EditedSource>) -> Self {
        let (drafts, repositories, answers, asking, marks, private_read, printed) =
            Default::default();
        let began = Cell::new(Instant::now());
        Self {
            project,
            settings,
            edited,
            drafts,
            repositories,
            answers,
            asking,
            marks,
            private_read,
            printed,
            began,
        }
    }
}

/// Keeps a recipe that is evaluated again from printing everything again.
#[derive(Default)]
pub struct Printed {
    /// For each line, how often it has been shown, and how often this round has come to it.
    lines: HashMap<String, (usize, usize)>,
    /// While targets are evaluated that the user has not asked for.
    pub is_muted: bool,
}

impl Printed {
    pub fn begin_round(&mut self) {
        self.lines.values_mut().for_each(|(_, reached)| *reached = 0);
    }

    pub fn is_new(&mut self, line: &str) -> bool {
        if self.is_muted {
            return false;
        }
        let (shown, reached) = self.lines.entry(line.to_owned()).or_default();
        *reached += 1;
        let is_new = reached > shown;
        *shown += usize::from(is_new);
        is_new
    }
}

/// A tree, as recipes hold it: a handle that they can pass on and cannot look into.
#[derive(Debug, ProvidesStaticType, NoSerialize, StarlarkPagable, Allocative)]
pub struct TreeValue {
    index: usize,
}

starlark::starlark_simple_value!(TreeValue);

#[starlark_value(type = "tree")]
impl<'v> StarlarkValue<'v> for TreeValue {}

impl fmt::Display for TreeValue {
    /// The same for all: a number that depends on the order of evaluation must not reach a key.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<tree>")
    }
}

impl TreeValue {
    pub fn new(id: DraftId) -> Self {
        Self { index: id.0 }
    }

    pub fn id(&self) -> DraftId {
        DraftId(self.index)
    }
}

/// What `apt_repository` gives: a place in [`Context::repositories`].
#[derive(Debug, ProvidesStaticType, NoSerialize, StarlarkPagable, Allocative)]
pub struct RepositoryValue(pub usize);

starlark::starlark_simple_value!(RepositoryValue);

#[starlark_value(type = "apt_repository")]
impl<'v> StarlarkValue<'v> for RepositoryValue {}

impl fmt::Display for RepositoryValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<apt_repository>")
    }
}
