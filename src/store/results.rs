//! `result/<target>` links, the copies that they lead to, and the `gc` roots that they are.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fs::{self, At};
use super::receipts::Linked;
use super::write_out::Sharing;
use super::{Area, Store, StoreError};
use crate::model::{BlobHash, Key, TreeHash};

/// Keeps a target and all that it was made from, for as long as its link is in place.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Root {
    /// Relative to the store where the two can move together.
    link: OsString,
    pub tree: TreeHash,
    pub keys: Vec<Key>,
}

impl Store {
    /// Points `link` at a copy of `tree`, which is made anew if it has been edited. `keys` are the
    /// steps behind it. With `may_link`, the copy's files are hard links into the store.
    pub fn link_result(
        &self,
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
        let root = Root { link: way_back.into(), tree, keys };
        let _gate = super::locks::Gate::shared(&self.root)?;
        if self.read_json::<Root>(Area::Roots, name)?.as_ref() != Some(&root) {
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

    /// The root of this name, if its link still leads to its tree.
    pub(super) fn living_root(&self, name: &str) -> Result<Option<Root>, StoreError> {
        Ok(self.read_json::<Root>(Area::Roots, name)?.filter(|root| {
            let target = std::fs::read_link(self.root.join(&root.link));
            target.is_ok_and(|target| target.ends_with(root.tree.to_string()))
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
