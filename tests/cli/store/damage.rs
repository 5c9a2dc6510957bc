//! A file that is damaged in the store, even with its size and date kept, is never used.

use crate::support::cache::Cached;
use crate::support::sleeper::{marker, release, wait_for_sleepers};
use crate::support::{Project, project};

const RECIPE: &str = r#"
lib = derivation(name = "lib", base = BASE, run = "echo sound > /out/file; echo sound > /out/twin")
v = setting("v", "1")

def app(name, run, **more):
    return derivation(name = name, flags = {"V": v}, run = run, **({"base": BASE} | more))

targets = {
    "lib": lib,
    "input": app("input", "cat /in/lib/* > /out/app", inputs = {"lib": lib}),
    "base": app("base", "cat /file /twin > /out/app", base = [BASE, lib]),
    "src": app("src", "cat * > /out/app", src = lib),
    "image": image(name = "image", layers = [lib], labels = {"v": v}),
}
"#;

/// Changes the first byte of each file, and nothing that `stat` shows but its ctime.
fn damage(project: &Project, files: &str) {
    project.sh(&format!(
        "for file in {files}; do touch -r $file ../was; chmod u+w $file; printf X | dd of=$file conv=notrunc status=none
        case $file in *sha256*) chmod u-w $file; esac; touch -r ../was $file; done"
    ));
}

fn expect_noticed_and_repaired(project: &Project, line: &str) {
    project.rdrv(&format!("realise {line}")).exits(1).says(&["damaged", "rdrv verify --repair"]);
    project.rdrv("verify").exits(1);
    project.rdrv("verify --repair").succeeds();
    project.realise(line);
    project.rdrv("verify").succeeds();
}

#[test]
fn a_damaged_file_reaches_no_build_whether_or_not_it_is_checked_out() {
    const STORED: &str = "$(grep -rlx sound store/blobs)";
    const COPY: &str = "store/checkouts/*/twin";
    for (target, first, files) in [
        ("input", "lib", STORED),
        ("input", "input", STORED),
        ("input", "input", COPY),
        ("base", "base", STORED),
        ("src", "src", STORED),
    ] {
        let project = project!(RECIPE);
        project.realise(first);
        damage(&project, files);
        expect_noticed_and_repaired(&project, &format!("{target} --set v=2"));
        assert_eq!(project.read(&format!("result/{target}/app")), "sound\nsound\n");
    }
}

#[test]
fn a_damaged_file_reaches_no_layer_no_result_and_no_cache() {
    for target in ["image", "lib"] {
        let project = project!(RECIPE);
        project.realise("lib --no-link");
        damage(&project, "$(grep -rlx sound store/blobs)");
        expect_noticed_and_repaired(&project, target);
    }
    let project = Cached::new(project!(RECIPE));
    project.realise("lib --store ../own");
    damage(&project, "$(grep -rlx sound ../own/blobs)");
    project.rdrv(&project.pushing("own", "realise lib")).exits(1).says(&["damaged"]);
    project.pull("other", "lib").built(&["lib"]);
}

#[test]
fn a_layer_that_is_edited_through_result_reaches_no_image() {
    const LAYER: &str = "$(find result/image/blobs/sha256 -type f | xargs grep -L '{\"')";
    for line in ["image", "image --set v=2"] {
        let project = project!(RECIPE);
        project.realise("image");
        damage(&project, LAYER);
        project.rdrv("export image -o archive").exits(1).says(&["damaged"]);
        expect_noticed_and_repaired(&project, line);
        project.sh("cd result/image/blobs/sha256; for blob in *; do echo \"$blob  $blob\"; done | sha256sum -c");
    }
}

#[test]
fn a_file_edited_through_result_is_restored() {
    let project = project!(RECIPE);
    project.realise("lib");
    damage(&project, "result/lib/file");
    project.realise("lib input").built(&["input"]);
    assert_eq!(project.sh("cat result/lib/file result/input/app"), "sound\n".repeat(3));
}

#[test]
fn a_change_is_noticed_even_if_the_folders_mtime_is_reset() {
    for file in ["file", "extra"] {
        let project = project!(RECIPE);
        project.realise("lib");
        project.sh(&format!(
            "mkdir other; echo wrong > other/{file}; touch -r result/lib/. other other/*
            cp -a other/. result/lib/"
        ));
        project.realise("lib");
        assert_eq!(project.listing("result/lib"), ["file", "twin"]);
        assert_eq!(project.read("result/lib/file"), "sound\n");
    }
}

#[test]
fn damage_during_a_run_fails_the_build_that_read_it_and_is_not_forgotten() {
    // One file is small enough to be copied into a checkout, and the other is read from the store.
    for size in [5, 50_000] {
        let marker = marker();
        let project = project!(&format!(
            r#"
def use(name, first = "", **inputs):
    return derivation(name = name, base = BASE, inputs = inputs | {{"data": local("data")}}, run = first + "cp /in/data/file /out/" + name)
targets = {{"later": use("later", "sleep {marker} || true; ", earlier = use("earlier")), "other": use("other")}}"#
        ));
        project.write("data/file", format!("sound\n{}", "x".repeat(size)));
        let rdrv = project.spawn("realise later");
        wait_for_sleepers(&marker, 1);
        damage(&project, "$(grep -rlx sound store/blobs)");
        release(&marker);
        project.finish(rdrv).exits(1).says(&["damaged"]);
        expect_noticed_and_repaired(&project, "other");
        assert!(project.read("result/other/other").starts_with("sound\n"));
    }
}

#[test]
fn the_dates_of_audits_do_not_matter() {
    let project = project!(RECIPE);
    project.realise("lib");
    project
        .sh("touch -d 'next year' store/audits/*; chmod 600 result/lib/file; touch result/lib/new");
    project.realise("lib");
    assert_eq!(project.sh("cd result/lib; stat -c '%n %a' *"), "file 644\ntwin 644\n");
}

#[test]
fn a_store_that_is_copied_without_its_attributes_gives_the_same_files() {
    let project = project!(RECIPE);
    project.realise("input");
    project.sh("mkdir copy; tar -C store -cf - . | tar -C copy -xpf -");
    project.realise("input --set v=2 --store copy").built(&["input"]);
    assert_eq!(project.read("result/input/app"), "sound\nsound\n");
}
