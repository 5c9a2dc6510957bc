//! Seeded choices.

/// The same choices for the same seed and case, whatever other cases run.
pub struct Dice(blake3::OutputReader);

impl Dice {
    pub fn new(seed: &str, case: usize) -> Self {
        Self(blake3::Hasher::new().update(format!("{seed}/{case}").as_bytes()).finalize_xof())
    }

    /// From 0 to `limit`, which is left out.
    pub fn below(&mut self, limit: usize) -> usize {
        let mut bytes = [0; 4];
        self.0.fill(&mut bytes);
        u32::from_le_bytes(bytes) as usize % limit.max(1)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }
}
