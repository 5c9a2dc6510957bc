//! Libraries that a process must load only once.

use std::collections::{BTreeMap, BTreeSet};

use crate::inspect::loader::Process;
use crate::inspect::scan::{Scan, shown};
use crate::inspect::{Finding, python};

/// Two HIP runtimes do not recognise each other's allocations, and a second LLVM aborts when it
/// registers its options again.
const SINGLETONS: [(&str, &str); 4] = [
    ("libamdhip64", "HIP runtimes"),
    ("libamd_comgr", "copies of comgr"),
    ("libLLVM.", "copies of LLVM"),
    ("libLLVM-", "copies of LLVM"),
];

pub fn check(scan: &Scan<'_>, processes: &[Process]) -> Vec<Finding> {
    let of_pythons = python::environments(scan).into_iter().map(|(place, folders)| {
        let is_importable =
            |process: &&Process| folders.iter().any(|it| process.files[0].path.starts_with(it));
        (place, "its Python", Vec::from_iter(processes.iter().filter(is_importable)))
    });
    let of_programs =
        processes.iter().map(|process| (process.files[0].path.clone(), "it", vec![process]));
    let (mut findings, mut reported) = (Vec::new(), BTreeSet::new());
    for (place, subject, processes) in of_pythons.chain(of_programs) {
        let mut copies: BTreeMap<&str, BTreeMap<_, _>> = BTreeMap::new();
        let mut inodes = BTreeSet::new();
        for (process, file) in
            processes.iter().flat_map(|process| process.files.iter().map(move |it| (process, it)))
        {
            if let Some((_, kind)) =
                SINGLETONS.iter().find(|(start, _)| file.path.name().starts_with(start.as_bytes()))
                // The loader treats two hard links as one file.
                && scan.all().inode(&file.path).is_none_or(|inode| inodes.insert(inode))
            {
                // A wheel cannot hold links, so `libx.so` beside `libx.so.1` is a copy that stands for one.
                let identity =
                    (file.path.parent(), file.host().and_then(|it| it.soname.as_ref()), file.size);
                copies
                    .entry(kind)
                    .or_default()
                    .entry(identity)
                    .or_insert((&file.path, &process.files[0].path));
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
