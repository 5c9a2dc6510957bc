//! Sharing results with other machines, through caches and bundles.

mod aws_credentials;
mod backends;
mod bundles;
mod faults;
mod gc;
mod github_packages;
mod privacy;
mod s3;
mod sharing;
mod signatures;
