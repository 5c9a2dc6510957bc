//! Zip files, with the trees that they must give.

use super::{assert_refused, assert_unpacks, piped};
use crate::support::require;

const DOS: u8 = 0;
const UNIX: u8 = 3;
const NTFS: u8 = 10;

/// Each member is a name, the system that made it, its external attributes and its stored content.
fn zip(members: &[(&[u8], u8, u32, &str)]) -> Vec<u8> {
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    let number = |value: usize| (value as u32).to_le_bytes();
    for &(name, system, attributes, content) in members {
        let mut crc = flate2::Crc::new();
        crc.update(content.as_bytes());
        let (crc, size) = (crc.sum().to_le_bytes(), number(content.len()));
        let shared =
            [&[20, 0, 0, 0, 0, 0, 0, 0, 33, 0][..], &crc, &size, &size, &number(name.len())]
                .concat();
        let (attributes, offset) = (attributes.to_le_bytes(), number(body.len()));
        directory.extend(
            [&b"PK\x01\x02"[..], &[20, system], &shared, &[0; 6], &attributes, &offset, name]
                .concat(),
        );
        body.extend([&b"PK\x03\x04"[..], &shared, name, content.as_bytes()].concat());
    }
    let (count, size) = ((members.len() as u16).to_le_bytes(), number(directory.len()));
    [
        &body[..],
        &directory,
        b"PK\x05\x06\0\0\0\0",
        &count,
        &count,
        &size,
        &number(body.len()),
        &[0; 2],
    ]
    .concat()
}

#[test]
fn a_backslash_separates_names_only_as_windows_writes_them() {
    let archive = zip(&[
        (br"a\b", DOS, 0, "1"),
        (br"c\", NTFS, 0x10, ""),
        (br"d/e\f", DOS, 0, "2"),
        (br"g\h", UNIX, 0o100_644 << 16, "3"),
    ]);
    let expected = ["a/ 755", "a/b 644 1", "c/ 755", "d/ 755", r"d/e\\f 644 2", r"g\\h 644 3"];
    assert_unpacks(&archive, 0, &expected);
}

#[test]
fn a_name_keeps_its_bytes() {
    let archive = zip(&[
        (b"a\x82", DOS, 0, "1"),
        ("b\u{e9}".as_bytes(), DOS, 0, "2"),
        (b"c\n;1", UNIX, 0, "3"),
    ]);
    assert_unpacks(&archive, 0, &[r"a\x82 644 1", r"b\xc3\xa9 644 2", r"c\n;1 644 3"]);
}

#[test]
fn modes_links_and_folders_come_from_the_attributes() {
    let archive = zip(&[
        (b"a", UNIX, 0o104_750 << 16, "1"),
        (b"b", DOS, 0x01, "2"),
        (b"c", UNIX, 0o120_777 << 16, "a"),
        (b"d", DOS, 0x10, ""),
        (b"d/e", DOS, 0, "3"),
        (b"f/", UNIX, 0o040_700 << 16, ""),
    ]);
    let expected = ["a 750 1", "b 444 2", "c -> a", "d/ 755", "d/e 644 3", "f/ 700"];
    assert_unpacks(&archive, 0, &expected);
    let long = "x".repeat(5000);
    assert_refused(&zip(&[(b"a", UNIX, 0o120_777 << 16, &long)]), 0, "impossible target");
}

#[test]
fn the_last_member_of_a_name_wins() {
    let archive = zip(&[(b"./a", DOS, 0, "1"), (b"a", DOS, 0, "2"), (b"./a", DOS, 0, "3")]);
    assert_unpacks(&archive, 0, &["a 644 3"]);
}

#[test]
fn data_around_a_zip_file_is_skipped() {
    let archive = zip(&[(b"p/a", DOS, 0, "1")]);
    assert_unpacks(&[&b"#!/bin/sh\nexit\n"[..], &archive, &[0; 999]].concat(), 1, &["a 644 1"]);
    assert_unpacks(&[&[0; 999][..], &archive].concat(), 1, &["a 644 1"]);
    assert_unpacks(&piped(&archive, "gzip"), 1, &["a 644 1"]);
}

#[test]
fn a_member_that_cannot_be_read_is_refused() {
    require!("zip");
    let encrypted = piped(b"", "echo 1 > a; zip -q -P word a.zip a; cat a.zip");
    assert_refused(&encrypted, 0, "`a` is encrypted");
    let sound = zip(&[(b"a", DOS, 0, "1")]);
    let with = |changes: &[(usize, u8)]| {
        let mut archive = sound.clone();
        changes.iter().for_each(|&(place, byte)| archive[place] = byte);
        archive
    };
    assert_refused(&with(&[(31, b'2')]), 0, "checksum");
    assert_refused(&with(&[(8, 97), (42, 97)]), 0, "`a` is compressed with zip's method 97");
}
