//! `result/<target>` links, and the copies that they lead to. Each link is a `gc` root.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{BlobHash, Key, TreeHash};
use crate::store::dir::StoreDir;
use crate::store::error::StoreError;
use crate::store::folders::audit::Auditor;
use crate::store::folders::sharing::Sharing;
use crate::store::folders::writer::TreeWriter;
use crate::store::fs::{self, At};
use crate::store::layout::Area;
use crate::store::locks::{GcLock, lock_folder};
use crate::store::objects::trees::Trees;

/// Keeps a target's last result on each track, for as long as its link is in place.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct GcRoot {
    /// Relative to the store if the store is inside the project, so that both can be moved.
    link: OsString,
    /// The track of `latest`. Empty if unknown.
    #[serde(default)]
    track: String,
    /// What the link leads to.
    #[serde(flatten)]
    pub latest: KeptResult,
    #[serde(default)]
    pub other_tracks: BTreeMap<String, KeptResult>,
}

/// A result, and the steps that it was made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct KeptResult {
    pub tree: TreeHash,
    pub keys: Vec<Key>,
}

impl GcRoot {
    fn updated(earlier: Option<Self>, link: OsString, track: &str, latest: KeptResult) -> Self {
        let mut other_tracks = BTreeMap::new();
        if let Some(earlier) = earlier {
            other_tracks = earlier.other_tracks;
            other_tracks.insert(earlier.track, earlier.latest);
        }
        // A result whose track is not known stays until some track has given the same tree.
        other_tracks
            .retain(|name, kept| name != track && !(name.is_empty() && kept.tree == latest.tree));
        Self { link, track: track.to_owned(), latest, other_tracks }
    }
}

/// A `result/` link that has been made.
#[derive(Serialize, Deserialize)]
pub struct ResultLink {
    link: PathBuf,
    tree: TreeHash,
    pub(super) root: BlobHash,
}

#[derive(Clone)]
pub struct Results {
    dir: Arc<StoreDir>,
    trees: Trees,
    writer: TreeWriter,
    auditor: Auditor,
}

impl Results {
    pub(in crate::store) fn new(
        dir: Arc<StoreDir>,
        trees: Trees,
        writer: TreeWriter,
        auditor: Auditor,
    ) -> Self {
        Self { dir, trees, writer, auditor }
    }

    /// For a result that belongs to no track.
    pub fn link(
        &self,
        link: &Path,
        tree: TreeHash,
        keys: Vec<Key>,
        hard_link: bool,
    ) -> Result<ResultLink, StoreError> {
        self.link_for_track("", link, tree, keys, hard_link)
    }

    /// A folder with the files of `tree`, which is written again if it has been edited. With
    /// `hard_link`, its files are hard links into the store.
    pub fn copy_of(&self, tree: TreeHash, hard_link: bool) -> Result<PathBuf, StoreError> {
        let copy = self.dir.path(Area::Results, tree);
        let manifest = self.trees.get(tree)?;
        if !self.auditor.matches(&copy, &manifest) {
            if copy.exists() {
                self.dir.discard(&copy)?;
            }
            let sharing = if hard_link { Sharing::HardLink } else { Sharing::Copy };
            self.writer.write(&manifest, &copy, sharing)?;
        }
        Ok(copy)
    }

    /// Points `link` at [a copy](Self::copy_of) of `tree`. `keys` are the steps that it was made from.
    pub fn link_for_track(
        &self,
        track: &str,
        link: &Path,
        tree: TreeHash,
        keys: Vec<Key>,
        hard_link: bool,
    ) -> Result<ResultLink, StoreError> {
        if link.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()) {
            return Err(StoreError::ResultInTheWay(link.to_owned()));
        }
        let copy = self.copy_of(tree, hard_link)?;

        let named = link.to_owned();
        let folder = link.parent().unwrap_or(link);
        std::fs::create_dir_all(folder).at("create", folder)?;
        let folder = folder.canonicalize().at("open", folder)?;
        let link = folder.join(link.file_name().unwrap_or_default());
        let moves_with_store =
            folder.parent().is_some_and(|project| self.dir.root.starts_with(project));
        let (target, link_from_store) = match moves_with_store {
            true => (relative(&folder, &copy), relative(&self.dir.root, &link)),
            false => (copy, link.clone()),
        };

        let name = BlobHash::of(link_from_store.as_os_str().as_encoded_bytes());
        let _gc_lock = GcLock::shared(&self.dir.root)?;
        // Runs on two tracks may change one root at the same time.
        let _roots_lock = lock_folder(&self.dir.area(Area::Roots))?;
        let earlier = self.live_root(&name.to_string())?;
        let root = GcRoot::updated(
            earlier.clone(),
            link_from_store.into(),
            track,
            KeptResult { tree, keys },
        );
        if earlier.as_ref() != Some(&root) {
            self.dir.session.mark_dirty()?;
            self.dir.write_json(Area::Roots, name, &root)?;
        }
        if std::fs::read_link(&link).ok().as_ref() != Some(&target) {
            // A kill leaves no stray link in the session's folder, but that folder may be on
            // another file system.
            let temp = self.dir.session.temp_path();
            fs::create_link(target.as_os_str().as_encoded_bytes(), &temp)?;
            if std::fs::rename(&temp, &link).is_err() {
                let temp = tempfile::Builder::new()
                    .make_in(&folder, |path| std::os::unix::fs::symlink(&target, path));
                temp.at("create", &link)?.persist(&link).at("create", &link)?;
            }
        }
        Ok(ResultLink { link: named, tree, root: name })
    }

    /// Whether the link still leads to the copy of its tree, and that copy is unchanged.
    pub(super) fn is_intact(&self, ResultLink { link, tree, .. }: &ResultLink) -> bool {
        let copy = self.dir.path(Area::Results, tree);
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        identity(link) == identity(&copy)
            && self.trees.get(*tree).is_ok_and(|tree| self.auditor.matches(&copy, &tree))
    }

    /// The root of this name, if its link still leads to a result. Any result will do, since a run
    /// can be killed between writing the root and moving the link.
    pub(in crate::store) fn live_root(&self, name: &str) -> Result<Option<GcRoot>, StoreError> {
        Ok(self.dir.read_json::<GcRoot>(Area::Roots, name)?.filter(|root| {
            let target = std::fs::read_link(self.dir.root.join(&root.link)).unwrap_or_default();
            target.file_name().is_some_and(|it| it.to_string_lossy().parse::<TreeHash>().is_ok())
        }))
    }
}

/// The relative path from one canonical path to another.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
