//! The content-addressed data: files, and the trees that list them.

pub mod blobs;
pub mod downloads;
pub mod staging;
pub mod trees;
