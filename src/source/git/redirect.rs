//! Following a repository that has moved.
//!
//! When git follows a redirect itself, it goes on to send the first server's password to the
//! second. So git is told not to follow, and is run again with the new address.

use std::process::Command;

use url::Url;

use crate::net::{MAX_REDIRECTS, is_same_server};
use crate::source::SourceError;
use crate::source::tool::Output;

/// Environment variables for the git settings that change when a redirect is followed.
pub const ADDRESS_VARIABLE: &str = "RDRV_REMOTE";
pub const REDIRECTS_VARIABLE: &str = "RDRV_REDIRECTS";

/// What git adds to a repository's address. The second form is for an address with a query.
const ENDPOINTS: [&str; 3] = [
    "/info/refs?service=git-upload-pack",
    "/info/refs&service=git-upload-pack",
    "/git-upload-pack",
];

/// Has `run` run `git` against `address`, and again for each redirect.
pub fn follow(
    mut address: String,
    git: &mut Command,
    run: impl Fn(&mut Command) -> Result<Output, SourceError>,
) -> Result<Output, SourceError> {
    git.env(ADDRESS_VARIABLE, &address).env(REDIRECTS_VARIABLE, "false");
    let mut output = run(git)?;
    for _ in 0..MAX_REDIRECTS {
        if output.has_succeeded || !output.stderr.contains("returned error: 30") {
            break;
        }
        // Only git's trace tells where the redirect leads. It is never shown.
        let trace = run(git.env("GIT_TRACE_CURL", "2").env("GIT_TRACE_CURL_NO_DATA", "1"));
        git.env_remove("GIT_TRACE_CURL");
        let trace = trace?.stderr;
        match new_address(&address, &output.stderr, &trace) {
            Some(moved) => address = moved,
            None if has_login(&address) || headers(&trace, "Send", "authorization").count() > 0 => {
                break;
            }
            // The redirect passes through other pages. With no password to leak, git may follow it.
            None => return run(git.env(REDIRECTS_VARIABLE, "initial")),
        }
        output = run(git.env(ADDRESS_VARIABLE, &address))?;
    }
    Ok(output)
}

fn has_login(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| !url.username().is_empty() || url.password().is_some())
}

fn headers<'t>(trace: &'t str, direction: &str, name: &str) -> impl Iterator<Item = &'t str> {
    let marker = format!("{direction} header: ");
    let all = trace.lines().filter_map(move |line| line.split_once(&marker)?.1.split_once(':'));
    all.filter(move |(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}

fn new_address(address: &str, stderr: &str, trace: &str) -> Option<String> {
    // The user's `insteadOf` may have had git ask at another address.
    let asked = stderr.split_once("unable to access '").and_then(|(_, it)| it.split_once("': "));
    let asked = Url::parse(asked.map_or(address, |(asked, _)| asked)).ok()?;
    let location = headers(trace, "Recv", "location").last()?;
    let mut moved = asked.join("info/refs").ok()?.join(location).ok()?;
    if let Some(old) = Url::parse(address).ok().filter(|old| is_same_server(old, &moved)) {
        moved.set_username(old.username()).and(moved.set_password(old.password())).ok()?;
    }
    let base = ENDPOINTS.iter().find_map(|endpoint| moved.as_str().strip_suffix(endpoint))?;
    ["http", "https"].contains(&moved.scheme()).then(|| base.to_owned())
}
