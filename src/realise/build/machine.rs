//! The cores and the memory that this process really has, its cgroups considered.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu};
use nix::sys::sysinfo::sysinfo;
use nix::unistd::Pid;

/// The file names of one version of cgroups.
struct Controller {
    /// As `/proc/self/cgroup` lists it.
    name: &'static str,
    limit: &'static str,
    /// The line of `memory.stat` for what the kernel cannot take back.
    held: &'static str,
}

const CONTROLLERS: [Controller; 2] = [
    Controller { name: "", limit: "memory.max", held: "anon " },
    Controller { name: "memory", limit: "memory.limit_in_bytes", held: "total_rss " },
];

pub struct Memory {
    /// Without swap.
    pub total: u64,
    pub swap: u64,
    /// The cgroups that allow less than the host has: each one's limit, and the file and
    /// line that give its usage.
    cgroups: Vec<(u64, PathBuf, &'static str)>,
}

impl Memory {
    pub fn of_machine() -> &'static Self {
        static MEMORY: OnceLock<Memory> = OnceLock::new();
        MEMORY.get_or_init(|| {
            let system = sysinfo().expect("`sysinfo` fails only for a bad pointer");
            let (total, swap) = (system.ram_total(), system.swap_total());
            Self::within(total, swap, &read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"))
        })
    }

    fn within(total: u64, swap: u64, memberships: &str, mounted: &Path) -> Self {
        let mut cgroups = Vec::new();
        for line in memberships.lines() {
            let [_, names, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
            let is_listed = |it: &&Controller| names.split(',').any(|name| name == it.name);
            let Some(controller) = CONTROLLERS.iter().find(is_listed) else { continue };
            // In a container the path may be the host's, and only the top folder exist.
            for group in Path::new(path.trim_start_matches('/')).ancestors() {
                let folder = mounted.join(controller.name).join(group);
                let limit = read(folder.join(controller.limit)).trim().parse().unwrap_or(u64::MAX);
                if limit < total {
                    cgroups.push((limit, folder.join("memory.stat"), controller.held));
                }
            }
        }
        match cgroups.iter().map(|(limit, ..)| *limit).min() {
            Some(total) => Self { total, swap: 0, cgroups },
            None => Self { total, swap, cgroups },
        }
    }

    /// How much more could be used now before the kernel has to kill something.
    pub fn free(&self) -> u64 {
        let host = read("/proc/meminfo");
        let available = number_after(&host, "MemAvailable:").unwrap_or(u64::MAX >> 12);
        let on_host = (available + number_after(&host, "SwapFree:").unwrap_or(0)) << 10;
        let in_cgroups = self.cgroups.iter().map(|(limit, stat, held)| {
            limit.saturating_sub(number_after(&read(stat), held).unwrap_or(0))
        });
        in_cgroups.fold(on_host, u64::min)
    }
}

/// The cores for the jobs with these numbers. The count starts at the core that the kernel first
/// gave this process, so that two runs which each take a few do not get the same ones.
pub fn cores_of(jobs: &[usize]) -> Vec<usize> {
    static CORES: OnceLock<Vec<usize>> = OnceLock::new();
    let cores = CORES.get_or_init(|| {
        let allowed = sched_getaffinity(Pid::this()).unwrap_or_default();
        let mut cores: Vec<_> =
            (0..CpuSet::count()).filter(|&it| allowed.is_set(it) == Ok(true)).collect();
        let current = sched_getcpu().unwrap_or(0);
        cores.sort_by_key(|&core| core < current);
        cores
    });
    jobs.iter().filter_map(|job| Some(cores[job.checked_rem(cores.len())?])).collect()
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

fn number_after(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_counts_in_either_version() {
        let mounted = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("a/memory.max", "3000\n"),
            ("a/memory.stat", "anon_thp 7\nanon 1000\n"),
            ("a/b/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "5000\n"),
            ("memory/memory.stat", "rss 1\ntotal_rss 4500\n"),
        ] {
            let path = mounted.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let memory = |memberships| {
            let memory = Memory::within(8000, 100, memberships, mounted.path());
            (memory.total, memory.swap, memory.free().min(9999))
        };
        assert_eq!(memory("0::/a/b\n"), (3000, 0, 2000));
        assert_eq!(memory("4:memory:/docker/x\n1:cpu:/a\n"), (5000, 0, 500));
        assert_eq!(memory("0::/\n"), (8000, 100, 9999));
    }
}
