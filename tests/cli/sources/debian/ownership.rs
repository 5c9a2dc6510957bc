//! Two packages that hold the same path: `unpack_debs` compared with dpkg.

use crate::support::{Project, require};

/// The lines that go into `control`, and a script that makes the files.
type Package = (&'static str, &'static str);

const FILE_A: &str = "echo a > opt/x";
const FILE_B: &str = "echo b > opt/x";
const LIST: &str = "find . -mindepth 1 -printf '%p %y %l\\n' | sort; grep -r . . | sort";

fn with_packages(a: Package, b: Package) -> Project {
    let project = Project::new("targets = {'it': unpack_debs(local('debs'))}");
    for (name, (fields, script)) in [("aa", a), ("bb", b)] {
        project.write(
            &format!("{name}/DEBIAN/control"),
            format!("Package: {name}\nVersion: 1:2.0-3\nArchitecture: all\nMaintainer: rdrv\nDescription: test\n{fields}\n"),
        );
        project.sh(&format!(
            "mkdir -p debs {name}/opt; (cd {name}; {script}); chmod -R u=rwX,go=rX {name}
            dpkg-deb --build --root-owner-group {name} debs/{name}.deb"
        ));
    }
    project
}

#[test]
fn a_path_may_have_two_owners_where_dpkg_allows_it() {
    require!("dpkg", "dpkg-deb");
    let link_to_folder = "mkdir opt/real; ln -s real opt/x";
    for (a, b, is_allowed) in [
        (("", FILE_A), ("", FILE_B), false),
        (("", FILE_A), ("", FILE_A), false),
        (("", FILE_A), ("Replaces: other, aa", FILE_B), true),
        (("Replaces: bb (<< 1:2.0-10)", FILE_A), ("", FILE_B), true),
        (("Replaces: bb (<< 3)", FILE_A), ("", FILE_B), false),
        (("Provides: cc", FILE_A), ("Replaces: cc", FILE_B), false),
        (("", FILE_A), ("", "mkdir opt/x; echo b > opt/x/y"), false),
        (("", "mkdir opt/x; echo a > opt/x/y"), ("", FILE_B), false),
        (("", FILE_A), ("Replaces: aa", "mkdir opt/x; echo b > opt/x/y"), true),
        (("", FILE_A), ("", "ln -s y opt/x"), false),
        (("", "ln -s y opt/x"), ("", "ln -s y opt/x"), false),
        (("", link_to_folder), ("", "ln -s real opt/x"), true),
        (("", link_to_folder), ("", "mkdir opt/x; echo b > opt/x/y"), true),
    ] {
        let project = with_packages(a, b);
        let dpkg = project.script(
            "mkdir -p root/var/lib/dpkg; PATH=$PATH:/usr/sbin:/sbin
            dpkg --root=root --log=/dev/null --force-not-root --unpack debs/aa.deb debs/bb.deb",
        );
        assert_eq!(dpkg.status == Some(0), is_allowed, "{a:?} {b:?} {dpkg:?}");
        let run = project.rdrv("realise it").exits(i32::from(!is_allowed));
        if is_allowed {
            let list = |root: &str| project.sh(&format!("cd {root}/opt; {LIST}"));
            assert_eq!(list("result/it"), list("root"), "{a:?} {b:?}");
        } else {
            run.says(&["`aa`", "`bb`", "`/opt/x`"]);
        }
    }
}

#[test]
fn a_link_to_a_folder_is_followed_whichever_package_has_it() {
    require!("dpkg-deb");
    let through_link = ("", "mkdir lib; echo a > lib/x");
    let project = with_packages(through_link, ("", "ln -s opt lib; echo b > opt/y"));
    project.realise("it");
    assert_eq!(project.listing("result/it"), ["lib", "opt", "opt/x", "opt/y"]);
    let project = with_packages(through_link, ("", "ln -s opt lib; echo b > opt/x"));
    project.rdrv("realise it").exits(1).says(&["both hold `/opt/x`"]);
}

#[test]
fn a_diversion_moves_the_other_packages_file_aside() {
    require!("dpkg-deb");
    for (preinst, aside) in [
        (
            "dpkg-divert --package aa --add --rename \\\n  --divert /opt/x.real /opt/x",
            Some("x.real"),
        ),
        ("if true; then dpkg-divert --rename \"/opt/x\"; fi", Some("x.distrib")),
        ("for name in x y; do dpkg-divert --add /opt/$name; done", Some("x.distrib")),
        ("dpkg-divert --remove /opt/x\n# dpkg-divert /opt/x\ndpkg-divert /opt/y", None),
    ] {
        let project = with_packages(("", FILE_A), ("", FILE_B));
        project.write("aa/DEBIAN/preinst", format!("#!/bin/sh\n{preinst}\n"));
        project.sh("chmod 755 aa/DEBIAN/preinst; dpkg-deb --build aa debs/aa.deb");
        project.rdrv("realise it").exits(i32::from(aside.is_none()));
        if let Some(aside) = aside {
            assert_eq!(project.sh(&format!("cd result/it/opt; cat x {aside}")), "a\nb\n");
        }
    }
}
