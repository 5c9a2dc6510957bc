//! The documents whose hashes are keys.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Key, TreeHash};

const COMPILER_CACHE_KIND: &str = "compiler_cache";

/// Everything that decides a step's output, as JSON with sorted keys.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Value")]
pub struct Document(Arc<Value>);

impl From<Value> for Document {
    fn from(json: Value) -> Self {
        Self(json.into())
    }
}

impl Serialize for Document {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}

impl Document {
    pub(super) fn new(action: &impl Serialize, version: u32) -> Self {
        let mut json = serde_json::to_value(action).expect("an action has only text as map keys");
        json["version"] = version.into();
        json.sort_all_objects();
        json.into()
    }

    /// A ccache folder is not a step, but it is stored under a record too.
    pub fn of_compiler_cache(step: &str, toolchain: Key, is_private: bool) -> Self {
        // Shortened, or `gc` would take this hash for an input to keep.
        let toolchain = format!("{toolchain:.32}");
        let kind = COMPILER_CACHE_KIND;
        serde_json::json!({"kind": kind, "private": is_private, "step": step, "toolchain": toolchain})
            .into()
    }

    pub(super) fn is_compiler_cache(&self) -> bool {
        self.json()["kind"] == COMPILER_CACHE_KIND
    }

    /// A frozen release is not a step, but a cache holds it under a record too.
    pub fn of_release(name: &str) -> Self {
        serde_json::json!({"kind": "release", "name": name}).into()
    }

    pub fn version(&self) -> Option<u64> {
        self.json()["version"].as_u64()
    }

    pub fn at_version(&self, version: u64) -> Self {
        let mut json = self.json().clone();
        json["version"] = version.into();
        json.into()
    }

    pub fn key(&self) -> Key {
        Key::of(&serde_json::to_vec(self).expect("JSON can be written as JSON"))
    }

    /// Every value that could be a tree's hash, and so the trees of all its inputs.
    pub fn hashes(&self) -> Vec<TreeHash> {
        let (mut hashes, mut pending) = (Vec::new(), vec![self.json()]);
        while let Some(value) = pending.pop() {
            match value {
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => pending.extend(members.values()),
                _ => hashes.extend(value.as_str().and_then(|text| text.parse::<TreeHash>().ok())),
            }
        }
        hashes
    }

    pub fn json(&self) -> &Value {
        &self.0
    }
}
