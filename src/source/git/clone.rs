//! The store's shallow, partial clone of one remote.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, BufReader, Read};
use std::process::Command;
use std::sync::Mutex;

use super::GitError;
use super::remote::{Remote, is_transient};
use crate::model::limits::LimitCounter;
use crate::model::{Blob, Commit, Mode, TreePath};
use crate::runtime::Locked;
use crate::source::SourceError;
use crate::source::tool::{Output, Streamed};
use crate::store::fs::{self, At};
use crate::store::{CloneFolder, Staging};

/// A marker file that exists while git runs. If it is found at the start, a run was killed.
const UNFINISHED: &str = "rdrv-unfinished";
/// A marker file for a server that will not give blobs by id, so that a partial clone is of no use.
const UNFILTERED: &str = "rdrv-unfiltered";
/// What git says when a server gives only what its refs lead to.
const REFUSALS_BY_ID: [&str; 2] = ["unadvertised object", "not our ref"];

pub struct Clone<'a> {
    remote: Remote<'a>,
    folder: CloneFolder,
}

/// A line of `git ls-tree`.
pub struct Item {
    pub mode: u32,
    pub id: String,
    pub path: TreePath,
}

impl<'a> Clone<'a> {
    pub fn open(remote: Remote<'a>) -> Result<Self, SourceError> {
        let name = remote.address.trim_end_matches('/').trim_end_matches(".git");
        let clone = Self { remote, folder: remote.sources.store.clones.lock(name, remote.task)? };
        if clone.folder.path.join(UNFINISHED).exists() {
            clone.clear()?;
        }
        Ok(clone)
    }

    fn clear(&self) -> Result<(), SourceError> {
        // The marker goes last, so a run that is killed meanwhile leaves no half of a clone.
        let (path, mark) = (&self.folder.path, self.folder.path.join(UNFINISHED));
        std::fs::write(&mark, "").at("write", &mark)?;
        let files = fs::list(path)?.into_iter().map(|name| path.join(name));
        Ok(files
            .filter(|it| *it != mark)
            .chain([mark.clone()])
            .try_for_each(|it| fs::remove(&it))?)
    }

    /// Gets a commit without its history, and unless `is_whole` without its files' content.
    pub fn fetch(&self, commit: &Commit, is_whole: bool) -> Result<(), SourceError> {
        let format = if commit.to_string().len() == 40 { "sha1" } else { "sha256" };
        if !self.folder.path.join("HEAD").exists() {
            self.stdout_of(&["init", "--bare", "--template=", "--object-format", format], b"")?;
        }
        let kept = format!("refs/rdrv/{commit}");
        if !self.stdout_of(&["for-each-ref", &kept], b"")?.is_empty() {
            return Ok(());
        }
        let is_whole = is_whole || self.folder.path.join(UNFILTERED).exists();
        let filter = if is_whole { "--no-filter" } else { "--filter=blob:none" };
        let shallow =
            self.transfer(&[filter, "--depth=1", "origin", &format!("{commit}:{kept}")], b"")?;
        if shallow.has_succeeded || is_transient(&shallow) {
            return Ok(self.remote.stdout_or_error(shallow).map(drop)?);
        }
        // Plain files on a web server cannot be filtered, and git would ask for the missing objects for ever.
        let is_dumb = shallow.stderr.contains("dumb");
        if is_dumb {
            self.run(&["config", "--remove-section", "remote.origin"], b"")?;
        }
        let filter = if is_dumb { "--no-filter" } else { filter };
        // Some servers give only whole histories, or only what a ref points at.
        // Pull requests and the like can be many, so they come last.
        let usual = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];
        for refs in [&usual[..], &["+refs/*:refs/origin/*"]] {
            let mut arguments = [&[filter, "--prune", "origin"], refs].concat();
            arguments.extend(self.folder.path.join("shallow").exists().then_some("--unshallow"));
            self.remote.stdout_or_error(self.transfer(&arguments, b"")?)?;
            if self.run(&["update-ref", &kept, &commit.to_string()], b"")?.has_succeeded {
                return Ok(());
            }
        }
        Err(GitError::NoCommit { remote: self.remote.shown(), commit: commit.clone() }.into())
    }

    pub fn list(&self, commit: &Commit) -> Result<Vec<Item>, SourceError> {
        let listing = self.stdout_of(&["ls-tree", "-r", "-z", &commit.to_string()], b"")?;
        let item = |line: &[u8]| {
            let (head, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let [mode, _, id] = str::from_utf8(head).ok()?.split(' ').collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (mode, path) =
                (u32::from_str_radix(mode, 8).ok()?, TreePath::parse(&path[1..]).ok()?);
            Some(Item { mode, id: id.to_owned(), path })
        };
        let items = listing.split(|&byte| byte == 0).filter(|line| !line.is_empty()).map(item);
        Ok(items.collect::<Option<_>>().ok_or_else(|| GitError::Unexpected(self.remote.shown()))?)
    }

    /// Fetches the missing blobs in one request, where git would make a request for each file.
    pub fn fetch_blobs<'i>(
        &self,
        commit: &Commit,
        items: impl Iterator<Item = &'i Item>,
    ) -> Result<(), SourceError> {
        let top = format!("{commit}^{{tree}}");
        let objects = self.stdout_of(
            &["rev-list", "--objects", "--no-object-names", "--missing=print", &top],
            b"",
        )?;
        let objects = String::from_utf8_lossy(&objects);
        let missing: BTreeSet<_> = objects.lines().filter_map(|it| it.strip_prefix('?')).collect();
        let wanted: BTreeSet<_> = items.filter_map(|item| missing.get(item.id.as_str())).collect();
        if wanted.is_empty() {
            return Ok(());
        }
        let ids: String = wanted.iter().map(|id| format!("{id}\n")).collect();
        let fetched =
            self.transfer(&["--filter=blob:none", "--stdin", "origin"], ids.as_bytes())?;
        if fetched.has_succeeded || !REFUSALS_BY_ID.iter().any(|it| fetched.stderr.contains(it)) {
            return Ok(self.remote.stdout_or_error(fetched).map(drop)?);
        }
        // The server would take the commits that we have to mean that we have their blobs.
        self.clear()?;
        let mark = self.folder.path.join(UNFILTERED);
        std::fs::write(&mark, "").at("write", &mark)?;
        self.fetch(commit, true)
    }

    /// Stages the content of each item. `on_small` is also called with the content of each small item.
    pub fn read(
        &self,
        items: &[&Item],
        staging: &Staging<'_>,
        tally: &Mutex<LimitCounter>,
        mut on_small: impl FnMut(&Item, &[u8]),
    ) -> Result<Vec<Blob>, SourceError> {
        const SMALL: u64 = 4096;
        let ids = staging.fresh_path();
        let list: String = items.iter().map(|item| format!("{}\n", item.id)).collect();
        std::fs::write(&ids, list).at("write", &ids)?;
        let mut git = self.git(&["cat-file", "--batch", "--buffer"]);
        git.stdin(std::fs::File::open(&ids).at("open", &ids)?);
        let stdout = Streamed::spawn(&mut git).at("run git in", &self.folder.path)?;
        let mut stream = BufReader::with_capacity(256 << 10, stdout);
        let mut read_one = |item: &Item| {
            self.remote.task.check_cancelled()?;
            let mut head = String::new();
            stream.read_line(&mut head)?;
            let size = head.trim_end().rsplit(' ').next().and_then(|size| size.parse().ok());
            let size: u64 =
                size.ok_or_else(|| io::Error::other(format!("git lacks `{}`", item.path)))?;
            tally.locked().add_bytes(size)?;
            let (mut writer, mut start) = (staging.writer(Mode::portable(item.mode))?, Vec::new());
            stream.by_ref().take(size.min(SMALL)).read_to_end(&mut start)?;
            let rest = stream.by_ref().take(size.saturating_sub(SMALL));
            io::copy(&mut start.chain(rest), &mut writer)?;
            // The line end after it also shows that nothing was cut off.
            stream.read_exact(&mut [0])?;
            if size <= SMALL {
                on_small(item, &start);
            }
            io::Result::Ok(writer.finish()?)
        };
        let blobs = items.iter().map(|item| read_one(item)).collect::<Result<_, _>>();
        Ok(blobs.at("read the clone in", &self.folder.path)?)
    }

    /// The settings in a file of git's configuration format, such as `.gitmodules`.
    pub fn settings(&self, file: Option<&Item>) -> Result<HashMap<String, String>, SourceError> {
        let Some(file) = file else { return Ok(HashMap::new()) };
        let content = without_bom(self.stdout_of(&["cat-file", "blob", &file.id], b"")?);
        let listing =
            self.stdout_of(&["config", "--no-includes", "-z", "--list", "--file=-"], &content)?;
        let listing = String::from_utf8_lossy(&listing);
        let pairs = listing.split('\0').filter_map(|entry| entry.split_once('\n'));
        Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// Those of `paths` that the commit's `.gitattributes` hand to LFS.
    pub fn in_lfs<'p>(
        &self,
        commit: &Commit,
        paths: impl Iterator<Item = &'p TreePath>,
    ) -> Result<BTreeSet<TreePath>, SourceError> {
        self.stdout_of(&["read-tree", &commit.to_string()], b"")?;
        let input: Vec<u8> = paths.flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
        let check = [
            "-c",
            "core.attributesFile=/dev/null",
            "check-attr",
            "--cached",
            "-z",
            "--stdin",
            "filter",
        ];
        let answers = self.stdout_of(&check, &input)?;
        let fields: Vec<_> = answers.split(|&byte| byte == 0).collect();
        let tracked = fields.chunks_exact(3).filter(|fields| fields[2] == b"lfs");
        Ok(tracked.filter_map(|fields| TreePath::parse(fields[0]).ok()).collect())
    }

    fn git(&self, arguments: &[&str]) -> Command {
        let mut git = self.remote.command(&self.folder.path);
        git.args(arguments);
        git
    }

    fn stdout_of(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, SourceError> {
        Ok(self.remote.stdout_or_error(self.run(arguments, input)?)?)
    }

    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Output, SourceError> {
        self.with_marker(|| self.remote.run_once(&mut self.git(arguments), input))
    }

    /// git leaves a clone consistent when it fails, but not when it is killed.
    fn with_marker(
        &self,
        run: impl FnOnce() -> Result<Output, SourceError>,
    ) -> Result<Output, SourceError> {
        let mark = self.folder.path.join(UNFINISHED);
        std::fs::write(&mark, "").at("write", &mark)?;
        let output = run()?;
        Ok(fs::remove(&mark).map(|()| output)?)
    }

    fn transfer(&self, arguments: &[&str], input: &[u8]) -> Result<Output, SourceError> {
        self.remote.refuse_if_offline()?;
        self.remote.task.output(&self.remote.shown());
        let mut git = self.git(&[]);
        if !input.is_empty() {
            // If the server knew which commits we have, it would leave out their blobs.
            git.args(["-c", "fetch.negotiationAlgorithm=noop"]);
        }
        git.args([
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
        ]);
        self.with_marker(|| self.remote.run_with_retries(git.args(arguments), input))
    }
}

/// Text as UTF-8 with no byte order mark, however Windows has saved it.
fn without_bom(bytes: Vec<u8>) -> Vec<u8> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16_lossy(&units).into_bytes()
    };
    match &bytes[..] {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => bytes,
    }
}
