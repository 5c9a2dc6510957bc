//! Building the sandbox's file system.
//!
//! Everything from the host is first taken as a detached mount. Only once the host's root is
//! gone are mount points made and mounts attached, so a symlink in the new root cannot
//! redirect a mount point or a mount to the host.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, OFlag, open, openat};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, SFlag, fstat, futimens};
use nix::unistd::pivot_root;
// nix does not wrap the new mount API.
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};

use crate::sandbox::error::{During, SetupError, Stage};
use crate::sandbox::kernel;
use crate::sandbox::spec::{Isolation, Mount, Spec};
use crate::store::fs::FIXED_TIMESPEC;

const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];

const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Files in `/proc` that tell of the host's processes, keys or memory, some to root alone.
const MASKED: [&str; 12] = [
    "cmdline",
    "kallsyms",
    "kcore",
    "key-users",
    "keys",
    "kmsg",
    "kpagecgroup",
    "kpagecount",
    "kpageflags",
    "sched_debug",
    "timer_list",
    "vmallocinfo",
];

struct Detached {
    mount: OwnedFd,
    target: PathBuf,
}

pub fn enter_root(spec: &Spec) -> Result<(), SetupError> {
    let private = MsFlags::MS_PRIVATE | MsFlags::MS_REC;
    mount(None::<&str>, "/", None::<&str>, private, None::<&str>)
        .during(Stage::Namespaces, "make its mounts private")?;

    let root = mount_writable(0, &spec.root, spec)?;
    let mut mounts = system_mounts(spec)?;
    let mut overlays = 0;
    for mount in &spec.mounts {
        mounts.push(match mount {
            Mount::Bind { source, target, is_writable } => bind(source, target, *is_writable)?,
            Mount::Overlay { lower, target } => {
                overlays += 1;
                bind(mount_writable(overlays, lower, spec)?, target, true)?
            }
            Mount::Views { layers, target } => bind(mount_views(layers, spec)?, target, true)?,
            Mount::Texts { files, target } => text_files(files, target)
                .during(Stage::Mount, format_args!("mount `{}`", target.display()))?,
        });
    }

    pivot_into(&root).during(Stage::Mount, "change its root")?;
    for Detached { mount, target } in &mounts {
        attach(mount, target).during(Stage::Mount, format_args!("mount `{}`", target.display()))?;
    }
    for (link, target) in DEVICE_LINKS {
        std::os::unix::fs::symlink(target, link)
            .during(Stage::Mount, format_args!("make `{link}`"))?;
    }
    if spec.isolation.is_build() {
        lock_down_proc().during(Stage::Proc, "make /proc read-only")?;
    }
    Ok(())
}

fn mount_writable(number: usize, layers: &[OsString], spec: &Spec) -> Result<PathBuf, SetupError> {
    // Mounted over its own work folder, which saves creating a mount point.
    let merged = PathBuf::from(format!("{number}.work"));
    // `volatile` skips every sync: the store syncs what it keeps, and the rest is thrown away.
    let options = format!(",upperdir={number}.upper,workdir={number}.work,volatile");
    mount_overlay(&merged, layers, spec, &options).map(|()| merged)
}

/// The views are mounted in one folder, since detaching each would take a descriptor for each. Each
/// view is an overlay, and so a file system of its own, even if two show the same layer.
fn mount_views(layers: &[(String, OsString)], spec: &Spec) -> Result<&'static Path, SetupError> {
    let (folder, empty) = (Path::new("views"), "empty");
    let prepare = || {
        std::fs::create_dir(folder)?;
        let memory = new_file_system("tmpfs", folder, &[("mode", "755"), ("size", "16m")])?;
        attach(&memory.mount, folder)?;
        layers.iter().try_for_each(|(name, _)| std::fs::create_dir(folder.join(name)))?;
        if spec.data_layer.is_none() { std::fs::create_dir(empty) } else { Ok(()) }
    };
    prepare().during(Stage::Mount, "make a folder for its inputs")?;
    for (name, layer) in layers {
        // A read-only overlay needs two layers.
        let second = spec.data_layer.is_none().then(|| empty.into());
        let layers = Vec::from_iter(std::iter::once(layer.clone()).chain(second));
        mount_overlay(&folder.join(name), &layers, spec, "")?;
    }
    Ok(folder)
}

fn mount_overlay(
    target: &Path,
    layers: &[OsString],
    spec: &Spec,
    more_options: &str,
) -> Result<(), SetupError> {
    // Layers are named by descriptor, so the options hold no user path that could need escaping.
    let open_layer = |layer: &OsString| {
        open(layer.as_os_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())
            .during(Stage::Mount, format_args!("open `{}`", layer.display()))
    };
    let layers: Vec<_> = layers.iter().map(open_layer).collect::<Result<_, _>>()?;
    let data = spec.data_layer.as_ref().map(open_layer).transpose()?;
    let name = |layer: &OwnedFd| format!("/proc/self/fd/{}", layer.as_raw_fd());
    let mut lower = Vec::from_iter(layers.iter().map(name)).join(":");
    lower.extend(data.iter().map(|data| format!("::{}", name(data))));
    let options = format!("lowerdir={lower},userxattr{more_options}");
    mount(Some("overlay"), target, Some("overlay"), MsFlags::empty(), Some(options.as_str()))
        .during(Stage::Overlay, "mount an overlay")
}

fn system_mounts(spec: &Spec) -> Result<Vec<Detached>, SetupError> {
    let mut mounts = vec![
        new_file_system("proc", "/proc", &[]).during(Stage::Proc, "mount /proc")?,
        new_file_system("tmpfs", "/dev", &[("mode", "755"), ("size", "1m")])
            .during(Stage::Mount, "mount /dev")?,
        new_file_system("devpts", "/dev/pts", &[("ptmxmode", "666")])
            .during(Stage::Mount, "mount /dev/pts")?,
    ];
    if !spec.mounts.iter().any(|mount| mount.target() == "/dev/shm") {
        let shared = new_file_system("tmpfs", "/dev/shm", &[("mode", "1777")]);
        mounts.push(shared.during(Stage::Mount, "mount /dev/shm")?);
    }
    // A read-only mount still lets a device be written, but not its mode or times be changed.
    for device in DEVICES.map(|name| Path::new("/dev").join(name)) {
        mounts.push(bind(&device, &device, false)?);
    }
    match spec.isolation {
        Isolation::Container(_) => mounts.push(bind("/sys", "/sys", false)?),
        Isolation::Build => {
            for file in MASKED.map(|name| Path::new("/proc").join(name)) {
                if file.exists() {
                    mounts.push(bind("/dev/null", &file, false)?);
                }
            }
        }
    }
    Ok(mounts)
}

fn new_file_system(
    kind: &str,
    target: impl AsRef<Path>,
    options: &[(&str, &str)],
) -> io::Result<Detached> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (name, value) in [("source", kind)].iter().chain(options) {
        rustix::mount::fsconfig_set_string(&context, *name, *value)?;
    }
    rustix::mount::fsconfig_create(&context)?;
    let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID;
    let mount = rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?;
    Ok(Detached { mount, target: target.as_ref().into() })
}

fn text_files(files: &[(String, String)], target: &OsStr) -> io::Result<Detached> {
    let folder = new_file_system("tmpfs", target, &[("mode", "755")])?;
    let mode = Mode::from_bits_truncate(0o644);
    for (name, text) in files {
        let flags = OFlag::O_CREAT | OFlag::O_WRONLY | OFlag::O_TRUNC | OFlag::O_CLOEXEC;
        let mut file = File::from(openat(&folder.mount, name.as_str(), flags, mode)?);
        file.write_all(text.as_bytes())?;
        futimens(&file, &FIXED_TIMESPEC, &FIXED_TIMESPEC)?;
    }
    kernel::make_read_only(&folder.mount).map(|()| folder)
}

fn bind(
    source: impl AsRef<OsStr>,
    target: impl AsRef<OsStr>,
    is_writable: bool,
) -> Result<Detached, SetupError> {
    let source = source.as_ref();
    let detach = || {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE;
        let mount = rustix::mount::open_tree(AT_FDCWD, source, flags)?;
        if !is_writable {
            kernel::make_read_only(&mount)?;
        }
        io::Result::Ok(Detached { mount, target: target.as_ref().into() })
    };
    detach().during(Stage::Mount, format_args!("mount `{}`", source.display()))
}

fn pivot_into(root: &Path) -> io::Result<()> {
    std::env::set_current_dir(root)?;
    // This stacks the old root on the new root, so the old root needs no mount point.
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    std::env::set_current_dir("/")
}

fn attach(mount: &OwnedFd, target: &Path) -> io::Result<()> {
    if !target.exists() {
        if fstat(mount)?.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFDIR.bits() {
            std::fs::create_dir_all(target)?;
        } else {
            target.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            // Such as an image's `/etc/resolv.conf`, left dangling.
            if target.is_symlink() {
                std::fs::remove_file(target)?;
            }
            File::create_new(target)?;
        }
    }
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(rustix::mount::move_mount(mount, "", AT_FDCWD, target, flags)?)
}

/// Forbids nested user namespaces, and makes `/proc` read-only. When rdrv runs as root, a build's
/// user would otherwise own the host's files there.
fn lock_down_proc() -> io::Result<()> {
    // A nested user namespace would give back the right to mount, say, the host's cgroups.
    std::fs::write("/proc/sys/user/max_user_namespaces", "0")?;
    kernel::make_read_only(File::open("/proc")?)
}
