//! Steps as a bundle holds them: each one's document, and what its key leaves out.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{
    Action, BlobHash, ByteSize, Document, Graph, Logins, Patch, Privacy, Secret, Source, Step,
    StepId, TreeHash, TreePath,
};
use crate::recipe::checked_name;
use crate::store::Store;

#[derive(Serialize, Deserialize)]
pub struct FrozenStep {
    name: String,
    stem: String,
    /// With each input as its position in the list of steps.
    document: Document,
    #[serde(flatten)]
    extras: Extras,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Extras {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    private: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    public: bool,
    /// A source's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<TreeHash>,
    /// The folder of the project that a `local` source's paths start from.
    #[serde(skip_serializing_if = "Option::is_none")]
    place: Option<TreePath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    patch_files: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_per_job: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    disk: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resumable: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    same_headers: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl FrozenStep {
    pub fn of(step: &Step, tree: Option<TreeHash>, project: &Path) -> Self {
        let (private, public) = (step.privacy.has_private_definition(), step.privacy.is_public);
        let mut extras = Extras { private, public, ..Extras::default() };
        match &step.action {
            Action::Source(source) => {
                extras.tree = tree;
                extras.place = place_of(source, project);
            }
            Action::Derivation(build) => {
                extras.patch_files = build.patches.iter().map(|it| it.file.clone()).collect();
                extras.memory_per_job = build.memory_per_job.map(|size| size.0);
                extras.disk = build.disk.map(|size| size.0);
                extras.resumable = build.is_resumable;
                extras.same_headers = build.has_same_headers;
            }
            Action::Image(image) => extras.notes.clone_from(&image.notes),
            _ => {}
        }
        let document = step.action.map(|input| input.index()).document();
        Self { name: step.name.clone(), stem: step.stem.clone(), document, extras }
    }

    pub fn place(&self) -> Option<(TreePath, TreeHash)> {
        self.extras.place.clone().zip(self.extras.tree)
    }

    fn action(&self, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Option<Action<usize>> {
        let (document, extras) = (self.document.clone(), &self.extras);
        if let Some(tree) = extras.tree {
            return Some(Action::Source(Source::Bundled { document, tree }));
        }
        let mut action = Action::deserialize(document.json()).ok()?;
        match &mut action {
            Action::Derivation(build) => {
                // These become file names.
                let names = build.inputs.keys().chain(build.run.iter().map(|phase| &phase.name));
                names
                    .into_iter()
                    .try_for_each(|name| checked_name("a step's part", name).map(drop))
                    .ok()?;
                for (number, patch) in build.patches.iter_mut().enumerate() {
                    patch.text = read(&patch_path(patch))
                        .filter(|it| BlobHash::of(it) == patch.blake3)?
                        .into();
                    patch.file.clone_from(extras.patch_files.get(number)?);
                }
                build.memory_per_job = extras.memory_per_job.map(ByteSize);
                build.disk = extras.disk.map(ByteSize);
                build.is_resumable = extras.resumable;
                build.has_same_headers = extras.same_headers;
            }
            Action::Image(image) => image.notes.clone_from(&extras.notes),
            _ => {}
        }
        // If the documents differ, the step has an argument or a version that this rdrv does not know.
        let current = action.document();
        let version = document.version().filter(|it| Some(*it) <= current.version())?;
        (current.at_version(version) == document).then_some(action)
    }
}

/// The path of a patch in the bundle's index.
pub fn patch_path(patch: &Patch) -> String {
    format!("patches/{}", patch.blake3)
}

/// `read` gives a file of the index.
pub fn thaw(
    steps: Vec<FrozenStep>,
    read: &dyn Fn(&str) -> Option<Vec<u8>>,
) -> Option<(Graph, Vec<StepId>)> {
    let (mut graph, mut ids) = (Graph::default(), Vec::new());
    for step in steps {
        let action = step.action(read)?.try_map(|&input| ids.get(input).copied())?;
        let FrozenStep { name, stem, extras, .. } = step;
        let privacy =
            Privacy { secret: extras.private.then_some(Secret::Marked), is_public: extras.public };
        ids.push(graph.add(Step { name, stem, action, privacy, logins: Logins::default() }));
    }
    Some((graph, ids))
}

/// The folder of the project that a `local` source's paths start from.
pub fn place_of(source: &Source, project: &Path) -> Option<TreePath> {
    let Source::Local { snapshot, .. } = source else { return None };
    let inside = snapshot.folder.strip_prefix(project).ok()?;
    // The project may hold the store, and the store holds the folders of its inputs.
    let mut between = snapshot.folder.ancestors().take(inside.components().count());
    TreePath::parse(inside.as_os_str().as_bytes()).ok().filter(|_| !between.any(Store::is_at))
}
