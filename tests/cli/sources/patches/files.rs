//! Small random trees, and random edits to them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::random::Random;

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

/// The `~` keeps a CRLF line from equalling an LF line apart from its line end. rdrv applies an LF
/// patch to a CRLF file, which neither reference tool does.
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
    pub fn random(random: &mut Random) -> Self {
        let mut files = Self::default();
        for _ in 0..=random.below(4) {
            files.put(random.pick(&NAMES), random_node(random));
        }
        files
    }

    /// A random commit's result.
    pub fn edited(&self, random: &mut Random) -> Self {
        let mut new = self.clone();
        while new == *self || random.one_in(2) {
            let (name, other) = (new.some_name(random), random.pick(&NAMES).to_owned());
            let Some(mut node) = new.0.get(&name).cloned() else {
                new.put(&other, random_node(random));
                continue;
            };
            match (random.below(20), &mut node) {
                (0 | 1, _) => new.put(&other, random_node(random)),
                (2 | 3, _) => _ = new.0.remove(&name),
                (4 | 5, _) => {
                    new.0.remove(&name);
                    new.put(&other, node);
                }
                (6, _) => new.put(&other, node),
                (7, _) => {
                    let second = new.some_name(random);
                    let swapped = new.0.insert(second, node).unwrap();
                    new.put(&name, swapped);
                }
                (8, _) | (_, Node::Link(_) | Node::Folder) => new.put(&name, random_node(random)),
                (9, Node::File { is_executable, .. }) => {
                    *is_executable ^= true;
                    new.put(&name, node);
                }
                (_, Node::File { text, .. }) => {
                    (0..=random.below(4)).for_each(|_| edit_lines(text, random));
                    new.put(&name, node);
                }
            }
        }
        new
    }

    /// The tree after unrelated upstream changes, which mostly move and repeat lines.
    pub fn drifted(&self, random: &mut Random) -> Self {
        let mut new = self.clone();
        for node in new.0.values_mut() {
            if let Node::File { text, .. } = node {
                (0..random.below(3)).for_each(|_| move_lines(text, random));
            }
        }
        new
    }

    fn some_name(&self, random: &mut Random) -> String {
        self.0.keys().nth(random.below(self.0.len())).cloned().unwrap_or_default()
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

fn random_node(random: &mut Random) -> Node {
    let (count, period) = (random.pick(&[1, 3, 8, 20, 40, 60]), 2 + random.below(8));
    let mut lines = |line: &dyn Fn(usize, &mut Random) -> String| {
        String::from_iter((0..count).map(|number| line(number, random) + "\n"))
    };
    let texts = [
        lines(&|number, _| format!("line {period}.{number}")),
        lines(&|number, _| format!("again {}", number % period)),
        lines(&|_, random| random.pick(&["x", "x", "x", "y"]).to_owned()),
        lines(&|number, random| {
            if random.one_in(3) { random_line(random) } else { number.to_string() }
        }),
    ];
    let text = random.pick(&texts);
    let text = match random.below(24) {
        0 | 1 => return Node::Link(random.pick(&["c", "d", "../out", "/no/where"]).to_owned()),
        2 => String::new(),
        3 => format!("\0{text}"),
        // Large enough for git to write a delta.
        4 => String::from_iter((0..200).map(|_| format!("\0{}\n", random.below(1 << 20)))),
        5 | 6 => text.replace('\n', CRLF),
        7..10 => text.strip_suffix('\n').unwrap().to_owned(),
        _ => text,
    };
    Node::File { text, is_executable: random.one_in(8) }
}

fn random_line(random: &mut Random) -> String {
    match random.below(4) {
        0 => random.pick(&ODD_LINES).to_owned(),
        1 => "x".to_owned(),
        _ => format!("new {}", random.below(100)),
    }
}

/// A position from 0 to `count`, often at one end.
fn position(count: usize, random: &mut Random) -> usize {
    match random.below(8) {
        0 => 0,
        1 => count,
        _ => random.below(count + 1),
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

fn edit_lines(text: &mut String, random: &mut Random) {
    if random.one_in(20) && !text.contains('\r') {
        *text = text.strip_suffix('\n').map_or(format!("{text}\n"), str::to_owned);
        return;
    }
    with_lines(text, |lines| {
        let start = position(lines.len(), random);
        let end = lines.len().min(start + random.below(3));
        let added = Vec::from_iter((0..random.below(3)).map(|_| random_line(random)));
        lines.splice(start..end, added);
    });
}

fn move_lines(text: &mut String, random: &mut Random) {
    with_lines(text, |lines| {
        let start = position(lines.len(), random);
        let block = start..start + position(lines.len() - start, random);
        let added = match random.below(5) {
            0 | 1 => Vec::from_iter((0..=random.below(9)).map(|number| format!("moved {number}"))),
            2 | 3 => lines[block].to_vec(),
            _ => lines.drain(block).collect(),
        };
        let at = position(lines.len(), random);
        lines.splice(at..at, added);
    });
}
