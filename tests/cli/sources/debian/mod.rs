//! Debian packages, resolved and fetched by the host's real apt.

mod ownership;
mod packages;
mod repositories;
