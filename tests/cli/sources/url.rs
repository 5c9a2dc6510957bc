//! The `url` source, and how it is locked.

use std::sync::{Arc, Mutex};

use crate::support::http::{Server, response};
use crate::support::{LOCK, Project, require};

/// `sha256sum` of `hello\n`.
const HELLO: &str = "5891b5b522d5df086d0ff0b110fbd9d21bb4fc7163af34d08286a2e846f6be03";

fn fetching(arguments: &str) -> Project {
    Project::new(&format!("targets = {{\"it\": url({arguments})}}"))
}

#[test]
fn a_download_is_locked_once_and_moves_only_on_update() {
    let body = Arc::new(Mutex::new("hello\n"));
    let served = Arc::clone(&body);
    let server = Server::start(move |_, _| response("200 OK", *served.lock().unwrap()));
    let project = fetching(&format!("\"{}\"", server.url("dir/my%20file.txt?v=1")));
    project
        .rdrv("realise it --locked")
        .exits(2)
        .says(&["has no answer for `url:my file.txt`", "main.star:1"]);
    project.rdrv("realise it --offline").exits(1).says(&["--offline"]);
    assert_eq!(project.realise("it").steps("fetched"), ["url:my file.txt"]);
    assert!(project.read(LOCK).contains(HELLO));

    *body.lock().unwrap() = "moved\n";
    project.realise("it --locked --offline");
    assert_eq!(
        (project.read("result/it/my file.txt").as_str(), server.requests().len()),
        ("hello\n", 1)
    );
    project.rdrv("realise it --store other").exits(1).says(&["wrong checksum", "rdrv update"]);

    project.rdrv("update").succeeds().says(&[&format!("{HELLO} -> ")]);
    project.realise("it --offline");
    assert_eq!(project.read("result/it/my file.txt"), "moved\n");
    project.rdrv("update").succeeds().says(&["nothing moved"]);
}

#[test]
fn only_the_sources_that_a_target_needs_are_locked() {
    let server = Server::serving("hello\n");
    let project = Project::new(&format!(
        "targets = {{\"a\": url(\"{}\"), \"b\": url(\"{}\")}}",
        server.url("one"),
        server.url("two")
    ));
    project.realise("a");
    assert!(server.requests().len() == 1 && !project.read(LOCK).contains("two"));
    project.realise("b");
    project.rdrv("update one").succeeds();
    assert!(server.requests().len() == 3 && server.requests()[2].starts_with("GET /one"));
    project.rdrv("update tow").exits(2).says(&["did you mean `two`?"]);

    project.edit_recipe("/two", "/three");
    project.rdrv("update").succeeds().says(&["added", "/three", "removed", "/two"]);
}

#[test]
fn update_leaves_an_optional_target_alone_until_it_is_wanted() {
    let server = Server::serving("hello\n");
    let project = Project::new(&format!(
        "targets = {{'a': url('{}'), 'extra': url('{}'), 'broken': lambda: fail('no')}}",
        server.url("one"),
        server.url("two")
    ));
    project.write("derivations/tracks/default.toml", "optional_targets = ['extra', 'broken']");
    let asked_for_extra = |line| {
        project.rdrv(line).succeeds();
        server.requests().iter().filter(|it| it.starts_with("GET /two")).count()
    };
    assert_eq!(["update", "update", "update extra", "update"].map(asked_for_extra), [0, 0, 1, 2]);
    project.rdrv("update broken").exits(2);
}

#[test]
fn a_wrong_checksum_names_source_expected_and_actual() {
    let (server, wrong) = (Server::serving("hello\n"), "0".repeat(64));
    let project = fetching(&format!("\"{}\", sha256 = \"{wrong}\"", server.url("file")));
    for _ in 0..2 {
        let parts = [server.url("file"), format!("expected: {wrong}"), format!("actual: {HELLO}")];
        project.rdrv("realise it").exits(1).says(&parts.each_ref().map(String::as_str));
    }
    assert!(!project.has("result/it") && !project.has(LOCK));
}

#[test]
fn a_new_address_under_an_old_checksum_fetches_nothing() {
    let server = Server::serving("hello\n");
    let project = fetching(&format!("\"{}\", sha256 = \"{HELLO}\"", server.url("old/file")));
    project.realise("it");
    project.edit_recipe("/old/", "/new/");
    assert_eq!(project.realise("it").steps("present"), ["url:file"]);
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_busy_server_is_retried_and_a_broken_transfer_resumed() {
    let server = Server::start(|number, head| match number {
        0 => response("503 Service Unavailable", ""),
        1 => b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\nETag: \"v1\"\r\n\r\nhel".to_vec(),
        _ if head.contains("range: bytes=3-") && head.contains("if-range: \"v1\"") => {
            response("206 Partial Content", "lo\n")
        }
        _ => response("400 Bad Request", ""),
    });
    let project = fetching(&format!("\"{}\", sha256 = \"{HELLO}\"", server.url("file")));
    project.realise("it");
    assert_eq!((project.read("result/it/file").as_str(), server.requests().len()), ("hello\n", 3));
}

#[test]
fn an_idle_server_times_out_and_is_retried() {
    let server = Server::start(|number, _| {
        if number == 0 {
            std::thread::sleep(std::time::Duration::from_secs(600));
        }
        response("200 OK", "hello\n")
    });
    let mut project = fetching(&format!("\"{}\"", server.url("file")));
    project.set_env("RDRV_HTTP_TIMEOUT", "1");
    project.realise("it");
    assert_eq!((project.read("result/it/file").as_str(), server.requests().len()), ("hello\n", 2));
}

#[test]
fn a_404_is_never_locked() {
    let server = Server::start(|_, _| response("404 Not Found", "gone"));
    let project = fetching(&format!("\"{}\"", server.url("file")));
    project.rdrv("realise it").exits(1).says(&["404", "main.star:1"]);
    assert!(!project.has(LOCK) && server.requests().len() == 1);
}

#[test]
fn every_kind_of_archive_gives_the_same_tree() {
    require!("xz", "zstd", "bzip2", "zip");
    let project = Project::unpacking(", strip = 1");
    project.sh(&format!(
        "umask 022; mkdir -p top/bin top/empty; cd top; echo a > bin/tool; chmod +x bin/tool; ln bin/tool twin; ln -s bin/tool link; echo b > {}",
        "long".repeat(40)
    ));
    let trees =
        ["tar -cf", "tar -czf", "tar --format=pax -cJf", "tar --zstd -cf", "tar -cjf", "zip -qry"]
            .map(|pack| {
                project.sh(&format!("rm -f {LOCK}; {pack} packed.any top; mv packed.any archive"));
                project.realise("it").tree()
            });
    assert!(trees.iter().all(|tree| *tree == trees[0]), "{trees:?}");
    project.sh("diff -r --no-dereference top result/it/; test -x result/it/twin");
}

#[test]
fn a_bad_archive_is_refused_and_writes_nothing() {
    let project = Project::unpacking("");
    project.sh("mkdir d; seq 99999 > d/file");
    for (pack, problem) in [
        ("tar -cf - d | head -c 20000 > archive", "does not have the size"),
        ("tar -czf - d | head -c -4 > archive", "cannot unpack"),
        ("echo '<html>Please log in</html>' > archive", "cannot unpack"),
        (": > archive", "empty"),
    ] {
        project.sh(&format!("rm -f {LOCK}; {pack}"));
        project.rdrv("realise it").exits(1).says(&[problem]);
    }
    project.edit_recipe("True", "True, strip = 2");
    project.sh(&format!("rm -f {LOCK}; tar -cf archive d"));
    project.rdrv("realise it").exits(1).says(&["`strip = 2` leaves nothing"]);
    assert!(!project.has("result"));
}
