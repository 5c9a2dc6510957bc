//! Libraries whose source files were not all compiled for the same GPUs.
//!
//! HIP loads such a library, and fails only when a kernel of a file without the GPU's code starts.

use crate::gpu::{Bundles, Target, Targets};

#[derive(Default)]
pub struct SourceFiles {
    pub bundles: Bundles,
    /// PyTorch and ROCm's libraries compile some files for a few arches, and call them only on those.
    pub are_chosen_by_arch: bool,
}

impl SourceFiles {
    /// How many of them `gpu` needs and lacks, and how many there are. `None` if the library works.
    pub fn lacking(&self, gpu: Target) -> Option<(usize, usize)> {
        let serves = |targets: &Targets| targets.iter().any(|it| it.runs_on(gpu));
        let built_for =
            Targets::from_iter(self.bundles.keys().filter(|it| serves(it)).flatten().copied());
        let is_ignored =
            |targets: &Targets| self.are_chosen_by_arch && targets.is_subset(&built_for);
        let others = self.bundles.iter().filter(|(it, _)| !serves(it) && !is_ignored(it));
        let (lacking, total) = (others.map(|(_, count)| count).sum(), self.bundles.values().sum());
        // A few files may be forced to an arch that the rest was not built for.
        let tolerated = if self.are_chosen_by_arch { total / 2 } else { 0 };
        (lacking > tolerated).then_some((lacking, total))
    }
}
