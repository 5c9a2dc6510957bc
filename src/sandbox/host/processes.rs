//! Finding a sandbox's processes, and adding up their memory.
//!
//! A cgroup would do this for us, but users are seldom allowed to make one.

use std::collections::HashMap;

pub struct ProcessTree {
    root: u32,
    /// For each process that has been seen, whether it descends from the root.
    known: HashMap<u32, bool>,
}

impl ProcessTree {
    pub fn below(root: u32) -> Self {
        Self { root, known: HashMap::new() }
    }

    /// Lists the processes again, and adds up their memory. See `Running::memory`.
    pub fn memory(&mut self, recount_above: u64) -> u64 {
        let descendants = self.descendants();
        let resident = |id: &u32| sum_of(*id, "status", &["RssAnon:", "RssShmem:"]).unwrap_or(0);
        let total = descendants.iter().map(resident).sum();
        if total <= recount_above {
            return total;
        }
        // After a fork, parent and child both count the pages that they share.
        let share = |id: &u32| sum_of(*id, "smaps_rollup", &["Pss_Anon:", "Pss_Shmem:"]);
        descendants.iter().map(|id| share(id).unwrap_or_else(|| resident(id))).sum()
    }

    /// The threads of the processes that the last call of `memory` found.
    pub fn threads(&self) -> impl Iterator<Item = u32> {
        let descendants = self.known.iter().filter(|(_, is_ours)| **is_ours);
        descendants.flat_map(|(id, _)| numbers_in(format!("/proc/{id}/task")))
    }

    fn descendants(&mut self) -> Vec<u32> {
        let ids = numbers_in("/proc".to_owned());
        self.known = ids.filter_map(|id| Some((id, self.descends(id)?))).collect();
        self.known.iter().filter(|(_, is_ours)| **is_ours).map(|(id, _)| *id).collect()
    }

    /// `None` if an ancestor has just ended. The next scan finds the process's new parent.
    fn descends(&self, mut id: u32) -> Option<bool> {
        loop {
            if let Some(&is_ours) = self.known.get(&id) {
                return Some(is_ours);
            }
            match status_field(id, 1)?.parse().ok()? {
                0 => return Some(false),
                parent if parent == self.root => return Some(true),
                parent if parent == std::process::id() => return Some(false),
                parent => id = parent,
            }
        }
    }
}

pub fn is_runnable(thread: u32) -> bool {
    status_field(thread, 0).is_some_and(|state| state == "R")
}

/// A field of `/proc/ID/stat`, counted from the state.
fn status_field(id: u32, number: usize) -> Option<String> {
    let stat = std::fs::read(format!("/proc/{id}/task/{id}/stat")).ok()?;
    // The program's name comes before the state, and may hold anything.
    let fields = String::from_utf8_lossy(stat.rsplit(|&byte| byte == b')').next()?);
    fields.split_whitespace().nth(number).map(str::to_owned)
}

fn numbers_in(folder: String) -> impl Iterator<Item = u32> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn sum_of(id: u32, file: &str, fields: &[&str]) -> Option<u64> {
    let bytes = std::fs::read(format!("/proc/{id}/{file}")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let kibibytes = |field: &&str| {
        let value = text.lines().find_map(|line| line.strip_prefix(field))?;
        value.split_whitespace().next()?.parse::<u64>().ok()
    };
    fields.iter().map(kibibytes).sum::<Option<u64>>().map(|sum| sum << 10)
}
