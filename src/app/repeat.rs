//! Answering a repeated command from its receipt, without evaluating a recipe.
//!
//! That is sound only while all that could change the answer is checked: the program, the command,
//! the variables and files that the recipes saw, and what the run left in the store. In any doubt
//! the command just runs.

use std::os::unix::fs::MetadataExt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::variables::VariableLog;
use super::workspace::Workspace;
use super::{caches, host};
use crate::model::{BlobHash, Key};
use crate::recipe::ReadSet;
use crate::store::{ReceiptFiles, Store};

#[derive(Serialize, Deserialize)]
struct Receipt<T> {
    variables: VariableLog,
    environment: BlobHash,
    read_set: ReadSet,
    answer: T,
}

/// The steps of `keys_of` count as used.
pub fn earlier_answer<T: DeserializeOwned>(
    workspace: &Workspace<'_>,
    keys_of: impl FnOnce(&T) -> Vec<Key>,
) -> Option<T> {
    // A mistyped command must not create a store.
    let store = Store::is_at(workspace.store_folder()).then(|| workspace.store().ok())??;
    // A variable or a key that is wrong is an error, even where nothing needs it.
    let net = workspace.net().ok()?;
    workspace.sources(&store, &net).ok()?;
    caches::open(workspace.options, &workspace.config, &store, &net, workspace.ui).ok()?;

    let is_same = |earlier: &Receipt<T>| {
        environment(workspace, &earlier.variables) == Some(earlier.environment)
            && workspace.project.is_unchanged_since(&earlier.read_set, &store)
    };
    let earlier = store.receipts.get(command_name()?, is_same).ok()??;
    store.usage.note(keys_of(&earlier.answer));
    earlier.variables.announced.into_iter().for_each(|what| workspace.variables.announce(what));
    Some(earlier.answer)
}

/// Without a receipt the next run only takes longer, so a failure is ignored.
pub fn keep_answer(
    workspace: &Workspace<'_>,
    store: &Store,
    receipt_files: ReceiptFiles,
    answer: impl Serialize,
) {
    let variables = workspace.variables.log();
    if let (Some(name), Some(environment)) = (command_name(), environment(workspace, &variables)) {
        let read_set = workspace.project.read_set();
        let content = Receipt { variables, environment, read_set, answer };
        let _ = store.receipts.add(name, receipt_files, content);
    }
}

/// A hash of all that affects the answer and is neither in the command nor in a file that was read.
fn environment(workspace: &Workspace<'_>, variables: &VariableLog) -> Option<BlobHash> {
    let program = std::fs::metadata("/proc/self/exe").ok()?;
    let all = (
        (program.ino(), program.len(), program.created().ok(), program.modified().ok()),
        (workspace.project.root(), &workspace.project.locks, host::config_file()),
        workspace.options.command_line(&[]),
        host::local_arches(),
        Vec::from_iter(variables.read.iter().map(|name| host::text(name))),
    );
    Some(BlobHash::of(&serde_json::to_vec(&all).ok()?))
}

fn command_name() -> Option<BlobHash> {
    let command = (host::working_folder().ok()?, Vec::from_iter(std::env::args_os().skip(1)));
    Some(BlobHash::of(&serde_json::to_vec(&command).ok()?))
}
