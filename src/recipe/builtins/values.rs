//! The Rust types that the Starlark interpreter holds or converts.

#![allow(unsafe_code, reason = "`derive(ProvidesStaticType)` expands to an unsafe impl")]

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use allocative::Allocative;
use starlark::values::dict::UnpackDictEntries;
use starlark::values::list_or_tuple::UnpackListOrTuple;
use starlark::values::type_repr::StarlarkTypeRepr;
use starlark::values::{
    NoSerialize, ProvidesStaticType, StarlarkPagable, StarlarkValue, UnpackValue, starlark_value,
};

use crate::model::{Secret, Source};
use crate::recipe::inputs::{Inputs, Owner};
use crate::recipe::lock::{Answers, Persistence};
use crate::recipe::pending::{PendingId, PendingStep, PendingSteps};
use crate::recipe::privacy::Marks;
use crate::recipe::project::{EditedSource, Project, Settings};
use crate::recipe::target::Goal;
use crate::source::debian::Repository;

pub type List<T> = UnpackListOrTuple<T>;
pub type Dict<T> = UnpackDictEntries<String, T>;

/// The state of an evaluation, which the built-in functions read and write.
#[derive(ProvidesStaticType)]
pub struct Context {
    pub project: Project,
    pub inputs: Inputs,
    pub settings: Settings,
    pub goal: Cell<Goal>,
    /// Whether the lock may not change.
    pub is_locked: Cell<bool>,
    pub edited: Vec<EditedSource>,
    pub pending: RefCell<PendingSteps>,
    /// The apt repositories, each with the source of its signing keys.
    pub repositories: RefCell<Vec<(Repository, Option<PendingId>)>>,
    pub answers: RefCell<Answers>,
    /// Whether the lock keeps the answers to a recipe's questions. `None` while it may not ask any.
    pub persistence: Cell<Option<Persistence>>,
    pub marks: RefCell<Marks>,
    /// What the target under evaluation has read of private sources, if anything.
    pub private_read: RefCell<Option<PrivateRead>>,
    pub printed: RefCell<PrintLog>,
    /// When loading, or the current round, started.
    pub started: Cell<Instant>,
}

#[derive(Default)]
pub struct PrivateRead {
    /// The name of the private source that was read last.
    pub source: String,
    /// A hash of everything that was read.
    pub answers: blake3::Hasher,
}

impl Context {
    pub fn new(
        project: Project,
        mut inputs: Inputs,
        settings: Settings,
        edited: Vec<EditedSource>,
    ) -> Self {
        let (pending, repositories, persistence, private_read, printed) = Default::default();
        let mut marks = Marks::default();
        marks.declare_inputs(&inputs);
        let mut fresh = std::mem::take(&mut inputs.shipped_lock.answers);
        fresh.extend(inputs.pins.clone());
        Self {
            project,
            inputs,
            settings,
            goal: Cell::new(Goal::TargetsAndChecks),
            is_locked: Cell::new(false),
            edited,
            pending,
            repositories,
            answers: RefCell::new(Answers { fresh, ..Answers::default() }),
            persistence,
            marks: RefCell::new(marks),
            private_read,
            printed,
            started: Cell::new(Instant::now()),
        }
    }

    pub fn project_of(&self, owner: Owner) -> &Project {
        self.inputs.project(owner, &self.project)
    }

    /// Why `step` is private. `source` is its pin, if known.
    pub fn secret_of(&self, step: &PendingStep, source: Option<&Source>) -> Option<Secret> {
        self.marks.borrow().secret_of((&self.project, &self.inputs), step, source)
    }
}

/// Keeps a recipe that is evaluated again from printing everything again.
#[derive(Default)]
pub struct PrintLog {
    /// For each line, how often it has been shown, and how often this round has printed it.
    lines: HashMap<String, (usize, usize)>,
    /// Set while rdrv evaluates targets that the user has not asked for.
    pub is_muted: bool,
}

impl PrintLog {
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
    /// The same for all trees: a number that depends on the order of evaluation must not reach a key.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<tree>")
    }
}

impl TreeValue {
    pub fn new(id: PendingId) -> Self {
        Self { index: id.0 }
    }

    pub fn id(&self) -> PendingId {
        PendingId(self.index)
    }
}

/// What `apt_repository` gives: an index into [`Context::repositories`].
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

/// An argument that takes one string or a list of strings.
#[derive(StarlarkTypeRepr, UnpackValue)]
pub enum Words {
    One(String),
    Several(List<String>),
}

impl Words {
    pub fn into_list(self) -> Vec<String> {
        match self {
            Self::One(word) => vec![word],
            Self::Several(words) => words.items,
        }
    }
}
