//! Images, checked with skopeo and umoci.

use serde_json::Value;

use crate::support::http::Server;
use crate::support::{Project, project, require, send_signal, wait_until};

const RECIPE: &str = r#"
rocm = derivation(name = "rocm", base = BASE, capture = "/", run = """
    rm /bin/vi; rm -r /old; mkdir -p /kernels /replaced/inner; rm -r /was_folder; echo file > /was_folder
    for arch in gfx900 gfx1201; do echo $arch > /kernels/gemm_$arch.co; done
    seq 400000 > /kernels/index; chmod 640 /kernels/index
    name=$(printf 'long%.0s' $(seq 40)); mkdir /$name; ln -s ./$name//$name/../x /$name/$name
""")

def final(arch):
    return image(
        name = "final",
        arch = arch,
        layers = [BASE, for_arch(rocm, None), for_arch(rocm, arch, shared = False)],
        env = {"GREETING": "hello"},
        labels = {"rdrv.components.gpu": "HIP,rocBLAS", "rdrv.components.no-gpu": "PyTorch", "rdrv.selftest": "true"},
        tags = ["v1-" + arch, "stable-" + arch],
        notes = ["A note."],
    )

targets = {"final": final, "root": lambda arch: stack(BASE, for_arch(rocm, arch))}
"#;

macro_rules! image_project {
    () => {{
        let project = project!(RECIPE);
        project.write("rootfs/old/deep/file", "");
        project.write("rootfs/was_folder/file", "");
        project
    }};
}

/// skopeo and umoci split a reference at its first colon, which the project's path holds.
fn skopeo(project: &Project, arguments: &str) -> Value {
    serde_json::from_str(&project.sh(&format!("skopeo inspect {arguments}"))).unwrap()
}

#[test]
fn umoci_unpacks_the_layers_to_the_tree_that_stacking_gives() {
    require!("umoci");
    let project = image_project!();
    project.realise("final.gfx900 root.gfx900");
    project.sh("cp -rL result/final.gfx900 ../layout; cd ..; umoci unpack --rootless --image layout:v1-gfx900 bundle");
    project.sh("diff -r --no-dereference ../bundle/rootfs result/root.gfx900/");
    assert_eq!(project.listing("../bundle/rootfs/kernels"), ["gemm_gfx900.co", "index"]);
    assert_eq!(project.mode("../bundle/rootfs/kernels/index"), 0o640);
    assert!(!project.has("../bundle/rootfs/old") && !project.has("../bundle/rootfs/bin/vi"));
}

#[test]
fn arches_share_layers_and_two_stores_agree() {
    require!("skopeo");
    let project = image_project!();
    project.realise("final.gfx900");
    let own = [
        "final.gfx1201",
        "for-arch:rocm-kernels.gfx1201",
        "layer-plan:rocm-kernels.gfx1201",
        "layer:rocm-kernels.gfx1201",
        "rootfs:final.gfx1201",
    ];
    project.realise("final.gfx1201 --jobs 1").built(&own);
    project.sh("cp -rL result ../first");
    let [old, new] =
        ["gfx900", "gfx1201"].map(|arch| skopeo(&project, &format!("oci:../first/final.{arch}")));
    assert_eq!(
        [0, 1, 2].map(|layer| old["Layers"][layer] == new["Layers"][layer]),
        [true, true, false]
    );
    assert_eq!(
        (&new["Labels"]["rdrv.arch"], &new["Env"][0]),
        (&"gfx1201".into(), &"GREETING=hello".into())
    );

    let again = project
        .script("umask 077; rdrv realise final.gfx1201 --store ../second --jobs 5")
        .succeeds();
    again.says(&[new["Digest"].as_str().unwrap()]);
}

#[test]
fn the_summary_says_what_is_in_the_image_and_how_to_run_it() {
    let project = image_project!();
    let summary = project.rdrv("realise final.gfx900").succeeds().stdout;
    insta::with_settings!({filters => vec![("sha256:\\w+", "[digest]"), ("[0-9.]+ MiB", "[size]")]}, {
        insta::assert_snapshot!(summary, @r"
        final.gfx900: result/final.gfx900
          image        v1-gfx900, [size] in 3 layers
          digest       [digest]
          largest      [size] unpacked in /kernels/index
                       [size] unpacked in /bin/busybox
          GPU code     HIP, rocBLAS
          no GPU code  PyTorch
          run it       rdrv run final.gfx900 -- true
          or in Docker rdrv export final.gfx900 | docker load
                       docker run --rm -it --device /dev/kfd --device /dev/dri --group-add video --shm-size 8g localhost/final:v1-gfx900 true
          A note.
        ");
    });
}

#[test]
fn the_export_is_both_a_docker_archive_and_an_oci_archive() {
    require!("skopeo");
    let project = image_project!();
    let digest = project.rdrv("export final.gfx900 --output ../image.tar --json").succeeds().json()
        ["digest"]
        .clone();
    project.script("rdrv export final.gfx900 | cmp - ../image.tar").succeeds();
    assert_eq!(skopeo(&project, "oci-archive:../image.tar")["Digest"], digest);
    project.sh("skopeo --insecure-policy copy docker-archive:../image.tar:localhost/final:v1-gfx900 dir:../copied");
    project.rdrv("export root.gfx900 --output ../no.tar").exits(2).says(&["is not an image"]);
}

#[test]
fn a_damaged_file_never_reaches_a_layer_or_an_archive() {
    let project = image_project!();
    project.realise("final.gfx900");
    project
        .sh("f=$(grep -rlx gfx1201 store/blobs); cp -p $f was; echo GFX1201 > $f; touch -r was $f");
    project
        .rdrv("realise final.gfx1201")
        .exits(1)
        .says(&["the store is damaged", "verify --repair"]);
    project.sh("f=$(ls -S result/final.gfx900/blobs/sha256/* | head -n 1); chmod u+w $f; printf x | dd of=$f conv=notrunc");
    project.rdrv("export final.gfx900 --output image.tar").exits(1).says(&["the store is damaged"]);
    assert!(!project.has("image.tar") && !project.has("result/final.gfx1201"));
}

#[test]
fn run_provides_variables_volumes_stdin_and_the_network() {
    let mut project = image_project!();
    let server = Server::serving("from the host\n");
    project.write("../data/file", "volume\n");
    project.env.extend([("PASSED".into(), "on".into()), ("SECRET".into(), "kept".into())]);
    project.drop_privileges();
    let script = format!(
        "echo $GREETING $SET $PASSED ${{SECRET:-hidden}}; cat /data/file - /kernels/gemm_*; wget -qO - {}
        test -d /sys/kernel; touch /dev/shm/x /tmp/x /kernels/x here; echo tuned >> $MIOPEN_USER_DB_PATH/db
        touch /data/x || cat $MIOPEN_CUSTOM_CACHE_DIR/db; exit 42",
        server.url("file")
    );
    project.write("script", script);
    let line =
        "echo piped | rdrv run final.gfx900 -e SET=a=b -e PASSED -v ../data:/data:ro sh -e script";
    let expected = "hello a=b on hidden\nvolume\npiped\ngfx900\nfrom the host\ntuned\n";
    assert_eq!(project.script(line).exits(42).stdout, expected);
    assert_eq!(project.script(line).exits(42).stdout, format!("{expected}tuned\n"));
    assert!(project.has("here"));
    assert_eq!(
        project.rdrv("run final.gfx900 -- pwd").succeeds().stdout.trim_end(),
        project.root.to_str().unwrap()
    );
    project.rdrv("run final.gfx900 -- test -e /kernels/x").exits(1);
    project.rdrv("run final.gfx900 -w /nowhere true").exits(1).says(&["cannot enter `/nowhere`"]);
    project.rdrv("run final.gfx900 -- missing").exits(1).says(&["cannot run `missing`"]);
    project
        .rdrv("run final.gfx900 -v nowhere:/x true")
        .exits(2)
        .says(&["cannot mount `nowhere:/x`"]);
}

#[test]
fn run_passes_on_the_gpus_devices_where_they_exist() {
    require!("unshare");
    let project = image_project!();
    // A private /dev, with stand-ins for the driver's devices.
    let host = format!(
        "mkdir ../dev; mount -t tmpfs none ../dev; cd ../dev; mkdir dri
        for name in full null random tty urandom zero; do touch $name; mount --bind /dev/$name $name; done
        for name in kfd dri/renderD128; do touch $name; mount --bind /dev/zero $name; done
        mount --rbind . /dev; cd \"$OLDPWD\"
        exec '{}' run final.gfx900 -- sh -ec 'for it in /dev/kfd /dev/dri/*; do echo > $it; head -c 2 $it; done'",
        project.binary().display()
    );
    project.write("host", host);
    assert_eq!(
        project.script("unshare --user --map-root-user --mount sh -eu host").succeeds().stdout,
        "\0\0\0\0"
    );
}

#[test]
fn a_signal_to_run_reaches_the_program() {
    let project = image_project!();
    let script = "trap 'echo caught; exit 5' TERM; touch started; while :; do sleep 0.1; done";
    let rdrv = project.start(project.command(&["run", "final.gfx900", "sh", "-c", script]));
    wait_until("the program runs", || project.has("started"));
    send_signal(&rdrv, nix::sys::signal::Signal::SIGTERM);
    project.finish(rdrv).exits(5).says(&["caught"]);
}

#[test]
fn a_layouts_file_that_cannot_be_read_is_named_with_the_systems_reason() {
    let mut project = image_project!();
    project.realise("final.gfx900");
    project.sh("cp -rL result/final.gfx900 ../layout; chmod -R u+w ../layout");
    project.drop_privileges();
    let layer = project.sh("cd ../layout; ls -S blobs/sha256/* | head -n 1");
    for file in ["index.json", layer.trim()] {
        let message = format!("cannot read `{file}` in the image's layout");
        project.sh(&format!("chmod 0 ../layout/{file}"));
        project.rdrv("inspect ../layout").exits(1).says(&[&message, "Permission denied"]);
        project.sh(&format!("chmod 644 ../layout/{file}; mv ../layout/{file} ../away"));
        project.rdrv("inspect ../layout").exits(1).says(&[&message, "incomplete"]);
        project.sh(&format!("mv ../away ../layout/{file}"));
    }
    project.write("../layout/index.json", "[");
    project.rdrv("inspect ../layout").exits(1).says(&["it is not an image"]);
}
