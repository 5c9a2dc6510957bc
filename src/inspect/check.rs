//! The step that an image has to pass.

use super::{Finding, Question, Report, Stored, Subject, inspect};
use crate::model::{Check, Diagnostic, Mode, Task, Tree, TreeHash, TreePath};
use crate::store::fs::At;
use crate::store::{Store, StoreError};

const REPORT: &str = "report.json";
const MAX_SHOWN: usize = 10;

#[derive(Debug, thiserror::Error)]
#[error("the image will not work:{}", listed(.0))]
pub struct CheckFailed(Vec<Finding>);

fn listed(faults: &[Finding]) -> String {
    let more =
        faults.len().checked_sub(MAX_SHOWN + 1).map(|rest| format!("\n  and {} more", rest + 1));
    faults.iter().take(MAX_SHOWN).map(|it| format!("\n  {it}")).chain(more).collect()
}

impl Diagnostic for CheckFailed {
    fn hint(&self) -> Option<String> {
        Some("`rdrv inspect` with the same target shows all that was found, and `rdrv run` enters it".to_owned())
    }
}

/// Runs a `check` step. Its output tree holds the report.
pub fn check(
    store: &Store,
    check: &Check<TreeHash>,
    task: &dyn Task,
) -> Result<Result<TreeHash, CheckFailed>, StoreError> {
    let files = Stored(store, store.trees.get(check.tree)?);
    let subject = Subject {
        files: &files,
        scope: TreePath::root(),
        is_on_its_root: true,
        env: check.env.clone(),
    };
    let report = inspect(
        &subject,
        &Question::about(check.arch.as_ref(), Some(check.components.clone())),
        task,
    )?;
    if !report.faults.is_empty() {
        return Ok(Err(CheckFailed(report.faults)));
    }
    let (staging, mut tree) = (store.stage()?, Tree::default());
    let json = serde_json::to_vec_pretty(&report).at("write a report in", store.root())?;
    tree.add_file(REPORT, staging.add_bytes(&json, Mode::FILE)?)?;
    staging.commit(&tree).map(Ok)
}

pub fn read_report(store: &Store, output: TreeHash) -> Result<Report, StoreError> {
    let file =
        store.trees.get(output)?.file(REPORT).map(|blob| store.blobs.read(&blob)).transpose()?;
    serde_json::from_slice(&file.unwrap_or_default()).at("read a report in", store.root())
}
