//! Answering a repeated command from its receipt, without evaluating a recipe.
//!
//! That is sound only while all that could change the answer is checked: the program, the command,
//! the variables and files that the recipes saw, and what the run left in the store. In any doubt
//! the command just runs.

use std::os::unix::fs::MetadataExt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::variables::Variables;
use super::workspace::Workspace;
use super::{caches, host};
use crate::model::BlobHash;
use crate::recipe::ReadSet;
use crate::runtime::Locked;
use crate::store::{ReceiptFiles, Store};

#[derive(Serialize, Deserialize)]
struct Repeatable<T> {
    variables: Variables,
    circumstances: BlobHash,
    sightings: ReadSet,
    answer: T,
}

impl Workspace<'_> {
    pub fn earlier_answer<T: DeserializeOwned>(&self) -> Option<T> {
        // A command with a slip in it is to leave no new store behind.
        let store = Store::is_at(self.store_folder()).then(|| self.store().ok())??;
        // A variable or a key that is wrong is an error, even where nothing needs it.
        let net = self.net().ok()?;
        self.sources(&store, &net).ok()?;
        caches::open(self.options, &self.config, &store, &net, self.ui).ok()?;

        let is_same = |earlier: &Repeatable<T>| {
            self.circumstances(&earlier.variables) == Some(earlier.circumstances)
                && self.project.is_unchanged_since(&earlier.sightings, &store)
        };
        let earlier = store.receipts.get(command_name()?, is_same).ok()??;
        earlier.variables.announced.into_iter().for_each(|what| self.announce(what));
        Some(earlier.answer)
    }

    /// Without a receipt the next run only takes longer, so a failure is of no account.
    pub fn keep_answer(&self, store: &Store, receipt_files: ReceiptFiles, answer: impl Serialize) {
        let variables = self.variables.locked().clone();
        if let (Some(name), Some(circumstances)) = (command_name(), self.circumstances(&variables))
        {
            let sightings = self.project.read_set();
            let content = Repeatable { variables, circumstances, sightings, answer };
            let _ = store.receipts.add(name, receipt_files, content);
        }
    }

    /// All that counts and is neither in the command nor in a file that was read.
    fn circumstances(&self, variables: &Variables) -> Option<BlobHash> {
        let program = std::fs::metadata("/proc/self/exe").ok()?;
        let all = (
            (program.ino(), program.len(), program.created().ok(), program.modified().ok()),
            (self.project.root(), &self.project.locks, host::config_file()),
            self.options.command_line(&[]),
            host::local_arches(),
            Vec::from_iter(variables.read.iter().map(|name| host::text(name))),
        );
        Some(BlobHash::of(&serde_json::to_vec(&all).ok()?))
    }
}

fn command_name() -> Option<BlobHash> {
    let command = (host::working_folder().ok()?, Vec::from_iter(std::env::args_os().skip(1)));
    Some(BlobHash::of(&serde_json::to_vec(&command).ok()?))
}
