//! The rules that apply to a whole root, beside those on the GPU code of each component.

pub mod duplicates;
pub mod libraries;
pub mod opt_rocm;
pub mod symbols;
