//! The `oci` source, against a real registry, with images that umoci and skopeo made.

use crate::support::http::{Server, forward};
use crate::support::servers::{Daemon, PASSWORD, log_in, registry_for};
use crate::support::{LOCK, Project, require};

const RECIPE: &str = r#"
image = oci("team/base:" + setting("tag", "1"))

def shown():
    print(oci_env(image)["GREETING"])
    return image

targets = {"it": shown, "unpacked": local("bundle/rootfs")}
"#;

/// Three layers: files; deletions, a folder made anew and a hard link; a file with no folder above it.
const MAKE_IMAGE: &str = "
    umoci init --layout layout; umoci new --image layout:1
    layer() { rm -rf l; mkdir l; (cd l; eval \"$1\"); shift; tar -cf l.tar -C l \"$@\"; umoci raw add-layer --image layout:1 l.tar; }
    layer 'mkdir -p usr/lib gone/deep anew; ln -s usr/lib lib; touch gone/deep/a usr/lib/old anew/old kept dropped' .
    layer 'mkdir anew; touch .wh.gone .wh.dropped anew/-first anew/.wh..wh..opq; seq 99999 > one; ln one two' --sort=name .
    layer 'mkdir lib; echo x > lib/through; touch lib/.wh.old' lib/through lib/.wh.old
    umoci config --image layout:1 --os linux --architecture amd64 --config.env GREETING=a=b
    umoci unpack --rootless --image layout:1 bundle";

fn with_image() -> (Project, Daemon, String) {
    let project = Project::new(RECIPE);
    project.sh(&format!("umask 022; {MAKE_IMAGE}"));
    let (registry, copy) = registry_for(&project);
    (project, registry, copy)
}

#[test]
fn every_form_of_an_image_gives_the_tree_that_umoci_unpacks() {
    require!("docker-registry", "htpasswd", "skopeo", "umoci");
    let (project, _registry, copy) = with_image();
    let expected = project.realise("unpacked").tree();
    for (tag, options) in
        [("zstd", "--dest-compress-format zstd"), ("gzip", ""), ("docker", "--format v2s2")]
    {
        project.sh(&format!("{copy}:{tag} {options}"));
        assert_eq!(
            project.realise(&format!("it --set tag={tag}")).says(&["a=b\n"]).tree(),
            expected,
            "{tag}"
        );
    }
    assert_eq!(
        project.listing("result/it"),
        ["anew", "anew/-first", "kept", "lib", "one", "two", "usr", "usr/lib", "usr/lib/through"]
    );
    let lock = project.read(LOCK);
    assert!(lock.contains("docker.io/team/base:zstd") && !lock.contains("127.0.0.1"), "{lock}");
    project.rdrv("realise it --set tag=none").exits(2).says(&["has no such image", "main.star:2"]);
}

#[test]
fn an_index_gives_amd64_and_a_moved_tag_changes_nothing_until_update() {
    require!("docker-registry", "htpasswd", "skopeo", "umoci", "curl");
    let (project, registry, copy) = with_image();
    let publish = |tag: &str, architectures: &[&str]| {
        let entries = architectures.iter().map(|architecture| {
            project.sh(&format!("umoci config --image layout:1 --architecture {architecture}; {copy}:{architecture} --digestfile digest"));
            let size = project.sh("wc -c < layout/blobs/sha256/$(cut -d : -f 2 digest)").trim().parse::<u64>().unwrap();
            serde_json::json!({"mediaType": "application/vnd.oci.image.manifest.v1+json", "digest": project.read("digest"), "size": size,
                "platform": {"os": "linux", "architecture": architecture}})
        });
        let kind = "application/vnd.oci.image.index.v1+json";
        project.write("index", serde_json::json!({"schemaVersion": 2, "mediaType": kind, "manifests": Vec::from_iter(entries)}).to_string());
        project.sh(&format!(
            "curl -fsS --noproxy '*' -u me:{} -H 'Content-Type: {kind}' -T index http://127.0.0.1:{}/v2/hub/team/base/manifests/{tag}",
            PASSWORD, registry.port
        ));
    };
    publish("arm", &["arm64"]);
    project
        .rdrv("plan it --set tag=arm")
        .exits(2)
        .says(&["not for linux/amd64, but for linux/arm64"]);
    project.rdrv("plan it --set tag=arm64").exits(2).says(&["but for linux/arm64"]);
    publish("1", &["arm64", "amd64"]);
    project.rdrv("plan it").succeeds();
    assert!(project.read(LOCK).contains(&project.read("digest")[7..]));

    project.sh(&format!("umoci config --image layout:1 --config.env GREETING=new; {copy}:1"));
    project.realise("it --locked").says(&["a=b\n"]);
    project.rdrv("update base").succeeds().says(&["updated docker.io/team/base:1 "]);
    project.realise("it --locked").says(&["new\n"]);
}

#[test]
fn a_layer_that_is_cut_off_is_fetched_again_and_an_altered_one_is_refused() {
    require!("docker-registry", "htpasswd", "skopeo", "umoci");
    let (project, registry, copy) = with_image();
    project.sh(&format!("{copy}:1"));
    let (port, has_cut) = (registry.port, std::sync::atomic::AtomicBool::new(false));
    let flaky = Server::with_bodies(move |_, head, body| {
        let mut answer = forward(port, head, body);
        if answer.len() > 100_000 && !has_cut.swap(true, std::sync::atomic::Ordering::SeqCst) {
            answer.truncate(50_000);
        }
        answer
    });
    log_in(&project, flaky.port);
    project.mirror(&[("docker.io/", &format!("127.0.0.1:{}/hub/", flaky.port))]);
    assert_eq!(project.realise("it").tree(), project.realise("unpacked").tree());

    // The time in a gzip header: the layer still unpacks.
    project.sh("printf X | dd of=$(find ../docker-registry -name data -type f -size +100k) bs=1 seek=5 conv=notrunc");
    project.rdrv("realise it --store other").exits(1).says(&["does not match its digest"]);
}

#[test]
fn a_layer_may_end_with_its_last_byte_and_a_pipe_replaces_a_file() {
    require!("docker-registry", "htpasswd", "skopeo", "umoci");
    let project = Project::new(RECIPE);
    project.sh("umask 022; umoci init --layout layout; umoci new --image layout:1; mkdir l; cd l
        add() { umoci raw add-layer --image ../layout:1 l.tar; }
        touch pipe; echo one > a; tar -cf l.tar --format=ustar pipe a; truncate -s 1028 l.tar; add
        truncate -s 1M holes; echo end >> holes; tar -cSf l.tar --format=pax holes; add
        rm pipe; mkfifo pipe; tar -cf l.tar pipe; truncate -s 512 l.tar; add
        cd ..; umoci config --image layout:1 --os linux --architecture amd64 --config.env GREETING=a
        umoci unpack --rootless --image layout:1 bundle; test -p bundle/rootfs/pipe; rm bundle/rootfs/pipe");
    let (_registry, copy) = registry_for(&project);
    project.sh(&format!("{copy}:1"));
    assert_eq!(project.realise("it").tree(), project.realise("unpacked").tree());
    assert_eq!(project.listing("result/it"), ["a", "holes"]);
    assert_eq!(project.read("result/it/a"), "one\n");
}
