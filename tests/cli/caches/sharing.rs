//! What is pushed and what is downloaded, and when.

use crate::support::cache::{CHAIN, Cached, noise};
use crate::support::http::{Server, forward};
use crate::support::servers::Daemon;
use crate::support::sleeper::{marker, release, sleepers};
use crate::support::{project, require, wait_until};

const RANDOM_LIB: &str = "script = 'head -c 16 /dev/urandom | od -x > /out/lib'";

#[test]
fn push_uploads_what_the_store_had_already_and_then_nothing() {
    let cached = Cached::new(project!(CHAIN));
    cached.realise("app --store ../a");
    cached.push("a", "app").built(&[]);
    let state = || cached.sh("find ../cache -type f -printf '%p %T@\\n' | sort");
    let before = state();
    cached.push("a", "app");
    assert_eq!(state(), before);
    cached.pull("b", "app lib tool").substituted(&["app", "lib", "tool"]);
}

#[test]
fn what_was_substituted_stays_usable_without_the_cache() {
    let cached = Cached::new(project!(CHAIN));
    cached.push("a", "app");
    cached.pull("b", "app");
    cached.rdrv("gc --store ../b").succeeds();
    cached.rdrv("verify --store ../b").succeeds();
    assert_eq!(cached.realise("app --store ../b").built(&[]).steps("present"), ["app"]);
    cached.realise("app --store ../b --set app=2").built(&["app", "lib", "tool"]);
}

#[test]
fn caches_are_read_in_order_and_a_push_copies_between_them() {
    let mut cached = Cached::new(project!(CHAIN));
    cached.write("derivations/tracks/default.toml", RANDOM_LIB);
    let (first, first_tree) = (cached.url.clone(), cached.push("a", "app").tree());
    cached.url += "-2";
    assert_ne!(cached.push("b", "app").tree(), first_tree);
    assert_eq!(cached.pull("c", &format!("app --cache {first}")).tree(), first_tree);

    // Only the target's files are at hand, yet the new cache must lead a reader to it.
    cached.url += "-3";
    cached.push("d", &format!("app --cache {first}")).substituted(&["app"]);
    assert_eq!(cached.pull("e", "app").built(&[]).warns(0).tree(), first_tree);
    cached.push("f", "lib").built(&["lib", "tool"]).warns(0);
    cached.pull("g", "lib").built(&[]);
}

#[test]
fn the_configuration_names_caches_and_keys_and_a_variable_the_secret() {
    let mut cached = Cached::new(project!(CHAIN));
    let secret = cached.read("key");
    cached.env.push(("RDRV_SIGNING_KEY".into(), format!("\u{feff}{}\r\n", secret.trim())));
    cached.realise(&format!("app --store ../a --push {}", cached.url));
    cached.realise(&format!("app --store ../b --cache {}", cached.url)).built(&[]);
    cached.env.clear();
    cached.write(
        "rdrv.toml",
        format!("caches = [\"{}\"]\ntrust = [\"{}\"]\n", cached.url, cached.public_key),
    );
    cached.realise("app --store ../c").built(&[]);
    assert_eq!(cached.mode("key"), 0o600);
}

#[test]
fn plan_says_what_would_be_built_and_how_much_downloaded() {
    require!("nginx", "htpasswd", "openssl");
    let mut cached = Cached::new(project!(CHAIN));
    let nginx = Daemon::nginx(&cached, false);
    cached.url = format!("http://127.0.0.1:{}", nginx.port);
    cached.write("derivations/tracks/default.toml", "script = 'seq 300000 > /out/lib'");
    cached.push("a", "app");
    nginx.take_requests();

    let plan = cached.rdrv(&cached.reading("b", "plan app --set app=2 --json")).succeeds().json();
    let steps: Vec<_> = plan["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["status"], it["name"]).replace('"', ""))
        .collect();
    assert_eq!(steps, ["download local:rootfs", "download lib", "build app"]);
    let packs = || {
        nginx
            .take_requests()
            .into_iter()
            .map(|it| it[1].clone())
            .filter(|path| path.starts_with("/packs/"))
    };
    assert_eq!(packs().count(), 0);
    cached.pull("b", "app --set app=2");
    let downloaded: u64 = packs()
        .map(|path| nginx.folder.join(format!("data{path}")).metadata().unwrap().len())
        .sum();
    assert!(downloaded > 10_000 && plan["bytes"] == downloaded, "{plan} {downloaded}");
}

#[test]
fn a_run_that_is_killed_has_uploaded_its_finished_steps() {
    let (cached, marker) = (Cached::new(project!(CHAIN)), marker(30));
    cached.edit_recipe("\"cat /in/lib/lib", &format!("\"sleep {marker}; cat /in/lib/lib"));
    let mut run = cached.spawn(&cached.pushing("a", "realise app"));
    wait_until("two steps are pushed while the third runs", || {
        !sleepers(&marker).is_empty()
            && cached.sh("ls ../cache/records 2>/dev/null | wc -l").trim() == "2"
    });
    run.kill().and_then(|()| run.wait()).unwrap();
    cached.pull("b", "lib tool").substituted(&["lib", "tool"]);
}

#[test]
fn two_stores_settle_on_one_tree_of_a_step_that_differs_on_every_build() {
    let cached = Cached::new(project!(CHAIN));
    cached.write("derivations/tracks/default.toml", RANDOM_LIB);
    let trees = ["a", "b"].map(|store| cached.realise(&format!("lib --store ../{store}")).tree());
    assert_ne!(trees[0], trees[1]);

    let app = cached.push("a", "app").built(&["app"]).tree();
    assert_eq!(cached.push("b", "app").built(&[]).tree(), app);
    assert_eq!(cached.push("b", "lib").built(&[]).tree(), trees[0]);
    assert_eq!(cached.realise("app --store ../b").built(&[]).tree(), app);
}

#[test]
fn a_stores_own_tree_stays_where_giving_way_would_cost_a_build() {
    let cached = Cached::new(project!(CHAIN));
    cached.write("derivations/tracks/default.toml", RANDOM_LIB);
    let own = cached.realise("app --store ../a").tree();
    let first = cached.push("b", "lib").tree();
    assert_eq!(cached.push("a", "app").built(&[]).tree(), own);
    assert_eq!(cached.pull("c", "lib").tree(), first);
}

#[test]
fn of_two_builds_at_once_the_later_gives_way() {
    let (cached, marker) = (Cached::new(project!(CHAIN)), marker(31));
    cached.write(
        "derivations/tracks/default.toml",
        RANDOM_LIB.replace("head", &format!("[ $JOBS = 1 ] || sleep {marker} || true; head")),
    );
    let slow = cached.spawn(&cached.pushing("a", "realise app --json --jobs 2"));
    wait_until("the slow build runs", || !sleepers(&marker).is_empty());
    let tree = cached.push("b", "app --jobs 1").tree();
    release(&marker);
    assert_eq!(
        cached.finish(slow).succeeds().built(&["lib", "tool"]).substituted(&["app"]).tree(),
        tree
    );
}

#[test]
fn a_small_change_in_a_gigabyte_moves_under_a_twentieth_of_it() {
    require!("nginx", "htpasswd", "openssl");
    let mut cached = Cached::new(project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, inputs = {"i": local("data")}, run = "cp -r /in/i /out")}"#
    ));
    let nginx = Daemon::nginx(&cached, false);
    cached.url = format!("http://127.0.0.1:{}", nginx.port);
    // Each of a thousand files is followed by a small one.
    for number in 0..2000 {
        cached.write(
            &format!("data/{number:04}"),
            noise(number, if number % 2 == 0 { number * 1000 + 1000 } else { 100 }),
        );
    }
    let moved = |column: usize| {
        nginx.take_requests().iter().map(|it| it[column].parse::<u64>().unwrap()).sum::<u64>()
    };
    cached.push("a", "it --no-link");
    assert!(moved(2) > 1_000_000_000);
    cached.pull("b", "it --no-link");
    assert!(moved(3) > 1_000_000_000);

    cached.write("data/1001", "changed");
    let tree = cached.push("a", "it --no-link").built(&["it"]).tree();
    let uploaded = moved(2);
    assert_eq!(cached.pull("b", "it --no-link").substituted(&["it"]).tree(), tree);
    let downloaded = moved(3);
    assert!(uploaded < 50_000_000 && downloaded < 50_000_000, "{uploaded} {downloaded}");
}

#[test]
fn stacks_and_selections_take_no_room_of_their_own() {
    let cached = Cached::new(project!(
        r#"
def part(name):
    return derivation(name = name, base = BASE, run = "for n in 1 2 3; do head -c 999999 /dev/urandom > /out/$n.{}; done".format(name))

targets = {"parts": stack(part("a"), part("b")), "one": select(stack(part("a"), part("b")), "*a")}
"#
    ));
    let trees = cached.push("a", "parts one").json()["targets"].clone();
    assert_eq!(cached.listing("../cache/packs").len(), 2);
    let run = cached.pull("b", "one").substituted(&["select:b"]);
    assert_eq!(
        (run.tree().as_str(), cached.sh("find ../b/blobs -type f | wc -l").trim()),
        (trees[1]["tree"].as_str().unwrap(), "3")
    );
}

#[test]
fn sources_are_cached_unless_they_are_private() {
    let server = Server::start(|_, head| {
        crate::support::http::response("200 OK", head.split(' ').nth(1).unwrap())
    });
    let cached = Cached::new(project!(&format!(
        r#"targets = {{"open": url("{}"), "closed": select(url("{}", private = True), into = "x")}}"#,
        server.url("public"),
        server.url("confidential")
    )));
    cached.push("a", "open closed");
    assert_eq!(
        cached.pull("b", "open closed").substituted(&["url:public"]).steps("fetched"),
        ["url:confidential"]
    );
    assert_eq!(cached.sh("grep -rl confidential ../cache || true"), "");
}

#[test]
fn gc_spares_what_a_running_push_is_about_to_name() {
    require!("nginx", "htpasswd", "openssl");
    let mut cached = Cached::new(project!(CHAIN));
    let nginx = Daemon::nginx(&cached, false);
    // Holds back the record, so that the packs lie in the cache with nothing that names them.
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
    cached.rdrv(&format!("gc --cache {} --max-age 0s", cached.url)).succeeds();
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
    cached.rdrv(&format!("gc --cache {}", cached.url)).exits(1).says(&["another `rdrv gc`"]);
    let push = cached.spawn(&cached.pushing("a", "realise lib"));
    wait_until("the push has its lease", || cached.listing("../cache/leases").len() == 1);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(cached.listing("../cache/packs").len(), 1);
    cached.sh("rm ../cache/meta/sweep");
    cached.finish(push).succeeds().says(&["for `rdrv gc` to finish"]);
    cached.pull("b", "lib").substituted(&["lib"]);
}

#[test]
fn gc_by_age_spares_what_runs_still_use() {
    let cached = Cached::new(project!(CHAIN));
    cached.push("a", "app");
    cached.sh("cd ../cache; sed -i -E 's/\"pushed\":[0-9]+/\"pushed\":1/' records/*; find . -type f -exec touch -d '40 days ago' {} +");
    cached.push("b", "lib").built(&[]);
    cached
        .rdrv(&format!("gc --cache {} --max-age 30d", cached.url))
        .succeeds()
        .says(&["removed 1 step "]);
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
fn gc_keeps_the_records_that_lead_to_what_it_keeps() {
    let cached = Cached::new(project!(CHAIN));
    cached.edit_recipe("cat /in/lib/lib >", "od -N 9 /in/lib/lib >");
    cached.write(
        "derivations/tracks/default.toml",
        "script = 'head -c 2000000 /dev/urandom > /out/lib'",
    );
    cached.push("a", "lib");
    let tree = cached.push("a", "app").tree();
    cached
        .rdrv(&format!("gc --cache {} --max-size 1M", cached.url))
        .succeeds()
        .says(&["removed 2 steps"]);
    assert_eq!(cached.listing("../cache/packs").len(), 1);
    assert_eq!(cached.pull("b", "app").built(&[]).warns(0).tree(), tree);
}
