//! `rdrv gc --cache`: what it removes, and how it keeps out of the way of pushes.

use crate::support::cache::{CHAIN, Cached, noise};
use crate::support::http::{Server, forward};
use crate::support::servers::Daemon;
use crate::support::{project, require, wait_until};

#[test]
fn gc_keeps_the_packs_of_a_push_in_progress() {
    require!("nginx", "htpasswd", "openssl");
    let mut cached = Cached::new(project!(CHAIN));
    let nginx = Daemon::nginx(&cached, false);
    // Delays the record, so that the packs are in the cache while no record refers to them.
    let (port, gate) = (nginx.port, std::sync::Arc::new(std::sync::Barrier::new(2)));
    let held = std::sync::Arc::clone(&gate);
    let first = std::sync::Once::new();
    let front = Server::with_bodies(move |_, head, body| {
        if head.starts_with("PUT /records/") {
            first.call_once(|| _ = [held.wait(), held.wait()]);
        }
        forward(port, head, body)
    });
    cached.url = front.url("");
    let push = cached.spawn(&cached.pushing("a", "realise tool"));
    gate.wait();
    cached.gc("--max-age 0s").succeeds();
    gate.wait();
    cached.finish(push).succeeds();
    cached.pull("b", "tool").substituted(&["tool"]).warns(0);
}

#[test]
fn a_push_waits_while_gc_sweeps() {
    let cached = Cached::new(project!(CHAIN));
    cached.push("a", "tool");
    cached.sh("date +%s | tr -d '\\n' > ../cache/meta/sweep");
    cached.sh(&format!("mkdir ../cache/sweepers; date +%s > ../cache/sweepers/{}", "0".repeat(64)));
    cached.gc("").exits(1).says(&["another `rdrv gc`"]);
    let push = cached.spawn(&cached.pushing("a", "realise lib"));
    wait_until("the push has its lease", || cached.listing("../cache/leases").len() == 1);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(cached.listing("../cache/packs").len(), 1);
    cached.sh("rm ../cache/meta/sweep");
    cached.finish(push).succeeds().says(&["for `rdrv gc` to finish"]);
    cached.pull("b", "lib").substituted(&["lib"]);
}

#[test]
fn gc_by_age_keeps_entries_that_a_recent_push_used() {
    let cached = Cached::new(project!(CHAIN));
    cached.push("a", "app");
    cached.sh("cd ../cache; sed -i -E 's/\"pushed\":[0-9]+/\"pushed\":1/' records/*; find . -type f -exec touch -d '40 days ago' {} +");
    cached.push("b", "lib").built(&[]);
    cached.gc("--max-age 30d").succeeds().says(&["removed 1 step "]);
    assert_eq!(cached.listing("../cache/packs").len(), 2);
    cached.pull("c", "app").built(&["app"]).warns(0);
}

#[test]
fn gc_by_size_takes_the_largest_among_entries_of_one_age() {
    let cached = Cached::new(project!(CHAIN));
    cached.write("rootfs/large", noise(0, 3_000_000));
    cached.write("derivations/tracks/default.toml", "script = 'cp /large /out/lib'");
    cached.push("store-a", "lib");
    for version in 1..=8 {
        cached.push("store-a", &format!("tool --set tool={version}"));
    }
    cached.sh("touch ../now; touch -r ../now ../cache/records/*");
    let collected = cached.rdrv(&format!("gc --json --cache {} --max-size 1M", cached.url));
    assert_eq!(collected.succeeds().json()["steps"], 1);
}

#[test]
fn gc_keeps_the_records_of_a_kept_entrys_dependencies() {
    let cached = Cached::new(project!(CHAIN));
    cached.edit_recipe("cat /in/lib/lib >", "od -N 9 /lib >");
    cached.edit_recipe("base = BASE, inputs = inputs", "base = [BASE] + inputs.values()");
    cached.write(
        "derivations/tracks/default.toml",
        "script = 'head -c 2000000 /dev/urandom > /out/lib'",
    );
    cached.push("a", "lib");
    let run = cached.push("a", "app");
    let (tree, app) = (run.tree(), cached.record_of(&run, "app"));
    cached.gc("--max-size 1M").succeeds().says(&["removed 2 steps"]);
    assert_eq!(cached.listing("../cache/packs").len(), 1);
    assert_eq!(cached.pull("b", "app").built(&[]).warns(0).tree(), tree);

    // They go with the last entry that needs them.
    std::fs::remove_file(app).unwrap();
    cached.gc("").succeeds();
    assert_eq!(cached.listing("../cache/records"), [""; 0]);
}

#[test]
fn a_lease_protects_its_packs_for_a_day() {
    let cached = Cached::new(project!(CHAIN));
    cached.push("a", "tool");
    // What a push leaves if it is killed before it writes its record.
    let lease = format!("leases/{}", "0".repeat(64));
    cached.sh(&format!(
        "cd ../cache; rm records/*; mkdir -p leases; ls -d packs/* manifests/* > {lease}"
    ));
    let age_lease = |age: &str| cached.sh(&format!("touch -d '{age} ago' ../cache/{lease}"));

    age_lease("23 hours");
    assert_eq!(cached.gc("--json --dry-run").succeeds().json()["bytes"], 0);
    cached.gc("").succeeds();
    assert_eq!(cached.listing("../cache/packs").len(), 1);

    age_lease("25 hours");
    cached.gc("").succeeds();
    assert_eq!(cached.sh("cd ../cache; find packs manifests leases -type f"), "");
}

#[test]
fn the_markers_of_a_killed_gc_expire() {
    let cached = Cached::new(project!(CHAIN));
    cached.push("a", "tool");
    cached.sh(&format!(
        "cd ../cache; mkdir -p sweepers; echo $(($(date +%s) - 600)) | tee meta/sweep > sweepers/{}",
        "0".repeat(64)
    ));
    let push = cached.push("a", "lib");
    assert!(!push.stderr.contains("rdrv gc"), "{}", push.stderr);
    cached.gc("").succeeds();
    assert!(!cached.has("../cache/meta/sweep"));
}

#[test]
fn without_limits_gc_removes_only_malformed_records_and_obsolete_saved_work() {
    let cached = Cached::new(project!(CHAIN));
    let run = cached.push("a", "app");
    let (lib, app) = (cached.record_of(&run, "lib"), cached.record_of(&run, "app"));
    // Saved work for a key whose output is in the cache.
    cached.sh(&format!("mkdir -p ../cache/saved; cp '{}' ../cache/saved", lib.display()));
    std::fs::write(&app, "<html>").unwrap();

    assert_eq!(cached.gc("--json").succeeds().json()["steps"], 2);
    assert!(!app.exists() && cached.listing("../cache/saved").is_empty());
    assert_eq!(cached.listing("../cache/packs").len(), 2);
    cached.pull("b", "lib tool").substituted(&["lib", "tool"]).warns(0);
}

#[test]
fn gc_keeps_every_version_that_fits_and_the_saved_work_of_an_unfinished_step() {
    let cached = Cached::new(project!(CHAIN));
    let runs = [1, 2, 3, 4].map(|version| cached.push("a", &format!("tool --set tool={version}")));
    let unfinished = cached.record_of(&runs[0], "tool");
    cached.sh(&format!("mkdir -p ../cache/saved; mv '{}' ../cache/saved", unfinished.display()));
    assert_eq!(cached.gc("--json --max-size 50K").succeeds().json()["steps"], 0);
}

#[test]
fn the_entries_that_why_reads_expire_by_age() {
    let cached = Cached::new(project!(CHAIN));
    cached.push("a", "tool");
    let latest = cached.listing("../cache/latest");
    assert!(!latest.is_empty());
    cached.sh("touch -d '20 days ago' ../cache/latest/*");
    cached.gc("--max-age 30d").succeeds();
    assert_eq!(cached.listing("../cache/latest"), latest);
    cached.gc("--max-age 10d").succeeds();
    assert_eq!(cached.listing("../cache/latest"), [""; 0]);
}
