//! A project's `derivations/inputs.toml`.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::model::Location;
use crate::recipe::arguments;
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::project::{INPUTS, Project};

const FORM: &str =
    "write each input as `NAME = { git = \"URL\", ref = \"main\" }` or `NAME = { path = \"DIR\" }`";

#[derive(Clone)]
pub struct Declared {
    pub origin: Origin,
    pub is_private: bool,
    pub location: Option<Location>,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    Git {
        url: String,
        git_ref: String,
    },
    /// Relative to the project that declares it.
    Path(String),
    /// The recipes of rdrv itself.
    Shipped,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `git` or `path`")]
struct Entry {
    git: Option<String>,
    r#ref: Option<String>,
    path: Option<String>,
    #[serde(default)]
    private: bool,
}

pub fn read(project: &Project) -> Result<BTreeMap<String, Declared>, RecipeError> {
    let without_secrets = |error: InputError| RecipeError::from(error.without_secrets());
    let Some(file) = project.read(INPUTS)? else { return Ok(BTreeMap::new()) };
    let entries: BTreeMap<Spanned<String>, Entry> =
        file.parse_toml(FORM, "").map_err(without_secrets)?;
    let declared = |(name, entry): (Spanned<String>, Entry)| {
        let location = Some(file.locate(name.span().start));
        let (is_private, name) = (entry.private, name.into_inner());
        let origin = arguments::name("an input", &name).and_then(|_| entry.origin(&name));
        let origin = origin.map_err(|error| without_secrets(error.at(location.clone())))?;
        Ok((name, Declared { origin, is_private, location }))
    };
    entries.into_iter().map(declared).collect()
}

impl Entry {
    fn origin(self, name: &str) -> Result<Origin, InputError> {
        let wrong = |problem| Err(InputError::new(format!("the input `{name}` {problem}"), FORM));
        match (self.git, self.path, self.r#ref) {
            (Some(url), None, git_ref) => {
                arguments::repository(&url)?;
                let git_ref = arguments::git_ref(git_ref.as_deref().unwrap_or("HEAD"))?;
                Ok(Origin::Git { url, git_ref })
            }
            (None, Some(path), None) => Ok(Origin::Path(path)),
            (None, Some(_), Some(_)) => wrong("is a folder, and so has no `ref`"),
            (Some(_), Some(_), _) => wrong("has both `git` and `path`"),
            (None, None, _) => wrong("has neither `git` nor `path`"),
        }
    }
}
