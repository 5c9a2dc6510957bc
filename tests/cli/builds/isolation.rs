//! One key gives one tree, whatever the host is like and however the store shares files.

use crate::support::{Project, find_tool, project, require};

fn step(arguments: &str) -> String {
    format!(r#"targets = {{"it": derivation(name = "it", base = BASE, {arguments})}}"#)
}

#[test]
fn a_build_sees_no_hard_link() {
    for checkouts in ["default", "copy"] {
        let mut project = project!(&step(
            r#"src = local("data"), inputs = {"a": local("data"), "b": local("data")}, run = """
find /bin /src /in -type f -links +1 > /out/linked
stat -c %d:%i /src/* /in/a/* /in/b/* | sort | uniq -d > /out/shared
cp -a /in/a /in/b /out; echo more | tee -a /out/a/small /out/a/large; cmp /src/large /src/twin
""""#
        ));
        project.set_env("RDRV_CHECKOUTS", checkouts);
        let large = "large\n".repeat(10_000);
        project.write("data/small", "small\n");
        project.write("data/large", &large);
        project.write("data/twin", &large);
        project.realise("it");
        assert_eq!(project.sh("cat result/it/linked result/it/shared"), "");
        assert_eq!(
            project.sh("cat result/it/b/small result/it/b/large"),
            format!("small\n{large}")
        );
    }
}

#[test]
fn a_checkout_with_hard_links_is_recreated() {
    let project = project!(&step(
        r#"flags = {"V": setting("v", "1")}, run = "stat -c %h /bin/busybox > /out/n""#
    ));
    project.realise("it");
    project.sh("for file in store/checkouts/*/bin/busybox; do ln -f $(find store/blobs -size +500k) $file; done
        truncate -s 0 store/audits/*");
    project.rdrv("verify").succeeds();
    project.realise("it --set v=2");
    assert_eq!(project.read("result/it/n"), "1\n");
}

#[test]
fn only_the_most_recent_unused_large_checkouts_are_kept() {
    let mut project = project!(
        r#"
def step(n):
    return derivation(name = "it", base = BASE, inputs = {"large": select(local("large"), into = n)}, run = "true")
targets = {n: step(n) for n in ["a", "b", "c", "d"]}"#
    );
    project.set_env("RDRV_CHECKOUTS", "copy");
    // One blob of 1 MiB, under 256 names.
    project.sh(
        "mkdir large; truncate -s 1M large/0; for n in $(seq 255); do ln large/0 large/$n; done",
    );
    ["a", "b", "c", "d"].iter().for_each(|target| drop(project.realise(target)));
    assert_eq!(project.sh("ls store/checkouts/* | grep -x '[a-d]' | sort"), "b\nc\nd\n");
}

#[test]
fn the_acls_and_the_group_of_the_stores_folder_do_not_reach_a_build() {
    require!("setfacl");
    let project = project!(&step(
        r#"run = "mkdir /out/d; touch /out/d/f /tmp/f; stat -c '%a %g' /out/d /tmp/f > /out/seen""#
    ));
    project.sh("mkdir shared; setfacl -d -m u::rwx,g::rwx,o::-,u:4242:rwx shared; chgrp 4242 shared || true; chmod g+s shared");
    let tree = project.realise("it --store shared/store").tree();
    assert_eq!(project.read("result/it/seen"), "755 0\n644 0\n");
    assert_eq!(project.realise("it").tree(), tree);
}

#[test]
fn the_users_soft_limits_do_not_reach_a_build() {
    let project = project!(&step(r#"run = "cat /proc/self/limits > /out/limits""#));
    let tree = project.realise("it").tree();
    let lowered = "ulimit -Sn 200; ulimit -Ss 4000; ulimit -Sf 100000; ulimit -St 500";
    let run = project.script(&format!("{lowered}; rdrv realise it --json --store other"));
    assert_eq!(run.succeeds().tree(), tree);
}

#[test]
fn localhost_resolves_and_leaves_no_trace_in_a_capture() {
    for prepare in [
        "true",
        "mkdir etc; touch etc/hosts",
        "mkdir etc; seq 2000 | sed 's/.*/10.0.0.1 host& # localhost/' > etc/hosts",
        "mkdir -p usr/etc; ln -s usr/etc etc",
    ] {
        let project = project!(&step(r#"capture = "/", run = "hostname -i > /address""#));
        project.sh(&format!("cd rootfs; {prepare}"));
        project.realise("it");
        assert!(project.read("result/it/address").contains("127.0.0.1"), "{prepare}");
        assert_eq!(project.listing("result/it"), ["address"]);
    }
}

#[test]
fn a_leftover_pipe_is_left_out_and_named() {
    for (capture, folder) in [("None", "/out"), ("'/'", "")] {
        let project = project!(&step(&format!(
            r#"capture = {capture}, run = "mkfifo {folder}/pipe; touch {folder}/file""#
        )));
        project.realise("it").warns(1).says(&["`/pipe`"]);
        assert_eq!(project.listing("result/it"), ["file"]);
    }
}

#[test]
fn a_patched_file_is_newer_than_the_rest() {
    let project = project!(&step(
        r#"src = local("src"), patches = ["fix.patch"], run = "find . -type f -newer kept | sort > /out/newer; cp -a sub/* /out""#
    ));
    project.write("src/kept", "same\n");
    project.write("src/sub/edited", "line\n".repeat(2000));
    project.write("fix.patch", "--- a/sub/edited\n+++ b/sub/edited\n@@ -1,2 +1,2 @@\n-line\n+new\n line\n--- /dev/null\n+++ b/added\n@@ -0,0 +1 @@\n+new\n");
    project.realise("it");
    assert_eq!(project.read("result/it/newer"), "./added\n./sub/edited\n");
    assert_eq!(project.read("result/it/edited"), format!("new\n{}", "line\n".repeat(1999)));
}

#[test]
fn a_flag_that_linux_cannot_pass_is_named() {
    for flags in [
        r#"{"LONG": "x" * 131072}"#,
        r#"{"LONG": "x" * 130000} | {"F%d" % n: "x" * 100000 for n in range(30)}"#,
    ] {
        project!(&step(&format!(r#"flags = {flags}, run = "true""#)))
            .rdrv("realise it")
            .exits(2)
            .says(&["`LONG`", "main.star:2"]);
    }
    project!(&step(r#"flags = {"LONG": "x" * 131066}, run = "true""#)).realise("it");
}

#[test]
fn fresh_discards_the_kept_build_folders_of_an_edited_source() {
    let project = project!(&step(r#"src = local("src"), run = "cp * /tmp; cp /tmp/* /out""#));
    project.sh("mkdir src ../edit; touch src/a ../edit/a ../edit/b");
    project.realise("it --source it=../edit");
    project.sh("rm ../edit/b");
    project.realise("it --source it=../edit");
    assert_eq!(project.listing("result/it"), ["a", "b"]);
    for line in ["it --source it=../edit --fresh", "it --source it=../edit"] {
        project.realise(line);
        assert_eq!(project.listing("result/it"), ["a"]);
    }
}

/// Returns the command that prints the version of `/app/module.py`.
fn install_python(project: &Project) -> String {
    let python = find_tool("/usr/bin/python3").unwrap().canonicalize().unwrap();
    project.install(&python, python.to_str().unwrap());
    let library = format!("/usr/lib/{}", python.file_name().unwrap().display());
    project.sh(&format!(
        "cp --parents {library}/os.py {library}/encodings/*.py rootfs; mkdir rootfs{library}/lib-dynload"
    ));
    format!("cd /app; {} -S -c 'import module; print(module.VERSION)'", python.display())
}

#[test]
fn stale_bytecode_is_never_run() {
    require!("/usr/bin/python3");
    let project = project!(
        r#"
def change(base, run):
    return stack(base, derivation(name = "change", base = base, inputs = {"new": local("new")}, capture = "/", run = run))

def version(base):
    return derivation(name = "version", base = base, run = setting("show") + " > /out/version")

imported = change(BASE, setting("show"))
shipped = stack(BASE, local("compiled"))
targets = {
    "edited": version(change(imported, "sed -i s/1/2/ /app/module.py")),
    "at_once": version(change(BASE, setting("show") + "; sed -i s/1/2/ module.py")),
    "stacked": version(stack(imported, local("new"))),
    "shipped_and_copied": version(change(shipped, "cp -p /in/new/app/module.py /app")),
    "shipped_and_stacked": version(stack(shipped, local("new"))),
}"#
    );
    let show = format!("show={}", install_python(&project));
    project.write("rootfs/app/module.py", "VERSION = 1\n");
    project.write("new/app/module.py", "VERSION = 2\n");
    project.sh(
        "mkdir compiled; cp -r rootfs/app compiled; cd compiled/app; touch -d @315532800 module.py
        /usr/bin/python3 -m compileall -q --invalidation-mode timestamp module.py",
    );
    for target in ["edited", "at_once", "stacked", "shipped_and_copied", "shipped_and_stacked"] {
        project.rdrv_with(&["realise", target, "--set", &show]).succeeds();
        assert_eq!(project.read(&format!("result/{target}/version")), "2\n", "{target}");
    }
}
