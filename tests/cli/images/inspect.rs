//! `rdrv inspect`, and the check before an image. `tests/real-inspect` has Debian's and PyPI's real files.

use crate::support::libraries::{LIB, PACKAGES};
use crate::support::samples::{bundle, elf, kpack};
use crate::support::servers::Daemon;
use crate::support::{Project, Run, project, require};

const RECIPE: &str = r#"
def final(arch):
    components = {"HIP": "gpu", "rocBLAS": "gpu"} | {setting("other", "HIP"): setting("kind", "gpu")}
    return image(name = "final", arch = arch, layers = [for_arch(BASE, arch)], components = components, tags = [arch])

targets = {"final": final, "root": lambda arch: for_arch(BASE, arch)}
"#;
const HIP: &str = "usr/lib/x86_64-linux-gnu/libamdhip64.so.7";

macro_rules! with_rocm {
    () => {{
        require!("cc");
        let project = project!(RECIPE);
        project.add_rocm();
        project
    }};
}

fn inspect(project: &Project, line: &str) -> Run {
    project.rdrv(&format!("inspect {line}"))
}

#[test]
fn the_table_has_components_against_arches_and_faults_name_file_and_cause() {
    let project = with_rocm!();
    project.library(&format!("{LIB}/libMIOpen.so.1"), &["gfx942"], HIP);
    project.library("usr/bin/app", &["gfx12-generic", "gfx90a:xnack+"], HIP);
    project.library(&format!("{PACKAGES}/torch/lib/libtorch_cpu.so"), &[], "");
    project.library(
        &format!("{PACKAGES}/onnxruntime/capi/libonnxruntime_providers_migraphx.so"),
        &[],
        HIP,
    );
    inspect(&project, "rootfs").succeeds();
    insta::assert_snapshot!(inspect(&project, "rootfs --arch gfx90a").exits(1).stdout, @r"
             gfx  900 90a 1200 1201
    HIP           any: compiles at run time
    rocBLAS       yes   -    -  yes
    MIOpen        any: compiles at run time
    ONNX Runtime  no code of its own: calls the others
    PyTorch       none: built for the CPU
    app             -   -  yes  yes

    fault: rocBLAS: /usr/lib/x86_64-linux-gnu/librocblas.so.5: it has no code for gfx90a, only for gfx900, gfx942, gfx1201
    fault: rocBLAS: /usr/lib/x86_64-linux-gnu/rocblas/5.2/library: it has no kernels for gfx90a, only for gfx900, gfx1201
    fault: PyTorch: /opt/venv/lib/python3.12/site-packages/torch/lib/libtorch_cpu.so: it has no GPU code: it was built for the CPU alone
    fault: app: /usr/bin/app: it has no code for gfx90a, only for gfx90a:xnack+, gfx12-generic
    ");
    inspect(&project, "rootfs --arch gfx90a:xnack+ --require app").succeeds();
    inspect(&project, "rootfs --arch gfx1201 --require rocblas --require MIOpen --require app")
        .succeeds();
    inspect(&project, "rootfs --require RCCL").exits(1).says(&["RCCL: /: no such component"]);
    inspect(&project, "rootfs --arch rx9070").exits(2).says(&["gfx1201"]);
}

#[test]
fn rocblas_needs_every_kernel_file_of_the_arch_and_no_other() {
    let project = with_rocm!();
    inspect(&project, "rootfs --arch gfx900+gfx1201").succeeds();
    inspect(&project, "rootfs --arch gfx942")
        .exits(1)
        .says(&["rocblas/5.2/library: it has no kernels for gfx942, only for gfx900, gfx1201"]);
    for (damage, cause) in [
        (": > TensileLibrary_lazy_gfx900.dat", "lazy_gfx900.dat: it is empty"),
        (": > Kernels.so-000-gfx900.hsaco", "gfx900.hsaco: it is empty"),
        ("truncate -s 60 TensileLibrary_Type_SS_gfx900.co", "gfx900.co: it is cut off"),
        ("echo text > Kernels.so-000-gfx900.hsaco", "it is not GPU code"),
        ("cp Kernels.so-000-gfx1201.hsaco Kernels.so-000-gfx900.hsaco", "its code is for gfx1201"),
        ("rm TensileLibrary_lazy_gfx900.dat", "no kernels for gfx900"),
        ("rm *gfx900.co *gfx900.hsaco", "no kernels for gfx900"),
    ] {
        project.sh(&format!(
            "rm -rf copy; cp -a rootfs copy; cd copy/{LIB}/rocblas/5.2/library; {damage}"
        ));
        inspect(&project, "copy --arch gfx900").exits(1).says(&[cause]);
        inspect(&project, &format!("copy/{LIB}/librocblas.so.5 --arch gfx900"))
            .exits(1)
            .says(&[cause]);
        inspect(&project, "copy --arch gfx1201").succeeds();
    }

    // Only a rocBLAS that was built without Tensile works without the folder.
    project.sh(&format!("rm -r rootfs/{LIB}/rocblas"));
    inspect(&project, "rootfs --arch gfx942")
        .exits(1)
        .says(&["rocblas/library: it has no kernels for gfx942"]);
    project.library(&format!("{LIB}/librocblas.so.5"), &["gfx942"], "");
    inspect(&project, "rootfs --arch gfx942").succeeds();
}

#[test]
fn every_source_file_needs_the_arch_unless_the_component_chooses_files_by_arch() {
    let project = with_rocm!();
    let link = |path: &str, files: &[&[&str]]| {
        let section = Vec::from_iter(files.iter().flat_map(|it| bundle(it)));
        project.library_with(path, Some((".hip_fatbin", section)), HIP);
    };
    let both: &[&str] = &["gfx900", "gfx1201"];
    link("usr/bin/app", &[both, both, &["gfx900"]]);
    inspect(&project, "rootfs --arch gfx900").succeeds();
    inspect(&project, "rootfs --arch gfx1201")
        .exits(1)
        .says(&["/usr/bin/app: it has no code for gfx1201 from 1 of its 3 source files"]);

    let torch = format!("{PACKAGES}/torch/lib/libtorch_hip.so");
    link(&torch, &[both, &["gfx900"], &["gfx900"], &["gfx942"]]);
    inspect(&project, "rootfs --arch gfx900+gfx1201 --require PyTorch").succeeds();
    inspect(&project, "rootfs --arch gfx942 --require PyTorch")
        .exits(1)
        .says(&["libtorch_hip.so: it has no code for gfx942 from 3 of its 4 source files"]);
}

#[test]
fn gpu_code_is_found_without_section_headers() {
    let project = with_rocm!();
    project.library("usr/bin/app", &["gfx900"], HIP);
    let mut bytes = std::fs::read(project.root.join("rootfs/usr/bin/app")).unwrap();
    // The offset of the section headers, and their size, their number and the one with their names.
    bytes[40..48].fill(0);
    bytes[58..64].fill(0);
    project.write("rootfs/usr/bin/app", bytes);
    inspect(&project, "rootfs --arch gfx900").succeeds();
    inspect(&project, "rootfs --arch gfx1201")
        .exits(1)
        .says(&["/usr/bin/app: it has no code for gfx1201, only for gfx900"]);
}

#[test]
fn kpack_archives_and_aotritons_folders_are_followed() {
    let project = with_rocm!();
    let reference = serde_json::json!({"kernel_name": "hip", "kpack_search_paths": ["../.kpack/torch_@GFXARCH@.kpack"]});
    let section = (".rocm_kpack_ref", rmp_serde::to_vec(&reference).unwrap());
    project.library_with(&format!("{PACKAGES}/torch/lib/libtorch_hip.so"), Some(section), HIP);
    inspect(&project, "rootfs --arch gfx1201")
        .exits(1)
        .says(&["libtorch_hip.so: it has no kpack archive with its code for gfx1201"]);
    project.write(
        &format!("rootfs/{PACKAGES}/torch/.kpack/torch_gfx120X.kpack"),
        kpack("hip", "gfx1201"),
    );
    project.write(
        &format!("rootfs/{PACKAGES}/torch/lib/aotriton.images/amd-gfx120x/flash/a.aks2"),
        "AKS2",
    );
    inspect(&project, "rootfs --arch gfx1201").succeeds();
    // The archive has gfx900 code, but of another library.
    inspect(&project, "rootfs --arch gfx900").exits(1).says(&[
        "fault: PyTorch: ",
        "aotriton.images: it has no kernels for gfx900, only for gfx1200, gfx1201",
    ]);
}

#[test]
fn libraries_are_found_exactly_where_glibc_finds_them() {
    require!("unshare", "chroot", "ldconfig");
    let project = with_rocm!();
    project.library("opt/a/libleaf.so", &[], "");
    project.library("opt/a/libmiddle.so", &[], "opt/a/libleaf.so");
    project.write("versions", "NEW { g; };");
    project.write("use.s", ".data\n.quad g");
    project.write("define.s", ".globl g\ng: ret");
    let verdicts_agree = |options: &str, loads: bool| {
        project.library("usr/bin/app", &["gfx900"], options);
        let real = project.script("PATH=$PATH:/usr/sbin; unshare -r chroot rootfs /lib64/ld-linux-x86-64.so.2 --list /usr/bin/app 2>&1");
        assert_eq!(
            real.status == Some(0) && !real.stdout.contains("not found"),
            loads,
            "{options}: {real:?}"
        );
        inspect(&project, "rootfs").exits(i32::from(!loads))
    };
    let middle = "opt/a/libmiddle.so -Wl,-rpath-link,opt/a";
    verdicts_agree(middle, false)
        .says(&["app: /usr/bin/app: it needs libmiddle.so, which the loader will not find"]);
    verdicts_agree(&format!("{middle},--disable-new-dtags,-rpath,'$ORIGIN/../../opt/a'"), true);
    verdicts_agree(&format!("{middle},--enable-new-dtags,-rpath,/opt/a"), false)
        .says(&["libmiddle.so: it needs libleaf.so"]);
    verdicts_agree(&format!("{middle},--enable-new-dtags,-rpath,/opt/a opt/a/libleaf.so"), true);
    project.write("rootfs/etc/ld.so.conf", "/opt/a\n");
    verdicts_agree(middle, false);
    project.sh("PATH=$PATH:/usr/sbin; unshare -r ldconfig -r rootfs");
    verdicts_agree(middle, true);

    let versioned = "../define.s -Wl,--version-script,../versions";
    project.library("opt/new/libleaf.so", &[], versioned);
    project.edit("versions", "NEW", "OLD");
    project.library("opt/a/libleaf.so", &[], versioned);
    verdicts_agree("../use.s opt/new/libleaf.so", false).says(&["lacks its version NEW"]);
}

#[test]
fn a_venv_or_a_program_may_load_one_hip_runtime_and_one_llvm() {
    let project = with_rocm!();
    let (old_hip, own_llvm) =
        (format!("{LIB}/libamdhip64.so.6"), format!("{PACKAGES}/sdk/libLLVM.so.22"));
    for library in [&old_hip, &own_llvm, &format!("{LIB}/libLLVM.so.21")] {
        project.library(library, &[], "");
    }
    project.library(
        "usr/lib/python3/dist-packages/old.so",
        &[],
        &format!("{old_hip} {LIB}/libLLVM.so.21"),
    );
    project.library(&format!("{PACKAGES}/new.so"), &[], HIP);
    project.write("rootfs/opt/venv/pyvenv.cfg", "include-system-site-packages = false\n");
    inspect(&project, "rootfs").succeeds();
    project.write("rootfs/opt/venv/pyvenv.cfg", "include-system-site-packages = True\r\n");
    inspect(&project, "rootfs").exits(1).says(&[
        "/opt/venv: its Python can load 2 HIP runtimes",
        "2 copies of LLVM",
        "(through /usr/lib/python3/dist-packages/old.so)",
    ]);

    project.sh("rm -r rootfs/opt");
    project.library("usr/bin/app", &[], &format!("{old_hip} {LIB}/librocblas.so.5"));
    inspect(&project, "rootfs").exits(1).says(&["/usr/bin/app: it can load 2 HIP runtimes"]);
}

#[test]
fn identical_libraries_are_duplicates_unless_they_replace_links() {
    let project = with_rocm!();
    project.library(&format!("{PACKAGES}/core/libamd_comgr.so.3"), &[], "");
    let in_packages = |script: &str| project.sh(&format!("cd rootfs/{PACKAGES}; {script}"));
    in_packages("cp core/libamd_comgr.so.3 core/libamd_comgr.so; mkdir devel; ln core/*.3 devel");
    inspect(&project, "rootfs").succeeds();
    in_packages("rm devel/*; cp core/*.3 devel");
    inspect(&project, "rootfs").exits(1).says(&[
        "2 copies of comgr",
        "core/libamd_comgr",
        "devel/libamd_comgr",
    ]);
}

#[test]
fn links_under_opt_rocm_must_be_there_and_lead_somewhere() {
    let project = Project::empty();
    project.sh("mkdir -p root/opt/rocm; cd root/opt/rocm; for it in bin include lib/llvm/bin; do mkdir -p core-7.11/$it; done; ln -s /opt/rocm/core-7.11 core");
    for what in ["root", "root/opt/rocm"] {
        inspect(&project, what).exits(1).says(&[
            "/opt/rocm/lib: it is absent",
            "/opt/rocm/include: it is absent",
            "/opt/rocm/llvm: it is absent",
        ]);
    }
    project.sh("cd root/opt/rocm; ln -s core/bin core/include core/lib core/lib/llvm .");
    inspect(&project, "root").succeeds();
    // The link's target exists on this machine, but not in the inspected root.
    project.sh("ln -s /etc/passwd root/opt/rocm/lib64");
    inspect(&project, "root")
        .exits(1)
        .says(&["/opt/rocm/lib64: it is a link to /etc/passwd, which is not there"]);
    project.sh("mv root/opt/rocm root/opt/rocm-7.2.0; mkdir rocm-6; ln -s absent rocm-6/lib");
    inspect(&project, "rocm-6").exits(1).says(&["it is a link to absent"]);
    inspect(&project, "root").exits(1).says(&["should be a link to /opt/rocm-7.2.0"]);
}

#[test]
fn a_wheel_is_inspected_alone_or_on_a_root() {
    require!("zip");
    let project = with_rocm!();
    project.library("wheel/libamdhip64.so.6", &[], "");
    project.library("wheel/plugin/_C.so", &["gfx1201"], "wheel/libamdhip64.so.6");
    project.sh("mv rootfs/wheel .; cd wheel; rm lib*; mkdir plugin-1.dist-info; touch plugin-1.dist-info/METADATA; zip -qr ../a.whl .");
    inspect(&project, "a.whl --arch gfx1201").succeeds().says(&["needs: libamdhip64.so.6"]);
    inspect(&project, "a.whl --arch gfx900")
        .exits(1)
        .says(&["plugin: plugin/_C.so: it has no code for gfx900, only for gfx1201"]);
    for line in ["a.whl --on rootfs", "a.whl --on root.gfx1201", "wheel/plugin/_C.so --on rootfs"] {
        inspect(&project, line).exits(1).says(&["plugin/_C.so: it needs libamdhip64.so.6"]);
    }
    inspect(&project, &format!("rootfs/{LIB}/librocblas.so.5 --on rootfs --arch gfx900"))
        .succeeds();

    project.sh("mkdir -p dist/inner; cp a.whl dist/inner");
    project.edit_recipe("targets = {", r#"targets = {"built": local("dist"), "#);
    for holder in ["dist", "built"] {
        inspect(&project, &format!("{holder} --arch gfx1201")).succeeds().says(&["1 component"]);
        let run = inspect(&project, &format!("{holder} --arch gfx900")).exits(1);
        run.says(&["inner/a.whl/site-packages/plugin/_C.so: it has no code for gfx900"]);
    }
}

#[test]
fn truncated_or_malformed_files_are_reported() {
    let project = with_rocm!();
    project.write("code", elf(224, 0x4e, &[]));
    project.sh(&format!("head -c 5000 rootfs/{HIP} > cut; head -c 70 code > cut.hsaco; seq 999 > text; : > empty; printf 'PK\\3\\4..' > a.whl; mkfifo pipe"));
    inspect(&project, "code --arch gfx1201").succeeds();
    inspect(&project, "code --arch gfx900").exits(1);
    for name in ["cut", "cut.hsaco"] {
        inspect(&project, name).exits(1).says(&["it is cut off"]);
    }
    for name in ["text", "empty", "a.whl", "pipe", "./absent", "absent"] {
        inspect(&project, name).exits(2).says(&[name]);
    }
    project.sh(&format!("cp cut rootfs/{HIP}"));
    inspect(&project, "rootfs").exits(1).says(&[
        "HIP: /usr/lib/x86_64-linux-gnu/libamdhip64.so.7: it is cut off",
        "libamdhip64.so.7 is damaged",
    ]);
}

#[test]
fn a_failing_image_is_not_linked_or_pushed_and_a_passing_image_gets_labels() {
    require!("docker-registry", "htpasswd", "skopeo");
    let project = with_rocm!();
    project.library(&format!("{LIB}/librocrand.so.1"), &["gfx900"], HIP);
    let registry = Daemon::registry(&project, true);
    let repository = format!("127.0.0.1:{}/stack", registry.port);
    let tags = || {
        project.script(&format!("skopeo list-tags --tls-verify=false --authfile ../home/.docker/config.json docker://{repository}")).stdout
    };

    for command in [
        "realise final.gfx942".to_owned(),
        format!("push final.gfx942 {repository}"),
        "export final.gfx942 -o image.tar".to_owned(),
    ] {
        project
            .rdrv(&command)
            .exits(1)
            .says(&["`check:final.gfx942` failed", "no kernels for gfx942"]);
    }
    assert!(!project.has("result") && !project.has("image.tar") && tags().is_empty());
    inspect(&project, "final.gfx942").exits(1).says(&["fault: rocBLAS", "note: rocRAND"]);
    project
        .rdrv("realise final.gfx1201 --set other=rocRAND")
        .exits(1)
        .says(&["no code for gfx1201"]);
    project
        .rdrv("realise final.gfx1201 --set other=MIOpen --set kind=cpu")
        .exits(1)
        .says(&["MIOpen: /: no such component"]);
    project.rdrv("plan final.gfx1201 --set kind=yes").exits(2).says(&["main.star"]);
    project.realise("final.gfx1201 --set other=rocRAND --set kind=cpu");
    project
        .rdrv("realise final.gfx900")
        .succeeds()
        .says(&["GPU code     HIP, rocBLAS, rocRAND\n  run it"]);
    project
        .rdrv("realise final.gfx1201")
        .succeeds()
        .says(&["GPU code     HIP, rocBLAS\n  no GPU code  rocRAND\n"]);

    project
        .script(&format!(
            "rdrv push final.gfx1201 {repository}; rdrv export final.gfx1201 -o image.tar"
        ))
        .succeeds();
    assert!(tags().contains("gfx1201"));
    let expected = inspect(&project, "final.gfx1201 --json").succeeds().json();
    for form in [
        "result/final.gfx1201",
        "oci:result/final.gfx1201:gfx1201",
        "image.tar",
        &format!("{repository}:gfx1201"),
    ] {
        assert_eq!(
            inspect(&project, &format!("{form} --json --store ../other")).succeeds().json(),
            expected,
            "{form}"
        );
    }
    inspect(&project, "image.tar --arch gfx900").exits(1);
    inspect(&project, "result/final.gfx1201:other").exits(2).says(&["images: gfx1201"]);
}

#[test]
fn for_arch_keeps_every_component_that_worked_on_the_arch() {
    let project = with_rocm!();
    let kernels = [
        ("gfx9-generic", 0x51),
        ("gfx90a-xnack-", 0x23f),
        ("gfx11-generic", 0x54),
        ("gfx10-3-generic", 0x53),
        ("gfx9-4-generic", 0x5f),
        ("unnamed", 0x48),
    ];
    for (number, (name, flags)) in kernels.into_iter().enumerate() {
        project.write(
            &format!("rootfs/usr/share/kernels{number}/gemm_{name}.co"),
            elf(224, flags, &[]),
        );
    }
    let working = |line: &str| {
        let report = inspect(&project, &format!("{line} --json")).json();
        Vec::from_iter(
            report["components"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["works"] == true)
                .map(|it| it["name"].clone()),
        )
    };
    for arch in ["gfx900", "gfx90c", "gfx90a", "gfx950", "gfx1036", "gfx1151", "gfx1200"] {
        let before = working(&format!("rootfs --arch {arch}"));
        assert!(before.len() > 1, "{arch}");
        let after = working(&format!("root.{arch}"));
        assert!(before.iter().all(|it| after.contains(it)), "{arch}: {before:?} {after:?}");
    }
}

#[test]
fn each_python_environment_is_checked_separately() {
    let project = with_rocm!();
    let sdk = format!("{PACKAGES}/_rocm_sdk_libraries_gfx120X_all/lib");
    project.sh(&format!("cd rootfs; mkdir -p {sdk}; mv {LIB}/*rocblas* {sdk}"));
    project.library(&format!("{PACKAGES}/torch/lib/libtorch_hip.so"), &["gfx900", "gfx1201"], HIP);
    inspect(&project, "rootfs --arch gfx1201+gfx900").succeeds();

    project.library("opt/other/lib/python3.12/site-packages/torch/lib/libtorch_cpu.so", &[], "");
    project.library(&format!("{PACKAGES}/torch/lib/libaotriton_v2.so"), &[], HIP);
    project.write(&format!("rootfs/{sdk}/rocblas/5.2/library/TensileLibrary_fallback.dat"), "");
    inspect(&project, "rootfs --arch gfx1201").exits(1).says(&[
        "fault: PyTorch: /opt/other/",
        "aotriton.images: it has no kernels for gfx1201",
        "fallback.dat: it is empty",
    ]);
}

#[test]
fn an_extension_may_use_libraries_that_its_interpreter_or_other_packages_load() {
    require!("zip");
    let project = with_rocm!();
    let (torch, conda) = (format!("{PACKAGES}/torch/lib"), "opt/venv/lib/libmkl.so");
    project.library(conda, &[], "");
    project.library("opt/venv/bin/python3", &[], "-Wl,--disable-new-dtags,-rpath,'$ORIGIN/../lib'");
    project.library(&format!("{torch}/libamdhip64.so"), &[], "");
    project.library(&format!("{torch}/libc10.so"), &["gfx942"], "");
    project.library(
        &format!("{torch}/libtorch_hip.so"),
        &["gfx942"],
        &format!("{conda} {torch}/libamdhip64.so {LIB}/librocblas.so.5 -Wl,--disable-new-dtags,-rpath,'$ORIGIN'"),
    );
    // PyTorch's own HIP has the soname that the system's rocBLAS needs, so no second HIP is loaded.
    project.library(
        &format!("{torch}/libamdhip64.so"),
        &[],
        "-Wl,-soname,libamdhip64.so.7,--build-id=none",
    );
    inspect(&project, "rootfs").succeeds();

    project.library(
        "wheel/vision/_C.so",
        &["gfx900", "gfx942"],
        &format!("{torch}/libc10.so {LIB}/librocblas.so.5"),
    );
    project.sh("mv rootfs/wheel .; cd wheel; mkdir vision-1.dist-info; touch vision-1.dist-info/METADATA; zip -qr ../a.whl .");
    inspect(&project, "a.whl --on rootfs --arch gfx900").succeeds();
    inspect(&project, "a.whl --on rootfs --arch gfx942").exits(1).says(&["fault: rocBLAS"]);
}

#[test]
fn a_huge_string_table_and_a_long_search_path_are_accepted() {
    let project = with_rocm!();
    let names =
        (0..20).map(|number| format!(".globl {0}\n{0}:\n", format!("s{number}_").repeat(300_000)));
    project.write("names.s", String::from_iter(names));
    project.library(
        &format!("{LIB}/libmigraphx.so.2"),
        &["gfx900"],
        &format!("../names.s {HIP} -s -Wl,-rpath,{}", "/a/folder:".repeat(1000)),
    );
    inspect(&project, "rootfs --arch gfx900").succeeds();
}
