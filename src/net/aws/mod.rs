//! AWS's settings and credentials. reqsign knows the sources; files, programs and HTTP are ours.

mod chain;
mod context;

pub use chain::Aws;
