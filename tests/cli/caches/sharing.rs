//! What is pushed and what is downloaded, and when.

use crate::support::cache::{CHAIN, Cached, noise};
use crate::support::http::{Server, response};
use crate::support::sleeper::{marker, release, sleepers, wait_for_sleepers};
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
    cached.set_env("RDRV_SIGNING_KEY", format!("\u{feff}{}\r\n", secret.trim()));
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
    let nginx = cached.use_nginx();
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
    let (cached, marker) = (Cached::new(project!(CHAIN)), marker());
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
fn two_stores_converge_on_one_output_of_an_unreproducible_step() {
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
fn the_local_output_is_kept_if_the_cached_output_would_cause_a_build() {
    let cached = Cached::new(project!(CHAIN));
    cached.write("derivations/tracks/default.toml", RANDOM_LIB);
    let own = cached.realise("app --store ../a").tree();
    let first = cached.push("b", "lib").tree();
    assert_eq!(cached.push("a", "app").built(&[]).tree(), own);
    assert_eq!(cached.pull("c", "lib").tree(), first);
}

#[test]
fn of_two_concurrent_builds_the_later_adopts_the_cached_output() {
    let (cached, marker) = (Cached::new(project!(CHAIN)), marker());
    cached.write(
        "derivations/tracks/default.toml",
        RANDOM_LIB.replace("head", &format!("[ $JOBS = 1 ] || sleep {marker} || true; head")),
    );
    let slow = cached.spawn(&cached.pushing("a", "realise app --json --jobs 2"));
    wait_for_sleepers(&marker, 1);
    let tree = cached.push("b", "app --jobs 1").tree();
    release(&marker);
    assert_eq!(
        cached.finish(slow).succeeds().built(&["lib", "tool"]).substituted(&["app"]).tree(),
        tree
    );
}

#[test]
fn a_small_change_to_a_large_output_moves_few_bytes() {
    change_one_small_file_among(250);
}

#[test]
#[ignore = "moves a gigabyte"]
fn a_small_change_to_a_gigabyte_moves_under_a_twentieth_of_it() {
    change_one_small_file_among(1000);
}

fn change_one_small_file_among(megabytes: usize) {
    require!("nginx", "htpasswd", "openssl");
    let mut cached = Cached::new(project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, inputs = {"i": local("data")}, run = "cp -r /in/i /out")}"#
    ));
    let nginx = cached.use_nginx();
    // Each of a thousand files is followed by a small one.
    for number in 0..2000 {
        cached.write(
            &format!("data/{number:04}"),
            noise(number, if number % 2 == 0 { (number + 1) * megabytes } else { 100 }),
        );
    }
    let moved = |column: usize| {
        nginx.take_requests().iter().map(|it| it[column].parse::<u64>().unwrap()).sum::<u64>()
    };
    cached.push("a", "it --no-link");
    assert!(moved(2) > megabytes as u64 * 1_000_000);
    cached.pull("b", "it --no-link");
    assert!(moved(3) > megabytes as u64 * 1_000_000);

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
    let server = Server::start(|_, head| response("200 OK", head.split(' ').nth(1).unwrap()));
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
