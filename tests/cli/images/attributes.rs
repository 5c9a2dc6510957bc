//! Owners, setuid and setgid bits, capabilities and hard links in layers, as GNU tar reads them.

use nix::sys::signal::Signal;

use crate::support::cache::Cached;
use crate::support::{Project, find_tool, project, require, send_signal, wait_until};

pub const RECIPE: &str = r#"
system = derivation(name = "system", base = BASE, capture = "/", run = """
    mkdir -p /home/app.new/data /var/mail /etc /var/tmp; chown -R 1000:1000 /home/app.new; mv /home/app.new /home/app
    chmod 750 /home/app; chown :8 /var/mail; chmod 2775 /var/mail; chmod 1777 /var/tmp
    cd /etc; echo secret > shadow; chown 0:42 ../etc/shadow; chmod 640 shadow; ln -s shadow link; chown -h 7:7 link
    for name in su sudo twin; do echo program > /bin/my-$name; chmod 4755 /bin/my-$name; done; ln /bin/my-su /bin/my-su2
""")
root = stack(BASE, system)

def on_top(run):
    return image(name = "it", layers = [BASE, system, derivation(name = "top", base = root, capture = "/", run = run)])
"#;

pub fn with_target(expression: &str) -> String {
    format!("{RECIPE}\ntargets = {{\"it\": {expression}}}")
}

#[track_caller]
pub fn assert_layer(project: &Project, layer: usize, expected: &[(&str, &str)]) {
    let listing = project.layer_listings("it").swap_remove(layer);
    let found =
        expected.iter().map(|(path, _)| (*path, listing.get(*path).map_or("absent", |it| it)));
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn a_plain_users_capture_keeps_them_and_none_reaches_the_store() {
    let mut project = project!(&with_target(r#"image(name = "it", layers = [BASE, system])"#));
    project.drop_privileges();
    project.realise("it");
    assert_layer(
        &project,
        1,
        &[
            ("home/app", "drwxr-x--- 1000/1000"),
            ("home/app/data", "drwxr-xr-x 1000/1000"),
            ("var/mail", "drwxrwsr-x 0/8"),
            ("etc/shadow", "-rw-r----- 0/42"),
            ("etc/link", "lrwxrwxrwx 7/7"),
            ("bin/my-su", "-rwsr-xr-x 0/0"),
            ("bin/my-su2", "hrwsr-xr-x 0/0 = bin/my-su"),
            ("bin/my-twin", "-rwsr-xr-x 0/0"),
        ],
    );
    assert_eq!(project.sh("find .. -perm /6000"), "");
}

#[test]
fn setcap_is_recorded_and_a_later_chown_undoes_it() {
    require!("setcap");
    let project = project!(&with_target(
        r#"on_top("cd /bin; touch pinger lost; setcap cap_net_raw+ep pinger cap_kill+ep lost; chown 5 lost")"#
    ));
    project.install(&find_tool("setcap").unwrap(), "/sbin/setcap");
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[("bin/pinger", "-rw-r--r-- 0/0 capability:20"), ("bin/lost", "-rw-r--r-- 5/0")],
    );
}

/// Runs its arguments while it holds a seccomp listener, so that they cannot have one.
const HOLD_LISTENER: &str = r#"
import ctypes, struct, subprocess, sys
libc = ctypes.CDLL(None)
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
program = struct.pack("HP", 1, ctypes.addressof(allow))
assert libc.prctl(38, 1, 0, 0, 0) == 0 and libc.syscall(317, 1, 8, program) >= 0
assert libc.syscall(317, 1, 8, program) < 0
sys.exit(subprocess.call(sys.argv[1:]))
"#;

#[test]
fn a_host_that_has_its_own_seccomp_listener_gives_the_same_image() {
    require!("python3");
    require!("setcap");
    let project = project!(&with_target(
        r#"on_top("""
            touch /bin/pinger; setcap cap_net_raw+ep /bin/pinger
            trap 'touch /real-time' 40; kill -40 $$
            sleep 100 & kill -STOP $!; until grep -qi 'State:.t' /proc/$!/status; do :; done; kill -CONT $!; kill $!
        """)"#
    ));
    project.install(&find_tool("setcap").unwrap(), "/sbin/setcap");
    project.write("../hold.py", HOLD_LISTENER);
    let held = |line: &str| {
        project
            .script(&format!("python3 ../hold.py '{}' {line}", project.binary().display()))
            .succeeds()
    };
    let traced = held("realise it --json --store ../other").warns(0);
    assert_layer(&project, 1, &[("etc/shadow", "-rw-r----- 0/42")]);
    assert_layer(
        &project,
        2,
        &[("bin/pinger", "-rw-r--r-- 0/0 capability:20"), ("real-time", "-rw-r--r-- 0/0")],
    );
    assert_eq!(traced.tree(), project.realise("it").tree());
    held("shell it --step top -- chown 5:5 /etc/shadow");
}

#[test]
fn a_later_capture_keeps_what_it_leaves_alone_and_changes_what_it_names() {
    let project = project!(&with_target(
        r#"on_top("""
            touch /home/app/new /var/mail/new; sed -i s/secret/other/ /etc/shadow
            chown 9:9 /bin/busybox; /bin/chmod u-s /bin/my-sudo; rmdir /home/app/data; mkdir /home/app/data; chown -h 0:0 /etc/link
        """)"#
    ));
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("home/app", "drwxr-x--- 1000/1000"),
            ("home/app/new", "-rw-r--r-- 0/0"),
            ("home/app/data", "drwxr-xr-x 0/0"),
            ("var/mail", "drwxrwsr-x 0/8"),
            ("etc/shadow", "-rw-r----- 0/42"),
            ("etc/link", "lrwxrwxrwx 0/0"),
            ("bin/busybox", "-rwxr-xr-x 9/9"),
            ("bin/my-sudo", "-rwxr-xr-x 0/0"),
            ("bin/my-twin", "absent"),
        ],
    );
}

#[test]
fn they_follow_a_selection_and_a_folder_that_is_passed_through_stays_as_it_is() {
    let project = project!(&with_target(
        r#"image(name = "it", layers = [
            stack(root, select(BASE, "bin/sh", into = "/var/tmp/first")),
            select(root, ["app/data"], under = "/home", into = "/home/app/copy"),
        ])"#
    ));
    project.realise("it");
    assert_layer(&project, 0, &[("var/tmp", "drwxrwxrwt 0/0")]);
    assert_layer(
        &project,
        1,
        &[
            ("home/app", "drwxr-x--- 1000/1000"),
            ("home/app/copy", "drwxr-xr-x 0/0"),
            ("home/app/copy/app", "drwxr-x--- 1000/1000"),
            ("home/app/copy/app/data", "drwxr-xr-x 1000/1000"),
            ("etc/shadow", "absent"),
        ],
    );
}

#[test]
fn a_bases_privileges_stay_until_a_capture_takes_them() {
    require!("setcap");
    let project = project!(&with_target(
        r#"on_top("""
            /bin/chmod -R go-w,a+rX /bin /var/mail; /bin/chmod g+w /bin/my-twin; /bin/chmod 755 /bin/my-su
            setcap cap_net_raw+ep /bin/my-sudo; ln /etc/shadow /etc/shadow2; /bin/chmod g-s /var/mail
        """)"#
    ));
    project.install(&find_tool("setcap").unwrap(), "/sbin/setcap");
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("bin/my-su", "-rwxr-xr-x 0/0"),
            ("bin/my-su2", "absent"),
            ("bin/my-sudo", "-rwsr-xr-x 0/0 capability:20"),
            ("bin/my-twin", "-rwsrwxr-x 0/0"),
            ("etc/shadow", "-rw-r----- 0/42"),
            ("etc/shadow2", "hrw-r----- 0/42 = etc/shadow"),
            ("var/mail", "drwxr-xr-x 0/8"),
        ],
    );
}

#[test]
fn a_chmod_that_sees_nothing_to_do_takes_the_bits_all_the_same() {
    require!("coreutils");
    for (command, su, sudo, mail) in [
        ("/uutils/chmod u-s /bin/my-su", 'x', 's', 's'),
        ("cd /bin; /uutils/coreutils chmod -v 755 -- my-su my-sudo", 'x', 'x', 's'),
        ("/uutils/chmod -R a-s /bin /var", 'x', 'x', 'x'),
        ("/uutils/chmod -R a+r /bin /var", 's', 's', 's'),
        ("env /missing/chmod u-s /bin/my-su || true", 's', 's', 's'),
    ] {
        let project = project!(&with_target(&format!(
            r#"image(name = "it", layers = [stack(root, on_top("{command}"))])"#
        )));
        project.install(&find_tool("coreutils").unwrap(), "/uutils/coreutils");
        project.sh("ln -s coreutils rootfs/uutils/chmod");
        project.realise("it");
        assert_layer(
            &project,
            0,
            &[
                ("bin/my-su", &format!("-rw{su}r-xr-x 0/0")),
                ("bin/my-sudo", &format!("-rw{sudo}r-xr-x 0/0")),
                ("var/mail", &format!("drwxrw{mail}r-x 0/8")),
            ],
        );
    }
}

#[test]
fn they_follow_a_move_by_busybox_or_gnu_mv() {
    for mv in ["/bin/mv", "/gnu/mv"] {
        let project = project!(&with_target(&format!(
            r#"on_top("""
                touch /home/app/own /tmp/file; chown 6:6 /home/app/own /tmp/file; mkdir /srv
                {mv} /home/app /srv; {mv} /srv/app /srv/home; {mv} /tmp/file /srv
                {mv} /bin/my-sudo /bin/real; {mv} /bin/my-twin /bin/edited; echo >> /bin/edited
                {mv} -n /etc/shadow /bin/my-su || true
            """)"#
        )));
        project.install("/bin/mv".as_ref(), "/gnu/mv");
        project.realise("it");
        assert_layer(
            &project,
            2,
            &[
                ("srv/home", "drwxr-x--- 1000/1000"),
                ("srv/home/data", "drwxr-xr-x 1000/1000"),
                ("srv/home/own", "-rw-r--r-- 6/6"),
                ("srv/file", "-rw-r--r-- 6/6"),
                ("bin/real", "-rwsr-xr-x 0/0"),
                ("bin/edited", "-rwxr-xr-x 0/0"),
                ("bin/my-su", "absent"),
            ],
        );
    }
}

#[test]
fn they_follow_a_copy_that_preserves_owners() {
    for cp in ["/bin/cp", "/gnu/cp"] {
        let project = project!(&with_target(&format!(
            r#"on_top("""
                touch /home/app/own; chown 6:6 /home/app/own; mkdir /srv /srv/merged; cd /srv
                {cp} -a /home/app .; {cp} -fRp /home/app renamed; {cp} -r /home/app plain; /bin/chown 8 renamed/own
                {cp} -a /home/app/. merged; {cp} -a /etc/. merged/
                {cp} -p /etc/link followed; {cp} -a /etc/link link; {cp} -p /bin/my-sudo sudo; {cp} /bin/my-sudo user
                {cp} -p /etc/shadow /tmp; sed -i s/e/E/ /tmp/shadow; mv /tmp/shadow edited
                {cp} -a /home/app gone; rm -r gone; mkdir gone; touch kept; {cp} -pn /etc/shadow kept || true
                {cp} -p /bin/my-twin undone; /bin/chmod u-s undone; {cp} -p /etc/shadow reset; chown 0:0 reset
            """)"#
        )));
        project.install("/bin/cp".as_ref(), "/gnu/cp");
        project.realise("it");
        assert_layer(
            &project,
            2,
            &[
                ("srv/app", "drwxr-x--- 1000/1000"),
                ("srv/app/data", "drwxr-xr-x 1000/1000"),
                ("srv/app/own", "-rw-r--r-- 6/6"),
                ("srv/renamed/data", "drwxr-xr-x 1000/1000"),
                ("srv/renamed/own", "-rw-r--r-- 8/6"),
                ("srv/plain/data", "drwxr-xr-x 0/0"),
                ("srv/plain/own", "-rw-r--r-- 0/0"),
                ("srv/merged/data", "drwxr-xr-x 1000/1000"),
                ("srv/merged/shadow", "-rw-r----- 0/42"),
                ("srv/followed", "-rw-r----- 0/42"),
                ("srv/link", "lrwxrwxrwx 7/7"),
                ("srv/sudo", "-rwsr-xr-x 0/0"),
                ("srv/user", "-rwxr-xr-x 0/0"),
                ("srv/edited", "-rw-r----- 0/42"),
                ("srv/gone", "drwxr-xr-x 0/0"),
                ("srv/kept", "-rw-r--r-- 0/0"),
                ("srv/undone", "-rwxr-xr-x 0/0"),
                ("srv/reset", "-rw-r----- 0/0"),
            ],
        );
    }
}

#[test]
fn an_owner_that_a_step_sets_follows_a_copy_into_its_output() {
    let project = project!(&with_target(
        r#"image(name = "it", layers = [derivation(name = "plain", base = BASE, run = """
            mkdir -p app/data; touch app/data/file; sh /hand-over app; /bin/cp -a app /out; /bin/cp -r app /out/anew
        """)])"#
    ));
    project.write("rootfs/hand-over", "chown -R 5:6 $1");
    project.realise("it");
    assert_layer(
        &project,
        0,
        &[("app/data/file", "-rw-r--r-- 5/6"), ("anew/data/file", "-rw-r--r-- 0/0")],
    );
}

#[test]
fn busybox_changes_only_the_id_that_it_is_given() {
    let project = project!(&with_target(
        r#"on_top("""
            touch /new; /bin/chown 5 /new; /bin/chgrp 6 /new
            /bin/chown -h 0 /etc/link; /bin/chown -R :0 /home/app; /bin/chown 3.4 /var/mail
        """)"#
    ));
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("new", "-rw-r--r-- 5/6"),
            ("etc/link", "lrwxrwxrwx 0/7"),
            ("home/app/data", "drwxr-xr-x 1000/0"),
            ("var/mail", "drwxrwsr-x 3/4"),
        ],
    );
}

#[test]
fn a_copy_has_only_the_privileges_that_cp_is_asked_for() {
    require!("setcap");
    let project = project!(&format!(
        r#"{RECIPE}
first = derivation(name = "first", base = root, capture = "/", run = "setcap cap_net_raw+ep /bin/my-sudo")
second = derivation(name = "second", base = [root, first], capture = "/", run = """
    mkdir -p /srv/loop; ln -s . /srv/loop/a; ln -s . /srv/loop/b; cd /srv; cp() {{ /gnu/cp "$@"; }}
    cp --arch /bin/my-sudo all; cp -p /bin/my-sudo usual; cp --preserve=ownership /bin/my-sudo owner
    cp -a --no-preserve=ownership /etc/shadow anyones; cp --preserve -vt . --reflink=auto /etc/shadow
    cp -p --strip-trailing-slashes -bS -old --sparse auto /etc/shadow rare
    cp -aT /home/app home; touch newer; cp -pu /etc/shadow newer; cp -aL loop copy || true
    (cd /; cp -a --parents home/app/data srv/loop)
    mkdir -p stage/bin; cp -a stage/. /; mv /bin/my-twin twin; cp -a /etc/. /home/app; mv /home/app/data data
""")
targets = {{"it": image(name = "it", layers = [root, first, second])}}"#
    ));
    project.install(&find_tool("setcap").unwrap(), "/sbin/setcap");
    project.install("/bin/cp".as_ref(), "/gnu/cp");
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("srv/all", "-rwsr-xr-x 0/0 capability:20"),
            ("srv/usual", "-rwsr-xr-x 0/0"),
            ("srv/owner", "-rwxr-xr-x 0/0"),
            ("srv/anyones", "-rw-r----- 0/0"),
            ("srv/shadow", "-rw-r----- 0/42"),
            ("srv/rare", "-rw-r----- 0/42"),
            ("srv/home/data", "drwxr-xr-x 1000/1000"),
            ("srv/newer", "-rw-r--r-- 0/0"),
            ("srv/loop/home/app", "drwxr-x--- 1000/1000"),
            ("srv/loop/home/app/data", "drwxr-xr-x 1000/1000"),
            ("srv/twin", "-rwsr-xr-x 0/0"),
            ("srv/data", "drwxr-xr-x 1000/1000"),
            ("home/app", "drwxr-xr-x 0/0"),
        ],
    );
}

#[test]
fn a_folder_that_is_made_anew_after_a_move_is_roots() {
    for (script, home, data) in [
        ("mv /home/app /srv; rm -r /srv; mkdir -p /srv/data", "r-x 0/0", "0/0"),
        (
            "chown 5 /home/app; mv /home/app /srv; /gnu/rm -r /srv; mkdir -p /srv/data",
            "r-x 0/0",
            "0/0",
        ),
        ("mv /home/app /srv; rmdir /srv/data; mkdir /srv/data", "--- 1000/1000", "0/0"),
        (
            "mv /home/app /srv; rmdir /srv/data; mkdir /srv/data; chown 6 /srv/data",
            "--- 1000/1000",
            "6/0",
        ),
        ("mv /home/app /srv; rmdir /srv || true", "--- 1000/1000", "1000/1000"),
        (
            "mv /home/app /tmp/a; mv /tmp/a /home/app; mv /home/app /srv",
            "--- 1000/1000",
            "1000/1000",
        ),
    ] {
        let project = project!(&with_target(&format!(r#"on_top("{script}")"#)));
        project.install("/bin/rm".as_ref(), "/gnu/rm");
        project.realise("it");
        let (home, data) = (format!("drwxr-x{home}"), format!("drwxr-xr-x {data}"));
        assert_layer(&project, 2, &[("srv", &home), ("srv/data", &data)]);
    }
}

#[test]
fn a_file_that_is_made_where_one_was_removed_is_roots() {
    let project = project!(&with_target(
        r#"on_top("""
            cd /bin; cp my-su /tmp/plain; /bin/cp -p my-su2 /tmp/kept; rm my-su my-su2 my-twin /etc/shadow /etc/link
            cp /tmp/plain my-su; /bin/cp -p /tmp/kept my-su2; ln my-sudo my-twin; echo > /etc/new; mv /etc/new /etc/shadow
            cd /var/mail; touch own; chown 5:5 own; rm own; touch own
        """)"#
    ));
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("bin/my-su", "-rwxr-xr-x 0/0"),
            ("bin/my-su2", "absent"),
            ("bin/my-sudo", "-rwsr-xr-x 0/0"),
            ("bin/my-twin", "hrwsr-xr-x 0/0 = bin/my-sudo"),
            ("etc/shadow", "-rw-r--r-- 0/0"),
            ("var/mail/own", "-rw-r--r-- 0/8"),
        ],
    );
}

#[test]
fn a_hard_link_keeps_them_once_the_other_name_is_gone() {
    let project = project!(&with_target(
        r#"on_top("""
            cd /bin; ln my-sudo kept; rm my-sudo
            ln my-twin cleared; /bin/chmod u-s my-twin; rm my-twin
            ln /etc/shadow /etc/backup; echo > /etc/new; mv /etc/new /etc/shadow
            touch a b c d; chown 5:5 a; ln a before; rm a; touch a
            ln b after; chown 6:6 b; rm b
            ln c second; chown 7:7 second; mv second third; rm third
            chown 8:8 d; ln d /tmp/d || cp d /tmp/d; mv /tmp/d refused; ln d a || true
            touch /var/mail/e; ln /var/mail/e mailed; rm /var/mail/e
        """)"#
    ));
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("bin/kept", "-rwsr-xr-x 0/0"),
            ("bin/cleared", "-rwxr-xr-x 0/0"),
            ("etc/backup", "-rw-r----- 0/42"),
            ("bin/before", "-rw-r--r-- 5/5"),
            ("bin/a", "-rw-r--r-- 0/0"),
            ("bin/after", "-rw-r--r-- 6/6"),
            ("bin/c", "-rw-r--r-- 7/7"),
            ("bin/refused", "-rw-r--r-- 0/0"),
            ("bin/mailed", "-rw-r--r-- 0/8"),
        ],
    );
}

#[test]
fn a_layer_may_not_search_for_the_setuid_bits_that_it_cannot_see() {
    let script = "find /bin -perm /6000 -exec chmod a-s {} + || true";
    let project = project!(&format!(
        r#"{RECIPE}
top = derivation(name = "top", base = root, capture = "/", run = "{script}")
targets = {{"top": top, "it": lambda: image(name = "it", layers = [root, select(top, exclude = ["var"])])}}"#
    ));
    let run = project.rdrv("realise it").exits(2);
    let run = run.says(&["`find -perm /6000` in the layer `top`", "chmod -R a-s"]);
    assert!(!run.stderr.contains("Building"), "{}", run.stderr);
    project.realise("top");
}

#[test]
fn a_search_that_the_recipe_does_not_show_fails_the_image_if_it_has_missed_a_file() {
    let project = project!(&with_target(r#"on_top("sh /script")"#));
    let set_id = "setuid or setgid bit of `/bin/my-su`";
    for (script, missed) in [
        ("bits=6000; /bin/find / -xdev -perm /$bits -exec chmod a-s {} + || true", set_id),
        ("cd /bin; /bin/find -L -perm -u+s", set_id),
        ("DPKG_MAINTSCRIPT_PACKAGE=sudo /bin/find /bin -perm /6000", set_id),
        ("/bin/find /home -user 1000", "owner of `/home/app`"),
        ("/bin/find /home/app -user 1000; rm -r /home/app", "owner of `/home/app`"),
        ("mv /home/app /srv; /bin/find /srv ! -user 0", "owner of `/home/app`"),
        ("/bin/find /home -type f ! -user 1000 -exec rm {} +", "owner of `/home/app`"),
        ("mkdir /srv; /bin/cp -p /bin/my-su /srv; /bin/find /srv -perm /6000", set_id),
        ("/bin/find /etc/shadow -group 42", "group of `/etc/shadow`"),
        ("mkdir /srv; chown 5 /srv; /bin/find /srv -user 5", "owner that it had given"),
    ] {
        project.write("rootfs/script", script);
        project.rdrv("realise it").exits(1).says(&["top", missed, "name the files"]);
    }
    project.write(
        "rootfs/script",
        "mkdir /new; /bin/find /new /tmp /etc -perm /6000; /bin/find /bin -perm /022
        /bin/find /bin /var -user 5; /bin/find /new -user 0 -exec chown 5 {} +
        /bin/find /home ! -user 6 -exec /bin/chown 6 {} +",
    );
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[("new", "drwxr-xr-x 5/0"), ("home/app", "drwxr-x--- 6/1000"), ("bin", "absent")],
    );
}

#[test]
fn no_privilege_outlasts_what_would_take_it_in_linux() {
    require!("setcap");
    let project = project!(&with_target(
        r#"on_top("""
            mkdir /srv; cd /srv; echo > chowned; chown 5 chowned; chmod 6755 chowned; chown 0:0 chowned
            echo first > rewritten; setcap cap_kill+ep rewritten; echo other > rewritten
            cp /bin/my-twin copy; mv copy /bin/my-twin
            mv /bin/my-sudo /tmp/a; /bin/chmod u-s /tmp/a; mv /tmp/a sudo
            mkdir /tmp/unpacked; chown 9:9 /tmp/unpacked; chown 0:0 /tmp/unpacked; mv /tmp/unpacked .
            echo > /tmp/b; chown 5 /tmp/b; setcap cap_kill+ep /tmp/b; mv /tmp/b first; echo > /tmp/b; mv /tmp/b second
        """)"#
    ));
    project.install(&find_tool("setcap").unwrap(), "/sbin/setcap");
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("srv/chowned", "-rwxr-xr-x 0/0"),
            ("srv/rewritten", "-rw-r--r-- 0/0"),
            ("bin/my-twin", "-rwxr-xr-x 0/0"),
            ("srv/sudo", "-rwxr-xr-x 0/0"),
            ("srv/unpacked", "drwxr-xr-x 0/0"),
            ("srv/first", "-rw-r--r-- 5/0 capability:20"),
            ("srv/second", "-rw-r--r-- 0/0"),
        ],
    );
}

#[test]
fn an_owner_outlasts_a_chain_of_moves_and_edits() {
    let project = project!(&with_target(
        r#"on_top("""
            cd /etc; sed -i s/e/E/ shadow; mv shadow moved; sed -i s/c/C/ moved
            touch old new; chown 6 new; chown 5 old; mv new old
            mv /home/app /tmp/a; mv /tmp/a /tmp/b; rmdir /var/tmp; mv /tmp/b /var/tmp
            /bin/busybox chmod g+w /bin/my-twin
        """)"#
    ));
    project.realise("it");
    assert_layer(
        &project,
        2,
        &[
            ("etc/moved", "-rw-r----- 0/42"),
            ("etc/old", "-rw-r--r-- 6/0"),
            ("var/tmp", "drwxr-x--- 1000/1000"),
            ("var/tmp/data", "drwxr-xr-x 1000/1000"),
            ("bin/my-twin", "-rwsrwxr-x 0/0"),
        ],
    );
}

#[test]
fn a_selection_from_a_stack_of_captures_has_the_changes_of_all() {
    let project = project!(&format!(
        r#"{RECIPE}
first = derivation(name = "first", base = root, capture = "/", run = "/bin/chmod u-s /bin/my-sudo")
second = derivation(name = "second", base = [root, first], capture = "/", run = "ln /bin/my-sudo /bin/other")
opened = select(stack(root, select(root, under = "/var/tmp", into = "/etc")), under = "/etc", into = "/copy")
targets = {{"it": image(name = "it", layers = [root, select(stack(first, second), exclude = ["var"]), opened])}}"#
    ));
    project.realise("it");
    assert_layer(&project, 1, &[("bin/my-sudo", "-rwxr-xr-x 0/0")]);
    assert_layer(&project, 2, &[("copy", "drwxr-xr-x 0/0")]);
}

#[test]
fn a_stack_of_captures_has_a_folders_last_mode() {
    let project = project!(&format!(
        r#"{RECIPE}
def it():
    steps = []
    for run in ["chmod 700 /home", "rm -r /home", "mkdir /home"]:
        steps.append(derivation(name = "top%d" % len(steps), base = [root] + steps, capture = "/", run = run))
    return image(name = "it", layers = [select(stack(*steps), "home")])

targets = {{"it": it}}"#
    ));
    project.realise("it");
    assert_layer(&project, 0, &[("home", "drwxr-xr-x 0/0")]);
}

#[test]
fn a_low_limit_on_open_files_loses_no_owner() {
    let project = project!(&with_target(
        r#"on_top("mkdir /new; cd /new; seq 400 | xargs touch; chown -R 5:5 /new; mv /new /done")"#
    ));
    project.script("ulimit -n 200; rdrv realise it").succeeds();
    let listing = project.layer_listings("it").swap_remove(2);
    assert_eq!(listing.values().filter(|it| it.ends_with(" 5/5")).count(), 401);
}

#[test]
fn a_home_follows_its_users_number_and_the_last_chown_counts() {
    let project = project!(&format!(
        r#"{RECIPE}
def it():
    layers, scripts = [BASE, system], ["echo %s:1000::/home/app: > /etc/passwd" % it for it in ["app:x:1000", "dev:x:2000"]]
    for run in scripts + ["chown %d /var/tmp" % it for it in [7, 8, 7]]:
        layers.append(derivation(name = "top%d" % len(layers), base = layers, capture = "/", run = run))
    return image(name = "it", layers = layers)

targets = {{"it": it}}"#
    ));
    project.realise("it");
    assert_layer(&project, 3, &[("home/app/data", "drwxr-xr-x 2000/1000"), ("var/mail", "absent")]);
    assert_layer(&project, 6, &[("var/tmp", "drwxrwxrwt 7/0")]);
}

#[test]
fn a_selection_keeps_an_edited_files_owner_and_its_own_top_folder() {
    let project = project!(&with_target(
        r#"image(name = "it", layers = [
            select(on_top("echo more >> /etc/shadow"), "etc/shadow"),
            select(root, under = "/home/app", into = "/srv/home"),
            select(derivation(name = "out", base = BASE, run = "touch /out/a; chown -R 9:9 /out; chmod 710 /out"), into = "/app"),
            select(root, under = "/home/app", into = "/etc"),
        ])"#
    ));
    project.realise("it");
    assert_layer(&project, 0, &[("etc/shadow", "-rw-r----- 0/42")]);
    assert_layer(&project, 1, &[("srv", "drwxr-xr-x 0/0"), ("srv/home", "drwxr-x--- 1000/1000")]);
    assert_layer(&project, 2, &[("app", "drwx--x--- 9/9"), ("app/a", "-rw-r--r-- 9/9")]);
    assert_layer(&project, 3, &[("etc", "drwxr-xr-x 0/0"), ("etc/data", "drwxr-xr-x 1000/1000")]);
}

#[test]
fn a_step_changes_the_real_mode_of_a_selections_top_folder() {
    for (capture, run, folder, mode) in [
        (r#""/""#, "/bin/chmod 755 /app", "app", "rwxr-xr-x"),
        (r#""/""#, "/bin/chmod -R o+X /app", "app", "rwxr-x--x"),
        (r#""/""#, "/bin/chmod g+w /app", "app", "rwxrwx---"),
        (r#""/""#, "/bin/chmod go-w /app; touch /app/new", "app", "rwxr-x---"),
        (r#""/""#, "mv /app /moved", "moved", "rwxr-x---"),
        (r#""/""#, "/bin/cp -a /app /copy; /bin/chmod g+w /copy", "copy", "rwxrwx---"),
        (r#""/""#, "rm -r /app; mkdir /app", "app", "rwxr-xr-x"),
        (r#""/""#, "rm -r /app; mv /etc /app", "app", "rwxr-xr-x"),
        ("None", "/bin/cp -a /app /out", "app", "rwxr-x---"),
        ("None", "/bin/cp -a /app /out; /bin/chmod o+r /out/app", "app", "rwxr-xr--"),
    ] {
        let project = project!(&format!(
            r#"{RECIPE}
app = select(root, under = "/home/app", into = "/app")
top = derivation(name = "top", base = [BASE, system, app], capture = {capture}, run = "{run}")
below = [BASE, {}]
targets = {{"it": image(name = "it", layers = below + [top, select(stack(*(below + [top])), into = "/again")])}}"#,
            if capture == "None" { "system" } else { "stack(system, app)" }
        ));
        project.realise("it");
        let layers = project.layer_listings("it");
        assert_eq!(&layers[2][folder][1..10], mode, "{run}");
        assert_eq!(&layers[3][&format!("again/{folder}")][1..10], mode, "{run}, in a stack");
    }
}

#[test]
fn a_slim_image_keeps_the_state_folders_and_the_owner_of_what_an_app_edits() {
    let project = project!(&format!(
        r#"{RECIPE}
app = derivation(name = "app", base = root, capture = "/", run = "echo more >> /etc/shadow; chown 5 /var/tmp")
needed = runtime_closure(root, app, folders = ["/var/mail", "/nowhere"])
targets = {{"it": image(name = "it", layers = [needed, app])}}"#
    ));
    project.realise("it");
    assert_layer(
        &project,
        0,
        &[
            ("home/app/data", "drwxr-xr-x 1000/1000"),
            ("var/mail", "drwxrwsr-x 0/8"),
            ("bin", "absent"),
        ],
    );
    assert_layer(&project, 1, &[("etc/shadow", "-rw-r----- 0/42"), ("var/tmp", "drwxrwxrwt 5/0")]);
}

#[test]
fn a_new_owner_changes_the_layer_and_no_build_that_follows() {
    let project = project!(&with_target(r#"on_top("touch /top")"#));
    project.realise("it");
    project.edit_recipe("0:42", "0:43");
    let built = project.realise("it").steps("built");
    assert!(
        built.contains(&"system".to_owned()) && !built.contains(&"top".to_owned()),
        "{built:?}"
    );
    assert_layer(&project, 1, &[("etc/shadow", "-rw-r----- 0/43")]);
}

#[test]
fn a_capture_that_was_recorded_without_them_runs_again_and_a_plain_step_does_not() {
    let project = project!(&format!(
        r#"{RECIPE}
plain = derivation(name = "plain", base = root, run = "echo compiling; echo > /out/a; ln /out/a /out/b")
targets = {{"plain": plain, "it": image(name = "it", layers = [BASE, system, plain])}}"#
    ));
    project.realise("plain --store ../store");
    for entry in std::fs::read_dir(project.outside.join("store/records")).unwrap() {
        let path = entry.unwrap().path();
        let mut record: serde_json::Value =
            serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        record.as_object_mut().unwrap().remove("attributes");
        std::fs::remove_file(&path).unwrap();
        std::fs::write(path, record.to_string()).unwrap();
    }
    let run =
        project.realise("it --store ../store --verbose").says(&["Building attributes:system"]);
    assert!(!run.stderr.contains("compiling"), "{}", run.stderr);
    assert_layer(&project, 1, &[("etc/shadow", "-rw-r----- 0/42")]);
    assert_layer(&project, 2, &[("b", "-rw-r--r-- 0/0")]);

    project.rdrv("verify --rebuild it --step plain --replace --store ../store").succeeds();
    project.realise("it --store ../store");
    assert_layer(&project, 2, &[("b", "hrw-r--r-- 0/0 = a")]);
}

#[test]
fn they_travel_with_a_cached_capture_under_its_signature() {
    let cached = Cached::new(project!(&format!(
        r#"{RECIPE}
targets = {{"root": root, "it": image(name = "it", layers = [BASE, system])}}"#
    )));
    cached.push("a", "root");
    let run = cached.rdrv(&cached.pushing("b", "realise it")).succeeds();
    assert!(!run.stderr.contains("Building"), "{}", run.stderr);
    assert_layer(&cached, 1, &[("etc/shadow", "-rw-r----- 0/42")]);

    cached.sh(r#"sed -i 's/"gid":42/"gid":43/' ../cache/records/*"#);
    cached.rdrv(&cached.pushing("c", "realise it")).succeeds().says(&["has been altered"]);
    assert_layer(&cached, 1, &[("etc/shadow", "-rw-r----- 0/42")]);
}

#[test]
fn they_outlast_a_suspended_build() {
    let project = project!(
        r#"
long = derivation(name = "long", base = BASE, capture = "/", resumable = True, run = {
    "first": "touch /early; chown 3:4 /early; chmod 2755 /early",
    "second": "[ -e /tmp/begun ] || { touch /tmp/begun; echo waiting; sleep 600; }",
})
targets = {"it": image(name = "it", layers = [long])}"#
    );
    let child = project.spawn("realise it --store ../store");
    wait_until("it waits", || {
        project.sh("cat ../store/logs/* 2> /dev/null || true").contains("waiting")
    });
    send_signal(&child, Signal::SIGINT);
    project.finish(child).exits(130);
    project.realise("it --store ../store");
    assert_layer(&project, 0, &[("early", "-rwxr-sr-x 3/4")]);
}
