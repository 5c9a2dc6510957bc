//! `result/<target>` links, the copies that they lead to, and the `gc` roots that they are.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fs::{self, At};
use super::receipts::Linked;
use super::write_out::Sharing;
use super::{Area, Store, StoreError};
use crate::model::{BlobHash, Key, TreeHash};

/// Keeps a target's last result on each track, for as long as its link is in place.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Root {
    /// Relative to the store where the two can move together.
    link: OsString,
    /// Of `latest`. Empty where it is not known.
    #[serde(default)]
    track: String,
    /// What the link leads to.
    #[serde(flatten)]
    pub latest: Kept,
    #[serde(default)]
    pub other_tracks: BTreeMap<String, Kept>,
}

/// A result, and the steps that it was made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Kept {
    pub tree: TreeHash,
    pub keys: Vec<Key>,
}

impl Root {
    fn after(earlier: Option<Self>, link: OsString, track: &str, latest: Kept) -> Self {
        let mut other_tracks = BTreeMap::new();
        if let Some(earlier) = earlier {
            other_tracks = earlier.other_tracks;
            other_tracks.insert(earlier.track, earlier.latest);
        }
        // A result whose track is not known stays until some track has given the same again.
        other_tracks
            .retain(|name, kept| name != track && !(name.is_empty() && kept.tree == latest.tree));
        Self { link, track: track.to_owned(), latest, other_tracks }
    }
}

impl Store {
    /// For a result that belongs to no track.
    pub fn link_result(
        &self,
        link: &Path,
        tree: TreeHash,
        keys: Vec<Key>,
        may_link: bool,
    ) -> Result<Linked, StoreError> {
        self.link_result_of_track("", link, tree, keys, may_link)
    }

    /// Points `link` at a copy of `tree`, which is made anew if it has been edited. `keys` are the
    /// steps behind it. With `may_link`, the copy's files are hard links into the store.
    pub fn link_result_of_track(
        &self,
        track: &str,
        link: &Path,
        tree: TreeHash,
        keys: Vec<Key>,
        may_link: bool,
    ) -> Result<Linked, StoreError> {
        if link.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()) {
            return Err(StoreError::ResultInTheWay(link.to_owned()));
        }
        let copy = self.path(Area::Results, tree);
        let manifest = self.tree(tree)?;
        if !self.still_holds(&copy, &manifest) {
            if copy.exists() {
                self.discard(&copy)?;
            }
            let sharing = if may_link { Sharing::HardLink } else { Sharing::Copy };
            self.write_out(&manifest, &copy, sharing)?;
        }

        let named = link.to_owned();
        let folder = link.parent().unwrap_or(link);
        std::fs::create_dir_all(folder).at("create", folder)?;
        let folder = folder.canonicalize().at("open", folder)?;
        let link = folder.join(link.file_name().unwrap_or_default());
        let moves_with_store =
            folder.parent().is_some_and(|project| self.root.starts_with(project));
        let (target, way_back) = match moves_with_store {
            true => (relative(&folder, &copy), relative(&self.root, &link)),
            false => (copy, link.clone()),
        };

        let name = BlobHash::of(way_back.as_os_str().as_encoded_bytes());
        let _gate = super::locks::Gate::shared(&self.root)?;
        let _turn = self.lock_roots()?;
        let earlier = self.living_root(&name.to_string())?;
        let root = Root::after(earlier.clone(), way_back.into(), track, Kept { tree, keys });
        if earlier.as_ref() != Some(&root) {
            self.session.will_write()?;
            self.write_json(Area::Roots, name, &root)?;
        }
        if std::fs::read_link(&link).ok().as_ref() != Some(&target) {
            // In the session's folder a kill leaves nothing behind, but that may be on another disk.
            let draft = self.session.fresh_path();
            fs::create_link(target.as_os_str().as_encoded_bytes(), &draft)?;
            if std::fs::rename(&draft, &link).is_err() {
                let draft = tempfile::Builder::new()
                    .make_in(&folder, |path| std::os::unix::fs::symlink(&target, path));
                draft.at("create", &link)?.persist(&link).at("create", &link)?;
            }
        }
        Ok(Linked { link: named, tree, root: name })
    }

    /// Runs on two tracks may change one root at the same time.
    fn lock_roots(&self) -> Result<File, StoreError> {
        let path = self.area(Area::Roots);
        File::open(&path).and_then(|folder| folder.lock().map(|()| folder)).at("lock", &path)
    }

    /// The root of this name, if its link still leads to a result. Any result will do, since a run
    /// can be killed between writing the root and moving the link.
    pub(super) fn living_root(&self, name: &str) -> Result<Option<Root>, StoreError> {
        Ok(self.read_json::<Root>(Area::Roots, name)?.filter(|root| {
            let target = std::fs::read_link(self.root.join(&root.link)).unwrap_or_default();
            target.file_name().is_some_and(|it| it.to_string_lossy().parse::<TreeHash>().is_ok())
        }))
    }

    /// Removes a folder so that no one sees half of it.
    pub(super) fn discard(&self, path: &Path) -> Result<(), StoreError> {
        let aside = self.session.fresh_path();
        match std::fs::rename(path, &aside) {
            Ok(()) => fs::remove(&aside),
            Err(_) => fs::remove(path),
        }
    }
}

/// The way from one absolute path to another, neither with links in it.
fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(to.components().skip(shared)).collect()
}
