//! Targets that name their project, and `-C`.

use crate::support::cache::Cached;
use crate::support::git::{Forge, HOST};
use crate::support::{LOCK, Project, project, require};

#[test]
fn a_target_is_built_from_its_address_in_an_empty_folder_with_that_projects_lock() {
    require!("git");
    let project = Project::empty();
    let forge = Forge::for_project(&project);
    let pinned = forge.commit("data", "echo pinned > file");
    let lock = format!(
        "format = 1\n[[fact]]\nask = 'commit'\nurl = '{HOST}data.git'\nref = 'HEAD'\nanswer = '{pinned}'"
    );
    forge.commit(
        "app",
        &format!(
            "mkdir -p derivations/tracks own; echo first > own/file; echo \"{lock}\" > {LOCK}
            echo \"targets = {{'data': git('{HOST}data.git'), 'own': local('own')}}\" > derivations/main.star"
        ),
    );
    forge.sh("git -C app.git tag v1");
    forge.commit("app", "echo second > own/file");
    forge.commit("data", "echo newer > file");

    for (target, expected) in [
        (format!("git+{HOST}app.git#data"), "pinned\n"),
        (format!("git+{HOST}app.git#own"), "second\n"),
        (format!("git+{HOST}app.git?ref=v1#own"), "first\n"),
        (format!("git+file://{}/app.git#own", forge.folder.display()), "second\n"),
        ("../forge/app.git#own".to_owned(), "second\n"),
    ] {
        project.realise(&format!("{target} --locked"));
        assert_eq!(
            project.read(&format!("result/{}/file", target.split_once('#').unwrap().1)),
            expected
        );
    }
    assert_eq!(
        project.sh("ls -A . ../forge/app.git | xargs"),
        ".: result ../forge/app.git: .git derivations own\n"
    );

    project.mirror(&[("https://github.com/owner/", &forge.server.url(""))]);
    project.realise("github:owner/app.git?ref=v1#own");
    assert_eq!(project.read("result/own/file"), "first\n");
    project
        .rdrv("realise github:owner/app.git?ref=v2#own")
        .exits(2)
        .says(&["no branch or tag `v2`"]);
    project.rdrv("realise github:owner/data.git#own").exits(2).says(&["is not a project"]);
    project.rdrv("realise github:owner/app.git").exits(2).says(&["names no target"]);
    project
        .rdrv("realise github:owner/app.git#own final.gfx900")
        .exits(2)
        .says(&["several projects"]);
}

#[test]
fn another_projects_configuration_chooses_only_the_track() {
    let project = project!(
        "targets = {'it': derivation(name = 'it', base = BASE, run = 'echo %s; false' % setting('word'))}"
    );
    project.write("derivations/tracks/a.toml", "word = 'of-a'");
    project.write("derivations/tracks/b.toml", "word = 'of-b'");
    project.write("rdrv.toml", "track = 'b'\ncaches = ['file:///none']");
    project.rdrv("plan it").says(&["no key is trusted"]);
    let run = project.script("mkdir ../empty; cd ../empty; rdrv realise \"$OLDPWD#it\"");
    run.exits(1).warns(0).says(&["of-b", "a project, v:1#it'"]);
}

#[test]
fn another_projects_program_gets_only_the_folders_that_are_named() {
    let project = project!("targets = {'it': BASE}");
    project.sh("mkdir ../mine; echo secret > ../mine/.env");
    let run =
        |line: &str| project.script(&format!("cd ../mine; rdrv run {line}")).succeeds().stdout;
    let script = r#""$OLDPWD#it" sh -c "pwd; cat '$PWD/.env' .env /workspace/.env || true""#;
    assert_eq!(run(script), "/\n");
    assert_eq!(run(r#"-v .:/data -w /data "$OLDPWD#it" cat .env"#), "secret\n");
}

#[test]
fn paths_after_a_change_of_directory_start_from_there() {
    let project = project!(
        "targets = {'it': derivation(name = 'it', base = BASE, src = BASE, run = 'cp file /out')}"
    );
    project.write("edited/file", "edited");
    project.script("cd /; rdrv -C \"$OLDPWD/rootfs\" -C .. realise it --source it=edited --store ../elsewhere").succeeds();
    assert_eq!(project.read("result/it/file"), "edited");
    assert!(project.has("../elsewhere/format"));
    project.rdrv("-C nowhere list").exits(2).says(&["cannot change to `nowhere`"]);
    project.rdrv("shell it -- ls -C /bin/sh").succeeds();
}

#[test]
fn a_release_is_extended_and_a_target_is_inspected_by_address() {
    let project = Cached::new(Project::empty());
    project.write("../far/derivations/main.star", "targets = {'a': local('a'), 'b': local('b')}");
    project.sh("cd ../far; mkdir a b; touch a/file b/file");
    for line in ["freeze ../far#a --name it", "freeze ../far#b --name it --extend"] {
        project.rdrv(&project.pushing("one", line)).succeeds();
    }
    assert_eq!(project.pull("two", "--from it").json()["targets"].as_array().unwrap().len(), 2);
    project.rdrv("inspect ../far#c").exits(2).says(&["unknown target `c`"]);
}
