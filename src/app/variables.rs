//! The environment variables that tracks take in place of flags, as Docker Bake did.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::frontend::Frontend;
use super::host;
use super::options::Options;
use crate::recipe::{Assignment, Project, Recipes, Settings, Track};
use crate::runtime::Locked;

/// What a variable can stand for that is not a setting.
const ARCH: &str = "arch";
const JOBS: &str = "jobs";

/// The variables that this run has read, and what it has told the user about them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct VariableLog {
    pub read: BTreeSet<String>,
    pub announced: Vec<String>,
}

pub struct Variables<'a> {
    options: &'a Options,
    ui: &'a dyn Frontend,
    log: Mutex<VariableLog>,
}

impl<'a> Variables<'a> {
    pub fn new(options: &'a Options, ui: &'a dyn Frontend) -> Self {
        Self { options, ui, log: Mutex::default() }
    }

    pub fn log(&self) -> VariableLog {
        self.log.locked().clone()
    }

    /// The track, with `--set` and its variables applied.
    pub fn settings(
        &self,
        project: &Project,
        default_track: Option<&str>,
    ) -> Result<Settings, Failure> {
        // An error in a track that this run does not use is ignored.
        let names = Track::names(project);
        let all: Vec<_> =
            names.iter().filter_map(|it| Track::load(project, Some(it)).ok()).collect();
        let selected =
            all.iter().find(|track| track.selected_by().and_then(|it| self.variable(it)).is_some());
        let named = self.options.track.as_deref().or(selected.map(|track| track.name.as_str()));
        let track = Track::load(project, named.or(default_track))?;
        if let (None, Some(variable)) = (&self.options.track, selected.and_then(Track::selected_by))
        {
            self.announce(format!("the track `{}`, as {variable} is set", track.name));
        }

        let taken = track.variables()?;
        let of_others = all.iter().filter_map(|track| track.variables().ok()).flatten();
        for variable in BTreeSet::from_iter(of_others.map(|(variable, _)| variable)) {
            if !taken.contains_key(&variable) && self.variable(&variable).is_some() {
                self.ui.warn(&format!("the track `{}` ignores {variable}", track.name));
            }
        }
        let mut assignments = Vec::new();
        for (variable, name) in taken.into_iter().filter(|(_, name)| name != ARCH && name != JOBS) {
            let Some(value) = self.variable(&variable) else { continue };
            match self.options.assignments.iter().rfind(|it| it.name == name) {
                Some(set) if !agree(&set.value, &value) => {
                    let message =
                        format!("{variable}={value} contradicts `--set {name}={}`", set.value);
                    return Err(Failure::bad_input(message)
                        .hint(format!("unset {variable}, or leave the `--set` out")));
                }
                _ => self.announce(format!("{variable}={value} as `{name}`")),
            }
            assignments.push(Assignment { name, value, from: "environment" });
        }
        assignments.extend_from_slice(&self.options.assignments);
        Ok(Settings::new(track, &assignments))
    }

    /// Adds the arch variable's value to each target that needs an arch and has none.
    pub fn with_arches(
        &self,
        recipes: &Recipes<'_>,
        typed: &[String],
    ) -> Result<Vec<String>, Failure> {
        let is_bare = |name: &String| recipes.targets().get(name) == Some(&true);
        let Some((variable, value)) =
            self.variable_for(ARCH, recipes)?.filter(|_| typed.iter().any(is_bare))
        else {
            return Ok(typed.to_vec());
        };
        self.announce(format!("{variable}={value}"));
        let arches: Vec<_> =
            value.split([';', ',', ' ', '\n']).filter(|it| !it.is_empty()).collect();
        let complete = |name| {
            if is_bare(name) { format!("{name}.{}", arches.join("+")) } else { name.clone() }
        };
        Ok(typed.iter().map(complete).collect())
    }

    /// `--jobs`, or else the value of the jobs variable.
    pub fn jobs(&self, recipes: &Recipes<'_>) -> Result<Option<NonZeroUsize>, Failure> {
        let Some((variable, value)) =
            self.variable_for(JOBS, recipes)?.filter(|_| self.options.jobs.is_none())
        else {
            return Ok(self.options.jobs);
        };
        let wrong = |_| {
            Failure::bad_input(format!("{variable} is `{value}`"))
                .hint("give a number of jobs, or `auto`")
        };
        let jobs = (value != "auto").then(|| value.parse().map_err(wrong)).transpose()?;
        self.announce(format!("{variable}={value}"));
        Ok(jobs)
    }

    fn variable_for(
        &self,
        meaning: &str,
        recipes: &Recipes<'_>,
    ) -> Result<Option<(String, String)>, Failure> {
        let mut variables =
            recipes.settings().track.variables()?.into_iter().filter(|(_, it)| it == meaning);
        Ok(variables
            .find_map(|(variable, _)| self.variable(&variable).map(|value| (variable, value))))
    }

    pub fn announce(&self, what: String) {
        self.ui.status("Using", &what);
        self.log.locked().announced.push(what);
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.log.locked().read.insert(name.to_owned());
        host::text(name)
    }
}

/// Whether two values mean the same, or the first is more exact, as `10.0.1` is beside `10.0`.
fn agree(set: &str, variable: &str) -> bool {
    let plain = |text: &str| match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => "1".to_owned(),
        "false" | "no" | "off" => "0".to_owned(),
        _ => text.trim().trim_start_matches('v').to_owned(),
    };
    format!("{}.", plain(set)).starts_with(&format!("{}.", plain(variable)))
}
