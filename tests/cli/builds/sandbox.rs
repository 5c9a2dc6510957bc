//! What a build can see and change. Each test runs as the tests' own user and as a plain user.

use crate::support::http::Server;
use crate::support::sleeper::{marker, sleepers};
use crate::support::{Project, require};

/// Calls `test` with a project whose one target, `probe`, runs `script`.
fn as_each_user(script: &str, test: impl Fn(&mut Project)) {
    require!("busybox");
    for is_plain in [false, true] {
        let mut project = Project::with_busybox(
            r#"
def probe():
    return derivation(
        name = "probe",
        base = BASE,
        src = local("src"),
        inputs = {"data": local("data")},
        flags = {"VALUE": setting("value", "")},
        run = ". /in/data/script",
    )

targets = {"probe": probe}
"#,
        );
        project.write("src/source", "source\n");
        project.write("data/input", "input\n");
        let refused =
            "refused() { if (eval \"$1\") 2>/dev/null; then echo \"allowed: $1\"; exit 1; fi; }";
        project.write("data/script", format!("{refused}\n{script}"));
        if is_plain {
            project.drop_privileges();
        }
        test(&mut project);
    }
}

#[test]
fn the_environment_is_fixed() {
    let script = "{ env | grep -vE '^(SHLVL|PWD|_)=' | sort; hostname; umask; id -u; pwd; date +%Z; stat -c %Y source /bin; \
        [ -t 0 ] || [ -t 1 ] || echo no terminal; } > /out/seen";
    as_each_user(script, |project| {
        project.env.extend([("SECRET".into(), "hunter2".into()), ("TZ".into(), "JST-9".into())]);
        project.realise("probe --jobs 3");
        insta::allow_duplicates!(insta::assert_snapshot!(project.read("result/probe/seen"), @r"
        CARGO_BUILD_JOBS=3
        CMAKE_BUILD_PARALLEL_LEVEL=3
        CTEST_PARALLEL_LEVEL=3
        HOME=/tmp
        JOBS=3
        LANG=C.UTF-8
        MAKEFLAGS=-j3
        MAX_JOBS=3
        PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
        SOURCE_DATE_EPOCH=315532800
        TZ=UTC
        VALUE=
        localhost
        0022
        0
        /src
        UTC
        315532800
        315532800
        no terminal
        "));
    });
}

#[test]
fn a_build_that_a_real_time_signal_kills_reports_its_status() {
    as_each_user("kill -40 $$", |project| {
        project.rdrv("realise probe").exits(1).says(&["168"]);
    });
}

#[test]
fn a_build_cannot_see_the_hosts_files() {
    let script = r#"
        ls -A / /dev /tmp > /out/seen
        refused 'cat "$VALUE"'
        refused 'cat "/proc/1/root$VALUE"'
        refused 'cat "/../../../..$VALUE"'
        refused 'cat <&7'
        refused 'head -c 1 /proc/1/exe'
        refused 'readlink /proc/1/fd/3'
    "#;
    as_each_user(script, |project| {
        let secret = project.outside.join("secret");
        std::fs::write(&secret, "secret").unwrap();
        // Through a shell that leaves the file open on descriptor 7.
        project
            .script(&format!("rdrv realise probe --set value='{0}' 7<'{0}'", secret.display()))
            .succeeds();
        let seen =
            project.read("result/probe/seen").split_whitespace().collect::<Vec<_>>().join(" ");
        let devices = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero";
        assert_eq!(seen, format!("/: bin dev etc in out proc src tmp /dev: {devices} /tmp:"));
    });
}

#[test]
fn a_build_cannot_see_the_hosts_processes() {
    let script = r#"
        echo /proc/[0-9]* > /out/seen
        refused 'kill -0 "$VALUE"'
        refused 'cat /proc/*/environ | grep -q hunter2'
    "#;
    as_each_user(script, |project| {
        project.set_env("SECRET", "hunter2");
        project.realise(&format!("probe --set value={}", std::process::id()));
        assert_eq!(project.read("result/probe/seen"), "/proc/1 /proc/2\n");
    });
}

#[test]
fn the_network_is_a_loopback_of_its_own() {
    let script = r#"
        refused 'wget -q -O /out/got "$VALUE"'
        ip -o link | grep -v DOWN | cut -d ' ' -f 2 > /out/seen
        httpd -p 127.0.0.1:80 -h /in/data
        wget -q -O - http://127.0.0.1/input >> /out/seen
    "#;
    as_each_user(script, |project| {
        let server = Server::serving("from the host");
        project.realise(&format!("probe --set value={}", server.url("file")));
        assert_eq!(project.read("result/probe/seen"), "lo:\ninput\n");
        assert_eq!(server.requests().len(), 0);
    });
}

#[test]
fn a_build_that_tries_to_download_is_told_why_it_cannot() {
    // Silenced, so that only the kernel can tell. 192.0.2.1 is reserved for examples.
    as_each_user("[ -z \"$VALUE\" ] || wget -q \"$VALUE\" 2>/dev/null; exit 3", |project| {
        for address in ["http://192.0.2.1/file", "http://downloads.example/file"] {
            project
                .rdrv(&format!("realise probe --set value={address}"))
                .exits(1)
                .says(&["builds have no network"]);
        }
        assert!(!project.rdrv("realise probe").exits(1).stderr.contains("network"));
    });
}

#[test]
fn inputs_and_store_cannot_be_changed() {
    let script = r#"
        refused 'echo x >> /in/data/input'
        refused 'chmod 777 /in/data/input'
        refused 'touch /in/data/new'
        refused 'rm /in/data/input'
        refused 'ln /in/data/input /out/link'
        refused 'mount -o remount,rw,bind /in/data'
        refused 'umount /in/data'
        echo changed >> source
        chmod 777 source
        rm /bin/ls
        chmod 700 /bin/busybox
        cp source /out
    "#;
    as_each_user(script, |project| {
        project.realise("probe");
        project.realise("probe --set value=again").built(&["probe"]);
        assert_eq!(project.read("result/probe/source"), "source\nchanged\n");
        assert_eq!(project.read("src/source"), "source\n");
        project.rdrv("verify").succeeds();
    });
}

#[test]
fn the_kernel_cannot_be_changed() {
    // Each attempt would leave things as they are, were it allowed.
    let script = r#"
        refused ': >> /proc/sys/kernel/core_pattern'
        refused ': >> /proc/sys/vm/swappiness'
        refused 'chmod 444 /proc/version'
        refused 'chmod 666 /dev/null'
        refused 'chmod 666 /dev/stdin'
        refused 'mknod /tmp/zero c 1 5'
        refused 'mount -t tmpfs none /tmp'
        refused 'unshare -U true'
        refused 'hostname localhost'
        grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status | tr -d '\t' > /out/seen
    "#;
    as_each_user(script, |project| {
        project.realise("probe");
        assert_eq!(
            project.read("result/probe/seen"),
            "CapEff:000000000004043a\nCapBnd:000000000004043a\nNoNewPrivs:1\n"
        );
    });
}

#[test]
fn sandbox_set_up_does_not_follow_a_bases_symlinks_to_the_host() {
    as_each_user("true", |project| {
        project.sh("mkdir ../victim; chmod 777 ../victim; for name in in tmp src; do ln -s \"$PWD/../victim\" rootfs/$name; done");
        project.realise("probe").built(&["probe"]);
        assert_eq!(project.listing("../victim"), [""; 0]);
    });
}

#[test]
fn owners_and_special_bits_do_not_reach_the_output() {
    let script = "cd /out; echo a > setuid; chown 12:34 setuid; chmod 6755 setuid; echo b > hidden; chmod 0 hidden
        mkdir -m 1777 sticky; mkdir fixed; echo c > fixed/file; ln fixed/file twin; chmod 555 fixed; mkdir -p shut/in; chmod 0 shut";
    let trees = std::cell::RefCell::new(Vec::new());
    as_each_user(script, |project| {
        trees.borrow_mut().push(project.realise("probe").tree());
        let modes = ["setuid", "hidden", "sticky", "fixed", "shut"]
            .map(|name| project.mode(&format!("result/probe/{name}")));
        assert_eq!(modes, [0o755, 0, 0o1777, 0o555, 0]);
        project.rdrv("verify").succeeds();
        project.sh("rm -r result");
        project.rdrv("gc").succeeds();
        assert_eq!(
            [project.listing("store/results"), project.listing("store/tmp")].concat(),
            [""; 0]
        );
    });
    assert!(trees.borrow().windows(2).all(|pair| pair[0] == pair[1]));
}

#[test]
fn no_process_outlives_its_build() {
    as_each_user(
        "setsid sleep \"$VALUE\" & until ps | grep -q \"[s]leep $VALUE\"; do :; done",
        |project| {
            let marker = marker();
            project.realise(&format!("probe --set value={marker}"));
            assert_eq!(sleepers(&marker), []);
        },
    );
}

/// Two builds in a row, on one core.
fn in_a_row(first: &str, second: &str) -> Project {
    let project = Project::with_busybox(
        r#"
def step(name, **inputs):
    return derivation(name = name, base = BASE, src = local(name), inputs = inputs, run = ". ./script")

targets = {"it": step("second", first = step("first"))}
"#,
    );
    let note = "readlink /proc/self/ns/net > /out/network";
    project.write("first/script", format!("{note}\n{first}"));
    project.write("second/script", format!("{note}; cp /in/first/network /out/earlier\n{second}"));
    project.realise("it --jobs 1");
    project
}

#[test]
fn a_build_inherits_nothing_from_the_previous_build_of_its_helper() {
    require!("busybox");
    let look = "{ echo $$; umask; ulimit -n; hostname; ls -A / /tmp /dev /dev/shm /proc/self/fd; \
        cat /proc/net/snmp; wc -l /proc/net/unix; grep -E '^(Cap|Sig[BI]|Seccomp|NoNew)' /proc/self/status; } > /tmp/seen";
    let project = in_a_row(
        &format!(
            "{look}; mv /tmp/seen /out; touch /left /tmp/left /dev/left /dev/shm/left; \
            umask 077; ulimit -n 50; hostname left || true; sleep 600 &"
        ),
        &format!("{look}; diff /in/first/seen /tmp/seen; [ -z \"$(pidof sleep)\" ]"),
    );
    assert_eq!(project.read("result/it/network"), project.read("result/it/earlier"));
}

#[test]
fn a_network_namespace_that_had_traffic_is_not_reused() {
    require!("busybox");
    in_a_row(
        "cat /proc/net/snmp > /out/unused; echo hello | nc -l -p 4000 & until nc 127.0.0.1 4000; do sleep 0.05; done",
        "diff /in/first/unused /proc/net/snmp; [ -z \"$(cat /proc/net/tcp* | grep :0FA0)\" ]",
    );
}
