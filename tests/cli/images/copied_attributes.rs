//! The attributes of what a step copies from its `src`, its `inputs` and its base.

use super::attributes::{RECIPE, assert_layer, with_target};
use crate::support::cache::Cached;
use crate::support::{find_tool, project, require};

/// `$1` has the files of `system`, and `$2` is an empty folder of the output.
const COPY: &str = "set -e; from=$1; cd $2
    $CP -a $from/home/app $from/var/mail .; $CP -r $from/home/app plain; touch app/new mail/new
    $CP -p $from/etc/link followed; $CP -a $from/etc/link link
    for name in kept edited cleared given; do $CP -a $from/bin/my-su $name; done
    echo >> edited; /bin/chmod u-s cleared; chown 5 given; ln kept linked
    $CP -a $from/home/app /tmp; mv /tmp/app moved; $CP -a $from/home/app taken; chown -R 0:0 taken
    mkdir merged; $CP -a $from/home/app/. merged
    $CP -a $from/bin/my-su anew; rm anew; $CP $from/bin/my-su anew
    $CP -a $from/etc .; rm etc/shadow; echo new > etc/shadow";

#[test]
fn a_copy_has_the_attributes_of_its_original() {
    for (cp, mount, from, capture) in [
        ("/gnu/cp", r#"inputs = {"x": root}"#, "/in/x", "None"),
        ("/bin/cp", r#"inputs = {"x": root}"#, "/in/x", r#""/""#),
        ("/bin/cp", "src = root", "/src", "None"),
        ("/gnu/cp", "src = root", "/src", r#""/""#),
        ("/gnu/cp", "src = None", "/", "None"),
    ] {
        let (base, top) = (if from == "/" { "[BASE, system]" } else { "BASE" }, "/srv");
        let to = if capture == "None" { format!("/out{top}") } else { top.to_owned() };
        let project = project!(&with_target(&format!(
            r#"image(name = "it", layers = [BASE, derivation(name = "copy", base = {base}, {mount},
                capture = {capture}, flags = {{"CP": "{cp}"}}, run = "mkdir {to}; sh /script {from} {to}")])"#
        )));
        project.install("/bin/cp".as_ref(), "/gnu/cp");
        project.write("rootfs/script", COPY);
        project.realise("it");
        assert_layer(
            &project,
            1,
            &[
                ("srv/app", "drwxr-x--- 1000/1000"),
                ("srv/app/data", "drwxr-xr-x 1000/1000"),
                ("srv/app/new", "-rw-r--r-- 0/0"),
                ("srv/mail", "drwxrwsr-x 0/8"),
                ("srv/mail/new", "-rw-r--r-- 0/8"),
                ("srv/plain/data", "drwxr-xr-x 0/0"),
                ("srv/followed", "-rw-r----- 0/42"),
                ("srv/link", "lrwxrwxrwx 7/7"),
                ("srv/kept", "-rwsr-xr-x 0/0"),
                ("srv/linked", "hrwsr-xr-x 0/0 = srv/kept"),
                ("srv/edited", "-rwxr-xr-x 0/0"),
                ("srv/cleared", "-rwxr-xr-x 0/0"),
                ("srv/given", "-rwxr-xr-x 5/0"),
                ("srv/moved/data", "drwxr-xr-x 1000/1000"),
                ("srv/taken/data", "drwxr-xr-x 0/0"),
                ("srv/merged", "drwxr-x--- 1000/1000"),
                ("srv/anew", "-rwxr-xr-x 0/0"),
                ("srv/etc/shadow", "-rw-r--r-- 0/0"),
            ],
        );
    }
}

#[test]
fn they_pass_through_a_chain_of_steps_with_what_each_does_to_its_source() {
    require!("setcap");
    let project = project!(&format!(
        r#"{RECIPE}
first = derivation(name = "first", base = BASE, src = select(root, ["bin/my-*", "home", "var/mail"]), run = """
    /bin/chmod u-s bin/my-sudo; setcap cap_net_raw+ep bin/my-twin; mv home/app user; touch var/mail/new; /bin/cp -a . /out; chown 9:9 /out
""")
second = derivation(name = "second", base = BASE, inputs = {{"x": first}}, run = "/bin/cp -a /in/x/. /out")
targets = {{"it": image(name = "it", layers = [select(second, into = "/opt")])}}"#
    ));
    project.install(&find_tool("setcap").unwrap(), "/sbin/setcap");
    project.realise("it");
    assert_layer(
        &project,
        0,
        &[
            ("opt", "drwxr-xr-x 9/9"),
            ("opt/bin/my-su", "-rwsr-xr-x 0/0"),
            ("opt/bin/my-sudo", "-rwxr-xr-x 0/0"),
            ("opt/bin/my-twin", "-rwsr-xr-x 0/0 capability:20"),
            ("opt/var/mail/new", "-rw-r--r-- 0/8"),
            ("opt/user/data", "drwxr-xr-x 1000/1000"),
        ],
    );
}

#[test]
fn a_copy_keeps_nothing_of_the_file_that_it_replaces() {
    let project = project!(&with_target(
        r#"image(name = "it", layers = [root, derivation(name = "top", base = root, capture = "/", src = local("files"),
            run = "/gnu/cp -a etc/shadow /etc; /gnu/cp -a my-sudo /bin; /gnu/cp -a my-sudo /var/mail; /gnu/cp -an my-sudo /bin/my-twin || true")])"#
    ));
    project.install("/bin/cp".as_ref(), "/gnu/cp");
    project.write("files/etc/shadow", "other");
    project.sh("echo program > files/my-sudo; chmod 755 files/my-sudo");
    project.realise("it");
    assert_layer(
        &project,
        1,
        &[
            ("etc/shadow", "-rw-r--r-- 0/0"),
            ("bin/my-sudo", "-rwxr-xr-x 0/0"),
            ("var/mail/my-sudo", "-rwxr-xr-x 0/0"),
            ("bin/my-twin", "absent"),
        ],
    );
}

const COPIER: &str = r#"
copier = derivation(name = "copier", base = BASE, inputs = {"x": root}, run = "/bin/cp -a /in/x/etc/shadow /out")
builder = derivation(name = "builder", base = root, inputs = {"x": system}, run = "cat /in/x/etc/shadow > /out/made")
"#;

#[test]
fn a_new_owner_of_the_original_changes_the_layer_and_runs_no_copy_again() {
    let project = project!(&format!(
        r#"{RECIPE}{COPIER}targets = {{"it": image(name = "it", layers = [copier])}}"#
    ));
    project.realise("it");
    project.rdrv("gc").succeeds();
    assert_eq!(project.realise("it --no-link").steps("built"), [""; 0]);
    project.edit_recipe("0:42", "0:43");
    assert!(!project.realise("it").steps("built").contains(&"copier".to_owned()));
    assert_layer(&project, 0, &[("shadow", "-rw-r----- 0/43")]);
    project.rdrv("why it").succeeds();

    project.rdrv("freeze it -o ../it.rdrv").succeeds();
    let frozen = project.realise("it --from ../it.rdrv --store ../other");
    assert_eq!(frozen.tree(), project.realise("it").tree());
}

#[test]
fn an_overridden_step_takes_them_from_its_new_source() {
    let project = project!(&with_target(
        r#"override(image(name = "it", layers = [
            derivation(name = "copy", base = BASE, src = BASE, run = "/bin/cp -a bin /out"),
        ]), "copy", src = root)"#
    ));
    project.realise("it");
    assert_layer(&project, 0, &[("bin/my-su", "-rwsr-xr-x 0/0")]);
}

#[test]
fn a_cached_steps_inputs_are_not_downloaded_unless_their_attributes_need_it() {
    let cached = Cached::new(project!(&format!(
        r#"{RECIPE}{COPIER}
again = derivation(name = "again", base = BASE, src = copier, run = "/bin/cp -a shadow /out")
targets = {{"both": stack(again, builder), "built": image(name = "built", layers = [builder]), "it": image(name = "it", layers = [again])}}"#
    )));
    cached.push("a", "both");
    let run = cached.rdrv(&cached.pushing("b", "realise built --json")).succeeds();
    assert_eq!(run.steps("substituted"), ["builder"]);
    let run = cached.rdrv(&cached.pushing("b", "realise it --json")).succeeds();
    assert!(!run.steps("built").iter().any(|it| it == "copier" || it == "system"));
    assert!(!run.steps("substituted").contains(&"copier".to_owned()));
    assert_layer(&cached, 0, &[("shadow", "-rw-r----- 0/42")]);
}

#[test]
fn a_public_step_with_a_private_input_gives_a_public_image_and_names_no_private_file() {
    let cached = Cached::new(project!(
        r#"
secret = derivation(name = "secret", base = BASE, src = local("files", private = True), run = "cp * /out; chown 5 /out/*")
shared = derivation(name = "shared", base = BASE, src = secret, run = "/bin/cp -a * /out/a", public = True)
targets = {"it": image(name = "it", layers = [shared])}"#
    ));
    cached.write("files/merger-plans", "");
    cached.rdrv("export it -o ../it.tar").succeeds();
    cached.push("a", "it");
    assert_layer(&cached, 0, &[("a", "-rw-r--r-- 5/0")]);
    cached.sh("grep -q copies ../cache/records/* && ! grep -r merger ../cache");
}

#[test]
fn a_public_capture_changes_a_private_base_without_naming_its_files() {
    let cached = Cached::new(project!(
        r#"
secret = derivation(name = "secret", base = BASE, src = local("files", private = True), run = "cp -r * /out; chmod 4755 /out/*/*/su")
shared = derivation(name = "shared", base = [BASE, secret], capture = "/", run = "/bin/chmod -R go-w,a-s /opt", public = True)
targets = {"shared": shared, "it": image(name = "it", layers = [secret, shared])}"#
    ));
    cached.write("files/opt/merger-plans/su", "");
    cached.push("a", "shared");
    cached.sh("grep -q resets ../cache/records/* && ! grep -r merger ../cache");
    cached.realise("it");
    assert_layer(&cached, 1, &[("opt/merger-plans/su", "-rwxr-xr-x 0/0")]);
}

#[test]
fn taking_new_files_out_of_the_base_needs_none_of_its_attributes() {
    let project = project!(&with_target(
        r#"image(name = "it", layers = [derivation(name = "top", base = [BASE, system], src = root, run = """
            mkdir -p /var/x/lib; touch /var/x/lib/a /var/b /src/c; /bin/cp -a /var/x /out; mv /var/b /src/c /out
        """)])"#
    ));
    let run = project.rdrv("realise it --json").succeeds();
    assert!(!run.stderr.contains("attributes:system"), "{}", run.stderr);
    assert!(run.stderr.contains("attributes:top"), "{}", run.stderr);
    assert_layer(&project, 0, &[("x/lib/a", "-rw-r--r-- 0/0"), ("c", "-rw-r--r-- 0/0")]);
}

#[test]
fn a_copy_of_a_selections_plain_top_folder_leaves_the_mode_below() {
    let project = project!(&with_target(
        r#"image(name = "it", layers = [root, derivation(name = "top", base = BASE, run = "/bin/cp -a /in/x/. /out",
            inputs = {"x": select(root, under = "/home/app/data", into = "/var/tmp")})])"#
    ));
    project.realise("it");
    assert_layer(&project, 1, &[("var/tmp", "drwxrwxrwt 1000/1000")]);
}

#[test]
fn a_search_in_a_mounted_tree_or_in_its_copy_fails_the_image() {
    let project = project!(&with_target(
        r#"image(name = "it", layers = [derivation(name = "top", base = [BASE, system], inputs = {"x": root}, src = root, run = "sh /script")])"#
    ));
    for (script, missed) in [
        ("/bin/cp -a /in/x/bin /out; /bin/find /out -perm /6000", "`/in/x/bin/my-su`"),
        ("/bin/find /in -perm /6000", "`/in/x/bin/my-su`"),
        ("/bin/find . -user 1000", "`/src/etc/link`"),
        ("/bin/find /home -user 1000", "`/home/app`"),
    ] {
        project.write("rootfs/script", script);
        project.rdrv("realise it").exits(1).says(&["top", missed, "name the files"]);
    }
    project
        .write("rootfs/script", "/bin/cp -r /in/x/bin /out; /bin/find /out /src/etc -perm /6000");
    project.realise("it");
}
