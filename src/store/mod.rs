//! The local store: blobs, trees, records, locks and garbage collection. `docs/formats.md` gives
//! the layout, and `docs/concepts.md` the rules that let processes share it.

mod adopt;
mod audit;
mod blobs;
mod checkout;
mod clones;
mod downloads;
mod draft;
mod error;
pub mod fs;
mod gc;
mod history;
mod inheritance;
mod locks;
mod mirror;
mod receipts;
mod records;
mod results;
mod saved;
mod session;
mod staging;
mod verify;
mod work_folders;
mod workshops;
mod write_out;

use std::fs::File;
use std::path::{Path, PathBuf};

pub use adopt::Scanned;
pub use checkout::Checkout;
pub use clones::CloneFolder;
pub use draft::{Draft, DraftFolder};
pub use error::{FULL_STORE_HINT, StoreError};
pub use gc::Collected;
pub use history::History;
pub use locks::StepLock;
pub use receipts::Holdings;
pub use session::Scratch;
pub use staging::Staging;

use self::fs::At;
use self::session::{Lease, Session};
use self::write_out::Sharing;
use crate::model::{Blob, BlobHash, Key, Mode, Tree, TreeHash, format_number};

const FORMAT: u32 = 1;
const FORMAT_PREFIX: &str = "rdrv store ";

/// The folders of a store.
#[derive(Clone, Copy)]
enum Area {
    Blobs,
    Trees,
    Records,
    Notes,
    Saved,
    Logs,
    History,
    Checkouts,
    Results,
    Audits,
    Roots,
    Downloads,
    Scans,
    Receipts,
    Clones,
    Workshops,
    Sessions,
}

impl Area {
    const ALL: [Self; 17] = [
        Self::Blobs,
        Self::Trees,
        Self::Records,
        Self::Notes,
        Self::Saved,
        Self::Logs,
        Self::History,
        Self::Checkouts,
        Self::Results,
        Self::Audits,
        Self::Roots,
        Self::Downloads,
        Self::Scans,
        Self::Receipts,
        Self::Clones,
        Self::Workshops,
        Self::Sessions,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Blobs => "blobs",
            Self::Trees => "trees",
            Self::Records => "records",
            Self::Notes => "notes",
            Self::Saved => "saved",
            Self::Logs => "logs",
            Self::History => "history",
            Self::Checkouts => "checkouts",
            Self::Results => "results",
            Self::Audits => "audits",
            Self::Roots => "roots",
            Self::Downloads => "downloads",
            Self::Scans => "scans",
            Self::Receipts => "receipts",
            Self::Clones => "clones",
            Self::Workshops => "workshops",
            Self::Sessions => "tmp",
        }
    }

    /// Stored files keep their true mode, which may let anyone write, so other users are kept
    /// out of the folders that hold them.
    fn mode(self) -> u32 {
        match self {
            Self::Blobs
            | Self::Checkouts
            | Self::Clones
            | Self::Downloads
            | Self::Workshops
            | Self::Sessions => 0o700,
            _ => 0o755,
        }
    }
}

/// An open store. Whatever it hands out is safe from `gc` until it is dropped.
pub struct Store {
    root: PathBuf,
    session: Session,
    step_locks: File,
    sound: audit::Sound,
    /// How checkouts share the blobs.
    sharing: Sharing,
}

impl Store {
    /// Opens the store in `folder`, making it if need be, and clears up after dead processes.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        Self::open_with(folder, |root| {
            make_areas(root)?;
            Session::begin(&root.join(Area::Sessions.name()))
        })
    }

    /// Opens it only to remove things, which must work where not one more file can be made.
    pub fn open_for_gc(folder: &Path) -> Result<Self, StoreError> {
        match Self::open(folder) {
            Err(error) if error.is_full_disk() => Self::open_with(folder, |root| {
                Session::without_folder(&root.join(Area::Sessions.name()))
            }),
            opened => opened,
        }
    }

    fn open_with(
        folder: &Path,
        begin: impl FnOnce(&Path) -> Result<Session, StoreError>,
    ) -> Result<Self, StoreError> {
        std::fs::create_dir_all(folder).at("create", folder)?;
        let root = folder.canonicalize().at("open", folder)?;
        let format = root.join("format");
        if !format.exists() {
            initialise(&root)?;
        }
        check_format(&root, &std::fs::read(&format).at("read", &format)?)?;
        let session = begin(&root)?;
        let step_locks = fs::open_lock_file(&root.join(locks::STEP_LOCKS))?;
        let (sound, sharing) = (audit::Sound::default(), Sharing::for_sandboxes());
        let store = Self { root, session, step_locks, sound, sharing };
        store.clear_dead_sessions()?;
        Ok(store)
    }

    pub fn is_at(folder: &Path) -> bool {
        folder.join(locks::STEP_LOCKS).exists() && folder.join("format").exists()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn tree(&self, hash: TreeHash) -> Result<Tree, StoreError> {
        let path = self.path(Area::Trees, hash);
        let bytes = fs::read_if_present(&path)?.filter(|bytes| TreeHash::of(bytes) == hash);
        bytes.and_then(|bytes| Tree::decode(&bytes).ok()).ok_or(StoreError::Damaged(path))
    }

    fn has_tree(&self, hash: TreeHash) -> bool {
        self.path(Area::Trees, hash).exists()
    }

    /// Keeps a tree that another opening of the store has made.
    pub fn hold(&self, tree: TreeHash) -> Result<(), StoreError> {
        self.session.lease([Lease::Tree(tree)])
    }

    pub fn log_path(&self, key: Key) -> PathBuf {
        self.path(Area::Logs, key)
    }

    /// Where `local` remembers the hashes of the files in `folder`.
    pub fn scan_path(&self, folder: &Path) -> PathBuf {
        self.path(Area::Scans, BlobHash::of(folder.as_os_str().as_encoded_bytes()))
    }

    /// Makes `bytes` appear at `path`, a place in the store, whole or not at all.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<(), StoreError> {
        let draft = self.session.fresh_path();
        std::fs::write(&draft, bytes).at("write", &draft)?;
        std::fs::rename(&draft, path).at("write", path)
    }

    fn area(&self, area: Area) -> PathBuf {
        self.root.join(area.name())
    }

    fn path(&self, area: Area, name: impl ToString) -> PathBuf {
        self.area(area).join(name.to_string())
    }

    fn blob_path(&self, blob: &Blob) -> PathBuf {
        let hash = blob.hash.to_string();
        self.path(Area::Blobs, format!("{}/{hash}-{}", &hash[..2], stored_mode(blob.mode)))
    }
}

/// A file's mode in the store: its own, except that its owner can always read it.
fn stored_mode(mode: Mode) -> Mode {
    Mode::new(mode.bits() | 0o400)
}

fn initialise(root: &Path) -> Result<(), StoreError> {
    // `gc` deletes what it does not know, so a folder with other things in it is never adopted.
    let is_ours = |name: &str| {
        Area::ALL.iter().any(|area| area.name() == name)
            || [".gitignore", "CACHEDIR.TAG", "format", "lost+found"].contains(&name)
            || [locks::GATE, locks::STEP_LOCKS].contains(&name)
    };
    let names = fs::list(root)?;
    let is_being_made = names.iter().any(|name| name == locks::GATE);
    let is_spare = |name: &String| [".gitignore", "lost+found"].contains(&name.as_str());
    if !names.iter().all(|name| is_spare(name) || is_being_made && is_ours(name))
        && !root.join("format").exists()
    {
        return Err(StoreError::NotAStore(root.to_owned()));
    }
    let _gate = locks::Gate::exclusive(root)?;
    make_areas(root)?;
    let sessions = root.join(Area::Sessions.name());
    for (name, text) in [
        (".gitignore", "*\n".to_owned()),
        ("CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n".to_owned()),
        ("format", format!("{FORMAT_PREFIX}{FORMAT}\n")),
    ] {
        if !root.join(name).exists() {
            Draft::in_folder(&sessions, &root.join(name))?.finish_with(text.as_bytes())?;
        }
    }
    Ok(())
}

/// A store may come from an rdrv that knew fewer of them.
fn make_areas(root: &Path) -> Result<(), StoreError> {
    for area in Area::ALL {
        let folder = root.join(area.name());
        if !folder.exists() {
            std::fs::create_dir_all(&folder).at("create", &folder)?;
            fs::set_mode(&folder, area.mode())?;
        }
    }
    Ok(())
}

fn check_format(root: &Path, text: &[u8]) -> Result<(), StoreError> {
    match format_number(text, FORMAT_PREFIX) {
        Some(FORMAT) => Ok(()),
        Some(found) if found > FORMAT => {
            Err(StoreError::NewerFormat { store: root.to_owned(), found, known: FORMAT })
        }
        _ => Err(StoreError::NotAStore(root.to_owned())),
    }
}
