//! What keys, records and `gc` know of compiler caches.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Document, Key, Record};

const KIND: &str = "compiler_cache";
/// Enough to go back and forth between two, while a nightly toolchain leaves no trail.
const TOOLCHAINS_KEPT: usize = 2;

/// A derivation's `compiler_cache` argument.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompilerCacheArgument<T> {
    /// `None` for the base.
    pub toolchain: Option<T>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Compiles {
    pub hits: u64,
    pub misses: u64,
}

impl fmt::Display for Compiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { hits, misses } = self;
        let (s, es) = (if *hits == 1 { "" } else { "s" }, if *misses == 1 { "" } else { "es" });
        write!(f, "{hits} hit{s}, {misses} miss{es}")
    }
}

impl Document {
    /// A ccache folder is no step, but it is kept under a record too.
    pub fn of_compiler_cache(step: &str, toolchain: Key, is_private: bool) -> Self {
        // Shortened, or `gc` would take it for an input to keep.
        let toolchain = format!("{toolchain:.32}");
        serde_json::json!({"kind": KIND, "private": is_private, "step": step, "toolchain": toolchain})
            .into()
    }
}

/// Picks out, for `gc`, the compiler caches of a step's older toolchains.
#[derive(Default)]
pub struct Superseded(HashMap<String, usize>);

impl Superseded {
    /// Ask about each record once, newest first.
    pub fn includes(&mut self, record: &Record) -> bool {
        record.document.json()["kind"] == KIND && {
            let seen = self.0.entry(record.name.clone()).or_default();
            *seen += 1;
            *seen > TOOLCHAINS_KEPT
        }
    }
}
