//! `runtime_closure` and `thin`, on real shared libraries. `tests/real-slim` runs them on ROCm.

use crate::support::libraries::LIB;
use crate::support::{Project, project, require};

const RECIPE: &str = r#"
def slim(arch):
    app = select(BASE, "app")
    needed = runtime_closure(select(BASE, exclude = ["app"]), app, keep = [it for it in [setting("keep", "")] if it])
    return image(name = "it", arch = arch, layers = [thin(needed, arch), app], components = {"rocBLAS": "gpu"})

targets = {"it": slim}
"#;

fn add_system(project: &Project) {
    project.add_rocm();
    project.write("opens.s", ".section .rodata\n.string \"libplugin.so\"\n");
    for name in ["libplugin.so.1", "libunused.so.1", "libgone.so.1"] {
        project.library(&format!("{LIB}/{name}"), &[], "");
    }
    project.library("opt/broken.so", &[], &format!("{LIB}/libgone.so.1"));
    project.library("app/libapp.so", &["gfx1201"], &format!("{LIB}/librocblas.so.5 ../opens.s"));
    project.write("rootfs/app/start", "#!/bin/env sh\n");
    project.write(
        "rootfs/var/lib/dpkg/status",
        "Package: plugin\nArchitecture: amd64\nVersion: 1\n\nPackage: unused\nVersion: 2\n",
    );
    project.sh(&format!(
        "cd rootfs; chmod +x app/start; rm {LIB}/libgone.so.1; ln -s libplugin.so.1 {LIB}/libplugin.so; ln -s usr/lib lib
        mkdir -p var/lib/dpkg/info usr/share/doc/plugin usr/share/doc/unused
        echo /lib/x86_64-linux-gnu/libplugin.so.1 > var/lib/dpkg/info/plugin:amd64.list
        echo /{LIB}/libunused.so.1 > var/lib/dpkg/info/unused.list
        for file in plugin/copyright plugin/changelog unused/copyright; do echo text > usr/share/doc/$file; done"
    ));
}

#[test]
fn it_holds_what_is_loaded_opened_and_owed_and_only_the_archs_code() {
    require!("cc");
    let project = project!(RECIPE);
    add_system(&project);
    project.realise("it.gfx1201");
    let layer = project.layer_listings("it.gfx1201").swap_remove(0);
    let files = layer
        .iter()
        .filter(|(_, it)| it.starts_with('-'))
        .map(|(path, _)| path.replace(LIB, "LIB"));
    assert_eq!(
        Vec::from_iter(files),
        [
            "bin/busybox",
            "lib64/ld-linux-x86-64.so.2",
            "LIB/libamdhip64.so.7",
            "LIB/libplugin.so.1",
            "LIB/librocblas.so.5",
            "LIB/rocblas/5.2/library/Kernels.so-000-gfx1201.hsaco",
            "LIB/rocblas/5.2/library/TensileLibrary_Type_SS_gfx1201.co",
            "LIB/rocblas/5.2/library/TensileLibrary_lazy_gfx1201.dat",
            "usr/share/doc/plugin/copyright",
            "var/lib/dpkg/status.d/plugin",
        ]
    );
    assert!(layer.contains_key("lib") && layer.contains_key(&format!("{LIB}/libplugin.so")));
    assert_eq!(project.image_settings("it.gfx1201")["Labels"]["rdrv.packages"], "plugin");
    project.rdrv("run it.gfx1201 /app/start").succeeds();

    let report = project.rdrv("inspect it.gfx1201 --json").succeeds().json();
    let rocblas =
        report["components"].as_array().unwrap().iter().find(|it| it["name"] == "rocBLAS");
    assert_eq!(
        rocblas.unwrap()["files"][format!("/{LIB}/librocblas.so.5")],
        serde_json::json!(["gfx1201"])
    );
}

#[test]
fn more_files_can_be_kept_and_a_missing_library_is_named() {
    require!("cc");
    let project = project!(RECIPE);
    add_system(&project);
    project.realise("it.gfx1201 --set keep=usr/lib/*/libunused*");
    assert!(project.layer_listings("it.gfx1201")[0].contains_key("usr/share/doc/unused/copyright"));
    let with = |keep: &str| project.rdrv(&format!("realise it.gfx1201 --set keep={keep}")).exits(1);
    with("opt/broken.so").says(&["/opt/broken.so: it needs libgone.so.1"]);
    with("opt/nothing").says(&["nothing in the image matches `opt/nothing`"]);
}

#[test]
fn what_the_command_names_is_kept_and_a_missing_interpreter_is_named() {
    let project = project!(
        r#"
def slim(command):
    app = select(BASE, "app")
    needed = runtime_closure(select(BASE, exclude = ["app"]), app, command = command)
    return image(name = "it", layers = [needed, app], entrypoint = command)

targets = {"it": slim(["env", "sh", "-c", "served --now"]), "broken": lambda: slim(["/app/serve"])}"#
    );
    project.write("rootfs/app/serve", "#!/usr/bin/python3\n");
    project.write("rootfs/usr/bin/served", "#!/bin/sh\necho serving $1\n");
    project.sh("chmod +x rootfs/app/serve rootfs/usr/bin/served");
    assert_eq!(project.rdrv("run it").succeeds().stdout, "serving --now\n");
    let run = project.rdrv("realise broken").exits(1);
    run.says(&["/app/serve: it needs the interpreter /usr/bin/python3"]);
}
