//! A repeated `realise` is answered from its receipt, and only while nothing has changed.

use crate::support::sleeper::{marker, release, wait_for_sleepers};
use crate::support::{LOCK, Project, RDRV, project, require};

const RECIPE: &str = r#"
load("words.star", "WORD")

def make():
    return derivation(
        name = "it",
        base = BASE,
        src = local("src", exclude = ["*.log"]),
        patches = ["patches/it/*.patch"],
        inputs = {"remote": url("file://OUTSIDE/remote"), "host": host_folder("OUTSIDE/host")},
        flags = {"WORDS": WORD + setting("word", "")},
        run = 'echo "$WORDS" | cat - text > /out/text',
    )

targets = {"it": make, "image": lambda: image(name = "image", layers = [make()])}
"#;
const COMMAND: &str = "realise it image";
const MARK: &str = "from the receipt";

fn realised() -> Project {
    let project = Project::with_busybox(RECIPE);
    project.edit_recipe("OUTSIDE", project.outside.to_str().unwrap());
    project.write("derivations/words.star", "WORD = 'one'");
    project.write("derivations/tracks/default.toml", "[variables]\nWORD = 'word'");
    project.write("src/text", "text\n");
    project.write("../remote", "remote");
    project.write("../host/file", "host");
    project.rdrv(COMMAND).succeeds();
    project
}

/// Edits the receipt's output, so that a test can tell a repeat from a real run.
fn mark_receipt(project: &Project) {
    project.rdrv(COMMAND).succeeds();
    project.sh(&format!("sed -i 's|\"it: result/it\"|\"{MARK}\"|' store/receipts/*"));
    project.rdrv(COMMAND).succeeds().says(&[MARK]);
}

#[test]
fn a_repeat_prints_the_same_as_a_full_run() {
    let project = project!(
        r#"
it = derivation(name = "it", base = BASE, run = "echo > /out/it")
targets = {"it": it, "image": image(name = "image", layers = [it])}
"#
    );
    for command in [COMMAND.to_owned(), format!("{COMMAND} --json")] {
        project.sh("rm -rf store result");
        project.rdrv(&command).succeeds();
        assert_eq!(project.listing("store/receipts").len(), 1);
        let repeat = project.rdrv(&command).succeeds();
        project.sh("rm store/receipts/*");
        let whole = project.rdrv(&command).succeeds();
        assert_eq!(repeat.stdout, whole.stdout);
        let tally = |text: &str| text.split_once(": ").unwrap().1.to_owned();
        assert_eq!(tally(&repeat.stderr), tally(&whole.stderr));
    }
}

#[test]
fn any_relevant_change_invalidates_the_receipt() {
    require!("busybox");
    let project = realised();
    for change in [
        "echo '#' >> derivations/main.star",
        // The same size and time.
        "cp -p derivations/words.star old; echo -n \"WORD = 'two'\" > derivations/words.star; touch -r old derivations/words.star",
        "echo '#' >> derivations/tracks/default.toml",
        "touch derivations/tracks/other.toml",
        "rm derivations/tracks/default.lock",
        "touch rdrv.toml",
        "mkdir -p ../home/.config/rdrv; touch ../home/.config/rdrv/rdrv.toml",
        "mkdir -p patches/it",
        "printf -- '--- a/text\\n+++ b/text\\n@@ -1 +1 @@\\n-text\\n+patched\\n' > patches/it/1.patch",
        "sed -i s/patched/mended/ patches/it/1.patch",
        "touch src/new",
        "chmod +x src/new",
        "mv src moved; ln -s moved src",
        "echo more >> ../host/file",
        "rm result/it",
        "ln -sfn ../src result/it",
        "echo edited > result/it/text",
        "touch result/it/new",
        "rm result/image.spdx.json",
        "rm store/roots/*",
        "rm store/history/*",
        "rm $(grep -l '\"name\":\"it\"' store/records/*)",
        "rm store/trees/*",
    ] {
        mark_receipt(&project);
        project.sh(change);
        let run = project.rdrv(COMMAND).succeeds();
        assert!(run.stdout.contains("it: result/it"), "after {change}: {run:?}");
    }
    assert_eq!(project.read("result/it/text"), "two\nmended\n");

    mark_receipt(&project);
    project.script(&format!("export WORD=more; rdrv {COMMAND}")).succeeds();
    assert_eq!(project.read("result/it/text"), "twomore\nmended\n");

    mark_receipt(&project);
    let by_another = project.script(&format!("cp '{RDRV}' ../other; ../other {COMMAND}"));
    by_another.succeeds().says(&["it: result/it"]);
}

#[test]
fn a_change_that_no_recipe_read_keeps_the_receipt_valid() {
    require!("busybox");
    let mut project = realised();
    mark_receipt(&project);
    project.sh("touch derivations/main.star src/text src/build.log README");
    project.set_env("UNRELATED", "1");
    project.rdrv(COMMAND).succeeds().says(&[MARK]);
}

#[test]
fn a_repeat_loses_no_message_and_no_error() {
    require!("busybox");
    let mut project = realised();
    project.write("derivations/words.star", "print('said each time')\nWORD = 'one'");
    for _ in 0..2 {
        project.rdrv(COMMAND).succeeds().says(&["said each time"]);
    }
    project.write("derivations/words.star", "WORD = 'one'");
    mark_receipt(&project);
    project.set_env("RDRV_HTTP_TIMEOUT", "soon");
    project.rdrv(COMMAND).exits(2).says(&["RDRV_HTTP_TIMEOUT"]);
}

#[test]
fn a_repeat_reports_the_variables_in_use() {
    require!("busybox");
    let mut project = realised();
    project.set_env("WORD", "more");
    mark_receipt(&project);
    project.rdrv(COMMAND).succeeds().says(&[MARK, "Using WORD=more as `word`"]);
}

#[test]
fn a_deleted_lock_is_written_again() {
    require!("busybox");
    let project = realised();
    for _ in 0..2 {
        project.sh("rm derivations/tracks/default.lock");
        project.rdrv("realise it --quiet").succeeds();
        assert!(project.has(LOCK));
    }
}

#[test]
fn a_record_deleted_during_a_run_is_rebuilt_by_the_next_run() {
    let marker = marker();
    let project = project!(&format!(
        r#"
lib = derivation(name = "lib", base = BASE, run = "echo > /out/lib")
targets = {{"app": derivation(name = "app", base = BASE, inputs = {{"lib": lib}}, run = "sleep {marker} || true"), "lib": lib}}
"#
    ));
    project.realise("lib");
    let run = project.spawn("realise app --json");
    wait_for_sleepers(&marker, 1);
    project.sh(r#"rm $(grep -l '"name":"lib"' store/records/*)"#);
    release(&marker);
    project.finish(run).succeeds().built(&["app"]);
    project.rdrv("realise app --json").succeeds().built(&["lib"]);
}
