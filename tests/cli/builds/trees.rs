//! Captures, stacks and selections, made by real builds.

use crate::support::project;

#[test]
fn a_capture_holds_changes_and_deletions() {
    let project = project!(
        r#"
changes = derivation(name = "changes", base = BASE, capture = "/", run = """
    cd /data; rm gone; rm -r folder; mkdir folder; echo new > folder/new; echo more >> edited
    touch touched; chmod +x mode; rm -r to_file; echo file > to_file; mv moved there
    echo scratch | tee /tmp/scratch /src/scratch
""")
look = derivation(name = "look", base = [BASE, changes], run = "cp -a /data /out")
targets = {"changes": changes, "look": look}
"#
    );
    for file in
        ["gone", "folder/old", "edited", "touched", "mode", "to_file/inner", "moved/file", "same"]
    {
        project.write(&format!("rootfs/data/{file}"), "old\n");
    }
    project.realise("changes look");
    let changed = ["edited", "folder", "folder/new", "mode", "there", "there/file", "to_file"];
    assert_eq!(project.listing("result/changes")[1..], changed.map(|path| format!("data/{path}")));
    let all = [
        "edited",
        "folder",
        "folder/new",
        "mode",
        "same",
        "there",
        "there/file",
        "to_file",
        "touched",
    ];
    assert_eq!(project.listing("result/look/data"), all);
    assert_eq!(project.read("result/look/data/edited"), "old\nmore\n");
}

#[test]
fn a_capture_of_one_folder_follows_the_bases_links() {
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, capture = "/opt/rocm", run = "touch /opt/rocm/new /opt/other /elsewhere")}"#
    );
    project.sh("mkdir -p rootfs/opt/rocm-7; ln -s /opt/rocm-7 rootfs/opt/rocm");
    project.realise("it");
    assert_eq!(project.listing("result/it"), ["opt", "opt/rocm-7", "opt/rocm-7/new"]);
}

#[test]
fn captures_that_disagree_do_not_stack_however_they_are_nested() {
    let project = project!(
        r#"
def install(name, base):
    return derivation(name = name, base = base, capture = "/", run = "echo {} >> /status".format(name))

a = install("a", BASE)
b = install("b", BASE)
targets = {
    "flat": stack(BASE, a, b),
    "nested": stack(stack([BASE, a]), b),
    "image": image(name = "image", layers = [BASE, a, b]),
    "chain": stack(BASE, a, install("c", [BASE, a])),
}
"#
    );
    for target in ["flat", "nested", "image"] {
        project.rdrv(&format!("realise {target}")).exits(1).says(&[
            "trees 2 and 3",
            "disagree on `/status`",
            "hint:",
        ]);
    }
    project.realise("chain");
    assert_eq!(project.read("result/chain/status"), "a\nc\n");
}

#[test]
fn an_outputs_folder_may_not_hide_the_bases_link() {
    let project = project!(
        r#"
library = derivation(name = "library", base = BASE, run = "mkdir /out/lib; touch /out/lib/libfoo.so")
targets = {
    "hiding": derivation(name = "hiding", base = [BASE, library], run = "true"),
    "moved": derivation(name = "moved", base = [BASE, select(library, into = "usr")], run = "ls /lib/ > /out/seen"),
}
"#
    );
    project.sh("mkdir -p rootfs/usr/lib; touch rootfs/usr/lib/libc.so; ln -s usr/lib rootfs/lib");
    project
        .rdrv("realise hiding")
        .exits(1)
        .says(&["lays the folder `/lib` over a symlink to `usr/lib`"]);
    project.realise("moved");
    assert_eq!(project.read("result/moved/seen"), "libc.so\nlibfoo.so\n");
}

#[test]
fn equal_files_in_one_tree_are_different_inodes() {
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, inputs = {"i": local("i")}, run = "stat -c %i /in/i/* | sort -u | wc -l > /out/n")}"#
    );
    project.sh("mkdir i; echo same | tee i/a.h i/b.h; touch i/c i/d");
    project.realise("it");
    assert_eq!(project.read("result/it/n").trim(), "4");
}

#[test]
fn file_names_need_not_be_utf_8() {
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, src = local("odd"), run = "cp -a . /out")}"#
    );
    project
        .sh(r#"mkdir odd; cd odd; echo 1 > "$(printf 'a\377\nb')"; ln -s "$(printf '\376')" ' -'"#);
    project.realise("it");
    project.sh("diff -r --no-dereference odd result/it/");
}

#[test]
fn phases_run_in_order_in_one_folder() {
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, run = {"z": "echo z > log; cd /", "a": "echo a >> log; cp log /out"})}"#
    );
    project.realise("it");
    assert_eq!(project.read("result/it/log"), "z\na\n");
}

#[test]
fn a_capture_of_one_folder_follows_a_link_that_the_step_makes() {
    let script = "mkdir -p /opt/rocm-7; ln -s rocm-7 /opt/rocm; touch /opt/rocm/new /opt/other; mkfifo /pipe";
    let project = project!(&format!(
        r#"targets = {{"it": derivation(name = "it", base = BASE, capture = "/opt/rocm", run = "{script}")}}"#
    ));
    project.realise("it");
    assert_eq!(project.listing("result/it"), ["opt", "opt/rocm", "opt/rocm-7", "opt/rocm-7/new"]);
}

#[test]
fn one_capture_cannot_undo_the_mode_that_another_gave_a_folder() {
    let project = project!(
        r#"targets = {"it": stack([BASE] + [derivation(name = "a", base = BASE, capture = "/", run = it) for it in ["chmod 1777 /bin", "touch /bin/x"]])}"#
    );
    project.rdrv("realise it").exits(1).says(&["disagree on `/bin`"]);
}
