//! Where a hunk lands.

use super::RECIPE;
use crate::support::{Project, project};

/// `file` and the result have a word for each line; `hunks` has `|` for each line end.
#[track_caller]
fn gives(project: &Project, file: &str, hunks: &str, expected: &str) {
    write(project, file, hunks);
    project.realise("it");
    assert_eq!(project.read("result/it/f"), expected.replace(' ', "\n") + "\n");
}

#[track_caller]
fn refuses(project: &Project, file: &str, hunks: &str, reason: &[&str]) {
    write(project, file, hunks);
    project.rdrv("realise it").exits(1).says(&["`fix.patch` does not apply to `f`"]).says(reason);
}

fn write(project: &Project, file: &str, hunks: &str) {
    project.write("old/f", file.replace(' ', "\n") + "\n");
    project.write("fix.patch", format!("--- a/f\n+++ b/f\n{}\n", hunks.replace('|', "\n")));
}

#[test]
fn the_nearest_match_wins_and_the_later_of_two() {
    let project = project!(RECIPE);
    let hunk = "@@ -4,3 +4,3 @@| a|-b|+B| c";
    gives(&project, "0 a b c 0 0 0 a b c", hunk, "0 a B c 0 0 0 a b c");
    gives(&project, "0 a b c 0 a b c 0", hunk, "0 a b c 0 a B c 0");
    gives(&project, "0 a b c", "@@ -4000000000,3 +4000000000,3 @@| a|-b|+B| c", "0 a B c");
}

#[test]
fn a_hunk_from_either_end_of_a_file_stays_there() {
    let project = project!(RECIPE);
    let (append, prepend) = ("@@ -2,2 +2,3 @@| b| c|+end", "@@ -1,2 +1,3 @@|+top| a| b");
    gives(&project, "a b c b c", append, "a b c b c end");
    refuses(&project, "a b c end", append, &["hunk #1 (@@ -2,2 +2,3 @@)", "this change already"]);
    refuses(&project, "a b c d", append, &["at line 2", "ties it to the end of the file"]);
    refuses(&project, "top a b", prepend, &["this change already"]);
    refuses(&project, "0 a b", prepend, &["tied to the start of the file"]);
    gives(&project, "0 a b c", "@@ -1,3 +1,3 @@| a|-b|+B| c", "0 a B c");
}

#[test]
fn hunks_without_context_go_to_their_line() {
    let project = project!(RECIPE);
    gives(&project, "a b c", "@@ -1,0 +2 @@|+x", "a x b c");
    gives(&project, "a b c", "@@ -2,0 +3 @@|+x", "a b x c");
    gives(&project, "a b c b", "@@ -2 +1,0 @@|-b", "a c b");
    gives(&project, "a b", "@@ -0,0 +1 @@|+x", "x a b");
}

#[test]
fn hunks_may_be_out_of_order_or_share_context_but_not_both() {
    let project = project!(RECIPE);
    let file = "0 a b c d e f g h 0";
    let b = "@@ -2,3 +2,3 @@| a|-b|+B| c";
    let d = "@@ -4,3 +4,3 @@| c|-d|+D| e";
    let g = "@@ -7,3 +7,3 @@| f|-g|+G| h";
    gives(&project, file, &format!("{g}|{b}"), "0 a B c d e f G h 0");
    gives(&project, file, &format!("{b}|{d}"), "0 a B c D e f g h 0");
    refuses(&project, file, &format!("{g}|{b}|{d}"), &["hunk #3", "an earlier hunk"]);
}

#[test]
fn a_hunk_never_matches_what_another_wrote() {
    let project = project!(RECIPE);
    let hunks = "@@ -2,2 +2,5 @@| a|+x|+y|+z| b|@@ -5,3 +8,3 @@| x|-y|+Y| z";
    refuses(&project, "0 a b 0 0 0 0", hunks, &["hunk #2"]);
}

#[test]
fn a_blank_context_line_may_have_lost_its_space() {
    let project = project!(RECIPE);
    gives(&project, "0  b  0", "@@ -2,3 +2,3 @@||-b|+B|", "0  B  0");
}

#[test]
fn a_missing_final_newline_is_part_of_the_line() {
    let project = project!(RECIPE);
    let marker = "\\ No newline at end of file";
    let hunk = format!("@@ -1,2 +1,2 @@| a|-b|{marker}|+b|-- |2.47.3");
    refuses(&project, "a b", &hunk, &["hunk #1"]);
    project.write("old/f", "a\nb");
    project.realise("it");
    assert_eq!(project.read("result/it/f"), "a\nb\n");
    write(&project, "a b", &format!("@@ -1,2 +1,2 @@| a|-b|+b|{marker}|-- |2.47.3"));
    project.realise("it");
    assert_eq!(project.read("result/it/f"), "a\nb");
}
