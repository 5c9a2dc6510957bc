//! Reading a member's long name, attributes and sparse map, which are held in memory.

use std::io;

use crate::model::ByteSize;
use crate::model::limits::LimitExceeded;
use crate::source::archive::input::Input;

const MAX_METADATA: u64 = 16 << 20;

/// The archive's stream, with a limit on the metadata of each member.
pub struct MeteredInput<'a> {
    pub input: Input<'a>,
    /// The bytes of metadata that the current member has had so far.
    pub metadata_size: u64,
}

impl MeteredInput<'_> {
    pub fn metadata(&mut self, size: u64) -> io::Result<Vec<u8>> {
        self.metadata_size = self.metadata_size.saturating_add(size);
        if self.metadata_size > MAX_METADATA {
            return Err(LimitExceeded::Headers(ByteSize(MAX_METADATA)).into());
        }
        self.input.read_vec(size)
    }
}
