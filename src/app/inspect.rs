//! Opening whatever `inspect` is pointed at.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::failure::Failure;
use super::workspace::Workspace;
use crate::gpu::{self, Binary};
use crate::image::{ARCH_LABEL, GPU_LABEL};
use crate::inspect::{Files, Folder, Node, PACKAGES, Question, Stored, WithWheels};
use crate::model::{
    Action, Activity, ArchSet, OciPart, Requirement, Source, Tree, TreeError, TreeHash, TreePath,
};
use crate::source::oci::{self, Defaults, Reference};
use crate::source::{SourceError, Sources, unpack_file};
use crate::store::StoreError;
use crate::store::fs::At;

pub struct Opened<'a> {
    pub files: Box<dyn Files + 'a>,
    pub scope: TreePath,
    pub is_root: bool,
    pub is_wheel: bool,
    pub env: BTreeMap<String, String>,
    /// The arches and components that an image says it has.
    pub claims: Question,
}

impl<'a> Opened<'a> {
    fn new(files: impl Files + 'a) -> Self {
        let is_root = ["usr", "opt", "lib64/ld-linux-x86-64.so.2"].iter().any(|it| files.has(it));
        let claims = Question { gpus: Vec::new(), required: None };
        Self {
            files: Box::new(files),
            scope: TreePath::root(),
            is_root,
            is_wheel: false,
            env: BTreeMap::new(),
            claims,
        }
    }

    pub fn nothing(sources: &Sources<'a>) -> Self {
        Self::new(Stored(sources.store, Tree::default()))
    }

    /// A path that exists wins over a target or an image of the same name.
    pub fn open(
        workspace: &Workspace<'_>,
        sources: &Sources<'a>,
        what: &Path,
    ) -> Result<Self, Failure> {
        let text = what.to_string_lossy();
        let tagged = text
            .trim_start_matches("oci:")
            .rsplit_once(':')
            .filter(|(folder, _)| Path::new(folder).exists());
        let unprefixed = text.strip_prefix("oci:").map(Path::new).filter(|it| it.exists());
        let names_a_path =
            text.starts_with(['.', '/', '~']) || text.contains(".so") || text.ends_with(".whl");
        match (unprefixed, tagged) {
            _ if what.symlink_metadata().is_ok() => Self::of_path(workspace, sources, what, None),
            (Some(path), _) => Self::of_path(workspace, sources, path, None),
            (_, Some((path, tag))) => Self::of_path(workspace, sources, path.as_ref(), Some(tag)),
            _ if text.contains('#') => Self::of_target(workspace, sources, &text),
            _ if names_a_path => {
                Err(Failure::bad_input(format!("there is no file or folder `{text}`")))
            }
            _ if text.contains(['/', ':']) => Self::of_registry(workspace, sources, &text),
            _ => Self::of_target(workspace, sources, &text),
        }
    }

    fn of_path(
        workspace: &Workspace<'_>,
        sources: &Sources<'a>,
        path: &Path,
        tag: Option<&str>,
    ) -> Result<Self, Failure> {
        let (real, store) = (path.canonicalize().at("open", path)?, sources.store);
        let task = || workspace.ui.begin(Activity::Assemble, &path.display().to_string());
        let scope = TreePath::parse(real.as_os_str().as_bytes()).map_err(Failure::bad_input)?;
        let on_host = Self { scope, is_root: false, ..Self::new(Folder("/".into())) };
        let is_archive = real.is_file() && {
            let mut file = std::fs::File::open(&real).at("open", path)?;
            let size = file.metadata().at("read", path)?.len();
            matches!(gpu::read(&mut file, size), Ok(Binary::Other))
        };
        let opened = if is_archive {
            let tree = unpack_file(store, &real, &*task());
            let mut tree =
                store.trees.get(tree.map_err(|it| not_an_archive(path.display(), it))?)?;
            let is_wheel = tree
                .iter()
                .any(|(it, _)| it.name().ends_with(b".dist-info") && it.parent().is_root());
            if is_wheel {
                let wheel = std::mem::take(&mut tree);
                install(&wheel, &TreePath::root(), &mut tree)?;
            }
            Self { is_wheel, ..Self::new(Stored(store, tree)) }
        } else if real.is_dir() {
            Self::new(Folder(real))
        } else if real.is_file() {
            return Ok(on_host);
        } else {
            return Err(Failure::bad_input(format!(
                "`{}` is neither a file nor a folder",
                path.display()
            )));
        };
        if opened.files.has("oci-layout") {
            let open = |name: &str| {
                let (path, _) =
                    opened.files.find(name.as_bytes()).ok_or(std::io::ErrorKind::NotFound)?;
                opened.files.open(&path)
            };
            let (tree, defaults) = oci::unpack_layout(store, &open, tag, &*task())?;
            return Self::of_image(sources, tree, defaults);
        }
        let opened = if opened.is_root || is_archive { opened } else { on_host };
        opened.with_wheels(workspace, sources)
    }

    /// Looks into the wheels among the files. In a root file system they are not installed, and do not count.
    fn with_wheels(
        self,
        workspace: &Workspace<'_>,
        sources: &Sources<'a>,
    ) -> Result<Self, Failure> {
        if self.is_root || self.is_wheel {
            return Ok(self);
        }
        let (store, wheels) = (sources.store, wheels_in(&*self.files, &self.scope));
        let mut unpacked = Tree::default();
        for path in &wheels {
            let name = format!("/{path}");
            let task = workspace.ui.begin(Activity::Assemble, &name);
            let file = self.files.open(path).at("open", name.as_ref())?;
            let place = format!("/proc/self/fd/{}", file.as_raw_fd());
            let tree = unpack_file(store, place.as_ref(), &*task)
                .map_err(|error| not_an_archive(&name, error))?;
            install(&store.trees.get(tree)?, path, &mut unpacked)?;
        }
        let files = WithWheels { files: self.files, wheels, unpacked: Stored(store, unpacked) };
        Ok(Self { files: Box::new(files), ..self })
    }

    fn of_registry(
        workspace: &Workspace<'_>,
        sources: &Sources<'a>,
        text: &str,
    ) -> Result<Self, Failure> {
        let reference = Reference::parse(text).ok_or_else(|| {
            Failure::bad_input("that is neither a path that exists nor an image's name")
                .hint("write one such as `ghcr.io/owner/name:tag`")
        })?;
        let task = workspace.ui.begin(Activity::Fetch, &reference.to_string());
        let fetch = || {
            let (digest, repository) =
                (oci::resolve(sources, &reference)?, reference.repository.clone());
            let defaults = oci::defaults(sources, &repository, digest)?;
            let source = Source::Oci { digest, part: OciPart::Root, repository };
            crate::source::fetch_now(sources, &source, text, &*task).map(|tree| (tree, defaults))
        };
        let (tree, defaults) = fetch().map_err(|error| {
            Failure::from(error)
                .within(format!("`{text}` is no path here, and cannot be fetched as an image"))
        })?;
        task.done();
        Self::of_image(sources, tree, defaults)
    }

    fn of_image(
        sources: &Sources<'a>,
        tree: TreeHash,
        Defaults { env, labels }: Defaults,
    ) -> Result<Self, Failure> {
        let arches = labels.get(ARCH_LABEL).and_then(|it| it.parse::<ArchSet>().ok());
        let names = labels.get(GPU_LABEL).map(|it| it.split(',').filter(|it| !it.is_empty()));
        let required =
            names.map(|names| names.map(|it| (it.to_owned(), Requirement::Gpu)).collect());
        let claims = Question::about(arches.as_ref(), required);
        Ok(Self {
            is_root: true,
            env,
            claims,
            ..Self::new(Stored(sources.store, sources.store.trees.get(tree)?))
        })
    }

    /// Only an image's root file system is made, so an image that fails its check can be inspected.
    fn of_target(
        workspace: &Workspace<'_>,
        sources: &Sources<'a>,
        name: &str,
    ) -> Result<Self, Failure> {
        workspace.with_work(&[name.to_owned()], |work| {
            let ((target, step), graph) = (work.only_target()?, work.context.graph);
            let image = work.image(target, step).ok();
            let root = image.map_or(step, |it| it.rootfs);
            let tree = work.make_one(root)?;
            sources.store.trees.lease(tree)?;
            let required = image.and_then(|it| match &graph[it.report?].action {
                Action::Check(check) => Some(check.components.clone()),
                _ => None,
            });
            let opened = Self::new(Stored(sources.store, sources.store.trees.get(tree)?));
            Self {
                is_root: opened.is_root || image.is_some(),
                env: image.map(|it| work.configuration(it)).transpose()?.unwrap_or_default().env,
                claims: Question::about(target.arch.as_ref(), required),
                ..opened
            }
            .with_wheels(workspace, sources)
        })
    }
}

fn wheels_in(files: &dyn Files, top: &TreePath) -> BTreeSet<TreePath> {
    let (mut wheels, mut pending) = (BTreeSet::new(), vec![top.clone()]);
    while let Some(folder) = pending.pop() {
        // The scan reports a folder that cannot be listed.
        for path in files.list(&folder).unwrap_or_default() {
            match files.node(&path) {
                Some(Node::Folder) => pending.push(path),
                Some(Node::File { .. }) if path.name().ends_with(b".whl") => {
                    _ = wheels.insert(path)
                }
                _ => {}
            }
        }
    }
    wheels
}

/// Puts a wheel's files below `folder`, where they are recognised as Python's.
fn install(wheel: &Tree, folder: &TreePath, tree: &mut Tree) -> Result<(), StoreError> {
    let packages = folder.join(PACKAGES).map_err(TreeError::from)?;
    Ok(tree.graft(&packages, wheel)?)
}

fn not_an_archive(name: impl Display, error: SourceError) -> Failure {
    let message = format!("`{name}` is no library, code object, wheel or tar archive");
    Failure { causes: Failure::from(error).causes, ..Failure::bad_input(message) }
}
