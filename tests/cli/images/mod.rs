//! OCI images: writing, inspecting and publishing them.

mod attributes;
mod bases;
mod configuration;
mod copied_attributes;
mod hosted_registries;
mod inspect;
mod inspect_symbols;
mod layouts;
mod provenance;
mod random_attributes;
mod registries;
mod registry_logins;
mod renamed_attributes;
mod setgid_folders;
mod slim;
