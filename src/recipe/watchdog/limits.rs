//! The limits, and the errors for exceeding them.

use std::time::Duration;

use crate::model::ByteSize;
use crate::recipe::error::InputError;

pub const MAX_MEMORY: usize = 1 << 30;
/// For loading, and for each round. One tick may stand for much work, such as a sort.
pub const MAX_TIME: Duration = Duration::from_secs(30);
pub const RUNAWAY_HINT: &str = "look for a loop that runs away; long work belongs in a derivation";

pub fn too_much_memory() -> InputError {
    let limit = ByteSize(MAX_MEMORY as u64);
    InputError::new(format!("the recipes need more than {limit} of memory"), RUNAWAY_HINT)
}

pub fn too_much_time() -> InputError {
    InputError::new(
        format!("the recipes have run for more than {} s", MAX_TIME.as_secs()),
        RUNAWAY_HINT,
    )
}
