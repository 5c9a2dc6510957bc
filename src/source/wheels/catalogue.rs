//! The versions that the resolver can choose from.

use std::sync::Arc;

use pep508_rs::PackageName;
use pep508_rs::pep440_rs::Version;

use super::examine::examine;
use super::index::{Release, releases};
use super::metadata::WheelInfo;
use super::{Pin, Question, WheelError};
use crate::model::Task;
use crate::runtime::Memo;
use crate::source::{SourceError, Sources};

pub struct Catalogue<'a> {
    pub sources: &'a Sources<'a>,
    pub question: &'a Question,
    pub installed: &'a [Pin],
    pub task: &'a dyn Task,
    pub releases: Memo<PackageName, Arc<Vec<Release>>>,
}

impl Catalogue<'_> {
    pub fn installed(&self, name: &PackageName) -> Option<&Pin> {
        self.installed.iter().find(|pin| pin.name == *name)
    }

    /// Each version, and whether it is yanked. An installed version counts even if its index has
    /// dropped it.
    pub fn versions(&self, name: &PackageName) -> Result<Vec<(Version, bool)>, SourceError> {
        Ok(match self.installed(name) {
            Some(pin) => vec![(pin.version.clone(), false)],
            None => {
                self.releases(name)?.iter().map(|it| (it.version.clone(), it.is_yanked)).collect()
            }
        })
    }

    fn releases(&self, name: &PackageName) -> Result<Arc<Vec<Release>>, SourceError> {
        let Question { platform, .. } = self.question;
        self.releases.get(name.clone(), || {
            let (index, installed) = (self.question.index_of(name), self.installed(name));
            let with_sdists = self.question.takes_sdist(name);
            let mut releases =
                releases(self.sources, index, name, *platform, with_sdists, self.task)?;
            if let Some(pin) = installed {
                releases.retain(|release| release.version == pin.version);
                releases.first().ok_or_else(|| WheelError::Gone(pin.file.clone()))?;
                releases[0] =
                    Release { sha256: Some(pin.sha256), is_yanked: false, ..releases[0].clone() };
            }
            Ok(Arc::new(releases))
        })
    }

    pub fn release(&self, name: &PackageName, version: &Version) -> Result<Release, SourceError> {
        let found =
            self.releases(name)?.iter().find(|release| release.version == *version).cloned();
        Ok(found.ok_or_else(|| WheelError::Gone(format!("{name} {version}")))?)
    }

    pub fn examine(
        &self,
        name: &PackageName,
        version: &Version,
    ) -> Result<Arc<WheelInfo>, SourceError> {
        examine(self.sources, &self.release(name, version)?, self.task)
    }

    pub fn pin(&self, name: &PackageName, version: &Version) -> Result<Pin, SourceError> {
        let release = self.release(name, version)?;
        let examined = examine(self.sources, &release, self.task)?;
        let (name, Release { version, file, .. }) = (name.clone(), release);
        Ok(Pin { name, version, file, sha256: examined.sha256, size: examined.size })
    }
}
