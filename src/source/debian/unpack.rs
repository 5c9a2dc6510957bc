//! The files of some packages as one tree, with no script run: the seed of a base that has no
//! `dpkg` yet.

use std::io::{self, BufReader};

use rayon::prelude::*;

use super::control::Control;
use super::ownership::{Package, merge};
use crate::model::{Attributes, Blob, Task, Tree, TreeHash};
use crate::source::SourceError;
use crate::source::archive::{Unpacker, unpack_error};
use crate::store::Store;

pub fn unpack(
    store: &Store,
    debs: TreeHash,
    task: &dyn Task,
) -> Result<(TreeHash, Attributes), SourceError> {
    let (debs, staging) = (store.trees.get(debs)?, store.stage()?);
    let unpacker = Unpacker { staging: &staging, strip: 0, task };
    let files: Vec<_> = debs.files().filter(|(path, _)| path.name().ends_with(b".deb")).collect();
    let read = |deb: &Blob| {
        let (files, attributes) = member_of(store, deb, "data.tar", &unpacker)?;
        let attributes = attributes.fitted_to(&files);
        Ok((Package { control: control_of(store, deb, task)?, files }, attributes))
    };
    let (packages, tables): (Vec<Package>, Vec<Attributes>) = files
        .par_iter()
        .with_max_len(1)
        .map(|(path, blob)| read(blob).map_err(unpack_error(path)))
        .collect::<Result<_, _>>()?;
    let (tree, mut attributes) = (merge(&packages)?, Attributes::default());
    for (package, table) in packages.iter().zip(&tables) {
        // A link above a file may have moved it, and another package may have replaced it.
        attributes.overlay(table, |path| {
            let place = tree.resolve(&path.parent())?.join(path.name()).ok()?;
            (tree.get(&place) == package.files.get(path)).then_some(place)
        });
    }
    Ok((staging.commit(&tree)?, attributes.fitted_to(&tree)))
}

fn control_of(store: &Store, deb: &Blob, task: &dyn Task) -> io::Result<Control> {
    let staging = store.stage()?;
    let unpacker = Unpacker { staging: &staging, strip: 0, task };
    let (files, _) = member_of(store, deb, "control.tar", &unpacker)?;
    staging.commit(&files)?;
    let text = |name: &str| {
        let bytes = files.file(name).map(|blob| store.blobs.read(&blob)).transpose()?;
        io::Result::Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    };
    Control::parse(&text("control")?, text("preinst")?)
        .ok_or_else(|| io::Error::other("its `control` file names no package"))
}

fn member_of(
    store: &Store,
    deb: &Blob,
    name: &str,
    unpacker: &Unpacker<'_>,
) -> io::Result<(Tree, Attributes)> {
    let mut archive = ar::Archive::new(store.blobs.open(deb)?);
    while let Some(member) = archive.next_entry().transpose()? {
        if member.header().identifier().starts_with(name.as_bytes()) {
            let mut tree = Tree::default();
            let attributes = unpacker.tar(BufReader::new(member), &mut tree)?;
            return Ok((tree, attributes));
        }
    }
    Err(io::Error::other(format!("it has no `{name}` member")))
}
