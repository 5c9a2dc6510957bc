//! Finding the symbols that nothing in a process would define.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;

use rayon::prelude::*;

use super::libraries::LoadFindings;
use crate::gpu::{self, Import, Symbols};
use crate::inspect::Finding;
use crate::inspect::components::FoundComponent;
use crate::inspect::loader::{Loader, Process};
use crate::inspect::python::{is_extension, package_of};
use crate::inspect::scan::Scanned;
use crate::model::{Cancelled, Task, TreePath};
use crate::runtime::Memo;

const MAX_SHOWN: usize = 3;

type Scope = Vec<Arc<Scanned>>;

/// An unresolved symbol of `file`, as an index into its imports.
struct Missing {
    file: Arc<Scanned>,
    symbols: Arc<Symbols>,
    index: usize,
}

/// A file's last resolution. It is reused, since most files get the same libraries in every
/// process.
struct Resolution {
    providers: HashSet<TreePath>,
    unresolved: Vec<usize>,
}

struct Resolver<'a> {
    loader: &'a Loader<'a>,
    processes: &'a [Process],
    owners: HashMap<&'a TreePath, &'a FoundComponent>,
    /// `None` for a file whose symbols cannot be read.
    tables: Memo<TreePath, Option<Arc<Symbols>>>,
}

/// Checks the files of components, and Python's extensions. A process that lacks a library is
/// skipped, since the missing library may define the symbol.
pub fn check(
    loader: &Loader<'_>,
    processes: &[Process],
    components: &[FoundComponent],
    findings: &mut LoadFindings,
    task: &dyn Task,
) -> Result<(), Cancelled> {
    let owners = components
        .iter()
        .flat_map(|component| component.files.iter().map(move |it| (&it.path, component)));
    let resolver =
        Resolver { loader, processes, owners: owners.collect(), tables: Memo::default() };
    let is_checked = |process: &&Process| {
        let first = &process.files[0].path;
        loader.has_system
            && process.missing_libraries.is_empty()
            && (resolver.owners.contains_key(first) || is_extension(first))
    };
    let judged = Vec::from_iter(processes.iter().filter(is_checked));
    let files: BTreeMap<_, _> =
        judged.iter().flat_map(|it| &it.files).map(|it| (&it.path, it)).collect();
    files
        .par_iter()
        .filter(|_| task.check_cancelled().is_ok())
        .for_each(|(_, it)| drop(resolver.table(it)));

    let mut resolutions = HashMap::new();
    for process in judged {
        task.check_cancelled()?;
        let owner = resolver.owners.get(&process.files[0].path);
        let missing = resolver.missing_in(process, &mut resolutions);
        for of_file in missing.chunk_by(|a, b| a.file.path == b.file.path) {
            let finding = Finding {
                component: owner.map(|it| it.name.clone()),
                ..loader.scan.finding(&of_file[0].file.path, describe(of_file))
            };
            let is_fault = owner.is_some() && !resolver.may_lack_opener(&process.files[0], of_file);
            if is_fault { &mut findings.faults } else { &mut findings.warnings }.insert(finding);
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
        process: &Process,
        resolutions: &mut HashMap<TreePath, Resolution>,
    ) -> Vec<Missing> {
        let tables = process.files.iter().map(|it| Some((it, self.table(it)?)));
        let Some(tables) = tables.collect::<Option<Vec<_>>>() else { return Vec::new() };
        let present: HashSet<_> = process.files.iter().map(|it| &it.path).collect();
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
        self.drop_defined(&mut missing, &process.files);
        self.drop_inherited(&mut missing, &process.files[0]);
        missing
    }

    /// Drops the symbols that the process already defines before it loads `file`.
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
        for process in self.global_libraries(file) {
            self.drop_defined(missing, &process.files);
        }
        for opener in self.processes.iter().filter(|it| it.files[0].path != file.path) {
            if missing.is_empty() {
                break;
            }
            let scope = self.scope_from(opener, file, missing);
            self.drop_defined(missing, &scope);
        }
    }

    /// PyTorch loads `*_global_deps.so` with `RTLD_GLOBAL` before any extension.
    fn global_libraries(&self, file: &Scanned) -> impl Iterator<Item = &Process> {
        let packages = package_of(&file.path).map(|it| it.parent());
        self.processes.iter().filter(move |process| {
            let first = &process.files[0].path;
            first.name().ends_with(b"_global_deps.so")
                && packages.as_ref().is_some_and(|it| first.starts_with(it))
        })
    }

    /// The files in `opener`'s process if that process loads `file`. Otherwise empty.
    fn scope_from(&self, opener: &Process, file: &Scanned, missing: &[Missing]) -> Scope {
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
        // The opener may open a sibling first, as ONNX Runtime opens `providers_shared` before a
        // provider.
        let others = self.processes.iter().filter(|process| {
            let other = &process.files[0];
            other.path.parent() == file.path.parent()
                && defines_some(other)
                && self.names(first, other)
        });
        others.chain([opener]).flat_map(|it| it.files.clone()).collect()
    }

    /// Whether only `dlopen` can reach this library, and rdrv does not know its component. Any file
    /// could then be its opener, which may list a folder or compute the name, as UCX does.
    fn is_unknown_plug_in(&self, file: &Scanned) -> bool {
        self.owners.get(&file.path).is_some_and(|it| !it.is_known)
            && file.host().is_some_and(|it| !it.is_program)
            && package_of(&file.path).is_none()
            && !is_extension(&file.path)
            && !self.loader.finds_by_name(file)
    }

    /// Whether the program that opens this plug-in may be in a package that is not installed. A
    /// versioned symbol comes from a library, so such a program cannot explain it.
    fn may_lack_opener(&self, file: &Scanned, missing: &[Missing]) -> bool {
        file.path.as_bytes().starts_with(b"usr/lib")
            && missing.iter().all(|it| it.import().version.is_none())
            && self.is_unknown_plug_in(file)
    }

    /// Whether `opener` contains the name of `library`, which it needs for `dlopen`.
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
        (if names.len() == 1 { "symbol" } else { "symbols" }, names.len().min(MAX_SHOWN));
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
