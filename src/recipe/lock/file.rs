//! A track's lock on disk.

use std::fs::File;
use std::path::Path;

use super::contents::Lock;
use super::query::Query;
use crate::model::redact;
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::project::{Project, TRACKS};
use crate::runtime::{check_cancelled, lock_exclusive};
use crate::store::fs::{self, At};

pub struct LockFile<'a> {
    pub project: &'a Project,
    pub path: &'a Path,
}

impl LockFile<'_> {
    /// Outside a project, the lock that ships with the recipes is used until the user has their own.
    pub fn read(&self) -> Result<Lock, RecipeError> {
        let name = self.path.file_name().unwrap_or_default();
        let shipped = self.project.root().join(TRACKS).join(name);
        let file = match self.project.read(self.path)? {
            None if self.path != shipped => self.project.read(shipped)?,
            file => file,
        };
        Ok(file.as_ref().map(Lock::parse).transpose()?.unwrap_or_default())
    }

    /// The error for a question of the source `name` that `--locked` forbids asking.
    pub fn lacks(&self, name: &str) -> InputError {
        let lock = self.project.shown(self.path);
        let message = format!("`{lock}` has no answer for `{name}`, and `--locked` forbids asking");
        InputError::new(message, "run once without `--locked`, and keep the lock")
    }

    pub fn write(&self, lock: &Lock) -> Result<(), RecipeError> {
        Ok(fs::write_durably(self.path, lock.to_text().as_bytes())?)
    }

    /// Hold the result from reading the lock to writing it, so that concurrent runs get the same
    /// answers.
    pub fn reserve(&self) -> Result<File, RecipeError> {
        let folder = self.path.parent().unwrap_or(self.path);
        self.project.check_links(folder)?;
        let reserve = || {
            std::fs::create_dir_all(folder)?;
            // The folder is locked, since the file is replaced. NFS refuses this, so runs there race.
            let handle = File::open(folder)?;
            if lock_exclusive(&handle).is_err() {
                check_cancelled()?;
            }
            std::io::Result::Ok(handle)
        };
        Ok(reserve().at("write in", folder)?)
    }

    /// Whether the file, which was read as `lock`, has a token in an address. Earlier versions of
    /// rdrv wrote an address's query as it was.
    pub fn holds_token(&self, lock: &Lock) -> bool {
        let has_query = |query: &Query| query.address().is_some_and(|it| it.contains('?'));
        let holds_token = |line: &str| line.starts_with("url = ") && redact(line) != line;
        lock.answers.keys().any(has_query)
            && std::fs::read_to_string(self.path).is_ok_and(|it| it.lines().any(holds_token))
    }
}
