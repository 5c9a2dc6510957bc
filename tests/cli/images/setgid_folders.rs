//! The group that a setgid folder gives to new entries. The expected values are what root gets in Linux.

use super::attributes::{RECIPE, assert_layer, with_target};
use super::renamed_attributes::{MAIL, ROOT, check};
use crate::support::{project, require};

#[test]
fn a_setgid_folder_gives_its_group_to_what_is_made_in_it() {
    let script = "cd $1; touch new; sed -i s/a/b/ new; mkdir -p sub/deep; touch sub/deep/file own; /bin/chgrp 0 own
        mkdir -p /tmp/plain/folder; cd /tmp/plain; touch moved copied unpacked folder/file; /gnu/tar cf ../tar unpacked
        /gnu/mv moved $1; /gnu/cp -a copied folder $1; /gnu/cp copied $1/anew; /gnu/tar xf ../tar -C $1
        cd $1; touch gone; /gnu/mv gone $2; /gnu/cp -p new $2/copy; touch renaming; /gnu/mv renaming renamed";
    let own =
        |top| format!("mkdir {top}; touch {top}/early; /bin/chgrp 8 {top}; /bin/chmod 2775 {top}");
    for (step, folder) in [
        (
            r#"on_top("touch /early; mv /early /var/mail; sh /script /var/mail /etc")"#.to_owned(),
            "var/mail",
        ),
        (format!(r#"on_top("{}; sh /script /srv /etc")"#, own("/srv")), "srv"),
        (
            format!(
                r#"image(name = "it", layers = [BASE, system, derivation(name = "out", base = root, run = "{}; mkdir /out/etc; sh /script /out/srv /out/etc")])"#,
                own("/out/srv")
            ),
            "srv",
        ),
    ] {
        let project = project!(&with_target(&step));
        for tool in ["cp", "mv", "tar"] {
            project.install(format!("/bin/{tool}").as_ref(), &format!("/gnu/{tool}"));
        }
        project.write("rootfs/script", format!("set -e; {script}"));
        project.realise("it");
        let (inherited, roots) = ("-rw-r--r-- 0/8", "-rw-r--r-- 0/0");
        let inside = [
            ("new", inherited),
            ("anew", inherited),
            ("renamed", inherited),
            ("sub/deep", "drwxr-sr-x 0/8"),
            ("sub/deep/file", inherited),
            ("early", roots),
            ("own", roots),
            ("moved", roots),
            ("copied", roots),
            ("folder/file", roots),
            ("unpacked", roots),
        ]
        .map(|(name, expected)| (format!("{folder}/{name}"), expected));
        assert_layer(&project, 2, &inside.each_ref().map(|(path, it)| (path.as_str(), *it)));
        assert_layer(&project, 2, &[("etc/gone", inherited), ("etc/copy", inherited)]);
    }
}

#[test]
fn a_file_keeps_the_group_that_its_folder_had_when_it_was_made() {
    let project = project!(&with_target(
        r#"on_top("""
            cd /var/mail; touch first; /bin/chgrp 9 .; touch second
            mkdir sub; touch sub/third; /bin/chmod g-s sub; touch sub/fourth
        """)"#
    ));
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("var/mail/first", "-rw-r--r-- 0/8"),
            ("var/mail/second", "-rw-r--r-- 0/9"),
            ("var/mail/sub", "drwxr-xr-x 0/9"),
            ("var/mail/sub/fourth", "-rw-r--r-- 0/0"),
        ],
    );
}

#[test]
fn a_setgid_folder_gives_its_bit_to_a_folder_with_another_group_and_its_group_to_a_linked_file() {
    let project = project!(&with_target(
        r#"on_top("""
            cd /var/mail; mkdir given taken; touch given/early; chown 5:6 given; chown 0:0 taken
            touch given/late one; ln one two
        """)"#
    ));
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("var/mail/given", "drwxr-sr-x 5/6"),
            ("var/mail/given/early", "-rw-r--r-- 0/8"),
            ("var/mail/given/late", "-rw-r--r-- 0/6"),
            ("var/mail/taken", "drwxr-sr-x 0/0"),
            ("var/mail/one", "-rw-r--r-- 0/8"),
            ("var/mail/two", "hrw-r--r-- 0/8 = var/mail/one"),
        ],
    );
}

#[test]
fn what_is_made_again_in_a_setgid_folder_gets_its_group() {
    let script = "cd $1; rm same other given; touch same given; echo > other; /bin/chgrp 0 given
        rm -r folder; mkdir -p folder/deep; touch folder/deep/file";
    let filled = r#"filled = derivation(name = "filled", base = root, capture = "/", run = """
        cd /var/mail; mkdir -p folder/deep; touch same other given folder/deep/file; chown -R 5:5 *
    """)"#;
    for (capture, run, top) in [
        (r#""/""#, "sh /script /var/mail", "var/mail"),
        (r#""/""#, "mv /var /moved; sh /script /moved/mail", "moved/mail"),
        ("None", "/bin/cp -a /var/mail /out; sh /script /out/mail", "mail"),
    ] {
        let project = project!(&format!(
            r#"{RECIPE}{filled}
targets = {{"it": image(name = "it", layers = [root, filled,
    derivation(name = "top", base = [BASE, system, filled], capture = {capture}, run = "{run}")])}}"#
        ));
        project.write("rootfs/script", script);
        project.realise("it");
        let expected = [
            ("same", "-rw-r--r-- 0/8"),
            ("other", "-rw-r--r-- 0/8"),
            ("given", "-rw-r--r-- 0/0"),
            ("folder", "drwxr-sr-x 0/8"),
            ("folder/deep", "drwxr-sr-x 0/8"),
            ("folder/deep/file", "-rw-r--r-- 0/8"),
        ]
        .map(|(name, expected)| (format!("{top}/{name}"), expected));
        assert_layer(&project, 2, &expected.each_ref().map(|(path, it)| (path.as_str(), *it)));
    }
}

#[test]
fn an_entry_keeps_the_group_that_it_began_with_wherever_it_goes() {
    require!("setcap");
    const NINE: &str = "-rw-r--r-- 0/9";
    check(&[
        ("chgrp 9 mail; touch mail/a; chgrp 10 mail", &[("mail/a", NINE)]),
        ("chgrp 9 plain; touch plain/a; chgrp 10 plain", &[("plain/a", ROOT)]),
        ("chgrp 9 mail; touch mail/a; mv mail/a .; rm -r mail", &[("a", NINE)]),
        ("echo > mail/a; chgrp 9 mail; sed -i s/^/x/ mail/a", &[("mail/a", MAIL)]),
        (
            "touch mail/a; chgrp 9 mail; cp -a mail/a mail/b; cp mail/a mail/c",
            &[("mail/b", MAIL), ("mail/c", NINE)],
        ),
        ("touch mail/a; cp -a app/. mail; touch mail/b", &[("mail/b", ROOT)]),
        ("touch mail/n; cp -a plain/. mail", &[("mail/n", MAIL)]),
        ("chmod g+s app; touch app/n; chmod g-s app", &[("app/n", "-rw-r--r-- 0/1000")]),
        (
            "mkdir -p mail/s/t; mv mail/s .; touch s/t/a",
            &[("s/t", "drwxr-sr-x 0/8"), ("s/t/a", MAIL)],
        ),
        (
            "chmod g+s plain; mv app plain; chmod g+w plain/app; mkdir plain/app/n",
            &[("plain/app", "drwxrwxr-x 1000/1000"), ("plain/app/n", "drwxr-xr-x 0/0")],
        ),
        (
            "chmod g+s plain; mv app plain; mkdir -m 2755 plain/app/n",
            &[("plain/app/n", "drwxr-sr-x 0/0")],
        ),
        ("touch mail/a b; chown --reference=mail/a b", &[("b", MAIL)]),
        (
            "chown --reference=app mail; touch mail/a",
            &[("mail", "drwxrwsr-x 1000/1000"), ("mail/a", "-rw-r--r-- 0/1000")],
        ),
    ]);
}

#[test]
fn a_program_that_sets_a_folders_whole_mode_decides_its_bit() {
    require!("setcap");
    const OFF: &str = "drwxr-xr-x 0/8";
    check(&[
        (
            "install -d mail/a/b; touch mail/a/b/c",
            &[("mail/a", "drwxr-sr-x 0/8"), ("mail/a/b", OFF), ("mail/a/b/c", ROOT)],
        ),
        ("install -d -m 750 mail/a", &[("mail/a", "drwxr-s--- 0/8")]),
        ("touch mail/a; install -d mail", &[("mail", OFF), ("mail/a", MAIL)]),
        (
            "install -d -m 2775 -g 8 s; touch s/a; install -d s/t; chmod g-s s",
            &[("s/a", MAIL), ("s/t", OFF)],
        ),
        (
            "mkdir mail/a mail/b; chmod 00755 mail/a; chmod 755 mail/b",
            &[("mail/a", OFF), ("mail/b", "drwxr-sr-x 0/8")],
        ),
        (
            "install -d -o 0 -g 0 mail/a app; install -m 644 -o 0 -g 0 su mail/b",
            &[("mail/a", "drwxr-xr-x 0/0"), ("app", "drwxr-xr-x 0/0"), ("mail/b", ROOT)],
        ),
        ("chmod --reference=mail mail; chmod +0002 mail", &[("mail", "drwxrwsrwx 0/8")]),
        ("tar c plain | tar x -C mail", &[("mail/plain", "drwxr-xr-x 0/0")]),
        ("chmod 555 plain; cp -r plain mail", &[("mail/plain", "dr-xr-sr-x 0/8")]),
    ]);
}
