//! Looking at a project and its builds: descriptions, the graph, times, and a log as it grows.

use std::io::{BufRead, BufReader, Read};

use crate::support::sleeper::{marker, release, wait_for_sleepers};
use crate::support::{project, require};

const DIAMOND: &str = r#"
def step(name, *inputs):
    return derivation(name = name, base = BASE, inputs = {str(n): it for n, it in enumerate(inputs)}, run = "echo %s > /out/name" % name)

def top():
    """Joins two steps.

    More.
    """
    bottom = step("bottom")
    return step("top", step("left", bottom), step("right", bottom))

targets = {"top": top, "base": BASE, "bare": lambda arch: BASE}
descriptions = {"base": "Busybox"}
"#;

#[test]
fn list_describes_each_target() {
    let project = project!(DIAMOND);
    project
        .rdrv("list")
        .succeeds()
        .says(&["  bare.<arch>\n  base         Busybox\n  top          Joins two steps.\n"]);
}

#[test]
fn the_graph_is_a_tree_or_input_for_graphviz() {
    require!("dot");
    let project = project!(DIAMOND);
    insta::assert_snapshot!(project.rdrv("graph top").succeeds().stdout, @r"
    top
    ├── local:rootfs
    ├── left
    │   ├── local:rootfs
    │   └── bottom
    │       └── local:rootfs
    └── right
        ├── local:rootfs
        └── bottom (*)
    ");
    let plain = project
        .script("rdrv graph top --dot | dot -Tplain")
        .succeeds()
        .says(&["\"local:rootfs\""])
        .stdout;
    assert_eq!([plain.matches("\nnode ").count(), plain.matches("\nedge ").count()], [5, 8]);
}

#[test]
fn json_has_each_builds_time_and_peak_memory_also_in_a_later_run() {
    let project = project!(
        "targets = {'it': derivation(name = 'it', base = BASE, run = 'dd if=/dev/zero of=/dev/null bs=40M count=1; sleep 0.2')}"
    );
    let first = project.realise("it").json()["steps"][1].clone();
    assert!(
        first["milliseconds"].as_u64().unwrap() >= 200
            && first["peak_memory"].as_u64().unwrap() >= 40 << 20,
        "{first}"
    );
    let again = project.realise("it --no-link").json()["steps"][1].clone();
    assert_eq!(
        [&again["milliseconds"], &again["peak_memory"]],
        [&first["milliseconds"], &first["peak_memory"]]
    );
}

#[test]
fn a_followed_log_starts_when_its_step_does_and_ends_with_it() {
    let (before, during) = (marker(), marker());
    let project = project!(&format!(
        r#"
first = derivation(name = "first", base = BASE, run = "sleep {before} || true")
targets = {{"it": derivation(name = "it", base = [BASE, first], run = "echo begun; sleep {during} 2> /dev/null || echo ended")}}"#
    ));
    project.rdrv("log it --follow").exits(1).says(&["has no log"]);
    let build = project.spawn("realise it");
    wait_for_sleepers(&before, 1);
    let mut follower = project.spawn("log it --follow");
    let (mut output, mut seen) = (BufReader::new(follower.stdout.take().unwrap()), String::new());
    release(&before);
    output.read_line(&mut seen).unwrap();
    assert_eq!(seen, "begun\n");
    wait_for_sleepers(&during, 1);
    release(&during);
    output.read_to_string(&mut seen).unwrap();
    assert!(seen.ends_with("ended\n") && follower.wait().unwrap().success(), "{seen}");
    project.finish(build).succeeds();
    assert_eq!(project.rdrv("log it --follow").succeeds().stdout, seen);
}
