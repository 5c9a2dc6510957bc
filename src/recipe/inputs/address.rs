//! Targets that name their project, such as `github:OWNER/REPO#final.gfx1201`.

use std::path::PathBuf;

use crate::model::redact;
use crate::recipe::arguments;
use crate::recipe::error::{InputError, RecipeError};

const FORMS: &str =
    "write `git+URL#TARGET`, `git+URL?ref=REF#TARGET`, `github:OWNER/REPO#TARGET` or `DIR#TARGET`";

#[derive(Debug, PartialEq)]
pub enum ProjectAddress {
    Git { url: String, git_ref: String },
    Folder(PathBuf),
}

impl ProjectAddress {
    /// The one address that stands before the `#` of all `typed`, if any does, and their targets.
    pub fn split(typed: &[String]) -> Result<Option<(&str, Vec<String>)>, RecipeError> {
        let parts = Vec::from_iter(typed.iter().map(|it| it.rsplit_once('#')));
        let Some(&(address, _)) = parts.iter().flatten().next() else {
            let is_address = |it: &&String| it.starts_with("git+") || it.starts_with("github:");
            return match typed.iter().find(is_address) {
                Some(it) => Err(InputError::new(format!("`{it}` names no target"), FORMS).into()),
                None => Ok(None),
            };
        };
        let target = |part: &Option<(&str, &str)>| {
            part.filter(|(other, _)| *other == address).map(|(_, target)| target.to_owned())
        };
        let targets = parts.iter().map(target).collect::<Option<_>>().ok_or_else(|| {
            InputError::new("these targets are of several projects", "run one command for each")
        })?;
        Ok(Some((address, targets)))
    }

    pub fn parse(text: &str) -> Result<Self, RecipeError> {
        let (place, git_ref) = text.split_once("?ref=").unwrap_or((text, "HEAD"));
        let url = match (place.strip_prefix("git+"), place.strip_prefix("github:")) {
            (Some(url), _) => url.to_owned(),
            (_, Some(path)) if matches!(path.split('/').collect::<Vec<_>>()[..], [a, b] if !a.is_empty() && !b.is_empty()) =>
            {
                format!("https://github.com/{path}")
            }
            (_, None) if !text.is_empty() && !text.contains("://") => {
                return Ok(Self::Folder(text.into()));
            }
            _ => {
                let message = format!("`{}` is not the address of a project", redact(text));
                return Err(InputError::new(message, FORMS).into());
            }
        };
        arguments::repository(&url)?;
        Ok(Self::Git { url, git_ref: arguments::git_ref(git_ref)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_names_its_repository_and_ref() {
        let git = |url: &str, git_ref: &str| {
            Some(ProjectAddress::Git { url: url.into(), git_ref: git_ref.into() })
        };
        for (text, expected) in [
            ("git+https://h/a.git", git("https://h/a.git", "HEAD")),
            ("git+ssh://me@h/a?ref=release/1", git("ssh://me@h/a", "release/1")),
            ("github:a/b?ref=v1", git("https://github.com/a/b", "v1")),
            ("../a", Some(ProjectAddress::Folder("../a".into()))),
            ("github:a", None),
            ("https://h/a", None),
            ("git+ext::sh", None),
            ("git+https://me:secret@h/a", None),
            ("git+https://h/a?ref=--upload-pack=x", None),
        ] {
            assert_eq!(ProjectAddress::parse(text).ok(), expected, "{text}");
        }
    }
}
