//! `Content-Encoding`, which is decoded unless it only describes a file that was published
//! compressed.

use std::io::Write;

use flate2::Compression;

use super::piped;
use crate::support::http::{Server, header, response};
use crate::support::{LOCK, Project};

const TEXT: &[u8] = b"hello\n";
/// `TEXT` as one uncompressed block.
const BROTLI: &[u8] = b"\x8b\x02\x80hello\n\x03";

fn gzip(content: &[u8]) -> Vec<u8> {
    piped(content, "gzip -n")
}

fn serving(coding: &str, body: &[u8]) -> Server {
    let answer = response(&format!("200 OK\r\nContent-Encoding: {coding}"), body);
    Server::start(move |_, _| answer.clone())
}

/// The file that `url` gives. With `pin`, the recipe states the checksum of those bytes.
#[track_caller]
fn download(server: &Server, name: &str, pin: Option<&[u8]>) -> Vec<u8> {
    let sha256 = pin.map_or("None".to_owned(), |bytes| {
        format!("'{}'", String::from_utf8_lossy(&piped(bytes, "sha256sum")[..64]))
    });
    let project =
        Project::new(&format!("targets = {{'it': url('{}', {sha256})}}", server.url(name)));
    project.realise("it");
    std::fs::read(project.root.join("result/it").join(name)).unwrap()
}

#[test]
fn a_text_file_is_decoded() {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), Compression::fast());
    zlib.write_all(TEXT).unwrap();
    let (zlib, zstd) = (zlib.finish().unwrap(), zstd::encode_all(TEXT, 1).unwrap());
    for (coding, body) in [
        ("gzip", &gzip(TEXT)[..]),
        ("X-GZIP", &gzip(TEXT)),
        ("deflate", &zlib),
        ("deflate", &zlib[2..zlib.len() - 4]),
        ("zstd", &zstd),
        ("br", BROTLI),
        ("zstd, gzip", &gzip(&zstd)),
        ("UTF-8", TEXT),
        ("gzip", TEXT),
    ] {
        let server = serving(coding, body);
        assert_eq!(download(&server, "note.h", None), TEXT, "{coding}");
        assert_eq!(header(&server.requests()[0], "accept-encoding"), Some("identity"));
    }
}

#[test]
fn a_tarball_stays_as_it_was_published() {
    let tar = piped(b"", "echo 1 > a; tar -c a");
    let (packed, text) = (gzip(&tar), gzip(TEXT));
    for (name, body, expected) in [
        ("a.tar.gz", &packed, &packed),
        ("download", &packed, &packed),
        ("a.tgz", &gzip(&packed), &packed),
        ("a.tar", &packed, &tar),
        ("note.txt.gz", &text, &text),
    ] {
        assert!(download(&serving("gzip", body), name, None) == *expected, "{name}");
    }
}

#[test]
fn a_checksum_settles_which_form_is_meant() {
    let packed = gzip(TEXT);
    let server = serving("gzip", &packed);
    for name in ["note", "note.gz"] {
        assert_eq!(download(&server, name, Some(TEXT)), TEXT);
        assert_eq!(download(&server, name, Some(&packed)), packed);
    }
}

#[test]
fn damaged_data_is_never_locked() {
    let server = serving("gzip", &gzip(TEXT)[..15]);
    let project = Project::new(&format!("targets = {{'it': url('{}')}}", server.url("note")));
    project.rdrv("realise it").exits(1).says(&["does not match its `Content-Encoding`"]);
    assert!(!project.has(LOCK));
}

#[test]
fn a_transfer_resumes_only_in_the_same_bytes() {
    let (packed, coded) = (gzip(TEXT), "\r\nContent-Encoding: gzip");
    let partial = |more: &str, start: usize, body: &[u8]| {
        let range = format!("Content-Range: bytes {start}-{}/{}", body.len() - 1, body.len());
        response(&format!("206 Partial Content{more}\r\n{range}"), &body[start..])
    };
    for (tag, rest, requests) in [
        ("\"1\"", partial(coded, 3, &packed), 2),
        ("\"1\"", partial("", 3, TEXT), 3),
        ("\"1\"", partial(coded, 2, &packed), 3),
        ("\"1\"", response("416 Range Not Satisfiable", ""), 3),
        ("W/\"1\"", response("400 Bad Request", ""), 2),
    ] {
        let whole = response(&format!("200 OK{coded}\r\nETag: {tag}"), &packed);
        let cut = whole[..whole.len() - packed.len() + 3].to_vec();
        let server = Server::start(move |number, head| match header(head, "range") {
            _ if number == 0 => cut.clone(),
            Some(_) => rest.clone(),
            None => whole.clone(),
        });
        assert_eq!(download(&server, "note", None), TEXT);
        assert_eq!(server.requests().len(), requests);
    }
}

#[test]
fn an_index_page_is_decoded() {
    let server = serving("gzip", &gzip(b"<a href='one.whl'>1</a> <a href='two.whl'>2</a>"));
    let project = Project::new(&format!(
        "def it():\n    print(links('{}'))\n    return local('derivations')\ntargets = {{'it': it}}",
        server.url("simple/")
    ));
    project.realise("it").says(&[r#"["one.whl", "two.whl"]"#]);
}
