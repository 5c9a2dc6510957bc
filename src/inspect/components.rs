//! Sorting files into components, and working out which GPUs each can serve.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Finding;
use super::catalogue::{self, KNOWN, Kind, is_rocm};
use super::kernels::{self, CodeSource};
use super::loader::Process;
use super::python::{package_of, site_packages_of};
use super::scan::{Scan, Scanned};
use crate::gpu::{self, Binary, Target, Targets};

/// Where a component's GPU code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    Compiled,
    RunTime,
    /// The component only calls other components.
    Borrowed,
    None,
}

/// A component and its files.
pub struct FoundComponent {
    pub name: String,
    pub kind: Kind,
    pub is_known: bool,
    pub files: Vec<Arc<Scanned>>,
    /// The component works on a GPU only if each of these has code for that GPU.
    pub code_sources: Vec<CodeSource>,
    /// Its libraries that cannot be read.
    pub damage: Vec<Finding>,
}

/// Lists the known components in catalogue order, then the others by name. ROCm's libraries outside
/// the scope are included if a file in the scope loads them.
pub fn find(scan: &Scan<'_>, processes: &[Process]) -> Vec<FoundComponent> {
    let loaded = processes
        .iter()
        .flat_map(|it| &it.files)
        .filter(|it| !it.path.starts_with(&scan.subject.scope) && is_rocm(&it.name()));
    let outside = BTreeMap::from_iter(loaded.map(|it| (&it.path, it)));
    let mut groups: BTreeMap<(usize, String), Vec<Arc<Scanned>>> = BTreeMap::new();
    for file in scan.files.iter().chain(outside.into_values()) {
        let owner = catalogue::owner_of(&file.path)
            .and_then(|owner| KNOWN.iter().position(|it| it.name == owner.name));
        let key = match owner {
            // A name alone is weak evidence, since a header may be called anything.
            Some(place) if is_code(file) || !file.named_arches().is_empty() => {
                (place, KNOWN[place].name.to_owned())
            }
            None if is_gpu_related(scan, file) => (KNOWN.len(), name_for(file)),
            _ => continue,
        };
        groups.entry(key).or_default().push(Arc::clone(file));
    }
    let component = |((place, name), files): (_, Vec<Arc<Scanned>>)| {
        let known: Option<&catalogue::Known> = KNOWN.get::<usize>(place);
        let kind = known.map_or(Kind::Other, |it| it.kind);
        let is_shared = |file: &&Arc<Scanned>| {
            file.named_arches().is_empty() || file.path == scan.subject.scope
        };
        let damage = files
            .iter()
            .filter(is_shared)
            .filter_map(|it| Some(scan.finding(&it.path, kernels::damage_of(it)?)));
        let code_sources = kernels::code_sources(scan, kind, &files);
        FoundComponent {
            name,
            kind,
            is_known: known.is_some(),
            damage: damage.collect(),
            code_sources,
            files,
        }
    };
    groups.into_iter().map(component).collect()
}

fn is_code(file: &Scanned) -> bool {
    !matches!(file.content, Ok(Binary::Other)) || kernels::damage_of(file).is_some()
}

fn is_gpu_related(scan: &Scan<'_>, file: &Scanned) -> bool {
    match &file.content {
        Ok(Binary::Host(host)) => {
            !host.targets().is_empty()
                || host.kpack.is_some()
                || calls_rocm(file)
                || is_rocm(&file.name())
        }
        Ok(Binary::Device(_)) => true,
        // If any library refers to an archive, archives are checked through their libraries.
        Ok(Binary::Kpack(_)) => {
            !scan.files.iter().filter_map(|it| it.host()).any(|it| it.kpack.is_some())
        }
        Ok(Binary::Other) | Err(_) => {
            file.path == scan.subject.scope
                || kernels::damage_of(file).is_some() && gpu::is_kernel_file(&file.path)
        }
    }
}

fn calls_rocm(file: &Scanned) -> bool {
    file.host().is_some_and(|host| host.needed.iter().any(|it| is_rocm(it)))
}

/// Names an unknown component: after its Python package, the library itself, or a code object's
/// folder.
fn name_for(file: &Scanned) -> String {
    let package = package_of(&file.path)
        .filter(|it| !it.name().starts_with(b"_rocm_sdk") && !is_rocm(&file.name()));
    let is_loose = matches!(file.content, Ok(Binary::Device(_) | Binary::Kpack(_)))
        || !file.named_arches().is_empty();
    let folder =
        || file.path.ancestors().find(|it| gpu::named_arches(it).is_empty()).filter(|_| is_loose);
    let named = package.or_else(folder).unwrap_or_else(|| file.path.clone());
    let name = String::from_utf8_lossy(named.name());
    // Labels list components with commas.
    name.split(".so").next().unwrap_or_default().replace(',', " ")
}

impl FoundComponent {
    pub fn code(&self) -> Code {
        let has_programs = self.files.iter().any(|it| it.host().is_some());
        match self.kind {
            Kind::AtRunTime => Code::RunTime,
            _ if !self.code_sources.is_empty() => Code::Compiled,
            Kind::Calling | Kind::Other
                if self.files.iter().any(|it| calls_rocm(it)) || !has_programs =>
            {
                Code::Borrowed
            }
            Kind::Other if !self.is_known => Code::Borrowed,
            _ => Code::None,
        }
    }

    pub fn targets(&self) -> Targets {
        self.code_sources.iter().flat_map(|it| &it.targets).copied().collect()
    }

    /// The reasons why the component cannot run on `gpu`.
    pub fn problems_on(&self, scan: &Scan<'_>, gpu: Target) -> BTreeSet<Finding> {
        let for_the_cpu = |files: &[&Arc<Scanned>]| {
            let largest = files.iter().max_by_key(|it| it.size);
            largest.map(|it| {
                scan.finding(&it.path, "it has no GPU code: it was built for the CPU alone")
            })
        };
        let mut problems_on: BTreeSet<_> = match self.code() {
            Code::RunTime => {
                self.code_sources.iter().filter_map(|it| it.unusable_file_for(gpu)).collect()
            }
            Code::Compiled => {
                self.code_sources.iter().filter_map(|it| it.problem_for(gpu)).collect()
            }
            Code::Borrowed => BTreeSet::new(),
            Code::None => return for_the_cpu(&Vec::from_iter(&self.files)).into_iter().collect(),
        };
        // Each Python environment needs its own GPU build. Debian's modules are exempt, since they
        // use the system's libraries.
        let mut wheels: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for file in self.files.iter().filter(|it| it.host().is_some()) {
            let packages = site_packages_of(&file.path)
                .filter(|it| it.as_bytes() != b"usr/lib/python3/dist-packages");
            packages.into_iter().for_each(|it| wheels.entry(it).or_default().push(file));
        }
        let serves_gpus = |file: &&Arc<Scanned>| match self.kind {
            Kind::Compiled => {
                file.host().is_some_and(|it| !it.targets().is_empty() || it.kpack.is_some())
            }
            Kind::Calling => calls_rocm(file),
            _ => true,
        };
        problems_on.extend(
            wheels
                .values()
                .filter(|files| !files.iter().any(serves_gpus))
                .filter_map(|it| for_the_cpu(it)),
        );
        problems_on
    }
}
