//! Patches, as git and diff write them.

mod commits;
mod differential;
mod files;
mod generate;
mod headers;
mod placing;
mod tools;

use crate::support::files::as_saved_on_windows;
use crate::support::{Project, project, require};

const RECIPE: &str = r#"
targets = {"it": derivation(name = "it", base = BASE, src = local("old"), patches = ["fix.patch"], run = "cp -a . /out")}
"#;

#[track_caller]
fn expect_new(project: &Project) -> String {
    let tree = project.realise("it").tree();
    project.sh("diff -r --no-dereference --exclude .git new result/it/");
    tree
}

#[test]
fn a_series_of_mails_gives_the_tree_that_git_has() {
    require!("git");
    let project = project!(RECIPE);
    project.sh(
        "mkdir old; cd old; seq 50 > edited; seq 9 > renamed; echo x > deleted; echo y > tool; printf 'no end' > open
        printf '\\0\\1' > binary; cp -a . ../new; cd ../new
        commit() { git add -A; git -c user.name=rdrv -c user.email=rdrv@example.org commit -qm \"$1\"; }
        git init -q; commit start
        sed -i 's/^7$/seven/' edited; mkdir sub; mv renamed 'sub/new näme'; rm deleted; chmod +x tool; commit one
        sed -i 's/^seven$/SEVEN/; s/^40$//' edited; ln -s tool link; touch empty; printf 'still none' > open
        printf '\\0\\2' > binary; commit two
        git format-patch --stdout -2 > ../fix.patch",
    );
    expect_new(&project);
    assert_eq!(project.mode("result/it/tool"), 0o755);
}

#[test]
fn a_plain_diff_applies_where_its_lines_have_moved() {
    let project = project!(RECIPE);
    project.sh(
        "mkdir old new; seq 20 > old/file; seq 20 | sed 's/^10$/ten/' > new/file; echo new > new/added; echo old > old/removed
        diff -urN old new > fix.patch || true
        sed -i '1i moved' old/file new/file",
    );
    expect_new(&project);
}

#[test]
fn line_ends_do_not_matter_and_the_sources_are_kept() {
    let project = project!(RECIPE);
    let patch = "--- a/file\n+++ b/file\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n";
    project.write("old/file", "one\ntwo\n");
    project.write("new/file", "one\n2\n");
    project.write("fix.patch", patch);
    expect_new(&project);
    for saved in [as_saved_on_windows(patch), patch.trim_end().to_owned()] {
        project.write("fix.patch", saved);
        project.realise("it").built(&[]);
    }
    project.write("old/file", "one\r\ntwo\r\n");
    project.write("new/file", "one\r\n2\r\n");
    expect_new(&project);
}

#[test]
fn a_patch_that_does_not_apply_names_its_file_and_hunk() {
    let project = project!(RECIPE);
    project.write("old/src/main.c", "a\nb\nc\nd\n");
    project.write(
        "fix.patch",
        "--- a/src/main.c\n+++ b/src/main.c\n@@ -1 +1 @@\n-a\n+A\n@@ -3,2 +3,2 @@\n c\n-x\n+X\n",
    );
    let message =
        "`fix.patch` does not apply to `src/main.c`: hunk #2 (@@ -3,2 +3,2 @@) does not match";
    project.rdrv("realise it").exits(1).says(&[message, "hint:"]);
    project.write("fix.patch", "--- a/other.c\n+++ b/other.c\n@@ -1 +1 @@\n-a\n+A\n");
    project.rdrv("realise it").exits(1).says(&["`other.c`: the source has no such file"]);
    project.write("fix.patch", "--- /dev/null\n+++ b/../escaped\n@@ -0,0 +1 @@\n+x\n");
    project.rdrv("realise it").exits(1).says(&["holds `..`"]);
    project.write("fix.patch", "just some text\n");
    project.rdrv("realise it").exits(2).says(&["`fix.patch` is not a unified diff", "main.star:3"]);
    assert!(!project.has("result"));
}
