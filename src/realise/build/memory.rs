//! The memory that the running builds hold, and which of them must stop when it is too much.

use std::collections::HashMap;
use std::sync::Mutex;

use super::machine::Memory;
use crate::model::{ByteSize, Key};
use crate::realise::resources::Overrun;
use crate::runtime::Locked;

/// One part in this many of the machine's memory has to stay free.
const RESERVE: u64 = 32;

pub struct MemoryTracker {
    budget: u64,
    builds: Mutex<HashMap<Key, Usage>>,
}

#[derive(Clone, Copy)]
struct Usage {
    used: u64,
    granted: u64,
}

/// One build's entry in the tracker. Dropping it removes the entry.
pub struct MemoryMeter<'a> {
    tracker: &'a MemoryTracker,
    key: Key,
    granted: u64,
}

impl MemoryTracker {
    pub fn new(budget: ByteSize) -> Self {
        Self { budget: budget.0, builds: Mutex::default() }
    }

    pub fn meter(&self, key: Key, granted: u64) -> MemoryMeter<'_> {
        MemoryMeter { tracker: self, key, granted }
    }
}

impl MemoryMeter<'_> {
    /// For a build whose share has changed.
    pub fn set_granted(&mut self, granted: u64) {
        self.granted = granted;
    }

    /// How much this build may use before all builds together pass the limit.
    pub fn room(&self) -> u64 {
        let builds = self.tracker.builds.locked();
        let others = builds.iter().filter(|(key, _)| **key != self.key);
        self.tracker.budget.saturating_sub(others.map(|(_, it)| it.used).sum())
    }

    /// A build may pass its grant while there is room. When there is none, the one that is
    /// furthest past its grant has to stop.
    pub fn report(&self, used: u64) -> Option<Overrun> {
        let mut builds = self.tracker.builds.locked();
        builds.insert(self.key, Usage { used, granted: self.granted });
        let (machine, sum) = (Memory::of_machine(), builds.values().map(|it| it.used).sum::<u64>());
        // Other programs use memory too. Stopping a build helps only if builds use a fair amount.
        let reserve = machine.total / RESERVE;
        let really_free = if sum > reserve { machine.free() } else { u64::MAX };
        let limit =
            self.tracker.budget.min(really_free.saturating_add(sum).saturating_sub(reserve));
        let excess = |it: &Usage| i128::from(it.used) - i128::from(it.granted);
        let (worst, _) = builds.iter().max_by_key(|(key, it)| (excess(it), **key))?;
        (sum > limit && *worst == self.key)
            .then_some(Overrun { used: ByteSize(used), limit: ByteSize(limit) })
    }
}

impl Drop for MemoryMeter<'_> {
    fn drop(&mut self) {
        self.tracker.builds.locked().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_furthest_past_its_grant_stops_and_only_when_room_runs_out() {
        let tracker = MemoryTracker::new(ByteSize(100));
        let (large, small) =
            (tracker.meter(Key::of(b"large"), 70), tracker.meter(Key::of(b"small"), 10));
        assert!(small.report(40).is_none());
        assert!(large.report(65).is_none());
        assert!(small.report(40).is_some());
        drop(small);
        assert!(large.report(100).is_none());
        assert!(large.report(101).is_some());
    }
}
