//! Random cases: a patch that git or diff wrote, perhaps edited by hand, and a source for it.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use super::files::{Files, Node};
use super::tools::{self, mails};
use crate::support::random::Random;

const MESSAGES: [&str; 6] = [
    "Change it",
    "Change it\n\n--- before\n+++ after\n- one\n+ two",
    "Change it\n\nThis failed:\n\n@@ -1,2 +1,2 @@\n one\n-two\n+2",
    "Change it\n\n    --- a/c\n    +++ b/c\n    @@ -1 +1 @@\n    -one\n    +1",
    "Change it\n\n--- /dev/null\n+++ b/quoted\n@@ -0,0 +1 @@\n+from the message",
    "Change it\n\n> diff --git a/c b/c\n> deleted file mode 100644\n\nFrom here on it works.",
];

pub struct Case {
    pub number: usize,
    pub source: Files,
    pub patch: String,
    /// Whether rdrv gets the patch with Windows line ends. The tools get it as it was written.
    pub is_saved_on_windows: bool,
}

/// `folder` is for scratch.
pub fn cases(seed: &str, numbers: std::ops::Range<usize>, folder: &Path) -> Vec<Case> {
    let mut stream = String::new();
    let histories = Vec::from_iter(numbers.map(|number| {
        let mut random = Random::new(&format!("{seed}/{number}"));
        let mut versions = vec![Files::random(&mut random)];
        for _ in 0..random.pick(&[1, 1, 1, 2, 3]) {
            versions.push(versions.last().unwrap().edited(&mut random));
        }
        for files in &versions {
            let message = if random.one_in(5) { random.pick(&MESSAGES) } else { MESSAGES[0] };
            add_commit(&mut stream, number, message, files);
        }
        (number, random, versions)
    }));
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("stream"), stream).unwrap();
    let import = "git init -q --bare --template= . && git fast-import --quiet < stream";
    assert!(tools::run(folder, "sh", &["-c", import]).status.success());

    let case = |(number, mut random, versions): (usize, Random, Vec<Files>)| {
        let random = &mut random;
        let mut patch = write_patch(folder, number, &versions, random);
        (0..random.pick(&[0, 0, 0, 1, 1, 2])).for_each(|_| patch = edit_by_hand(&patch, random));
        let source = match random.below(10) {
            0..4 => versions[0].clone(),
            4..8 => versions[0].drifted(random),
            8 => versions[0].edited(random),
            // Upstream has taken the patch.
            _ => versions[1].clone(),
        };
        let has_cr = |it: &Node| matches!(it, Node::File { text, .. } if text.contains('\r'));
        let is_saved_on_windows =
            random.one_in(10) && !patch.contains('\r') && !source.0.values().any(has_cr);
        Case { number, source, patch, is_saved_on_windows }
    };
    histories.into_iter().map(case).collect()
}

/// For `git fast-import`.
fn add_commit(stream: &mut String, branch: usize, message: &str, files: &Files) {
    let head = format!("commit refs/heads/c{branch}\ncommitter rdrv <rdrv@example.org> 9999 +0000");
    writeln!(stream, "{head}\ndata {}\n{message}\ndeleteall", message.len()).unwrap();
    for (name, node) in &files.0 {
        let (mode, data) = match node {
            Node::File { text, is_executable: true } => ("100755", text),
            Node::File { text, .. } => ("100644", text),
            Node::Link(target) => ("120000", target),
            Node::Folder => continue,
        };
        writeln!(stream, "M {mode} inline {name:?}\ndata {}\n{data}", data.len()).unwrap();
    }
}

fn write_patch(folder: &Path, number: usize, versions: &[Files], random: &mut Random) -> String {
    let last = versions.len() - 1;
    let commit = |version: usize| format!("c{number}~{}", last - version);
    let context = random.pick(&["-U3", "-U3", "-U3", "-U3", "-U0", "-U1", "-U2", "-U6"]);
    let git = |command: &str, range: String, random: &mut Random| {
        let moves = random.pick(&["-M", "-M", "--no-renames", "-C --find-copies-harder", "-B -C"]);
        let line = format!("{command} {context} {moves} {range}");
        let output = tools::run(folder, "git", &Vec::from_iter(line.split(' ')));
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    if random.one_in(3) {
        let command =
            random.pick(&["format-patch --stdout", "format-patch --stdout --no-signature"]);
        return git(command, format!("{}..{}", commit(0), commit(last)), random);
    }
    // Several diffs in one file, as `cat` joins them.
    let mut patch = String::new();
    for version in 0..last {
        let range = format!("{}..{}", commit(version), commit(version + 1));
        patch += &if random.one_in(2) {
            git(random.pick(&["diff --binary", "diff --binary", "diff"]), range, random)
        } else {
            let folder = folder.join(format!("diff-{number}-{version}"));
            versions[version].write(&folder.join("old"));
            versions[version + 1].write(&folder.join("new"));
            let zone = random.pick(&["TZ=UTC0", "TZ=WEST+8", "TZ=EAST-5:45"]);
            let flags = random.pick(&["-rN", "-rN", "-rN", "-r"]);
            let line = [zone, "diff", "--no-dereference", flags, context, "old", "new"];
            String::from_utf8(tools::run(&folder, "env", &line).stdout).unwrap()
        };
    }
    // diff has nothing to say of modes and links.
    if patch.contains("\n@@ -") || patch.contains("diff --git") {
        patch
    } else {
        git("diff --binary", format!("{}..{}", commit(0), commit(1)), random)
    }
}

fn edit_by_hand(patch: &str, random: &mut Random) -> String {
    let each_line = |edit: &mut dyn FnMut(&str) -> String| {
        String::from_iter(patch.split_inclusive('\n').map(edit))
    };
    let is_label = |line: &str| ["--- old/", "+++ new/"].iter().any(|it| line.starts_with(it));
    match random.below(12) {
        0 => patch.repeat(2),
        1 => shuffled(mails(patch), 0, random),
        2 => shuffled(split_before(patch, "diff "), 0, random),
        3..6 => String::from_iter(split_before(patch, "diff ").into_iter().map(|file| {
            let (file, signature) =
                file.split_at(file.find("\n-- \n2.").map_or(file.len(), |at| at + 1));
            shuffled(split_before(file, "@@ -"), 1, random) + signature
        })),
        6 | 7 => each_line(&mut |line| renumbered(line, random).unwrap_or(line.to_owned())),
        8 => each_line(&mut |line| if line == " \n" { "\n" } else { line }.to_owned()),
        9 => each_line(&mut |line| line.replace('\t', if is_label(line) { "  " } else { "\t" })),
        10 => {
            let (side, suffix) =
                (random.pick(&["--- ", "+++ "]), random.pick(&[".orig\t", ".in\t"]));
            each_line(&mut |line| {
                line.replace(
                    '\t',
                    if is_label(line) && line.starts_with(side) { suffix } else { "\t" },
                )
            })
        }
        _ => each_line(&mut |line| match line.split_once('\t') {
            Some((name, _)) if is_label(line) => format!("{name}\n"),
            _ => line.replace(" 100644\n", " 100664\n"),
        }),
    }
}

/// Swaps, repeats or drops a piece, but none of the first `fixed`.
fn shuffled(mut pieces: Vec<&str>, fixed: usize, random: &mut Random) -> String {
    let count = pieces.len().saturating_sub(fixed);
    let (one, other) = (fixed + random.below(count), fixed + random.below(count));
    match random.below(4) {
        0 if count > 0 => pieces.insert(one, pieces[other]),
        1 if count > 1 => _ = pieces.remove(one),
        _ if count > 1 => pieces.swap(one, other),
        _ => {}
    }
    pieces.concat()
}

fn split_before<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    let starts = text.match_indices(&format!("\n{start}")).map(|(at, _)| at + 1).collect();
    let bounds = [vec![0], starts, vec![text.len()]].concat();
    bounds.windows(2).map(|pair| &text[pair[0]..pair[1]]).collect()
}

/// An `@@` line with stale line numbers.
fn renumbered(line: &str, random: &mut Random) -> Option<String> {
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let mut moved = |text: &str| {
        let (start, rest) = text.split_at(text.find([',', ' ']).unwrap_or(text.len()));
        let start: usize = start.parse().unwrap();
        let by = if start == 0 { 0 } else { random.pick(&[0, 0, -7, -1, 2, 10]) };
        format!("{}{rest}", start.saturating_add_signed(by).max(start.min(1)))
    };
    Some(format!("@@ -{} +{}", moved(old), moved(rest)))
}
