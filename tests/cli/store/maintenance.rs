//! Sharing a store, `gc`, `verify`, and recovery.

use crate::support::http::Server;
use crate::support::sleeper::{marker, release, wait_for_sleepers};
use crate::support::{Project, project, require};

const RECIPE: &str = r#"
def step(name, **more):
    return derivation(name = name, base = BASE, run = "echo {} {} > /out/file".format(name, setting("v", "1")), **more)

lib = step("lib")
targets = {"app": step("app", inputs = {"lib": lib}), "other": step("other")}
"#;

fn blob_with(project: &Project, content: &str) -> Option<String> {
    project
        .sh(&format!("grep -rlx '{content}' store/blobs || true"))
        .lines()
        .next()
        .map(str::to_owned)
}

#[test]
fn gc_keeps_what_a_link_needs_and_removes_the_rest() {
    let project = project!(RECIPE);
    project.realise("app other");
    project.realise("app --set v=2");
    project.sh("rm result/other");
    project.rdrv("gc --dry-run").succeeds().says(&["would remove 3 steps"]);
    assert!(blob_with(&project, "lib 1").is_some());

    project.rdrv("gc").succeeds().says(&["removed 3 steps"]);
    assert_eq!(
        ["lib 1", "other 1", "lib 2"].map(|text| blob_with(&project, text).is_some()),
        [false, false, true]
    );
    project.rdrv("verify").succeeds();
    project.realise("app --set v=2").built(&[]);

    project.sh("rm -r result");
    project.rdrv("gc").succeeds();
    assert_eq!(
        project
            .sh("cd store; find blobs trees records checkouts results roots logs history -type f"),
        ""
    );
}

fn with_two_tracks() -> Project {
    let project = Project::with_busybox(RECIPE);
    project.write("derivations/tracks/a.toml", "v = 'a'");
    project.write("derivations/tracks/b.toml", "v = 'b'");
    project
}

#[test]
fn gc_keeps_the_last_result_of_each_track_until_the_link_is_deleted() {
    require!("busybox");
    let project = with_two_tracks();
    let runs = ["a", "b"].map(|track| project.spawn(&format!("realise app --track {track}")));
    runs.into_iter().for_each(|run| drop(project.finish(run).succeeds()));
    project.realise("app --track b --set v=c");
    project.rdrv("gc").succeeds().says(&["removed 2 steps"]);
    project.realise("app --track a").built(&[]);
    project.rdrv("gc").succeeds().says(&["removed 0 steps"]);
    project.realise("app --track b --set v=c").built(&[]);

    project.sh("rm result/app");
    project.realise("app --track a");
    project.rdrv("gc").succeeds().says(&["removed 2 steps"]);
    assert_eq!(["lib a", "lib c"].map(|it| blob_with(&project, it).is_some()), [true, false]);
}

#[test]
fn gc_keeps_a_result_whose_root_names_no_track() {
    require!("busybox");
    let project = with_two_tracks();
    project.realise("app --track a");
    project.sh(r#"sed -i 's/"track":"a",//; s/,"other_tracks":{}//' store/roots/*; ! grep track store/roots/*"#);
    project.realise("app --track b");
    project.rdrv("gc").succeeds().says(&["removed 0 steps"]);
}

#[test]
fn gc_keeps_the_history_of_the_steps_that_it_keeps() {
    let project = project!(RECIPE);
    project.realise("app other");
    project.sh("rm result/other");
    let before = project.rdrv("why app --set v=2").succeeds().stdout;
    project.rdrv("gc").succeeds();
    assert_eq!(project.sh("grep -rl 'echo other' store/history || true"), "");
    assert_eq!(project.rdrv("why app --set v=2").succeeds().stdout, before);
}

#[test]
fn gc_leaves_a_running_build_alone_and_a_second_process_waits_for_it() {
    let marker = marker();
    let project = project!(&format!(
        r#"
lib = derivation(name = "lib", base = BASE, run = "echo lib > /out/file")
targets = {{"app": derivation(name = "app", base = BASE, inputs = {{"lib": lib}}, run = "sleep {marker} || cp /in/lib/file /out")}}
"#
    ));
    let first = project.spawn("realise app --json");
    wait_for_sleepers(&marker, 1);
    let mut second = project.spawn("realise app --json");
    let mut said = std::io::BufRead::lines(std::io::BufReader::new(second.stderr.take().unwrap()));
    assert!(said.any(|line| line.unwrap().contains("for another rdrv to make app")));

    project.rdrv("gc").succeeds().says(&["removed 0 steps"]);
    release(&marker);
    project.finish(first).succeeds().built(&["app", "lib"]);
    project.finish(second).succeeds().built(&[]);
    assert_eq!(project.read("result/app/file"), "lib\n");
}

#[test]
fn processes_that_start_together_build_each_step_once() {
    let project = project!(RECIPE);
    let runs: Vec<_> = (0..6).map(|_| project.spawn("realise app other --json")).collect();
    let mut built: Vec<_> =
        runs.into_iter().flat_map(|run| project.finish(run).succeeds().steps("built")).collect();
    built.sort();
    assert_eq!(built, ["app", "lib", "other"]);
}

#[test]
fn an_edit_in_result_reaches_nothing_and_is_undone() {
    let project = project!(RECIPE);
    project.realise("app");
    for edit in ["echo APP 1 > result/app/file", "touch result/app/new", "rm result/app/file"] {
        project.sh(edit);
        project.rdrv("verify").succeeds();
        project.realise("app").built(&[]);
        assert_eq!(
            (project.listing("result/app").len(), project.read("result/app/file").as_str()),
            (1, "app 1\n")
        );
    }
    project.sh("rm result/app; mkdir result/app; echo mine > result/app/notes");
    project.rdrv("realise app").exits(2).says(&["is in the way"]);
    assert_eq!(project.read("result/app/notes"), "mine\n");
}

#[test]
fn verify_finds_damage_and_repair_lets_the_next_run_rebuild() {
    for (damage, problem) in [
        (
            "f=$(grep -rlx 'lib 1' blobs); cp -p $f ../was; echo 'LIB 1' > $f; touch -r ../was $f",
            "has been changed",
        ),
        ("rm $(grep -rlx 'lib 1' blobs)", "has lost `file`"),
        (
            "f=$(grep -l '\"name\":\"lib\"' records/*); echo >> trees/$(sed 's/.*\"tree\":\"\\([^\"]*\\)\".*/\\1/' $f)",
            "does not match its hash",
        ),
        (
            "sed -i 's/echo lib/echo bil/' $(grep -l '\"name\":\"lib\"' records/*)",
            "does not match its key",
        ),
    ] {
        let project = project!(RECIPE);
        project.realise("app");
        project.sh(&format!("cd store; {damage}"));
        project.rdrv("verify").exits(1).says(&[problem, "rdrv verify --repair"]);
        project.rdrv("verify --repair").succeeds();
        project.rdrv("verify").succeeds().says(&["0 faults"]);
        project.realise("app").built(&["lib"]);
    }
}

#[test]
fn after_a_crash_of_the_machine_only_what_is_recorded_is_trusted() {
    let project = project!(RECIPE);
    project.realise("app other");
    // As a power cut leaves it: a session of an earlier boot, and a torn file that no record names.
    let blob = blob_with(&project, "other 1").unwrap();
    project.sh(&format!(
        "rm -r result/other store/results/*; : > $(grep -l '\"name\":\"other\"' store/records/*); mkdir store/tmp/0000-earlier
        cp -p {blob} was; head -c 8 /dev/zero > {blob}; touch -r was {blob}"
    ));
    project.realise("app other").built(&["other"]);
    assert_eq!(project.read("result/other/file"), "other 1\n");
    project.rdrv("verify").succeeds();
}

#[test]
fn a_newer_store_and_a_folder_that_is_not_a_store_are_refused() {
    let project = project!(RECIPE);
    project.write("precious/logs/diary", "keep me");
    project.rdrv("gc --store precious").exits(2).says(&["is not an rdrv store"]);
    assert_eq!(project.listing("precious"), ["logs", "logs/diary"]);
    project.write("store/format", "rdrv store 2\n");
    project.rdrv("realise app").exits(2).says(&["has format 2", "upgrade rdrv"]);
}

#[test]
fn gc_keeps_a_download_while_a_linked_tree_holds_the_file() {
    let server = Server::serving("hello\n");
    let project = Project::new(&format!("targets = {{'it': url('{}')}}", server.url("one")));
    project.realise("it");
    let sum = &project.sh("sha256sum result/it/one")[..64];
    project.rdrv("gc").succeeds();

    // Another name is another key, but the same download.
    project.edit_recipe("/one'", &format!("/two', sha256 = '{sum}'"));
    assert_eq!(project.realise("it").steps("fetched"), ["url:two"]);
    assert_eq!(server.requests().len(), 1);

    project.sh("rm result/it");
    project.rdrv("gc").succeeds();
    assert_eq!(project.listing("store/downloads"), [""; 0]);
}

#[test]
fn gc_to_a_size_drops_what_was_used_longest_ago_and_spares_linked_results() {
    let project = project!(
        "targets = {it: derivation(name = it, base = BASE, flags = {'IT': it}, run = 'head -c 10000000 /dev/urandom > /out/file') for it in 'a b c d'.split()}"
    );
    // The second run of `a` is answered from its receipt.
    for target in ["a", "b", "c", "d", "a"] {
        project.realise(target);
    }
    project.sh("rm result/a result/c result/d");
    let present = || {
        let plan = project.rdrv("plan a b c d --json").json();
        let steps =
            plan["steps"].as_array().unwrap().iter().skip(1).filter(|it| it["status"] == "present");
        String::from_iter(steps.map(|it| it["name"].as_str().unwrap()))
    };
    project.rdrv("gc --max-size 1G").succeeds().warns(0);
    project.rdrv("gc --max-size 1K --dry-run").succeeds();
    assert_eq!(present(), "abcd");
    // The linked `b` takes its size twice: in the store, and as a copy.
    project.rdrv("gc --max-size 38M").succeeds().warns(0);
    assert_eq!(present(), "a");
    assert!(project.sh("du -sm store | cut -f 1").trim().parse::<u32>().unwrap() <= 38);
    project.rdrv("gc --max-size 1K").succeeds().says(&["stay: linked results"]);
    assert_eq!(project.sh("wc -c < result/b/file"), "10000000\n");
    project.rdrv("verify").succeeds();
}
