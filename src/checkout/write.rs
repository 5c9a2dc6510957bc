//! Writing a checkout. Its commits are fed to `git fast-import` from the store, so that no
//! `.gitignore`, filter or setting of line ends can change a byte.

use std::io::{self, Write};
use std::path::Path;

use super::git::Git;
use super::ledger::{self, Ledger, Series};
use super::{CheckoutError, Stage, TRAILER};
use crate::model::{
    Action, Entry, FIXED_TIME, Graph, Mode, Patch, Source, StepId, Task, Tree, TreeError, TreeHash,
    TreePath,
};
use crate::source::patch;
use crate::store::fs::At;
use crate::store::{Store, StoreError, TempFolder};

const BRANCH: &str = "work";
const OWN_AUTHOR: &str = "rdrv <>";
const AS_IT_IS: &str = "* -text -eol -filter -ident -working-tree-encoding\n";

struct Commit<'a> {
    tree: TreeHash,
    author: String,
    /// As in a mail.
    date: Option<String>,
    message: String,
    patch: Option<&'a Patch>,
}

/// Makes `folder` appear whole. `trees` has the `src` of each stage.
pub fn write(
    store: &Store,
    graph: &Graph,
    stages: &[(Stage<'_>, TreeHash)],
    folder: &Path,
    task: &dyn Task,
) -> Result<(), CheckoutError> {
    let parent = folder.parent().unwrap_or(folder);
    std::fs::create_dir_all(parent).at("create", parent)?;
    let draft = TempFolder::of(folder)?;
    let root = draft.path();
    let git = Git(root);
    git.run(&["init", "--quiet", "--initial-branch", BRANCH])?;
    let info = root.join(".git/info");
    std::fs::create_dir_all(&info)
        .and_then(|()| std::fs::write(info.join("attributes"), AS_IT_IS))
        .at("write in", &info)?;

    let mut commits = Vec::new();
    for (stage, tree) in stages {
        commits.push(start_of(graph, stage, *tree));
        let mut tree = *tree;
        for patch in &stage.derivation.patches {
            tree = patch::apply(store, Some(tree), std::slice::from_ref(patch))?;
            commits.push(commit_of(store, git, patch, tree)?);
        }
    }
    let mut last = Tree::default();
    git.feed(&["fast-import", "--quiet", "--done", "--date-format=rfc2822"], |stream| {
        for commit in &commits {
            let tree = store.trees.get(commit.tree)?;
            import(store, commit, (&last, &tree), stream, task).map_err(of_stream)?;
            last = tree;
        }
        stream.write_all(b"done\n").map_err(of_stream)
    })?;
    git.run(&["read-tree", "--reset", "-u", "HEAD"])?;
    // git holds no empty folder, and a build may expect one.
    for (path, _) in last.iter().filter(|(path, entry)| entry.is_folder() && is_for_git(path)) {
        std::fs::create_dir_all(root.join(path.as_path())).at("create", root)?;
    }
    if let Some(Action::Source(Source::Git { remote, .. })) =
        stages.first().map(|(it, _)| &graph[it.src].action)
    {
        git.run(&["remote", "add", "origin", remote])?;
    }
    ledger_of(git, graph, stages, &commits)?.write(root)?;
    std::fs::rename(root, folder).map_err(|_| CheckoutError::InTheWay(folder.to_owned()))
}

fn start_of<'a>(graph: &Graph, stage: &Stage<'_>, tree: TreeHash) -> Commit<'a> {
    let what = match &graph[stage.src].action {
        Action::Source(Source::Git { remote, commit, .. }) => format!("{remote} at {commit}"),
        Action::Derivation(_) => format!("What {} makes of it", graph[stage.src].stem),
        _ => graph[stage.src].stem.clone(),
    };
    let message = format!("{what}\n\n{TRAILER}: {}\n", graph[stage.id].stem);
    Commit { tree, author: OWN_AUTHOR.to_owned(), date: None, message, patch: None }
}

/// A patch that is no mail gets its file's name as its subject.
fn commit_of<'a>(
    store: &Store,
    git: Git<'_>,
    patch: &'a Patch,
    tree: TreeHash,
) -> Result<Commit<'a>, CheckoutError> {
    let scratch = store.scratch()?;
    let body = scratch.join("body");
    let arguments = ["mailinfo", "-b", &body.to_string_lossy(), "/dev/null"];
    let head = git.feed(&arguments, |mail| mail.write_all(&patch.text).map_err(of_stream))?;
    let head = String::from_utf8_lossy(&head);
    let field = |name: &str| head.lines().find_map(|it| it.strip_prefix(name)?.strip_prefix(": "));
    let plain = |text: &str| text.replace(['<', '>'], "");
    let author = field("Author").zip(field("Email"));
    let name = Path::new(&patch.file).file_stem().unwrap_or_default().to_string_lossy();
    let body = std::fs::read(&body).at("read", &body)?;
    let is_date = |date: &&str| {
        jiff::fmt::rfc2822::parse(date).is_ok_and(|it| it.timestamp().as_second() > 0)
    };
    Ok(Commit {
        tree,
        author: author.map_or(OWN_AUTHOR.to_owned(), |(name, email)| {
            format!("{} <{}>", plain(name), plain(email))
        }),
        date: field("Date").filter(is_date).map(str::to_owned),
        message: format!(
            "{}\n\n{}",
            field("Subject").unwrap_or(&name),
            String::from_utf8_lossy(&body)
        )
        .trim_end()
        .to_owned()
            + "\n",
        patch: Some(patch),
    })
}

fn import(
    store: &Store,
    Commit { author, date, message, .. }: &Commit<'_>,
    (old, new): (&Tree, &Tree),
    stream: &mut dyn Write,
    task: &dyn Task,
) -> io::Result<()> {
    let fixed = format!("@{FIXED_TIME} +0000");
    let date = date.as_ref().unwrap_or(&fixed);
    write!(
        stream,
        "commit refs/heads/{BRANCH}\nauthor {author} {date}\ncommitter {OWN_AUTHOR} {fixed}\n"
    )?;
    write!(stream, "data {}\n{message}\n", message.len())?;
    let is_leaf = |(path, entry): &(&TreePath, &Entry)| !entry.is_folder() && is_for_git(path);
    for (path, _) in old.iter().filter(is_leaf).filter(|(path, it)| new.get(path) != Some(it)) {
        writeln!(stream, "D {}", quoted(path))?;
    }
    for (path, entry) in new.iter().filter(is_leaf).filter(|(path, it)| old.get(path) != Some(it)) {
        task.check_cancelled()?;
        match entry {
            Entry::File(blob) => {
                let mode = Mode::portable(blob.mode.bits());
                writeln!(stream, "M 100{mode} inline {}\ndata {}", quoted(path), blob.size)?;
                store.blobs.copy_to(blob, stream)?;
            }
            Entry::Symlink(target) => {
                writeln!(stream, "M 120000 inline {}\ndata {}", quoted(path), target.len())?;
                stream.write_all(target)?;
            }
            Entry::Folder(_) => {}
        }
        writeln!(stream)?;
    }
    Ok(())
}

fn ledger_of(
    git: Git<'_>,
    graph: &Graph,
    stages: &[(Stage<'_>, TreeHash)],
    commits: &[Commit<'_>],
) -> Result<Ledger, CheckoutError> {
    let path =
        |text: &str| TreePath::parse(text).map_err(|it| StoreError::from(TreeError::from(it)));
    let log = git.text(&["log", "--reverse", "--format=%H %s"])?;
    let logged = log.lines().filter_map(|line| line.split_once(' '));
    let mut patches =
        commits.iter().zip(logged).filter_map(|(it, logged)| Some((it.patch?, logged)));
    let version = stages.first().map(|(stage, tree)| version_of(graph, stage.src, *tree));
    let mut all = Vec::new();
    for (stage, _) in stages {
        let entry = |(patch, (commit, subject)): (&Patch, (&str, &str))| {
            let (commit, subject, within) =
                (commit.to_owned(), subject.to_owned(), patch.within.clone());
            Ok(ledger::Entry {
                commit,
                subject,
                file: path(&patch.file)?,
                within,
                blake3: patch.blake3,
            })
        };
        let step = graph[stage.id].stem.clone();
        all.push(Series {
            default_folder: path(&format!(
                "patches/{step}/{}",
                version.as_deref().unwrap_or_default()
            ))?,
            step,
            patterns: stage.derivation.patch_patterns.clone(),
            patches: patches
                .by_ref()
                .take(stage.derivation.patches.len())
                .map(entry)
                .collect::<Result<_, StoreError>>()?,
        });
    }
    Ok(Ledger::new(all))
}

fn version_of(graph: &Graph, source: StepId, tree: TreeHash) -> String {
    match &graph[source].action {
        Action::Source(Source::Git { commit, .. }) => format!("{commit:.12}"),
        _ => format!("{tree:.12}"),
    }
}

/// A source's own `.git` must not become the checkout's hooks and configuration.
fn is_for_git(path: &TreePath) -> bool {
    !path.names().any(|name| name.eq_ignore_ascii_case(b".git"))
}

/// As C writes a string.
fn quoted(path: &TreePath) -> String {
    let escaped = path.as_bytes().iter().map(|&byte| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}

fn of_stream(error: io::Error) -> CheckoutError {
    StoreError::carried_by(error).map_or_else(CheckoutError::NoGit, CheckoutError::Store)
}
