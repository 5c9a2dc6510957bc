//! Which files a `local` source takes, and when.

use crate::support::cache::Cached;
use crate::support::files::as_saved_on_windows;
use crate::support::git::GIT;
use crate::support::sleeper::{marker, release, wait_for_sleepers};
use crate::support::{Project, project, require};

fn files(project: &Project, target: &str) -> String {
    project.realise(target);
    project.sh(&format!("cd result/{target}; find . -type f | cut -c 3- | LC_ALL=C sort"))
}

#[test]
fn local_takes_the_files_that_git_lists() {
    require!("git");
    let project = Project::new(
        r#"targets = {"all": local("."), "named": local("build"), "raw": local("app", gitignore = False)}"#,
    );
    let rules =
        "/result\n.env\n*.log\n!keep.log\nbuild/\n/top\n**/gen/*.c\n\\#odd\n{a,b}\nspace \n[\n";
    project.write("app/.gitignore", "*.o\n!app.log\n");
    project.write(".gitignore", rules);
    project.sh(&format!(
        "mkdir -p app/top app/gen app/sub build/kept; touch .env a.log keep.log top '#odd' '{{a,b}}' a space x.o
        touch app/.env app/app.log app/top/f app/gen/f.c app/gen/f.h app/sub/f.o app/tracked.o build/out build/kept/f build/kept/g
        git init -q; git add -f app/tracked.o build/kept/f; {GIT} commit -qm one"
    ));
    let listed = project
        .sh("git ls-files --cached --others --exclude-per-directory=.gitignore | LC_ALL=C sort");
    assert!(listed.contains("build/kept/f\n") && !listed.contains(".env"));
    assert_eq!(files(&project, "all"), listed);
    assert_eq!(files(&project, "named"), "kept/f\nkept/g\nout\n");
    assert!(files(&project, "raw").contains(".env\n"));

    // Saved on Windows, the rules mean the same.
    project.write(".gitignore", as_saved_on_windows(rules));
    assert_eq!(files(&project, "all"), listed);
    project.write(".gitignore", rules.replace(".env\n", ""));
    assert!(files(&project, "all").contains("app/.env\n"));
}

#[test]
fn tracked_files_are_found_in_every_kind_of_repository() {
    require!("git");
    let commit =
        format!("git add .gitignore derivations; git add -f app/kept.o; {GIT} commit -qm one");
    // Only for an index that libgit2 cannot read does rdrv need the git command.
    for (setup, needs_git) in [
        (format!("git init -q; {commit}; git update-index --index-version 4"), false),
        (format!("git init -q --object-format=sha256; {commit}"), false),
        (format!("git init -q --separate-git-dir ../elsewhere; {commit}"), false),
        (
            format!(
                "git init -q; {commit}; git clone -q --bare . ../main; rm -rf .git; git -C ../main worktree add -q ../linked; mv ../linked/.git ."
            ),
            false,
        ),
        (format!("git init -q; {commit}; git update-index --split-index"), true),
        (
            format!(
                "git init -q; mkdir far; touch far/f; git add far; {commit}; git sparse-checkout set --cone --sparse-index app derivations"
            ),
            true,
        ),
    ] {
        let project = Project::new(r#"targets = {"it": local("app")}"#);
        project.write(".gitignore", "*.o\n");
        project.sh(&format!("mkdir app; touch app/kept.o app/secret.o; {setup}"));
        project.write("../bin/git", "#!/bin/sh\necho broken >&2; exit 1\n");
        let run = project.script("chmod +x ../bin/git; PATH=${PWD%/*}/bin:$PATH; rdrv realise it");
        if needs_git {
            run.exits(1).says(&["list the files that git tracks", "broken"]);
            project.realise("it");
        } else {
            run.succeeds();
        }
        assert_eq!(project.listing("result/it"), ["kept.o"], "{setup}");
    }
}

#[test]
fn an_outer_repository_counts_unless_it_ignores_the_project() {
    require!("git");
    let project = Project::new(r#"targets = {"it": local("app")}"#);
    project.sh("mkdir -p app/inner; touch app/.env app/main.c app/inner/.env; git init -q ..; git init -q app/inner");
    project.write("../.gitignore", ".env\n");
    assert_eq!(files(&project, "it"), "inner/.env\nmain.c\n");
    project.write("../.gitignore", "*\n");
    assert_eq!(files(&project, "it"), ".env\ninner/.env\nmain.c\n");
}

#[test]
fn local_never_takes_the_configuration_or_rdrvs_outputs() {
    let project = Cached::new(Project::new(
        r#"targets = {"all": local("."), "image": image(name = "image", layers = [local("derivations")]), "bad": lambda: local("rdrv.toml")}"#,
    ));
    project.write("rdrv.toml", "");
    let pushing = format!("--push 'file://{}/cache' --signing-key key", project.root.display());
    project
        .script(&format!(
            "rdrv freeze image -o bundle; rdrv export image -o one.tar; rdrv export image > two.tar
        rdrv realise image {pushing}; rdrv realise all > out.txt 2> errors.txt"
        ))
        .succeeds();
    assert_eq!(project.listing("result/all"), ["derivations", "derivations/main.star"]);
    project.rdrv("realise bad").exits(2).says(&["may hold passwords"]);
}

#[test]
fn an_edit_during_a_run_does_not_reach_it() {
    let marker = marker();
    let project = project!(&format!(
        r#"
first = derivation(name = "first", base = BASE, run = "sleep {marker} || true")
targets = {{"it": derivation(name = "it", base = BASE, src = local("src"), inputs = {{"first": first}}, run = "cp * /out")}}"#
    ));
    project.sh("mkdir src; echo old | tee src/edited > src/removed");
    let rdrv = project.spawn("realise it");
    wait_for_sleepers(&marker, 1);
    project.sh("echo new > src/edited; rm src/removed");
    release(&marker);
    project.finish(rdrv).succeeds();
    assert_eq!(project.sh("cat result/it/edited result/it/removed"), "old\nold\n");
}

#[test]
fn the_log_of_a_run_may_grow_in_a_source() {
    let project = Cached::new(project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, src = local("src"), run = "cp file /out")}"#
    ));
    project.write("src/file", "text");
    for line in ["realise it".to_owned(), project.pushing("own", "realise it")] {
        project.script(&format!("rdrv {line} 2>> src/log")).succeeds();
        assert_eq!(project.read("result/it/file"), "text");
    }
}

#[test]
fn a_plan_copies_nothing() {
    let project = Project::new(r#"targets = {"it": local("src")}"#);
    project.write("src/file", "text");
    project.rdrv("plan it").succeeds();
    assert_eq!(project.listing("store/blobs"), [""; 0]);
}

#[test]
fn a_project_from_a_bundle_keeps_the_tracked_files_that_git_ignores() {
    require!("git");
    let project = Project::new(r#"targets = {"it": local("src")}"#);
    project.sh("mkdir src; echo '*.bin' > src/.gitignore; touch src/kept.bin src/other.bin; git init -q; git add -f src/kept.bin");
    let tree = project.realise("it").tree();
    let again = "rdrv freeze it -o it.rdrv >&2; rdrv init --from it.rdrv ../new >&2; cd ../new; rdrv realise it --json";
    assert_eq!(project.script(again).succeeds().tree(), tree);
}

#[test]
fn local_skips_stores_keys_results_and_excluded_files() {
    let project = Project::new(
        r#"targets = {"it": local(".", exclude = ["**/*.o"]), "one": local("src/a.c")}"#,
    );
    project.sh("mkdir src .git; touch src/a.c src/a.o");
    project.rdrv("keygen src/key").succeeds();
    let tree = project.realise("it one --store other").tree();
    project.realise("one");
    assert_eq!(project.realise("it").tree(), tree);
    assert_eq!(
        project.listing("result/it"),
        ["derivations", "derivations/main.star", "src", "src/a.c"]
    );
    assert_eq!(project.listing("result/one"), ["a.c"]);
}
