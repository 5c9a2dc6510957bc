//! `rdrv new`, and `@rdrv`.

use std::path::Path;

use crate::support::cache::Cached;
use crate::support::{Project, RDRV, Run, project};

const RECIPE: &str = r#"
load("@rdrv//helpers.star", "transformed")
targets = {"it": transformed("it", BASE, local("src"), "true")}"#;

/// A real binary whose `helpers.star` differs in one word.
fn with_other_recipes(project: &Project) -> impl Fn(&str) -> Run {
    let (mut bytes, path) = (std::fs::read(RDRV).unwrap(), project.outside.join("newer"));
    let at = memchr::memmem::find(&bytes, b"\"keep\": \"cp -a /src/. /out\"").unwrap();
    bytes[at + 1..at + 5].copy_from_slice(b"copy");
    std::fs::write(project.outside.join("bytes"), bytes).unwrap();
    // Written by another process, since a fork of this one could hold it open while it is run.
    project.sh("install ../bytes ../newer");
    move |line| {
        project.finish(
            project.start(project.program(Path::new(&path), &Vec::from_iter(line.split(' ')))),
        )
    }
}

#[test]
fn a_project_keeps_its_keys_under_a_binary_with_other_recipes() {
    let project = Cached::new(project!(RECIPE));
    project.write("src/file", "");
    let newer = with_other_recipes(&project);
    project.realise("it --no-link").built(&["it"]);
    project.push("pusher", "it");
    project.rdrv("freeze it -o ../it.rdrv").succeeds();
    let key = |run: Run| {
        run.succeeds().json()["steps"].as_array().unwrap().last().unwrap()["key"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let before = key(project.rdrv("plan it --json"));

    project.rdrv("gc").succeeds();
    assert_eq!(key(newer("plan it --json --locked")), before);
    assert_eq!(key(newer(&project.reading("empty", "plan it --json --locked"))), before);
    newer("init ../thawed --from ../it.rdrv").succeeds();
    assert_eq!(key(newer("-C ../thawed plan it --json --locked")), before);
    newer("plan it --store ../none")
        .exits(1)
        .says(&["the recipes of rdrv 0.", "`rdrv update rdrv`"]);

    newer("update rdrv --store ../none").succeeds().says(&["updated @rdrv"]);
    assert_ne!(key(newer("plan it --json --locked")), before);
}

#[test]
fn a_new_project_has_the_shipped_targets_tracks_and_pins() {
    let project = Project::empty();
    let steps = |run: Run| run.succeeds().json()["steps"].clone();
    let plan = "plan final.gfx1100 --track trixie --offline --json --store ../store";
    let (listed, shipped) = (project.rdrv("list").stdout, steps(project.rdrv(plan)));

    project.rdrv("new").succeeds();
    assert_eq!(
        project.listing("."),
        [".gitignore", "derivations", "derivations/main.star", "rdrv.toml"]
    );
    assert_eq!(project.rdrv("list").succeeds().warns(0).stdout, listed);
    assert_eq!(steps(project.rdrv(plan)), shipped);
    assert!(project.read("derivations/tracks/trixie.lock").contains("package = \"pytorch\""));
    project.rdrv("new").exits(2).says(&["exists already"]);
}

#[test]
fn every_shipped_target_has_a_description() {
    let project = Project::empty();
    for track in ["debian", "debian-6.4", "trixie", "release", "nightly"] {
        let listed = project.rdrv(&format!("list --json --track {track}")).succeeds().json();
        let targets = listed["targets"].as_array().unwrap();
        assert_eq!(targets.iter().find(|it| !it["description"].is_string()), None);
    }
}

#[test]
fn a_track_file_adds_to_the_shipped_track_of_its_name() {
    let project = Project::new(
        "load('@rdrv//helpers.star', 'cmake')\nprint(setting('rocm_version'), setting('debian_suite'), setting('mine'))\ntargets = {}",
    );
    project.write(
        "derivations/tracks/debian.toml",
        "debian_suite = 'testing'\nmine = 1\n[variables]\nMINE = 'mine'",
    );
    project.rdrv("list").succeeds().warns(0).says(&["7.2 testing 1", "trixie"]);
    project.script("MINE=2 rdrv list").says(&["7.2 testing 2"]);
    project.rdrv("list --track trixie --set mine=3").says(&["6.4 trixie 3"]);
}

#[test]
fn a_shipped_compile_takes_options_and_patches_of_the_project() {
    let project = Project::new(
        r#"
load("@rdrv//main.star", shipped = "targets")
targets = shipped | {"mine": lambda arch: override(shipped["final"](arch), "pytorch", options = {"USE_KINETO": False}, patches = ["my.patch"])}"#,
    );
    project.write("my.patch", "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+1\n");
    let run = project
        .rdrv("graph final.gfx1100 mine.gfx1100 --track trixie --offline --json")
        .succeeds()
        .json();
    let names = Vec::from_iter(
        run["steps"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()),
    );
    let is_doubled = |name: &str| names.contains(&&*format!("{name}.gfx1100~2"));
    assert_eq!(
        ["pytorch", "torchvision", "final", "ort", "selftest"].map(is_doubled),
        [true, true, true, false, false]
    );
}

#[test]
fn an_app_images_environment_goes_in_front_of_its_bases_path() {
    let project = Project::new(
        r#"
load("@rdrv//apps.star", "app_image")

def it():
    base = image(name = "base", layers = [local("derivations")], env = {"PATH": "/mine:/bin", "ROCM_PATH": "/my/rocm"})
    fail(sorted(oci_env(app_image("it", "gfx1201", base = base, requirements = ["six"])).items()))

targets = {"it": it}"#,
    );
    project.rdrv("plan it --offline").exits(2).says(&[
        r#"[("PATH", "/opt/venv/bin:/mine:/bin"), ("ROCM_PATH", "/my/rocm"), ("VIRTUAL_ENV", "/opt/venv")]"#,
    ]);
}
