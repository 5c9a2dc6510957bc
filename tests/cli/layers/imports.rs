//! Which file of a crate uses items of which other file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;

use super::syntax::{Module, Segments, read_modules};

pub struct Crate {
    modules: BTreeMap<Segments, Module>,
}

/// File `from` uses `item`, which file `to` defines.
pub struct Import<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub item: String,
    pub is_in_test: bool,
}

enum Resolved {
    Module(Segments),
    Item { module: Segments, name: String },
}

impl Crate {
    pub fn read(src: &Path) -> Self {
        Self { modules: read_modules(src) }
    }

    pub fn imports(&self) -> Vec<Import<'_>> {
        self.in_other_files(|module| &module.uses)
    }

    /// The `impl` blocks that are not in their type's file. Calls to their methods name no path, so
    /// they could hide a cycle.
    pub fn stray_impls(&self) -> Vec<Import<'_>> {
        self.in_other_files(|module| &module.inherent_impls)
    }

    /// Each set of files that use one another, as a line per import. Unit tests may use anything.
    pub fn cycles(&self) -> Vec<String> {
        let mut items = BTreeMap::<_, BTreeSet<_>>::new();
        for import in self.imports().into_iter().filter(|import| !import.is_in_test) {
            items.entry((import.from, import.to)).or_default().insert(import.item);
        }
        let (mut graph, mut nodes) = (DiGraph::<&str, ()>::new(), BTreeMap::new());
        for &(from, to) in items.keys() {
            let [from, to] =
                [from, to].map(|file| *nodes.entry(file).or_insert_with(|| graph.add_node(file)));
            graph.add_edge(from, to, ());
        }
        let cycles = kosaraju_scc(&graph).into_iter().filter(|files| files.len() > 1);
        let mut cycles = Vec::from_iter(cycles.map(|files| {
            let is_inside = |file: &str| files.contains(&nodes[file]);
            let inside = items.iter().filter(|((from, to), _)| is_inside(from) && is_inside(to));
            String::from_iter(inside.map(|((from, to), items)| {
                format!("{from} uses {to}: {}\n", Vec::from_iter(items.clone()).join(", "))
            }))
        }));
        cycles.sort();
        cycles
    }

    fn in_other_files(&self, paths_of: impl Fn(&Module) -> &Vec<Segments>) -> Vec<Import<'_>> {
        let mut imports = Vec::new();
        for (scope, user) in &self.modules {
            for path in paths_of(user) {
                if let Some(Resolved::Item { module, name }) = self.resolve(scope, path)
                    && let to = &self.modules[&module].file
                    && *to != user.file
                {
                    let is_in_test = user.is_test;
                    imports.push(Import { from: &user.file, to, item: name, is_in_test });
                }
            }
        }
        imports
    }

    /// What `path` means in module `scope`. `None` for variables and for items of other crates.
    fn resolve(&self, scope: &[String], path: &[String]) -> Option<Resolved> {
        let mut module = scope.to_vec();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => drop(module.pop()),
                _ => match self.look_up(&module, name, index + 1 == path.len()) {
                    Some(Resolved::Module(child)) => module = child,
                    // A macro defined it, so no keyword marks its definition.
                    None if index > 0 && !self.modules[&module].imports.contains_key(name) => {
                        return Some(Resolved::Item { module, name: name.clone() });
                    }
                    other => return other,
                },
            }
        }
        Some(Resolved::Module(module))
    }

    /// A module and a function may share a name. The last segment of a path means the function.
    fn look_up(&self, scope: &[String], name: &str, is_last: bool) -> Option<Resolved> {
        let (module, child) = (&self.modules[scope], [scope, &[name.to_owned()]].concat());
        let is_module = self.modules.contains_key(&child);
        if is_module && !is_last {
            return Some(Resolved::Module(child));
        }
        if module.definitions.contains(name) {
            return Some(Resolved::Item { module: scope.to_vec(), name: name.to_owned() });
        }
        match module.imports.get(name) {
            // `use anyhow::anyhow` starts at another crate, and must not be looked up again.
            Some(path) if path[0] == name && !(is_module && path.len() > 1) => None,
            Some(path) => self.resolve(scope, path),
            None if is_module => Some(Resolved::Module(child)),
            None => module.glob_imports.iter().find_map(|glob| {
                let source = self.glob_source(scope, glob)?;
                self.look_up(&source, name, is_last)
            }),
        }
    }

    fn glob_source(&self, scope: &[String], glob: &[String]) -> Option<Segments> {
        let is_ours = ["crate", "self", "super"].contains(&glob[0].as_str())
            || self.modules.contains_key(&[scope, &glob[..1]].concat());
        match is_ours.then(|| self.resolve(scope, glob))?? {
            Resolved::Module(source) => Some(source),
            Resolved::Item { .. } => None,
        }
    }
}
