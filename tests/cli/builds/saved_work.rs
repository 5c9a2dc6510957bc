//! Stopping a build, and resuming it here or elsewhere. `tests/real-resume` does the same with
//! CMake.

use nix::sys::signal::Signal;

use crate::support::cache::Cached;
use crate::support::servers::Daemon;
use crate::support::sleeper::{marker, sleepers, wait_for_sleepers};
use crate::support::{Project, Run, project, require, send_signal, wait_until};

/// A recipe whose phase `long` sleeps until it is stopped on its first two runs, and finishes on
/// the third.
fn recipe(marker: &str) -> String {
    format!(
        r#"
LONG = """
echo piece >> /out/pieces
[ $(wc -l < /out/pieces) = 3 ] || {{ echo waiting; sleep {marker}; }}
"""
long = derivation(name = "long", base = BASE, flags = {{"V": setting("v", "1")}}, resumable = setting("resumable", True),
    run = {{"prepare": "echo prepared >> /out/prepared", "long": setting("trap", "") + LONG, "last": setting("last", "touch /out/last")}})
targets = {{"it": derivation(name = "it", base = BASE, inputs = {{"long": long}}, run = "cp /in/long/* /out")}}
"#
    )
}

/// Ends the run by a signal once its build waits.
fn stop(project: &Project, line: &str, marker: &str, signal: Signal) -> Run {
    let rdrv = project.spawn(format!("realise it --json {line}").trim_end());
    wait_for_sleepers(marker, 1);
    send_signal(&rdrv, signal);
    let run = project.finish(rdrv);
    wait_until("the build has ended", || sleepers(marker).is_empty());
    run
}

/// Stops the build by `--deadline`. On a busy machine a deadline may pass before the build starts,
/// so longer ones are tried in turn.
fn cut(cached: &Cached, store: &str) -> Run {
    let mut runs = [12, 24, 48].into_iter().map(|seconds| {
        let line = format!("realise it --json --verbose --deadline {seconds}s");
        cached.rdrv(&cached.pushing(store, &line))
    });
    runs.find(|run| run.stderr.contains("long> waiting")).unwrap().exits(75)
}

#[test]
fn saved_work_moves_between_stores_through_a_cache_and_is_dropped_when_done() {
    require!("docker-registry", "htpasswd");
    for has_registry in [false, true] {
        let mut cached = Cached::new(project!(&recipe(&marker())));
        let registry = has_registry.then(|| Daemon::registry(&cached, true));
        if let Some(registry) = &registry {
            cached.url = format!("oci://127.0.0.1:{}/cache", registry.port);
        }
        let run = cut(&cached, "a").says(&["stopped at the deadline; the work on long is saved"]);
        assert_eq!([run.steps("suspended"), run.steps("skipped")], [["long"], ["it"]]);
        cut(&cached, "b");
        cached.gc("--max-age 1h").succeeds();

        // The first store has work of its own, and the cache's has got further.
        cached.push("a", "it").built(&["it", "long"]).warns(0);
        assert_eq!(
            cached.sh("cd result/it; cat last pieces prepared"),
            "piece\npiece\npiece\nprepared\n"
        );
        assert_eq!(cached.rdrv("log it --step long --store ../a").stdout, "waiting\nwaiting\n");
        assert_eq!(cached.sh("find ../a/saved ../cache/saved -type f 2> /dev/null || true"), "");
    }
}

#[test]
fn signals_save_locally_and_gc_keeps_the_work_for_its_own_key_alone() {
    let marker = marker();
    let cached = Cached::new(project!(&recipe(&marker)));
    let pushing = format!("--push {} --signing-key key", cached.url);
    assert_eq!(
        stop(&cached, &pushing, &marker, Signal::SIGINT).exits(130).steps("suspended"),
        ["long"]
    );
    assert!(!cached.has("../cache/saved"));
    cached.rdrv("gc").succeeds();
    assert!(
        !stop(&cached, "--set v=2", &marker, Signal::SIGTERM)
            .exits(143)
            .stderr
            .contains("Resuming")
    );
    stop(&cached, "", &marker, Signal::SIGTERM).says(&["Resuming long"]);
    cached.rdrv("verify").succeeds();
    cached.realise("it");
    assert_eq!(cached.read("result/it/prepared"), "prepared\n");

    assert!(
        !stop(&cached, "--set v=2 --fresh", &marker, Signal::SIGINT).stderr.contains("Resuming")
    );
}

#[test]
fn a_resumed_build_that_writes_nothing_before_the_deadline_fails() {
    let marker = marker();
    let project = project!(&format!(
        r#"targets = {{"it": derivation(name = "it", base = BASE, resumable = True, run = "touch /tmp/begun; sleep {marker}")}}"#
    ));
    stop(&project, "", &marker, Signal::SIGINT);
    project.rdrv("realise it --deadline 3s").exits(1).says(&["would get no further"]);
}

#[test]
fn an_unclean_stop_saves_nothing() {
    let marker = marker();
    let project = project!(&recipe(&marker));
    stop(&project, "", &marker, Signal::SIGKILL);
    project
        .rdrv("realise it --set resumable=0 --deadline 3s")
        .exits(1)
        .says(&["would get no further", "make `long` `resumable`"]);
    project.write("derivations/tracks/default.toml", r#"trap = "trap '' INT""#);
    let run = stop(&project, "", &marker, Signal::SIGINT)
        .says(&["`long` did not end within 15 s of SIGINT"]);
    assert_eq!(run.steps("suspended"), [""; 0]);
    assert_eq!(project.listing("store/saved"), [""; 0]);
}

#[test]
fn build_folders_are_saved_after_every_process_exits_and_restored_exactly() {
    let marker = marker();
    let mut project = project!(&format!(
        r#"
LOOK = "look() {{ for path in $(find /src /tmp/work /opt /bin/vi /bin/ls | sort); do stat -c '%n %y %a %h %F' $path; done; }}\n"
PREPARE = LOOK + """
rm /bin/ls /src/deleted; rm -r /src/anew; mkdir -p /src/anew /opt/shut /tmp/work; touch /src/touched
cd /tmp/work; echo a > a; ln a b; ln -s a link; mkfifo pipe; touch ../empty /opt/shut/file; chmod 0 a /opt/shut
look > /tmp/before 2>&1
"""
LONG = """
[ ! -e /tmp/cleaned ] || exit 0
touch /tmp/half
sh -c "trap 'sleep 0.5; rm /tmp/half; touch /tmp/cleaned' INT; sleep {marker}"
"""
CHECK = LOOK + "look > /tmp/after 2>&1; diff /tmp/before /tmp/after; [ ! -e /tmp/half ]; cp /tmp/after /out"
targets = {{"it": derivation(name = "it", base = BASE, src = local("src"), resumable = True, run = {{"prepare": PREPARE, "long": LONG, "check": CHECK}})}}
"#
    ));
    ["src/deleted", "src/touched", "src/anew/old"].iter().for_each(|path| project.write(path, "x"));
    project.drop_privileges();
    stop(&project, "", &marker, Signal::SIGINT);
    project.realise("it");
    let listing = project.read("result/it/after");
    assert!(
        listing.contains(" 0 2 regular file")
            && listing.contains("fifo")
            && !listing.contains("old"),
        "{listing}"
    );
}

#[test]
fn saved_work_that_is_damaged_or_untrusted_is_refused_by_name() {
    let marker = marker();
    let cached = Cached::new(project!(&recipe(&marker)));
    cut(&cached, "a");
    let refused = |line: &str, complaint: &[&str]| {
        let run = stop(&cached, line, &marker, Signal::SIGINT).says(complaint);
        assert!(!run.stderr.contains("Restored"), "{}", run.stderr);
    };
    let stranger = cached.rdrv("keygen other").stdout;
    refused(
        &format!("--store ../b --cache {} --trust {}", cached.url, stranger.trim()),
        &["`long`", "not trusted"],
    );

    // Not even a trusted record of saved work can pass for an output.
    cached.sh("mkdir -p ../cache/records; cp ../cache/saved/* ../cache/records");
    cached
        .rdrv(&cached.reading("c", "plan it"))
        .succeeds()
        .says(&["has been altered", "build    long"]);
    cached.sh("rm ../cache/records/*; for pack in ../cache/packs/*; do echo damaged > $pack; done");
    refused(cached.reading("c", "").trim_start(), &["`long`", "does not match its hash"]);

    cached.sh("file=$(grep -rlx piece ../a/blobs); echo peace > $file; touch -d @315532800 $file");
    refused("--store ../a", &["not using the saved work of `long`", "does not match its hash"]);
}

#[test]
fn a_cache_replaces_a_damaged_file_of_saved_work() {
    let marker = marker();
    let cached = Cached::new(project!(&recipe(&marker)));
    cut(&cached, "a");
    cached.sh("file=$(grep -rlx piece ../a/blobs); echo peace > $file; touch -d @315532800 $file");
    stop(&cached, cached.reading("a", "").trim_start(), &marker, Signal::SIGINT)
        .says(&["Restored"]);
}

#[test]
fn work_on_a_private_source_is_not_pushed() {
    let cached = Cached::new(project!(&recipe(&marker())));
    cached.write("secret", "x");
    let source =
        format!("url('file://{}', private = True)", cached.outside.join("secret").display());
    cached.sh("mv secret ..");
    cached.edit_recipe("name = \"long\",", &format!("name = \"long\", src = {source},"));
    cut(&cached, "a").says(&["the work on `long` stays in this store"]);
    assert!(!cached.has("../cache/saved"));
}

#[test]
fn a_failure_after_resuming_keeps_the_work_and_suggests_fresh() {
    let marker = marker();
    let project = project!(&recipe(&marker));
    project.write("derivations/tracks/default.toml", "last = 'exit 3'");
    stop(&project, "", &marker, Signal::SIGINT);
    stop(&project, "", &marker, Signal::SIGINT);
    project.rdrv("realise it").exits(1).says(&["its phase `last` exited with status 3", "--fresh"]);
    assert_eq!(project.listing("store/saved").len(), 1);
}
