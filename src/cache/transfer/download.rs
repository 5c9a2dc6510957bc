//! Getting a tree from a cache: only the packs that hold what the store lacks.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use crate::cache::backend::Kind;
use crate::cache::client::Client;
use crate::cache::error::CacheError;
use crate::cache::format::{Content, Entry, Flaw, MAX_COMPRESSED_SIZE, Pack, Piece, packs_of};
use crate::cache::remote::Remote;
use crate::model::limits::MAX_BYTES;
use crate::model::{Blob, BlobHash, ByteSize, Task, Tree, TreeHash};
use crate::runtime::Locked;
use crate::store::fs::At;
use crate::store::{Staging, StoreError};

/// About five million files.
const MAX_MANIFEST_SIZE: u64 = 1 << 30;
/// Keeps a hostile frame from asking for more memory than a pack takes.
const MAX_WINDOW_LOG: u32 = 24;

/// For each file hash, the blobs that the store lacks: one per mode.
type Wanted = HashMap<BlobHash, Vec<Blob>>;

/// A pack to download, and its compressed size as the entry gives it.
type Chosen = (Pack, u64);

pub fn download(
    client: &Client<'_>,
    hash: TreeHash,
    contents: &[Content],
    task: &dyn Task,
) -> Result<(), CacheError> {
    let remote = &client.remote;
    let (tree, staging) = (manifest(remote, hash)?, client.store.stage()?);
    let wanted = wanted(&tree, |blob| staging.reuse(blob));
    let packs = choose_packs(remote, contents, (hash, &tree), &wanted)?;
    let unpacker = Unpacker { staging: &staging, wanted: &wanted, large_files: Mutex::default() };
    let (done, total) = (AtomicU64::new(0), total_size(packs.iter()));
    let transfer = || {
        packs.par_iter().with_max_len(1).try_for_each(|(pack, size)| {
            client.check_cancelled(task)?;
            let name = Kind::Packs.named(pack.id);
            let bytes = remote.request(|backend| backend.get(&name, MAX_COMPRESSED_SIZE))?;
            let bytes = bytes.ok_or_else(|| Flaw::Missing(name.to_string()))?;
            unpacker
                .unpack(pack, &bytes)
                .map_err(|error| damage_or_store_error(error, name.to_string()))?;
            task.bytes(done.fetch_add(*size, Ordering::Relaxed).saturating_add(*size), Some(total));
            Ok::<_, CacheError>(())
        })
    };
    client.store.session().with_writeback(|| client.in_pool(transfer))?;
    for blob in wanted.values().flatten().filter(|blob| blob.size == 0) {
        staging.add_bytes(&[], blob.mode)?;
    }
    staging.commit(&tree)?;
    Ok(())
}

pub fn missing_packs(
    client: &Client<'_>,
    entry: &Entry,
) -> Result<Vec<(BlobHash, u64)>, CacheError> {
    let remote = &client.remote;
    let tree = manifest(remote, entry.record.tree)?;
    let wanted = wanted(&tree, |blob| client.store.blobs.contains(blob));
    let packs = choose_packs(remote, &entry.contents, (entry.record.tree, &tree), &wanted)?;
    Ok(packs.iter().map(|(pack, size)| (pack.id, *size)).collect())
}

fn total_size<'a>(packs: impl Iterator<Item = &'a Chosen>) -> u64 {
    packs.map(|(_, size)| *size).fold(0, u64::saturating_add)
}

pub fn manifest(remote: &Remote, hash: TreeHash) -> Result<Tree, CacheError> {
    let name = Kind::Manifests.named(hash);
    let compressed = remote.request(|backend| backend.get(&name, MAX_MANIFEST_SIZE))?;
    let compressed = compressed.ok_or_else(|| Flaw::Missing(name.to_string()))?;
    // Hashed as a stream first, so that an altered manifest cannot fill the memory.
    let open = || decompressed(&compressed).map(|reader| reader.take(MAX_MANIFEST_SIZE));
    let mut hasher = blake3::Hasher::new();
    let is_sound = open()
        .and_then(|reader| hasher.update_reader(reader).map(|it| TreeHash::from(it.finalize())))
        .ok()
        == Some(hash);
    if hasher.count() == MAX_MANIFEST_SIZE {
        return Err(Flaw::TooLarge(name.to_string(), ByteSize(MAX_MANIFEST_SIZE)).into());
    }
    if !is_sound {
        return Err(Flaw::Damaged(name.to_string()).into());
    }
    let mut bytes = Vec::new();
    let read = open().and_then(|mut reader| reader.read_to_end(&mut bytes));
    match read.ok().and_then(|_| Tree::decode(&bytes).ok()) {
        None => Err(Flaw::Unsafe(name.to_string()).into()),
        Some(tree) if tree.size() > MAX_BYTES => {
            Err(Flaw::TooLarge(name.to_string(), ByteSize(MAX_BYTES)).into())
        }
        Some(tree) => Ok(tree),
    }
}

fn wanted(tree: &Tree, is_in_store: impl Fn(&Blob) -> bool) -> Wanted {
    let mut wanted = Wanted::new();
    let distinct: HashSet<_> = tree.files().map(|(_, blob)| blob).collect();
    for blob in distinct.into_iter().filter(|blob| !is_in_store(blob)) {
        wanted.entry(blob.hash).or_default().push(*blob);
    }
    wanted
}

/// The list of contents is not signed. It only says where to look: each file found there is
/// checked against the signed tree's manifest.
fn choose_packs(
    remote: &Remote,
    contents: &[Content],
    (hash, tree): (TreeHash, &Tree),
    wanted: &Wanted,
) -> Result<Vec<Chosen>, CacheError> {
    let mut lacking: HashSet<_> = wanted
        .values()
        .flatten()
        .filter(|blob| blob.size > 0)
        .map(|blob| (blob.hash, blob.size))
        .collect();
    let mut chosen = Vec::new();
    for content in contents {
        if lacking.is_empty() {
            break;
        }
        let other = (content.tree != hash).then(|| manifest(remote, content.tree)).transpose()?;
        let holder = other.as_ref().unwrap_or(tree);
        let sizes: HashMap<_, _> =
            content.packs.iter().map(|packed| (packed.id, packed.size)).collect();
        let identity = |piece: &Piece| (piece.blob.hash, piece.blob.size);
        let mut found = Vec::new();
        // Stops at the first pack that the entry does not list, however large the tree claims to be.
        for pack in packs_of(holder) {
            let size = *sizes
                .get(&pack.id)
                .ok_or_else(|| Flaw::Missing(Kind::Packs.named(pack.id).to_string()))?;
            if pack.pieces.iter().any(|piece| lacking.contains(&identity(piece))) {
                found.extend(pack.pieces.iter().map(identity));
                chosen.push((pack, size));
            }
        }
        found.iter().for_each(|content| _ = lacking.remove(content));
    }
    match lacking.iter().next() {
        Some((hash, _)) => Err(Flaw::Missing(hash.to_string()).into()),
        None => Ok(chosen),
    }
}

struct Unpacker<'a> {
    staging: &'a Staging<'a>,
    wanted: &'a Wanted,
    /// The files that span packs: where each is being put together, and how many bytes it lacks.
    large_files: Mutex<HashMap<BlobHash, (PathBuf, u64)>>,
}

impl Unpacker<'_> {
    fn unpack(&self, pack: &Pack, compressed: &[u8]) -> io::Result<()> {
        let mut stream = BufReader::with_capacity(256 << 10, decompressed(compressed)?);
        for piece in &pack.pieces {
            let mut content = stream.by_ref().take(piece.length);
            match self.wanted.get(&piece.blob.hash).map(Vec::as_slice) {
                Some(blobs @ [first, ..]) if first.size == piece.blob.size => {
                    match piece.is_whole() {
                        true => self.write(&mut content, blobs)?,
                        false => self.write_piece(&mut content, piece, blobs)?,
                    }
                }
                _ => _ = io::copy(&mut content, &mut io::sink())?,
            }
        }
        Ok(())
    }

    fn write(&self, content: &mut dyn BufRead, blobs: &[Blob]) -> io::Result<()> {
        let mut writers: Vec<_> =
            blobs.iter().map(|blob| self.staging.writer(blob.mode)).collect::<Result<_, _>>()?;
        drain(content, |bytes| writers.iter_mut().try_for_each(|writer| writer.write_all(bytes)))?;
        writers.into_iter().zip(blobs).try_for_each(|(writer, blob)| expect(writer.finish()?, blob))
    }

    fn write_piece(
        &self,
        content: &mut dyn BufRead,
        piece: &Piece,
        blobs: &[Blob],
    ) -> io::Result<()> {
        let Blob { hash, size, .. } = piece.blob;
        let path = self
            .large_files
            .locked()
            .entry(hash)
            .or_insert_with(|| (self.staging.fresh_path(), size))
            .0
            .clone();
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&path)
            .at("create", &path)?;
        let mut offset = piece.offset;
        drain(content, |bytes| {
            file.write_all_at(bytes, offset).at("write", &path)?;
            offset += bytes.len() as u64;
            Ok(())
        })?;
        drop(file);

        let lacking = self.large_files.locked().get_mut(&hash).map(|(_, lacking)| {
            *lacking -= piece.length;
            *lacking
        });
        let (Some(0), [first, others @ ..]) = (lacking, blobs) else { return Ok(()) };
        if !others.is_empty() {
            self.write(
                &mut BufReader::with_capacity(256 << 10, File::open(&path).at("open", &path)?),
                others,
            )?;
        }
        expect(self.staging.adopt(path, first.mode)?, first)
    }
}

fn drain(
    content: &mut dyn BufRead,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    loop {
        let count = match content.fill_buf()? {
            [] => return Ok(()),
            bytes => take(bytes).map(|()| bytes.len())?,
        };
        content.consume(count);
    }
}

fn expect(found: Blob, expected: &Blob) -> io::Result<()> {
    if found == *expected { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
}

fn decompressed(bytes: &[u8]) -> io::Result<impl Read> {
    let mut decoder = zstd::Decoder::with_buffer(bytes)?;
    decoder.window_log_max(MAX_WINDOW_LOG)?;
    Ok(decoder)
}

fn damage_or_store_error(error: io::Error, name: String) -> CacheError {
    StoreError::carried_by(error).map_or(Flaw::Damaged(name).into(), CacheError::Store)
}
