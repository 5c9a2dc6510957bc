//! Sources and recipes that are past a limit. `bench/faults` runs the ones that take long.

use std::io::{Read, Write};

use tar::{EntryType, Header};

use crate::support::git::Forge;
use crate::support::http::Server;
use crate::support::{Project, require};

fn header(kind: EntryType, name: &str, size: u64) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_path(name).unwrap();
    header.set_size(size);
    header.set_mode(0o644);
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn zeros(count: u64) -> impl Read {
    std::io::repeat(0).take(count)
}

#[track_caller]
fn refuses(project: &Project, problem: &str) {
    project.rdrv("realise it").exits(1).says(&[problem, "past this limit"]);
    assert_eq!(project.sh("find store/blobs store/tmp -type f -size +64k"), "");
}

#[track_caller]
fn refuses_archive(content: impl Read, problem: &str) {
    let project = Project::unpacking("");
    project.write("archive", zstd::encode_all(content, 1).unwrap());
    refuses(&project, problem);
}

#[test]
fn a_member_that_claims_too_much_is_refused_before_it_is_read() {
    refuses_archive(&header(EntryType::Regular, "a", 2 << 40)[..], "more than 1.0 TiB");
    for kind in [EntryType::GNULongName, EntryType::XHeader, EntryType::XGlobalHeader] {
        let endless = header(kind, "a", 1 << 39);
        refuses_archive(endless.chain(zeros(20 << 20)), "more than 16.0 MiB of headers");
    }
}

#[test]
fn folders_may_nest_256_deep() {
    require!("zip");
    let project = Project::unpacking("");
    for pack in ["tar -cf archive a", "zip -qr - a > archive"] {
        let nest = |depth| {
            let path = "a/".repeat(depth);
            project.sh(&format!("rm -rf a store derivations/tracks; mkdir -p {path}; {pack}"));
        };
        nest(256);
        project.realise("it");
        nest(257);
        refuses(&project, "more than 256 folders deep");
    }
}

#[test]
fn a_download_that_claims_too_much_is_refused_at_its_start() {
    let server = Server::with_bodies(|_, _, _| {
        format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\nstart", 2u64 << 40).into_bytes()
    });
    let project = Project::new(&format!("targets = {{'it': url('{}')}}", server.url("file")));
    refuses(&project, "more than 1.0 TiB");
}

#[test]
fn a_recipe_that_nests_too_deep_is_refused_with_its_line() {
    for (open, close) in [("(", ")"), ("[", "]"), ("-", ""), ("1+", ""), ("lambda a, b:", "")] {
        let nested = |depth| {
            let (open, close) = (open.repeat(depth), close.repeat(depth));
            Project::new(&format!("targets = {{}}\nx = {open}1{close}\n")).rdrv("list")
        };
        nested(200).succeeds();
        nested(1_000_000).exits(2).says(&["nests too deep", "main.star:2"]);
    }
    let long =
        format!("x = [{}]\n{}targets = {{}}", "(1 + 1), ".repeat(20_000), "y = x\n".repeat(20_000));
    Project::new(&long).rdrv("list").succeeds();
}

#[test]
#[ignore = "reads 2 GB"]
fn an_archive_of_too_many_files_or_too_much_padding_is_refused() {
    let mut members = zstd::Encoder::new(Vec::new(), 1).unwrap();
    for number in 0..=2_000_000 {
        members.write_all(&header(EntryType::Regular, &number.to_string(), 0)).unwrap();
    }
    let project = Project::unpacking("");
    project.write("archive", members.finish().unwrap());
    project.rdrv("realise it").exits(1).says(&["more than 2000000 files"]);
    refuses_archive(zeros(1100 << 20), "more than 1.0 GiB of headers or padding");
}

#[test]
#[ignore = "lists 512 MB of names, and makes 34 repositories"]
fn a_git_bomb_or_deeply_nested_submodules_are_refused() {
    require!("git");
    let project =
        Project::new("targets = {'it': git('https://git.invalid/' + setting('name', 'bomb'))}");
    let forge = Forge::for_project(&project);
    forge.commit("bomb", "true");
    forge.sh(r#"cd bomb.git; entry="100644 blob $(git hash-object -w /dev/null)"
        for level in $(seq 9); do
            entry="040000 tree $(for n in $(seq 10); do printf '%s\t%099d\n' "$entry" $n; done | git mktree)"
        done
        git update-ref HEAD $(git commit-tree -m bomb ${entry##* })"#);
    refuses(&project, "list of names is longer than 512.0 MiB");

    let mut inner = forge.commit("0", "touch file");
    for level in 1..=33 {
        let script = format!(
            "mkdir in; git update-index --add --cacheinfo 160000,{inner},in
            git config -f .gitmodules submodule.in.path in; git config -f .gitmodules submodule.in.url ../{}",
            level - 1
        );
        inner = forge.commit(&level.to_string(), &script);
    }
    project.realise("it --set name=32");
    project.rdrv("realise it --set name=33").exits(1).says(&["submodules nest more than 32 deep"]);
}

#[test]
#[ignore = "waits for the limit"]
fn a_recipe_that_runs_too_long_is_stopped() {
    for (work, problem) in [("pass", "ticks"), ("max(numbers)", "more than 30 s")] {
        let project = Project::new(&format!(
            "numbers = list(range(5000))\ndef it():\n    for _ in range(2000000000):\n        {work}\ntargets = {{'it': it}}"
        ));
        project.rdrv("realise it").exits(2).says(&[problem, "main.star:", "runs away"]);
    }
}
