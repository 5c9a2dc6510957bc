//! Other apt repositories, other bases, source packages, and files that have left the mirror.

use crate::support::cache::Cached;
use crate::support::debian::Archive;
use crate::support::{LOCK, Project, require, sh};

macro_rules! with_archive {
    ($recipe:expr) => {{
        require!("apt-get", "apt-ftparchive", "dpkg-deb", "gpg");
        let mut project = Project::new($recipe);
        let archive = Archive::for_project(&mut project);
        project.mirror(&[
            ("https://vendor.invalid/apt/", &archive.server.url("")),
            ("http://base.invalid/", &archive.server.url("base/")),
        ]);
        sh(&archive.folder, "ln -s . base");
        (project, archive)
    }};
}

#[test]
fn a_vendors_repository_goes_on_a_base_with_its_own_packages_sources_and_keys() {
    let (project, archive) = with_archive!(
        r#"
key = url("https://vendor.invalid/apt/" + setting("key", "vendor.gpg"))
vendor = apt_repository("https://vendor.invalid/apt", "stable", key = key)
targets = {"it": debs(name = "it", on = local("root"), repositories = [vendor], packages = ["sdk"])}"#
    );
    archive.add("resolute", "libc", "2", "");
    archive.add("resolute", "libelf", "1", "Depends: libc\\n");
    archive.publish("resolute", "");
    archive.make_key("vendor.gpg");
    archive.add("stable", "sdk", "10.0", "Depends: libelf, libc\\n");
    archive.publish("stable", "");
    project.write(
        "root/var/lib/dpkg/status",
        "Package: libc\nStatus: install ok installed\nArchitecture: amd64\nVersion: 1\n",
    );
    project.write("root/etc/apt/sources.list.d/base.sources", "Types: deb\nURIs: http://base.invalid/\nSuites: resolute\nComponents: main\nSigned-By: /key.gpg\n");
    project.sh("cp ../archive/keyring.gpg root/key.gpg");

    project
        .rdrv("plan it --set key=keyring.gpg")
        .exits(1)
        .says(&["cannot read the package lists", "stable"]);
    project.realise("it");
    assert_eq!(project.listing("result/it"), ["libelf_1.deb", "sdk_10.0.deb"]);
    let lock = project.read(LOCK);
    assert!(
        lock.contains("archive = \"http://base.invalid/\"") && !lock.contains("127.0.0.1"),
        "{lock}"
    );
    project.realise("it --locked --store other");
}

#[test]
fn an_unsigned_repository_must_be_marked_unsigned() {
    let (project, archive) = with_archive!(
        r#"targets = {"it": debs(name = "it", packages = ["sdk"], repositories = [apt_repository("https://vendor.invalid/apt/", "stable", unsigned = setting("unsigned", False))])}"#
    );
    archive.add("stable", "sdk", "10.1~20260823", "");
    archive.publish("stable", "");
    sh(&archive.folder, "mv Release dists/stable; rm dists/stable/InRelease");
    project.rdrv("plan it").exits(1).says(&["is not signed"]);
    project.realise("it --set unsigned=1");
    assert_eq!(project.listing("result/it"), ["sdk_10.1~20260823.deb"]);
}

const SOURCE_PACKAGE: &str = "
    mkdir -p pool/sid blas-6.4 part; echo main > blas-6.4/file; echo part > part/file; cd pool/sid
    tar -czf blas_6.4.orig.tar.gz -C ../.. blas-6.4; tar -czf blas_6.4.orig-tensile.tar.gz -C ../.. part
    list() { for file in *.gz; do echo \" $($1 < $file | cut -d ' ' -f 1) $(wc -c < $file) $file\"; done; }
    printf 'Format: 3.0 (quilt)\\nSource: blas\\nBinary: blas\\nVersion: 6.4-1\\nChecksums-Sha256:\\n%s\\nFiles:\\n%s\\n' \
        \"$(list sha256sum)\" \"$(list md5sum)\" > blas_6.4-1.dsc";

#[test]
fn a_tarball_is_absent_only_if_the_archive_does_not_list_it() {
    let (project, archive) = with_archive!(
        r#"targets = {"it": lambda: debian_source(setting("name", "blas"), "sid", component = setting("part", "tensile"), optional = True) or debian_source("blas", "sid")}"#
    );
    sh(&archive.folder, SOURCE_PACKAGE);
    archive.publish("sid", "");
    sh(&archive.folder, "mv pool/sid/*tensile* pool/sid/*.dsc .");
    project.rdrv("realise it").exits(1).says(&["blas_6.4.orig-tensile.tar.gz"]);
    assert!(!project.read(LOCK).contains("rdrv-none"));
    sh(&archive.folder, "mv *tensile* pool/sid");
    project.realise("it --locked");
    assert_eq!(project.read("result/it/file"), "part\n");
    for unlisted in ["part=other", "name=other"] {
        project.realise(&format!("it --set {unlisted}"));
        assert_eq!(project.read("result/it/file"), "main\n");
    }
}

#[test]
fn a_mirror_without_a_list_of_sources_locks_nothing() {
    let (project, archive) = with_archive!(
        r#"targets = {"it": lambda: debian_source("blas", "sid", optional = True) or local("derivations")}"#
    );
    archive.add("sid", "other", "1", "");
    sh(&archive.folder, SOURCE_PACKAGE);
    archive.publish("sid", "");
    sh(&archive.folder, "rm -r dists/sid/main/source");
    project.rdrv("plan it").exits(1).says(&["cannot read the package lists"]);
    sh(&archive.folder, "export GNUPGHOME=$PWD/keys; sed -i /source/d Release
        gpg --batch --yes --quiet --clearsign --output dists/sid/InRelease Release; gpgconf --kill gpg-agent");
    project.rdrv("plan it").exits(1).says(&["cannot read the package lists"]);
    assert!(!project.has(LOCK));
}

#[test]
fn a_package_that_left_the_mirror_comes_from_a_cache_or_else_the_snapshot_archive() {
    let (project, archive) = with_archive!(
        r#"targets = {"it": debs(name = "it", suite = "sid", packages = ["old", "kept"])}"#
    );
    archive.add("sid", "old", "1:2+b1", "");
    archive.add("sid", "kept", "1", "");
    archive.publish("sid", "");
    let cached = Cached::new(project);
    let tree = cached.push("a", "it").tree();
    sh(&archive.folder, "mkdir -p snapshot/file; mv pool/sid/old_* snapshot/file/0123");
    assert_eq!(cached.pull("b", "it").tree(), tree);
    assert!(!archive.server.requests().concat().contains("snapshot"));
    cached
        .rdrv("realise it --store ../c")
        .exits(1)
        .says(&["`old_2+b1_amd64.deb` has left the mirror and is in no cache", "--from"]);

    let listing = r#"{"result": [], "fileinfo": {"0000": [{"name": "old_2+b1_arm64.deb"}], "0123": [{"name": "old_2+b1_amd64.deb"}]}}"#;
    cached.write("../archive/snapshot/mr/binary/old/1:2+b1/binfiles", listing);
    assert_eq!(cached.realise("it --store ../c").tree(), tree);
    cached.write("../archive/snapshot/file/0123", "altered");
    cached.rdrv("realise it --store ../d").exits(1).says(&["wrong checksum"]);
}
