//! Parallel steps, failures, and interruptions.

use std::sync::{Arc, Barrier};

use nix::sys::signal::Signal;

use crate::support::http::{Server, response};
use crate::support::sleeper::{marker, release, sleepers, wait_for_sleepers};
use crate::support::{Project, Run, project, send_signal, wait_until};

#[test]
fn builds_share_the_jobs_and_run_beside_fetches() {
    let (marker, gate) = (marker(), Arc::new(Barrier::new(2)));
    let opened = Arc::clone(&gate);
    let server = Server::start(move |_, _| {
        opened.wait();
        response("200 OK", "")
    });
    let project = project!(&format!(
        r#"
def step(name):
    return derivation(name = name, base = BASE, run = "sleep {marker} || echo $JOBS > /out/" + name)

empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
targets = {{"all": stack(step("a"), step("b"), step("c"), url("{}", sha256 = empty))}}
"#,
        server.url("file")
    ));
    let rdrv = project.spawn("realise all --jobs 2");
    wait_until("two builds and the download run", || {
        sleepers(&marker).len() == 2 && server.requests().len() == 1
    });
    gate.wait();
    assert_eq!(project.listing("store/logs").len(), 2);
    wait_until("all have ended", || {
        release(&marker);
        project.has("result/all")
    });
    project.finish(rdrv).succeeds();
    assert_eq!([project.read("result/all/a"), project.read("result/all/b")], ["1\n", "1\n"]);
}

#[test]
fn memory_per_job_limits_the_jobs() {
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, memory_per_job = "400M", run = "echo $JOBS > /out/n")}"#
    );
    project.realise("it --jobs 16 --memory 1300M");
    assert_eq!(project.read("result/it/n"), "3\n");
}

#[test]
fn steps_with_one_key_are_built_once() {
    let project = project!(
        r#"targets = {name: derivation(name = name, base = BASE, run = "head -c 9 /dev/urandom > /out/n") for name in ["a", "b"]}"#
    );
    let run = project.realise("a b").built(&["a"]);
    assert_eq!(run.json()["targets"][0]["tree"], run.json()["targets"][1]["tree"]);
}

const FAILING: &str = r#"
bad = derivation(name = "bad", base = BASE, run = {"prepare": "touch /out/half", "compile": "seq 100; echo broken >&2; exit 7"})
good = derivation(name = "good", base = BASE, run = "touch /out/file")
targets = {"top": derivation(name = "top", base = BASE, inputs = {"bad": bad}, run = "true"), "good": good}
"#;

#[test]
fn a_failure_skips_what_is_left_unless_told_to_keep_going() {
    let project = project!(FAILING);
    let run = project.rdrv("realise top good --jobs 1 --json").exits(1);
    assert_eq!([run.steps("failed"), run.steps("skipped")], [vec!["bad"], vec!["good", "top"]]);

    let run =
        project.rdrv("realise top good --jobs 1 --json --keep-going").exits(1).built(&["good"]);
    assert_eq!([run.steps("failed"), run.steps("skipped")], [["bad"], ["top"]]);
    assert!(project.has("result/good/file") && !project.has("result/top"));
}

#[test]
fn a_failure_shows_the_end_of_its_log_and_commands_that_work() {
    let project = project!(FAILING);
    let run = project.rdrv_with(&["realise", "top", "--store", "it's here"]).exits(1);
    let run = run
        .says(&["`bad` failed: its phase `compile` exited with status 7", "  | 100\n  | broken\n"]);
    assert!(!run.stderr.contains("  | 1\n"));

    let hinted =
        |start: &str| run.stderr.lines().find_map(|line| line.strip_prefix(start)).unwrap();
    assert!(
        project
            .script(hinted("hint: read the whole log: "))
            .succeeds()
            .stdout
            .starts_with("1\n2\n")
    );
    let shell = hinted("hint: enter its sandbox: ");
    project
        .script(&format!("echo 'pwd; sh -eu /in/.run/compile' | {shell}"))
        .exits(7)
        .says(&["/src\n", "broken"]);
}

#[test]
fn an_interrupted_run_keeps_its_finished_steps_and_nothing_else() {
    for (signal, status) in [(Signal::SIGINT, Some(130)), (Signal::SIGKILL, None)] {
        let marker = marker();
        let project = project!(&format!(
            r#"
first = derivation(name = "first", base = BASE, run = "touch /out/first")
targets = {{"it": derivation(name = "it", base = BASE, inputs = {{"i": first}}, run = "touch /out/half; sleep {marker} || touch /out/whole")}}
"#
        ));
        let rdrv = project.spawn("realise it");
        wait_until("the second step runs", || {
            sleepers(&marker).len() == 1 && project.listing("store/records").len() == 2
        });
        send_signal(&rdrv, signal);
        assert_eq!(project.finish(rdrv).status, status);
        wait_until("the build has ended", || sleepers(&marker).is_empty());
        assert!(!project.has("result"));

        finish_sleeper(&project, "realise it --json", &marker).built(&["it"]);
        assert_eq!(project.listing("result/it"), ["half", "whole"]);
        assert_eq!(project.listing("store/tmp"), [""; 0]);
    }
}

fn finish_sleeper(project: &Project, line: &str, marker: &str) -> Run {
    let rdrv = project.spawn(line);
    wait_for_sleepers(marker, 1);
    release(marker);
    project.finish(rdrv).succeeds()
}

#[test]
fn a_step_with_more_inputs_than_descriptors_runs() {
    let project = project!(
        r#"
inputs = {"i%d" % n: select(local("data"), into = str(n)) for n in range(1100)}
targets = {"it": derivation(name = "it", base = BASE, inputs = inputs, run = "cat /in/*/*/file | wc -l > /out/count")}"#
    );
    project.write("data/file", "line\n");
    project.script("ulimit -n 1024; rdrv realise it --quiet").succeeds();
    assert_eq!(project.read("result/it/count"), "1100\n");
}

const EARLY: &str = r#"
long = derivation(name = "long", base = BASE, resumable = True, run = "echo > /out/long")
later = derivation(name = "later", base = BASE, inputs = {"long": long}, disk = setting("disk", "1K"), run = "true")
short = derivation(name = "short", base = BASE, run = setting("short", "sleep 1"))
early = inspect(name = "early", layers = [BASE, short], components = {it: "cpu" for it in setting("needs", [])})
targets = {"it": image(name = "it", layers = [long, later], checks = [early], components = {})}
"#;

#[test]
fn a_long_build_waits_for_the_checks_that_do_not_need_it() {
    let project = project!(EARLY);
    let run = project.rdrv("realise it --jobs 2 --json --set needs=rocBLAS").exits(1);
    assert_eq!(run.steps("failed"), ["check:early"]);
    assert!(run.steps("skipped").contains(&"long".to_owned()));

    // The long build does not wait for a check that can never run.
    let run = project.rdrv("realise it --json --keep-going --set short=false").exits(1);
    assert_eq!(run.steps("failed"), ["short"]);
    assert!(run.steps("built").contains(&"long".to_owned()));
    project.realise("it");
}

#[test]
fn too_little_disk_for_a_later_step_stops_the_first_long_build() {
    let project = project!(EARLY);
    let run = project.rdrv("realise it --json --set disk=900T").exits(1);
    assert_eq!(run.steps("failed"), ["long"]);
    run.says(&["`later` takes at least 900", "--store"]);
    project.realise("it");
}
