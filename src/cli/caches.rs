//! The caches and keys of a run, from flags, variables and configuration.

use std::ffi::OsStr;
use std::path::Path;

use super::failure::Failure;
use super::host;
use super::options::Options;
use super::ui::Ui;
use crate::cache::{Address, Caches, Remote, SigningKey};
use crate::model::Reporter;
use crate::net::Net;
use crate::recipe::Config;
use crate::store::Store;

pub const KEY_VARIABLE: &str = "RDRV_SIGNING_KEY";
/// A Slurm job's `--push` and `--cache` with their passwords, one address a line. Other users can
/// read a job's arguments, but not its environment.
pub const JOB_PUSH_VARIABLE: &str = "RDRV_JOB_PUSH";
pub const JOB_CACHES_VARIABLE: &str = "RDRV_JOB_CACHES";

pub fn open<'a>(
    options: &Options,
    config: &Config,
    store: &'a Store,
    net: &Net,
    ui: &'a Ui,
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
    let signer = if addresses.is_empty() { None } else { signing_key(options)? };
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

pub fn signing_key(options: &Options) -> Result<Option<SigningKey>, Failure> {
    Ok(signing_key_text(options)?.and_then(|text| SigningKey::parse(&text)))
}

/// The variable holds the key itself, as a CI secret does, or the path of its file. Whatever was
/// given may be the secret, so no message repeats it.
pub fn signing_key_text(options: &Options) -> Result<Option<String>, Failure> {
    let from_variable = std::env::var_os(KEY_VARIABLE).filter(|value| !value.is_empty());
    let (origin, given): (_, &OsStr) = match (&options.signing_key, &from_variable) {
        (Some(path), _) => ("`--signing-key`", path.as_ref()),
        (None, Some(value)) => (KEY_VARIABLE, value),
        (None, None) => return Ok(None),
    };
    let wrong = |problem: String| {
        Failure::bad_input(format!("{origin} {problem}"))
            .hint("a signing key is the file that `rdrv keygen FILE` writes")
    };
    let text = match given.to_str().filter(|text| SigningKey::looks_like_one(text)) {
        Some(text) => text.to_owned(),
        None => std::fs::read_to_string(Path::new(given))
            .map_err(|error| wrong(format!("names no file that can be read: {error}")))?,
    };
    SigningKey::parse(&text)
        .map(|_| Some(text))
        .ok_or_else(|| wrong("is not a signing key".to_owned()))
}
