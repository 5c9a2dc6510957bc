//! A track: a named set of settings, with a lock of its own.

use std::collections::BTreeMap;
use std::path::PathBuf;

use toml::{Spanned, Value};

use super::folder::Project;
use super::layout::TRACKS;
use crate::model::{Arch, Location};
use crate::recipe::error::{InputError, RecipeError};

const DEFAULT: &str = "default";
pub(super) const ARCHES: &str = "arches";
pub(super) const SELECTED_BY: &str = "selected_by";
pub(super) const VARIABLES: &str = "variables";

pub struct Track {
    pub name: String,
    pub lock: PathBuf,
    pub(super) values: BTreeMap<String, (Value, Location)>,
}

impl Track {
    /// The names of the project's tracks; `default` where it has no track files.
    pub fn names(project: &Project) -> Vec<String> {
        let files = project.disk.names(&project.root().join(TRACKS)).unwrap_or_default();
        let names = files
            .iter()
            .filter(|file| !file.starts_with('.'))
            .filter_map(|file| file.strip_suffix(".toml"));
        let names: Vec<_> = names.map(str::to_owned).collect();
        if names.is_empty() { vec![DEFAULT.to_owned()] } else { names }
    }

    pub(in crate::recipe) fn lists(&self, arch: Arch) -> bool {
        let arches = self.values.get(ARCHES).and_then(|(value, _)| value.as_array());
        arches.is_some_and(|all| all.contains(&arch.to_string().into()))
    }

    /// The environment variable that chooses this track where `--track` does not.
    pub fn selected_by(&self) -> Option<&str> {
        self.values.get(SELECTED_BY)?.0.as_str()
    }

    /// The environment variables that the track reads, each with the setting that it sets.
    pub fn variables(&self) -> Result<BTreeMap<String, String>, RecipeError> {
        let Some((table, location)) = self.values.get(VARIABLES) else {
            return Ok(BTreeMap::new());
        };
        let hint = "give a setting's name for each variable, as in `ORT_VERSION = \"ort_version\"`";
        let wrong = |_| {
            InputError::new(format!("the table `{VARIABLES}` is wrong"), hint)
                .at([location.clone()])
        };
        Ok(table.clone().try_into().map_err(wrong)?)
    }

    /// Without a name: the only track, or else the one called `default`.
    pub fn load(project: &Project, name: Option<&str>) -> Result<Self, RecipeError> {
        let names = Self::names(project);
        let is_known = |name: &str| names.iter().any(|known| known == name);
        let name = match (name, &names[..]) {
            (Some(name), _) if is_known(name) => name,
            (Some(name), _) => return Err(InputError::unknown("track", name, &names).into()),
            (None, [only]) => only,
            (None, _) if is_known(DEFAULT) => DEFAULT,
            (None, _) => {
                let message = format!("the project has several tracks: {}", names.join(", "));
                let hint = "choose one with `--track`, or with `track = \"...\"` in rdrv.toml";
                return Err(InputError::new(message, hint).into());
            }
        };
        let mut values = BTreeMap::new();
        if let Some(file) = project.read(format!("{TRACKS}/{name}.toml"))? {
            let hint = "a track is TOML: one `name = value` per setting, with text in quotes";
            for (key, value) in file.parse_toml::<BTreeMap<Spanned<String>, Value>>(hint, "")? {
                let location = file.locate(key.span().start);
                values.insert(key.into_inner(), (value, location));
            }
        }
        Ok(Self { name: name.to_owned(), lock: project.locks.join(format!("{name}.lock")), values })
    }
}
