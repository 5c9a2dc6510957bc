//! Putting trees' files into a cache, as packs and manifests.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use rayon::prelude::*;

use super::backend::{Kind, Name};
use super::entry::{Content, Packed, Slot};
use super::error::CacheError;
use super::pack::{Pack, packs_of};
use super::remote::Doubt;
use super::sweep::Lease;
use super::{Caches, Remote};
use crate::model::{Task, TreeHash};
use crate::store::fs::At;

const LEVEL: i32 = 2;

/// Where some trees' files are. Keep the lease until an entry names them.
pub(super) type Uploaded<'r> = (Vec<Content>, Lease<'r>);

impl Caches<'_> {
    pub(super) fn upload_trees<'r>(
        &self,
        remote: &'r Remote<'r>,
        slot: Slot,
        trees: &[TreeHash],
        task: &dyn Task,
    ) -> Result<Uploaded<'r>, CacheError> {
        // What a reader found damaged is written again, though the cache claims to have it.
        let overwrite = remote.doubt_of(slot) == Some(Doubt::Damaged);
        let layout = |&tree| Ok((tree, packs_of(&self.store.trees.get(tree)?).collect()));
        let layouts: Vec<(TreeHash, Vec<Pack>)> =
            trees.iter().map(layout).collect::<Result<_, CacheError>>()?;
        let objects = layouts.iter().flat_map(|(tree, packs)| {
            packs.iter().map(|it| Kind::Packs.named(it.id)).chain([Kind::Manifests.named(tree)])
        });
        let lease = Lease::take(remote, objects, self.reporter)?;
        let mut contents = Vec::new();
        for (tree, packs) in layouts {
            let packs = self.upload_packs(remote, &packs, overwrite, task)?;
            self.upload_manifest(remote, tree, overwrite)?;
            contents.push(Content { tree, packs });
        }
        Ok((contents, lease))
    }

    pub(super) fn upload_manifest(
        &self,
        remote: &Remote<'_>,
        tree: TreeHash,
        overwrite: bool,
    ) -> Result<(), CacheError> {
        let manifest = || {
            Ok(zstd::bulk::compress(&self.store.trees.get(tree)?.encode(), LEVEL)
                .at("compress a manifest of", self.store.root())?)
        };
        put_unless_present(remote, &Kind::Manifests.named(tree), overwrite, manifest).map(drop)
    }

    fn upload_packs(
        &self,
        remote: &Remote<'_>,
        packs: &[Pack],
        overwrite: bool,
        task: &dyn Task,
    ) -> Result<Vec<Packed>, CacheError> {
        let (done, total) = (AtomicU64::new(0), packs.iter().map(Pack::size).sum());
        self.transferring(|| {
            // A piece cannot be checked alone, and a bad pack would stay in the cache for good.
            let firsts = packs
                .par_iter()
                .flat_map_iter(|pack| &pack.pieces)
                .filter(|piece| piece.offset == 0 && !piece.is_whole());
            firsts.try_for_each(|piece| {
                self.store
                    .blobs
                    .copy_to(&piece.blob, &mut io::sink())
                    .map(drop)
                    .at("read", self.store.root())
            })?;
            let uploads = packs.par_iter().with_max_len(1).map(|pack| {
                task.check_cancelled()?;
                let compress = || Ok(self.compress(pack).at("pack files of", self.store.root())?);
                let size =
                    put_unless_present(remote, &Kind::Packs.named(pack.id), overwrite, compress)?;
                task.bytes(
                    done.fetch_add(pack.size(), Ordering::Relaxed) + pack.size(),
                    Some(total),
                );
                Ok(Packed { id: pack.id, size })
            });
            uploads.collect()
        })
    }

    fn compress(&self, pack: &Pack) -> io::Result<Vec<u8>> {
        let bound = zstd::zstd_safe::compress_bound(pack.size() as usize);
        let mut encoder = zstd::Encoder::new(Vec::with_capacity(bound), LEVEL)?;
        encoder.set_pledged_src_size(Some(pack.size()))?;
        for piece in &pack.pieces {
            match piece.is_whole() {
                true => self.store.blobs.copy_to(&piece.blob, &mut encoder)?,
                false => io::copy(
                    &mut self.store.blobs.open_at(&piece.blob, piece.offset)?.take(piece.length),
                    &mut encoder,
                )?,
            };
        }
        encoder.finish()
    }
}

/// Returns the object's size in the cache.
fn put_unless_present(
    remote: &Remote<'_>,
    name: &Name,
    overwrite: bool,
    make: impl FnOnce() -> Result<Vec<u8>, CacheError>,
) -> Result<u64, CacheError> {
    if !overwrite && let Some(stat) = remote.ask(|backend| backend.stat(name))? {
        return Ok(stat.size);
    }
    let content = Bytes::from(make()?);
    let size = content.len() as u64;
    let sent = remote.ask(|backend| backend.put(name, content));
    // Packs differ in size, so the allocator would keep a second's worth of them.
    mimalloc::collect(true);
    sent.map(|()| size)
}
