//! The environment variables that tracks take.

use crate::support::{Project, project};

fn with_tracks(project: Project) -> Project {
    let variables = "[variables]\nARCHES = 'arch'\nLEVEL = 'jobs'\n";
    project.write("rdrv.toml", "track = 'floating'");
    project.write("derivations/tracks/floating.toml", format!("version = 'newest'\n{variables}"));
    project.write(
        "derivations/tracks/pinned.toml",
        format!("selected_by = 'RELEASE'\nversion = '1.0'\n{variables}RELEASE = 'version'"),
    );
    project
}

const RECIPE: &str = r#"targets = {"it": lambda arch: derivation(name = "it", base = BASE, arch = arch, flags = {"V": setting("version")}, run = "echo $V $ARCH $JOBS > /out/all")}"#;

#[test]
fn variables_choose_track_arch_settings_and_jobs_and_each_is_named() {
    let project = with_tracks(project!(RECIPE));
    let run = project
        .script("export RELEASE=7.14 ARCHES='gfx950;gfx942' LEVEL=3; rdrv realise it")
        .succeeds();
    run.says(&[
        "the track `pinned`, as RELEASE is set",
        "RELEASE=7.14 as `version`",
        "ARCHES=gfx950;gfx942",
        "LEVEL=3",
    ]);
    assert_eq!(project.read("result/it.gfx942+gfx950/all"), "7.14 gfx942;gfx950 3\n");

    let run = project
        .script("export RELEASE= ARCHES=gfx950 LEVEL=3; rdrv realise it.gfx900 -j 1")
        .succeeds();
    assert!(!run.stderr.contains("Using"), "{}", run.stderr);
    assert_eq!(project.read("result/it.gfx900/all"), "newest gfx900 1\n");
}

#[test]
fn an_ignored_variable_is_a_warning_and_a_contradiction_is_an_error() {
    let project = with_tracks(project!(RECIPE));
    let with = |variables: &str, flags: &str| {
        project.script(&format!("export {variables}; rdrv plan it.gfx900 {flags}"))
    };
    with("RELEASE=7.14", "--track floating")
        .succeeds()
        .says(&["warning: the track `floating` ignores RELEASE"]);
    with("RELEASE=7.1", "--set version=7.14")
        .exits(2)
        .says(&["RELEASE=7.1 contradicts `--set version=7.14`"]);
    with("RELEASE=7.14 LEVEL=auto", "--set version=7.14.1").succeeds();
    with("LEVEL=many", "").exits(2).says(&["LEVEL is `many`"]);
}
