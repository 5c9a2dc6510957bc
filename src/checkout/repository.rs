//! Creating and opening a checkout's repository, so that the user's git configuration changes nothing.

use std::path::Path;

use git2::{Config, ConfigLevel, ObjectFormat, RefFormat, Repository, RepositoryInitOptions};

use super::error::CheckoutError;
use crate::store::fs::At;

pub const BRANCH: &str = "refs/heads/work";
/// Overrides the source's `.gitattributes`, so that git never changes a file's bytes.
const ATTRIBUTES: &str = "* -text -eol -filter -ident -working-tree-encoding\n";
/// Otherwise libgit2 reads these two files from the user's `~/.config/git`.
const NO_USER_FILES: &str = "[core]\nattributesFile = /dev/null\nexcludesFile = /dev/null\n";

pub fn create(folder: &Path, origin: Option<&str>) -> Result<Repository, CheckoutError> {
    let mut options = RepositoryInitOptions::new();
    options.external_template(false).initial_head(BRANCH)?;
    options.object_format(ObjectFormat::Sha1).ref_format(RefFormat::Files);
    if let Some(url) = origin {
        options.origin_url(url)?;
    }
    Repository::init_opts(folder, &options)?;
    let info = folder.join(".git/info");
    std::fs::create_dir_all(&info)
        .and_then(|()| std::fs::write(info.join("attributes"), ATTRIBUTES))
        .at("write in", &info)?;
    open(folder)
}

/// Only the repository's own configuration applies.
pub fn open(folder: &Path) -> Result<Repository, CheckoutError> {
    // Opening as bare loads no configuration. It also skips the check of the folder's owner, which
    // guards against hooks and filters: libgit2 runs neither.
    let mut repository = Repository::open_bare(folder.join(".git"))?;
    let mut config = Config::create_from_str(NO_USER_FILES)?;
    config.add_file(&repository.path().join("config"), ConfigLevel::Global, false)?;
    repository.set_config(&config)?;
    repository.set_workdir(folder, false)?;
    Ok(repository)
}
