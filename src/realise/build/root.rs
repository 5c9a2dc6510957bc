//! The layers of a build's root file system.

use super::bytecode;
use crate::model::{Derivation, Entry, Mode, Tree, TreeError, TreeHash, TreePath};
use crate::realise::error::StepError;
use crate::runtime::Memo;
use crate::store::{Staging, Store, StoreError};

/// The folders that belong to the sandbox, and so to no capture.
pub const MOUNT_POINTS: [&str; 5] = ["dev", "in", "proc", "src", "tmp"];

const LOCALHOST: &str = "127.0.0.1 localhost\n::1 localhost\n";

#[derive(Clone, Copy)]
pub struct Root {
    /// The recipe's trees, stacked.
    pub tree: TreeHash,
    /// What the sandbox lays over that: `/etc/hosts`, and the mount points, which each sandbox
    /// would otherwise create on disk.
    pub additions: TreeHash,
}

/// The roots that builds have needed so far, by their trees and by whether they have an `/out`.
#[derive(Default)]
pub struct Roots(Memo<(Vec<TreeHash>, bool), Root>);

impl Roots {
    pub fn get(&self, store: &Store, derivation: &Derivation<TreeHash>) -> Result<Root, StepError> {
        let has_out = derivation.capture.is_none();
        self.0.get((derivation.base.clone(), has_out), || {
            let (tree, staging) = (stack(store, &derivation.base)?, store.stage()?);
            let mut additions =
                hosts_file(store, &staging, &store.trees.get(tree)?)?.unwrap_or_default();
            for point in MOUNT_POINTS.into_iter().chain(has_out.then_some("out")) {
                let path = TreePath::parse(point).map_err(TreeError::from);
                path.and_then(|it| additions.insert(it, Entry::Folder(Mode::FOLDER)))
                    .map_err(StoreError::from)?;
            }
            Ok(Root { tree, additions: staging.commit(&additions)? })
        })
    }
}

pub fn stack(store: &Store, trees: &[TreeHash]) -> Result<TreeHash, StepError> {
    if let [only] = trees {
        return Ok(*only);
    }
    let trees: Vec<_> =
        trees.iter().map(|&tree| store.trees.get(tree)).collect::<Result<_, _>>()?;
    let mut stacked = crate::model::stack_trees(&trees)?;
    trees.iter().for_each(|below| bytecode::drop_outdated(store, below, &mut stacked));
    Ok(store.trees.add(&stacked)?)
}

/// An `/etc/hosts` that names `localhost`, unless the base's own does. Container images leave that
/// file empty or omit it, since the runtime provides it.
fn hosts_file(
    store: &Store,
    staging: &Staging<'_>,
    base: &Tree,
) -> Result<Option<Tree>, StoreError> {
    let Some(path) = TreePath::parse("etc/hosts").ok().and_then(|it| base.resolve(&it)) else {
        return Ok(None);
    };
    let mut text = match base.get(&path) {
        None => Vec::new(),
        Some(Entry::File(blob)) => store.blobs.read(blob)?,
        Some(_) => return Ok(None),
    };
    let names_localhost = |line: &str| {
        line.split('#').next().is_some_and(|it| it.split_whitespace().any(|it| it == "localhost"))
    };
    if String::from_utf8_lossy(&text).lines().any(names_localhost) {
        return Ok(None);
    }
    text.splice(..0, LOCALHOST.bytes());

    let file = Entry::File(staging.add_bytes(&text, Mode::FILE)?);
    // An overlay shows a folder with the mode that it has in the topmost layer.
    let folders = path.ancestors().filter_map(|it| Some((it.clone(), base.get(&it)?.clone())));
    let mut layer = Tree::default();
    // This fails only where `/etc` is a file.
    let added = folders.chain([(path, file)]).try_for_each(|(path, it)| layer.insert(path, it));
    Ok(added.ok().map(|()| layer))
}
