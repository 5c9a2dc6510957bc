//! The structure of `src/`: folders form the layers of `docs/architecture.md`, and files form no
//! cycle. Paths are relative to the package's root, where cargo runs tests.

mod imports;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use self::imports::Crate;
use crate::support::{Project, sh};

/// The row of each folder in the table of a page. Higher layers come first.
fn layers(page: &str) -> BTreeMap<&str, usize> {
    let table = page.lines().skip_while(|line| !line.starts_with("| Folder")).skip(2);
    let mut rows = BTreeMap::new();
    for (row, line) in table.take_while(|line| line.starts_with('|')).enumerate() {
        let folders = line.split('|').nth(1).unwrap().split(',');
        rows.extend(folders.map(|folder| (folder.trim_matches([' ', '`', '/']), row)));
    }
    rows
}

/// The uses of a folder that is above the user's folder, or beside it.
fn upward_imports(code: &Crate, layers: &BTreeMap<&str, usize>) -> Vec<String> {
    let upward = code.imports().into_iter().filter_map(|import| {
        let (from, to) = (import.from.split_once('/')?.0, import.to.split_once('/')?.0);
        (from != to && layers[to] <= layers[from])
            .then(|| format!("{} uses {}", import.from, import.to))
    });
    Vec::from_iter(BTreeSet::from_iter(upward))
}

fn stray_impls(code: &Crate) -> Vec<String> {
    let strays = code.stray_impls().into_iter().filter(|stray| !stray.is_in_test);
    strays.map(|stray| format!("{} extends {} of {}", stray.from, stray.item, stray.to)).collect()
}

#[test]
fn each_folder_uses_only_those_below_it() {
    let page = std::fs::read_to_string("docs/architecture.md").unwrap();
    let layers = layers(&page);
    let folders = sh(Path::new("src"), "find . -mindepth 1 -maxdepth 1 -type d -printf '%f\\n'");
    assert_eq!(BTreeSet::from_iter(folders.lines()), layers.keys().copied().collect());
    assert_eq!(upward_imports(&Crate::read(Path::new("src")), &layers), [""; 0]);
}

#[test]
fn no_files_use_each_other() {
    let cycles = Crate::read(Path::new("src")).cycles();
    assert!(cycles.is_empty(), "these files form cycles:\n\n{}", cycles.join("\n"));
}

#[test]
fn a_types_methods_are_in_its_own_file() {
    let strays = stray_impls(&Crate::read(Path::new("src")));
    assert!(strays.is_empty(), "\n{}", strays.join("\n"));
}

/// A crate with no cycle, although `low/mod.rs` re-exports from files that import through it.
/// Each of `additions` is appended to a file.
fn sample_crate(additions: &[(&str, &str)]) -> Crate {
    let files = [
        ("main.rs", "mod high; mod low; fn main() { high::run() }"),
        ("high.rs", "use crate::low::{self, deep::{Leaf as Renamed}}; pub fn run() { low::b(); }"),
        ("low/mod.rs", "mod a; mod b; pub mod deep; pub use self::a::A; pub(crate) use b::b;"),
        ("low/a.rs", "use super::deep::Leaf; pub struct A(Leaf); impl A { fn new() {} }"),
        ("low/b.rs", "use anyhow::anyhow; use super::A; pub fn b() -> A { anyhow!() }"),
        ("low/deep/mod.rs", "mod leaf; pub use leaf::*;"),
        ("low/deep/leaf.rs", "pub struct Leaf;"),
    ];
    let folder = Project::empty();
    for (file, code) in files {
        let added = additions.iter().filter(|(to, _)| *to == file).map(|(_, code)| *code);
        folder.write(file, format!("{code}\n{}", String::from_iter(added)));
    }
    Crate::read(&folder.root)
}

#[test]
fn a_cycle_is_found_however_the_import_is_written() {
    assert_eq!(sample_crate(&[]).cycles(), [""; 0]);
    let expected = "low/a.rs uses low/deep/leaf.rs: Leaf\n\
        low/b.rs uses low/a.rs: A\n\
        low/deep/leaf.rs uses low/b.rs: b\n";
    for code in [
        "use crate::low::b::b;",
        "use crate::{low::{b as other}};",
        "use super::super::b;",
        "use crate::low::{self as parent}; fn f() { parent::b(); }",
        "use crate::low::*; fn f() { b(); }",
        "fn f() { format!(\"{}\", crate::low::b()); }",
        "mod inline { fn f() { use super::super::super::b; } }",
    ] {
        assert_eq!(sample_crate(&[("low/deep/leaf.rs", code)]).cycles(), [expected], "{code}");
    }
}

#[test]
fn items_of_a_mod_file_count_towards_a_cycle() {
    let additions = [("low/mod.rs", "pub struct Own(A);"), ("low/a.rs", "use super::Own;")];
    let expected = "low/a.rs uses low/mod.rs: Own\nlow/mod.rs uses low/a.rs: A\n";
    assert_eq!(sample_crate(&additions).cycles(), [expected]);
}

#[test]
fn comments_strings_fields_and_unit_tests_make_no_cycle() {
    for code in [
        "/// See [`crate::low::A`].\nconst TEXT: &str = \"crate::low::A\";",
        "use crate::low::*; fn f(it: Other) { it.b(); Other { b: 1 }; }",
        "#[cfg(test)] mod tests { use crate::low::A; }",
    ] {
        assert_eq!(sample_crate(&[("low/deep/leaf.rs", code)]).cycles(), [""; 0], "{code}");
    }
}

#[test]
fn methods_outside_their_types_file_are_found() {
    let allowed = "impl<T> From<T> for A {} fn f(it: impl Into<A>) -> impl Sized {}";
    assert_eq!(stray_impls(&sample_crate(&[("low/b.rs", allowed)])), [""; 0]);
    let code = sample_crate(&[("low/b.rs", "#[must_use] impl<'a, T: Into<u8>> A<'a, T> {}")]);
    assert_eq!(stray_impls(&code), ["low/b.rs extends A of low/a.rs"]);
}

#[test]
fn a_use_of_a_higher_folder_is_found() {
    let folder = Project::empty();
    folder.write("main.rs", "mod high; mod low;");
    folder.write("high/mod.rs", "use crate::low::Low; pub struct High;");
    folder.write("low/mod.rs", "pub struct Low(super::high::High);");
    let layers = layers("| Folder |\n|---|\n| `high/` |\n| `low/` |\n");
    let upward = upward_imports(&Crate::read(&folder.root), &layers);
    assert_eq!(upward, ["low/mod.rs uses high/mod.rs"]);
}
