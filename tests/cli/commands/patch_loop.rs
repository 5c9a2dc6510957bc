//! Working on a component: checkouts, edited sources, saved patches, phases and wheels.

use crate::support::cache::Cached;
use crate::support::git::Forge;
use crate::support::{LOCK, Project, project, require};

/// `build` stands in for Make: it "compiles" each file that is newer than its object, and says so.
const RECIPE: &str = r#"
BUILD = """
mkdir -p /tmp/build
for file in $(find . -name '*.c' | sort); do
    object=/tmp/build/$(basename $file).o
    if [ ! -e $object ] || [ $(stat -c %Y $file) -gt $(stat -c %Y $object) ]; then
        echo compiling $file; ! grep -q broken $file || exit 3; cp -p $file $object
    fi
done
"""
INSTALL = "for file in $(find . -name '*.c'); do cat /tmp/build/$(basename $file).o > /out/$(basename $file); done"
SOURCE = git("https://git.invalid/lib")
PATCHES = ["patches/lib/1/*.patch"]

lib = derivation(name = "lib", base = BASE, src = SOURCE, patches = PATCHES, flags = {"V": setting("v", "1")},
    run = {"configure": "echo yes > /tmp/configured", "build": BUILD, "install": INSTALL})
targets = {"lib": lib, "app": derivation(name = "app", base = BASE, inputs = {"lib": lib}, run = "cat /in/lib/* > /out/app")}
"#;

fn with_upstream() -> (Project, Forge) {
    let project = Project::with_busybox(RECIPE);
    let forge = Forge::for_project(&project);
    forge.commit(
        "lib",
        "mkdir vendor; echo a > a.c; echo b > b.c; echo v > vendor/v.c; printf 'dos\\r\\n' > notes.txt
        git add .; echo '*.c' > .gitignore; ln -s a.c link",
    );
    (project, forge)
}

/// Runs a script in the checkout, where `commit SUBJECT` commits all that has changed.
fn edit(project: &Project, script: &str) -> String {
    project.sh(&format!(
        "cd checkouts/lib; git config user.name Tests; git config user.email tests@example.org
        commit() {{ git add -Af; git commit -qm \"$@\"; }}
        {script}"
    ))
}

fn compiled(project: &Project, flags: &str) -> Vec<String> {
    let log = project.rdrv(&format!("log lib {flags}")).succeeds().stdout;
    log.lines().filter_map(|line| line.strip_prefix("compiling ./")).map(str::to_owned).collect()
}

#[test]
fn an_edit_in_a_checkout_is_built_and_saved_as_a_patch() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    project.write(
        "patches/lib/1/0001-plain.patch",
        "--- a/b.c\r\n+++ b/b.c\r\n@@ -1 +1 @@\r\n-b\r\n+b patched\r\n",
    );
    let (before, patch) =
        (project.realise("lib").tree(), project.read("patches/lib/1/0001-plain.patch"));
    let lock = project.read(LOCK);

    project.rdrv("checkout app").succeeds().says(&["--source lib=checkouts/lib"]);
    let log =
        edit(&project, "git status --porcelain; git log --format=%s; git remote get-url origin");
    assert!(log.starts_with("0001-plain\nhttps://git.invalid/lib at "), "{log}");
    assert_eq!(project.read("checkouts/lib/notes.txt"), "dos\r\n");
    project.rdrv("checkout lib").exits(2).says(&["exists already"]);
    project.rdrv("save-patches checkouts/lib").succeeds().says(&["up to date"]);

    let source = "--source lib=checkouts/lib";
    assert_eq!(project.realise(&format!("lib {source}")).built(&["lib"]).tree(), before);
    assert_eq!(compiled(&project, source), ["a.c", "b.c", "vendor/v.c"]);
    project.realise(&format!("lib {source}")).built(&[]);

    edit(&project, "sleep 1.1; echo broken > a.c");
    project.rdrv(&format!("realise lib {source}")).exits(1).says(&["--fresh", "--stopped"]);
    edit(&project, "echo a mended > a.c; echo new > new.c; rm vendor/v.c");
    let edited = project.realise(&format!("lib {source}")).tree();
    assert_eq!(compiled(&project, source), ["a.c", "new.c"]);
    assert_eq!(project.listing("result/lib"), ["a.c", "b.c", "new.c"]);
    assert_eq!(project.read(LOCK), lock);

    project.rdrv("save-patches checkouts/lib").succeeds().says(&["not committed"]);
    edit(&project, "commit 'Mend a: for good' -m 'It was broken.'");
    let saved = project.rdrv("save-patches checkouts/lib --json").succeeds().json();
    assert_eq!(saved["written"], serde_json::json!(["patches/lib/1/0002-Mend-a-for-good.patch"]));
    assert_eq!(project.read("patches/lib/1/0001-plain.patch"), patch);
    assert_eq!(project.realise("lib --store ../empty").tree(), edited);

    project.rdrv("checkout lib --dir again").succeeds();
    let show = "git log -1 --format='%an <%ae> %ad %B %T'";
    assert_eq!(project.sh(&format!("cd again/lib; {show}")), edit(&project, show));
}

#[test]
fn changed_flags_or_fresh_rebuild_an_edited_source_from_scratch() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    project.rdrv("checkout lib").succeeds();
    for (number, flags, count) in [(1, "", 3), (2, "--fresh", 3), (3, "", 0), (4, "--set v=2", 3)] {
        edit(&project, &format!("echo {number} > notes.txt"));
        let flags = format!("--source lib=checkouts/lib {flags}");
        project.realise(&format!("lib {}", flags.trim())).built(&["lib"]);
        assert_eq!(compiled(&project, flags.trim()).len(), count, "{flags}");
    }
}

#[test]
fn nothing_that_depends_on_an_edited_source_leaves_the_machine() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    let project = Cached::new(project);
    project.rdrv("checkout lib").succeeds();
    edit(&project, "echo secret > a.c");
    let run = project.push("own", "app --source lib=checkouts/lib").built(&["app", "lib"]);
    assert!(["app", "lib", "host:lib"].iter().all(|step| !project.record_of(&run, step).exists()));
    let run = project.push("own", "app").built(&["app", "lib"]);
    assert!(project.record_of(&run, "app").exists());

    for command in ["push app 127.0.0.1:1/x", "freeze app -o bundle", "update"] {
        let line = format!("{command} --source lib=checkouts/lib");
        project.rdrv(&line).exits(2).says(&["does not take `--source`"]);
    }
    project.rdrv("realise app --source lbi=checkouts/lib").exits(2).says(&["did you mean `lib`?"]);
    project.rdrv("realise app --source lib=nowhere").exits(2).says(&["no folder `nowhere`"]);
}

#[test]
fn patches_go_before_and_after_a_transformation_and_into_a_submodule() {
    require!("busybox", "git");
    let (project, forge) = with_upstream();
    let commit = forge.commit("module", "echo cuda in module > m.c");
    forge.commit(
        "lib",
        &format!(
            "mkdir module; git update-index --add --cacheinfo 160000,{commit},module
            printf '[submodule \"m\"]\\npath = module\\nurl = ../module\\n' > .gitmodules"
        ),
    );
    project.write("derivations/helpers.star", include_str!("../../../derivations/helpers.star"));
    project.edit_recipe(
        "PATCHES =",
        r#"load("helpers.star", "transformed")
SOURCE = transformed("hipified", BASE, SOURCE, "sed -i s/cuda/hip/ a.c module/m.c",
    patches = {".": ["patches/base/*.patch"], "module": ["patches/module/*.patch"]})
PATCHES ="#,
    );
    project.rdrv("checkout lib").succeeds();
    assert_eq!(project.sh("ls checkouts"), "lib\n");
    edit(
        &project,
        "git checkout -q HEAD~; echo cuda before > a.c; commit Before; echo more cuda > module/n.c; commit Inside
        git cherry-pick work; echo after >> module/m.c; commit After",
    );
    project.rdrv("save-patches checkouts/lib").succeeds();
    assert_eq!(
        project.sh("grep -r '^+++' patches | sort"),
        "patches/base/0001-Before.patch:+++ b/a.c\npatches/lib/1/0001-After.patch:+++ b/module/m.c\n\
         patches/module/0001-Inside.patch:+++ b/n.c\n"
    );
    project.realise("lib");
    assert_eq!(
        project.sh("cd result/lib; cat a.c m.c n.c"),
        "hip before\nhip in module\nafter\nmore cuda\n"
    );
    project.rdrv("freeze lib -o bundle").succeeds();
    assert_eq!(
        project.realise("--from bundle --store ../empty").tree(),
        project.realise("lib").tree()
    );

    edit(
        &project,
        "git reset -q --hard HEAD~2; echo x > b.c; echo x > module/x; commit Both; git cherry-pick work",
    );
    project
        .rdrv("save-patches checkouts/lib")
        .exits(2)
        .says(&["`Both`", "in and outside `module`"]);
    edit(&project, "git reset -q --hard HEAD~2");
    project
        .rdrv("save-patches checkouts/lib")
        .exits(2)
        .says(&["lacks the commit with the source of `lib`"]);
}

#[test]
fn saving_follows_a_rewritten_history_and_loses_no_edit_to_a_patch() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    let save = || project.rdrv("save-patches checkouts/lib");
    project.rdrv("checkout lib").succeeds();
    edit(&project, "echo 1 > a.c; commit One; echo 2 > b.c; commit Two; git tag two");
    save().succeeds();
    edit(&project, "git reset -q --hard HEAD~2; git cherry-pick two; echo 3 > a.c; commit One");
    save().succeeds().says(&["removed patches/lib/1/0001-One.patch"]);
    assert_eq!(project.listing("patches/lib/1"), ["0001-Two.patch", "0002-One.patch"]);

    project.edit("patches/lib/1/0002-One.patch", "+3", "+4");
    edit(&project, "git reset -q --hard HEAD~");
    save().exits(2).says(&["0002-One.patch", "would lose"]);
    assert!(project.read("patches/lib/1/0002-One.patch").contains("+4"));
    project.rdrv("save-patches rootfs").exits(2).says(&["not a folder that `rdrv checkout` wrote"]);
}

#[test]
fn a_recipe_that_lists_its_patches_is_told_of_the_new_one() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    project.edit_recipe("1/*.patch", "1/fix.patch");
    project.write("patches/lib/1/fix.patch", "--- a/b.c\n+++ b/b.c\n@@ -1 +1 @@\n-b\n+c\n");
    project.rdrv("checkout lib").succeeds();
    edit(&project, "echo 1 > a.c; commit New");
    let needed = r#"patches = ["patches/lib/1/fix.patch","patches/lib/1/0001-New.patch"]"#;
    project.rdrv("save-patches checkouts/lib").succeeds().says(&[needed]);
}

#[test]
fn a_source_with_any_modes_is_checked_out_with_gits_two() {
    require!("git");
    let project = project!(
        r#"
made = derivation(name = "made", base = BASE, run = "cd /out; echo a > a; echo b > b; echo c > c; chmod 664 a; chmod 750 b; chmod 444 c")
targets = {"lib": derivation(name = "lib", base = BASE, src = made, patches = ["patches/*.patch"], run = "stat -c %a a b c > /out/modes; cat c >> /out/modes")}"#
    );
    project.rdrv("checkout lib").succeeds();
    assert_eq!(edit(&project, "stat -c %a a b c; git status --short"), "644\n755\n644\n");
    edit(&project, "echo edited > c; commit Edit");
    project.rdrv("save-patches checkouts/lib").succeeds();
    project.realise("lib");
    assert_eq!(project.sh("cat result/lib/modes"), "664\n750\n444\nedited\n");
}

/// Every kind of change that a patch can hold.
const ODD_CHANGES: &str = r#"
    seq 100 > long; seq 200 300 > 'with space'; printf 'a\0b' > binary; printf 'c\0d' > kept.bin; printf 'e\0f' > run.bin
    seq 5000 | tr '\n' '\0' > big.bin; mkdir folder; echo f > folder/f; touch empty; echo x > 'qu"oté'; commit 'Add files'
    mv long longer; echo 101 >> longer; chmod +x longer; mv kept.bin moved.bin; chmod +x run.bin b.c; commit 'Rename, and change modes'
    printf 'a\0c' > binary; echo x >> big.bin; echo more >> 'with space'; printf 'no end' > a.c; printf 'dos 2\r\n' >> notes.txt
    commit '[tag] Edit, Zoë' -m 'As in:' -m '--- a/b.c
+++ b/b.c
@@ -1 +1 @@
-b
+quoted'
    rm link b.c; echo file > link; ln -s a.c b.c; rm -r folder; echo file > folder; commit 'Change types'
    rm folder empty binary; mkdir folder; echo g > folder/g; mv 'with space' 'other space'; mv 'qu"oté' 'é "2'
    ln -sf notes.txt b.c; chmod +x big.bin; echo y >> big.bin; touch 'new empty'; commit 'Delete and swap'
"#;

#[test]
fn saved_patches_give_the_same_commits_through_git_am_and_through_rdrv() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    project.rdrv("checkout lib").succeeds();
    edit(&project, &format!("git config user.name 'Zoë O., Jr'; git tag upstream; {ODD_CHANGES}"));
    project.rdrv("save-patches checkouts/lib").succeeds();
    assert_eq!(project.listing("patches/lib/1").len(), 5);
    assert!(project.sh("cat patches/lib/1/0002*").contains("rename from kept.bin\n"));

    let log = "git log -5 --format='%T %an <%ae> %ad %s'";
    let expected = edit(&project, log);
    project.rdrv("checkout lib --dir again").succeeds();
    let again =
        format!("cd again/lib; git fsck --strict >&2; git diff-files; git status -s; {log}");
    assert_eq!(project.sh(&again), expected);
    let am = "git checkout -q upstream; git am -q --keep-cr --keep-non-patch ../../patches/lib/1/*";
    assert_eq!(edit(&project, &format!("{am}; {log}")), expected);
}

#[test]
fn the_users_git_configuration_changes_no_commit_and_no_patch() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    project.write("patches/lib/1/0001-b.patch", "--- a/b.c\n+++ b/b.c\n@@ -1 +1 @@\n-b\n+c\n");
    project.write("../user/.config/git/attributes", "* -diff text eol=crlf\n");
    project.write(
        "../user/.gitconfig",
        "[core]\nautocrlf = true\nabbrev = 20\nsymlinks = false\n[diff]\nnoprefix = true\ncontext = 0\nrenames = false\n\
         [init]\ndefaultBranch = other\ndefaultObjectFormat = sha256\ndefaultRefFormat = reftable\n",
    );
    let configured = |command: &str| {
        let home = "HOME=${PWD%/*}/user XDG_CONFIG_HOME=${PWD%/*}/user/.config";
        project.script(&format!("export {home}; rdrv {command}")).succeeds()
    };
    let save = |folder: &str, run: &dyn Fn(&str)| {
        let before = project.sh(&format!(
            "cd {folder}; git symbolic-ref HEAD; git rev-parse HEAD; readlink link; cat a.c
            mv vendor/v.c w.c; echo 2 >> a.c; git add -Af
            git -c user.name=T -c user.email=t@example.org commit -qm Edit --date 2020-01-01T00:00Z"
        ));
        run(&format!("save-patches {folder}"));
        before + &project.sh("cat patches/lib/1/0002-Edit.patch; rm patches/lib/1/0002-Edit.patch")
    };
    project.rdrv("checkout lib --dir plain").succeeds();
    configured("checkout lib --dir configured");
    let expected = save("plain/lib", &|command| _ = project.rdrv(command).succeeds());
    assert_eq!(save("configured/lib", &|command| _ = configured(command)), expected);
}

#[test]
fn saving_reads_a_split_index_and_refuses_an_unknown_repository_format() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    let save = || project.rdrv("save-patches checkouts/lib --json");
    project.rdrv("checkout lib").succeeds();
    edit(
        &project,
        "mkdir empty; echo 1 > a.c; commit One; git update-index --split-index; git gc -q",
    );
    let saved = save().succeeds().json();
    assert_eq!(saved["written"], serde_json::json!(["patches/lib/1/0001-One.patch"]));
    assert_eq!(saved["ignored"], serde_json::json!([]));
    assert_eq!(saved["has_uncommitted_changes"], false);
    edit(&project, "echo 2 > a.c");
    assert_eq!(save().succeeds().json()["has_uncommitted_changes"], true);

    edit(
        &project,
        "git reset -q --hard HEAD~; git config extensions.future true; git config core.repositoryFormatVersion 1",
    );
    project.rdrv("save-patches checkouts/lib").exits(1).says(&["extensions.future"]);
    assert!(project.has("patches/lib/1/0001-One.patch"));
}

const PHASES: &str = r#"
targets = {"it": derivation(name = "it", base = BASE, src = local("rootfs/bin/busybox"), run = {
    "one": "echo one | tee /root-file /tmp/file file /out/file",
    "two": "echo two; " + setting("two", "true"),
    "three": "echo three",
})}
"#;
const SHOW: &str = "-- cat /root-file /tmp/file /src/file /out/file";

#[test]
fn a_shell_enters_a_step_where_it_failed_and_runs_one_phase() {
    let mut project = project!(PHASES);
    project.drop_privileges();
    project.edit_recipe("\"true\"", "\"test -e /tmp/cure\"");
    project.rdrv("shell it --stopped").exits(2).says(&["no kept build directory", "--until"]);
    project.rdrv("realise it").exits(1).says(&["or where it failed: rdrv shell it --stopped"]);
    assert_eq!(
        project.rdrv(&format!("shell it --stopped {SHOW}")).succeeds().stdout,
        "one\n".repeat(4)
    );
    project.rdrv(&format!("shell it {SHOW}")).exits(1);

    assert_eq!(project.rdrv("shell it --phase two").exits(1).stdout, "two\n");
    project.rdrv("shell it --stopped -- touch /tmp/cure").succeeds();
    project.rdrv("shell it --phase two").succeeds();
    let greeting = project.rdrv("shell it --stopped").succeeds().stderr;
    assert!(
        greeting.contains("/in/.run/three") && !greeting.contains("/in/.run/two"),
        "{greeting}"
    );
    assert_eq!(project.rdrv("shell it --phase two --fresh").exits(1).stdout, "one\ntwo\n");

    // What was done by hand reaches no build.
    project.rdrv("realise it").exits(1);
    project.rdrv("gc").succeeds();
    project.rdrv("shell it --stopped").exits(2);
}

#[test]
fn until_stops_after_a_phase_and_makes_no_output() {
    let project = project!(PHASES);
    assert_eq!(project.realise("it --until two").steps("suspended"), ["it"]);
    assert_eq!(project.rdrv("log it").succeeds().stdout, "one\ntwo\n");
    assert!(!project.has("result/it"));
    project.rdrv(&format!("shell it --stopped {SHOW}")).succeeds();
    project.rdrv("shell it --stopped --set two=:").exits(2);
    project.rdrv("realise it --until tow").exits(2).says(&["did you mean `two`?"]);
    project.rdrv("realise it --until two --set two=false").exits(1).says(&["its phase `two`"]);
    project.realise("it").built(&["it"]);
    assert!(project.listing("store/workshops").is_empty());
}

#[test]
fn wheels_are_collected_and_never_mixed_up() {
    let project = project!(
        r#"
def wheels(arch):
    return derivation(name = "wheels", base = BASE, arch = arch,
        run = "mkdir /out/dist; echo $ARCH > /out/dist/a-1-py3-none-any.whl; touch /out/b-1-py3-none-any.whl /out/other")
targets = {"wheels": wheels, "none": BASE}
"#
    );
    project.write("derivations/tracks/default.toml", "arches = ['gfx900', 'gfx942']");
    project.rdrv("export wheels.gfx900 --output-dir new/dist").succeeds();
    assert_eq!(project.listing("new/dist"), ["a-1-py3-none-any.whl", "b-1-py3-none-any.whl"]);
    project
        .rdrv("export wheels.all --output-dir new/dist")
        .exits(2)
        .says(&["two different wheels"]);
    assert_eq!(project.read("new/dist/a-1-py3-none-any.whl"), "gfx900\n");
    project.rdrv("export none --output-dir new/dist").exits(2).says(&["holds no wheel"]);
}

#[test]
fn a_folder_of_the_host_is_hashed_by_content_and_stays_out_of_caches() {
    let project = Cached::new(project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, inputs = {"sdk": host_folder(setting("home"))}, run = "cp /in/sdk/v /out", public = True)}"#
    ));
    project.sh("mkdir ../sdk; echo 1 > ../sdk/v; cp -r ../sdk ../copy");
    let line = |folder: &str| format!("it --set home={}/{folder}", project.outside.display());
    let run = project.push("own", &line("sdk")).built(&["it"]);
    assert!(
        project.record_of(&run, "it").exists() && !project.record_of(&run, "host:sdk").exists()
    );
    project.push("own", &line("copy")).built(&[]);
    project.sh("echo 2 > ../sdk/v");
    project.push("own", &line("sdk")).built(&["it"]);
    project.rdrv(&format!("realise {}", line("none"))).exits(2).says(&["no folder", "main.star:2"]);
    project.rdrv("realise it --set home=rootfs").exits(2).says(&["not absolute"]);
}

#[test]
fn save_patches_reports_files_it_cannot_save_and_local_skips_checkouts() {
    require!("busybox", "git");
    let (project, _forge) = with_upstream();
    project.edit_recipe("targets = {", "targets = {'own': local('.'), ");
    let save = || project.rdrv("save-patches checkouts/lib");
    project.rdrv("checkout lib").succeeds();
    project.realise("own");
    assert!(project.listing("result/own/checkouts").is_empty());

    edit(&project, "echo new > new.c");
    save().succeeds().says(&["git ignores `new.c`"]);
    edit(&project, "git clone -q . nested; commit Nest 2> /dev/null");
    save().exits(2).says(&["`Nest` adds a git repository"]);
    assert!(!project.has("patches"));

    project.edit_recipe("patches/lib", "patchs/lib");
    project.rdrv("realise lib").exits(2).says(&["cannot find `patchs`"]);
}

#[test]
fn the_next_checkout_removes_the_leftovers_of_a_killed_checkout() {
    require!("busybox", "git");
    let (project, forge) = with_upstream();
    forge.commit("lib", "head -c 12000000 /dev/zero > large");
    project.realise("lib");
    // SIGXFSZ kills rdrv while it writes `large` into the new work tree. No other file is as large.
    project.script("ulimit -c 0; ulimit -f 10000; rdrv checkout lib").exits(153);
    let left = project.sh("ls -A checkouts");
    assert!(left.starts_with(".rdrv"), "{left}");

    project.rdrv("checkout lib").succeeds();
    assert_eq!(project.sh("ls -A checkouts").trim(), "lib");
}
