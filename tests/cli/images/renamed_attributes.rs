//! Attributes stay with a file while its names come and go. The expected values are what root gets in Linux.

use super::attributes::assert_layer;
use crate::support::{Project, find_tool, project, require};

/// Each case starts in a folder of its own with these files.
pub const FILES: &str = "mkdir -p app/sub mail/old plain; touch app/a app/sub/b mail/m su
    chown -R 1000:1000 app; chown 0:8 mail; chmod 2775 mail; chown 5:5 mail/*; chmod 4755 su";

pub const APP: &str = "-rw-r--r-- 1000/1000";
pub const ROOT: &str = "-rw-r--r-- 0/0";
pub const MAIL: &str = "-rw-r--r-- 0/8";
const FIVE: &str = "-rw-r--r-- 5/5";

pub type Case<'a> = (&'a str, &'a [(&'a str, &'a str)]);

#[track_caller]
pub fn check(cases: &[Case<'_>]) {
    build_cases(&Vec::from_iter(cases.iter().map(|(script, _)| *script)), |project| {
        for (index, (_, expected)) in cases.iter().enumerate() {
            for (path, attributes) in *expected {
                assert_layer(project, 2, &[(&format!("w/{index}/{path}"), attributes)]);
            }
        }
    });
}

/// Runs each script in `w/INDEX` with GNU's tools: in a capture, and in a copy in `/out`.
pub fn build_cases(cases: &[&str], judge: impl Fn(&Project)) {
    let in_folder = |index, script| format!("(mkdir -p {index}; cd {index}; {script})\n");
    let setup = String::from_iter((0..cases.len()).map(|index| in_folder(index, FILES)));
    let scripts = cases.iter().enumerate().map(|(index, script)| in_folder(index, script));
    let scripts = String::from_iter(scripts);
    for (capture, start) in [(r#""/""#, "cd /w"), ("None", "cp -a /w /out; cd /out/w")] {
        let project = project!(&format!(
            r#"system = derivation(name = "system", base = BASE, capture = "/", run = "mkdir /w; cd /w; /gnu/sh -e /setup")
top = derivation(name = "top", base = [BASE, system], capture = {capture}, run = "/gnu/sh -e /script")
targets = {{"it": image(name = "it", layers = [BASE, {} top])}}"#,
            if capture == "None" { "local('empty')," } else { "system," }
        ));
        for tool in "sh chgrp chmod chown cp install ln mkdir mv sed setcap tar".split(' ') {
            project.install(&find_tool(tool).unwrap(), &format!("/gnu/{tool}"));
        }
        project.write("empty/file", "");
        project.write("rootfs/setup", &setup);
        project.write("rootfs/script", format!("PATH=/gnu:$PATH; {start}\n{scripts}"));
        project.realise("it");
        judge(&project);
    }
}

#[test]
fn a_link_keeps_them_whatever_happens_to_the_other_name() {
    require!("setcap");
    check(&[
        ("ln su kept; rm su", &[("kept", "-rwsr-xr-x 0/0")]),
        ("touch t; chown 5:5 t; ln t a; rm t; touch t; ln t b; rm t", &[("a", FIVE), ("b", ROOT)]),
        (
            "echo 1 > t; setcap cap_kill+ep t; ln t a; rm t; echo 2 > t; ln t b; rm t",
            &[("a", "-rw-r--r-- 0/0 capability:20"), ("b", ROOT)],
        ),
        ("touch a; ln a b; chown 6:6 b; chown 5:5 a; cp -a b c; rm a", &[("b", FIVE), ("c", FIVE)]),
        ("mkdir s; touch s/a; chown 5:5 s/a; ln s/a s/b; mv s t; rm t/a", &[("t/b", FIVE)]),
        ("touch /tmp/a; ln /tmp/a /tmp/b; chown 5:5 /tmp/a; mv /tmp/b b", &[("b", FIVE)]),
        ("touch n; ln -f n app/a; rm n", &[("app/a", ROOT)]),
        ("ln -sf b app/a", &[("app/a", "lrwxrwxrwx 0/0")]),
        ("touch mail/new; ln mail/new new; rm mail/new", &[("new", MAIL)]),
        (
            "cp -al app mail plain; rm -r app",
            &[("plain/app/a", APP), ("plain/mail", "drwxrwsr-x 0/8")],
        ),
        // As dpkg replaces a file.
        (
            "ln app/a kept; echo > a.dpkg-new; chown 5:5 a.dpkg-new; mv a.dpkg-new app/a",
            &[("kept", APP), ("app/a", FIVE)],
        ),
    ]);
}

#[test]
fn an_edited_file_and_its_backups_keep_the_owner() {
    require!("setcap");
    check(&[
        (
            "echo > n; chown 5:5 n; for i in 1 2; do ln -f n n.bak; sed -i s/^/x/ n; done",
            &[("n", FIVE), ("n.bak", FIVE)],
        ),
        ("echo > n; chown 5:5 n; sed -i.bak s/^/x/ n", &[("n", FIVE), ("n.bak", FIVE)]),
        ("echo > app/a; sed -i.bak s/^/x/ app/a", &[("app/a", APP), ("app/a.bak", APP)]),
        ("mv app/a aside; echo > app/a", &[("app/a", ROOT), ("aside", APP)]),
        ("echo > n; chown --reference=app/a n; mv n app/a", &[("app/a", APP)]),
        ("echo > n; chown --reference=app/a n; mv n mail/m", &[("mail/m", APP)]),
        ("cp -a su n; chown --reference=su n", &[("n", "-rwxr-xr-x 0/0")]),
        (
            "touch n; chown -R --reference app n plain",
            &[("n", APP), ("plain", "drwxr-xr-x 1000/1000")],
        ),
        (
            "echo > a; setcap cap_kill+ep a; cp -a a b; echo >> a",
            &[("a", ROOT), ("b", "-rw-r--r-- 0/0 capability:20")],
        ),
    ]);
}

#[test]
fn a_remade_folder_has_only_those_that_are_brought_back() {
    require!("setcap");
    check(&[
        ("cp -a app /tmp/saved; rm -r app; cp -a /tmp/saved app; echo > app/a", &[("app/a", APP)]),
        ("mv app old; mkdir app; cp -a old/. app; echo > app/a", &[("app/a", APP)]),
        (
            "cp -a app n; rm -r n/sub; mkdir n/sub; cp -a app/sub/b n/sub",
            &[("n/sub", "drwxr-xr-x 0/0"), ("n/sub/b", APP)],
        ),
        (
            "rm -r app; mkdir -p app/sub; touch app/a; mv app moved",
            &[("moved/sub", "drwxr-xr-x 0/0"), ("moved/a", ROOT)],
        ),
        ("rm -r app; mkdir app; echo > app/a; sed -i s/^/x/ app/a", &[("app/a", ROOT)]),
        ("rmdir mail/old; touch mail/old", &[("mail/old", MAIL)]),
        ("rm mail/m; touch mail/m; mv mail/m plain", &[("plain/m", MAIL)]),
        ("touch mail/new; mv mail/new plain; mv mail post", &[("plain/new", MAIL)]),
        ("mv mail post; touch post/new; mv post/new plain", &[("plain/new", MAIL)]),
    ]);
}

#[test]
fn two_files_that_are_exchanged_take_them_along() {
    require!("gcc");
    let project = project!(&super::attributes::with_target(
        r#"on_top("cd /etc; echo new > other; chown 5:5 other; /exchange other shadow")"#
    ));
    project.write(
        "exchange.c",
        "#define _GNU_SOURCE\n#include <fcntl.h>\n#include <stdio.h>\n\
        int main(int count, char **names) { return renameat2(AT_FDCWD, names[1], AT_FDCWD, names[2], RENAME_EXCHANGE); }\n",
    );
    project.sh("gcc -static exchange.c -o rootfs/exchange");
    project.realise("it");
    assert_layer(&project, 2, &[("etc/other", "-rw-r----- 0/42"), ("etc/shadow", FIVE)]);
}
