//! A cache in an S3 bucket: `s3://BUCKET/PREFIX`, with `?endpoint=`, `&region=` and `&anonymous` if need be.

mod client;
mod location;
mod objects;

pub use location::shown;
pub use objects::S3;
