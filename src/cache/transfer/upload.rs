//! Putting trees' files into a cache, as packs and manifests.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use rayon::prelude::*;

use crate::cache::backend::{Kind, Name};
use crate::cache::client::Client;
use crate::cache::error::CacheError;
use crate::cache::format::{Content, Pack, Packed, Slot, packs_of};
use crate::cache::gc::Lease;
use crate::cache::remote::{Rejection, Remote};
use crate::model::{Task, TreeHash};
use crate::runtime::Cancellable;
use crate::store::Store;
use crate::store::fs::At;

const LEVEL: i32 = 2;

/// Where some trees' files are. Keep the lease until an entry names them.
pub type Uploaded = (Vec<Content>, Lease);

pub fn upload_trees(
    client: &Client<'_>,
    slot: Slot,
    trees: &[TreeHash],
    task: &dyn Task,
) -> Result<Uploaded, CacheError> {
    let remote = &client.remote;
    // What a reader found damaged is written again, though the cache claims to have it.
    let overwrite = remote.rejection(slot) == Some(Rejection::Damaged);
    let layout = |&tree| Ok((tree, packs_of(&client.store.trees.get(tree)?).collect()));
    let layouts: Vec<(TreeHash, Vec<Pack>)> =
        trees.iter().map(layout).collect::<Result<_, CacheError>>()?;
    let objects = layouts.iter().flat_map(|(tree, packs)| {
        packs.iter().map(|it| Kind::Packs.named(it.id)).chain([Kind::Manifests.named(tree)])
    });
    let lease = Lease::take(client, objects)?;
    let mut contents = Vec::new();
    for (tree, packs) in layouts {
        let packs = upload_packs(client, &packs, overwrite, task)?;
        upload_manifest(client, tree, overwrite)?;
        contents.push(Content { tree, packs });
    }
    Ok((contents, lease))
}

pub fn upload_manifest(
    client: &Client<'_>,
    tree: TreeHash,
    overwrite: bool,
) -> Result<(), CacheError> {
    let remote = &client.remote;
    let manifest = || {
        Ok(zstd::bulk::compress(&client.store.trees.get(tree)?.encode(), LEVEL)
            .at("compress a manifest of", client.store.root())?)
    };
    put_unless_present(remote, &Kind::Manifests.named(tree), overwrite, manifest).map(drop)
}

fn upload_packs(
    client: &Client<'_>,
    packs: &[Pack],
    overwrite: bool,
    task: &dyn Task,
) -> Result<Vec<Packed>, CacheError> {
    let remote = &client.remote;
    let (done, total) = (AtomicU64::new(0), packs.iter().map(Pack::size).sum());
    client.in_pool(|| {
        // Large files are verified whole first: a piece has no hash, and a bad pack would never be replaced.
        let firsts = packs
            .par_iter()
            .flat_map_iter(|pack| &pack.pieces)
            .filter(|piece| piece.offset == 0 && !piece.is_whole());
        firsts.try_for_each(|piece| {
            let mut file = Cancellable(client.store.blobs.open(&piece.blob)?, remote.cancel);
            io::copy(&mut file, &mut io::sink()).map(drop).at("read", client.store.root())
        })?;
        let uploads = packs.par_iter().with_max_len(1).map(|pack| {
            client.check_cancelled(task)?;
            let content =
                || Ok(compress(client.store, pack).at("pack files of", client.store.root())?);
            let size = put_unless_present(remote, &Kind::Packs.named(pack.id), overwrite, content)?;
            task.bytes(done.fetch_add(pack.size(), Ordering::Relaxed) + pack.size(), Some(total));
            Ok(Packed { id: pack.id, size })
        });
        uploads.collect()
    })
}

fn compress(store: &Store, pack: &Pack) -> io::Result<Vec<u8>> {
    let bound = zstd::zstd_safe::compress_bound(pack.size() as usize);
    let mut encoder = zstd::Encoder::new(Vec::with_capacity(bound), LEVEL)?;
    encoder.set_pledged_src_size(Some(pack.size()))?;
    for piece in &pack.pieces {
        match piece.is_whole() {
            true => store.blobs.copy_to(&piece.blob, &mut encoder)?,
            false => io::copy(
                &mut store.blobs.open_at(&piece.blob, piece.offset)?.take(piece.length),
                &mut encoder,
            )?,
        };
    }
    encoder.finish()
}

/// Returns the object's size in the cache.
fn put_unless_present(
    remote: &Remote,
    name: &Name,
    overwrite: bool,
    make: impl FnOnce() -> Result<Vec<u8>, CacheError>,
) -> Result<u64, CacheError> {
    if !overwrite && let Some(stat) = remote.request(|backend| backend.stat(name))? {
        return Ok(stat.size);
    }
    let content = Bytes::from(make()?);
    let size = content.len() as u64;
    let sent = remote.request(|backend| backend.put(name, content));
    // Packs differ in size, so the allocator would otherwise hold on to every buffer for a second.
    mimalloc::collect(true);
    sent.map(|()| size)
}
