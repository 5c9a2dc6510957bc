//! The environment variables that tracks take in place of flags, as Docker Bake did.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::host;
use super::workspace::Workspace;
use crate::model::Reporter;
use crate::recipe::{Assignment, Recipes, Settings, Track};
use crate::runtime::Locked;

/// What a variable can stand for that is not a setting.
const ARCH: &str = "arch";
const JOBS: &str = "jobs";

/// What this run has had to do with them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Variables {
    pub read: BTreeSet<String>,
    pub announced: Vec<String>,
}

impl Workspace<'_> {
    /// The track, with `--set` and its variables applied.
    pub(super) fn settings(&self) -> Result<Settings, Failure> {
        // A fault in a track that is not used is no concern of this run.
        let names = Track::names(&self.project);
        let all: Vec<_> =
            names.iter().filter_map(|it| Track::load(&self.project, Some(it)).ok()).collect();
        let selected =
            all.iter().find(|track| track.selected_by().and_then(|it| self.variable(it)).is_some());
        let named = self.options.track.as_deref().or(selected.map(|track| track.name.as_str()));
        let track = Track::load(&self.project, named.or(self.config.track.as_deref()))?;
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

    /// Gives each bare target that needs an arch the variable's.
    pub(super) fn with_arches(
        &self,
        recipes: &Recipes<'_>,
        typed: &[String],
    ) -> Result<Vec<String>, Failure> {
        let is_bare = |name: &String| recipes.targets().get(name) == Some(&true);
        let Some((variable, value)) =
            self.standing_for(ARCH, recipes)?.filter(|_| typed.iter().any(is_bare))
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

    /// `--jobs`, or else the variable's.
    pub(super) fn jobs(&self, recipes: &Recipes<'_>) -> Result<Option<NonZeroUsize>, Failure> {
        let Some((variable, value)) =
            self.standing_for(JOBS, recipes)?.filter(|_| self.options.jobs.is_none())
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

    fn standing_for(
        &self,
        meaning: &str,
        recipes: &Recipes<'_>,
    ) -> Result<Option<(String, String)>, Failure> {
        let mut variables =
            recipes.settings().track.variables()?.into_iter().filter(|(_, it)| it == meaning);
        Ok(variables
            .find_map(|(variable, _)| self.variable(&variable).map(|value| (variable, value))))
    }

    pub(super) fn announce(&self, what: String) {
        self.ui.status("Using", &what);
        self.variables.locked().announced.push(what);
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.variables.locked().read.insert(name.to_owned());
        host::text(name)
    }
}

/// Whether they mean the same, or one only says more, as `10.0.1` does of `10.0`.
fn agree(set: &str, variable: &str) -> bool {
    let plain = |text: &str| match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => "1".to_owned(),
        "false" | "no" | "off" => "0".to_owned(),
        _ => text.trim().trim_start_matches('v').to_owned(),
    };
    format!("{}.", plain(set)).starts_with(&format!("{}.", plain(variable)))
}
