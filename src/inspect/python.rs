//! Where Python's packages are, and which of them one interpreter can import.

use std::collections::BTreeSet;

use super::Files;
use super::scan::Scan;
use crate::model::TreePath;

/// The `site-packages` or `dist-packages` folder that `path` is in.
pub fn site_packages_of(path: &TreePath) -> Option<TreePath> {
    let is_packages = |name: &[u8]| name == b"site-packages" || name == b"dist-packages";
    path.names().any(is_packages).then(|| path.ancestors().find(|it| is_packages(it.name())))?
}

/// The folder of the package that `path` is in, or the module itself.
pub fn package_of(path: &TreePath) -> Option<TreePath> {
    let packages = site_packages_of(path)?;
    packages.join(path.strip_prefix(&packages)?.names().next()?).ok()
}

/// Whether Python would import this file: by its tag, or as `name.so` among packages.
pub fn is_extension(path: &TreePath) -> bool {
    let name = String::from_utf8_lossy(path.name());
    let is_plain =
        name.ends_with(".so") && !name.starts_with("lib") && site_packages_of(path).is_some();
    is_plain || name.ends_with(".abi3.so") || name.contains(".cpython-") && name.ends_with(".so")
}

/// The file name of the Python that an extension's tag asks for, such as `python3.12`.
pub fn interpreter_name(path: &TreePath) -> Option<String> {
    let name = String::from_utf8_lossy(path.name());
    let minor = name.split_once(".cpython-3")?.1.split(['-', '.']).next()?;
    Some(format!("python3.{minor}"))
}

/// Each package's `lib` folder, of the system's Pythons and of the environments in `/opt`.
pub fn library_folders(files: &dyn Files) -> Vec<TreePath> {
    let find = |folder: &TreePath, rest: &str| files.find_in(folder, rest).map(|(path, _)| path);
    let inside =
        |folder: Option<TreePath>| folder.and_then(|it| files.list(&it).ok()).unwrap_or_default();
    let root = TreePath::root();
    let prefixes = inside(find(&root, "opt"))
        .into_iter()
        .chain(["usr/local", "usr"].iter().filter_map(|it| find(&root, it)));
    let pythons = prefixes
        .flat_map(|it| inside(find(&it, "lib")))
        .filter(|it| it.name().starts_with(b"python3"));
    let packages = pythons
        .flat_map(|it| inside(find(&it, "site-packages").or_else(|| find(&it, "dist-packages"))));
    packages.filter_map(|it| find(&it, "lib")).collect()
}

/// Each Python environment, as its location and its `site-packages` folders: the venvs, the
/// system's Python, and any other `site-packages`.
pub fn environments(scan: &Scan<'_>) -> Vec<(TreePath, Vec<TreePath>)> {
    let mut rest: BTreeSet<_> =
        scan.files.iter().filter_map(|it| site_packages_of(&it.path)).collect();
    let mut take = |top: &TreePath| Vec::from_iter(rest.extract_if(.., |it| it.starts_with(top)));
    let venvs = scan.files.iter().filter(|it| it.path.name() == b"pyvenv.cfg");
    let venvs: Vec<_> = venvs.map(|config| (config, take(&config.path.parent()))).collect();
    let usr = TreePath::parse("usr").unwrap_or_default();
    let system = take(&usr);
    let mut all = Vec::new();
    for (config, mut folders) in venvs {
        let text = scan.content(config.path.as_bytes()).unwrap_or_default();
        let settings = String::from_utf8_lossy(&text).replace(' ', "").to_lowercase();
        if settings.contains("include-system-site-packages=true") {
            folders.extend_from_slice(&system);
        }
        all.push((config.path.parent(), folders));
    }
    all.push((usr, system));
    all.extend(rest.into_iter().map(|folder| (folder.clone(), vec![folder])));
    all
}
