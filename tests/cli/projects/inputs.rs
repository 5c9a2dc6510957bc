//! Declaring, pinning, moving and keeping inputs.

use super::{LIBRARY, USER, library_with};
use crate::support::cache::Cached;
use crate::support::files::{ENCODINGS, as_saved_on_windows};
use crate::support::git::{Forge, HOST};
use crate::support::{LOCK, Project, project, require};

const INPUTS: &str = "derivations/inputs.toml";

fn with_team(project: &Project) -> Forge {
    let forge = Forge::for_project(project);
    forge.commit("team", &library_with("one"));
    project.write(INPUTS, format!("team = {{ git = '{HOST}team.git', ref = 'main' }}\n"));
    forge
}

fn value(project: &Project, line: &str) -> String {
    project.realise(line);
    project.read("result/it/value").trim().to_owned()
}

#[test]
fn a_new_commit_upstream_changes_nothing_until_the_input_is_updated() {
    require!("git");
    let project = project!(USER);
    let forge = with_team(&project);
    project
        .rdrv("realise it --locked")
        .exits(2)
        .says(&["no answer for `input:team`", "inputs.toml:1"]);
    assert_eq!(value(&project, "it"), "one");
    let commit = forge.commit("team", &library_with("two"));
    assert_eq!(value(&project, "it --store ../other --locked"), "one");

    project.rdrv("update team").succeeds().says(&["updated @team", &commit]);
    assert_eq!(value(&project, "it"), "two");
    project.rdrv("update").succeeds().says(&["nothing moved"]);
    project.rdrv("gc").succeeds();
    project.realise("it --offline --locked").built(&[]);
    project.rdrv("gc --max-size 1K").succeeds();
    project.realise("it --offline --locked");
}

#[test]
fn updating_an_input_moves_no_other_pin() {
    require!("git");
    let project = project!(&format!("{USER}\ntargets['other'] = git('{HOST}other.git')"));
    let forge = with_team(&project);
    let first = forge.commit("other", "echo 1 > file");
    project.realise("it other");
    forge.commit("other", "echo 2 > file");
    forge.commit("team", &library_with("two"));
    assert_eq!(
        project.rdrv("update team --json").succeeds().json()["moved"].as_array().unwrap().len(),
        1
    );
    assert!(project.read(LOCK).contains(&first));
}

#[test]
fn a_cache_and_a_bundle_serve_an_input_whose_repository_is_gone() {
    require!("git");
    let project = Cached::new(project!(USER));
    let forge = with_team(&project);
    let tree = project.push("one", "it").tree();
    project.rdrv("freeze it -o ../it.rdrv").succeeds();
    forge.sh("rm -r team.git");

    assert_eq!(project.pull("two", "it --locked").built(&[]).tree(), tree);
    project
        .script("mkdir ../empty; cd ../empty; rdrv realise --offline --from ../it.rdrv")
        .succeeds();
    assert_eq!(project.read("../empty/result/it/value"), "one\n");
    project.rdrv("init ../thawed --from ../it.rdrv").succeeds();
    assert_eq!(project.realise("it -C ../thawed --offline --locked").tree(), tree);
    assert_eq!(project.sh("ls ../thawed | xargs"), "derivations rdrv.toml result rootfs store\n");
}

#[test]
fn an_overridden_input_is_read_from_its_folder_and_leaves_the_lock_alone() {
    require!("git");
    let project = project!(USER);
    let _forge = with_team(&project);
    project.sh(&format!("mkdir ../edited; cd ../edited; {}", library_with("edited")));
    assert_eq!(value(&project, "it --override-input team=../edited"), "edited");
    assert!(!project.has(LOCK));
    assert_eq!(value(&project, "it"), "one");
    let lock = project.read(LOCK);
    project.write("../edited/data/value", "again");
    assert_eq!(value(&project, "it --override-input team=../edited"), "again");
    assert_eq!(project.read(LOCK), lock);
    project
        .rdrv("realise it --override-input taem=../edited")
        .exits(2)
        .says(&["did you mean `team`?"]);
    project.rdrv("update --override-input team=../edited").exits(2);
}

#[test]
fn a_repeat_notices_an_edit_to_a_folder_input() {
    let project = project!(USER);
    project.write(INPUTS, "team = { path = '../team' }");
    project.sh(&format!("mkdir ../team; cd ../team; {}", library_with("one")));
    assert_eq!([value(&project, "it"), value(&project, "it")], ["one", "one"]);
    project.write("../team/data/value", "two");
    assert_eq!(value(&project, "it"), "two");
    project.edit("../team/derivations/library.star", "cp value /out", "echo three > /out/value");
    assert_eq!(value(&project, "it"), "three");
}

#[test]
fn an_inputs_own_input_is_pinned_in_the_top_lock_unless_the_top_project_has_that_name() {
    require!("git");
    let project = project!(USER);
    let forge = with_team(&project);
    forge.commit("lower", &library_with("lower"));
    forge.commit("mine", &library_with("mine"));
    forge.commit(
        "team",
        &format!(
            "echo \"lower = {{ git = '{HOST}lower.git' }}\" > {INPUTS}
            echo 'load(\"@lower//library.star\", it = \"library\"); library = it' > derivations/library.star"
        ),
    );
    assert_eq!(value(&project, "it"), "lower");
    forge.commit("lower", &library_with("newer"));
    assert_eq!(value(&project, "it"), "lower");
    project.rdrv("update lower").succeeds().says(&["updated @team:lower"]);
    assert_eq!(value(&project, "it"), "newer");

    project.write(INPUTS, format!("{}lower = {{ git = '{HOST}mine.git' }}", project.read(INPUTS)));
    assert_eq!(value(&project, "it"), "mine");
}

#[test]
fn a_patch_is_relative_to_the_project_that_names_it() {
    let project = project!(
        r#"
load("@team//library.star", "own", "patched")
targets = {"own": own(BASE), "mine": patched(BASE, patches = ["patches/fix.patch", "patches/more/*.patch"])}"#
    );
    let adding = |name: &str| format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+1\n");
    project.write(INPUTS, "team = { path = '../team' }");
    project.write(
        "../team/derivations/library.star",
        r#"
def patched(base, patches):
    return derivation(name = "it", base = base, patches = ["patches/always.patch"] + patches, run = "cp * /out")
def own(base):
    return patched(base, patches = ["patches/fix.patch"])"#,
    );
    project.write("../team/patches/always.patch", adding("always"));
    project.write("../team/patches/fix.patch", adding("teams"));
    project.write("patches/fix.patch", adding("mine"));
    project.write("patches/more/1.patch", adding("more"));
    project.realise("own mine");
    assert_eq!(project.listing("result/own"), ["always", "teams"]);
    assert_eq!(project.listing("result/mine"), ["always", "mine", "more"]);

    project.sh("rm ../team/patches/fix.patch");
    project.rdrv("realise own").exits(2).says(&["cannot find `patches/fix.patch`"]);
}

#[test]
fn what_an_input_marks_private_stays_out_of_caches_and_bundles() {
    require!("git");
    for mark in ["", "local('data', private = True)", "def f(it): return local(it, private = True)"]
    {
        let project = Cached::new(project!(USER));
        let forge = with_team(&project);
        match mark {
            "" => project.edit(INPUTS, " }", ", private = true }"),
            // In a file that nothing loads.
            _ => drop(forge.commit("team", &format!("echo \"{mark}\" > derivations/main.star"))),
        }
        let steps = project.push("one", "it").json()["steps"].clone();
        let held = steps.as_array().unwrap().iter().filter(|it| it["held_back"].is_string());
        let expected = &["library", "input:team"][usize::from(mark.starts_with("def"))..];
        assert_eq!(Vec::from_iter(held.map(|it| it["name"].as_str().unwrap())), expected);
        project.rdrv("freeze it -o ../it.rdrv").exits(2).says(&["private"]);
    }
}

#[test]
fn a_computed_mark_holds_back_only_an_input_that_it_could_be_on() {
    require!("git");
    let unknown = format!("git_commit('{HOST}unasked.git', 'main')");
    for (source, is_held) in [
        (format!("git('{HOST}' + 'TEAM.git'.lower()"), true),
        (format!("git('{HOST}' + 'OTHER.git'.lower()"), false),
        (format!("git('{HOST}' + {unknown}"), true),
        (format!("git('https://elsewhere.invalid/' + {unknown}"), false),
        (format!("local({unknown}"), true),
        ("local('ROOTFS'.lower()".to_owned(), false),
    ] {
        let project = Cached::new(project!(&format!(
            "{USER}\ntargets['other'] = lambda: {source}, private = True)"
        )));
        let _forge = with_team(&project);
        let steps = project.push("one", "it").json()["steps"].as_array().unwrap().clone();
        let input = steps.iter().find(|it| it["name"] == "input:team").unwrap();
        assert_eq!(input["held_back"].is_string(), is_held, "{source}");
    }
}

#[test]
fn a_local_source_around_a_private_input_is_private() {
    let project = Project::new("targets = {'it': local('vendor')}");
    project.write(INPUTS, "team = { path = 'vendor/team', private = true }");
    project.write("vendor/team/derivations/library.star", LIBRARY);
    project.rdrv("freeze it -o ../it.rdrv").exits(2).says(&["`local:vendor`", "private"]);
}

#[test]
fn the_scripts_of_a_private_input_are_private() {
    let project = Cached::new(project!(USER));
    project.write(INPUTS, "team = { path = '../team', private = true }");
    project.write(
        "../team/derivations/library.star",
        LIBRARY.replace(r#"src = local("data"), run = "cp value /out""#, "run = 'true'"),
    );
    project
        .push("one", "it")
        .says(&["`library` comes from the recipes of `@team`, which are private"]);
    project.rdrv("freeze it -o ../it.rdrv").exits(2).says(&["private"]);
}

#[test]
fn a_project_keeps_its_pins_when_it_begins_to_use_the_shipped_recipes() {
    require!("git");
    let project = project!(USER);
    let forge = with_team(&project);
    assert_eq!(value(&project, "it"), "one");
    forge.commit("team", &library_with("two"));
    project.edit_recipe(
        "targets =",
        "load('@rdrv//helpers.star', 'cmake')\nprint(setting('rocm_version'))\ntargets =",
    );
    assert_eq!(value(&project, "it"), "one");
}

#[test]
fn each_mistake_is_refused_with_its_file_and_line() {
    require!("git");
    let project = project!(USER);
    let forge = with_team(&project);
    forge.commit(
        "loop",
        &format!("{}echo \"again = {{ git = '{HOST}loop.git' }}\" > {INPUTS}", library_with("")),
    );
    project.write("../a/derivations/inputs.toml", "\nb = { path = '../b' }");
    project.write("../b/derivations/inputs.toml", "\n\nteam = { path = '../a' }");
    let line = "derivations/inputs.toml:1";
    for (declared, words, place) in [
        ("team = { git = 'HOSTteam.git', ref = 'mian' }", "no branch or tag `mian`", line),
        (
            "team = { git = 'HOSTloop.git' }",
            "cycle: the project -> @team -> @team:again",
            "@team/derivations/inputs.toml:1",
        ),
        (
            "team = { path = '../a' }",
            "cycle: the project -> @team -> @team:b -> @team",
            "@team:b/derivations/inputs.toml:3",
        ),
        (
            "team = { git = 'HOSTteam.git', ref = '1111111111111111111111111111111111111111' }",
            "does not have the commit",
            line,
        ),
        ("team = { path = '.' }", "cycle", line),
        ("team = { path = '../none' }", "cannot find `../none`", line),
        ("team = { path = '..' }", "has no folder `derivations`", line),
        ("team = { path = '../a', git = '/a' }", "both `git` and `path`", line),
        ("team = { url = '/a' }", "unknown field `url`", line),
        ("team = 'HOSTteam.git'", "a table with `git` or `path`", line),
        ("team = { git = 'https://me:hunter2@h/a' }", "holds credentials", line),
        ("'../x' = { path = '../a' }", "cannot be the name of an input", line),
        ("team = { git = ", "cannot read", line),
        ("<<<<<<< ours", "merge conflict", line),
        ("taem = { git = 'HOSTteam.git' }", "did you mean `@taem`?", "derivations/main.star:2"),
        ("", "unknown input `@team`", "derivations/main.star:2"),
    ] {
        project.write(INPUTS, declared.replace("HOST", HOST));
        let run = project.rdrv("realise it").exits(2).says(&[words, place, "hint: "]);
        assert!(!run.stderr.contains("hunter2"));
    }
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let project = project!(USER);
    project.write("../team/derivations/library.star", LIBRARY);
    project.write("../team/data/value", "one");
    for encode in ENCODINGS {
        project.write(INPUTS, encode(&as_saved_on_windows("# ours\n[team]\npath = '../team'\n")));
        assert_eq!(value(&project, "it"), "one");
    }
}
