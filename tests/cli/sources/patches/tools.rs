//! What `git apply` and GNU patch make of a patch.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use super::files::Files;
use crate::support::find_tool;

const GIT: &[&str] = &["git", "apply", "../patch"];
/// `--forward`, since it would otherwise undo a patch that is already in.
const GNU: &[&str] = &[
    "patch",
    "-p1",
    "--fuzz=0",
    "--forward",
    "--batch",
    "--no-backup-if-mismatch",
    "--input=../patch",
];

/// `None` is a refusal.
pub type Answer = Option<Files>;

/// With none of the user's configuration, and no repository around `folder`.
pub fn run(folder: &Path, program: &str, arguments: &[&str]) -> Output {
    let mut command = Command::new(find_tool(program).unwrap());
    command.args(arguments).current_dir(folder).stdin(Stdio::null()).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
    command.env("GIT_CEILING_DIRECTORIES", folder.parent().unwrap()).output().unwrap()
}

/// A mail without a diff, which the tools would refuse alone, stays with its neighbour.
pub fn mails(patch: &str) -> Vec<&str> {
    let has_diff = |text: &str| text.lines().any(|line| line.starts_with("diff --git "));
    let is_mail = |text: &str| text.lines().next().is_some_and(|it| it.ends_with(" 00:00:00 2001"));
    let starts = patch.match_indices("\nFrom ").map(|(at, _)| at + 1);
    let starts = Vec::from_iter(starts.filter(|&at| is_mail(&patch[at..])));
    let (mut mails, mut start) = (Vec::new(), 0);
    for at in starts {
        if has_diff(&patch[start..at]) && has_diff(&patch[at..]) {
            mails.push(&patch[start..at]);
            start = at;
        }
    }
    mails.push(&patch[start..]);
    mails
}

/// The answers of git and GNU patch, each given `parts` one after another.
pub fn answers(folder: &Path, source: &Files, parts: &[&str]) -> [Answer; 2] {
    [GIT, GNU].map(|tool| {
        let tree = folder.join("tree");
        source.write(&tree);
        let applies = |part: &&str| {
            fs::write(folder.join("patch"), part).unwrap();
            run(&tree, tool[0], &tool[1..]).status.success()
        };
        let answer = parts.iter().all(applies).then(|| Files::read(&tree));
        fs::remove_dir_all(&tree).unwrap();
        answer
    })
}
