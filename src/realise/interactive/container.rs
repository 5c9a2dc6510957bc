//! Running a program in an image, for daily use: with the GPU, the network and the user's files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::gpu::wsl;
use crate::image::{RUN_ENV_PREFIX, User};
use crate::model::{Entry, ImageConfig, SYSTEM_PATH, Tree, TreeHash, TreePath, signal_number};
use crate::realise::error::StepError;
use crate::sandbox::{Isolation, Mount, Process, Program, Sandbox, Spec};
use crate::store::Store;
use crate::store::fs::{self, At};

const GPU_DEVICES: [&str; 2] = ["/dev/kfd", "/dev/dri"];
const NAME_SERVICE_FILES: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];
const MIOPEN_CACHE: &str = "/var/cache/miopen";
/// Where the working folder goes when its own path would hide a part of the image.
const FALLBACK_WORKDIR: &str = "/workspace";

pub struct Container {
    pub root: TreeHash,
    pub command: Vec<OsString>,
    pub config: ImageConfig,
    /// The user's variables, which win over the image's. So do later values over earlier ones.
    pub env: Vec<(OsString, OsString)>,
    pub volumes: Vec<Mount>,
    /// Mounted, if there is one.
    pub working_folder: Option<PathBuf>,
    pub workdir: Option<PathBuf>,
    /// A folder of the host that keeps MIOpen's compiled kernels and tuning results.
    pub miopen_cache: PathBuf,
}

impl Container {
    /// Returns the program's exit status. What it changes in the image is not kept.
    pub fn run(self, store: &Store) -> Result<u8, StepError> {
        let scratch = store.scratch()?;
        let tree = store.trees.get(self.root)?;
        let user = User::look_up(store, &tree, self.config.user.as_deref().unwrap_or("0"))?;
        let image_workdir = self.config.absolute_workdir();
        let mut mounts = Vec::new();
        // As with Docker, these need not be in the image.
        let folders = self.config.volumes.iter().chain(&image_workdir).map(String::as_str);
        for (number, folder) in BTreeSet::from_iter(folders.chain(["/tmp"])).into_iter().enumerate()
        {
            let path = TreePath::parse(folder).ok().and_then(|it| tree.resolve(&it));
            if path.is_some_and(|it| !it.is_root() && tree.get(&it).is_none()) {
                let empty = scratch.join(format!("empty-{number}"));
                fs::create_folder(&empty, 0o1777)?;
                mounts.push(Mount::writable(empty, folder));
            }
        }
        let present =
            |paths: [&'static str; 2]| paths.into_iter().filter(|path| Path::new(path).exists());
        mounts.extend(
            present(GPU_DEVICES)
                .chain(present(NAME_SERVICE_FILES))
                .map(|path| Mount::read_only(path, path)),
        );
        std::fs::create_dir_all(&self.miopen_cache).at("create", &self.miopen_cache)?;
        mounts.push(Mount::writable(&self.miopen_cache, MIOPEN_CACHE));
        let mut inside = Path::new("/");
        if let Some(folder) = &self.working_folder {
            inside = place_of_working_folder(&tree, folder);
            mounts.push(Mount::writable(folder, inside));
        }
        mounts.extend(self.volumes);

        let defaults = [
            ("HOME", user.home.as_str()),
            ("MIOPEN_CUSTOM_CACHE_DIR", MIOPEN_CACHE),
            ("MIOPEN_USER_DB_PATH", MIOPEN_CACHE),
            ("PATH", SYSTEM_PATH),
        ];
        let mut env = BTreeMap::from(defaults.map(|(name, value)| (name.into(), value.into())));
        if wsl::is_present() {
            let files = wsl::shared_files().chain([(wsl::DEVICE, wsl::DEVICE)]);
            // First, so that the user's volumes can replace them.
            mounts.splice(..0, files.map(|(file, inside)| Mount::read_only(file, inside)));
            env.insert(wsl::VARIABLE.0.into(), wsl::VARIABLE.1.into());
        }
        env.extend(self.config.env.iter().map(|(name, value)| (name.into(), value.into())));
        env.extend(self.config.labels.iter().filter_map(|(label, value)| {
            Some((label.strip_prefix(RUN_ENV_PREFIX)?.into(), value.into()))
        }));
        env.extend(self.env);
        let stop_signal = self.config.stop_signal.as_deref().and_then(signal_number);
        let workdir = self.workdir.map(|it| inside.join(it)).or(image_workdir.map(PathBuf::from));
        let root = store.checkouts.get(self.root)?;
        store.checkouts.audit(&root)?;
        let spec = Spec {
            root: vec![root.folder.clone().into()],
            data_layer: store.checkouts.data_layer().map(Into::into),
            isolation: Isolation::Container(Process { uid: user.uid, gid: user.gid, stop_signal }),
            mounts,
            env: env.into_iter().collect(),
            workdir: workdir.unwrap_or(inside.to_owned()).into(),
            programs: Program::from_words(&self.command).into_iter().collect(),
            is_attached: true,
            cores: Vec::new(),
        };
        Ok(Sandbox::prepare(&scratch, spec)?.run_attached()?.status)
    }
}

/// The working folder is mounted at its own path if possible, so that paths in arguments and messages mean the same inside and out.
pub(super) fn place_of_working_folder<'a>(image: &Tree, folder: &'a Path) -> &'a Path {
    let path = TreePath::parse(folder.as_os_str().as_encoded_bytes())
        .ok()
        .and_then(|path| image.resolve(&path));
    let is_free = path.is_some_and(|path| {
        // Debian puts only a default `.profile` and `.bashrc` into root's home.
        let is_home = path.as_bytes() == b"root";
        let is_system = ["/proc", "/sys"].iter().any(|system| folder.starts_with(system))
            || folder == Path::new("/dev");
        let is_folder = image.get(&path).is_none_or(Entry::is_folder);
        is_folder && !is_system && (is_home || image.below(&path).next().is_none())
    });
    if is_free { folder } else { Path::new(FALLBACK_WORKDIR) }
}
