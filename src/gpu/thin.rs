//! Taking other arches' code out of a library's offload bundles.
//!
//! Each bundle is written again in its own place, and the rest of that place is filled with zeros.
//! So no address in the library moves, and the zeros compress to nothing.

use std::io::{self, Read, Write};

use md5::{Digest, Md5};

use super::{FormatError, Target};
use crate::model::ArchSet;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// What clang aligns HIP's code objects to.
const ALIGNMENT: usize = 4096;
/// The largest bundle that is unpacked. ROCm's own have a few hundred megabytes.
const MAX_UNPACKED: u64 = 4 << 30;
/// Tried in turn, until the bundle fits its place.
const ZSTD_LEVELS: [i32; 2] = [9, 19];

struct BundleEntry<'a> {
    name: &'a [u8],
    offset: usize,
    code: &'a [u8],
}

/// `section` is a library's `.hip_fatbin`. Code that `arches` can run stays byte for byte.
pub fn thin_bundles(mut section: &mut [u8], arches: &ArchSet) -> Result<(), FormatError> {
    while let Some(start) = section.iter().position(|&byte| byte != 0) {
        section = &mut section[start..];
        let size = match section.starts_with(COMPRESSED) {
            true => thin_compressed(section, arches)?,
            false => thin_plain(section, arches)?,
        };
        section = &mut section[size..];
    }
    Ok(())
}

/// Returns the size that the bundle had.
fn thin_plain(bundle: &mut [u8], arches: &ArchSet) -> Result<usize, FormatError> {
    let (mut entries, size) = parse(bundle)?;
    entries.retain(|it| it.is_for(arches));
    let thin = encode(&entries);
    let place = bundle.get_mut(..size).filter(|it| it.len() >= thin.len()).ok_or_else(malformed)?;
    overwrite(place, &thin);
    Ok(size)
}

/// Returns the size that the bundle had.
fn thin_compressed(bundle: &mut [u8], arches: &ArchSet) -> Result<usize, FormatError> {
    let mut rest = &bundle[COMPRESSED.len()..];
    let (version, method) = (number(&mut rest, 2)?, number(&mut rest, 2)?);
    let width = match version {
        1 | 2 => 4,
        3 => 8,
        _ => return Err(FormatError::Version("compressed bundle", version as u32)),
    };
    let stated_size = (version > 1).then(|| number(&mut rest, width)).transpose()?;
    let (unpacked_size, _hash) = (number(&mut rest, width)?, number(&mut rest, 8)?);
    let header_size = bundle.len() - rest.len();
    let unpacked = decompress(method, &mut rest, unpacked_size)?;
    let size = stated_size.unwrap_or(0).max(bundle.len() - rest.len());

    let (mut entries, _) = parse(&unpacked)?;
    let count = entries.len();
    entries.retain(|it| it.is_for(arches));
    let place = bundle.get_mut(..size).ok_or(FormatError::Truncated)?;
    if entries.len() == count {
        return Ok(size);
    }
    let mut end = list_size(&entries);
    for entry in &mut entries {
        entry.offset = end.next_multiple_of(ALIGNMENT);
        end = entry.offset + entry.code.len();
    }
    let thin = encode(&entries);
    for level in ZSTD_LEVELS {
        let packed = compress(method, &thin, level)?;
        if header_size + packed.len() <= size {
            let sizes =
                stated_size.map(|_| header_size + packed.len()).into_iter().chain([thin.len()]);
            let mut bytes = place[..COMPRESSED.len() + 4].to_vec();
            sizes.for_each(|it| bytes.extend(&(it as u64).to_le_bytes()[..width]));
            bytes.extend(Md5::digest(&thin)[..8].iter().chain(&packed));
            overwrite(place, &bytes);
            return Ok(size);
        }
    }
    Err(FormatError::Malformed("compressed bundle, which grows with less in it,"))
}

/// Leaves `from` at the end of the stream.
fn decompress(method: usize, from: &mut &[u8], size: usize) -> Result<Vec<u8>, FormatError> {
    let reader: Box<dyn Read> = match method {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(from)),
        1 => {
            let mut decoder = zstd::Decoder::with_buffer(from)?.single_frame();
            // LLVM asks for a window as large as the bundle.
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        _ => return Err(malformed()),
    };
    let mut bytes = Vec::new();
    reader.take(MAX_UNPACKED.min(size as u64) + 1).read_to_end(&mut bytes)?;
    if bytes.len() == size { Ok(bytes) } else { Err(malformed()) }
}

fn compress(method: usize, bytes: &[u8], zstd_level: i32) -> io::Result<Vec<u8>> {
    if method == 0 {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
        return encoder.write_all(bytes).and_then(|()| encoder.finish());
    }
    let mut compressor = zstd::bulk::Compressor::new(zstd_level)?;
    compressor.long_distance_matching(true)?;
    compressor.compress(bytes)
}

/// The entries of a plain bundle, and its size.
fn parse(bundle: &[u8]) -> Result<(Vec<BundleEntry<'_>>, usize), FormatError> {
    let mut rest = bundle.strip_prefix(PLAIN).ok_or_else(malformed)?;
    let (mut entries, mut end) = (Vec::new(), 0);
    for _ in 0..number(&mut rest, 8)? {
        let (offset, size, length) =
            (number(&mut rest, 8)?, number(&mut rest, 8)?, number(&mut rest, 8)?);
        let name = rest.split_off(..length).ok_or(FormatError::Truncated)?;
        let code = if size == 0 {
            Some(&[][..])
        } else {
            bundle.get(offset..).and_then(|it| it.get(..size))
        };
        entries.push(BundleEntry { name, offset, code: code.ok_or(FormatError::Truncated)? });
        end = end.max(if size == 0 { 0 } else { offset + size });
    }
    Ok((entries, end.max(bundle.len() - rest.len())))
}

fn encode(entries: &[BundleEntry<'_>]) -> Vec<u8> {
    let mut bytes = [PLAIN, &(entries.len() as u64).to_le_bytes()].concat();
    for BundleEntry { name, offset, code } in entries {
        bytes.extend(
            [*offset, code.len(), name.len()].iter().flat_map(|&it| (it as u64).to_le_bytes()),
        );
        bytes.extend_from_slice(name);
    }
    for BundleEntry { offset, code, .. } in entries.iter().filter(|it| !it.code.is_empty()) {
        bytes.resize(bytes.len().max(offset + code.len()), 0);
        bytes[*offset..][..code.len()].copy_from_slice(code);
    }
    // An empty entry has an offset too, and readers check it against the bundle's size.
    let last = entries
        .iter()
        .map(|it| it.offset)
        .filter(|&it| it <= bytes.len().next_multiple_of(ALIGNMENT))
        .max();
    bytes.resize(bytes.len().max(last.unwrap_or(0)), 0);
    bytes
}

fn list_size(entries: &[BundleEntry<'_>]) -> usize {
    PLAIN.len() + 8 + entries.iter().map(|it| 24 + it.name.len()).sum::<usize>()
}

/// A little-endian number of `width` bytes.
fn number(from: &mut &[u8], width: usize) -> Result<usize, FormatError> {
    let bytes = from.split_off(..width).ok_or(FormatError::Truncated)?;
    Ok(bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte)))
}

fn overwrite(place: &mut [u8], bytes: &[u8]) {
    place.fill(0);
    place[..bytes.len()].copy_from_slice(bytes);
}

fn malformed() -> FormatError {
    FormatError::Malformed("offload bundle")
}

impl BundleEntry<'_> {
    /// The host's entry, and one whose target is not understood, are for every arch.
    fn is_for(&self, arches: &ArchSet) -> bool {
        let target = Target::at_end_of(&String::from_utf8_lossy(self.name));
        target.is_none_or(|target| arches.iter().any(|arch| target.is_for(arch)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TARGETS: [&str; 4] = ["gfx900", "gfx90a:xnack-", "gfx1201", "gfx12-generic"];

    fn code_of(target: &str) -> Vec<u8> {
        let mut bytes = vec![0; 3000];
        blake3::Hasher::new().update(target.as_bytes()).finalize_xof().fill(&mut bytes);
        bytes
    }

    fn plain() -> Vec<u8> {
        let parts = TARGETS.map(|it| (format!("hipv4-amdgcn-amd-amdhsa--{it}"), code_of(it)));
        let host =
            BundleEntry { name: b"host-x86_64-unknown-linux-gnu-", offset: ALIGNMENT, code: &[] };
        let entries = (1..).zip(&parts).map(|(place, (name, code))| BundleEntry {
            name: name.as_bytes(),
            offset: place * ALIGNMENT,
            code,
        });
        encode(&Vec::from_iter([host].into_iter().chain(entries)))
    }

    fn compressed(version: u8, method: u8) -> Vec<u8> {
        let (plain, width) = (plain(), if version == 3 { 8 } else { 4 });
        let packed = compress(method.into(), &plain, 3).unwrap();
        let total = (version > 1).then_some(16 + 2 * width + packed.len());
        let mut bytes = [COMPRESSED, &[version, 0, method, 0]].concat();
        total.iter().chain([&plain.len()]).for_each(|it| bytes.extend(&it.to_le_bytes()[..width]));
        [bytes, vec![0; 8], packed].concat()
    }

    fn codes_in(bundle: &[u8]) -> Vec<Vec<u8>> {
        let unpacked = bundle.strip_prefix(COMPRESSED).map(|header| {
            let (start, width) = [(4, 4), (8, 4), (12, 8)][usize::from(header[0]) - 1];
            let mut rest = &header[start..];
            let (size, hash) = (number(&mut rest, width).unwrap(), rest.split_off(..8).unwrap());
            let unpacked = decompress(header[2].into(), &mut rest, size).unwrap();
            assert_eq!(hash, &Md5::digest(&unpacked)[..8]);
            unpacked
        });
        let (entries, _) = parse(unpacked.as_deref().unwrap_or(bundle)).unwrap();
        entries.iter().map(|it| it.code.to_vec()).collect()
    }

    #[test]
    fn every_form_keeps_its_place_and_only_what_the_arch_can_run() {
        let forms = (1..=3).flat_map(|version| [0, 1].map(|method| compressed(version, method)));
        let (mut section, mut starts) = (Vec::new(), Vec::new());
        for bundle in forms.chain([plain()]) {
            starts.push(section.len());
            section.extend(bundle);
            section.resize(section.len().next_multiple_of(ALIGNMENT), 0);
        }
        thin_bundles(&mut section, &"gfx1201".parse().unwrap()).unwrap();
        for start in starts {
            let expected = [vec![], code_of("gfx1201"), code_of("gfx12-generic")];
            assert_eq!(codes_in(&section[start..]), expected);
        }
        assert!(memchr::memmem::find(&section, &code_of("gfx900")[..64]).is_none());
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn a_damaged_bundle_causes_no_panic(is_plain: bool, at in 0..300usize, byte: u8, cut in 0..20_000usize) {
            let mut bundle = if is_plain { plain() } else { compressed(3, 1) };
            bundle[at] = byte;
            bundle.truncate(cut.max(4));
            let _ = thin_bundles(&mut bundle, &"gfx900".parse().unwrap());
        }
    }
}
