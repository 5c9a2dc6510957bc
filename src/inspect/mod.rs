//! Finding out, with no GPU, whether some files will work on one. `docs/inspect.md` has the rules.

mod catalogue;
mod check;
mod components;
mod copies;
mod files;
mod kernels;
mod links;
mod loader;
mod needs;
mod python;
mod report;
mod scan;
mod symbols;

use std::collections::BTreeMap;

pub use check::{Unfit, check, read_report};
pub use files::{Files, Folder, MOUNT, Mounted, PACKAGES, Stored};
pub use report::{Code, Component, Finding, Report};

use self::loader::Loader;
use self::scan::Scan;
use crate::gpu::Target;
use crate::model::{ArchSet, Cancelled, Requirement, Task, TreePath};

pub struct Subject<'a> {
    pub files: &'a dyn Files,
    /// The file or folder to judge. The rest is only looked into for what that needs.
    pub scope: TreePath,
    /// Whether `files` is the root that it would run on.
    pub is_on_its_root: bool,
    pub env: BTreeMap<String, String>,
}

pub struct Question {
    pub gpus: Vec<Target>,
    /// With none, every component that is found must work.
    pub required: Option<BTreeMap<String, Requirement>>,
}

impl Question {
    pub fn about(
        arches: Option<&ArchSet>,
        required: Option<BTreeMap<String, Requirement>>,
    ) -> Self {
        Self { gpus: arches.iter().flat_map(|set| set.iter()).map(Into::into).collect(), required }
    }
}

pub fn inspect(
    subject: &Subject<'_>,
    question: &Question,
    task: &dyn Task,
) -> Result<Report, Cancelled> {
    let scan = Scan::of(subject, task)?;
    let loader = Loader::new(&scan);
    let loads = loader.load_all();
    let parts = components::find(&scan, &loads);
    task.check_cancelled()?;
    let mut needs = needs::check(&loader, &loads, &parts);
    symbols::check(&loader, &loads, &parts, &mut needs, task)?;
    let mut report = Report::of_components(&scan, &parts, &needs.faults, question);
    report.needs = needs.unjudged;
    report.warnings.extend(needs.warnings);
    report.faults.extend(copies::check(&scan, &loads));
    report.faults.extend(links::check(&scan));
    Ok(report)
}
