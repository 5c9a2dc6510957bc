//! What an inspection found, and the verdict.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::catalogue::Kind;
use super::components::FoundComponent;
use super::scan::Scan;
use super::{Code, Finding, Question};
use crate::gpu::{self, Target, Targets};
use crate::model::{Arch, Requirement};

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// The GPUs that were asked about.
    pub arches: Vec<Target>,
    pub components: Vec<Component>,
    pub faults: Vec<Finding>,
    /// Problems in components that are not required.
    pub warnings: Vec<Finding>,
    /// Needed libraries that were not looked for, because no root file system was given.
    pub needs: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Component {
    pub name: String,
    pub code: Code,
    /// The arches for which all of the component's code is present.
    pub arches: BTreeSet<Arch>,
    /// Whether it loads, and runs on each GPU that was asked about.
    pub works: bool,
    /// The targets of each file or folder that its code comes from.
    pub files: BTreeMap<String, Targets>,
}

impl Report {
    /// `load_faults` name their components.
    pub(super) fn of_components(
        scan: &Scan<'_>,
        found: &[FoundComponent],
        load_faults: &BTreeSet<Finding>,
        question: &Question,
    ) -> Self {
        let (components, faults, needs) = Default::default();
        let mut report = Self {
            arches: question.gpus.clone(),
            components,
            faults,
            warnings: scan.unreadable.clone(),
            needs,
        };
        for component in found {
            let own =
                load_faults.iter().filter(|it| it.component.as_ref() == Some(&component.name));
            report.add(scan, component, own.chain(&component.damage).cloned().collect(), question);
        }
        for name in question.required.iter().flat_map(BTreeMap::keys) {
            if !found.iter().any(|component| component.name.eq_ignore_ascii_case(name)) {
                let finding = scan.finding(&scan.subject.scope, "no such component was found");
                report.faults.push(Finding { component: Some(name.clone()), ..finding });
            }
        }
        report
    }

    fn add(
        &mut self,
        scan: &Scan<'_>,
        component: &FoundComponent,
        broken: Vec<Finding>,
        question: &Question,
    ) {
        let (name, code) = (&component.name, component.code());
        let mut gpu_problems: BTreeSet<_> =
            question.gpus.iter().flat_map(|&gpu| component.problems_on(scan, gpu)).collect();
        gpu_problems.retain(|it| !broken.contains(it));
        let stated = question
            .required
            .as_ref()
            .map(|all| all.iter().find(|(it, _)| it.eq_ignore_ascii_case(name)));
        let requirement = match stated {
            Some(stated) => stated.map(|(_, it)| *it),
            None if code == Code::None && component.kind == Kind::Other => Some(Requirement::Cpu),
            None => Some(Requirement::Gpu),
        };
        let works = broken.is_empty() && gpu_problems.is_empty() && code != Code::None;
        if component.is_known || code == Code::Compiled || !works || stated.flatten().is_some() {
            let candidates =
                gpu::known_arches().chain(component.targets().into_iter().filter_map(Target::arch));
            let arches = candidates
                .filter(|&arch| {
                    code == Code::Compiled && component.problems_on(scan, arch.into()).is_empty()
                })
                .collect();
            let files = component
                .code_sources
                .iter()
                .map(|it| (it.file.clone(), it.targets.clone()))
                .collect();
            self.components.push(Component { name: name.clone(), code, arches, works, files });
        }
        let named = |finding| Finding { component: Some(name.clone()), ..finding };
        let (broken, gpu_problems) =
            (broken.into_iter().map(named), gpu_problems.into_iter().map(named));
        match requirement {
            Some(Requirement::Gpu) => self.faults.extend(broken.chain(gpu_problems)),
            Some(Requirement::Cpu) => self.faults.extend(broken),
            None => self.warnings.extend(broken.chain(gpu_problems)),
        }
    }

    /// The names of the components that work on the GPU, or of those that do not.
    pub fn names(&self, works: bool) -> Vec<&str> {
        self.components.iter().filter(|it| it.works == works).map(|it| it.name.as_str()).collect()
    }
}
