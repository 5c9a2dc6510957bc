//! Where apt, Debian's mirror and its keyring come from: the user, the host, or Debian's image.

use std::path::Path;
use std::process::Command;

use url::Url;

use super::AptError;
use super::config::{APT_HELPER, KEYRING};
use super::repository::Root;
use crate::model::Task;
use crate::source::oci::tool_image;
use crate::source::tool::{Output, Tick, Tools, indented};
use crate::source::{SourceError, Sources};
use crate::store::fs::At;

const IMAGE: &str = "debian:stable-slim";

/// The address that apt uses for a repository, with no trailing slash. `None` means Debian's own.
pub(super) fn address_of(
    sources: &Sources<'_>,
    archive: Option<&Url>,
    task: &dyn Task,
) -> Result<String, SourceError> {
    let named = archive.map_or_else(|| debian_mirror(sources, task), |url| Ok(url.to_string()))?;
    let address = sources.net.mirrors().rewrite(&format!("{}/", named.trim_end_matches('/')));
    // With `file:`, apt would use the files where they lie instead of fetching them.
    let address =
        address.strip_prefix("file:").map_or(address.clone(), |path| format!("copy:{path}"));
    Ok(address.trim_end_matches('/').replace(' ', "%20"))
}

fn debian_mirror(sources: &Sources<'_>, task: &dyn Task) -> Result<String, SourceError> {
    sources.apt.mirror.get((), || {
        if let Some(mirror) = sources.apt.local_mirror() {
            return Ok(mirror);
        }
        let repositories = debian_image(sources, task)?.repositories()?;
        let main = repositories.into_iter().find(|it| !it.words.contains("-security"));
        Ok(main.ok_or(AptError::NoMirror)?.url.into())
    })
}

pub(super) fn debian_keyring(
    sources: &Sources<'_>,
    task: &dyn Task,
) -> Result<Vec<u8>, SourceError> {
    match sources.apt.local_keyring() {
        Some(file) if file.is_file() => Ok(std::fs::read(file).at("read", file)?),
        Some(file) => Err(AptError::NoKeyring(file.to_owned()).into()),
        None => Ok(debian_image(sources, task)?
            .read(KEYRING)?
            .ok_or(AptError::NoKeyring(KEYRING.into()))?),
    }
}

fn debian_image<'a>(sources: &Sources<'a>, task: &dyn Task) -> Result<Root<'a>, SourceError> {
    Ok(Root {
        store: sources.store,
        tree: sources.store.trees.get(tool_image(sources, IMAGE, task)?)?,
    })
}

/// Runs one of apt's programs, which will read from `addresses`.
pub(super) fn run_apt(
    sources: &Sources<'_>,
    command: &mut Command,
    addresses: &[String],
    task: &dyn Task,
    tick: Tick<'_>,
) -> Result<Output, SourceError> {
    if Path::new(APT_HELPER).exists() {
        let mut servers =
            addresses.iter().filter_map(|it| Url::parse(it).ok()).filter(Url::has_host);
        if !servers.all(|it| sources.net.may_log_in(crate::net::authority(&it))) {
            command.args([
                "-o",
                "Dir::Etc::netrc=/dev/null",
                "-o",
                "Dir::Etc::netrcparts=/dev/null",
            ]);
        }
        return Tools::run(command, b"", tick);
    }
    let folders = addresses.iter().filter_map(|it| {
        Url::parse(&format!("file:{}", it.strip_prefix("copy:")?)).ok()?.to_file_path().ok()
    });
    // There is one user in a sandbox, so apt cannot change to another.
    let mut as_root = Command::new(command.get_program());
    command.get_current_dir().map(|folder| as_root.current_dir(folder));
    as_root.args(["-o", "APT::Sandbox::User=root"]).args(command.get_args());
    sources.tools.run_in(
        sources.store,
        tool_image(sources, IMAGE, task)?,
        &as_root,
        &Vec::from_iter(folders),
        tick,
    )
}

/// apt's error output, without its warnings about our private folders.
pub(super) fn error_text(output: &Output) -> String {
    let stdout = output.text();
    let unmet = stdout.lines().skip_while(|line| !line.contains("unmet dependencies"));
    indented(unmet.chain(output.stderr.lines()).filter(|line| !line.contains("unsandboxed")))
}
