//! Expands what users type into targets: `final.gfx1201`, `final.all`, `final.local`,
//! `final.gfx942+gfx950`.

use std::collections::{BTreeMap, BTreeSet};

use crate::gpu;
use crate::model::{Arch, ArchSet, Location, Reporter, did_you_mean, nearest};
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::project::{Project, Settings, Track};
use crate::recipe::target::Target;

pub struct Expander<'a> {
    pub project: &'a Project,
    pub settings: &'a Settings,
    /// For each target, whether it takes an arch.
    pub targets: &'a BTreeMap<String, bool>,
    pub targets_location: &'a Option<Location>,
    pub reporter: &'a dyn Reporter,
}

impl Expander<'_> {
    pub fn expand(
        &self,
        typed: &[String],
        local_arches: impl Fn() -> BTreeSet<Arch>,
    ) -> Result<Vec<Target>, RecipeError> {
        let mut targets = Vec::new();
        for typed in typed {
            for target in self.expand_one(typed, &local_arches)? {
                if !targets.contains(&target) {
                    targets.push(target);
                }
            }
        }
        Ok(targets)
    }

    fn expand_one(
        &self,
        typed: &str,
        local_arches: impl Fn() -> BTreeSet<Arch>,
    ) -> Result<Vec<Target>, InputError> {
        let (name, suffix) = match typed.rsplit_once('.') {
            Some((name, suffix)) if !self.targets.contains_key(typed) => (name, Some(suffix)),
            _ => (typed, None),
        };
        let Some(&takes_arch) = self.targets.get(name) else {
            let known: Vec<_> = self.targets.keys().collect();
            let has_others =
                Track::names(self.project).len() > 1 && nearest(name, &known).is_none();
            let more = if has_others { "; another `--track` may have it" } else { "" };
            let hint = did_you_mean(name, "targets", &known) + more;
            return Err(InputError::new(format!("unknown target `{name}`"), hint)
                .at(self.targets_location.clone()));
        };
        let target = |arch| Target { name: name.to_owned(), arch };
        let arches = match (suffix, takes_arch) {
            (None, false) => return Ok(vec![target(None)]),
            (Some(_), false) => {
                let message = format!("the target `{name}` takes no arch");
                return Err(InputError::new(message, format!("ask for plain `{name}`"))
                    .at(self.targets_location.clone()));
            }
            (None | Some(""), true) => {
                let example = self
                    .settings
                    .served_arches()?
                    .last()
                    .map_or("gfx1201".to_owned(), Arch::to_string);
                let hint = format!(
                    "ask for `{name}.{example}`, `{name}.local` for this machine's GPUs, or `{name}.all`"
                );
                let message =
                    format!("the target `{name}` needs an arch, as a sandbox has no GPU to detect");
                return Err(InputError::new(message, hint).at(self.targets_location.clone()));
            }
            (Some("all"), true) if self.settings.served_arches()?.is_empty() => {
                return Err(self.unserved(format!("`{typed}` stands for no target"), None));
            }
            (Some("all"), true) => self.settings.served_arches()?,
            (Some("local"), true) => self.served_among(name, &local_arches())?,
            (Some(names), true) if !names.contains(':') && names.split('+').any(str::is_empty) => {
                let hint = "put `+` only between two arches, as in `gfx942+gfx950`";
                return Err(InputError::new(format!("`{typed}` has an empty arch"), hint));
            }
            (Some(names), true) => {
                let arches: Vec<_> = names
                    .split('+')
                    .map(|name| self.served_arch(name))
                    .collect::<Result<_, _>>()?;
                return Ok(vec![target(ArchSet::new(arches))]);
            }
        };
        Ok(arches.into_iter().map(|arch| target(Some(arch.into()))).collect())
    }

    fn served_among(&self, name: &str, local: &BTreeSet<Arch>) -> Result<Vec<Arch>, InputError> {
        let mut served = Vec::new();
        let mut refusals = Vec::new();
        for &arch in local {
            match self.refusal(arch)? {
                None => served.push(arch),
                Some(reason) => refusals.push(reason),
            }
        }
        if local.is_empty() {
            let hint =
                format!("name the arch, as in `{name}.gfx1201`; `rdrv doctor` checks the driver");
            return Err(InputError::new(
                "this machine has no AMD GPU that the amdgpu driver lists",
                hint,
            ));
        }
        if served.is_empty() {
            return Err(self.unserved(refusals.join("; "), local.first().copied()));
        }
        for reason in refusals {
            self.reporter.warn(&format!("leaving out one of this machine's GPUs: {reason}"));
        }
        Ok(served)
    }

    fn served_arch(&self, typed: &str) -> Result<Arch, InputError> {
        let served = self.settings.served_arches()?;
        let known: Vec<Arch> = served.iter().copied().chain(gpu::known_arches()).collect();
        if let Some(arch) = typed.parse().ok().filter(|arch| known.contains(arch)) {
            return self
                .refusal(arch)?
                .map_or(Ok(arch), |reason| Err(self.unserved(reason, Some(arch))));
        }
        let names = known.iter().map(Arch::to_string).chain(["all".to_owned(), "local".to_owned()]);
        let spelled_out = if typed.starts_with(|c: char| c.is_ascii_digit()) {
            format!("gfx{typed}")
        } else {
            typed.to_owned()
        };
        let product =
            gpu::arch_of_product(typed).filter(|_| !typed.to_lowercase().starts_with("gfx"));
        let hint = match (
            product,
            nearest(&spelled_out, served.iter().map(Arch::to_string))
                .or_else(|| nearest(&spelled_out, names)),
        ) {
            _ if typed.contains(':') => {
                "name the arch alone; code built without a feature runs either way".to_owned()
            }
            (Some(arch), _) => format!("that GPU's arch is `{arch}`"),
            (None, Some(near)) => format!(
                "did you mean `{near}`? An arch that is newer than rdrv goes in the track's `arches`"
            ),
            (None, None) => {
                format!("the track serves {}; `rdrv doctor` shows this machine's", listed(&served))
            }
        };
        Err(InputError::new(format!("unknown arch `{typed}`"), hint)
            .at(self.settings.arches_location()))
    }

    /// Why the track does not serve `arch`, if it does not.
    fn refusal(&self, arch: Arch) -> Result<Option<String>, InputError> {
        let settings = self.settings;
        let refusal = format!("the track `{}` does not serve {arch}", settings.track.name);
        Ok(match (settings.refusal(arch)?, settings.arches()?) {
            (Some(reason), _) => Some(format!("{refusal}: {reason}")),
            (None, Some(served)) if !served.contains(&arch) => Some(refusal),
            (None, _) => None,
        })
    }

    fn unserved(&self, reason: String, arch: Option<Arch>) -> InputError {
        let mut hint = format!(
            "the track serves {}",
            listed(&self.settings.served_arches().unwrap_or_default())
        );
        let tracks = Track::names(self.project).into_iter();
        let mut tracks = tracks.filter_map(|name| Track::load(self.project, Some(&name)).ok());
        if let Some(arch) = arch
            && let Some(other) =
                tracks.rfind(|it| it.lists(arch) && it.name != self.settings.track.name)
        {
            hint += &format!("; `--track {}` serves {arch}", other.name);
        }
        InputError::new(reason, hint).at(self.settings.arches_location())
    }
}

fn listed(arches: &[Arch]) -> String {
    ArchSet::new(arches.iter().copied()).map_or("no arch".to_owned(), |arches| arches.joined(", "))
}
