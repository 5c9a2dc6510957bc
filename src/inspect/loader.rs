//! Finding a file's libraries as glibc's loader would.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use rayon::prelude::*;

use super::python::{interpreter_name, library_folders, package_of, site_packages_of};
use super::scan::{Scan, Scanned, shown};
use crate::gpu::{self, Binary, HostCode};
use crate::model::TreePath;
use crate::runtime::Memo;

pub const INTERPRETER: &str = "lib64/ld-linux-x86-64.so.2";
/// The default search path of Debian's loader.
const MULTIARCH_FOLDERS: [&str; 4] =
    ["lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu", "lib", "usr/lib"];
/// The default search path of other distributions' loaders.
const PLAIN_FOLDERS: [&str; 2] = ["lib64", "usr/lib64"];

pub struct Loader<'a> {
    pub scan: &'a Scan<'a>,
    /// Whether the root has glibc's loader. If so it is a whole system, and every library must be
    /// found.
    pub has_system: bool,
    cache: HashMap<String, String>,
    own_folders: &'static [&'static str],
    /// The libraries in each `site-packages` folder, by soname.
    packaged: HashMap<(TreePath, String), Arc<Scanned>>,
    /// The library folders of the root's Python packages, which an inspected wheel may use.
    installed: Vec<TreePath>,
    found: Memo<String, Option<Arc<Scanned>>>,
}

/// The files that the loader maps when it loads one program or library.
pub struct Process {
    /// In load order, starting with the program or library itself.
    pub files: Vec<Arc<Scanned>>,
    pub missing_libraries: Vec<MissingLibrary>,
}

pub struct MissingLibrary {
    pub by: Arc<Scanned>,
    pub library: String,
    /// Why the library that was found is unusable. `None` if no library was found.
    pub rejection: Option<String>,
}

impl MissingLibrary {
    pub fn cause(&self) -> String {
        match &self.rejection {
            Some(rejection) => format!("it needs {}, and {rejection}", self.library),
            None => format!("it needs {}, which the loader will not find", self.library),
        }
    }
}

impl<'a> Loader<'a> {
    pub fn new(scan: &'a Scan<'a>) -> Self {
        let is_on_its_root = scan.subject.is_on_its_root;
        let cache =
            scan.content(b"etc/ld.so.cache").and_then(|it| gpu::read_loader_cache(&it).ok());
        let mut packaged = HashMap::new();
        for file in &scan.files {
            if let Some((host, folder)) = file.host().zip(site_packages_of(&file.path)) {
                let name = host.soname.clone().unwrap_or_else(|| file.name());
                packaged.entry((folder, name)).or_insert_with(|| Arc::clone(file));
            }
        }
        let is_multiarch =
            scan.all().has(MULTIARCH_FOLDERS[1]) || !scan.all().has(PLAIN_FOLDERS[1]);
        Self {
            scan,
            has_system: is_on_its_root && scan.all().has(INTERPRETER),
            cache: cache.unwrap_or_default(),
            own_folders: if is_multiarch { &MULTIARCH_FOLDERS } else { &PLAIN_FOLDERS },
            packaged,
            installed: if is_on_its_root && !scan.subject.scope.is_root() {
                library_folders(scan.all())
            } else {
                Vec::new()
            },
            found: Memo::default(),
        }
    }

    /// Loads each program and library in the scope, in order.
    pub fn load_all(&self) -> Vec<Process> {
        self.scan
            .files
            .par_iter()
            .filter(|it| it.host().is_some())
            .map(|it| self.load(it))
            .collect()
    }

    /// Breadth first. A name that has been loaded is not looked for again.
    pub fn load(&self, first: &Arc<Scanned>) -> Process {
        let mut process = Process { files: vec![Arc::clone(first)], missing_libraries: Vec::new() };
        let mut inherited: Vec<Vec<String>> = vec![self.rpath_of_python(first)];
        let mut loaded: HashMap<String, Option<Arc<Scanned>>> = HashMap::new();
        loaded.extend(
            first
                .host()
                .and_then(|it| it.soname.clone())
                .map(|name| (name, Some(Arc::clone(first)))),
        );
        let packages = site_packages_of(&first.path);
        let packaged = |name: &str| {
            let own = self.packaged.get(&(packages.clone()?, name.to_owned())).cloned();
            own.or_else(|| {
                self.installed
                    .iter()
                    .find_map(|folder| self.library_at(format!("/{folder}/{name}")))
            })
        };
        let is_preloaded = self.has_libraries_preloaded(first, |name| packaged(name).is_some());

        let mut next = 0;
        while let Some(file) = process.files.get(next).cloned() {
            let Some(host) = file.host() else { break };
            let rpaths = [
                folders(&file, host.rpath.as_ref().filter(|_| host.runpath.is_none())),
                inherited[next].clone(),
            ]
            .concat();
            for name in &host.needed {
                if !loaded.contains_key(name) {
                    let usual = || self.search(&file, host, &rpaths, name);
                    let found = if is_preloaded {
                        packaged(name).or_else(usual)
                    } else {
                        usual().or_else(|| packaged(name))
                    };
                    match &found {
                        Some(it)
                            if it.host().is_some()
                                && !process.files.iter().any(|old| Arc::ptr_eq(old, it)) =>
                        {
                            process.files.push(Arc::clone(it));
                            if let Some(soname) = it.host().and_then(|it| it.soname.clone()) {
                                loaded.entry(soname).or_insert(found.clone());
                            }
                            inherited.push(rpaths.clone());
                        }
                        _ => {}
                    }
                    loaded.insert(name.clone(), found);
                }
                let rejection = loaded[name].as_ref().map(|found| rejection(host, name, found));
                if !matches!(rejection, Some(None)) {
                    process.missing_libraries.push(MissingLibrary {
                        by: Arc::clone(&file),
                        library: name.clone(),
                        rejection: rejection.flatten(),
                    });
                }
            }
            next += 1;
        }
        process
    }

    /// The process of the Python that would import `file`, if that Python and its libraries exist.
    pub fn interpreter_of(&self, file: &Scanned) -> Option<Process> {
        // A wheel that is not installed has no Python beside it.
        let packages = site_packages_of(&file.path);
        let packages = packages.filter(|it| it.parent().name().starts_with(b"python"));
        let name = interpreter_name(&file.path);
        let own = packages.and_then(|packages| {
            let folder = String::from_utf8_lossy(packages.parent().name()).into_owned();
            let name = name.as_ref().unwrap_or(&folder);
            self.library_at(format!("/{packages}/../../../bin/{name}"))
        });
        let python = own.or_else(|| self.library_at(format!("/usr/bin/{}", name?)))?;
        Some(self.load(&python))
            .filter(|it| it.missing_libraries.is_empty() && python.host().is_some())
    }

    /// Whether a program with no search path of its own could link to `file`.
    pub fn finds_by_name(&self, file: &Scanned) -> bool {
        let name = file.host().and_then(|it| it.soname.clone()).unwrap_or_else(|| file.name());
        self.search(file, &HostCode::default(), &[], &name).is_some_and(|it| it.path == file.path)
    }

    /// What `dlopen` of `name` would find, when `file` calls it.
    pub fn open_from(&self, file: &Scanned, name: &str) -> Option<Arc<Scanned>> {
        let host = file.host()?;
        self.search(file, host, &folders(file, host.rpath.as_ref()), name)
    }

    /// The C library, which every process has even if `file` does not link to it.
    pub fn c_library(&self, file: &Scanned) -> Option<Arc<Scanned>> {
        self.search(file, file.host()?, &[], "libc.so.6")
    }

    /// An extension inherits its interpreter's `DT_RPATH`. conda's extensions rely on that.
    fn rpath_of_python(&self, file: &Scanned) -> Vec<String> {
        let python = site_packages_of(&file.path)
            .and_then(|it| self.library_at(format!("/{it}/../../../bin/python3")));
        let rpath = python
            .as_ref()
            .and_then(|it| it.host().filter(|it| it.runpath.is_none())?.rpath.as_ref());
        python.as_ref().map(|it| folders(it, rpath)).unwrap_or_default()
    }

    /// Whether the packages' own libraries are loaded before `file`. AMD's wheels preload their
    /// ROCm by path. An extension that needs another package's library, which the loader would not
    /// find, must also be imported after that package.
    fn has_libraries_preloaded(&self, file: &Scanned, is_packaged: impl Fn(&str) -> bool) -> bool {
        let Some((package, host)) = package_of(&file.path).zip(file.host()) else { return false };
        let rpaths = folders(file, host.rpath.as_ref());
        package.name().starts_with(b"_rocm_sdk")
            || self.scan.all().find_in(&package, "_rocm_init.py").is_some()
            || host
                .needed
                .iter()
                .any(|name| is_packaged(name) && self.search(file, host, &rpaths, name).is_none())
    }

    fn search(
        &self,
        file: &Scanned,
        host: &HostCode,
        rpaths: &[String],
        name: &str,
    ) -> Option<Arc<Scanned>> {
        let subject = self.scan.subject;
        if name.contains('/') {
            return self.library_at(folders(file, Some(&name.to_owned())).pop()?);
        }
        let rpaths = rpaths.iter().filter(|_| host.runpath.is_none()).cloned();
        let stated = rpaths
            .chain(folders(file, subject.env.get("LD_LIBRARY_PATH")))
            .chain(folders(file, host.runpath.as_ref()));
        let in_folder = |folder: &str| format!("{folder}/{name}");
        let system = self
            .cache
            .get(name)
            .cloned()
            .into_iter()
            .chain(self.own_folders.iter().map(|it| in_folder(it)));
        let mut paths =
            stated.map(|it| in_folder(&it)).chain(system.filter(|_| subject.is_on_its_root));
        paths.find_map(|path| self.library_at(path))
    }

    /// The loader skips a library for another machine type, but stops at a damaged library.
    fn library_at(&self, path: String) -> Option<Arc<Scanned>> {
        let find = || {
            let file = self.scan.file(self.scan.all().find(path.as_bytes()));
            Ok::<_, Infallible>(
                file.filter(|it| !matches!(it.content, Ok(Binary::Other)) || it.size == 0),
            )
        };
        self.found.get(path.clone(), find).ok()?
    }
}

/// The folders of a search path. Relative folders are dropped.
fn folders(file: &Scanned, list: Option<&String>) -> Vec<String> {
    let expand = |folder: &str| {
        let origin = format!("/{}", file.path.parent());
        folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)
    };
    list.iter().flat_map(|it| it.split(':')).map(expand).filter(|it| it.starts_with('/')).collect()
}

fn rejection(host: &HostCode, name: &str, found: &Scanned) -> Option<String> {
    let Some(library) = found.host() else {
        return Some(format!("{} is damaged", shown(&found.path)));
    };
    let mut wanted =
        host.needed_versions.iter().filter(|(of, _)| of == name && !library.versions.is_empty());
    let (_, version) = wanted.find(|(_, version)| !library.versions.contains(version))?;
    Some(format!("{} lacks its version {version}", shown(&found.path)))
}
