//! Cores and memory: what all builds may have, what one asks for, and what it is given.

use std::num::NonZeroUsize;

use crate::model::ByteSize;

/// What all running builds may have together.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub jobs: NonZeroUsize,
    pub memory: ByteSize,
}

/// What a build asks for.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub memory_per_job: u64,
    pub max_jobs: usize,
}

impl Default for Demand {
    fn default() -> Self {
        Self { memory_per_job: 0, max_jobs: usize::MAX }
    }
}

/// What a running build has been given.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    /// The numbers of its job slots. Each slot maps to a core.
    pub jobs: Vec<usize>,
    pub memory: u64,
}

/// A build used `used` of memory, when all builds together could have `limit`.
#[derive(Clone, Copy, Debug)]
pub struct Overrun {
    pub used: ByteSize,
    pub limit: ByteSize,
}
