//! The compiler cache, with the real ccache and GCC. A wrapper around the assembler logs each real
//! compile.

use std::path::Path;

use crate::support::cache::{Cached, noise};
use crate::support::sleeper::{marker, release, wait_for_sleepers};
use crate::support::{Project, Run, find_tool, project, require};

/// Files named `device*` are compiled for the arch, and the others for the host alone.
const RECIPE: &str = r#"
COMPILE = """
trap 'touch /tmp/compiled; cat /tmp/compiled' EXIT
for file in *.c; do
    case $file in device*) arch=-DARCH=\\"$ARCH\\" ;; *) arch= ;; esac
    echo "compiling $file" > /tmp/current
    $CMAKE_C_COMPILER_LAUNCHER gcc -nostdinc -Ifirst -Isecond $FLAGS $arch -c $file -o /out/$file.o
done
"""

def it(arch):
    return derivation(
        name = "it",
        base = BASE,
        src = local("src", private = setting("private", False)),
        inputs = {"extra": local("extra")},
        arch = arch,
        flags = {"FLAGS": setting("flags", "-O1")},
        compiler_cache = True,
        public = True,
        run = {"compile": COMPILE, "finish": setting("finish", "true")},
    )

targets = {"it": it}
"#;

const ALL: [&str; 3] = ["a.c", "b.c", "device.c"];

macro_rules! compiling_project {
    () => {{
        require!("gcc", "as", "ccache");
        with_compiler(project!(RECIPE))
    }};
}

fn with_compiler(project: Project) -> Cached {
    let cc1 = project.sh("gcc -print-prog-name=cc1");
    project.install(Path::new(cc1.trim()), cc1.trim());
    for (tool, place) in [("gcc", "gcc"), ("ccache", "ccache"), ("as", "real-as")] {
        project.install(&find_tool(tool).unwrap(), &format!("/usr/bin/{place}"));
    }
    project.write(
        "rootfs/usr/bin/as",
        "#!/bin/sh\ncat /tmp/current >> /tmp/compiled\nexec real-as \"$@\"\n",
    );
    project.sh("chmod +x rootfs/usr/bin/as; mkdir extra");
    project.write("src/second/value.h", "#define VALUE 1\n");
    project.write("src/a.c", "#include <value.h>\nint a = VALUE;\n");
    project.write("src/b.c", "int b(int x) { return x * 8; }\n");
    project.write("src/device.c", "char arch[] = ARCH;\n");
    Cached::new(project)
}

impl Run {
    /// Asserts which files were really compiled. The run needs `--verbose`.
    #[track_caller]
    fn compiled(self, files: &[&str]) -> Self {
        let lines = self.stderr.lines().filter_map(|line| Some(line.split_once("> compiling ")?.1));
        assert_eq!(Vec::from_iter(lines), files, "{}", self.stderr);
        self
    }
}

#[test]
fn bazels_disk_cache_travels_with_ccaches_entries() {
    let project = compiling_project!();
    let (entry, temporary) = (format!("cas/ab/{:a<64}", "ab"), format!("tmp/{:b<36}", ""));
    project.edit_recipe(
        r#"setting("finish", "true")"#,
        &format!(
            "'mkdir -p $CCACHE_DIR/bazel; cd $CCACHE_DIR/bazel; find * -type f > /out/found || true; \
            mkdir -p cas/ab tmp; echo object | tee {entry} {temporary}'"
        ),
    );
    project.push("one", "it.gfx900");
    project.write("src/b.c", "int b;\n");
    project.pull("two", "it.gfx900");
    assert_eq!(project.read("result/it.gfx900/found"), format!("{entry}\n"));
}

#[test]
fn a_fresh_machine_compiles_only_what_has_changed_and_gets_the_same_tree() {
    let project = compiling_project!();
    project.push("one", "it.gfx900 --verbose").compiled(&ALL);
    project.edit("src/b.c", "8", "9");
    let run = project.pull("two", "it.gfx900 --verbose").compiled(&["b.c"]).warns(0);
    let run = run.says(&["Built it.gfx900 [ccache: 2 hits, 1 miss]", "; ccache: 2 hits, 1 miss"]);
    let steps = run.json()["steps"].clone();
    let counts = steps.as_array().unwrap().iter().filter_map(|step| step.get("compiles"));
    assert_eq!(Vec::from_iter(counts), [&serde_json::json!({"hits": 2, "misses": 1})]);

    let fresh = project.pull("three", "it.gfx900 --verbose --fresh").compiled(&ALL);
    assert_eq!(fresh.tree(), run.tree());
    project.rdrv("verify --rebuild it.gfx900 --verbose --store ../two").succeeds().compiled(&ALL);
}

#[test]
fn arches_share_host_files_and_each_keeps_its_own_entries() {
    let (project, marker) = (compiling_project!(), marker());
    project.edit_recipe("\"finish\", \"true\"", &format!("\"finish\", \"sleep {marker} || true\""));
    let machines = [("one", "gfx900"), ("two", "gfx906")]
        .map(|(store, arch)| project.spawn(&project.pushing(store, &format!("realise it.{arch}"))));
    wait_for_sleepers(&marker, 2);
    release(&marker);
    machines.into_iter().for_each(|rdrv| drop(project.finish(rdrv).succeeds()));

    project.push("three", "it.gfx900 --verbose --set finish=true").compiled(&[]);
    project.push("four", "it.gfx906 --verbose --set finish=true").compiled(&[]);
    project.pull("five", "it.gfx942 --verbose --set finish=true").compiled(&["device.c"]);
    assert!(project.sh("cat result/it.gfx942/device.c.o").contains("gfx942"));
}

#[test]
fn with_the_same_headers_arches_share_files_whose_preprocessing_differs() {
    let project = compiling_project!();
    project.write("src/a.c", "#include <one.h>\n#include <two.h>\nint a;\n");
    project.edit_recipe(
        r#"run = {"compile""#,
        r#"same_headers = setting("same", False), run = {"generate": """
            mkdir first; cd first; echo '#pragma once' | tee one.h > two.h
            touch -t 200001010000 one.h; touch -t 2000010100${ARCH#gfx9} two.h; sleep 2
        """, "compile""#,
    );
    project.edit_recipe(r#"flags = {"#, r#"flags = {"VERSION": "1+" + arch, "#);
    for (store, same, compiled) in
        [("one", false, &["a.c", "device.c"][..]), ("two", true, &["device.c"])]
    {
        let options = format!("--verbose --store ../{store} --set same={same}");
        project.realise(&format!("it.gfx900 {options}"));
        project.realise(&format!("it.gfx906 {options}")).compiled(compiled);
        assert!(project.sh("cat result/it.gfx906/device.c.o").contains("gfx906"));
    }
}

#[test]
fn no_change_gets_a_stale_hit() {
    let project = compiling_project!();
    project.realise("it.gfx900");
    for (change, settings, compiled) in [
        ("sed -i s/1/2/ src/second/value.h", "", &["a.c"][..]),
        // This shadows a header without changing any file that the last compile read.
        ("mkdir src/first; echo '#define VALUE 3' > src/first/value.h", "", &["a.c"]),
        // GCC skips the second of two equal headers, until it is edited.
        (
            "cd src; echo '#pragma once' | tee x.h > y.h; printf '#include \"%s.h\"\\n' x y >> b.c",
            "",
            &["b.c"],
        ),
        ("echo 'int y;' >> src/y.h", "", &["b.c"]),
        ("true", " --set flags=-O2", &ALL),
        // The compiler driver is unchanged, as clang's is when only LLVM's libraries change.
        ("sed -i 's/^exec real-as/& -R/' rootfs/usr/bin/as", "", &ALL),
        ("echo 1 > extra/device.bc", "", &ALL),
        ("echo 2 > extra/device.bc", "", &ALL),
        ("echo 1 > extra/notes", "", &[]),
    ] {
        project.sh(change);
        let run = project.realise(&format!("it.gfx900 --verbose{settings}")).compiled(compiled);
        assert_eq!(run.steps("built"), ["it.gfx900"]);
    }
    project.rdrv("verify --rebuild it.gfx900").succeeds();
}

#[test]
fn a_named_toolchain_keeps_its_hits_when_the_rest_of_the_base_changes() {
    let project = compiling_project!();
    project.edit_recipe("compiler_cache = True", "compiler_cache = select(BASE, 'usr')");
    project.realise("it.gfx900");
    for (change, compiled) in [("touch rootfs/other", &[][..]), ("touch rootfs/usr/other", &ALL)] {
        project.sh(change);
        project
            .realise("it.gfx900 --verbose")
            .built(&["it.gfx900", "select:rootfs"])
            .compiled(compiled);
    }
}

#[test]
fn the_compiles_of_a_failed_or_stopped_build_are_reused() {
    let project = compiling_project!();
    project.write("src/device.c", "syntax error");
    project
        .rdrv(&project.pushing("one", "realise it.gfx900 --verbose"))
        .exits(1)
        .compiled(&["a.c", "b.c"]);

    project.write("src/device.c", "char arch[] = ARCH;\n");
    project.edit_recipe("\"finish\", \"true\"", &format!("\"finish\", \"sleep {}\"", marker()));
    let line = project.pushing("two", "realise it.gfx900 --verbose --deadline 15s");
    project
        .rdrv(&line)
        .exits(75)
        .compiled(&["device.c"])
        .says(&["except for its finished compiles"]);
    project.pull("three", "it.gfx900 --verbose --set finish=true").compiled(&[]);
}

#[test]
fn an_unsigned_or_damaged_compiler_cache_is_ignored_and_the_next_push_replaces_it() {
    for (fault, warning) in [
        (r#"sed -i 's/"signatures":.*/"signatures":[]}/' ../cache/saved/*"#, "unsigned"),
        ("for pack in ../cache/packs/*; do echo junk > $pack; done", "damaged"),
        ("rm ../cache/packs/*", "missing"),
    ] {
        let project = compiling_project!();
        let tree = project.push("one", "it.gfx900").tree();
        project.sh(fault);
        let run = project.push("two", "it.gfx900 --verbose --set finish=:").compiled(&ALL);
        assert_eq!(run.says(&["the compiles of it.gfx900", warning]).tree(), tree);
        project.pull("three", "it.gfx900 --verbose --set finish=#").compiled(&[]).warns(0);
    }
}

#[test]
fn a_damaged_entry_in_the_store_costs_only_its_compile() {
    let project = compiling_project!();
    let tree = project.realise("it.gfx900").tree();
    project.sh(r"for file in $(LC_ALL=C grep -rlaP '^\xcc\xac.\x00' store/blobs | head -n 1); do
        touch -r $file ../was; printf X | dd of=$file conv=notrunc status=none; touch -r ../was $file; done");
    let run = project
        .realise("it.gfx900 --set finish=:")
        .says(&["damaged in the store", "2 hits, 1 miss"]);
    assert_eq!(run.tree(), tree);
    project.rdrv("verify --repair").succeeds();
}

#[test]
fn private_compiles_are_pushed_only_once_a_public_build_hits_them() {
    for private in ["--set private=true", "--source it=../edit"] {
        let project = compiling_project!();
        project.sh("cp -r src ../edit; echo 'int secret;' | tee src/secret.c > ../edit/secret.c");
        project.push("one", &format!("it.gfx900 {private}"));
        assert!(!project.has("../cache/saved"));
        project
            .realise(&format!("it.gfx900 --store ../one --verbose --set finish=: {private}"))
            .compiled(&[]);

        project.sh("mv src/secret.c ..");
        project.push("one", "it.gfx900 --verbose").compiled(&[]);
        project.sh("mv ../secret.c src");
        project.pull("two", "it.gfx900 --verbose --set finish=#").compiled(&["secret.c"]);
    }
}

#[test]
fn another_project_or_a_bundle_reads_only_the_public_entries_and_writes_only_for_the_same_step() {
    for foreign in ["../other#it.ARCH --set finish=false", "it.ARCH --from ../other.rdrv"] {
        let project = compiling_project!();
        project.realise("it.gfx900");
        project.write("src/secret.c", "int secret;\n");
        project.realise("it.gfx900 --set private=true");
        project.write("src/new.c", "int new;\n");
        project.sh("mkdir ../other; cp -a derivations rootfs src extra ../other");
        project.rdrv("freeze it.gfx900 it.gfx1100 --set finish=false -o ../other.rdrv").succeeds();
        let fail = |arch| {
            project.rdrv(&format!("realise {} --verbose", foreign.replace("ARCH", arch))).exits(1)
        };
        fail("gfx900").compiled(&["new.c", "secret.c"]);
        fail("gfx900").compiled(&[]);
        fail("gfx1100").compiled(&["device.c", "new.c", "secret.c"]);
        project.realise("it.gfx900 --verbose --set finish=:").compiled(&["new.c"]);
    }
}

#[test]
fn a_shell_reads_the_compiler_cache_and_does_not_write_it() {
    let project = compiling_project!();
    project.realise("it.gfx900");
    project.edit("src/b.c", "8", "9");
    let run = project.rdrv("shell it.gfx900 --phase compile").succeeds();
    assert_eq!(run.stdout, "compiling b.c\n");
    project.realise("it.gfx900 --verbose").compiled(&["b.c"]);
}

#[test]
fn a_base_without_ccache_is_refused_before_anything_runs() {
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, compiler_cache = True, run = "echo started")}"#
    );
    let run = project
        .rdrv("realise it --verbose")
        .exits(1)
        .says(&["add the package `ccache` to its base"]);
    assert!(!run.stderr.contains("started"));
}

#[test]
fn thirty_nightlies_keep_the_cache_under_three_builds_and_push_only_new_compiles() {
    const FILES: usize = 20;
    let project = compiling_project!();
    // The objects are not kept, so all that grows is the compiler cache.
    project.edit_recipe("\"finish\", \"true\"", "\"finish\", \"rm /out/*\"");
    let write = |file: usize, night: usize| {
        let bytes = String::from_iter(
            noise(night * FILES + file, 30_000).iter().map(|it| format!("\\{it:o}")),
        );
        project.write(&format!("src/f{file}.c"), format!("char data[] = \"{bytes}\";\n"));
    };
    let size =
        |files: &str| project.sh(&format!("cat {files} | wc -c")).trim().parse::<usize>().unwrap();
    let in_store = || size(r"$(LC_ALL=C grep -rlaP '^\xcc\xac' ../store/blobs)");
    let in_cache = || size("../cache/packs/* ../cache/manifests/* ../cache/saved/*");
    (0..FILES).for_each(|file| write(file, 0));
    project.push("store", "it.gfx900");
    let (first_in_store, first_in_cache) = (in_store(), in_cache());
    assert!(first_in_cache > FILES * 30_000);

    for night in 1..=30 {
        // Some files change often, and others never.
        let often = usize::from(noise(night, 1)[0]) % (FILES / 2);
        [often, FILES / 2 + night % 7].into_iter().for_each(|file| write(file, night));
        project.push("store", "it.gfx900").says(&["21 hits, 2 misses"]);
        assert!(night > 1 || in_cache() < first_in_cache * 5 / 4);
    }
    project.rdrv("gc --store ../store").succeeds();
    project.gc("--max-age 30d").succeeds();
    assert!(in_store() < 3 * first_in_store && in_cache() < 3 * first_in_cache);
    project.realise("it.gfx900 --store ../store --verbose --set finish=:").compiled(&[]);
    project.pull("other", "it.gfx900 --verbose --set finish=:").compiled(&[]).warns(0);
}

#[test]
fn gc_keeps_the_compiler_caches_of_the_last_two_toolchains() {
    let project = compiling_project!();
    for toolchain in 1..=3 {
        project.write("extra/device.bc", toolchain.to_string());
        project.push("store", "it.gfx900");
        project.sh("for file in ../store/saved/* ../cache/saved/*; do touch -r $file -d '-1 minute' $file; done");
    }
    project.rdrv("gc --store ../store").succeeds();
    project.gc("--max-age 30d").succeeds();
    for (toolchain, compiled) in [(2, &[][..]), (1, &ALL)] {
        project.write("extra/device.bc", toolchain.to_string());
        project.realise("it.gfx900 --store ../store --verbose --set finish=:").compiled(compiled);
        project.pull("other", "it.gfx900 --verbose --set finish=:").compiled(compiled);
    }
}

/// Runs `test` for each way in which ccache takes the preprocessor's output: as a file, or through a pipe.
fn with_each_ccache(test: impl Fn(Cached)) {
    test(compiling_project!());
    require!("ccache/bin/ccache");
    let project = compiling_project!();
    project.install(&find_tool("ccache/bin/ccache").unwrap(), "/usr/bin/ccache");
    test(project);
}

#[test]
fn changes_that_preprocessed_output_hides_get_no_stale_hit() {
    with_each_ccache(|project| {
        project.edit_recipe("in *.c;", "in *.c *.S;");
        project.write("src/table.S", ".include \"table.inc\"\n");
        project.write("src/table.inc", ".long 1\n");
        project.sh("mkdir extra/bin; cp rootfs/usr/bin/as extra/bin");
        let line = ["it.gfx900", "--set", "flags=-g -B/in/extra/bin"];
        let run = |command: &[&str]| project.rdrv_with(&[command, &line].concat()).succeeds();
        run(&["realise"]);
        for change in [
            "sed -i 's/int b/int    b/' src/b.c",
            "sed -i s/1/2/ src/table.inc",
            "sed -i 's/^exec real-as/& -R/' extra/bin/as",
        ] {
            project.sh(change);
            assert!(!run(&["realise"]).stderr.contains(" 0 misses"), "{change}");
            run(&["verify", "--rebuild"]);
        }
        project.sh("touch src/unused");
        run(&["realise"]).says(&["4 hits, 0 misses"]);
    });
}

#[test]
fn only_a_comment_that_gcc_reads_costs_a_hit() {
    with_each_ccache(|project| {
        project.write(
            "src/b.c",
            "/* old */\nint b(int x) { switch (x) { case 1: x++;\n/* FALLTHRU */\ncase 2: x++; } return x; }\n",
        );
        let line = "realise it.gfx900 --verbose --set flags=-Werror=implicit-fallthrough";
        project.rdrv(line).succeeds().compiled(&ALL);
        project.edit("src/b.c", "old", "new");
        project.rdrv(line).succeeds().compiled(&[]);
        project.edit("src/b.c", "FALLTHRU", "no");
        project.rdrv(line).exits(1).says(&["may fall through"]);
    });
}
