//! Small random trees, and random edits to them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::dice::Dice;

const NAMES: [&str; 13] = [
    "a",
    "a.in",
    "b.c",
    "c",
    "d",
    "d/x",
    "d/y",
    "d/e",
    "d/e/z",
    "two words",
    "d/ä ö",
    "t\tab",
    "q\"t",
];
/// Lines that look like a patch's own, or that are easily lost.
const ODD_LINES: [&str; 9] =
    ["", "", "", "- ", "-- a/c", "++ b/c", "@@ -1 +1 @@", "\\ x", "\tindented"];

/// With a mark, so that no line of an LF file equals one of a CRLF file but for its end. rdrv takes
/// an LF patch for a CRLF file, and neither tool does.
const CRLF: &str = "~\r\n";

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    File {
        text: String,
        is_executable: bool,
    },
    Link(String),
    /// Only in trees that were read from the disk.
    Folder,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files(pub BTreeMap<String, Node>);

impl Files {
    pub fn random(dice: &mut Dice) -> Self {
        let mut files = Self::default();
        for _ in 0..=dice.below(4) {
            files.put(dice.pick(&NAMES), random_node(dice));
        }
        files
    }

    /// What a commit does.
    pub fn edited(&self, dice: &mut Dice) -> Self {
        let mut new = self.clone();
        while new == *self || dice.one_in(2) {
            let (name, other) = (new.some_name(dice), dice.pick(&NAMES).to_owned());
            let Some(mut node) = new.0.get(&name).cloned() else {
                new.put(&other, random_node(dice));
                continue;
            };
            match (dice.below(20), &mut node) {
                (0 | 1, _) => new.put(&other, random_node(dice)),
                (2 | 3, _) => _ = new.0.remove(&name),
                (4 | 5, _) => {
                    new.0.remove(&name);
                    new.put(&other, node);
                }
                (6, _) => new.put(&other, node),
                (7, _) => {
                    let second = new.some_name(dice);
                    let swapped = new.0.insert(second, node).unwrap();
                    new.put(&name, swapped);
                }
                (8, _) | (_, Node::Link(_) | Node::Folder) => new.put(&name, random_node(dice)),
                (9, Node::File { is_executable, .. }) => {
                    *is_executable ^= true;
                    new.put(&name, node);
                }
                (_, Node::File { text, .. }) => {
                    (0..=dice.below(4)).for_each(|_| edit_lines(text, dice));
                    new.put(&name, node);
                }
            }
        }
        new
    }

    /// What upstream does meanwhile: mostly it moves and repeats lines.
    pub fn drifted(&self, dice: &mut Dice) -> Self {
        let mut new = self.clone();
        for node in new.0.values_mut() {
            if let Node::File { text, .. } = node {
                (0..dice.below(3)).for_each(|_| move_lines(text, dice));
            }
        }
        new
    }

    fn some_name(&self, dice: &mut Dice) -> String {
        self.0.keys().nth(dice.below(self.0.len())).cloned().unwrap_or_default()
    }

    /// Takes the place of whatever lies above or below `name`.
    fn put(&mut self, name: &str, node: Node) {
        let is_in = |inner: &str, outer: &str| inner.starts_with(&format!("{outer}/"));
        self.0.retain(|other, _| !is_in(other, name) && !is_in(name, other));
        self.0.insert(name.to_owned(), node);
    }

    pub fn write(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        for (name, node) in &self.0 {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            match node {
                Node::File { text, is_executable } => {
                    fs::write(&path, text).unwrap();
                    let mode = if *is_executable { 0o755 } else { 0o644 };
                    fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
                }
                Node::Link(target) => symlink(target, &path).unwrap(),
                Node::Folder => fs::create_dir_all(&path).unwrap(),
            }
        }
    }

    pub fn read(folder: &Path) -> Self {
        let mut files = Self::default();
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
            let metadata = entry.metadata().unwrap();
            let node = if metadata.is_symlink() {
                Node::Link(path.read_link().unwrap().to_str().unwrap().to_owned())
            } else if metadata.is_dir() {
                let inside = Self::read(&path).0.into_iter();
                files.0.extend(inside.map(|(inner, node)| (format!("{name}/{inner}"), node)));
                Node::Folder
            } else {
                let is_executable = metadata.permissions().mode() & 0o100 != 0;
                Node::File { text: fs::read_to_string(&path).unwrap(), is_executable }
            };
            files.0.insert(name, node);
        }
        files
    }
}

fn random_node(dice: &mut Dice) -> Node {
    let (count, period) = (dice.pick(&[1, 3, 8, 20, 40, 60]), 2 + dice.below(8));
    let mut lines = |line: &dyn Fn(usize, &mut Dice) -> String| {
        String::from_iter((0..count).map(|number| line(number, dice) + "\n"))
    };
    let texts = [
        lines(&|number, _| format!("line {period}.{number}")),
        lines(&|number, _| format!("again {}", number % period)),
        lines(&|_, dice| dice.pick(&["x", "x", "x", "y"]).to_owned()),
        lines(&|number, dice| if dice.one_in(3) { random_line(dice) } else { number.to_string() }),
    ];
    let text = dice.pick(&texts);
    let text = match dice.below(24) {
        0 | 1 => return Node::Link(dice.pick(&["c", "d", "../out", "/no/where"]).to_owned()),
        2 => String::new(),
        3 => format!("\0{text}"),
        // Large enough for git to write a delta.
        4 => String::from_iter((0..200).map(|_| format!("\0{}\n", dice.below(1 << 20)))),
        5 | 6 => text.replace('\n', CRLF),
        7..10 => text.strip_suffix('\n').unwrap().to_owned(),
        _ => text,
    };
    Node::File { text, is_executable: dice.one_in(8) }
}

fn random_line(dice: &mut Dice) -> String {
    match dice.below(4) {
        0 => dice.pick(&ODD_LINES).to_owned(),
        1 => "x".to_owned(),
        _ => format!("new {}", dice.below(100)),
    }
}

/// A position from 0 to `count`, often at one end.
fn position(count: usize, dice: &mut Dice) -> usize {
    match dice.below(8) {
        0 => 0,
        1 => count,
        _ => dice.below(count + 1),
    }
}

/// Edits the lines without their ends, so that a file keeps its kind of line end.
fn with_lines(text: &mut String, edit: impl FnOnce(&mut Vec<String>)) {
    let end = if text.contains('\r') { CRLF } else { "\n" };
    let is_open = !text.is_empty() && !text.ends_with('\n');
    let mut lines = Vec::from_iter(text.split_terminator(end).map(str::to_owned));
    edit(&mut lines);
    *text = lines.join(end) + if is_open || lines.is_empty() { "" } else { end };
}

fn edit_lines(text: &mut String, dice: &mut Dice) {
    if dice.one_in(20) && !text.contains('\r') {
        *text = text.strip_suffix('\n').map_or(format!("{text}\n"), str::to_owned);
        return;
    }
    with_lines(text, |lines| {
        let start = position(lines.len(), dice);
        let end = lines.len().min(start + dice.below(3));
        let added = Vec::from_iter((0..dice.below(3)).map(|_| random_line(dice)));
        lines.splice(start..end, added);
    });
}

fn move_lines(text: &mut String, dice: &mut Dice) {
    with_lines(text, |lines| {
        let start = position(lines.len(), dice);
        let block = start..start + position(lines.len() - start, dice);
        let added = match dice.below(5) {
            0 | 1 => Vec::from_iter((0..=dice.below(9)).map(|number| format!("moved {number}"))),
            2 | 3 => lines[block].to_vec(),
            _ => lines.drain(block).collect(),
        };
        let at = position(lines.len(), dice);
        lines.splice(at..at, added);
    });
}
