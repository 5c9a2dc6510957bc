//! The caches and keys of a run, from flags, variables and configuration.

use super::failure::Failure;
use super::host;
use super::options::Options;
use super::signing_key::{KEY_VARIABLE, signing_key};
use crate::cache::{Address, Caches, Remote};
use crate::model::Reporter;
use crate::net::Net;
use crate::recipe::Config;
use crate::store::Store;

/// A Slurm job's `--push` and `--cache` with their passwords, one address a line. Other users can
/// read a job's arguments, but not its environment.
pub const JOB_PUSH_VARIABLE: &str = "RDRV_JOB_PUSH";
pub const JOB_CACHES_VARIABLE: &str = "RDRV_JOB_CACHES";

pub fn open<'a>(
    options: &Options,
    config: &Config,
    store: &'a Store,
    net: &Net,
    ui: &'a dyn Reporter,
) -> Result<Caches<'a>, Failure> {
    let mut addresses: Vec<&Address> = Vec::new();
    for address in options.caches.iter().chain(&options.push).chain(&config.caches) {
        let is_reachable = !net.is_offline() || matches!(address, Address::Folder(_));
        if !is_reachable && options.push.contains(address) {
            return Err(Failure::bad_input(format!("`--offline` forbids pushing to {address}"))
                .hint("leave one of the two out"));
        }
        if is_reachable && !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    let signer =
        if addresses.is_empty() { None } else { signing_key(options.signing_key.as_deref())? };
    if signer.is_none() && !options.push.is_empty() {
        let hint = format!(
            "make one with `rdrv keygen FILE`, and give it with `--signing-key FILE` or in {KEY_VARIABLE}"
        );
        return Err(Failure::bad_input("`--push` needs a signing key").hint(hint));
    }
    let trusted = [&options.trust[..], &config.trust].concat();
    if !addresses.is_empty() && signer.is_none() && trusted.is_empty() {
        ui.warn("no key is trusted, so nothing in a cache can be used (see `--trust`)");
    }
    let remotes =
        addresses.into_iter().map(|address| remote(address, options.push.contains(address), net));
    Ok(Caches::new(remotes.collect::<Result<_, _>>()?, trusted, signer, store, ui))
}

pub fn remote(address: &Address, is_writable: bool, net: &Net) -> Result<Remote, Failure> {
    Remote::new(address.clone(), is_writable, net, &host::aws()).map_err(|problem| {
        Failure::bad_input(format!("cannot use the cache {address}")).hint(problem)
    })
}
