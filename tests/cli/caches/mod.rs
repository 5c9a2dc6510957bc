//! Sharing results with other machines, through caches and bundles.

mod backends;
mod bundles;
mod faults;
mod gc;
mod privacy;
mod sharing;
mod signatures;
