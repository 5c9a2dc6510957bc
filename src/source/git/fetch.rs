//! Turning a commit into a tree, with its submodules and LFS files.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use super::clone::{Clone, Item};
use super::error::GitError;
use super::lfs_config::LfsConfig;
use super::remote::Remote;
use super::{address, lfs};
use crate::model::limits::{LimitCounter, LimitExceeded, MAX_SUBMODULE_DEPTH};
use crate::model::{Commit, Entry, Mode, Task, Tree, TreeHash, TreePath};
use crate::runtime::{Locked, parallel_map};
use crate::source::{SourceError, Sources};
use crate::store::Staging;

const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;
const MODULES: &[u8] = b".gitmodules";
pub const LFS_CONFIG: &[u8] = b".lfsconfig";
const ATTRIBUTES: &[u8] = b".gitattributes";

#[derive(Clone, Copy)]
pub struct Options {
    pub submodules: bool,
    /// Without it, LFS files stay pointers, in submodules too.
    pub lfs: bool,
}

pub fn fetch(
    sources: &Sources<'_>,
    address: &str,
    commit: &Commit,
    paths: Option<&[TreePath]>,
    options: Options,
    task: &dyn Task,
) -> Result<TreeHash, SourceError> {
    let staging = sources.store.stage()?;
    let paths = paths.map_or_else(|| vec![TreePath::root()], <[_]>::to_vec);
    let wanted = Wanted { address: address.to_owned(), commit: commit.clone(), paths };
    let export = Export { sources, staging: &staging, options, task, tally: Mutex::default() };
    let tree = export.tree(&wanted, 0)?;
    Ok(staging.commit(&tree)?)
}

/// A part of one commit of one repository.
struct Wanted {
    address: String,
    commit: Commit,
    paths: Vec<TreePath>,
}

struct Export<'a> {
    sources: &'a Sources<'a>,
    staging: &'a Staging<'a>,
    options: Options,
    task: &'a dyn Task,
    /// Of the repository and all its submodules.
    tally: Mutex<LimitCounter>,
}

impl Export<'_> {
    fn tree(&self, wanted: &Wanted, depth: usize) -> Result<Tree, SourceError> {
        if depth > MAX_SUBMODULE_DEPTH {
            return Err(LimitExceeded::Submodules.into());
        }
        let remote = Remote { sources: self.sources, address: &wanted.address, task: self.task };
        let clone = Clone::open(remote)?;
        clone.fetch(&wanted.commit, wanted.paths.iter().any(TreePath::is_root))?;
        let items = clone.list(&wanted.commit)?;
        let (modules, files): (Vec<_>, Vec<_>) = items
            .iter()
            .filter(|item| wanted.covers(item))
            .partition(|item| item.mode == SUBMODULE);
        for item in modules.iter().chain(&files) {
            self.tally.locked().add(&item.path, false)?;
        }
        let config_files =
            items.iter().filter(|it| [MODULES, LFS_CONFIG, ATTRIBUTES].contains(&it.path.name()));
        clone.fetch_blobs(&wanted.commit, files.iter().copied().chain(config_files))?;
        let settings = |name| clone.settings(items.iter().find(|it| it.path.as_bytes() == name));

        let mut pointers = BTreeMap::new();
        let mut tree = self.files(&clone, &files, &mut pointers)?;
        let mut lfs = LfsConfig::default();
        if !self.options.lfs {
            pointers.clear();
        } else if !pointers.is_empty() {
            let tracked = clone.in_lfs(&wanted.commit, pointers.keys())?;
            lfs = LfsConfig::new(&settings(LFS_CONFIG)?)?;
            pointers.retain(|path, _| tracked.contains(path) && lfs.fetches(path));
        }
        let has_modules = self.options.submodules && !modules.is_empty();
        let gitmodules = if has_modules { settings(MODULES)? } else { HashMap::new() };
        // Unlocks the clone, since a submodule may be another commit of the same repository.
        drop(clone);

        let pointers = Vec::from_iter(pointers);
        let contents = lfs::download(remote, lfs.server.as_deref(), &pointers, self.staging)?;
        for ((path, _), file) in pointers.into_iter().zip(contents) {
            let mode = match tree.get(&path) {
                Some(Entry::File(pointer)) => pointer.mode,
                _ => Mode::FILE,
            };
            tree.insert(path, Entry::File(self.staging.adopt_download(&file, mode)?))?;
        }
        let parts =
            parallel_map(&modules, |module| match wanted.submodule(module, &gitmodules)? {
                Some(wanted) => self.tree(&wanted, depth + 1),
                None => Ok(Tree::default()),
            });
        for (module, part) in modules.iter().zip(parts) {
            tree.graft(&module.path, &part?)?;
        }
        match wanted.paths.iter().find(|path| !path.is_root() && tree.get(path).is_none()) {
            Some(path) => {
                let (remote, commit) = (remote.shown(), wanted.commit.clone());
                Err(GitError::NoPath { remote, commit, path: path.clone() }.into())
            }
            None => Ok(tree),
        }
    }

    /// Adds the files that look like LFS pointers to `pointers`.
    fn files(
        &self,
        clone: &Clone<'_>,
        files: &[&Item],
        pointers: &mut BTreeMap<TreePath, lfs::Pointer>,
    ) -> Result<Tree, SourceError> {
        let mut targets = HashMap::new();
        let blobs =
            clone.read(files, self.staging, &self.tally, |item, content| match item.mode {
                LINK => drop(targets.insert(item.path.clone(), content.into())),
                _ => {
                    pointers.extend(lfs::Pointer::parse(content).map(|it| (item.path.clone(), it)))
                }
            })?;
        let mut tree = Tree::default();
        for (item, blob) in files.iter().zip(blobs) {
            let entry = targets.remove(&item.path).map_or(Entry::File(blob), Entry::Symlink);
            tree.insert(item.path.clone(), entry)?;
        }
        Ok(tree)
    }
}

impl Wanted {
    fn covers(&self, item: &Item) -> bool {
        let leads_into = |path: &TreePath| item.mode == SUBMODULE && path.starts_with(&item.path);
        self.paths.iter().any(|path| item.path.starts_with(path) || leads_into(path))
    }

    /// `None` for a submodule that `git clone --recursive` would leave empty too.
    fn submodule(
        &self,
        module: &Item,
        settings: &HashMap<String, String>,
    ) -> Result<Option<Self>, GitError> {
        let is_its_path = |value: &String| TreePath::parse(value).is_ok_and(|it| it == module.path);
        let sections = settings.iter().filter(|(_, value)| is_its_path(value));
        let section = sections.filter_map(|(name, _)| name.strip_suffix(".path")).min();
        let setting = |name| settings.get(&format!("{}.{name}", section?));
        let Some(url) = setting("url").filter(|_| setting("update").is_none_or(|it| it != "none"))
        else {
            return Ok(None);
        };
        let refusal = || GitError::BadSubmodule(module.path.clone());
        let inside = |path: &TreePath| {
            path.strip_prefix(&module.path).or(module.path.starts_with(path).then(TreePath::root))
        };
        Ok(Some(Self {
            address: address::of_submodule(&self.address, url).ok_or_else(refusal)?,
            commit: module.id.parse().map_err(|_| refusal())?,
            paths: self.paths.iter().filter_map(inside).collect(),
        }))
    }
}
