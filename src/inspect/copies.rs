//! Libraries of which a process can bear only one copy.

use std::collections::{BTreeMap, BTreeSet};

use super::loader::Load;
use super::scan::{Scan, shown};
use super::{Finding, python};

/// Two HIP runtimes do not know each other's memory, and a second LLVM aborts on options that are
/// registered already.
const SINGLE: [(&str, &str); 4] = [
    ("libamdhip64", "HIP runtimes"),
    ("libamd_comgr", "copies of comgr"),
    ("libLLVM.", "copies of LLVM"),
    ("libLLVM-", "copies of LLVM"),
];

pub fn check(scan: &Scan<'_>, loads: &[Load]) -> Vec<Finding> {
    let of_pythons = python::environments(scan).into_iter().map(|(place, folders)| {
        let is_importable =
            |load: &&Load| folders.iter().any(|it| load.files[0].path.starts_with(it));
        (place, "its Python", Vec::from_iter(loads.iter().filter(is_importable)))
    });
    let of_programs = loads.iter().map(|load| (load.files[0].path.clone(), "it", vec![load]));
    let (mut findings, mut reported) = (Vec::new(), BTreeSet::new());
    for (place, subject, loads) in of_pythons.chain(of_programs) {
        let mut copies: BTreeMap<&str, BTreeMap<_, _>> = BTreeMap::new();
        let mut inodes = BTreeSet::new();
        for (load, file) in
            loads.iter().flat_map(|load| load.files.iter().map(move |it| (load, it)))
        {
            if let Some((_, kind)) =
                SINGLE.iter().find(|(start, _)| file.path.name().starts_with(start.as_bytes()))
                // The loader takes two hard links for one file.
                && scan.all().inode(&file.path).is_none_or(|inode| inodes.insert(inode))
            {
                // A wheel cannot hold links, so `libx.so` beside `libx.so.1` is a copy that stands for one.
                let identity =
                    (file.path.parent(), file.host().and_then(|it| it.soname.as_ref()), file.size);
                copies
                    .entry(kind)
                    .or_default()
                    .entry(identity)
                    .or_insert((&file.path, &load.files[0].path));
            }
        }
        for (kind, copies) in copies.into_iter().filter(|(_, copies)| copies.len() > 1) {
            if reported.insert(Vec::from_iter(copies.values().map(|(copy, _)| *copy))) {
                let described = copies.values().map(|&(copy, through)| {
                    match [copy, &place].contains(&through) {
                        true => shown(copy),
                        false => format!("{} (through {})", shown(copy), shown(through)),
                    }
                });
                let cause = format!(
                    "{subject} can load {} {kind}: {}",
                    copies.len(),
                    Vec::from_iter(described).join(" and ")
                );
                findings.push(scan.finding(&place, cause));
            }
        }
    }
    findings
}
