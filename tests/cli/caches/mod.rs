//! Sharing results with other machines, through caches and bundles.

mod backends;
mod bundles;
mod faults;
mod privacy;
mod sharing;
