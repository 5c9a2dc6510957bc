//! Commits that do more than edit text: each patch must give the commit's tree.

use super::{RECIPE, expect_new};
use crate::support::{Project, project, require};

const GIT: &str = "git() { command git -c user.name=rdrv -c user.email=rdrv@example.org \"$@\"; }
    commit() { git add -A; git commit -qm \"${1:-change}\"; }";

/// `start` makes `old`. `change` makes `new` of it, and may `commit` on the way.
fn commit(project: &Project, start: &str, change: &str, flags: &str) {
    project.sh(&format!(
        "{GIT}; rm -rf old new; mkdir old; cd old; {start}; cp -a . ../new; cd ../new
        git init -q; commit; git tag start; {change}; commit
        git format-patch --stdout {flags} start > ../fix.patch"
    ));
}

#[test]
fn copies_and_renames_start_from_the_files_as_they_were() {
    require!("git");
    let project = project!(RECIPE);
    for (change, flags, header) in [
        ("cp a c; sed -i s/^3$/x/ a", "-C", "copy from a"),
        ("mv a c; mv b a; mv c b", "-B -M", "rename from b"),
        ("mv b c; mv a b", "-B -M", "rename to b"),
        ("cp a c; mv a 'd e'", "-C", "rename from a"),
        ("mv link other", "-M", "rename from link"),
    ] {
        commit(&project, "seq 400 > a; seq 1000 1400 > b; ln -s a link", change, flags);
        assert!(project.read("fix.patch").contains(header), "{change}");
        expect_new(&project);
    }
}

#[test]
fn each_mail_starts_from_what_the_one_before_it_left() {
    require!("git");
    let project = project!(RECIPE);
    for change in [
        "sed -i s/^3$/x/ a; commit; mv a b",
        "sed -i s/^3$/x/ a; commit; rm a",
        "seq 50 90 > b; commit; mv b c; commit; echo again > b",
    ] {
        commit(&project, "seq 40 > a; echo kept > k", change, "");
        expect_new(&project);
    }
}

#[test]
fn files_links_and_folders_take_each_others_places() {
    require!("git");
    let project = project!(RECIPE);
    let start = "mkdir -p d/e; echo x > d/e/x; echo f > f; ln -s f l; touch empty";
    for change in [
        "rm -r d; ln -s f d",
        "rm -r d; echo file > d",
        "rm f l; mkdir f l; echo 1 > f/1; echo 2 > l/2",
        "rm f l; ln -s d f; echo file > l",
        "ln -sfn d l; rm empty; : > f",
        "mv d/e/x x; rm -r d",
        "rm -r d",
    ] {
        commit(&project, start, change, "");
        expect_new(&project);
    }
}

#[test]
fn nothing_is_overwritten_or_edited_as_the_wrong_type() {
    require!("git");
    let project = project!(RECIPE);
    for (change, upstream, reason) in [
        ("echo new > n", "echo new > n", "creates `n`, which exists"),
        ("mv a n", "echo mine > n", "creates `n`, which exists"),
        ("echo new > n", "mkdir n; touch n/x", "`n`: the patch creates it, but it is a folder"),
        ("rm empty", "echo more > empty", "holds more than the patch expects"),
        ("echo x > empty", "ln -sf a empty", "`empty`: it is a link, not a file"),
        ("ln -sf empty l", "rm l; printf a > l", "`l`: it is a file, not a link"),
    ] {
        commit(&project, "seq 9 > a; touch empty; ln -s a l", change, "");
        project.sh(&format!("cd old; {upstream}"));
        project.rdrv("realise it").exits(1).says(&[reason]);
    }
}

#[test]
fn a_mode_stays_unless_the_patch_changes_it_also_when_saved_on_windows() {
    require!("git");
    let project = project!(RECIPE);
    commit(&project, "seq 9 > a; seq 5 > b; chmod +x a b", "mv a c; chmod -x b", "");
    project.sh("sed -i 's/$/\\r/' fix.patch");
    expect_new(&project);
    assert_eq!(["result/it/b", "result/it/c"].map(|it| project.mode(it)), [0o644, 0o755]);
    commit(&project, "seq 9 > a", "echo 10 >> a", "");
    project.sh("chmod +x old/a");
    expect_new(&project);
    assert_eq!(project.mode("result/it/a"), 0o755);
}

#[test]
fn a_binary_patch_applies_only_to_the_content_it_was_made_from() {
    require!("git");
    let project = project!(RECIPE);
    let start =
        "{ printf '\\0'; seq 40000; } > big; printf '\\0small' > small; printf '\\0' > gone";
    let change = "echo more >> big; printf '\\0other' > small; rm gone; printf '\\0\\1' > made";
    commit(&project, start, change, "--no-renames");
    let patch = project.read("fix.patch");
    assert!(patch.contains("\ndelta ") && patch.contains("\nliteral "));
    expect_new(&project);
    // The same size, so that only the hash can tell.
    for (file, edit) in [("small", "s/small/SMALL/"), ("big", "s/^777$/778/")] {
        project.sh(&format!("sed -i '{edit}' old/{file}"));
        let message = format!("`{file}`: the binary patch was made from other content");
        project.rdrv("realise it").exits(1).says(&[&message]);
    }
    project.sh("sed -i '/^delta /{n;d}' fix.patch");
    project.rdrv("realise it").exits(2).says(&["in `big`", "binary data is damaged"]);
}

#[test]
fn a_saved_patch_does_not_apply_the_diff_that_its_message_quotes() {
    require!("git");
    let project = project!(&RECIPE.replace("fix.patch", "patches/*.patch"));
    project.write("old/a", "1\n");
    project.write("old/b", "1\n");
    project.rdrv("checkout it").succeeds();
    project.sh(&format!(
        "{GIT}; cd checkouts/it; echo 2 > b; git diff > ../../tried; git checkout -q b; echo 2 > a
        commit \"$(printf 'Change a\\n\\nThis did not help:\\n\\n'; cat ../../tried)\""
    ));
    project.rdrv("save-patches checkouts/it").succeeds();
    assert!(project.read("patches/0001-Change-a.patch").contains("\n> --- a/b\n"));
    project.realise("it");
    assert_eq!(project.sh("cat result/it/a result/it/b"), "2\n1\n");
}
