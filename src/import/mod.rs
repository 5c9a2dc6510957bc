//! RockBuilder's files into recipes, by what its code does. `derivations/rockbuilder.star` is the
//! part that runs when they are built.

mod app;
mod changes;
mod checkout;
mod error;
mod finding;
mod ini;
mod output;
mod pip;
mod programs;
mod recipes;
mod script;
mod shell;
mod starlark;
mod variables;

use std::collections::BTreeSet;
use std::path::Path;

use self::app::App;
use self::changes::Changes;
use self::checkout::Checkout;
pub use self::error::ImportError;
use self::finding::Findings;
pub use self::finding::{Finding, Severity};
use self::ini::Ini;
pub use self::output::Output;

/// One `.cfg` file, or an `.apps` file with all that it lists.
pub struct Import {
    file_name: String,
    stem: String,
    is_list: bool,
    apps: Vec<Imported>,
    /// Of the list itself, and of the applications that are disabled.
    findings: Findings,
}

struct Imported {
    app: App,
    changes: Changes,
    findings: Findings,
}

impl Import {
    /// `root` is RockBuilder's own folder, where it is not the one around `file`. The
    /// patches and files in `changes` take the place of RockBuilder's.
    pub fn read(
        file: &Path,
        root: Option<&Path>,
        changes: Option<&Path>,
    ) -> Result<Self, ImportError> {
        let (ini, checkout) = (Ini::read(file)?, Checkout::around(file, root, changes)?);
        let mut findings = Findings::default();
        let is_list = ini.section(app::SECTION).is_none() && ini.section(checkout::LIST).is_some();
        let (file_name, stem) = (ini.file_name(), ini.stem());
        let members = if is_list { checkout.members(&ini, &mut findings)? } else { vec![ini] };

        let mut apps = Vec::new();
        for ini in &members {
            let mut own = Findings::default();
            match App::read(ini, &mut own)? {
                Some(app) => {
                    let changes = Changes::of(&app, &checkout, &mut own)?;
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
        self.apps.iter().filter_map(|it| recipes::version_setting(&it.app)).collect()
    }

    /// What to write into the project at `root`, whose targets are `taken`. Where they are unknown,
    /// only the names that an earlier import of this file gave can be used.
    pub fn output(
        &self,
        root: &Path,
        taken: Option<&BTreeSet<String>>,
    ) -> Result<Output, ImportError> {
        Output::of(self, root, taken)
    }
}
