//! The memory that the running builds hold, and which of them must stop when it is too much.

use std::collections::HashMap;
use std::sync::Mutex;

use super::machine::Memory;
use crate::model::{ByteSize, Key};
use crate::runtime::Locked;

/// The share of its memory that the machine is never to be left without.
const RESERVE: u64 = 32;

pub struct Gauge {
    budget: u64,
    builds: Mutex<HashMap<Key, Holding>>,
}

#[derive(Clone, Copy)]
struct Holding {
    used: u64,
    granted: u64,
}

/// One build's place on the gauge, until it is dropped.
pub struct Meter<'a> {
    gauge: &'a Gauge,
    key: Key,
    granted: u64,
}

/// A build held `used`, where all builds together could have `limit`.
#[derive(Clone, Copy, Debug)]
pub struct Overrun {
    pub used: ByteSize,
    pub limit: ByteSize,
}

impl Gauge {
    pub fn new(budget: ByteSize) -> Self {
        Self { budget: budget.0, builds: Mutex::default() }
    }

    pub fn meter(&self, key: Key, granted: u64) -> Meter<'_> {
        Meter { gauge: self, key, granted }
    }
}

impl Meter<'_> {
    /// For a build whose share has changed.
    pub fn set_granted(&mut self, granted: u64) {
        self.granted = granted;
    }

    /// What this build may take before the sum is too much.
    pub fn room(&self) -> u64 {
        let builds = self.gauge.builds.locked();
        let others = builds.iter().filter(|(key, _)| **key != self.key);
        self.gauge.budget.saturating_sub(others.map(|(_, it)| it.used).sum())
    }

    /// A build may pass its grant while there is room. When there is none, the one that is
    /// furthest past its grant has to stop.
    pub fn report(&self, used: u64) -> Option<Overrun> {
        let mut builds = self.gauge.builds.locked();
        builds.insert(self.key, Holding { used, granted: self.granted });
        let (machine, sum) = (Memory::of_machine(), builds.values().map(|it| it.used).sum::<u64>());
        // Other programs take memory too. Builds that hold next to none cannot cure that.
        let reserve = machine.total / RESERVE;
        let really_free = if sum > reserve { machine.free() } else { u64::MAX };
        let limit = self.gauge.budget.min(really_free.saturating_add(sum).saturating_sub(reserve));
        let excess = |it: &Holding| i128::from(it.used) - i128::from(it.granted);
        let (worst, _) = builds.iter().max_by_key(|(key, it)| (excess(it), **key))?;
        (sum > limit && *worst == self.key)
            .then_some(Overrun { used: ByteSize(used), limit: ByteSize(limit) })
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.gauge.builds.locked().remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_furthest_past_its_grant_stops_and_only_when_room_runs_out() {
        let gauge = Gauge::new(ByteSize(100));
        let (large, small) =
            (gauge.meter(Key::of(b"large"), 70), gauge.meter(Key::of(b"small"), 10));
        assert!(small.report(40).is_none());
        assert!(large.report(65).is_none());
        assert!(small.report(40).is_some());
        drop(small);
        assert!(large.report(100).is_none());
        assert!(large.report(101).is_some());
    }
}
