//! One suite for every kind of cache, each on a real server.

use crate::support::cache::{CHAIN, Cached, noise};
use crate::support::servers::{Daemon, PASSWORD};
use crate::support::{project, require};

#[test]
fn folder() {
    suite(&Cached::new(project!(CHAIN)));
}

#[test]
fn webdav() {
    require!("nginx", "htpasswd", "openssl");
    let mut cached = Cached::new(project!(CHAIN));
    let nginx = Daemon::nginx(&cached, false);
    cached.url = format!("http://127.0.0.1:{}/cache", nginx.port);
    suite(&cached);
}

#[test]
fn s3() {
    require!("weed", "htpasswd", "curl");
    let mut cached = Cached::new(project!(CHAIN));
    let _seaweedfs = Daemon::seaweedfs(&mut cached);
    cached.url = "s3://bucket/some/prefix".to_owned();
    suite(&cached);
}

#[test]
fn registry() {
    require!("docker-registry", "htpasswd");
    let mut cached = Cached::new(project!(CHAIN));
    let registry = Daemon::registry(&cached, true);
    cached.url = format!("oci://127.0.0.1:{}/team/cache", registry.port);
    suite(&cached);
}

fn suite(cached: &Cached) {
    an_empty_store_takes_the_target_and_nothing_else(cached);
    why_compares_with_what_was_last_pushed(cached);
    every_kind_of_file_comes_back(cached);
    pushes_at_the_same_time_leave_a_cache_that_works(cached);
    gc_goes_by_age_and_size(cached);
    assert_eq!(cached.sh(&format!("grep -rls {PASSWORD} derivations ../store-* || true")), "");
}

fn an_empty_store_takes_the_target_and_nothing_else(cached: &Cached) {
    let tree = cached.push("store-a", "app").built(&["app", "lib", "tool"]).warns(0).tree();
    let run = cached.pull("store-b", "app").built(&[]).substituted(&["app"]).warns(0);
    assert_eq!((run.tree(), run.steps("fetched").len()), (tree, 0));
    assert_eq!(cached.sh("find ../store-b/blobs -type f -exec cat {} +"), "tool 1\nlib 1\napp 1\n");

    // A step that is built downloads its direct inputs only.
    cached.pull("store-c", "app --set app=2").built(&["app"]).substituted(&["lib"]);
}

fn why_compares_with_what_was_last_pushed(cached: &Cached) {
    let why = cached.rdrv(&cached.reading("store-d", "why app --set lib=2")).succeeds();
    assert_eq!(
        why.stdout,
        "lib will be built:\n  flags.V: \"1\" -> \"2\"\napp may be built:\n  inputs.lib: waits on lib\n"
    );
}

fn every_kind_of_file_comes_back(cached: &Cached) {
    cached.write("rootfs/large", noise(0, 20_000_000));
    let script = "cd /out; cp /large .; cp large twin; chmod 500 twin; touch empty; mkdir -m 1777 d; ln -s d l; seq 999 | tee lib d/same";
    cached.write("derivations/tracks/default.toml", format!("script = '{script}'"));
    let tree = cached.push("store-a", "lib").tree();
    assert_eq!(cached.pull("store-e", "lib").substituted(&["lib"]).tree(), tree);
    cached.sh("cmp rootfs/large result/lib/twin; rm rootfs/large derivations/tracks/default.toml");
    cached.rdrv("verify --store ../store-e").succeeds();
}

fn pushes_at_the_same_time_leave_a_cache_that_works(cached: &Cached) {
    let runs = ["store-f", "store-g", "store-h"]
        .map(|store| cached.spawn(&cached.pushing(store, "realise app --set tool=3")));
    for run in runs {
        cached.finish(run).succeeds().warns(0);
    }
    cached.pull("store-i", "app lib tool --set tool=3").substituted(&["app", "lib", "tool"]);
}

fn gc_goes_by_age_and_size(cached: &Cached) {
    let gc = |limits: &str| {
        cached.rdrv(&format!("gc --json --cache {} {limits}", cached.url)).succeeds().json()
    };
    assert_eq!(gc("--max-age 1h --max-size 1G"), serde_json::json!({"steps": 0, "bytes": 0}));
    let planned = gc("--max-size 1M --dry-run");
    assert!(planned["bytes"].as_u64().unwrap() > 20_000_000, "{planned}");
    assert_eq!(gc("--max-size 1M"), planned);
    cached.pull("store-j", "app --set tool=3").built(&[]).warns(0);

    assert!(gc("--max-age 0s")["steps"].as_u64().unwrap() > 0);
    assert_eq!(gc("--max-age 0s"), serde_json::json!({"steps": 0, "bytes": 0}));
    cached.pull("store-k", "app --set tool=3").built(&["app", "lib", "tool"]).warns(0);
}
