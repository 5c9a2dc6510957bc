//! Steps as recipes describe them, before their sources are pinned.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use serde::Serialize;
use url::Url;

use crate::model::{
    Action, ArchSet, Location, Patterns, Privacy, Secret, Sha256, TreePath, UrlLayout,
};
use crate::source::{debian, oci, wheels};

/// Drafts are numbered as they are made, so each comes after its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct DraftId(pub usize);

pub struct Draft {
    /// The step's name, without its arch.
    pub stem: String,
    pub arch: Option<ArchSet>,
    pub kind: Kind,
    pub privacy: Privacy,
    /// Whether its recipe had read a private source before it described this.
    pub follows_private_read: bool,
    pub location: Option<Location>,
}

#[derive(Serialize)]
pub enum Kind {
    Local { place: Place, exclude: Patterns, gitignore: bool },
    Url { url: Url, sha256: Option<Sha256>, layout: UrlLayout },
    Debs(Box<DebsDraft>),
    Tarball { package: String, suite: String, component: Option<String> },
    Git { url: String, name: String, paths: Option<Vec<TreePath>>, submodules: bool, lfs: bool },
    Oci(oci::Reference),
    Wheels { name: String, question: Box<wheels::Question>, on: Option<DraftId> },
    Made(Box<Action<DraftId>>),
}

#[derive(Clone, Serialize)]
pub enum Place {
    Project(TreePath),
    /// An absolute path.
    Host(String),
}

#[derive(Clone, Default, Serialize)]
pub struct DebsDraft {
    pub name: String,
    pub question: debian::Question,
    /// The set below it.
    pub on: Option<DraftId>,
    /// The root file system below all its sets.
    pub base: Option<DraftId>,
    /// For each of the question's repositories.
    pub keys: Vec<Option<DraftId>>,
}

impl Kind {
    pub fn identity(&self) -> String {
        serde_json::to_string(self).expect("a draft has only text as map keys")
    }
}

impl Draft {
    pub fn name(&self) -> String {
        self.arch.as_ref().map_or_else(|| self.stem.clone(), |arch| format!("{}.{arch}", self.stem))
    }

    /// The stem without the kind in front, as `rocm` of `debs:rocm`.
    pub fn subject(&self) -> &str {
        self.stem.split_once(':').map_or(&self.stem, |(_, subject)| subject)
    }
}

#[derive(Default)]
pub struct Drafts {
    drafts: Vec<Draft>,
    /// A recipe function that is called twice gives one step.
    by_identity: HashMap<blake3::Hash, DraftId>,
}

impl Drafts {
    pub fn add(&mut self, draft: Draft) -> DraftId {
        let Privacy { secret, is_public } = &draft.privacy;
        let mark = secret.as_ref().filter(|it| !matches!(it, Secret::AfterReading(_)));
        let identity = format!("{} {mark:?} {is_public} {}", draft.name(), draft.kind.identity());
        let next = DraftId(self.drafts.len());
        let id = *self.by_identity.entry(blake3::hash(identity.as_bytes())).or_insert(next);
        match self.drafts.get_mut(id.0) {
            // A step that can be described without reading anything private quotes none of it.
            Some(known) if !draft.follows_private_read => {
                (known.privacy, known.follows_private_read) = (draft.privacy, false);
            }
            Some(_) => {}
            None => self.drafts.push(draft),
        }
        id
    }

    pub fn iter(&self) -> impl Iterator<Item = &Draft> {
        self.drafts.iter()
    }

    /// Forgets all but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.drafts.truncate(count);
        self.by_identity.retain(|_, id| id.0 < count);
    }

    /// The drafts that become steps of the graph of `roots`.
    pub fn steps_of(&self, roots: impl IntoIterator<Item = DraftId>) -> BTreeSet<DraftId> {
        let mut reached = BTreeSet::new();
        let mut pending: Vec<_> = roots.into_iter().collect();
        while let Some(id) = pending.pop() {
            match &self[id].kind {
                _ if !reached.insert(id) => {}
                Kind::Made(action) => pending.extend(action.inputs()),
                _ => {}
            }
        }
        reached
    }
}

impl Index<DraftId> for Drafts {
    type Output = Draft;

    fn index(&self, id: DraftId) -> &Draft {
        &self.drafts[id.0]
    }
}
