//! Each kind of source: how it is pinned, fetched and unpacked.

mod archives;
mod debian;
mod escapes;
mod git;
mod git_servers;
mod limits;
mod local;
mod oci;
mod patches;
mod url;
mod wheels;
