//! What keys, records and `gc` know of compiler caches.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::Record;

/// Enough to switch between two toolchains, without piling up a cache for each nightly toolchain.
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

/// Picks out, for `gc`, the compiler caches of a step's older toolchains.
#[derive(Default)]
pub struct Superseded(HashMap<String, usize>);

impl Superseded {
    /// Call this once for each record, newest first.
    pub fn includes(&mut self, record: &Record) -> bool {
        record.document.is_compiler_cache() && {
            let seen = self.0.entry(record.name.clone()).or_default();
            *seen += 1;
            *seen > TOOLCHAINS_KEPT
        }
    }
}
