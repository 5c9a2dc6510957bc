//! The values that `setting()` gives: from `--set`, else the track, else the recipe's default.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use toml::Value;

use super::track::{ARCHES, SELECTED_BY, Track, VARIABLES};
use crate::gpu;
use crate::model::{Arch, ByteSize, Location, Reporter, nearest};
use crate::recipe::error::InputError;
use crate::recipe::text::path_of;

/// The settings that rdrv reads itself.
const DESCRIPTION: &str = "description";
const REFUSED: &str = "refused";
const OPTIONAL_TARGETS: &str = "optional_targets";
const DISK: &str = "disk";
const BUILT_IN: [&str; 7] =
    [DESCRIPTION, ARCHES, DISK, REFUSED, OPTIONAL_TARGETS, SELECTED_BY, VARIABLES];

/// One `--set name=value`, or an environment variable that the track maps to a setting.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    pub from: &'static str,
}

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
        Ok(Self { name: name.trim().to_owned(), value: value.to_owned(), from: "--set" })
    }
}

pub struct Settings {
    pub track: Track,
    assigned: BTreeMap<String, Assignment>,
    /// The names that recipes use, each with its default as the recipe writes it.
    declared: RefCell<BTreeMap<String, Option<String>>>,
    /// Whether a recipe computes a name, so that `declared` may be incomplete.
    has_computed_names: Cell<bool>,
}

#[derive(serde::Serialize)]
pub struct SettingRow {
    pub name: String,
    pub value: Option<String>,
    pub from: &'static str,
}

impl Settings {
    pub fn new(track: Track, assignments: &[Assignment]) -> Self {
        let assigned = assignments.iter().map(|it| (it.name.clone(), it.clone())).collect();
        Self { track, assigned, declared: RefCell::default(), has_computed_names: Cell::new(false) }
    }

    pub fn assignments(&self) -> impl Iterator<Item = &Assignment> {
        self.assigned.values()
    }

    /// Whether the user's own settings name `path` or a folder above it. The track counts only if
    /// `is_track_own`.
    pub(in crate::recipe) fn give_path(&self, path: &Path, is_track_own: bool) -> bool {
        let own =
            self.track.values.iter().filter(|(name, _)| is_track_own && self.track.sets(name));
        let of_track = own.filter_map(|(_, (value, _))| value.as_str());
        let given = self.assigned.values().map(|it| it.value.as_str()).chain(of_track);
        let Ok(path) = path.canonicalize() else { return false };
        let mut given = given.filter_map(|it| path_of(it)?.canonicalize().ok());
        // A prefix of `/` is not meant as a folder to read.
        given.any(|given| given.parent().is_some() && path.starts_with(given))
    }

    /// Records a call of `setting`, whether or not it runs. `None` for a name that is computed.
    pub(in crate::recipe) fn declare(&self, name: Option<&str>, default: Option<&str>) {
        let Some(name) = name else { return self.has_computed_names.set(true) };
        let mut declared = self.declared.borrow_mut();
        let known = declared.entry(name.to_owned()).or_default();
        *known = known.take().or(default.map(str::to_owned));
    }

    /// Text from `--set` is read as the type of the track's value, or else of `default`.
    pub(in crate::recipe) fn get(
        &self,
        name: &str,
        default: Option<&Value>,
    ) -> Result<Option<Value>, InputError> {
        let from_track = self.track.values.get(name).map(|(value, _)| value);
        // Otherwise `"false"` would count as true, and `7.10` would become "7.1".
        let kind = |value: &Value| {
            if value.is_integer() || value.is_float() { "number" } else { value.type_str() }
        };
        if let Some((given, wanted)) =
            from_track.map(kind).zip(default.map(kind)).filter(|(a, b)| a != b)
        {
            let message = format!(
                "the setting `{name}` must be of type {wanted}, and the track gives it the type {given}"
            );
            let location = self.track.values.get(name).map(|(_, location)| location.clone());
            return Err(InputError::new(
                message,
                "put text in quotes, and nothing else; a list goes in brackets",
            )
            .at(location));
        }
        let Some(Assignment { value: text, .. }) = self.assigned.get(name) else {
            return Ok(from_track.cloned());
        };
        coerce(text, from_track.or(default)).map(Some).map_err(|expected| {
            InputError::new(
                format!("`{text}` is not a value for the setting `{name}`"),
                format!("it takes {expected}"),
            )
        })
    }

    pub(in crate::recipe) fn missing(&self, name: &str) -> InputError {
        let given = self.track.values.keys().chain(self.assigned.keys());
        let hint = match nearest(name, given) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!(
                "set it in the track or with `--set {name}=VALUE`, or give `setting` a default"
            ),
        };
        InputError::new(
            format!("the setting `{name}` has no value on the track `{}`", self.track.name),
            hint,
        )
    }

    /// The arches that the track serves, if it limits them.
    pub fn arches(&self) -> Result<Option<Vec<Arch>>, InputError> {
        let arches: Option<Vec<Arch>> =
            self.typed(ARCHES, Value::Array(vec![]), "a list of arches, such as [\"gfx1201\"]")?;
        Ok(arches.map(|arches| std::collections::BTreeSet::from_iter(arches).into_iter().collect()))
    }

    /// The arches of `.all`.
    pub(in crate::recipe) fn served_arches(&self) -> Result<Vec<Arch>, InputError> {
        Ok(self.arches()?.unwrap_or_else(|| gpu::rocm_arches().collect()))
    }

    /// The free disk that the track's builds need, if the track states it.
    pub fn disk(&self) -> Result<Option<ByteSize>, InputError> {
        let text: Option<String> = self.typed(DISK, "".into(), "a size, such as \"40G\"")?;
        text.map(|text| text.parse()).transpose().map_err(|error: <ByteSize as FromStr>::Err| {
            InputError::new(error, format!("correct the setting `{DISK}`")).at(self.location(DISK))
        })
    }

    /// Why the track will never serve `arch`, if the track gives a reason.
    pub(in crate::recipe) fn refusal(&self, arch: Arch) -> Result<Option<String>, InputError> {
        let form = "a table of reasons by arch, such as { gfx803 = \"...\" }";
        let reasons: Option<BTreeMap<Arch, String>> =
            self.typed(REFUSED, Value::Table(toml::Table::new()), form)?;
        Ok(reasons.and_then(|mut reasons| reasons.remove(&arch)))
    }

    /// The targets that `update` locks only when the user names them.
    pub(in crate::recipe) fn optional_targets(&self) -> Result<Vec<String>, InputError> {
        Ok(self
            .typed(OPTIONAL_TARGETS, Value::Array(vec![]), "a list of targets")?
            .unwrap_or_default())
    }

    pub(in crate::recipe) fn arches_location(&self) -> Option<Location> {
        self.location(ARCHES)
    }

    pub fn description(&self) -> Option<&str> {
        self.track.values.get(DESCRIPTION)?.0.as_str()
    }

    /// Refuses a setting that no recipe reads, if it looks like a typo. Otherwise warns.
    pub fn check(&self, reporter: &dyn Reporter) -> Result<(), InputError> {
        let declared = self.declared.borrow();
        let is_read = |name: &str| declared.contains_key(name) || BUILT_IN.contains(&name);
        for name in self.assigned.keys() {
            if !is_read(name) && !self.track.values.contains_key(name) {
                let known: Vec<_> = self.list().into_iter().map(|it| it.name).collect();
                return Err(InputError::unknown("setting", name, &known));
            }
        }
        let unread = self
            .track
            .values
            .iter()
            .filter(|(name, _)| self.track.sets(name) && !is_read(name))
            .filter(|_| !self.has_computed_names.get());
        for (name, (_, location)) in unread {
            let unset = declared.keys().map(String::as_str).chain([ARCHES]);
            match nearest(name, unset.filter(|name| !self.track.values.contains_key(*name))) {
                Some(near) => {
                    return Err(
                        InputError::unknown("setting", name, &[near]).at([location.clone()])
                    );
                }
                None => reporter.warn(&format!(
                    "{}:{}: no recipe reads the setting `{name}`",
                    location.file, location.line
                )),
            }
        }
        Ok(())
    }

    pub fn list(&self) -> Vec<SettingRow> {
        let mut all = BTreeMap::new();
        for (name, default) in self.declared.borrow().iter() {
            all.insert(name.clone(), (default.clone(), "recipe"));
        }
        for (name, (value, _)) in self
            .track
            .values
            .iter()
            .filter(|(name, _)| ![DESCRIPTION, SELECTED_BY, VARIABLES].contains(&name.as_str()))
        {
            all.insert(name.clone(), (Some(value.to_string()), "track"));
        }
        for (name, given) in &self.assigned {
            all.entry(name.clone()).and_modify(|it| *it = (Some(given.value.clone()), given.from));
        }
        all.into_iter().map(|(name, (value, from))| SettingRow { name, value, from }).collect()
    }

    fn location(&self, name: &str) -> Option<Location> {
        let (_, location) =
            self.track.values.get(name).filter(|_| !self.assigned.contains_key(name))?;
        Some(location.clone())
    }

    fn typed<T: serde::de::DeserializeOwned>(
        &self,
        name: &str,
        like: Value,
        form: &str,
    ) -> Result<Option<T>, InputError> {
        self.get(name, Some(&like))?.map(Value::try_into).transpose().map_err(|error| {
            InputError::new(
                format!("the setting `{name}` is wrong: {}", error.message()),
                format!("it takes {form}"),
            )
            .at(self.location(name))
        })
    }
}

/// Parses `text` as the type of `like`. The error says what was expected.
fn coerce(text: &str, like: Option<&Value>) -> Result<Value, &'static str> {
    let word = text.trim();
    match like {
        Some(Value::Boolean(_)) => match word.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true.into()),
            "false" | "no" | "off" | "0" => Ok(false.into()),
            _ => Err("true or false"),
        },
        Some(Value::Integer(_)) => word.parse().map(Value::Integer).map_err(|_| "a whole number"),
        Some(Value::Float(_)) => word.parse().map(Value::Float).map_err(|_| "a number"),
        Some(Value::Array(_)) if word.starts_with('[') => {
            word.parse().map_err(|_| "a list, such as a,b or [\"a\", \"b\"]")
        }
        Some(Value::Array(items)) => {
            let words = word.split(',').map(str::trim).filter(|word| !word.is_empty());
            words
                .map(|word| coerce(word, items.first()))
                .collect::<Result<_, _>>()
                .map(Value::Array)
        }
        Some(Value::Table(_)) => {
            word.parse().ok().filter(Value::is_table).ok_or("a table, such as { a = \"b\" }")
        }
        _ => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_takes_the_type_of_the_value_that_it_replaces() {
        for (text, like, expected) in [
            ("0", "true", "false"),
            (" 12", "4", "12"),
            ("7.10", "\"7.2\"", "\"7.10\""),
            ("a, b", "[]", "[\"a\", \"b\"]"),
            ("1,2", "[3]", "[1, 2]"),
            ("[\"a,b\"]", "[]", "[\"a,b\"]"),
        ] {
            assert_eq!(coerce(text, Some(&like.parse().unwrap())).unwrap().to_string(), expected);
        }
        assert!(coerce("maybe", Some(&true.into())).is_err());
    }
}
