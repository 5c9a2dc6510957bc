//! The packages that some files belong to: their licences, and dpkg's records of them.

use std::collections::{BTreeMap, BTreeSet};

use crate::inspect::scan::Scan;
use crate::model::{Tree, TreePath};

/// A folder with dpkg's record of each package. Scanners read it where an image has no dpkg.
pub const PACKAGE_RECORDS: &str = "var/lib/dpkg/status.d";

const MAX_LIST_SIZE: u64 = 256 << 20;

/// The licences that Debian's files refer to, and those of a ROCm that comes from no package.
const COMMON_LICENCES: [&str; 2] = [
    "/usr/share/common-licenses",
    "/opt/rocm*/{share,*/share}/doc/*/{COPYING,LICENSE,NOTICE,copyright}*",
];

/// The record of each installed package that has one of `files`, by the package's name.
pub fn owners_of(
    scan: &Scan<'_>,
    root: &Tree,
    files: &BTreeSet<TreePath>,
) -> BTreeMap<String, String> {
    let text = |path: &str| {
        Some(String::from_utf8_lossy(&scan.start_of(path.as_bytes(), MAX_LIST_SIZE)?).into_owned())
    };
    // A list names a file as its package has it, and `/lib` may be a link.
    let is_kept = |line: &str| {
        let path = TreePath::parse(line).ok();
        let place = path.and_then(|it| root.resolve(&it.parent())?.join(it.name()).ok());
        place.is_some_and(|it| files.contains(&it))
    };
    let owner = |record: &str| {
        let field = |name| record.lines().find_map(|it| it.strip_prefix(name)).map(str::trim);
        let (name, arch) = (field("Package:")?, field("Architecture:").unwrap_or_default());
        let list = |name: &str| text(&format!("var/lib/dpkg/info/{name}.list"));
        let list = list(&format!("{name}:{arch}")).or_else(|| list(name))?;
        list.lines().any(is_kept).then(|| (name.to_owned(), format!("{}\n", record.trim())))
    };
    text("var/lib/dpkg/status").unwrap_or_default().split("\n\n").filter_map(owner).collect()
}

pub fn licence_patterns<'a>(packages: impl Iterator<Item = &'a String>) -> Vec<String> {
    let own = packages.map(|it| format!("/usr/share/doc/{}/copyright", globset::escape(it)));
    own.chain(COMMON_LICENCES.map(str::to_owned)).collect()
}
