//! Undefined symbols that `inspect` reports, compared with glibc's loader.

use crate::support::libraries::{LIB, PACKAGES};
use crate::support::{Project, require};

macro_rules! with_rocm {
    () => {{
        require!("cc");
        let project = Project::empty();
        project.add_rocm();
        project.write("use.s", ".data\n.quad g");
        project.write("define.s", ".data\n.globl g\ng: .quad 0");
        project
    }};
}

#[test]
fn a_symbol_is_missing_exactly_where_glibc_misses_it() {
    require!("unshare", "chroot");
    let project = with_rocm!();
    let leaf = format!("{LIB}/libleaf.so");
    project.write("weak.s", ".weak g\n.data\n.quad g");
    project.write("old.s", ".data\n.globl h\nh: .quad 0\n.symver h, g@OLD");
    project.write("new", "OLD { f; }; NEW { g; };");
    project.write("old", "NEW { f; }; OLD { g; };");
    let [new, old] = ["new", "old"].map(|it| format!("../define.s -Wl,--version-script,../{it}"));
    let hidden = "../old.s -Wl,--version-script,../old";
    // What the library uses, the leaf that it is linked to, and the leaf that it finds.
    for (uses, linked, found, missing) in [
        ("../use.s", "../define.s", "../define.s", None),
        ("../use.s", "../define.s", "", Some("g,")),
        ("../weak.s", "../define.s", "", None),
        ("-Wl,-u,g", "../define.s", "", None),
        ("../use.s", "../define.s", &new, None),
        ("../use.s", &new, &new, None),
        ("../use.s", &new, &old, Some("g@NEW,")),
        ("../use.s", &old, hidden, None),
        ("../use.s", "../define.s", hidden, Some("g,")),
    ] {
        project.library(&leaf, &[], linked);
        project.library("usr/lib/libapp.so", &["gfx900"], &format!("{uses} {leaf}"));
        project.library(&leaf, &[], found);
        let real = project.script(
            "PATH=$PATH:/usr/sbin; LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu unshare -r chroot rootfs \
             /lib64/ld-linux-x86-64.so.2 /usr/lib/libapp.so 2>&1",
        );
        assert_eq!(
            real.stdout.contains("undefined symbol: g"),
            missing.is_some(),
            "{uses} {found}: {real:?}"
        );
        let run = project.rdrv("inspect rootfs").exits(i32::from(missing.is_some()));
        if let Some(name) = missing {
            run.says(&[&format!("libapp.so: it needs the symbol {name}")]);
        }
    }
}

#[test]
fn a_library_gets_the_symbols_of_what_links_to_it() {
    let project = with_rocm!();
    let leaf = format!("{LIB}/libleaf.so");
    project.library(&leaf, &["gfx900"], "../use.s");
    project.library("usr/lib/libfirst.so", &["gfx900"], &format!("../define.s {leaf}"));
    project.rdrv("inspect rootfs").succeeds();
    project.library("usr/lib/libsecond.so", &["gfx900"], &leaf);
    let run = project
        .rdrv("inspect rootfs")
        .exits(1)
        .says(&["fault: libsecond: ", "libleaf.so: it needs"]);
    assert!(!run.stdout.contains("fault: libfirst"), "{}", run.stdout);
}

#[test]
fn an_extension_gets_the_symbols_of_its_python() {
    let project = with_rocm!();
    project.write("extension.s", ".data\n.quad Py_New");
    project.write("python.s", ".globl Py_New\nPy_New: ret");
    let extension = format!("{PACKAGES}/torchvision/_C.cpython-312-x86_64-linux-gnu.so");
    project.library(&extension, &["gfx900"], "../extension.s");
    project.rdrv("inspect rootfs").succeeds();
    project.library("opt/venv/bin/python3.12", &[], "");
    project.rdrv("inspect rootfs").exits(1).says(&["fault: torchvision: ", "the symbol Py_New"]);
    project.library(&format!("{LIB}/libpython3.12.so"), &[], "../python.s");
    project.library("opt/venv/bin/python3.12", &[], &format!("{LIB}/libpython3.12.so"));
    project.rdrv("inspect rootfs").succeeds();

    project.library(&format!("{PACKAGES}/other.abi3.so"), &[], "../use.s");
    project.rdrv("inspect rootfs").succeeds().says(&["other.abi3.so: it needs the symbol g"]);
}

#[test]
fn a_plug_in_gets_the_symbols_of_the_library_that_opens_it() {
    let project = with_rocm!();
    let library = |name: &str, options: &str| {
        project.library(
            &format!("{PACKAGES}/onnxruntime/capi/libonnxruntime{name}.so"),
            &[],
            options,
        );
    };
    let name =
        |it: &str| format!(".section .rodata\n.string \"libonnxruntime_providers_{it}.so\"\n");
    project.write("provider.s", name("migraphx"));
    project.write("shared.s", name("shared"));
    library("_providers_migraphx", &format!("../use.s {LIB}/libamdhip64.so.7"));
    for (opener, shared, loads) in [
        ("../provider.s ../define.s", "", true),
        ("../define.s", "", false),
        ("../provider.s ../shared.s", "../define.s", true),
        ("../provider.s", "../define.s", false),
        ("../provider.s ../shared.s", "", false),
    ] {
        library("", opener);
        library("_providers_shared", shared);
        let run = project.rdrv("inspect rootfs").exits(i32::from(!loads));
        assert_eq!(run.stdout.contains("providers_migraphx.so: it needs the symbol g"), !loads);
    }
}

#[test]
fn an_unknown_plug_in_may_get_its_symbols_from_any_file() {
    let project = with_rocm!();
    project.library(&format!("{LIB}/modules/liborphan.so"), &["gfx900"], "../use.s");
    project.rdrv("inspect rootfs").succeeds().says(&["note: liborphan: "]);
    project.library("opt/modules/libmodule.so", &["gfx900"], "../use.s");
    project.rdrv("inspect rootfs").exits(1).says(&["libmodule.so: it needs the symbol g"]);
    project.library(&format!("{LIB}/libhost.so"), &[], "../define.s");
    project.rdrv("inspect rootfs").succeeds();
}
