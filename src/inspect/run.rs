//! One inspection: scan the files, simulate the loader, find the components, and apply each rule.

use super::loader::Loader;
use super::rules::{duplicates, libraries, opt_rocm, symbols};
use super::scan::Scan;
use super::{Question, Report, Subject, components};
use crate::model::{Cancelled, Task};

pub fn inspect(
    subject: &Subject<'_>,
    question: &Question,
    task: &dyn Task,
) -> Result<Report, Cancelled> {
    let scan = Scan::of(subject, task)?;
    let loader = Loader::new(&scan);
    let processes = loader.load_all();
    let components = components::find(&scan, &processes);
    task.check_cancelled()?;
    let mut findings = libraries::check(&loader, &processes, &components);
    symbols::check(&loader, &processes, &components, &mut findings, task)?;
    let mut report = Report::of_components(&scan, &components, &findings.faults, question);
    report.needs = findings.unchecked;
    report.warnings.extend(findings.warnings);
    report.faults.extend(duplicates::check(&scan, &processes));
    report.faults.extend(opt_rocm::check(&scan));
    Ok(report)
}
