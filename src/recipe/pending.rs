//! Steps as recipes describe them, before their sources are pinned.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Index;
use std::path::{Path, PathBuf};

use pep508_rs::PackageName;
use pep508_rs::pep440_rs::Version;
use serde::Serialize;
use url::Url;

use crate::model::{
    Action, ArchSet, Location, Logins, OciPart, Patterns, Privacy, Secret, Sha256, TreePath,
    UrlLayout,
};
use crate::recipe::project::Project;
use crate::source::{debian, oci, wheels};

/// Steps are numbered in the order of their creation, so each comes after its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct PendingId(pub usize);

pub struct PendingStep {
    /// The step's name, without its arch.
    pub stem: String,
    pub arch: Option<ArchSet>,
    pub kind: Kind,
    pub privacy: Privacy,
    /// Whether the recipe had read a private source before it created this step.
    pub follows_private_read: bool,
    pub logins: Logins,
    pub location: Option<Location>,
}

#[derive(Serialize)]
pub enum Kind {
    Local {
        place: LocalPath,
        exclude: Patterns,
        gitignore: bool,
    },
    Url {
        url: Url,
        sha256: Option<Sha256>,
        layout: UrlLayout,
    },
    Debs(Box<PendingDebs>),
    Tarball {
        package: String,
        suite: String,
        component: Option<String>,
    },
    Git {
        url: String,
        git_ref: String,
        paths: Option<Vec<TreePath>>,
        submodules: bool,
        lfs: bool,
    },
    Oci(oci::Reference, OciPart),
    Wheels {
        name: String,
        question: Box<wheels::Question>,
        on: Option<PendingId>,
    },
    Sdist {
        name: PackageName,
        version: Version,
        index: Option<Url>,
    },
    /// A step that is not a source.
    Action(Box<Action<PendingId>>),
}

#[derive(Clone, Serialize)]
pub enum LocalPath {
    Project(TreePath),
    /// In the input with this index, whose root is given too.
    Input(usize, String, TreePath),
    /// An absolute path.
    Host(String),
}

#[derive(Clone, Default, Serialize)]
pub struct PendingDebs {
    pub name: String,
    pub question: debian::Question,
    /// The set that this set is installed on.
    pub on: Option<PendingId>,
    /// The root file system that the lowest set is installed on.
    pub base: Option<PendingId>,
    /// The source of the signing key of each of the question's repositories.
    pub keys: Vec<Option<PendingId>>,
}

impl LocalPath {
    pub fn path(&self, project: &Project) -> PathBuf {
        match self {
            Self::Project(path) => project.root().join(path.as_path()),
            Self::Input(_, root, path) => Path::new(root).join(path.as_path()),
            Self::Host(path) => path.into(),
        }
    }
}

impl Kind {
    /// Whether the recipe says where this is fetched from.
    pub fn has_own_address(&self) -> bool {
        match self {
            Self::Url { .. } | Self::Git { .. } | Self::Oci(..) => true,
            Self::Debs(set) => set.base.is_some() || !set.question.repositories.is_empty(),
            Self::Wheels { question, .. } => {
                question.index.is_some() || !question.indexes.is_empty()
            }
            Self::Sdist { index, .. } => index.is_some(),
            Self::Local { .. } | Self::Tarball { .. } | Self::Action(_) => false,
        }
    }

    /// Equal for two steps exactly if their arguments are equal.
    pub fn identity(&self) -> String {
        serde_json::to_string(self).expect("a step has only text as map keys")
    }
}

impl PendingStep {
    pub fn name(&self) -> String {
        self.arch.as_ref().map_or_else(|| self.stem.clone(), |arch| format!("{}.{arch}", self.stem))
    }

    /// Takes over what `same` has beside its identity.
    fn absorb(&mut self, same: &Self) {
        if same.logins == Logins::AnyHost {
            self.logins = Logins::AnyHost;
        }
        // An `override` whose pattern matches no patch yet still says where to save the first.
        if let (Kind::Action(ours), Kind::Action(theirs)) = (&mut self.kind, &same.kind)
            && let (Action::Derivation(ours), Action::Derivation(theirs)) = (&mut **ours, &**theirs)
            && theirs.patch_patterns.starts_with(&ours.patch_patterns)
        {
            ours.patch_patterns.clone_from(&theirs.patch_patterns);
        }
    }

    /// The stem without the kind in front, as `rocm` of `debs:rocm`.
    pub fn subject(&self) -> &str {
        self.stem.split_once(':').map_or(&self.stem, |(_, subject)| subject)
    }
}

#[derive(Default)]
pub struct PendingSteps {
    steps: Vec<PendingStep>,
    /// A recipe function that is called twice gives one step.
    by_identity: HashMap<blake3::Hash, PendingId>,
    /// The steps that test each step.
    pub checks: BTreeMap<PendingId, BTreeSet<PendingId>>,
    /// For each tree that has been looked at, the step that gives its attributes, if it can have any.
    pub tables: HashMap<PendingId, Option<PendingId>>,
}

impl PendingSteps {
    pub fn add(&mut self, step: PendingStep) -> PendingId {
        let Privacy { secret, is_public } = &step.privacy;
        let mark = secret.as_ref().filter(|it| !matches!(it, Secret::AfterReading(_)));
        let identity = format!("{} {mark:?} {is_public} {}", step.name(), step.kind.identity());
        let next = PendingId(self.steps.len());
        let id = *self.by_identity.entry(blake3::hash(identity.as_bytes())).or_insert(next);
        if let Some(known) = self.steps.get_mut(id.0) {
            known.absorb(&step);
        }
        match self.steps.get_mut(id.0) {
            // A step that can be described without reading anything private quotes none of it.
            Some(known) if !step.follows_private_read => {
                (known.privacy, known.follows_private_read) = (step.privacy, false);
            }
            Some(_) => {}
            None => self.steps.push(step),
        }
        id
    }

    pub fn iter(&self) -> impl Iterator<Item = &PendingStep> {
        self.steps.iter()
    }

    /// Forgets all but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.steps.truncate(count);
        self.by_identity.retain(|_, id| id.0 < count);
        self.tables.retain(|id, table| id.0 < count && table.is_none_or(|it| it.0 < count));
        self.checks.retain(|id, _| id.0 < count);
        self.checks.values_mut().for_each(|checks| checks.retain(|id| id.0 < count));
    }

    /// The checks of `root` and of all that it is made from.
    pub fn checks_of(&self, root: PendingId) -> BTreeSet<PendingId> {
        let mut all = BTreeSet::new();
        for id in self.steps_of([root]) {
            all.extend(self.checks.get(&id).into_iter().flatten());
            if let Kind::Action(action) = &self[id].kind
                && let Action::Image(image) = &**action
            {
                all.extend(image.checks.iter().filter(|&&it| !self.is_part_of_assembly(it)));
            }
        }
        all
    }

    /// The steps that make up `root` and its checks.
    pub fn steps_with_checks(&self, root: PendingId) -> BTreeSet<PendingId> {
        self.steps_of(self.checks_of(root).into_iter().chain([root]))
    }

    /// These run whenever an image is made, and testing them alone would compile all that it holds.
    fn is_part_of_assembly(&self, check: PendingId) -> bool {
        matches!(&self[check].kind, Kind::Action(it) if matches!(**it, Action::CheckUser { .. } | Action::CheckBase { .. }))
    }

    /// The steps that make up the graph of `roots`.
    pub fn steps_of(&self, roots: impl IntoIterator<Item = PendingId>) -> BTreeSet<PendingId> {
        let mut reached = BTreeSet::new();
        let mut stack: Vec<_> = roots.into_iter().collect();
        while let Some(id) = stack.pop() {
            match &self[id].kind {
                _ if !reached.insert(id) => {}
                Kind::Action(action) => stack.extend(action.inputs()),
                _ => {}
            }
        }
        reached
    }
}

impl Index<PendingId> for PendingSteps {
    type Output = PendingStep;

    fn index(&self, id: PendingId) -> &PendingStep {
        &self.steps[id.0]
    }
}
