//! Which files a `cp` means to copy with their owners.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::{ArgAction, Parser};
use nix::libc;

use crate::model::SET_ID_BITS;
use crate::sandbox::helper::caller::{Caller, own_link, place_of};
use crate::sandbox::spec::Change;

/// The options of GNU's `cp`.
#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true, infer_long_args = true)]
pub struct Cp {
    #[arg(short, long)]
    archive: bool,
    #[arg(short = 'p')]
    preserves_usual: bool,
    #[arg(long, require_equals = true, num_args = 0..=1, value_delimiter = ',')]
    #[arg(default_missing_value = "mode,ownership")]
    preserve: Vec<String>,
    #[arg(long, value_delimiter = ',')]
    no_preserve: Vec<String>,
    #[arg(short, short_alias = 'R', long)]
    recursive: bool,
    #[arg(short = 'L', long)]
    dereference: bool,
    #[arg(short = 'H')]
    follows_operands: bool,
    #[arg(short = 'P', short_alias = 'd', long)]
    no_dereference: bool,
    /// A build has no input, so `-i` is never answered with yes.
    #[arg(short, short_alias = 'i', long, alias = "interactive")]
    no_clobber: bool,
    #[arg(short, long, require_equals = true, num_args = 0..=1, default_missing_value = "older")]
    update: Option<String>,
    #[arg(short, long)]
    target_directory: Option<PathBuf>,
    #[arg(short = 'T', long)]
    no_target_directory: bool,
    #[arg(long)]
    parents: bool,
    /// Only folders are copied then.
    #[arg(short = 'l', short_alias = 's', long = "link", alias = "symbolic-link")]
    makes_links: bool,
    #[arg(short = 'f', short_aliases = ['b', 'g', 'v', 'x', 'Z'], long = "force")]
    #[arg(aliases = ["attributes-only", "backup", "context", "copy-contents", "debug", "progress"])]
    #[arg(aliases = ["keep-directory-symlink", "one-file-system", "reflink", "remove-destination"])]
    #[arg(aliases = ["strip-trailing-slashes", "verbose"])]
    #[arg(require_equals = true, num_args = 0..=1, action = ArgAction::Append)]
    unimportant: Vec<String>,
    #[arg(short = 'S', long = "suffix", alias = "sparse", allow_hyphen_values = true)]
    unimportant_with_value: Vec<String>,
    operands: Vec<PathBuf>,
}

/// Both paths are from the sandbox's root.
pub struct CopiedFile {
    pub from: PathBuf,
    pub to: PathBuf,
    /// Whether `to` is a folder that exists already.
    pub is_merged: bool,
    /// Takes away the privileges that `cp` is not asked to preserve.
    pub losses: Vec<Change>,
}

/// A file that is about to be copied, by the paths that `cp` uses.
struct Pending {
    from: PathBuf,
    to: PathBuf,
    /// Where `to` will be, if it does not exist yet.
    new_place: Option<PathBuf>,
    follows_link: bool,
    /// False for a folder that `--parents` makes on the way.
    is_entered: bool,
}

/// A file that exists.
struct Found {
    file: OwnedFd,
    place: PathBuf,
    status: Metadata,
}

impl Found {
    fn at(caller: &Caller, path: &Path, follows_link: bool) -> Option<Self> {
        let flags = if follows_link { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
        let file = fs::File::from(caller.open_at(libc::AT_FDCWD, path, flags).ok()?);
        let (status, file) = (file.metadata().ok()?, OwnedFd::from(file));
        Some(Self { place: place_of(&file).ok()?, file, status })
    }
}

impl Cp {
    /// `None` if the copies will belong to the user who makes them.
    pub fn parse(words: &[OsString]) -> Option<Self> {
        Self::try_parse_from(words).ok().filter(|it| it.preserves("ownership"))
    }

    /// Each folder comes before its files. A source that `matters` refuses has no attributes, so
    /// its new folders are not entered.
    pub fn copies(&self, caller: &Caller, matters: impl Fn(&Path) -> bool) -> Vec<CopiedFile> {
        let (mut pending, mut copies) = (self.operands(caller).unwrap_or_default(), Vec::new());
        let mut entered = HashSet::new();
        while let Some(Pending { from, to, new_place, follows_link, is_entered }) = pending.pop() {
            let Some(source) = Found::at(caller, &from, follows_link) else { continue };
            let has_contents = source.status.is_dir() && is_entered;
            if has_contents && !self.is_recursive() {
                continue;
            }
            let old = Found::at(caller, &to, !source.status.is_symlink());
            let Some(place) = old.as_ref().map(|it| it.place.clone()).or(new_place) else {
                continue;
            };
            let is_plain = !matters(&source.place);
            if is_plain && !matters(&place) {
                continue;
            }
            // With `-L`, links may lead in a circle.
            if has_contents
                && (!is_plain || old.is_some())
                && (!self.dereference || entered.insert(source.place.clone()))
            {
                let entries = fs::read_dir(own_link(&source.file)).into_iter().flatten().flatten();
                pending.extend(entries.map(|it| it.file_name()).map(|name| Pending {
                    from: from.join(&name),
                    to: to.join(&name),
                    new_place: Some(place.join(name)),
                    follows_link: self.dereference,
                    is_entered: true,
                }));
            }
            let is_copied = source.status.is_dir() || !self.makes_links;
            let is_merged = source.status.is_dir() && old.is_some();
            if is_copied && old.is_none_or(|old| self.replaces(&old.status, &source.status)) {
                let losses = self.losses(&source.status);
                copies.push(CopiedFile { from: source.place, to: place, is_merged, losses });
            }
        }
        copies
    }

    /// The last one is copied first.
    fn operands(&self, caller: &Caller) -> Option<Vec<Pending>> {
        let (target, sources) = match &self.target_directory {
            Some(folder) => (folder, &self.operands[..]),
            None => self.operands.split_last()?,
        };
        let follows_link = self.dereference
            || self.follows_operands
            || !(self.is_recursive() || self.no_dereference);
        let folder = Found::at(caller, target, true)
            .filter(|it| it.status.is_dir() && !self.no_target_directory);
        let pending = |from: &Path, is_entered: bool| {
            let (to, new_place) = match &folder {
                Some(folder) => {
                    let name = self.name_in_target(from);
                    (target.join(name), Some(folder.place.join(name)))
                }
                None => (target.clone(), caller.future_place(target)),
            };
            let follows_link = follows_link || !is_entered;
            Pending { from: from.to_owned(), to, new_place, follows_link, is_entered }
        };
        let mut all = Vec::new();
        for source in sources.iter().rev() {
            all.push(pending(source, true));
            let parents = source.ancestors().skip(1).filter(|it| it.file_name().is_some());
            all.extend(parents.filter(|_| self.parents).map(|it| pending(it, false)));
        }
        Some(all)
    }

    fn name_in_target<'a>(&self, source: &'a Path) -> &'a Path {
        // `Path` would drop the dot of `folder/.`, which stands for the target itself.
        let mut names = source.as_os_str().as_encoded_bytes().rsplit(|&it| it == b'/');
        match names.find(|it| !it.is_empty()) {
            _ if self.parents => source.strip_prefix("/").unwrap_or(source),
            Some(b".") => Path::new(""),
            _ => Path::new(source.file_name().unwrap_or_default()),
        }
    }

    fn is_recursive(&self) -> bool {
        self.archive || self.recursive
    }

    fn preserves(&self, attribute: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|it| it == attribute || it == "all");
        let is_usual = self.preserves_usual && attribute != "xattr";
        (self.archive || is_usual || names(&self.preserve)) && !names(&self.no_preserve)
    }

    fn replaces(&self, old: &Metadata, source: &Metadata) -> bool {
        let time = |it: &Metadata| (it.mtime(), it.mtime_nsec());
        let is_wanted = match self.update.as_deref() {
            None | Some("all") => true,
            Some("older") => time(old) < time(source),
            Some(_) => false,
        };
        old.is_dir() == source.is_dir() && is_wanted && !self.no_clobber
    }

    fn losses(&self, source: &Metadata) -> Vec<Change> {
        let is_program = source.is_file() && source.mode() & 0o111 != 0;
        let set_id = (!self.preserves("mode")).then_some(Change::Cleared(SET_ID_BITS));
        let capability = (is_program && !self.preserves("xattr")).then_some(Change::Revoked);
        set_id.into_iter().chain(capability).collect()
    }
}
