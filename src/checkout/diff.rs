//! A commit's changes, as `git diff --binary` writes them.

use git2::{
    Commit, Delta, Diff, DiffFindOptions, DiffOptions, ErrorCode, FileMode, Patch, Repository, Tree,
};

use crate::model::TreePath;

/// git's default for `diff.renameLimit`.
const RENAME_LIMIT: usize = 1000;

pub struct Changes<'r>(Diff<'r>);

impl<'r> Changes<'r> {
    /// The changes of `commit` inside the folder `within`, with paths that start in that folder.
    pub fn of(
        repository: &'r Repository,
        commit: &Commit<'_>,
        within: &TreePath,
    ) -> Result<Self, git2::Error> {
        let old = subtree(repository, &commit.parent(0)?, within)?;
        let new = subtree(repository, commit, within)?;
        // Each of these is set, because libgit2 would otherwise take it from the configuration.
        let mut options = DiffOptions::new();
        options.old_prefix("a/")?.new_prefix("b/")?.context_lines(3).id_abbrev(7).show_binary(true);
        repository.diff_tree_to_tree(old.as_ref(), new.as_ref(), Some(&mut options)).map(Self)
    }

    pub fn paths(&self) -> impl Iterator<Item = TreePath> {
        self.0.deltas().filter_map(|delta| TreePath::parse(delta.new_file().path_bytes()?).ok())
    }

    pub fn adds_repository(&self) -> bool {
        self.0.deltas().any(|delta| delta.new_file().mode() == FileMode::Commit)
    }

    pub fn into_text(mut self) -> Result<Vec<u8>, git2::Error> {
        self.0
            .find_similar(Some(DiffFindOptions::new().renames(true).rename_limit(RENAME_LIMIT)))?;
        // A file that becomes a link, or the reverse, is deleted and added. The deletion goes first.
        let mut deltas = Vec::from_iter(self.0.deltas().enumerate());
        deltas.sort_by_key(|(_, it)| (it.new_file().path_bytes(), it.status() != Delta::Deleted));
        let mut text = Vec::new();
        for (index, delta) in deltas {
            let Some(mut patch) = Patch::from_diff(&self.0, index)? else { continue };
            let is_content_changed = delta.old_file().id() != delta.new_file().id();
            append(&mut text, &patch.to_buf()?, is_content_changed);
        }
        Ok(text)
    }
}

fn subtree<'r>(
    repository: &'r Repository,
    commit: &Commit<'_>,
    folder: &TreePath,
) -> Result<Option<Tree<'r>>, git2::Error> {
    let root = repository.find_tree(commit.tree_id())?;
    if folder.is_root() {
        return Ok(Some(root));
    }
    match root.get_path(folder.as_path()) {
        Ok(entry) => Ok(entry.to_object(repository)?.into_tree().ok()),
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Appends libgit2's patch of one file, corrected where it differs from git's.
fn append(text: &mut Vec<u8>, patch: &[u8], is_content_changed: bool) {
    let starts_content = |line: &[u8]| {
        [&b"@@ "[..], b"GIT binary patch", b"Binary files "].iter().any(|it| line.starts_with(it))
    };
    let lines = patch.split_inclusive(|&byte| byte == b'\n');
    let (header, content) =
        patch.split_at(lines.take_while(|it| !starts_content(it)).map(<[u8]>::len).sum());
    for line in header.split_inclusive(|&byte| byte == b'\n') {
        match line.strip_prefix(b"--- ").or(line.strip_prefix(b"+++ ")) {
            // git names no files here for an empty file, which has no hunk.
            Some(_) if content.is_empty() => {}
            // Without a tab, GNU patch ends the name at its first space.
            Some(name) if name.contains(&b' ') => {
                text.extend(&line[..line.len() - 1]);
                text.extend(b"\t\n");
            }
            _ => text.extend(line),
        }
    }
    // A binary file that is only renamed, or made executable, needs no data.
    if is_content_changed {
        text.extend(content);
    }
}
