//! `rdrv check`, and what a check does to `rdrv push`.

use crate::support::cache::Cached;
use crate::support::servers::Daemon;
use crate::support::{Run, project, require};

const RECIPE: &str = r#"
def test(name, tree, arch, run, **more):
    return derivation(name = name, base = [BASE, tree], arch = arch, run = run, **more)

def app(arch):
    if arch == "gfx906":
        fail("not for this arch")
    it = derivation(name = "app", base = BASE, arch = arch, flags = {"WORD": "right"}, run = "echo $WORD $ARCH > /out/app")
    return checked(it, [
        test("unit", it, arch, "grep '%s' /app" % setting("expected", "right")),
        test("on-gpu", it, arch, "test -e /sys/kernel", gpu = True),
    ])

targets = {
    "app": app,
    "image": lambda arch: image(name = "image", arch = arch, layers = [app(arch)], tags = [arch]),
    "changed": lambda arch: override(app(arch), "app", flags = {"WORD": setting("word", "right")}),
    "plain": BASE,
    "served": image(name = "served", user = "5", layers = [derivation(name = "slow", base = BASE, run = "false")]),
}
"#;

impl Run {
    fn verdicts(&self) -> Vec<String> {
        self.stdout
            .lines()
            .map(|line| {
                Vec::from_iter(line.split([' ', ',']).filter(|it| !it.is_empty()).take(3)).join(" ")
            })
            .collect()
    }
}

#[test]
fn checks_run_once_fail_the_command_and_are_no_part_of_realise() {
    let project = project!(RECIPE);
    project.realise("app.gfx900 --set expected=wrong").built(&["app.gfx900"]);
    let check = |line: &str| project.rdrv(&format!("check {line}"));
    assert_eq!(
        check("image.gfx900").succeeds().verdicts(),
        ["passed unit.gfx900", "skipped on-gpu.gfx900 since"]
    );
    assert_eq!(check("app.gfx900").succeeds().verdicts()[0], "passed unit.gfx900 (cached)");
    let failed = check("app.gfx900 app.gfx942 --set expected=gfx942").exits(1);
    assert_eq!(failed.verdicts()[..2], ["failed unit.gfx900", "passed unit.gfx942"]);
    failed.says(&["rdrv log app.gfx900 --step unit.gfx900"]);
    project
        .rdrv("log app.gfx942 --step unit --set expected=gfx942")
        .succeeds()
        .says(&["right gfx942"]);
    check("changed.gfx900 --set word=wrong").exits(1).says(&["failed   unit.gfx900"]);
    check("plain served").succeeds().says(&["there are no checks"]);

    let all = check("--set arches=gfx900,gfx906,gfx942 --json").succeeds().json();
    assert_eq!(all["checks"].as_array().unwrap().len(), 4);
    check("--set arches=gfx900,gfx906")
        .succeeds()
        .says(&["`app.gfx906` is not checked", "not for this arch"]);
    check("app.gfx906").exits(2).says(&["not for this arch"]);
    project.edit_recipe("fail(", "local(");
    check("--set arches=gfx900,gfx906").exits(2).says(&["cannot find"]);
}

#[test]
fn a_check_that_needs_a_gpu_runs_where_there_is_one_and_then_counts_everywhere() {
    let mut project = Cached::new(project!(RECIPE));
    project.write("../nodes/1/properties", "simd_count 8\ngfx_target_version 90000\n");
    let nodes = project.outside.join("nodes").display().to_string();
    project.set_env("RDRV_KFD_TOPOLOGY", nodes);
    let run = project.rdrv(&project.pushing("one", "check app.gfx900 app.gfx942")).succeeds();
    run.says(&["passed   on-gpu.gfx900\n", "skipped  on-gpu.gfx942"]);
    project.sh("rm -r ../nodes");
    project
        .rdrv(&project.reading("two", "check app.gfx900"))
        .succeeds()
        .says(&["passed   on-gpu.gfx900 (cached)"]);
    project
        .rdrv("shell app.gfx900 --step on-gpu -- true")
        .exits(1)
        .says(&["needs a GPU of the arch gfx900"]);
    project.rdrv("shell app.gfx900 --step unit -- test -e /sys/kernel").exits(1);
}

#[test]
fn a_failed_check_keeps_its_own_image_from_being_pushed() {
    require!("docker-registry", "htpasswd");
    let project = project!(RECIPE);
    let registry = Daemon::registry(&project, false);
    let repository = format!("127.0.0.1:{}/it", registry.port);
    let line = format!(
        "push image.all {repository} --set arches=gfx900,gfx942 --set expected=gfx942 --keep-going"
    );
    project.rdrv(&line).exits(1).says(&[
        "`image.gfx900` is not pushed, since its check `unit.gfx900`",
        "skipping the check",
    ]);
    let tags = project.sh(&format!(
        "find '{}' -path '*/tags/gfx*' -prune -printf '%f\\n'",
        registry.folder.display()
    ));
    assert_eq!(tags, "gfx942\n");
}

#[test]
fn a_check_for_setuid_programs_must_read_the_layers() {
    let project = project!(
        r#"
su = derivation(name = "su", base = BASE, run = "touch /out/su; chmod %s /out/su" % setting("mode", "755"))
it = image(name = "it", layers = [su])
blind = derivation(name = "blind", base = [BASE, it], run = 'test -z "$(find / -xdev -perm /6000)"')
listed = derivation(name = "listed", base = BASE, inputs = {"it": it}, run = """
    for blob in /in/it/blobs/sha256/*; do tar tvzf $blob 2> /dev/null || true; done > /tmp/listing
    grep ' su$' /tmp/listing; ! grep '^-..s' /tmp/listing
""")
targets = {
    "checked": lambda: checked(it, blind),
    "gated": lambda: image(name = "gated", base = it, checks = [blind]),
    "listed": lambda: checked(it, listed),
}"#
    );
    for target in ["checked", "gated"] {
        let run = project.rdrv(&format!("check {target}")).exits(2);
        run.says(&["`find -perm /6000` in the check `blind`", "tar tvf"]);
    }
    project.rdrv("check listed").succeeds();
    project.rdrv("check listed --set mode=4755").exits(1);
}

#[test]
fn a_check_fails_if_a_search_in_a_file_of_its_own_has_missed_a_setuid_program() {
    let project = project!(
        r#"
su = derivation(name = "su", base = BASE, run = "mkdir /out/opt; touch /out/opt/su; chmod %s /out/opt/su" % setting("mode", "755"))
it = image(name = "it", layers = [su])
blind = derivation(name = "blind", base = [BASE, it], run = "sh /script")
targets = {"checked": checked(it, blind), "gated": image(name = "gated", base = it, checks = [blind])}"#
    );
    project.write("rootfs/script", r#"test -z "$(/bin/find /opt -perm /6000)""#);
    assert_eq!(project.rdrv("check checked").succeeds().stdout, "passed   blind\n");
    let run = project.rdrv("check checked --set mode=4755").exits(1).says(&["`/opt/su`"]);
    assert_eq!(run.stdout, "failed   blind\n");
    project.rdrv("realise gated --set mode=4755").exits(1).says(&["`/opt/su`"]);
}
