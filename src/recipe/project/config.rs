//! `rdrv.toml`, and the user's own file of the same form. Nothing in them reaches a key.

use std::path::Path;

use serde::Deserialize;

use super::folder::Project;
use crate::cache::{Address, PublicKey};
use crate::net::Mirrors;
use crate::recipe::error::RecipeError;
use crate::source::debian::AptConfig;

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The track to use when `--track` is not given.
    pub track: Option<String>,
    #[serde(default)]
    pub caches: Vec<Address>,
    #[serde(default)]
    pub trust: Vec<PublicKey>,
    #[serde(default)]
    pub debian: AptConfig,
    #[serde(default)]
    pub mirrors: Mirrors,
}

impl Config {
    /// The project's values, and the user's where the project has none. Lists are joined.
    pub fn load(project: &Project, users_file: Option<&Path>) -> Result<Self, RecipeError> {
        let read = |path: &Path| {
            let Some(file) = project.read(path)? else {
                return Ok(Self::default());
            };
            let hint = "the file holds `track`, the lists `caches` and `trust`, addresses by prefix under `[mirrors]`, and `mirror`, `keyring` and `snapshot` under `[debian]`";
            let mut config: Self = file.parse_toml(hint, "")?;
            config.debian.keyring =
                config.debian.keyring.map(|keyring| path.with_file_name(keyring));
            Ok::<_, RecipeError>(config)
        };
        let read = |path: &Path| {
            read(path).map_err(|error| match error {
                RecipeError::Input(error) => error.without_secrets().into(),
                other => other,
            })
        };
        let own = read(&project.root().join("rdrv.toml"))?;
        // Another project may choose its track, but not what the user trusts or where they log in.
        let own = if project.is_own() { own } else { Self { track: own.track, ..Self::default() } };
        let users = users_file.map(read).transpose()?.unwrap_or_default();
        Ok(Self {
            track: own.track.or(users.track),
            caches: [own.caches, users.caches].concat(),
            trust: [own.trust, users.trust].concat(),
            debian: own.debian.or(users.debian),
            mirrors: own.mirrors.or(users.mirrors),
        })
    }
}
