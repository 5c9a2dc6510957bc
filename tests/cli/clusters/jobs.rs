//! Grouping missing steps into jobs, and running one.

use serde_json::{Value, json};

use crate::support::cache::{Cached, FOUR_ARCHES, MATRIX};
use crate::support::project;

fn jobs(cached: &Cached, store: &str, line: &str) -> Vec<Value> {
    cached.rdrv(&cached.reading(store, &format!("plan --json {line}"))).succeeds().json()["jobs"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn cheap_steps_join_a_costly_steps_job_and_only_missing_work_is_listed() {
    let cached = Cached::new(project!(MATRIX));
    cached.write("derivations/tracks/default.toml", FOUR_ARCHES);
    let lines = jobs(&cached, "a", "final.gfx900 final.gfx942").into_iter().map(|it| {
        format!("{} after {}: {}\n", it["name"], it["needs"], it["steps"]).replace('"', "")
    });
    insta::assert_snapshot!(String::from_iter(lines), @r"
    shared after []: [tools,shared,attributes:shared,layer-plan:shared,layer:shared]
    own.gfx900 after [shared]: [own.gfx900]
    layer:rootfs after []: [layer-plan:rootfs,layer:rootfs]
    final.gfx900 after [shared,own.gfx900,layer:rootfs]: [rootfs:final.gfx900,attributes:own.gfx900,layer-plan:own.gfx900,layer:own.gfx900,check:final.gfx900,final.gfx900]
    own.gfx942 after [shared]: [own.gfx942]
    final.gfx942 after [shared,layer:rootfs,own.gfx942]: [rootfs:final.gfx942,attributes:own.gfx942,layer-plan:own.gfx942,layer:own.gfx942,check:final.gfx942,final.gfx942]
    ");
    let own = &jobs(&cached, "a", "final.gfx900 --jobs 4")[1];
    assert_eq!(
        [&own["cores"], &own["memory"], &own["seconds"], &own["disk_is_known"]],
        [&json!(4), &json!(12u64 << 30), &json!(3600), &json!(false)]
    );

    let large = "--set own=seq\t200000\t>/out/large";
    cached.push("a", &format!("final.gfx900 {large}"));
    assert!(jobs(&cached, "b", &format!("final.gfx900 {large}")).is_empty());
    let [own, _] = &jobs(&cached, "b", "final.gfx900")[..] else { panic!() };
    assert_eq!((&own["name"], &own["disk_is_known"]), (&json!("own.gfx900"), &json!(true)));
    assert!(own["seconds"].as_u64() < Some(60) && own["disk"].as_u64() > Some(1_200_000), "{own}");
}

#[test]
fn a_job_takes_only_its_inputs_frees_the_rest_and_ends_at_once_when_cached() {
    let cached = Cached::new(project!(MATRIX));
    cached.rdrv(&cached.pushing("a", "freeze final.gfx900 --name run --passing")).succeeds();
    let job = |store: &str, line: &str| {
        cached.rdrv(&cached.pushing(store, &format!("job {line} --from run")))
    };
    job("b", "tools,shared,attributes:shared --frugal-below 1K")
        .succeeds()
        .says(&["Built tools", "Built shared"]);
    let has_record = |store: &str, name: &str| {
        cached.script(&format!("grep -r '\"name\": *\"{name}\"' ../{store}/records")).status
            == Some(0)
    };
    assert!(has_record("b", "tools"));

    let steps = "own.gfx900,attributes:own.gfx900,layer-plan:own.gfx900,layer:own.gfx900";
    let run = job("c", &format!("{steps} --frugal-below 1000T"))
        .succeeds()
        .says(&["Pulled shared", "Built own.gfx900"]);
    assert!(!run.stderr.contains("tools"), "{}", run.stderr);
    assert!(has_record("c", "layer:own.gfx900") && !has_record("c", "shared"));
    let run = job("d", "own.gfx900").succeeds();
    assert!(!run.stderr.contains("Pull") && !run.stderr.contains("Buil"), "{}", run.stderr);
    job("d", "nothing").exits(2).says(&["no step `nothing`"]);

    cached.gc("--max-size 1K").succeeds();
    job("e", "tools").exits(2).says(&["no cache has a trusted release"]);
}

#[test]
fn a_step_that_can_save_nothing_at_the_deadline_is_not_offered_again() {
    let cached = Cached::new(project!(MATRIX));
    cached
        .rdrv(
            &cached.pushing("a", "freeze final.gfx900 --name run --passing --set tools=sleep\t900"),
        )
        .succeeds();
    let matrix = |run: &str| {
        cached.rdrv(&cached.reading("b", &format!("ci matrix --from run --run {run}"))).succeeds()
    };
    cached
        .rdrv(&cached.pushing("new", "job tools --from run --run 1 --deadline 3s"))
        .exits(1)
        .says(&["`tools` failed: the time limit came"]);
    matrix("1").says(&["jobs=[]", r#"missing=["final.gfx900"]"#]);
    matrix("2").says(&[r#""name":"shared""#]);
}

#[test]
fn extending_a_release_never_changes_what_it_has() {
    let cached = Cached::new(project!(MATRIX));
    let freeze =
        |line: &str| cached.rdrv(&cached.pushing("a", &format!("freeze --name it {line}")));
    freeze("final.gfx900 --extend").succeeds();
    freeze("final.gfx942 --extend").succeeds();
    cached.edit_recipe("echo tools", "echo other tools");
    freeze("final.gfx900 --extend").succeeds().says(&["has these targets already"]);
    freeze("final.gfx950 --extend").exits(2).says(&["would change `final.gfx900`"]);
    cached
        .rdrv(&cached.reading("b", "plan --from it"))
        .succeeds()
        .says(&["final.gfx900", "final.gfx942"]);
    freeze("final.gfx950 --replace").succeeds();
}
