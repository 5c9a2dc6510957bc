//! Machines that differ from the usual, made in a private mount namespace.

use crate::support::{Project, project, require};

/// WSL 2's device and Windows's library, as stand-ins.
const WSL: &str = r#"
mkdir -p ../dev ../lib/wsl/lib; echo dxcore > ../lib/wsl/lib/libdxcore.so
mount -t overlay none -o "lowerdir=$(realpath ../lib):/usr/lib" /usr/lib
mount -t tmpfs none /opt; mount -t tmpfs none ../dev
for name in full null random tty urandom zero; do touch ../dev/$name; mount --bind /dev/$name ../dev/$name; done
touch ../dev/dxg; mount --bind /dev/zero ../dev/dxg; mount --rbind ../dev /dev
"#;
const LIBROCDXG: &str = "
mkdir -p /opt/rocm/lib /opt/rocm/share/rocdxg; echo ids > /opt/rocm/share/rocdxg/dids.conf
echo rocdxg > /opt/rocm/lib/librocdxg.so.1; ln -s librocdxg.so.1 /opt/rocm/lib/librocdxg.so
";

#[test]
fn under_wsl_the_gpu_is_dxg_with_its_libraries() {
    require!("unshare");
    let project = project!(r#"targets = {"it": image(name = "it", layers = [BASE])}"#);
    let doctor = project.script_in("--mount", &format!("{WSL} rdrv doctor")).succeeds();
    let doctor = doctor.says(&["ok       /dev/dxg", "no /opt/rocm/lib/librocdxg.so"]);
    assert!(!doctor.stdout.contains("amdgpu"), "{}", doctor.stdout);

    let inside = "test -c /dev/dxg; echo $HSA_ENABLE_DXG_DETECTION $(cat /usr/lib/lib*.so /usr/share/rocdxg/dids.conf)";
    let script =
        format!("{WSL}{LIBROCDXG} rdrv doctor; rdrv realise it; rdrv run it -- sh -ec '{inside}'");
    project.script_in("--mount", &script).succeeds().says(&[
        "ok       WSL libraries",
        "docker run --rm -it --device /dev/dxg -v /usr/lib/wsl/lib/libdxcore.so:/usr/lib/libdxcore.so:ro",
        "-v /opt/rocm/lib/librocdxg.so:/usr/lib/librocdxg.so:ro",
        "-e HSA_ENABLE_DXG_DETECTION=1",
        "1 dxcore rocdxg ids\n",
    ]);
}

/// Like ZFS before 2.2, ramfs lacks `RENAME_WHITEOUT`.
#[test]
fn doctor_fails_where_an_overlay_can_be_mounted_but_not_changed() {
    require!("unshare");
    Project::empty()
        .script_in("--mount", "mkdir ram; mount -t ramfs none ram; rdrv doctor --store ram/store")
        .exits(1)
        .says(&["FAILED   overlayfs", "cannot rename a file in an overlay", "ZFS before 2.2"]);
}
