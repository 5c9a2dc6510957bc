//! An entry is used only if a trusted key signed it, for its own slot, and its files match.

use std::path::Path;

use serde_json::Value;

use crate::support::cache::{CHAIN, Cached};
use crate::support::files::read_json;
use crate::support::{Project, project};

#[test]
fn a_bad_entry_is_never_used_and_a_push_replaces_it() {
    type Tamper = fn(&mut Value, &Value, &Path);
    fn pack(entry: &Value, cache: &Path) -> std::path::PathBuf {
        cache.join("packs").join(entry["contents"][0]["packs"][0]["id"].as_str().unwrap())
    }
    fn manifest(entry: &Value, cache: &Path) -> std::path::PathBuf {
        cache.join("manifests").join(entry["record"]["tree"].as_str().unwrap())
    }
    let cases: [(&str, Tamper); 11] = [
        ("it is unsigned", |app, _, _| app["signatures"] = serde_json::json!([])),
        ("has been altered", |app, lib, _| app["record"]["tree"] = lib["record"]["tree"].clone()),
        ("has been altered", |app, lib, _| app["signatures"] = lib["signatures"].clone()),
        ("has been altered", |app, _, _| app["record"]["document"]["flags"]["V"] = "9".into()),
        ("has been altered", |app, _, _| app["signatures"][0]["signature"] = "!".into()),
        ("it is not a record", |app, _, _| app["format"] = 2.into()),
        ("it is the record of another key", |app, lib, _| *app = lib.clone()),
        ("it is not a record", |app, _, _| *app = "<html>".into()),
        ("does not match its hash", |app, _, cache| {
            std::fs::write(
                pack(app, cache),
                zstd::bulk::compress(b"tool 1\nlib 1\nBAD 1\n", 1).unwrap(),
            )
            .unwrap();
        }),
        ("does not match its hash", |app, lib, cache| {
            _ = std::fs::copy(manifest(lib, cache), manifest(app, cache)).unwrap()
        }),
        ("is missing", |app, _, cache| std::fs::remove_file(pack(app, cache)).unwrap()),
    ];
    for (warning, tamper) in cases {
        let cached = Cached::new(project!(CHAIN));
        let good = cached.push("a", "app");
        let path = cached.record_of(&good, "app");
        let mut entry = read_json(&path);
        tamper(
            &mut entry,
            &read_json(&cached.record_of(&good, "lib")),
            &cached.outside.join("cache"),
        );
        std::fs::write(&path, entry.to_string()).unwrap();

        let run = cached
            .push("b", "app")
            .built(&["app"])
            .warns(1)
            .says(&["the entry for `app`", warning]);
        assert_eq!(run.tree(), good.tree());
        cached.pull("c", "app").built(&[]).warns(0);
    }
}

#[test]
fn an_entry_needs_a_trusted_signature_and_may_have_several() {
    let mut cached = Cached::new(project!(CHAIN));
    cached.push("a", "app");
    let theirs = cached.public_key.clone();
    cached.sh("rm key");
    cached.public_key = cached.rdrv("keygen key").stdout.trim().to_owned();
    cached
        .push("b", "app")
        .built(&["app", "lib", "tool"])
        .warns(1)
        .says(&[&format!("signed by {theirs}, which is not trusted")]);
    cached.pull("c", "app").built(&[]);
    cached.public_key = theirs;
    cached.pull("d", "app").built(&[]);
}

#[test]
fn a_strangers_good_signature_does_not_excuse_a_bad_trusted_one() {
    let mut cached = Cached::new(project!(CHAIN));
    let path = cached.record_of(&cached.push("a", "tool"), "tool");
    cached.public_key = cached.rdrv("keygen trusted").succeeds().stdout.trim().to_owned();
    let mut entry = read_json(&path);
    let mut forged = entry["signatures"][0].clone();
    forged["key"] = cached.public_key.clone().into();
    entry["signatures"].as_array_mut().unwrap().push(forged);
    std::fs::write(&path, entry.to_string()).unwrap();

    cached.pull("b", "tool").built(&["tool"]).says(&["has been altered"]);

    // Signing the entry again drops the forgery and does not repeat the signer.
    cached.sh("touch -d '40 days ago' ../cache/records/*");
    entry["pushed"] = 1.into();
    std::fs::write(&path, entry.to_string()).unwrap();
    cached.push("a", "tool");
    assert_eq!(read_json(&path)["signatures"], serde_json::json!([entry["signatures"][0]]));
}

#[test]
fn a_signed_release_cannot_pass_for_another() {
    let cached = Cached::new(Project::new("targets = {'it': local('file')}"));
    for name in ["old", "new"] {
        cached.write("file", name);
        cached.rdrv(&cached.pushing("a", &format!("freeze it --name {name}"))).succeeds();
    }
    cached.pull("b", "--from new");
    assert_eq!(cached.read("result/it/file"), "new");

    let [old, new] = ["old", "new"].map(|name| blake3::hash(name.as_bytes()));
    cached.sh(&format!("cd ../cache/releases; cp {old} {new}"));
    let run = cached.rdrv(&cached.reading("c", "realise --from new"));
    run.exits(2).says(&["has been altered", "no cache has a trusted release"]);
}
