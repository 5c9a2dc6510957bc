use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, getegid, geteuid, getgroups};
use serde::Serialize;

use crate::app::{Failure, Workspace, host};
use crate::cli::ui::Ui;
use crate::gpu::wsl;
use crate::model::{ArchSet, ByteSize, Diagnostic};
use crate::recipe::RecipeError;
use crate::sandbox::{self, Stage};
use crate::source::debian::Apt;
use crate::store::Store;

/// For a track that has no `disk` setting.
const DEFAULT_DISK: ByteSize = ByteSize(10 << 30);
const KFD: &str = "/dev/kfd";

/// Kernel settings that forbid user namespaces: the value that does, and one that does not.
const NAMESPACE_SWITCHES: [(&str, &str, &str); 3] = [
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
];

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    cure: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Some uses will not work, but building may.
    Warning,
    Failed,
}

impl Check {
    fn ok(name: &'static str, detail: impl ToString) -> Self {
        Self { name, status: Status::Ok, detail: detail.to_string(), cure: None }
    }

    fn warning(name: &'static str, detail: impl ToString, cure: impl Into<Option<String>>) -> Self {
        Self { name, status: Status::Warning, detail: detail.to_string(), cure: cure.into() }
    }

    fn failed(name: &'static str, detail: impl ToString, cure: Option<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(name, detail, cure) }
    }
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui) -> Result<(), Failure> {
    let store = workspace.store()?;
    let mut checks = sandbox_checks(&store);
    checks.extend([
        disk(&store, disk_of_track(workspace)?),
        apt(&Apt::new(workspace.apt_config())),
        git(),
    ]);
    match wsl::is_present() {
        true => checks.extend([dxg(), dxg_libraries()]),
        false => checks.extend([driver(), kfd(), render_group()]),
    }
    if ui.is_json {
        ui.say_json(&serde_json::json!({"checks": checks}));
    }
    for Check { name, status, detail, cure } in checks.iter().filter(|_| !ui.is_json) {
        let word = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Failed => "FAILED",
        };
        ui.say(format!("{word:<9}{name:<17}{detail}"));
        cure.iter().for_each(|cure| ui.say(format!("{:26}hint: {cure}", "")));
    }
    match checks.iter().any(|check| check.status == Status::Failed) {
        true => Err(Failure::new("this machine cannot build yet")),
        false => Ok(()),
    }
}

/// Sets up a real sandbox: on Ubuntu, creating a namespace succeeds and only using it fails.
fn sandbox_checks(store: &Store) -> Vec<Check> {
    let namespaces = Check::ok("user namespaces", "a sandbox can be set up");
    match sandbox::probe(store) {
        Ok(()) => vec![namespaces, Check::ok("overlayfs", "works in the store")],
        Err(error) if error.stage() == Some(Stage::Namespaces) => vec![
            Check::failed("user namespaces", &error, Some(namespace_cure())),
            Check::warning("overlayfs", "cannot be tried without user namespaces", None),
        ],
        Err(error) if error.stage() == Some(Stage::Overlay) => {
            vec![namespaces, Check::failed("overlayfs", &error, error.hint())]
        }
        Err(error) => vec![Check::failed("sandbox", &error, error.hint())],
    }
}

fn namespace_cure() -> String {
    let is_set = |name: &str, value: &str| {
        std::fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")))
            .is_ok_and(|text| text.trim() == value)
    };
    match NAMESPACE_SWITCHES.iter().find(|(name, forbidding, _)| is_set(name, forbidding)) {
        Some((name, _, allowing)) => format!("run `sudo sysctl {name}={allowing}`, and put that setting in /etc/sysctl.d to keep it"),
        None => "a container's seccomp or AppArmor profile may forbid them; start it with `--privileged`".to_owned(),
    }
}

/// A project need not have chosen a track to check its machine, but a `--track` must exist.
fn disk_of_track(workspace: &Workspace<'_>) -> Result<Option<(ByteSize, String)>, Failure> {
    let settings = match workspace.settings() {
        Err(_) if workspace.options.track.is_none() => return Ok(None),
        settings => settings?,
    };
    Ok(settings.disk().map_err(RecipeError::from)?.map(|needed| (needed, settings.track.name)))
}

fn disk(store: &Store, of_track: Option<(ByteSize, String)>) -> Check {
    let place = store.root().display();
    let (needed, user) = match of_track {
        Some((needed, track)) => (needed, format!("the track `{track}`")),
        None => (DEFAULT_DISK, "a ROCm image".to_owned()),
    };
    match crate::store::fs::free_space(store.root()).map(ByteSize) {
        Ok(free) => {
            let detail = format!("{free} free in {place}; {user} needs about {needed}");
            let cure = "free some room, or name a larger disk with `--store`".to_owned();
            if free >= needed {
                Check::ok("disk", detail)
            } else {
                Check::warning("disk", detail, cure)
            }
        }
        Err(error) => Check::warning("disk", format!("cannot measure {place}: {error}"), None),
    }
}

fn apt(apt: &Apt) -> Check {
    let name = "Debian packages";
    match apt.missing_on_host()[..] {
        [] => Check::ok(name, "this machine has apt, a mirror and its keyring"),
        ref lacks => {
            Check::ok(name, format!("the `debian` image will give {}", lacks.join(" and ")))
        }
    }
}

fn git() -> Check {
    match std::process::Command::new("git").arg("--version").output() {
        Ok(output) => Check::ok("git", String::from_utf8_lossy(&output.stdout).trim()),
        Err(_) => Check::warning(
            "git",
            "not found",
            "install it for `git` sources, which the release and nightly tracks have".to_owned(),
        ),
    }
}

fn dxg() -> Check {
    match access(wsl::DEVICE, AccessFlags::R_OK | AccessFlags::W_OK) {
        Ok(()) => Check::ok(
            wsl::DEVICE,
            "can be opened; WSL 2 lists no arch, so name it in place of `local`",
        ),
        Err(error) => Check::warning(
            wsl::DEVICE,
            format!("cannot be opened: {}", std::io::Error::from(error)),
            format!("run `sudo chmod a+rw {}`", wsl::DEVICE),
        ),
    }
}

fn dxg_libraries() -> Check {
    let name = "WSL libraries";
    match wsl::missing_libraries()[..] {
        [] => Check::ok(name, "libdxcore and librocdxg are installed"),
        ref missing => Check::warning(
            name,
            format!("no {}; building needs no GPU", missing.join(" and no ")),
            "to use a GPU, install AMD's driver in Windows, and AMD's librocdxg in WSL".to_owned(),
        ),
    }
}

fn driver() -> Check {
    let name = "amdgpu driver";
    match (ArchSet::new(host::local_arches()), Path::new("/sys/module/amdgpu").exists()) {
        (Some(arches), _) => Check::ok(name, format!("lists {}", arches.joined(", "))),
        (None, true) => Check::warning(
            name,
            "loaded, but lists no GPU for computing",
            "see `sudo dmesg | grep amdgpu`; it may lack firmware".to_owned(),
        ),
        (None, false) => Check::warning(
            name,
            "not loaded; building needs no GPU",
            "to use a GPU, run `sudo modprobe amdgpu`".to_owned(),
        ),
    }
}

fn kfd() -> Check {
    match access(KFD, AccessFlags::R_OK | AccessFlags::W_OK) {
        Ok(()) => Check::ok(KFD, "can be opened"),
        Err(Errno::ENOENT) => Check::warning(
            KFD,
            "missing",
            "the amdgpu driver makes it; a container needs `--device /dev/kfd --device /dev/dri`"
                .to_owned(),
        ),
        Err(error) => Check::warning(
            KFD,
            format!("cannot be opened: {}", std::io::Error::from(error)),
            "see the next check".to_owned(),
        ),
    }
}

/// The group that owns the GPU's devices, which is `render` on most systems.
fn render_group() -> Check {
    let name = "render group";
    let groups = std::fs::read_to_string("/etc/group").unwrap_or_default();
    let mut groups = groups.lines().filter_map(|line| {
        let mut fields = line.split(':');
        Some((fields.next()?, fields.nth(1)?.parse::<u32>().ok()?))
    });
    let owner = std::fs::metadata(KFD).ok().map(|device| device.gid());
    let group = groups.find(|&(group, id)| owner.map_or(group == "render", |owner| owner == id));
    let ours = getgroups().unwrap_or_default();
    let is_member = |id| ours.iter().chain([&getegid()]).any(|ours| ours.as_raw() == id);
    match group {
        _ if geteuid().is_root() => Check::ok(name, "root needs no group"),
        Some((group, id)) if is_member(id) => Check::ok(name, format!("you are in `{group}`")),
        _ if kfd().status == Status::Ok => Check::ok(name, "not needed here"),
        Some((group, _)) => Check::warning(
            name,
            format!("you are not in `{group}`"),
            format!("run `sudo usermod -aG {group} $USER`, and log in again"),
        ),
        None => Check::warning(
            name,
            "there is none",
            "udev makes it, and gives it the GPU's devices".to_owned(),
        ),
    }
}
