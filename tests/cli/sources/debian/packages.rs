//! Debian packages, resolved and fetched by the host's real apt from a small archive.

use crate::support::debian::Archive;
use crate::support::files::as_saved_on_windows;
use crate::support::{LOCK, Project, require, sh};

const RECIPE: &str = r#"
base = debs(name = "base", suite = "sid", packages = ["?essential"])
gpu = debs(name = "gpu", on = base, packages = ["blas"], prefer = {"experimental": ["src:blas"]}, provided = {"old-runtime": "6"})
targets = {"base": base, "gpu": gpu, "files": unpack_debs(stack(base, gpu))}
"#;

macro_rules! project_and_archive {
    () => {{
        require!("apt-get", "apt-ftparchive", "dpkg-deb", "gpg");
        let mut project = Project::new(RECIPE);
        let archive = Archive::for_project(&mut project);
        archive.add("sid", "shell", "1.0", "Essential: yes\\nDepends: libc\\nRecommends: extra\\n");
        archive.add("sid", "libc", "1:2.0~rc1+b1", "");
        archive.add("sid", "blas", "6.4", "");
        for name in ["extra", "old-runtime", "runtime"] {
            archive.add("sid", name, "6", "");
        }
        archive.add("experimental", "blas", "7.2", "Depends: libc, runtime, old-runtime\\n");
        archive.add("experimental", "libc", "1:3.0", "");
        archive.add("experimental", "runtime", "7", "");
        archive.publish("sid", "");
        archive.publish("experimental", "NotAutomatic: yes\\n");
        (project, archive)
    }};
}

#[test]
fn sets_build_on_each_other_and_take_only_what_is_preferred_from_another_suite() {
    let (project, archive) = project_and_archive!();
    project.realise("base gpu files");
    assert_eq!(project.listing("result/base"), ["libc_1%3a2.0~rc1+b1.deb", "shell_1.0.deb"]);
    assert_eq!(project.listing("result/gpu"), ["blas_7.2.deb", "runtime_6.deb"]);
    assert_eq!(project.read("result/files/usr/share/blas/version"), "7.2\n");

    let lock = project.read(LOCK);
    let sum = sh(&archive.folder, "sha256sum pool/experimental/blas_*");
    assert!(lock.contains(&sum[..64]) && !lock.contains("127.0.0.1"), "{lock}");
}

#[test]
fn a_lock_gives_the_same_packages_without_the_lists() {
    let (mut project, archive) = project_and_archive!();
    let tree = project.realise("files").tree();
    std::fs::remove_dir_all(archive.folder.join("dists")).unwrap();
    project.write(LOCK, as_saved_on_windows(&project.read(LOCK)));
    project.set_env("RDRV_DEBIAN_MIRROR", format!("file://{}", archive.folder.display()));
    project.drop_privileges();
    assert_eq!(project.realise("files --locked --store other").tree(), tree);
}

#[test]
fn an_optional_set_is_left_out_only_by_a_lock_that_lacks_it_and_may_not_change() {
    let (project, _archive) = project_and_archive!();
    project.write(
        "derivations/main.star",
        r#"
base = debs("base", ["libc"], suite = "sid")
targets = {"base": base, "it": lambda: debs("more", ["shell"], on = base, optional = True) or base}"#,
    );
    project.rdrv("realise it --locked").exits(2).says(&["debs:base"]);
    let base = project.realise("base").tree();
    assert_eq!(project.realise("it --locked").tree(), base);
    project.realise("it");
    assert_eq!(project.listing("result/it"), ["shell_1.0.deb"]);
    assert_ne!(project.realise("it --locked").tree(), base);
}

#[test]
fn update_shows_what_moved_and_only_that_is_downloaded() {
    let (project, archive) = project_and_archive!();
    project.realise("files");
    archive.add("sid", "shell", "1.1", "Essential: yes\\nDepends: libc\\n");
    archive.add("sid", "runtime", "6.1", "");
    archive.publish("sid", "");
    project.realise("files").built(&[]);
    let before = archive.downloads().len();

    // `base` stays locked, so `gpu`, which is installed on it, brings the newer `shell`.
    assert_eq!(
        project.rdrv("update gpu").succeeds().stdout,
        "updated gpu/runtime 6 -> 6.1\nadded   gpu/shell 1.1\n"
    );
    assert_eq!(
        project.rdrv("update base").succeeds().stdout,
        "updated base/shell 1.0 -> 1.1\nremoved gpu/shell 1.1\n"
    );
    project.realise("files --locked");
    assert_eq!(project.read("result/files/usr/share/shell/version"), "1.1\n");
    assert_eq!(archive.downloads().len(), before + 2);
}

#[test]
fn expired_lists_are_a_warning_and_a_wrong_signature_is_an_error() {
    let (project, archive) = project_and_archive!();
    archive.publish("sid", "Valid-Until: Mon, 01 Jan 2024 00:00:00 UTC\\n");
    project.rdrv("plan base").succeeds().says(&["warning:", "expired on 2024-01-01"]);
    let lock = project.read(LOCK);

    archive.make_key("other.gpg");
    archive.publish("sid", "");
    project.rdrv("update").exits(1).says(&["cannot read the package lists"]);
    assert_eq!(project.read(LOCK), lock);
}

#[test]
fn a_changed_or_missing_package_is_named() {
    let (project, archive) = project_and_archive!();
    project.rdrv("plan base").succeeds();
    let file = archive.folder.join("pool/sid/shell_1.0_amd64.deb");
    let expected = sh(&archive.folder, "sha256sum pool/sid/shell_*");
    std::fs::write(&file, "hello\n").unwrap();
    let parts = [
        "wrong checksum for `shell_1.0_amd64.deb`",
        &format!("expected: {}", &expected[..64]),
        "actual: 5891b5b5",
    ];
    project.rdrv("realise base").exits(1).says(&parts);
    std::fs::remove_file(&file).unwrap();
    project.rdrv("realise base").exits(1).says(&[
        "`shell_1.0_amd64.deb` has left the mirror",
        "snapshot archive",
        "rdrv update",
    ]);
    assert_eq!(archive.downloads().iter().filter(|name| name.starts_with("libc")).count(), 1);
}

#[test]
fn an_unknown_package_is_the_recipes_fault() {
    let (project, _archive) = project_and_archive!();
    project.edit_recipe("[\"blas\"]", "[\"blass\"]");
    project.rdrv("realise gpu").exits(2).says(&["blass", "main.star:3", "hint:"]);
    project.edit_recipe("[\"blass\"]", "[\"-oDebug::NoLocking=1\"]");
    project.rdrv("realise gpu").exits(2).says(&["is not a Debian package"]);
}

#[test]
fn a_lock_cut_between_two_pins_is_damaged() {
    let (project, _archive) = project_and_archive!();
    project.rdrv("plan base").succeeds();
    let lock = project.read(LOCK);
    project.write(LOCK, &lock[..lock.rfind("[[debs.pin]]").unwrap()]);
    project
        .rdrv("realise base")
        .exits(2)
        .says(&["should have 2 packages, and has 1", "default.lock:5"]);
}
