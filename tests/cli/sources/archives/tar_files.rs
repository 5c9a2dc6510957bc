//! Tar files, with the trees that they must give. Those that no tool would write are built here.

use super::{assert_refused, assert_unpacks, piped};
use crate::support::http::Server;
use crate::support::{Project, require};

const END: [u8; 1024] = [0; 1024];

fn header(kind: u8, name: &str, size: usize, target: &str) -> Vec<u8> {
    let mut header = tar::Header::new_ustar();
    header.set_size(size as u64);
    header.set_mode(if name.ends_with('/') { 0o755 } else { 0o644 });
    let fields = header.as_old_mut();
    fields.name[..name.len()].copy_from_slice(name.as_bytes());
    fields.linkname[..target.len()].copy_from_slice(target.as_bytes());
    fields.linkflag = [kind];
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn member(kind: u8, name: &str, data: &str) -> Vec<u8> {
    let mut bytes = [header(kind, name, data.len(), ""), data.into()].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

fn file(name: &str, data: &str) -> Vec<u8> {
    member(b'0', name, data)
}

/// Each record has from 6 to 95 bytes.
fn pax(kind: u8, records: &[&str]) -> Vec<u8> {
    let lines = records.iter().map(|record| format!("{} {record}\n", record.len() + 4));
    member(kind, "pax", &String::from_iter(lines))
}

fn archive(members: &[Vec<u8>]) -> Vec<u8> {
    [members.concat(), END.to_vec()].concat()
}

#[test]
fn strip_counts_names_as_tar_does() {
    let dotted = archive(&[member(b'5', "./", ""), file("./a", "1"), file("./bin/b", "2")]);
    assert_unpacks(&dotted, 1, &["a 644 1", "bin/ 755", "bin/b 644 2"]);
    let linked = [file("/p/a", "1"), header(b'1', "p/b", 0, "p/a"), header(b'2', "p/c", 0, "p/a")];
    assert_unpacks(&archive(&linked), 1, &["a 644 1", "b 644 1", "c -> p/a"]);
    let from_macos = [file("._p", "attributes"), file("p/a", "1")];
    assert_unpacks(&archive(&from_macos), 1, &["a 644 1"]);
}

#[test]
fn strip_never_loses_a_file() {
    let beside = archive(&[file("p/a", "1"), file("README", "2")]);
    assert_refused(&beside, 1, "`strip = 1` would drop `README`");
    let two = |second| archive(&[file("p/a", "1"), file("q/a", second), file("q/b", "3")]);
    assert_refused(&two("2"), 1, "`strip = 1` would put both `p/a` and `q/a` at `a`");
    assert_unpacks(&two("1"), 1, &["a 644 1", "b 644 3"]);
    assert_unpacks(
        &archive(&[file("p/a", "old"), file("./p/a", "new")]),
        0,
        &["p/ 755", "p/a 644 new"],
    );
}

#[test]
fn a_file_may_replace_only_an_empty_folder() {
    assert_unpacks(&archive(&[member(b'5', "d/", ""), file("d", "1")]), 0, &["d 644 1"]);
    assert_refused(&archive(&[file("d/a", "1"), file("d", "2")]), 0, "`d` is a non-empty folder");
    assert_refused(&archive(&[file("", "1"), file("a", "2")]), 0, "must be a folder");
}

#[test]
fn a_size_on_a_folder_or_link_hides_no_member() {
    let members = [
        header(b'5', "d/", 512, ""),
        file("a", ""),
        header(b'1', "h", 512, "a"),
        file("b", ""),
        header(b'2', "s", 512, "a"),
        file("c", ""),
    ];
    let expected = ["a 644 ", "b 644 ", "c 644 ", "d/ 755", "h 644 ", "s -> a"];
    assert_unpacks(&archive(&members), 0, &expected);
}

#[test]
fn a_hard_link_may_carry_data() {
    let link = [&header(b'1', "h", 3, "a")[..], b"new", &END[..509]].concat();
    let members = [file("a", "old"), pax(b'x', &["comment=abc"]), link, file("b", "2")];
    assert_unpacks(&archive(&members), 0, &["a 644 new", "b 644 2", "h 644 new"]);
}

#[test]
fn labels_and_global_headers_are_skipped_and_old_style_folders_are_recognised() {
    let members = [
        member(b'V', "label", ""),
        pax(b'g', &["comment=abc"]),
        member(b'D', "new/", "Ya\0\0"),
        member(0, "old/", ""),
        member(b'Z', "unknown", "1"),
    ];
    assert_unpacks(&archive(&members), 0, &["new/ 755", "old/ 755", "unknown 644 1"]);
    assert_refused(&archive(&[member(b'M', "rest", "1")]), 0, "one volume of several");
}

#[test]
fn pax_records_name_and_size_the_next_member() {
    let members = [
        pax(b'x', &["path=two\nlines"]),
        member(b'L', "long", "not this\0"),
        pax(b'g', &["comment=abc"]),
        file("short", "1"),
        pax(b'X', &["size=03"]),
        header(b'0', "sized", 0, ""),
        [&b"abc"[..], &END[..509]].concat(),
    ];
    assert_unpacks(&archive(&members), 0, &["sized 644 abc", "two\\nlines 644 1"]);
    let damaged = [member(b'x', "pax", "99 path=b\n"), file("a", "1")];
    assert_refused(&archive(&damaged), 0, "damaged pax header");
}

#[test]
fn a_pipe_is_left_out_with_its_other_names() {
    let members = [file("a", "1"), member(b'6', "a", ""), header(b'1', "d/b", 0, "a")];
    assert_unpacks(&archive(&members), 0, &["d/ 755"]);
    assert_refused(&archive(&[header(b'1', "b", 0, "a")]), 0, "hard link to nothing");
}

#[test]
fn holes_are_filled_with_zeros_and_a_wrong_map_is_refused() {
    let sparse = |map: &str| {
        let records =
            ["GNU.sparse.size=7", "GNU.sparse.name=holes", &format!("GNU.sparse.map={map}")];
        archive(&[pax(b'x', &records), file("GNUSparseFile.1/holes", "abc")])
    };
    assert_unpacks(&sparse("1,2,5,1,7,0"), 0, &[r"holes 644 \x00ab\x00\x00c\x00"]);
    for map in ["1,2", "5,1,1,2", "1,2,7,1", "1,2,5", "1,2,18446744073709551615,1"] {
        assert_refused(&sparse(map), 0, "damaged map of a sparse file");
    }
    let huge = pax(b'x', &["GNU.sparse.size=2000000000000", "GNU.sparse.map=0,0"]);
    assert_refused(&archive(&[huge, file("a", "")]), 0, "more than 1.0 TiB");
}

#[test]
fn an_archive_may_lack_its_end_marker_but_may_not_be_cut() {
    let both = [file("a", "1"), file("b", "2")].concat();
    assert_unpacks(&both, 0, &["a 644 1", "b 644 2"]);
    assert_unpacks(&[archive(&[file("a", "1")]), b"garbage".repeat(99)].concat(), 0, &["a 644 1"]);
    assert_refused(&both[..513], 0, "cut off");
    assert_refused(&both[..1200], 0, "cut off");
    assert_refused(&[file("a", "1"), pax(b'x', &["path=name"])].concat(), 0, "cut off");
    assert_refused(&[file("a", "1"), b"garbage".repeat(99)].concat(), 0, "damaged tar header");
}

#[test]
fn a_first_name_is_not_taken_for_a_magic_number() {
    for name in ["BZh9", "LZIP", "070707", "xar!"] {
        assert_unpacks(&archive(&[file(name, "1")]), 0, &[&format!("{name} 644 1")]);
    }
}

#[test]
fn every_compression_format_is_decoded_and_checked() {
    require!("bzip2", "xz", "lzma", "lzip", "zstd", "lz4", "compress");
    let plain = archive(&[file("a", "1"), file("b", "2")]);
    for program in ["gzip", "bzip2", "xz", "lzip", "zstd", "lz4"] {
        let (start, rest) = (piped(&plain[..700], program), piped(&plain[700..], program));
        assert_unpacks(&[&start[..], &rest, &END].concat(), 0, &["a 644 1", "b 644 2"]);
        assert_refused(&[&start[..], &rest[..rest.len() - 3]].concat(), 0, "cannot unpack");
    }
    for script in ["lzma", "compress -fc", "xz | gzip", r"printf 'P*M\030\1\0\0\0x'; zstd"] {
        assert_unpacks(&piped(&plain, script), 0, &["a 644 1", "b 644 2"]);
    }
    assert_refused(&piped(&plain, "gzip | head -c -8; echo 1234567"), 0, "checksum");
    assert_refused(&piped(&plain, "gzip | gzip | gzip | gzip | gzip"), 0, "more than 4 times");
    assert_refused(b"\x1f\x9d\x90\xff\xff\xff", 0, "damaged `compress` stream");
}

#[test]
fn another_format_is_named() {
    assert_refused(b"7z\xbc\xaf\x27\x1c\0\x04", 0, "in the 7z format");
    assert_refused(b"\x89LZO\0\r\n\x1a\n", 0, "in the lzop format");
    assert_refused(&[&END[..], b"CD001"].concat(), 0, "not a tar, zip or cpio archive");
    assert_unpacks(&END, 0, &[]);
    assert_refused(&piped(b"text", "gzip"), 0, "not a tar, zip or cpio archive");
}

#[test]
fn the_querys_token_is_not_in_the_error() {
    let server = Server::serving("<html>");
    let address = server.url("a.tar?token=s3cret");
    let project =
        Project::new(&format!("A = '{address}'\ntargets = {{'it': url(A, unpack = True)}}"));
    let run = project.rdrv("realise it").exits(1).says(&["/a.tar`", "not a web page"]);
    assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
}
