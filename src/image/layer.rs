//! A tree as one compressed layer. Each layer is a step, so images that share it pack it once.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use super::ImageError;
use super::gzip::ParallelGzip;
use super::json::{canonical_json, read_json};
use super::plan::apply_plan;
use super::sizes::{LargePart, large_parts, largest};
use super::tarball::Tarball;
use crate::inspect::PACKAGE_RECORDS;
use crate::model::{
    Attributes, Blob, Entry, Mode, Sha256, Sha256Writer, Task, Tree, TreeHash, TreePath,
};
use crate::store::Store;
use crate::store::fs::At;

const WHITEOUT: &[u8] = b".wh.";
const CONTENTS: &str = "contents.json";
const DIGESTS: &str = "digests.json";
/// ghcr takes 10 GB a layer and allows ten minutes for its upload.
const MAX_LAYER_SIZE: u64 = 4 << 30;

#[derive(Serialize, Deserialize)]
pub(super) struct Digests {
    pub compressed: Sha256,
    pub uncompressed: Sha256,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// The packages that a slim layer has files of.
    pub packages: BTreeSet<String>,
    pub large_parts: Vec<LargePart>,
}

/// Packs a tree as one layer, or as several if it is too large for a registry.
pub fn pack_layer(
    store: &Store,
    tree: TreeHash,
    plan: Option<TreeHash>,
    task: &dyn Task,
) -> Result<TreeHash, ImageError> {
    let mut tree = store.trees.get(tree)?;
    let attributes =
        plan.map(|it| apply_plan(store, it, &mut tree)).transpose()?.unwrap_or_default();
    if let Some((path, _)) = tree.iter().find(|(path, _)| path.name().starts_with(WHITEOUT)) {
        return Err(ImageError::ReservedName(path.clone()));
    }
    let staging = store.stage()?;
    let (mut packed, mut digests) = (Tree::default(), Vec::new());
    for part in split(&tree, MAX_LAYER_SIZE) {
        let mut content = staging.writer(Mode::READ_ONLY)?;
        let digest = write_layer(store, (&part, &attributes), &mut content, task)
            .at("write a layer in", store.root())?;
        packed.add_file(&file_name(digests.len()), content.finish()?)?;
        digests.push(digest);
    }
    packed.add_file(DIGESTS, staging.add_bytes(&canonical_json(&digests), Mode::READ_ONLY)?)?;
    if plan.is_some() {
        let records = TreePath::parse(PACKAGE_RECORDS).unwrap_or_default();
        let packages =
            tree.below(&records).map(|(it, _)| String::from_utf8_lossy(it.name()).into());
        let contents = Contents { packages: packages.collect(), large_parts: large_parts(&tree) };
        packed
            .add_file(CONTENTS, staging.add_bytes(&canonical_json(&contents), Mode::READ_ONLY)?)?;
    }
    Ok(staging.commit(&packed)?)
}

/// What all these packed layers hold.
pub(super) fn contents_of(store: &Store, layers: &[TreeHash]) -> Result<Contents, ImageError> {
    let mut all = Contents::default();
    for &packed in layers {
        let tree = store.trees.get(packed)?;
        if tree.file(CONTENTS).is_some() {
            let Contents { packages, large_parts } = read_json(store, &tree, CONTENTS)?;
            all.packages.extend(packages);
            all.large_parts.extend(large_parts);
        }
    }
    Ok(Contents { large_parts: largest(all.large_parts), ..all })
}

/// Reads back what `pack_layer` made.
pub(super) fn packed_layers(
    store: &Store,
    packed: TreeHash,
) -> Result<Vec<(Blob, Digests)>, ImageError> {
    let tree = store.trees.get(packed)?;
    let digests: Vec<Digests> = read_json(store, &tree, DIGESTS)?;
    let content = |number| {
        tree.file(&file_name(number)).ok_or_else(|| ImageError::Malformed(file_name(number)))
    };
    digests
        .into_iter()
        .enumerate()
        .map(|(number, digests)| Ok((content(number)?, digests)))
        .collect()
}

fn file_name(number: usize) -> String {
    format!("{number}.tar.gz")
}

/// Splits a tree, in path order, into parts of at most `limit` bytes. A larger file gets its own
/// part.
fn split(tree: &Tree, limit: u64) -> Vec<Tree> {
    let (mut starts, mut filled) = (vec![TreePath::root()], 0);
    for (path, blob) in tree.files() {
        if filled > 0 && filled + blob.size > limit {
            starts.push(path.clone());
            filled = 0;
        }
        filled += blob.size;
    }
    let part_of = |path: &TreePath| starts.partition_point(|start| start <= path) - 1;
    (0..starts.len()).map(|part| tree.filter(|path, _| part_of(path) == part)).collect()
}

fn write_layer(
    store: &Store,
    (tree, attributes): (&Tree, &Attributes),
    to: impl Write,
    task: &dyn Task,
) -> io::Result<Digests> {
    let mut tarball = Tarball::new(Sha256Writer::new(ParallelGzip::new(Sha256Writer::new(to))));
    tarball.add_tree(store, (tree, attributes), task)?;
    // A folder's whiteout covers all that was in it.
    let is_kept =
        |folder: &TreePath| folder.is_root() || tree.get(folder).is_some_and(Entry::is_folder);
    for path in tree.deletions().filter(|path| is_kept(&path.parent())) {
        let whiteout = path.parent().join([WHITEOUT, path.name()].concat());
        tarball.add_file(&whiteout.map_err(io::Error::other)?, &[])?;
    }
    let (gzip, uncompressed) = tarball.finish()?.finish();
    Ok(Digests { compressed: gzip.finish()?.finish().1, uncompressed })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_tree_becomes_layers_that_stack_to_the_same() {
        let before = Tree::sketch(&["a/gone", "z/gone"]);
        let after = Tree::sketch(&[
            "a/1=1234",
            "a/2=1234",
            "b/c/3=1234",
            "b/large=123456789012",
            "z/l -> 1",
        ]);
        let parts = split(&after.changes_since(&before, |_| true), 10);
        assert_eq!(parts.iter().map(Tree::size).collect::<Vec<_>>(), [8, 4, 12]);
        assert_eq!(crate::model::stack_trees(&[vec![before], parts].concat()).unwrap(), after);
    }
}
