//! What rdrv knows about AMD's GPUs: their arches, their code and kernel files, and which are in this host.

mod catalogue;
mod formats;
mod kernel_files;
mod thin;
mod topology;
pub mod wsl;

pub use catalogue::{arch_of_product, known_arches, rocm_arches};
pub use formats::{
    Binary, Bundles, FormatError, HostCode, Import, KpackReference, Symbols, Target, Targets,
    library_names, mentions, read, read_loader_cache,
};
pub use kernel_files::{ArchPattern, for_arch, is_kernel_file, named_arches};
pub use thin::thin_bundles;
pub use topology::{TOPOLOGY, local_arches};
