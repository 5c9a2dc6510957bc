//! Recipes that pass a limit within one step of the interpreter.

use crate::support::{Project, Run};

/// `work` is on line 4.
fn doing(work: &str) -> Project {
    Project::new(&format!(
        "def it():\n    text = 'a' * 1000000\n    items = [text] * 100000\n    {work}\ntargets = {{'it': it}}\n"
    ))
}

#[track_caller]
fn refused(run: Run, parts: &[&str]) -> Run {
    assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
    run.exits(2).says(parts).says(&["hint: "])
}

#[test]
fn a_huge_value_is_refused_with_its_line() {
    for work in [
        "text * 2000000000",
        "2000000000 * items",
        "text *= 2000000000",
        "items *= 2000000000",
        "for _ in range(40): text += text",
        "text.join(items)",
        "text.replace('a', text)",
        "items.extend(range(2000000000))",
    ] {
        refused(doing(work).rdrv("realise it"), &["memory", "main.star:4"]);
    }
    let run = doing("text *= 2000000000").rdrv("realise it --json").exits(2);
    assert!(run.json()["error"].as_str().unwrap().contains("memory"));
}

#[test]
fn a_machine_that_refuses_memory_before_the_limit_gives_the_same_refusal() {
    for work in ["for _ in range(40): text += text", "text.join(items)"] {
        let run = doing(work).script("ulimit -d 1200000; rdrv realise it");
        refused(run, &["memory", "main.star:4"]);
    }
}

#[test]
fn a_huge_constant_is_refused_with_its_line() {
    for constant in ["'a' * 2000000000", "list(range(2000000000))"] {
        for before in ["", "a = 1", "a = len([])", "def f(): pass"] {
            let project = Project::new(&format!("{before}\nx = {constant}\ntargets = {{}}"));
            refused(project.rdrv("list"), &["memory", "main.star:2"]);
        }
    }
}

#[test]
fn multiplying_works_within_the_limit() {
    let project = Project::new("print(2 * 3, 1.5 * 2, 'ab' * 2, 2 * [1], (1,) * -1)\ntargets = {}");
    project.rdrv("list").succeeds().says(&["6 3.0 abab [1, 1] ()"]);
}

#[test]
fn a_choice_may_nest_as_deep_as_the_lock_can_be_read() {
    let project = Project::new(
        "def nest(depth):\n    x = 1\n    for _ in range(depth): x = {'a': x}\n    return x
def it():\n    choose('x', nest, int(setting('depth', '64')))\n    return local('files')\ntargets = {'it': it}",
    );
    project.write("files/a", "");
    project.rdrv("plan it").succeeds();
    project.rdrv("plan it --locked").succeeds();
    refused(project.rdrv("plan it --set depth=65"), &["more than 64 deep", "main.star:6"]);
}

#[test]
#[ignore = "makes millions of values"]
fn a_value_that_nests_too_deep_is_refused_with_its_line() {
    // Without optimisation the interpreter is slow, and its frames are large.
    let count = if cfg!(debug_assertions) { 250_000 } else { 2_000_000 };
    for work in ["repr(text)", "{text: 1}", "json.encode(text)"] {
        let nest =
            format!("for _ in range({count}): text = ((((((((text,),),),),),),),)\n    {work}");
        refused(doing(&nest).rdrv("realise it"), &["nests too deep", "main.star:5"]);
    }
}

#[test]
#[ignore = "waits for the limit"]
fn one_step_that_runs_too_long_is_stopped() {
    let work = "for _ in range(60): text = (text, text)\n    {text: 1}";
    refused(doing(work).rdrv("realise it"), &["more than 30 s", "main.star:5"]);
}
