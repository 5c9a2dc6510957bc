//! A change rebuilds exactly the steps that it reaches, and `why` names it.

use crate::support::{Project, project};

/// `app` depends on `lib`, `docs` is independent, and `all` depends on `app` and `docs`.
const RECIPE: &str = r#"
def lib(arch):
    return derivation(
        name = "lib",
        base = [BASE, local("toolchain")],
        src = local("lib"),
        patches = ["patches/lib/1.0/fix.patch"],
        arch = arch,
        flags = {"OPT": setting("opt", "-O2")},
        run = "grep -v '^#' lib.c > /out/lib; echo $ARCH $OPT >> /out/lib; cat /cc >> /out/lib",
    )

def app(arch):
    return derivation(name = "app", base = BASE, inputs = {"lib": lib(arch)}, arch = arch, run = "cp /in/lib/lib /out/app")

def docs():
    return derivation(name = "docs", base = BASE, src = local("docs"), run = "cp manual /out")

def everything(arch):
    return derivation(name = "all", base = BASE, inputs = {"app": app(arch), "docs": docs()}, arch = arch, run = "cp /in/*/* /out")

targets = {"all": everything, "lib": lib}
"#;

const FROM_LIB: [&str; 3] = ["all.gfx1201", "app.gfx1201", "lib.gfx1201"];

macro_rules! built_project {
    () => {{
        let project = project!(RECIPE);
        project.write("toolchain/cc", "cc 1\n");
        project.write("lib/lib.c", "# comment\none\ntwo\nthree\nfour\n");
        project.write("docs/manual", "read me\n");
        project.write(
            "patches/lib/1.0/fix.patch",
            "--- a/lib.c\n+++ b/lib.c\n@@ -3,3 +3,3 @@\n two\n-three\n+fixed\n four\n",
        );
        project.realise("all.gfx1201").built(&[
            "all.gfx1201",
            "app.gfx1201",
            "docs",
            "lib.gfx1201",
        ]);
        project
    }};
}

/// `why` must name the change both before the rebuild and after it.
#[track_caller]
fn expect(project: &Project, arguments: &str, reasons: &[&str], rebuilt: &[&str]) {
    project.rdrv(&format!("why {arguments}")).succeeds().says(reasons);
    project.realise(arguments).built(rebuilt);
    project.rdrv(&format!("why {arguments}")).succeeds().says(&["is up to date"]).says(reasons);
    project.realise(arguments).built(&[]);
}

#[test]
fn a_changed_source() {
    let project = built_project!();
    project.edit("lib/lib.c", "one", "uno");
    insta::assert_snapshot!(project.rdrv("why all.gfx1201").stdout, @r"
    local:lib will be fetched:
      tree: its files changed
        ~ lib.c
    lib.gfx1201 will be built:
      src: local:lib changed
        ~ lib.c
    app.gfx1201 may be built:
      inputs.lib: waits on lib.gfx1201
    all.gfx1201 may be built:
      inputs.app: waits on app.gfx1201
    ");
    expect(&project, "all.gfx1201", &["src: local:lib changed", "~ lib.c"], &FROM_LIB);
    assert!(project.read("result/all.gfx1201/app").starts_with("uno\ntwo\nfixed\n"));

    project.write("docs/index", "");
    project.edit("docs/manual", "me", "this");
    expect(
        &project,
        "all.gfx1201",
        &["src: local:docs changed", "+ index"],
        &["all.gfx1201", "docs"],
    );
}

#[test]
fn a_changed_base() {
    let project = built_project!();
    project.write("toolchain/cc", "cc 2\n");
    expect(&project, "all.gfx1201", &["base.2: local:toolchain changed", "~ cc"], &FROM_LIB);
    project.write("rootfs/etc/motd", "hello");
    let every = ["all.gfx1201", "app.gfx1201", "docs", "lib.gfx1201"];
    expect(&project, "all.gfx1201", &["base: local:rootfs changed", "+ etc/motd"], &every);
}

#[test]
fn another_arch() {
    let project = built_project!();
    expect(
        &project,
        "all.gfx900",
        &[r#"arch: "gfx1201" -> "gfx900""#],
        &["all.gfx900", "app.gfx900", "lib.gfx900"],
    );
    project.realise("all.gfx1201").built(&[]);
}

#[test]
fn several_arches_are_one_build_in_any_order() {
    let project = built_project!();
    project.realise("lib.gfx950+gfx942").built(&["lib.gfx942+gfx950"]);
    project.realise("lib.gfx942+gfx950").built(&[]);
    assert!(project.read("result/lib.gfx942+gfx950/lib").contains("gfx942;gfx950 -O2"));
}

#[test]
fn a_changed_flag() {
    let project = built_project!();
    expect(&project, "all.gfx1201 --set opt=-O3", &[r#"flags.OPT: "-O2" -> "-O3""#], &FROM_LIB);
    project.write("derivations/tracks/fast.toml", "opt = \"-O3\"\n");
    project.realise("all.gfx1201 --track fast").built(&[]);
}

#[test]
fn a_changed_patch() {
    let project = built_project!();
    project.edit("patches/lib/1.0/fix.patch", "+fixed", "+mended");
    expect(&project, "all.gfx1201", &["patches.1: patches/lib/1.0/fix.patch changed"], &FROM_LIB);
    assert!(project.read("result/all.gfx1201/app").contains("mended"));
}

#[test]
fn a_changed_script() {
    let project = built_project!();
    project.edit_recipe("/out/app", "/out/program");
    let reasons = ["run: the script changed", "+ cp /in/lib/lib /out/program"];
    expect(&project, "all.gfx1201", &reasons, &["all.gfx1201", "app.gfx1201"]);
}

#[test]
fn an_unchanged_output_stops_the_rebuild() {
    let project = built_project!();
    project.edit("lib/lib.c", "# comment", "# a better comment");
    insta::assert_snapshot!(project.rdrv("plan all.gfx1201").stdout, @r"
    present  local:rootfs
    present  local:toolchain
    download local:lib
    build    lib.gfx1201
    maybe    app.gfx1201
    present  local:docs
    present  docs
    maybe    all.gfx1201
    ");
    project.realise("all.gfx1201").built(&["lib.gfx1201"]);
}

#[test]
fn what_is_not_an_input_rebuilds_nothing() {
    let mut project = built_project!();
    project.edit_recipe("def docs():", "# A comment.\n\ndef docs():  # Another.");
    project.realise("all.gfx1201").built(&[]);
    project.realise("all.gfx1201 --jobs 1").built(&[]);
    project.realise("all.gfx1201 --jobs 7 --memory 1G").built(&[]);
    project.edit_recipe("name = \"docs\",", "name = \"manual\", memory_per_job = \"1G\",");
    project.realise("all.gfx1201").built(&[]);
    project.sh("mv patches/lib/1.0 patches/lib/1.1");
    project.edit_recipe("lib/1.0", "lib/1.1");
    project.realise("all.gfx1201").built(&[]);
    project.sh("touch lib/lib.c; chmod 600 docs/manual; chmod 700 docs; mkdir lib/.git");
    project.realise("all.gfx1201").built(&[]);

    let moved = project.outside.join("moved");
    std::fs::rename(&project.root, &moved).unwrap();
    project.root = moved;
    assert_eq!(project.read("result/all.gfx1201/manual"), "read me\n");
    project.rdrv("gc").succeeds().says(&["removed 0 steps"]);
    project.realise("all.gfx1201").built(&[]);
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    let project = built_project!();
    // Wait until the files are old enough for the scan to cache their hashes.
    std::thread::sleep(std::time::Duration::from_millis(3100));
    project.realise("all.gfx1201").built(&[]);
    project.sh("cp -p docs/manual stamp; echo 'READ ME' > docs/manual; touch -r stamp docs/manual");
    project.realise("all.gfx1201").built(&["all.gfx1201", "docs"]);
}
