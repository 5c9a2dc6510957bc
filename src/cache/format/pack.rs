//! Grouping a tree's files into packs.
//!
//! The grouping follows from the manifest alone, and its boundaries from the files'
//! hashes. So a tree that changed a little has most packs in common with the last, and no index of
//! what the cache holds is needed to find them.

use std::collections::HashSet;

use crate::model::{Blob, BlobHash, Tree};

const MIB: u64 = 1 << 20;
/// The average size, and the size of the pieces of a larger file.
const AVERAGE_SIZE: u64 = 8 * MIB;
const MIN_SIZE: u64 = MIB;
const MAX_SIZE: u64 = 16 * MIB;
/// With room for what zstd adds to data that it cannot shrink.
pub const MAX_COMPRESSED_SIZE: u64 = MAX_SIZE + MIB;

/// A part of a file; all of it unless the file is large.
#[derive(Clone, Copy)]
pub struct Piece {
    pub blob: Blob,
    pub offset: u64,
    pub length: u64,
}

/// Stored as the pieces' bytes, one after the other, in one zstd frame.
pub struct Pack {
    pub id: BlobHash,
    pub pieces: Vec<Piece>,
}

impl Piece {
    pub fn is_whole(&self) -> bool {
        self.length == self.blob.size
    }
}

impl Pack {
    fn new(pieces: Vec<Piece>) -> Self {
        let list: String = pieces
            .iter()
            .map(|it| format!("{} {} {}\n", it.blob.hash, it.offset, it.length))
            .collect();
        Self { id: BlobHash::of(list.as_bytes()), pieces }
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.length).sum()
    }
}

/// Each content once, whatever its modes. Empty files are in no pack.
pub fn packs_of(tree: &Tree) -> impl Iterator<Item = Pack> + use<> {
    let mut seen = HashSet::new();
    let distinct =
        tree.files().map(|(_, blob)| *blob).filter(|blob| blob.size > 0 && seen.insert(blob.hash));
    let (large, small): (Vec<_>, Vec<_>) = distinct.partition(|blob| blob.size >= AVERAGE_SIZE);

    // A large file has packs of its own, which every tree that holds it then shares.
    let of_large = large.into_iter().flat_map(|blob| {
        let piece =
            move |offset| Piece { blob, offset, length: AVERAGE_SIZE.min(blob.size - offset) };
        (0..blob.size)
            .step_by(AVERAGE_SIZE as usize)
            .map(move |offset| Pack::new(vec![piece(offset)]))
    });
    let mut start = 0;
    let of_small = std::iter::from_fn(move || {
        let files = &small[start..start + next_boundary(&small[start..])];
        start += files.len();
        (!files.is_empty()).then(|| {
            Pack::new(
                files.iter().map(|&blob| Piece { blob, offset: 0, length: blob.size }).collect(),
            )
        })
    });
    of_large.chain(of_small)
}

/// How many of `files` go into the next pack. This is content-defined chunking: the pack ends at
/// the candidate file of the highest rank. Two similar trees have mostly the same candidates, so
/// they soon pick the same boundary and agree from there on.
fn next_boundary(files: &[Blob]) -> usize {
    let ends = files.iter().scan(0, |filled, file| {
        *filled += file.size;
        Some((*filled, file.hash.number()))
    });
    let fitting: Vec<_> =
        (1..).zip(ends).take_while(|(_, (filled, _))| *filled <= MAX_SIZE).collect();
    let best = fitting
        .iter()
        .filter(|(_, (filled, _))| *filled >= MIN_SIZE)
        .max_by_key(|(_, (_, rank))| *rank);
    best.filter(|_| fitting.len() < files.len()).map_or(fitting.len(), |(count, _)| *count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Mode;

    /// About 1 GB of files of up to `largest` bytes, with the `changed`th one different.
    fn gigabyte(largest: u64, changed: Option<u64>) -> Tree {
        let mut tree = Tree::default();
        for number in 0..2_000_000_000 / largest {
            let hash = BlobHash::of(format!("{number} {}", Some(number) == changed).as_bytes());
            let size = BlobHash::of(hash.to_string().as_bytes()).number() % largest + 1;
            tree.add_file(&format!("{number:06}"), Blob { hash, size, mode: Mode::FILE }).unwrap();
        }
        tree
    }

    #[test]
    fn packs_hold_every_byte_once_and_keep_their_size() {
        for largest in [200_000, 7 * MIB, 40 * MIB] {
            let tree = gigabyte(largest, None);
            let sizes: Vec<_> = packs_of(&tree).map(|pack| pack.size()).collect();
            assert_eq!(sizes.iter().sum::<u64>(), tree.size());
            assert!(sizes.iter().all(|&size| size <= MAX_SIZE));
            assert!((6 * MIB..10 * MIB).contains(&(tree.size() / sizes.len() as u64)), "{largest}");
        }
    }

    #[test]
    fn whichever_file_changes_few_packs_do() {
        for largest in [2 * MIB, 7 * MIB] {
            let old: HashSet<_> = packs_of(&gigabyte(largest, None)).map(|pack| pack.id).collect();
            for changed in (0..250).step_by(5) {
                let packs = packs_of(&gigabyte(largest, Some(changed)));
                let new: u64 =
                    packs.filter(|pack| !old.contains(&pack.id)).map(|pack| pack.size()).sum();
                assert!((1..50_000_000).contains(&new), "{largest} {changed} {new}");
            }
        }
    }
}
