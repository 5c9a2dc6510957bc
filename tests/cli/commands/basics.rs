//! `list`, `init`, `doctor`, `completions`, and the shipped recipes as far as they go offline.

use crate::support::{Project, project, require};

fn with_gpus(project: &mut Project, versions: &[u32]) {
    for (node, version) in versions.iter().enumerate() {
        project.write(
            &format!("../nodes/{node}/properties"),
            format!("simd_count 8\ngfx_target_version {version}\n"),
        );
    }
    project.set_env("RDRV_KFD_TOPOLOGY", project.outside.join("nodes").display().to_string());
}

#[test]
fn all_and_local_follow_the_tracks_arches() {
    let mut project = project!(
        r#"targets = {"it": lambda arch: derivation(name = "it", base = BASE, arch = arch, run = "echo $ARCH > /out/arch")}"#
    );
    assert_eq!(
        project.rdrv("plan it.all --json").succeeds().json()["targets"].as_array().unwrap().len(),
        26
    );
    project.write(
        "derivations/tracks/default.toml",
        "arches = [\"gfx1201\", \"gfx90a\", \"gfx1399\"]",
    );
    with_gpus(&mut project, &[0, 120001, 100306, 120001]);
    project
        .realise("it.local")
        .built(&["it.gfx1201"])
        .says(&["warning:", "does not serve gfx1036"]);
    project.realise("it.all").built(&["it.gfx1399", "it.gfx90a"]);
    project.rdrv("realise it.local --set arches=gfx900").exits(2).says(&[
        "gfx1036",
        "gfx1201",
        "the track serves gfx900",
    ]);
}

#[test]
fn the_debian_track_refuses_an_arch_before_it_fetches_anything() {
    let project = Project::empty();
    let served = "the track serves gfx900, gfx906, gfx908, gfx90a, gfx942, gfx1010";
    project
        .rdrv("realise final.gfx1031")
        .exits(2)
        .says(&["the track `debian` does not serve gfx1031", served]);
    project.rdrv("realise final.gfx803").exits(2).says(&["ROCm 7 removed Polaris", served]);
    assert!(!project.has("../home/.cache/rdrv/store"));
}

#[test]
fn outside_a_project_the_store_and_lock_are_in_the_home_folder() {
    let project = Project::empty();
    // Every recipe is evaluated, for every arch, before the first question is asked.
    project
        .rdrv("realise final.all --locked")
        .exits(2)
        .says(&["home/.local/state/rdrv/tracks/debian.lock", "debs:base"]);
    assert!(project.has("../home/.cache/rdrv/store/format") && project.listing(".").is_empty());
}

#[test]
fn init_writes_the_shipped_recipes_once() {
    let project = Project::empty();
    let shipped = project.rdrv("list --json").succeeds().json();
    project.rdrv("init").succeeds();
    project.edit("derivations/tracks/debian.toml", "\"7.2\"", "\"7.3\"");
    project.rdrv("init").exits(2).says(&["exists already"]);
    let own = project.script("cd derivations/tracks; rdrv list --json").succeeds().json();
    assert_eq!(own.to_string(), shipped.to_string().replace("7.2\\\"", "7.3\\\""));
    assert_ne!(own, shipped);
}

#[test]
fn list_shows_settings_that_no_target_has_read_yet() {
    let project = Project::new(
        "def a(arch):\n    return setting(\"depth\", 3), setting(\"name\"), setting(\"fast\", default = False)\ntargets = {\"a\": a, \"b\": lambda: None}",
    );
    project.write(
        "derivations/tracks/default.toml",
        "description = \"Ours\"\narches = [\"gfx900\"]\nfast = true\n",
    );
    insta::assert_snapshot!(project.rdrv("list --set name=x").succeeds().stdout, @r#"
    Track: default (Ours)

    Targets:
      a.<arch>
      b

    Arches:
      gfx900

    Settings:
      arches = ["gfx900"]  (track)
      depth = 3  (recipe)
      fast = true  (track)
      name = x  (--set)
    "#);
}

#[test]
fn doctor_asks_for_the_disk_that_the_track_needs() {
    let project = Project::empty();
    project.rdrv("doctor").succeeds().says(&["the track `debian` needs about 10.0 GiB"]);
    project.rdrv("doctor --track release").succeeds().says(&["`release` needs about 100.0 GiB"]);
    project.rdrv("doctor --set disk=9999T").succeeds().says(&["warning  disk", "--store"]);
    project.rdrv("doctor --set disk=lots").exits(2).says(&["`lots` is not a size"]);
}

#[test]
fn doctor_tries_a_real_sandbox_and_says_how_to_get_one() {
    require!("unshare");
    let mut project = Project::empty();
    with_gpus(&mut project, &[0, 90010]);
    let checks = [
        "ok       user namespaces",
        "ok       overlayfs",
        "disk",
        "lists gfx90a",
        "/dev/kfd",
        "render group",
    ];
    project.rdrv("doctor").succeeds().says(&checks);

    let in_namespace = |script: &str| {
        project.write(
            "host",
            format!("{script}\nexec '{}' doctor --store s", project.binary().display()),
        );
        project.script("unshare --user --map-root-user --mount sh -eu host").exits(1)
    };
    in_namespace("echo 0 > /proc/sys/user/max_user_namespaces")
        .says(&["FAILED   user namespaces", "sysctl user.max_user_namespaces="]);
    in_namespace(
        "mkdir l u w m; mount -t overlay none -o lowerdir=l,upperdir=u,workdir=w,userxattr m; cd m",
    )
    .says(&["FAILED   overlayfs", "--store"]);
}

#[test]
fn bash_completes_commands() {
    require!("bash");
    let project = Project::empty();
    let script = "rdrv completions bash > script; bash -c '. ./script; COMP_WORDS=(rdrv doc) COMP_CWORD=1; _rdrv rdrv doc rdrv; echo $COMPREPLY'";
    assert_eq!(project.script(script).succeeds().stdout, "doctor\n");
}
