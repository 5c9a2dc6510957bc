//! A track: a named set of settings, with a lock of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use toml::{Spanned, Value};

use super::folder::Project;
use super::layout::{SHIPPED, TRACKS};
use super::shipped;
use crate::model::{Arch, Location};
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::text::TextFile;

const DEFAULT: &str = "default";
/// The shipped track that a project gets if it names none.
const SHIPPED_DEFAULT: &str = "debian";
pub(super) const ARCHES: &str = "arches";
pub(super) const SELECTED_BY: &str = "selected_by";
pub(super) const VARIABLES: &str = "variables";

pub struct Track {
    pub name: String,
    pub lock: PathBuf,
    pub(super) values: BTreeMap<String, (Value, Location)>,
    /// The names that the project's own file sets. `None` if it has no such file.
    own: Option<BTreeSet<String>>,
}

impl Track {
    /// The names of the project's tracks; `default` where it has no track files. A project with
    /// inputs has the shipped tracks too.
    pub fn names(project: &Project) -> Vec<String> {
        let mut names = stems(project, &project.root().join(TRACKS), ".toml");
        if names.is_empty() && !starts_on_shipped(project) {
            names.insert(DEFAULT.to_owned());
        }
        if let Some(shipped) = &project.shipped {
            names.extend(stems(shipped, &shipped.root().join(TRACKS), ".toml"));
        } else if project.has_inputs() {
            // The lock may pin recipes with a track that this rdrv no longer ships.
            names.extend(stems(project, &project.locks, ".lock"));
            let shipped = shipped::names(TRACKS).filter_map(|it| it.strip_suffix(".toml"));
            names.extend(shipped.map(str::to_owned));
        }
        Vec::from_iter(names)
    }

    /// Whether it is a shipped track that the project has no file for.
    pub(in crate::recipe) fn is_inherited(&self) -> bool {
        self.own.is_none() && self.name != DEFAULT
    }

    /// Whether the project's own file gives this setting.
    pub(super) fn sets(&self, name: &str) -> bool {
        self.own.as_ref().is_some_and(|own| own.contains(name))
    }

    /// The lock that the project `@rdrv` has for the track that a project calls `name`.
    pub(in crate::recipe) fn shipped_lock(
        shipped: &Project,
        name: &str,
    ) -> Result<Option<TextFile>, RecipeError> {
        shipped.read(format!("{TRACKS}/{}.lock", shipped_name(name)))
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

    /// Without a name: the project's only own track, or else the default one. A file of the
    /// project adds to the shipped track of its name.
    pub fn load(project: &Project, name: Option<&str>) -> Result<Self, RecipeError> {
        let names = Self::names(project);
        let own = Vec::from_iter(stems(project, &project.root().join(TRACKS), ".toml"));
        let is_known = |name: &str| names.iter().any(|known| known == name);
        let name = match (name, &own[..]) {
            (Some(name), _) if is_known(name) => name,
            (Some(name), _) => return Err(InputError::unknown("track", name, &names).into()),
            (None, [only]) => only,
            (None, []) if starts_on_shipped(project) => SHIPPED_DEFAULT,
            (None, _) if is_known(DEFAULT) => DEFAULT,
            (None, _) => {
                let message = format!("the project has several tracks: {}", names.join(", "));
                let hint = "choose one with `--track`, or with `track = \"...\"` in rdrv.toml";
                return Err(InputError::new(message, hint).into());
            }
        };
        let own = project.read(format!("{TRACKS}/{name}.toml"))?;
        let path = format!("{TRACKS}/{}.toml", shipped_name(name));
        // Until the inputs are pinned, this rdrv's own tracks stand in for those of `@rdrv`.
        let inherited = match &project.shipped {
            Some(shipped) => shipped.read(path)?,
            None if project.loads_shipped() || own.is_none() && name != DEFAULT => {
                let name = format!("@{SHIPPED}/{path}");
                shipped::file(&path).map(|text| TextFile { name, text: text.to_owned() })
            }
            None => None,
        };
        let mut values = inherited.as_ref().map(parse).transpose()?.unwrap_or_default();
        keep_known_variables(&mut values);
        let mut added = own.as_ref().map(parse).transpose()?;
        added.iter_mut().filter(|_| !project.is_own()).for_each(keep_known_variables);
        let own = added.as_ref().map(|it| it.keys().cloned().collect());
        for (key, (value, location)) in added.unwrap_or_default() {
            let value = match (values.remove(&key), value) {
                (Some((Value::Table(mut table), _)), Value::Table(more)) => {
                    table.extend(more);
                    table.into()
                }
                (_, value) => value,
            };
            values.insert(key, (value, location));
        }
        let lock = project.locks.join(format!("{name}.lock"));
        Ok(Self { name: name.to_owned(), lock, values, own })
    }
}

/// A project that has locked `default` stays on it when it begins to use `@rdrv`, and keeps its pins.
fn starts_on_shipped(project: &Project) -> bool {
    project.loads_shipped()
        && !stems(project, &project.root().join(TRACKS), ".lock").contains(DEFAULT)
}

/// For another project's track, which could else read any secret of the user's environment. It may
/// take only the variables that rdrv's own tracks take.
fn keep_known_variables(values: &mut BTreeMap<String, (Value, Location)>) {
    static KNOWN: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        let files = shipped::names(TRACKS).filter(|it| it.ends_with(".toml"));
        let tracks = files
            .filter_map(|it| shipped::file(&format!("{TRACKS}/{it}"))?.parse::<toml::Table>().ok());
        let variables =
            tracks.filter_map(|mut it| it.remove(VARIABLES)?.try_into::<toml::Table>().ok());
        variables.flatten().map(|(name, _)| name).collect()
    });
    if let Some((Value::Table(variables), _)) = values.get_mut(VARIABLES) {
        variables.retain(|name, _| KNOWN.contains(name));
    }
    values.retain(|key, (value, _)| {
        key != SELECTED_BY || value.as_str().is_some_and(|it| KNOWN.contains(it))
    });
}

fn shipped_name(name: &str) -> &str {
    if name == DEFAULT { SHIPPED_DEFAULT } else { name }
}

fn stems(project: &Project, folder: &Path, ending: &str) -> BTreeSet<String> {
    let files = project.disk.names(folder).unwrap_or_default();
    let visible = files.iter().filter(|file| !file.starts_with('.'));
    visible.filter_map(|file| file.strip_suffix(ending)).map(str::to_owned).collect()
}

fn parse(file: &TextFile) -> Result<BTreeMap<String, (Value, Location)>, InputError> {
    let hint = "a track is TOML: one `name = value` per setting, with text in quotes";
    let table = file.parse_toml::<BTreeMap<Spanned<String>, Value>>(hint, "")?;
    let entry = |(key, value): (Spanned<String>, Value)| {
        let location = file.locate(key.span().start);
        (key.into_inner(), (value, location))
    };
    Ok(table.into_iter().map(entry).collect())
}
