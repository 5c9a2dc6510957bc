//! A commit as the text of a patch.

use super::CheckoutError;
use super::git::Git;
use crate::model::TreePath;

const DIFF_START: &str = "diff --git ";
const DIFF_SYNTAX: [&str; 4] = [DIFF_START, "--- ", "+++ ", "@@ -"];

/// Its paths start in `within`.
pub fn of_commit(git: Git<'_>, commit: &str, within: &TreePath) -> Result<Vec<u8>, CheckoutError> {
    let relative = format!("--relative={within}/");
    let mut arguments =
        vec!["format-patch", "-1", "--stdout", "--zero-commit", "--no-signature", "--no-stat"];
    arguments.push(commit);
    arguments.extend((!within.is_root()).then_some(relative.as_str()));
    let mail = git.run(&arguments)?;
    let body = git.text(&["log", "-1", "--format=%b", commit])?;
    Ok(with_diffs_quoted(&mail, body.lines().filter(|it| it.starts_with(DIFF_START)).count()))
}

/// A diff in a commit's message would be applied with the commit's own, so its headers get `> `.
/// The commit's own diff starts after `in_message` lines of `diff --git`.
fn with_diffs_quoted(mail: &[u8], in_message: usize) -> Vec<u8> {
    let (mut quoted, mut is_in_body, mut diffs) = (Vec::new(), false, 0);
    for line in mail.split_inclusive(|&byte| byte == b'\n') {
        is_in_body |= line == b"\n";
        diffs += usize::from(line.starts_with(DIFF_START.as_bytes()));
        let text = line.trim_ascii_start();
        let is_syntax = DIFF_SYNTAX.iter().any(|start| text.starts_with(start.as_bytes()));
        if is_in_body && diffs <= in_message && is_syntax {
            quoted.extend(b"> ");
        }
        quoted.extend(line);
    }
    quoted
}
