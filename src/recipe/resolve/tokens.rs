//! The credentials that recipes have in their addresses, and the files that hold them.

use std::path::Path;

use crate::model::{Secret, Snapshot, is_credential, redact_credentials};
use crate::recipe::eval::Recipes;
use crate::recipe::pending::Kind;
use crate::recipe::project::RECIPES;

/// A token of at least this length is hidden wherever it appears, even outside an address.
const MIN_TOKEN_LENGTH: usize = 12;

/// The parameters of the recipes' downloads that are credentials, each as `name=value` or a bare value.
pub struct Tokens(Vec<String>);

impl Tokens {
    pub(super) fn of(recipes: &Recipes<'_>) -> Self {
        let pending = recipes.context.pending.borrow();
        let queries = pending.iter().filter_map(|step| match &step.kind {
            Kind::Url { url, .. } => url.query(),
            _ => None,
        });
        let is_token = |pair: &&str| {
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            !value.is_empty() && is_credential(name, value)
        };
        Self(queries.flat_map(|it| it.split('&')).filter(is_token).map(str::to_owned).collect())
    }

    /// Whether a file of this name is one in which a recipe's address may be written.
    pub fn may_be_in(file: &Path) -> bool {
        file.extension().is_some_and(|it| it == "star" || it == "toml")
    }

    /// `text` with `***` for these tokens, and for the credentials of any other address.
    pub fn hide_in(&self, text: &str) -> String {
        let hide = |text: String, pair: &String| {
            let value = pair.split_once('=').map_or(&**pair, |(_, value)| value);
            let text = text.replace(pair, &format!("{}***", &pair[..pair.len() - value.len()]));
            if value.len() < MIN_TOKEN_LENGTH { text } else { text.replace(value, "***") }
        };
        redact_credentials(&self.0.iter().fold(text.to_owned(), hide)).into_owned()
    }

    /// A `local` source is shared as it is, so it is private if it has such a file of the project's.
    pub(super) fn secret_of(&self, recipes: &Recipes<'_>, snapshot: &Snapshot) -> Option<Secret> {
        let project = recipes.project();
        let names = snapshot.tree.files().map(|(path, _)| path.as_path());
        let mut files = names.filter(|it| Self::may_be_in(it)).map(|it| snapshot.folder.join(it));
        let is_recipe = |file: &Path| {
            let inside = file.strip_prefix(project.root());
            inside.is_ok_and(|it| {
                it.starts_with(RECIPES) || recipes.files.iter().any(|loaded| loaded == it)
            })
        };
        let has_token = |file: &Path| {
            project.read(file).ok().flatten().is_some_and(|it| self.hide_in(&it.text) != it.text)
        };
        let found = files.find(|it| is_recipe(it) && has_token(it))?;
        Some(Secret::HoldsToken(project.shown(&found)))
    }
}
