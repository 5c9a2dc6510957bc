//! Untrusted input cannot write outside its tree by `..`, an absolute path or a symlink.

use serde_json::Value;

use crate::support::servers::registry_for;
use crate::support::{Project, project, require};

/// Each test aims at this folder, beside the project.
fn victim(project: &Project) -> String {
    project.write("../victim/file", "old\n");
    project.outside.join("victim").display().to_string()
}

#[track_caller]
fn is_untouched(project: &Project) {
    assert_eq!(project.sh("cd ../victim; grep -r ''"), "file:old\n");
}

/// Packs `new/file` under each name that aims at the victim, after a link to it.
fn attempts(victim: &str) -> [String; 3] {
    [format!("{}{victim}", "../".repeat(20)), victim.to_owned(), "link".to_owned()].map(|folder| {
        format!(
            "mkdir -p new; echo new > new/file; ln -sfn {victim} link
            tar -cPf archive --transform 's,^new,{folder},' link new/file"
        )
    })
}

#[test]
fn an_archive_cannot_write_outside_its_tree() {
    let project = Project::unpacking("");
    let victim = victim(&project);
    let [climbs, absolute, linked] = attempts(&victim).map(|pack| {
        project.sh(&format!("rm -rf derivations/tracks; {pack}"));
        project.rdrv("realise it")
    });
    climbs.exits(1).says(&["holds `..`"]);
    absolute.succeeds();
    assert_eq!(project.read(&format!("result/it{victim}/file")), "new\n");
    linked.exits(1).says(&["lies below `link`"]);
    is_untouched(&project);
}

#[test]
fn a_layer_cannot_write_outside_its_tree() {
    require!("umoci", "skopeo", "docker-registry");
    let project = Project::new("targets = {'it': oci('team/base:' + setting('tag', ''))}");
    let (victim, (_registry, copy)) = (victim(&project), registry_for(&project));
    let mut tags = 0..;
    let mut pull = |pack: &str| {
        let tag = tags.next().unwrap();
        project.sh(&format!(
            "rm -rf layout; umoci init --layout layout; umoci new --image layout:1; {pack}
            umoci raw add-layer --image layout:1 archive; {copy}:{tag}"
        ));
        project.rdrv(&format!("realise it --set tag={tag}"))
    };
    let [climbs, absolute, linked] = attempts(&victim);
    pull(&climbs).exits(1).says(&["holds `..`"]);
    // A layer's links are followed as a process in the image would follow them.
    for pack in [absolute, linked] {
        pull(&pack).succeeds();
        assert_eq!(project.read(&format!("result/it{victim}/file")), "new\n");
    }
    pull(
        "tar -cf archive link; umoci raw add-layer --image layout:1 archive
        touch new/.wh.file; tar -cf archive --transform s,^new,link, new/.wh.file",
    )
    .succeeds();
    is_untouched(&project);
}

#[test]
fn a_patch_cannot_write_outside_its_tree() {
    let project = project!(
        "targets = {'it': derivation(name = 'it', base = BASE, src = local('src'), patches = ['fix.patch'], run = 'cp -a . /out')}"
    );
    let victim = victim(&project);
    project.sh(&format!("mkdir src; ln -s {victim} src/link"));
    for (path, problem) in [
        ("a/../../victim/file".to_owned(), "holds `..`"),
        (format!("{victim}/file"), "no such file"),
        ("a/link/file".to_owned(), "no such file"),
    ] {
        project.write("fix.patch", format!("--- {path}\n+++ {path}\n@@ -1 +1 @@\n-old\n+new\n"));
        project.rdrv("realise it").exits(1).says(&[problem]);
    }
    project.write("fix.patch", "--- /dev/null\n+++ b/link/added\n@@ -0,0 +1 @@\n+new\n");
    project.rdrv("realise it").exits(1).says(&["lies below `link`"]);
    is_untouched(&project);
}

/// A bundle needs no signature, so this is also how a cache's trusted manifest would fare.
#[test]
fn a_bundle_or_its_manifest_cannot_write_outside_its_tree() {
    let project = Project::empty();
    let victim = victim(&project);
    project.write("sound.rdrv", include_bytes!("../fixtures/format-1.rdrv"));
    let release = project.sh("mkdir open; tar -xf sound.rdrv -C open; printf %s open/releases/*");
    let mut entry: Value = serde_json::from_str(&project.read(&release)).unwrap();
    let empty = format!("f 644 0 {}", blake3::hash(b""));
    let outside = "has a path that leads out of it";
    for (body, problem) in [
        (format!("../../../../victim/added\0{empty}\0"), outside),
        (format!("{victim}/added\0{empty}\0"), outside),
        (format!("link\0l {victim}\0link/added\0{empty}\0"), outside),
        (format!("huge\0f 644 {} {}\0", u64::MAX, blake3::hash(b"")), "more than 1.0 TiB"),
    ] {
        let manifest = format!("rdrv tree 1\0{body}");
        let hash = blake3::hash(manifest.as_bytes()).to_string();
        project.write(
            &format!("open/manifests/{hash}"),
            zstd::encode_all(manifest.as_bytes(), 1).unwrap(),
        );
        entry["record"]["tree"] = hash.into();
        project.write(&release, entry.to_string());
        project.sh("tar -cf my.rdrv -C open .");
        project.rdrv("init copy --from my.rdrv").exits(2).says(&[problem]);
    }
    for pack in attempts(&victim) {
        project.sh(&format!("{pack}; cp sound.rdrv my.rdrv; tar -APf my.rdrv archive"));
        project.realise("files --from my.rdrv");
    }
    is_untouched(&project);
}
