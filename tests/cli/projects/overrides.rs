//! `override`.

use crate::support::git::GIT;
use crate::support::{Project, project, require};

const RECIPE: &str = r#"
def step(name, run, **more):
    return derivation(name = name, base = BASE, run = run, **more)

def shipped(arch):
    tool = step("tool", "echo tool > /out/tool")
    library = step(
        "library",
        "echo $KEPT $LEVEL $(cat file) > /out/library",
        arch = arch,
        src = local("upstream"),
        patches = ["first.patch"],
        inputs = {"tool": tool},
        flags = {"KEPT": "kept", "LEVEL": "1"},
    )
    app = step("app", "cp /in/library/library /out/app", arch = arch, inputs = {"library": library})
    return stack(step("other", "echo other > /out/other", arch = arch), app)

targets = {"shipped": shipped, "mine": lambda arch: override(shipped(arch), CHANGE)}
"#;

fn changed(project: &Project, change: &str) {
    project.write(
        "derivations/main.star",
        format!("BASE = local('rootfs')\n{}", RECIPE.replace("CHANGE", change)),
    );
    project.write("upstream/file", "a\n");
    project.write("first.patch", "--- a/file\n+++ b/file\n@@ -1 +1,2 @@\n a\n+b\n");
}

#[test]
fn a_flag_rebuilds_exactly_its_step_and_what_depends_on_it() {
    let project = project!("");
    changed(&project, "'library', flags = {'LEVEL': '2'}");
    project.realise("shipped.gfx900");
    project.rdrv("why mine.gfx900").succeeds().says(&["library.gfx900 will be built", "LEVEL"]);
    project.realise("mine.gfx900").built(&["app.gfx900", "library.gfx900", "stack:app.gfx900"]);
    assert_eq!(project.read("result/mine.gfx900/app"), "kept 2 a b\n");
    project.realise("shipped.gfx900 mine.gfx900").built(&[]);
    assert_eq!(project.read("result/shipped.gfx900/app"), "kept 1 a b\n");
}

#[test]
fn patches_go_after_the_steps_own_and_on_a_replaced_source() {
    let project = project!("");
    changed(&project, "'library.gfx900', src = local('fork'), patches = ['second.patch']");
    project.write("fork/file", "fork\na\n");
    project.write("first.patch", "--- a/file\n+++ b/file\n@@ -2 +2,2 @@\n a\n+b\n");
    project.write("second.patch", "--- a/file\n+++ b/file\n@@ -3 +3,2 @@\n b\n+c\n");
    project.realise("mine.gfx900");
    assert_eq!(project.read("result/mine.gfx900/app"), "kept 1 fork a b c\n");
}

#[test]
fn a_base_is_replaced_by_what_a_function_makes_of_it() {
    let project = project!("");
    changed(&project, "'library', base = lambda base: base + [local('more')]");
    project.edit_recipe("cat file", "cat /more");
    project.write("more/more", "more");
    project.realise("mine.gfx900");
    assert_eq!(project.read("result/mine.gfx900/app"), "kept 1 more\n");
}

#[test]
fn a_wrong_name_or_flag_is_refused() {
    let project = project!("");
    for (change, words) in [
        ("'libary', flags = {}", "did you mean `library`?"),
        ("'library', flags = {'ARCH': 'x'}", "rdrv sets `ARCH` itself"),
        ("'library', options = {'-DA': 'x'}", "with no -D"),
    ] {
        changed(&project, change);
        project.rdrv("realise mine.gfx900").exits(2).says(&[words, "main.star:20"]);
    }
    changed(&project, "'library', options = {'A': 'x'}");
    project.rdrv("realise mine.gfx900").exits(1).says(&["`options` had no effect"]);
}

#[test]
fn options_reach_the_cmake_that_a_script_runs_and_win() {
    require!("cmake", "make");
    let project = project!(
        r#"
it = derivation(name = "it", base = BASE, src = local("src"), run = {
    "configure": "sh -c 'cmake -S . -B /tmp/build -DA=theirs -DB=theirs'",
    "build": "cmake --version; cmake --build /tmp/build",
})
targets = {"it": override(override(it, "it", options = {"A": "a 'b' $c", "C": False}), "it", options = {"C": ["x", 1]})}"#
    );
    project.install_cmake("make");
    project.write("src/CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(it NONE)\nfile(WRITE /out/seen \"${A}|${B}|${C}\")");
    project.realise("it");
    assert_eq!(project.read("result/it/seen"), "a 'b' $c|theirs|x;1");
}

#[test]
fn the_patch_loop_saves_on_top_of_an_inputs_patches() {
    require!("git");
    let project = project!(
        "load('@team//it.star', 'it')\ntargets = {'it': override(it(BASE), 'it', patches = ['patches/it/*.patch'])}"
    );
    project.write("derivations/inputs.toml", "team = { path = '../team' }");
    project.write(
        "../team/derivations/it.star",
        "def it(base): return derivation(name = 'it', base = base, src = local('src'), patches = ['patches/*.patch'], run = 'cp file /out')",
    );
    project.write("../team/src/file", "a\n");
    project.write("../team/patches/1.patch", "--- a/file\n+++ b/file\n@@ -1 +1,2 @@\n a\n+b\n");
    project.rdrv("checkout it").succeeds();
    project.sh(&format!("cd checkouts/it; echo c >> file; {GIT} commit -qam 'Add c'"));
    project.rdrv("save-patches checkouts/it").succeeds();
    assert_eq!(project.listing("patches"), ["it", "it/0001-Add-c.patch"]);
    project.realise("it");
    assert_eq!(project.read("result/it/file"), "a\nb\nc\n");
}
