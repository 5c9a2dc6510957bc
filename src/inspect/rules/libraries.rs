//! Deciding which missing libraries are faults.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::inspect::Finding;
use crate::inspect::catalogue::is_rocm;
use crate::inspect::components::FoundComponent;
use crate::inspect::loader::{Loader, MissingLibrary, Process};
use crate::inspect::python::site_packages_of;

#[derive(Default)]
pub struct LoadFindings {
    /// Each fault names the component that cannot be loaded.
    pub faults: BTreeSet<Finding>,
    /// Problems in files that are unrelated to GPUs.
    pub warnings: BTreeSet<Finding>,
    /// Libraries that were not looked for, because no root file system was given.
    pub unchecked: BTreeSet<String>,
}

pub fn check(
    loader: &Loader<'_>,
    processes: &[Process],
    components: &[FoundComponent],
) -> LoadFindings {
    let (scan, mut findings) = (loader.scan, LoadFindings::default());
    let owners: HashMap<_, _> = components
        .iter()
        .flat_map(|component| component.files.iter().map(move |it| (&it.path, component)))
        .collect();
    let needed: HashSet<_> =
        processes.iter().flat_map(|it| &it.files[1..]).map(|it| &it.path).collect();
    // A root of unpacked packages may have ROCm, and no C library.
    let has_rocm = scan.subject.is_on_its_root && components.iter().any(|it| it.name == "HIP");
    for process in processes {
        let first = &process.files[0].path;
        let owner = owners.get(first);
        // A private library may rely on the search path of the file that loads it. A public library
        // may not.
        let is_public = owner.is_some_and(|it| it.is_known) && site_packages_of(first).is_none();
        let is_of_other_component =
            |path| owners.get(path).map(|it| &it.name) != owner.map(|it| &it.name);
        let is_loaded_by_own_component = || {
            processes.iter().any(|it| {
                !is_of_other_component(&it.files[0].path)
                    && it.files[1..].iter().any(|it| it.path == *first)
            })
        };
        if process.missing_libraries.is_empty()
            || needed.contains(first)
                && !is_public
                && (owner.is_none() || is_loaded_by_own_component())
        {
            continue;
        }
        for missing @ MissingLibrary { by, library, rejection } in &process.missing_libraries {
            if rejection.is_none() && !loader.has_system && !(has_rocm && is_rocm(library)) {
                findings.unchecked.insert(library.clone());
                continue;
            }
            let finding = Finding {
                component: owner.map(|it| it.name.clone()),
                ..scan.finding(&by.path, missing.cause())
            };
            if owner.is_some() { &mut findings.faults } else { &mut findings.warnings }
                .insert(finding);
        }
    }
    findings.warnings.retain(|warning| {
        !findings.faults.iter().any(|it| (&it.file, &it.cause) == (&warning.file, &warning.cause))
    });
    findings
}
