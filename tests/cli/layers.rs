//! Each folder of `src/` uses only those that `docs/architecture.md` lists below it.

use std::collections::BTreeMap;
use std::path::Path;

use crate::support::sh;

#[test]
fn each_folder_uses_only_those_below_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("| Folder")).skip(2);
    let mut rows = BTreeMap::new();
    for (row, line) in table.take_while(|line| line.starts_with('|')).enumerate() {
        let folders = line.split('|').nth(1).unwrap().split(',');
        rows.extend(folders.map(|folder| (folder.trim_matches([' ', '`', '/']), row)));
    }
    let folders = sh(root, "find src -mindepth 1 -maxdepth 1 -type d -printf '%f\\n' | sort");
    assert_eq!(Vec::from_iter(folders.lines()), Vec::from_iter(rows.keys().copied()));

    let paths = regex::Regex::new(r"\bcrate::(\w+|\{[^}]*\})").unwrap();
    let mut upward = Vec::new();
    for file in sh(root, "find src -mindepth 2 -name '*.rs'").lines() {
        let own = file.split('/').nth(1).unwrap();
        for found in paths.captures_iter(&std::fs::read_to_string(root.join(file)).unwrap()) {
            let names = found[1].split(|it: char| !it.is_alphanumeric() && it != '_');
            let is_above =
                |name: &&str| *name != own && rows.get(name).is_some_and(|row| *row <= rows[own]);
            upward.extend(names.filter(is_above).map(|name| format!("{file} uses {name}")));
        }
    }
    assert_eq!(upward, [""; 0]);
}
