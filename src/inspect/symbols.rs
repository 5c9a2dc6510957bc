//! Finding the symbols that nothing in a process would define.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use rayon::prelude::*;

use super::Finding;
use super::components::Part;
use super::loader::{Load, Loader};
use super::needs::Needs;
use super::python::{is_extension, package_of};
use super::scan::Scanned;
use crate::gpu::{self, Import, Symbols};
use crate::model::{Cancelled, Task, TreePath};
use crate::runtime::Memo;

const MOST_SHOWN: usize = 3;

type Scope = Vec<Arc<Scanned>>;

/// A symbol that `file` needs, by its place among that file's imports.
struct Missing {
    file: Arc<Scanned>,
    symbols: Arc<Symbols>,
    index: usize,
}

/// How one file's imports were resolved last. Most files get the same libraries in every process.
struct Resolution {
    providers: HashSet<TreePath>,
    unresolved: Vec<usize>,
}

struct Resolver<'a> {
    loader: &'a Loader<'a>,
    loads: &'a [Load],
    owners: HashMap<&'a TreePath, &'a Part>,
    /// `None` for a file whose symbols cannot be read.
    tables: Memo<TreePath, Option<Arc<Symbols>>>,
}

/// Judges the files of components, and Python's extensions. A process that lacks a library is left
/// to `needs`, since that library may have had the symbol.
pub fn check(
    loader: &Loader<'_>,
    loads: &[Load],
    parts: &[Part],
    needs: &mut Needs,
    task: &dyn Task,
) -> Result<(), Cancelled> {
    let owners = parts.iter().flat_map(|part| part.files.iter().map(move |it| (&it.path, part)));
    let resolver = Resolver { loader, loads, owners: owners.collect(), tables: Memo::default() };
    let is_judged = |load: &&Load| {
        let first = &load.files[0].path;
        loader.has_system
            && load.unmet.is_empty()
            && (resolver.owners.contains_key(first) || is_extension(first))
    };
    let judged = Vec::from_iter(loads.iter().filter(is_judged));
    let files: BTreeMap<_, _> =
        judged.iter().flat_map(|it| &it.files).map(|it| (&it.path, it)).collect();
    files
        .par_iter()
        .filter(|_| task.check_cancelled().is_ok())
        .for_each(|(_, it)| drop(resolver.table(it)));

    let mut resolutions = HashMap::new();
    for load in judged {
        task.check_cancelled()?;
        let owner = resolver.owners.get(&load.files[0].path);
        let missing = resolver.missing_in(load, &mut resolutions);
        for of_file in missing.chunk_by(|a, b| a.file.path == b.file.path) {
            let finding = Finding {
                component: owner.map(|it| it.name.clone()),
                ..loader.scan.finding(&of_file[0].file.path, describe(of_file))
            };
            let is_fault = owner.is_some() && !resolver.may_lack_opener(&load.files[0], of_file);
            if is_fault { &mut needs.faults } else { &mut needs.warnings }.insert(finding);
        }
    }
    Ok(())
}

impl Resolver<'_> {
    fn table(&self, file: &Scanned) -> Option<Arc<Symbols>> {
        let read = || Symbols::read(&mut self.loader.scan.all().open(&file.path).ok()?).ok();
        self.tables.get(file.path.clone(), || Ok::<_, Infallible>(read().map(Arc::new))).ok()?
    }

    fn missing_in(
        &self,
        load: &Load,
        resolutions: &mut HashMap<TreePath, Resolution>,
    ) -> Vec<Missing> {
        let tables = load.files.iter().map(|it| Some((it, self.table(it)?)));
        let Some(tables) = tables.collect::<Option<Vec<_>>>() else { return Vec::new() };
        let present: HashSet<_> = load.files.iter().map(|it| &it.path).collect();
        let mut missing = Vec::new();
        for (file, symbols) in &tables {
            let known = resolutions.remove(&file.path);
            let known = known.filter(|it| it.providers.iter().all(|it| present.contains(it)));
            let resolution = known.unwrap_or_else(|| resolve(symbols, &tables));
            missing.extend(resolution.unresolved.iter().map(|&index| Missing {
                file: Arc::clone(file),
                symbols: Arc::clone(symbols),
                index,
            }));
            resolutions.insert(file.path.clone(), resolution);
        }
        self.drop_defined(&mut missing, &load.files);
        self.drop_inherited(&mut missing, &load.files[0]);
        missing
    }

    /// Drops what the process has before it loads `file`.
    fn drop_inherited(&self, missing: &mut Vec<Missing>, file: &Arc<Scanned>) {
        if missing.is_empty() || file.host().is_some_and(|it| it.is_program) {
            return;
        }
        self.drop_defined(missing, &Vec::from_iter(self.loader.c_library(file)));
        match self.loader.interpreter_of(file) {
            Some(python) => self.drop_defined(missing, &python.files),
            None => {
                missing.retain(|it| !it.import().name.trim_start_matches('_').starts_with("Py"))
            }
        }
        for load in self.global_libraries(file) {
            self.drop_defined(missing, &load.files);
        }
        for opener in self.loads.iter().filter(|it| it.files[0].path != file.path) {
            if missing.is_empty() {
                break;
            }
            let scope = self.scope_from(opener, file, missing);
            self.drop_defined(missing, &scope);
        }
    }

    /// PyTorch's way to load libraries for all extensions, before any of them.
    fn global_libraries(&self, file: &Scanned) -> impl Iterator<Item = &Load> {
        let packages = package_of(&file.path).map(|it| it.parent());
        self.loads.iter().filter(move |load| {
            let first = &load.files[0].path;
            first.name().ends_with(b"_global_deps.so")
                && packages.as_ref().is_some_and(|it| first.starts_with(it))
        })
    }

    /// What `opener` has in its process if it loads `file`, and else nothing.
    fn scope_from(&self, opener: &Load, file: &Scanned, missing: &[Missing]) -> Scope {
        let (first, owner) = (&opener.files[0], self.owners.get(&file.path));
        if opener.files.iter().any(|it| it.path == file.path) {
            return opener.files.clone();
        }
        let defines_some = |file: &Arc<Scanned>| {
            self.table(file)
                .is_some_and(|table| missing.iter().any(|it| table.defines(it.import())))
        };
        if defines_some(first) && self.is_unknown_plug_in(file) {
            return opener.files.clone();
        }
        let is_related = owner.is_some()
            && self.owners.get(&first.path).map(|it| &it.name) == owner.map(|it| &it.name);
        let may_open = is_related || !is_extension(&file.path) && defines_some(first);
        if !may_open || !self.names(first, file) {
            return Scope::new();
        }
        // As ONNX Runtime opens its `providers_shared` before a provider.
        let others = self.loads.iter().filter(|load| {
            let other = &load.files[0];
            other.path.parent() == file.path.parent()
                && defines_some(other)
                && self.names(first, other)
        });
        others.chain([opener]).flat_map(|it| it.files.clone()).collect()
    }

    /// A library that only `dlopen` can reach, of software that rdrv does not know. Its opener may
    /// list a folder or compute the name, as UCX does, and so could be any file.
    fn is_unknown_plug_in(&self, file: &Scanned) -> bool {
        self.owners.get(&file.path).is_some_and(|it| !it.is_known)
            && file.host().is_some_and(|it| !it.is_program)
            && package_of(&file.path).is_none()
            && !is_extension(&file.path)
            && !self.loader.finds_by_name(file)
    }

    /// A distribution may ship a plug-in and its program in two packages. A symbol with a version
    /// is a library's, and not that program's.
    fn may_lack_opener(&self, file: &Scanned, missing: &[Missing]) -> bool {
        file.path.as_bytes().starts_with(b"usr/lib")
            && missing.iter().all(|it| it.import().version.is_none())
            && self.is_unknown_plug_in(file)
    }

    /// Whether `opener` holds the name of `library`, as it must to open it.
    fn names(&self, opener: &Scanned, library: &Scanned) -> bool {
        let name = library.name();
        let stem = name.split(".so").next().unwrap_or(&name);
        let stem = stem.strip_prefix("lib").unwrap_or(stem);
        let file = self.loader.scan.all().open(&opener.path).ok();
        let mentions = |(mut file, host)| gpu::mentions(&mut file, host, stem).unwrap_or(true);
        file.zip(opener.host()).is_some_and(mentions)
    }

    /// A file that cannot be read may define anything.
    fn drop_defined(&self, missing: &mut Vec<Missing>, scope: &[Arc<Scanned>]) {
        for file in scope {
            if !missing.is_empty() {
                let table = self.table(file);
                missing
                    .retain(|it| table.as_ref().is_some_and(|table| !table.defines(it.import())));
            }
        }
    }
}

impl Missing {
    fn import(&self) -> &Import {
        &self.symbols.imports[self.index]
    }
}

fn resolve(symbols: &Symbols, scope: &[(&Arc<Scanned>, Arc<Symbols>)]) -> Resolution {
    let (mut is_provider, mut unresolved) = (vec![false; scope.len()], Vec::new());
    for (index, import) in symbols.imports.iter().enumerate() {
        match scope.iter().position(|(_, table)| table.defines(import)) {
            Some(provider) => is_provider[provider] = true,
            None => unresolved.push(index),
        }
    }
    let providers = scope.iter().zip(is_provider).filter(|(_, is_provider)| *is_provider);
    Resolution {
        providers: providers.map(|((file, _), _)| file.path.clone()).collect(),
        unresolved,
    }
}

fn describe(missing: &[Missing]) -> String {
    let mut names = Vec::from_iter(missing.iter().map(|it| it.import().to_string()));
    names.sort();
    let (noun, shown) =
        (if names.len() == 1 { "symbol" } else { "symbols" }, names.len().min(MOST_SHOWN));
    let more = if names.len() > shown {
        format!(" and {} more", names.len() - shown)
    } else {
        String::new()
    };
    format!(
        "it needs the {noun} {}{more}, which nothing that is loaded with it defines",
        names[..shown].join(", ")
    )
}
