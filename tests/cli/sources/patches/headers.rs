//! Which file a header means, and what is no header at all.

use super::RECIPE;
use crate::support::{Project, project};

const HUNK: &str = "@@ -1 +1 @@\n-old\n+new\n";
const MAIL: &str = "From 0000000000000000000000000000000000000000 Mon Sep 17 00:00:00 2001
From: rdrv <rdrv@example.org>
Subject: [PATCH] Change it

";

/// The files that say `new`, of a source whose files all say `old`.
#[track_caller]
fn edited(project: &Project, patch: &str) -> String {
    for name in ["f", "f.in", "g", "sub/f", "two words", "tä\tb"] {
        project.write(&format!("old/{name}"), "old\n");
    }
    project.write("fix.patch", patch);
    project.realise("it");
    project.sh("cd result/it; grep -rl new . | cut -c 3- | sort | paste -sd,").trim_end().to_owned()
}

#[test]
fn the_names_in_a_plain_header_pick_one_file() {
    let project = project!(RECIPE);
    for (old, new, file) in [
        ("a/f", "b/f.in", "f"),
        ("a/f.orig", "b/f", "f"),
        ("a/g", "b/absent", "g"),
        ("a/f", "b/g", "g"),
        ("../../pristine/f", "./f", "f"),
        ("f.orig", "f", "f"),
        ("a//sub/./f", "b//sub/./f", "sub/f"),
        ("a/two words", "b/two words", "two words"),
        ("a/two words\t(revision 1)", "b/two words\t(working copy)", "two words"),
        ("a/g  2020-01-02 03:04:05 +0100", "b/g  2020-01-02 03:04:06 +0100", "g"),
        (r#""a/t\303\244\tb""#, r#""b/t\303\244\tb""#, "tä\tb"),
        ("a/g\t1970-01-01 00:00:00 +0000", "b/g\t1970-01-01 00:00:00 +0000", "g"),
    ] {
        assert_eq!(edited(&project, &format!("--- {old}\n+++ {new}\n{HUNK}")), file, "{old} {new}");
    }
}

#[test]
fn the_epoch_in_any_zone_marks_a_file_that_is_not_there() {
    let project = project!(RECIPE);
    project.write("old/d/f", "old\n");
    let now = "2020-01-02 03:04:05.000000000 +0000";
    for (date, left) in [
        ("1970-01-01 05:45:00.000000000 +0545", &[][..]),
        ("1969-12-31 16:00:00.000000000 -0800", &[]),
        ("Thu Jan  1 00:00:00 1970", &[]),
        (now, &["d", "d/f"]),
    ] {
        let patch = format!("--- a/d/f\t{now}\n+++ b/d/f\t{date}\n@@ -1 +0,0 @@\n-old\n");
        project.write("fix.patch", patch);
        project.realise("it");
        assert_eq!(project.listing("result/it"), left, "{date}");
    }
    let epoch = "1969-12-31 19:00:00.000000000 -0500";
    let patch = format!("--- a/d/f\t{epoch}\n+++ b/d/f\t{now}\n@@ -0,0 +1 @@\n+old\n");
    project.write("fix.patch", patch);
    project.rdrv("realise it").exits(1).says(&["creates `d/f`, which exists"]);
}

#[test]
fn git_and_plain_diffs_mix_and_prose_is_skipped() {
    let project = project!(RECIPE);
    let git = format!("diff --git a/f b/f\nindex 1..2 100664\n--- a/f\n+++ b/f\n{HUNK}");
    let plain = format!("--- a/g\n+++ b/g\n{HUNK}");
    assert_eq!(edited(&project, &format!("{git}Only in a: x\n{plain}")), "f,g");
    let indented = String::from_iter(plain.lines().map(|line| format!("    {line}\n")));
    for message in [&indented, HUNK, "--- one\n+++ two\n", "diff --git is its first line\n"] {
        assert_eq!(edited(&project, &format!("{MAIL}{message}\n---\n{git}")), "f", "{message}");
    }
    assert_eq!(edited(&project, &format!("{MAIL}{plain}\n---\n{git}")), "f,g");
}

#[test]
fn a_damaged_patch_is_refused_before_anything_is_built() {
    let project = project!(RECIPE);
    project.write("old/f", "old\n");
    let (plain, git) = ("--- a/f\n+++ b/f\n", "diff --git a/f b/f\n");
    for (patch, problem) in [
        (format!("{plain}@@ -1,3 +1,3 @@\n-old\n+new\n"), "in `f`, line 6: hunk #1 (@@ -1,3 +1,3"),
        (format!("{plain}@@ -1 +1 @@\n-old\n-old\n+new\n"), "other lines than its counts say"),
        (format!("{plain}@@ -1,99999999999999999999 +1 @@\n"), "broken `@@` line"),
        (format!("{plain}{HUNK}\n{HUNK}"), "line 7: this hunk belongs to no file"),
        (format!("{git}index 1..2 100644\n"), "no hunk follows"),
        (format!("{git}old mode 100644\nnew mode rwx\n"), "a mode that git does not write"),
        (format!("{git}rename from f\n"), "only one of the two names"),
        (format!("{git}index 1..2\nBinary files a/f and b/f differ\n"), "git diff --binary"),
        (format!("diff --git f f\n--- f\n+++ f\n{HUNK}"), "leading folder"),
        (format!("{plain}{HUNK}*** a/g\n--- b/g\n***************\n*** 1 ****\n"), "context diff"),
        (String::new(), "changes no file"),
    ] {
        project.write("fix.patch", patch);
        project.rdrv("realise it").exits(2).says(&["`fix.patch` is not a unified diff", problem]);
    }
}

#[test]
fn a_file_that_diff_has_only_named_is_reported() {
    let project = project!(RECIPE);
    project.write("old/f", "old\n");
    for line in ["Only in b: new.c", "Binary files a/logo and b/logo differ"] {
        project.write("fix.patch", format!("--- a/f\n+++ b/f\n{HUNK}{line}\n"));
        project.realise("it").warns(1).says(&["`fix.patch`", line]);
    }
}
