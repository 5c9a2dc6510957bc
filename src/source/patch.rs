//! Applying unified diffs to a tree. Hunks may have moved, but their context must match. The base
//! needs no `patch` program.

use std::collections::HashMap;

use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchKind, PatchSet};

use crate::model::{
    BlobHash, Diagnostic, Entry, InvalidPath, Mode, Patch, Tree, TreeHash, TreePath,
};
use crate::store::{Staging, Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("`{patch}` is not a unified diff: {reason}")]
    Malformed { patch: String, reason: String },
    #[error("`{patch}` does not apply to `{file}`: {reason}")]
    Rejected { patch: String, file: TreePath, reason: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Diagnostic for PatchError {
    fn hint(&self) -> Option<String> {
        match self {
            Self::Malformed { .. } => {
                Some("write it with `git format-patch`, `git diff` or `diff -u`".to_owned())
            }
            Self::Rejected { .. } => Some(
                "make the patch again from this version of the source, with one leading folder in \
                 its paths, as in `a/src/main.c`"
                    .to_owned(),
            ),
            Self::Store(error) => error.hint(),
        }
    }
}

/// Undoes what saving on Windows does to a patch. A carriage return on a line that the diff
/// program wrote itself shows that every line has gained one.
pub fn normalise(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let is_converted = lines(text)
        .find(|line| line.starts_with(b"+++ "))
        .is_some_and(|line| line.ends_with(b"\r\n"));
    let mut text = if is_converted { with_line_ends(text, b"\n") } else { text.to_vec() };
    if !text.ends_with(b"\n") {
        text.push(b'\n');
    }
    // The parser would take a mail's signature, or the next file's header, for a deleted line here.
    let followers = lines(&text).skip(1).chain([&b""[..]]);
    let spaced = lines(&text).zip(followers).flat_map(|(line, next)| {
        let needs_gap = line.starts_with(b"\\ ") && next.starts_with(b"-");
        line.iter().copied().chain(needs_gap.then_some(b'\n'))
    });
    spaced.collect()
}

pub fn check(patch: &Patch) -> Result<(), PatchError> {
    parse(patch).map(drop)
}

pub fn apply(
    store: &Store,
    source: Option<TreeHash>,
    patches: &[Patch],
) -> Result<TreeHash, PatchError> {
    let tree = source.map(|source| store.tree(source)).transpose()?.unwrap_or_default();
    let mut patcher = Patcher { store, staging: store.stage()?, tree, written: HashMap::new() };
    for patch in patches {
        parse(patch)?.iter().try_for_each(|change| patcher.apply(patch, change))?;
    }
    Ok(patcher.staging.commit(&patcher.tree)?)
}

fn parse(patch: &Patch) -> Result<Vec<FilePatch<'_, [u8]>>, PatchError> {
    let is_git = lines(&patch.text).any(|line| line.starts_with(b"diff --git "));
    let options = if is_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let malformed = |reason: String| PatchError::Malformed { patch: patch.file.clone(), reason };
    let changes: Vec<_> = PatchSet::parse_bytes(&patch.text, options)
        .collect::<Result<_, _>>()
        .map_err(|error| malformed(error.to_string()))?;
    // The parser skips what it takes for prose, and a skipped hunk would be a silently wrong build.
    let read: usize = changes
        .iter()
        .filter_map(|change| change.patch().as_text())
        .map(|diff| diff.hunks().len())
        .sum();
    match lines(&patch.text).filter(|line| line.starts_with(b"@@ -")).count() {
        written if written == read => Ok(changes),
        written => Err(malformed(format!(
            "only {read} of its {written} hunks belong to a file; is there a stray line, or a mix of git's and diff's forms?"
        ))),
    }
}

struct Patcher<'s> {
    store: &'s Store,
    staging: Staging<'s>,
    tree: Tree,
    /// What earlier patches made, which is not in the store yet.
    written: HashMap<BlobHash, Vec<u8>>,
}

impl Patcher<'_> {
    fn apply(&mut self, patch: &Patch, change: &FilePatch<'_, [u8]>) -> Result<(), PatchError> {
        let malformed =
            |reason: String| PatchError::Malformed { patch: patch.file.clone(), reason };
        let (from, to) = self.paths(patch, change).map_err(|error| malformed(error.to_string()))?;
        let file = from.as_ref().or(to.as_ref()).cloned().unwrap_or_default();
        let rejected = |reason: &str| PatchError::Rejected {
            patch: patch.file.clone(),
            file: file.clone(),
            reason: reason.to_owned(),
        };
        if let Some(to) =
            to.as_ref().filter(|&to| Some(to) != from.as_ref() && self.tree.get(to).is_some())
        {
            return Err(rejected(&format!("the patch creates `{to}`, which exists")));
        }

        let (old, old_mode) = match from.as_ref().map(|from| self.tree.get(from)) {
            None => (Vec::new(), Some(Mode::FILE)),
            Some(Some(Entry::File(blob))) => match self.written.get(&blob.hash) {
                Some(content) => (content.clone(), Some(blob.mode)),
                None => (self.store.read_blob(blob)?, Some(blob.mode)),
            },
            Some(Some(Entry::Symlink(target))) => (target.to_vec(), None),
            Some(_) => return Err(rejected("the source has no such file")),
        };
        let new = match change.patch() {
            PatchKind::Text(diff) => apply_text(&old, diff).map_err(|reason| rejected(&reason))?,
            PatchKind::Binary(diff) => {
                diff.apply(&old).map_err(|error| rejected(&error.to_string()))?
            }
        };

        if let Some(from) = from.as_ref().filter(|_| !change.operation().is_copy()) {
            self.tree.remove(from);
        }
        let Some(to) = to else {
            return if new.is_empty() {
                Ok(())
            } else {
                Err(rejected("the file to delete holds more than the patch expects"))
            };
        };
        let mode = match change.new_mode() {
            Some(FileMode::Gitlink) => return Err(rejected("a patch cannot move a submodule")),
            Some(FileMode::Symlink) => None,
            Some(FileMode::Executable) => Some(Mode::PROGRAM),
            Some(FileMode::Regular) => Some(Mode::FILE),
            None => old_mode,
        };
        let entry = match mode {
            None => Entry::Symlink(new.into()),
            Some(mode) => {
                let blob = self.staging.add_bytes(&new, mode)?;
                self.written.insert(blob.hash, new);
                Entry::File(blob)
            }
        };
        self.tree.insert(to, entry).map_err(|error| rejected(&error.to_string()))
    }

    /// The file that a change reads, and the one that it writes.
    fn paths(
        &self,
        patch: &Patch,
        change: &FilePatch<'_, [u8]>,
    ) -> Result<(Option<TreePath>, Option<TreePath>), InvalidPath> {
        let stripped = |path: &[u8]| {
            patch.within.join(path.splitn(2, |&byte| byte == b'/').last().unwrap_or(path))
        };
        Ok(match change.operation() {
            FileOperation::Create(path) => (None, Some(stripped(path)?)),
            FileOperation::Delete(path) => (Some(stripped(path)?), None),
            // Git writes these without `a/` and `b/`.
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
                (Some(patch.within.join(from)?), Some(patch.within.join(to)?))
            }
            FileOperation::Modify { original, modified } => {
                // `diff -u f.orig f` gives one file two names.
                let (old, new) = (stripped(original)?, stripped(modified)?);
                let path = if self.tree.get(&new).is_none() && self.tree.get(&old).is_some() {
                    old
                } else {
                    new
                };
                let hunks = change.patch().as_text().map_or(&[][..], diffy::Patch::hunks);
                let is_created = matches!(hunks, [hunk] if hunk.old_range().end() == 0)
                    && self.tree.get(&path).is_none();
                let is_deleted = matches!(hunks, [hunk] if hunk.new_range().end() == 0)
                    && is_dated_1970(patch, modified);
                ((!is_created).then(|| path.clone()), (!is_deleted).then_some(path))
            }
        })
    }
}

/// That is how `diff -N` marks a file that is gone. West of Greenwich it is still 1969.
fn is_dated_1970(patch: &Patch, name: &[u8]) -> bool {
    let header = [b"+++ ", name, b"\t"].concat();
    let mut dates = lines(&patch.text).filter_map(|line| line.strip_prefix(&header[..]));
    dates.any(|date| date.starts_with(b"1970-01-01") || date.starts_with(b"1969-12-31"))
}

fn apply_text(old: &[u8], diff: &diffy::Patch<'_, [u8]>) -> Result<Vec<u8>, String> {
    let failure = match diffy::apply_bytes(old, diff) {
        Ok(new) => return Ok(new),
        Err(failure) => failure.to_string(),
    };
    // A file with Windows line ends takes a patch that has lost them, and keeps its own.
    let plain = with_line_ends(old, b"\n");
    if let Some(new) =
        diffy::apply_bytes(&plain, diff).ok().filter(|_| with_line_ends(&plain, b"\r\n") == old)
    {
        return Ok(with_line_ends(&new, b"\r\n"));
    }
    // The crate gives the hunk's number only in its message.
    let number = failure.rsplit('#').next().and_then(|number| number.parse::<usize>().ok());
    Err(match number.and_then(|number| Some((number, diff.hunks().get(number.checked_sub(1)?)?))) {
        Some((number, hunk)) => format!(
            "hunk #{number} (@@ -{} +{} @@) does not match",
            hunk.old_range(),
            hunk.new_range()
        ),
        None => failure,
    })
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn with_line_ends(text: &[u8], end: &[u8]) -> Vec<u8> {
    lines(text)
        .flat_map(|line| match line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")) {
            Some(body) => [body, end],
            None => [line, b""],
        })
        .flatten()
        .copied()
        .collect()
}
