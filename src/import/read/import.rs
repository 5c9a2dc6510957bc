//! One import, read and analysed.

use std::path::Path;

use super::app::App;
use super::changes::Changes;
use super::folder::RockBuilderFolder;
use super::{app, folder};
use crate::import::error::ImportError;
use crate::import::finding::{Finding, Findings};
use crate::import::ini::Ini;

/// One `.cfg` file, or an `.apps` file with all that it lists.
pub struct Import {
    pub(in crate::import) file_name: String,
    pub(in crate::import) stem: String,
    pub(in crate::import) is_list: bool,
    pub(in crate::import) apps: Vec<Imported>,
    /// The findings about the list itself, and about the applications that are disabled.
    pub(in crate::import) findings: Findings,
}

pub struct Imported {
    pub(in crate::import) app: App,
    pub(in crate::import) changes: Changes,
    pub(in crate::import) findings: Findings,
}

impl Import {
    /// `root` is RockBuilder's own folder, if that is not the folder around `file`. The patches
    /// and files in `changes` replace RockBuilder's.
    pub fn read(
        file: &Path,
        root: Option<&Path>,
        changes: Option<&Path>,
    ) -> Result<Self, ImportError> {
        let (ini, rockbuilder) =
            (Ini::read(file)?, RockBuilderFolder::around(file, root, changes)?);
        let mut findings = Findings::default();
        let is_list = ini.section(app::SECTION).is_none() && ini.section(folder::LIST).is_some();
        let (file_name, stem) = (ini.file_name(), ini.stem());
        let members = if is_list { rockbuilder.members(&ini, &mut findings)? } else { vec![ini] };

        let mut apps = Vec::new();
        for ini in &members {
            let mut own = Findings::default();
            match App::read(ini, &mut own)? {
                Some(app) => {
                    let changes = Changes::of(&app, &rockbuilder, &mut own)?;
                    apps.push(Imported { app, changes, findings: own });
                }
                None => findings.append(own),
            }
        }
        if apps.is_empty() {
            let places = findings.sorted().into_iter().map(|it| it.location.clone());
            return Err(ImportError::new(
                format!("`{}` has nothing to build on Linux", file.display()),
                "list an application that `PROP_DISABLE` and `PROP_DISABLE_LINUX` leave enabled",
            )
            .at(places));
        }
        Ok(Self { file_name, stem, is_list, apps, findings })
    }

    /// In the order of the list, and within a file by line.
    pub fn findings(&self) -> Vec<&Finding> {
        let of_apps = self.apps.iter().map(|it| &it.findings);
        std::iter::once(&self.findings).chain(of_apps).flat_map(Findings::sorted).collect()
    }

    /// The setting that overrides each application's version.
    pub fn settings(&self) -> Vec<String> {
        self.apps.iter().filter_map(|it| it.app.version_setting()).collect()
    }
}
