//! OCI images: writing, inspecting and publishing them.

mod inspect;
mod inspect_symbols;
mod layouts;
mod provenance;
mod registries;
