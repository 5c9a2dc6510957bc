//! Following links, libraries, interpreters and companions from the applications' files.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;

use super::companions::{self, EMPTY_FOLDERS, SYSTEM_FILES};
use super::packages::{self, PACKAGE_RECORDS};
use crate::gpu::{self, HostCode};
use crate::inspect::loader::{INTERPRETER, Loader};
use crate::inspect::python::site_packages_of;
use crate::inspect::scan::{Scan, Scanned};
use crate::inspect::{Finding, Stored, Subject};
use crate::model::{
    Attributes, Closure, Diagnostic, Entry, Mode, Patterns, SYSTEM_PATH, StackError, Task, Tree,
    TreeHash, TreePath, stack_trees,
};
use crate::store::{Store, StoreError};

/// How much of a script's first line Linux reads.
const MAX_SHEBANG: u64 = 256;

#[derive(Debug, thiserror::Error)]
pub enum ClosureError {
    #[error("the image will not work:{}", String::from_iter(.0.iter().map(|it| format!("\n  {it}"))))]
    Missing(BTreeSet<Finding>),
    #[error("nothing in the image matches `{0}` of `keep`")]
    NoMatch(String),
    #[error("the image has no program `{0}`")]
    NoProgram(String),
    #[error(transparent)]
    Stack(#[from] StackError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Diagnostic for ClosureError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Missing(_) | Self::NoProgram(_) | Self::NoMatch(_) => Some(
                "add the project that builds it to `apps`, or its package to `packages`".to_owned(),
            ),
            Self::Stack(error) => error.hint(),
            Self::Store(error) => error.hint(),
        }
    }
}

/// Whether the image is broken if a file cannot be loaded.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Need {
    Required,
    /// Such as a plug-in, or a module of Python's.
    Optional,
}

struct Reach<'a> {
    root: &'a Tree,
    loader: &'a Loader<'a>,
    search_path: &'a str,
    /// With no link in their parents.
    kept: BTreeSet<TreePath>,
    visited: HashSet<(TreePath, Need)>,
    pending: Vec<(TreePath, Need)>,
    missing: BTreeSet<Finding>,
}

/// The files of the system that the applications need. The applications' own are not among them.
pub fn runtime_closure(
    store: &Store,
    closure: &Closure<TreeHash>,
    task: &dyn Task,
) -> Result<TreeHash, ClosureError> {
    let trees = [store.trees.get(closure.system)?, store.trees.get(closure.apps)?];
    let (files, [system, apps]) = (Stored(store, stack_trees(&trees)?), &trees);
    let (root, env) = (&files.1, closure.env.clone());
    let subject = Subject { files: &files, scope: TreePath::root(), is_on_its_root: true, env };
    let scan = Scan::of(&subject, task).map_err(StoreError::from)?;
    let (kept, visited, pending, missing) = Default::default();
    let search_path = closure.env.get("PATH").map_or(SYSTEM_PATH, String::as_str);
    let loader = &Loader::new(&scan);
    let mut reach = Reach { root, loader, search_path, kept, visited, pending, missing };

    if let Some(pattern) = closure.keep.first_unmatched(root.iter().map(|(path, _)| path)) {
        return Err(ClosureError::NoMatch(pattern.clone()));
    }
    for (path, _) in
        root.iter().filter(|(it, _)| apps.get(it).is_some() || closure.keep.matches(it))
    {
        let is_module = site_packages_of(path).is_some();
        reach.pending.push((path.clone(), if is_module { Need::Optional } else { Need::Required }));
    }
    reach.add_command(&closure.command)?;
    reach.add_matches(SYSTEM_FILES.iter().map(|it| format!("/{it}")));
    reach.add_empty_folders();
    let attributes = closure.attributes.map(|it| store.attributes(it)).transpose()?;
    reach.add_state_folders(&closure.folders, &attributes.unwrap_or_default());
    reach.finish(task)?;
    if !reach.missing.is_empty() {
        return Err(ClosureError::Missing(reach.missing));
    }

    let is_file = |path: &&TreePath| matches!(system.get(path), Some(Entry::File(_)));
    let owners =
        packages::owners_of(&scan, root, &reach.kept.iter().filter(is_file).cloned().collect());
    reach.add_matches(packages::licence_patterns(owners.keys()));
    reach.finish(task)?;
    reach.add_links_to_kept();

    let is_own = |path: &TreePath, entry: &Entry| entry.is_folder() || apps.get(path).is_none();
    let mut slim = system.filter(|path, entry| reach.kept.contains(path) && is_own(path, entry));
    let staging = store.stage()?;
    for (name, record) in owners {
        let blob = staging.add_bytes(record.as_bytes(), Mode::FILE)?;
        slim.add_file(&format!("{PACKAGE_RECORDS}/{name}"), blob).map_err(StoreError::from)?;
    }
    Ok(staging.commit(&slim)?)
}

/// Such as `/usr/lib`, which is never wanted as a whole.
fn is_standard_folder(folder: &TreePath) -> bool {
    folder.names().count() <= 2 || folder.name() == b"x86_64-linux-gnu"
}

impl Reach<'_> {
    fn finish(&mut self, task: &dyn Task) -> Result<(), StoreError> {
        while let Some((path, need)) = self.pending.pop() {
            task.check_cancelled()?;
            let Some((real, links)) = self.root.resolve_with_links(&path) else { continue };
            let is_link = matches!(self.root.get(&path), Some(Entry::Symlink(_)));
            match self.root.get(&real) {
                None => continue,
                Some(Entry::Folder(_)) if !is_link || is_standard_folder(&real) => {}
                Some(_) if !self.visited.insert((real.clone(), need)) => {}
                Some(Entry::File(_)) => self.visit_file(&real, need),
                // A link among the wanted files stands for all that it leads to.
                Some(_) => {
                    self.pending
                        .extend(self.root.below(&real).map(|(it, _)| (it.clone(), Need::Optional)));
                }
            }
            self.kept.extend(links.into_iter().chain([real]));
        }
        Ok(())
    }

    fn visit_file(&mut self, path: &TreePath, need: Need) {
        let scan = self.loader.scan;
        let Some(file) = scan.file(scan.all().find(path.as_bytes())) else { return };
        let Some(host) = file.host() else { return self.visit_script(path) };
        let process = self.loader.load(&file);
        if need == Need::Required {
            self.missing.extend(
                process.missing_libraries.iter().map(|it| scan.finding(&it.by.path, it.cause())),
            );
        }
        // Each was loaded with this file's search path, which it may lack by itself.
        self.pending.extend(process.files[1..].iter().map(|it| (it.path.clone(), Need::Optional)));
        if !host.needed.is_empty() {
            self.pending.extend(TreePath::parse(INTERPRETER).map(|it| (it, Need::Optional)));
        }
        self.add_opened_libraries(&file, host);
        let archives = host.kpack.iter().flat_map(|it| &it.kpack_search_paths);
        let folder = path.parent().to_string();
        let archives = archives.map(|it| match it.replace("@GFXARCH@", "*") {
            absolute if absolute.starts_with('/') => absolute,
            relative => format!("/{}/{relative}", globset::escape(&folder)),
        });
        self.add_matches(archives.chain(companions::patterns_for(&folder, &file.name())));
    }

    /// A library whose name is among a file's constants is taken to be opened with `dlopen`.
    fn add_opened_libraries(&mut self, file: &Scanned, host: &HostCode) {
        let opened = self.loader.scan.all().open(&file.path);
        for name in opened.and_then(|mut it| gpu::library_names(&mut it, host)).unwrap_or_default()
        {
            let library = self.loader.open_from(file, &name);
            self.pending.extend(library.map(|it| (it.path.clone(), Need::Optional)));
        }
    }

    /// The first word has to be a program. A later one may be, as in `tini -- serve` or `sh -c "serve -v"`.
    fn add_command(&mut self, command: &[String]) -> Result<(), ClosureError> {
        let is_relative = |word: &&String| word.contains('/') && !word.starts_with('/');
        if let Some(name) = command.first().filter(|it| !is_relative(it)) {
            let program =
                self.program(name).ok_or_else(|| ClosureError::NoProgram(name.clone()))?;
            let interpreters = self.interpreters(&self.root.resolve(&program).unwrap_or_default());
            if let Some(missing) = interpreters.iter().find(|it| self.program(it).is_none()) {
                let cause = format!("it needs the interpreter {missing}");
                self.missing.insert(self.loader.scan.finding(&program, cause));
            }
            self.pending.push((program, Need::Required));
        }
        let words = command.iter().skip(1).flat_map(|it| it.split_whitespace());
        let programs = Vec::from_iter(words.filter_map(|it| self.program(it)));
        self.pending.extend(programs.into_iter().map(|it| (it, Need::Optional)));
        Ok(())
    }

    fn visit_script(&mut self, path: &TreePath) {
        let programs =
            Vec::from_iter(self.interpreters(path).iter().filter_map(|it| self.program(it)));
        self.pending.extend(programs.into_iter().map(|it| (it, Need::Required)));
    }

    /// Only a script that can be started has any, and a module or a document does not.
    fn interpreters(&self, path: &TreePath) -> Vec<String> {
        let is_program =
            matches!(self.root.get(path), Some(Entry::File(it)) if it.mode.bits() & 0o111 != 0);
        let is_library =
            path.names().any(|it| it.starts_with(b"python3")) && path.parent().name() != b"bin";
        let mut start = Vec::new();
        if is_program && !is_library {
            let file = self.loader.scan.all().open(path);
            // A file that cannot be read fails the step that packs it.
            let _ = file.and_then(|it| it.take(MAX_SHEBANG).read_to_end(&mut start));
        }
        let start = String::from_utf8_lossy(&start);
        let Some(line) = start.strip_prefix("#!").and_then(|it| it.lines().next()) else {
            return Vec::new();
        };
        let mut words = line.split_whitespace();
        let interpreter = words.next();
        let uses_env = interpreter.is_some_and(|it| it.ends_with("/env"));
        let named = words.find(|it| !it.starts_with('-') && !it.contains('=')).filter(|_| uses_env);
        interpreter.into_iter().chain(named).map(str::to_owned).collect()
    }

    /// As `execvp` finds it.
    fn program(&self, name: &str) -> Option<TreePath> {
        let folders = if name.contains('/') { "" } else { self.search_path };
        let mut paths =
            folders.split(':').filter_map(|it| TreePath::parse(format!("{it}/{name}")).ok());
        let entry = |path: &TreePath| self.root.get(&self.root.resolve(path)?);
        paths.find(|it| matches!(entry(it), Some(Entry::File(_))))
    }

    /// Links and `..` are followed up to the first wildcard of each pattern.
    fn add_matches(&mut self, patterns: impl IntoIterator<Item = String>) {
        for pattern in patterns {
            let wildcard = pattern.find(['*', '?', '[', '{']).unwrap_or(pattern.len());
            let (folder, rest) = pattern.split_at(pattern[..wildcard].rfind('/').unwrap_or(0));
            let link = |path: &TreePath| match self.root.get(path)? {
                Entry::Symlink(target) => Some(target.clone()),
                _ => None,
            };
            let (Some((folder, links)), Ok(rest)) =
                (TreePath::follow(folder.as_bytes(), link), Patterns::new(vec![rest.to_owned()]))
            else {
                continue;
            };
            let is_match =
                |path: &&TreePath| path.strip_prefix(&folder).is_some_and(|it| rest.matches(&it));
            let count = self.pending.len();
            let matches = self.root.below(&folder).map(|(path, _)| path).filter(is_match);
            self.pending.extend(matches.map(|it| (it.clone(), Need::Optional)));
            if self.pending.len() > count {
                self.kept.extend(links);
            }
        }
    }

    fn add_empty_folders(&mut self) {
        let users = self.loader.scan.content(b"etc/passwd").unwrap_or_default();
        let users = String::from_utf8_lossy(&users);
        let homes = users.lines().filter_map(|it| it.split(':').nth(5));
        let paths =
            EMPTY_FOLDERS.into_iter().chain(homes).filter_map(|it| TreePath::parse(it).ok());
        self.kept.extend(paths.filter(|it| self.root.get(it).is_some_and(Entry::is_folder)));
    }

    /// A service that is not root could not make these again: the `named` folders with those in them, and
    /// every folder that belongs to a user.
    fn add_state_folders(&mut self, named: &[String], attributes: &Attributes) {
        let root = self.root;
        let named =
            named.iter().filter_map(|it| root.resolve_with_links(&TreePath::parse(it).ok()?));
        let mut paths = Vec::from_iter(
            attributes
                .iter()
                .filter(|(_, it)| it.uid.is_some_and(|it| it != 0))
                .map(|(path, _)| path.clone()),
        );
        for (folder, links) in named.filter(|(folder, _)| root.get(folder).is_some()) {
            self.kept.extend(links);
            paths.extend(root.below(&folder).map(|(path, _)| path.clone()).chain([folder.clone()]));
        }
        self.kept.extend(paths.into_iter().filter(|it| root.get(it).is_some_and(Entry::is_folder)));
    }

    /// A library is opened by names that are links to it, and `/lib` and `/opt/rocm` are links too.
    fn add_links_to_kept(&mut self) {
        let links = self.root.iter().filter(|(_, entry)| matches!(entry, Entry::Symlink(_)));
        let mut links =
            Vec::from_iter(links.filter_map(|(path, _)| self.root.resolve_with_links(path)));
        loop {
            let count = self.kept.len();
            let folders = BTreeSet::from_iter(self.kept.iter().flat_map(TreePath::ancestors));
            self.kept.extend(folders);
            let reached =
                Vec::from_iter(links.extract_if(.., |(target, _)| self.kept.contains(target)));
            self.kept.extend(reached.into_iter().flat_map(|(_, links)| links));
            if self.kept.len() == count {
                return;
            }
        }
    }
}
