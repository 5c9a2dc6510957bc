//! Which files of the project git ignores.
//!
//! Only `.gitignore` files count. The user's own ignore lists would make a tree depend on who
//! builds it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::layout::MAIN;
use super::tracked::tracked_paths;
use crate::recipe::text;
use crate::store::StoreError;
use crate::store::fs::{self, At};

/// The ignore rules of a walk through one folder. Ask about each folder before its contents.
pub struct Ignored {
    /// The rules of each folder that has a `.gitignore`, parents first.
    rules: Vec<(PathBuf, Gitignore)>,
    /// Outermost first. The tracked paths, with their folders, are listed on first use.
    repositories: Vec<(PathBuf, Option<HashSet<PathBuf>>)>,
    /// Ignored folders that were entered for the tracked files in them.
    entered: HashSet<PathBuf>,
}

impl Ignored {
    /// `folder` lies in `project`. It is taken even if it is ignored itself, since a recipe names it.
    pub fn below(project: &Path, folder: &Path) -> Result<Self, StoreError> {
        let top = project.ancestors().find(|it| it.join(".git").exists()).unwrap_or(project);
        let mut outer = Self::from(top, project)?;
        // A repository that ignores the project, as a repository of dotfiles may, is not the project's.
        let is_foreign = top != project && outer.ignores_file(&project.join(MAIN))?;
        Self::from(if is_foreign { project } else { top }, folder)
    }

    fn from(top: &Path, folder: &Path) -> Result<Self, StoreError> {
        let mut ignored =
            Self { rules: Vec::new(), repositories: Vec::new(), entered: HashSet::new() };
        let folders = Vec::from_iter(folder.ancestors().take_while(|it| it.starts_with(top)));
        folders.into_iter().rev().try_for_each(|it| ignored.enter(it))?;
        Ok(ignored)
    }

    /// If `place` is a folder and is not excluded, its own rules are loaded for the calls that follow.
    pub fn excludes(&mut self, place: &Path, is_folder: bool) -> Result<bool, StoreError> {
        let is_ignored = place.parent().is_some_and(|it| self.entered.contains(it))
            || self.matches(place, is_folder);
        if is_ignored && !self.is_tracked(place)? {
            return Ok(true);
        }
        if is_folder {
            let is_repository = place.join(".git").exists();
            self.entered.extend((is_ignored && !is_repository).then(|| place.to_owned()));
            self.enter(place)?;
        }
        Ok(false)
    }

    fn ignores_file(&mut self, file: &Path) -> Result<bool, StoreError> {
        let is_ignored = file.ancestors().any(|it| self.matches(it, it != file));
        Ok(is_ignored && !self.is_tracked(file)?)
    }

    fn enter(&mut self, folder: &Path) -> Result<(), StoreError> {
        if folder.join(".git").exists() {
            self.repositories.push((folder.to_owned(), None));
        }
        let file = folder.join(".gitignore");
        // git does not follow a link of that name either.
        if !file.symlink_metadata().is_ok_and(|it| it.is_file()) {
            return Ok(());
        }
        let mut builder = GitignoreBuilder::new(folder);
        for line in text::plain(&fs::read_if_present(&file)?.unwrap_or_default()).lines() {
            // As in git, braces mean themselves, and a broken pattern matches nothing.
            let line = line.replace("\\{", "{").replace("\\}", "}");
            let _ = builder.add_line(None, &line.replace('{', "\\{").replace('}', "\\}"));
        }
        let rules = builder.build().map_err(std::io::Error::other).at("read", &file)?;
        self.rules.push((folder.to_owned(), rules));
        Ok(())
    }

    /// The innermost rule decides. Rules from outside the repository of `place` do not apply.
    fn matches(&self, place: &Path, is_folder: bool) -> bool {
        let holds = |folder: &Path| place != folder && place.starts_with(folder);
        let repository = self.repositories.iter().map(|(top, _)| top).rfind(|it| holds(it));
        let applies =
            |folder: &Path| holds(folder) && repository.is_none_or(|it| folder.starts_with(it));
        let rules = self.rules.iter().rev().filter(|(folder, _)| applies(folder));
        let verdict = rules.map(|(_, it)| it.matched(place, is_folder)).find(|it| !it.is_none());
        verdict.is_some_and(|it| it.is_ignore())
    }

    fn is_tracked(&mut self, place: &Path) -> Result<bool, StoreError> {
        let holds = |top: &Path| place != top && place.starts_with(top);
        let Some((top, tracked)) = self.repositories.iter_mut().rfind(|(top, _)| holds(top)) else {
            return Ok(false);
        };
        let tracked = match tracked {
            Some(known) => known,
            None => {
                tracked.insert(tracked_paths(top).at("list the files that git tracks in", top)?)
            }
        };
        Ok(tracked.contains(place))
    }
}
