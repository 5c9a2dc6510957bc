//! A cache that is wrong, down or slow costs a warning, and never a wrong result.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::cache::{CHAIN, Cached, noise};
use crate::support::files::read_json;
use crate::support::http::{Server, file_in, forward, response};
use crate::support::servers::{Daemon, PASSWORD};
use crate::support::sleeper::{marker, release, sleepers};
use crate::support::{project, require, wait_until};

#[test]
fn a_step_with_missing_packs_is_built_and_its_dependents_get_new_keys() {
    let cached = Cached::new(project!(CHAIN));
    cached.write(
        "derivations/tracks/default.toml",
        "script = 'head -c 16 /dev/urandom | od -x > /out/lib'",
    );
    cached.push("a", "app");
    cached.sh("rm ../cache/packs/*");
    cached.pull("b", "app lib").built(&["app", "lib", "tool"]).warns(1);
    assert_eq!(cached.read("result/app/app"), cached.read("result/lib/lib") + "app 1\n");
}

#[test]
fn a_cache_that_is_down_or_hangs_costs_one_warning_and_the_next_one_serves() {
    let mut cached = Cached::new(project!(CHAIN));
    cached.push("a", "lib");
    cached.set_env("RDRV_HTTP_TIMEOUT", "1");
    let down = Server::start(|_, _| response("503 Service Unavailable", ""));
    let hanging = Server::start(|_, _| {
        std::thread::sleep(Duration::from_secs(600));
        Vec::new()
    });
    for (server, store, said, requests) in [(down, "b", "503", 4), (hanging, "c", "timed out", 1)] {
        let run = cached.pull(store, &format!("app --cache {}", server.url("cache")));
        run.built(&["app"])
            .substituted(&["lib"])
            .warns(1)
            .says(&["continuing without the cache", said]);
        assert_eq!(server.requests().len(), requests);
    }
}

#[test]
fn a_cache_that_hangs_half_way_is_given_up_too() {
    let mut cached = Cached::new(project!(CHAIN));
    cached.push("a", "app");
    let folder = cached.outside.join("cache");
    let server = Server::start(move |_, head| {
        let path = head.split(' ').nth(1).unwrap().trim_start_matches('/');
        std::thread::sleep(Duration::from_secs(if path.starts_with("packs") { 600 } else { 0 }));
        std::fs::read(folder.join(path))
            .map_or(response("404 Not Found", ""), |body| response("200 OK", body))
    });
    cached.url = server.url("");
    cached.set_env("RDRV_HTTP_TIMEOUT", "1");
    cached.pull("b", "app").built(&["app", "lib", "tool"]).warns(1);
    assert_eq!(server.requests().iter().filter(|head| head.starts_with("GET /packs")).count(), 1);
}

#[test]
fn a_failed_upload_stops_no_build_and_fails_the_run_at_its_end() {
    for status in ["403 Forbidden", "503 Service Unavailable"] {
        let mut cached = Cached::new(project!(CHAIN));
        let server = Server::start(move |_, head| {
            response(if head.starts_with("PUT") { status } else { "404 Not Found" }, "")
        });
        cached.url = server.url("");
        let run = cached.rdrv(&cached.pushing("a", "realise app --json")).exits(1);
        run.built(&["app", "lib", "tool"]).warns(1).says(&[status, "not all were pushed"]);
        assert!(cached.has("result/app/app"));
    }
}

#[test]
fn a_slow_transfer_does_not_trip_the_idle_timeout() {
    require!("nginx", "htpasswd", "openssl");
    let mut cached = Cached::new(project!(CHAIN));
    let nginx = Daemon::nginx(&cached, false);
    let port = nginx.port;
    // Receives a 14 MB pack in 7 s or more, which is longer than the idle timeout.
    let front = Server::with_bodies(move |_, head, body| {
        let mut whole = Vec::new();
        while std::io::Read::read_to_end(&mut std::io::Read::take(&mut *body, 200_000), &mut whole)
            .unwrap()
            == 200_000
        {
            std::thread::sleep(Duration::from_millis(100));
        }
        forward(port, head, &mut &whole[..])
    });
    cached.url = front.url("");
    cached.set_env("RDRV_HTTP_TIMEOUT", "5");
    (0..2).for_each(|number| {
        cached.write(&format!("rootfs/data/{number}"), noise(number, 7_000_000))
    });
    cached.write("derivations/tracks/default.toml", "script = 'cp /data/* /out'");
    cached.push("a", "lib").warns(0);
    cached.pull("b", "lib").built(&[]);
}

#[test]
fn a_cache_of_a_newer_format_is_not_written_to() {
    let cached = Cached::new(project!(CHAIN));
    cached.write("../cache/meta/format", "rdrv cache 2\n");
    cached
        .rdrv(&cached.pushing("a", "realise app"))
        .exits(1)
        .warns(1)
        .says(&["it has format 2", "upgrade rdrv"]);
    assert_eq!(cached.listing("../cache"), ["meta", "meta/format"]);
}

#[test]
fn a_private_ca_and_a_proxy_come_from_the_environment() {
    require!("nginx", "htpasswd", "openssl");
    let mut cached = Cached::new(project!(CHAIN));
    let nginx = Daemon::nginx(&cached, true);
    cached.url = format!("https://127.0.0.1:{}", nginx.port);
    cached.rdrv(&cached.pushing("a", "realise app")).exits(1).says(&["certificate"]);
    for (variable, store) in
        [("SSL_CERT_FILE", "a"), ("AWS_CA_BUNDLE", "b"), ("CURL_CA_BUNDLE", "c")]
    {
        cached.env = vec![(variable.into(), nginx.folder.join("ca.pem").display().to_string())];
        cached.push(store, "app").built(&[]).warns(0);
    }

    let proxy = Server::start(|_, _| response("404 Not Found", ""));
    cached.env = vec![("http_proxy".into(), proxy.url(""))];
    cached.url = "http://cache.example/".to_owned();
    cached.pull("d", "tool").warns(0);
    assert!(proxy.requests()[0].starts_with("GET http://cache.example/meta/format"));
}

#[test]
fn no_message_repeats_a_secret() {
    let mut cached = Cached::new(project!(CHAIN));
    let server = Server::start(|_, _| response("403 Forbidden", ""));
    let secret = cached.read("key").trim().to_owned();
    let variables = [
        ("AWS_ENDPOINT_URL", server.url("")),
        ("AWS_ACCESS_KEY_ID", PASSWORD.into()),
        ("AWS_SECRET_ACCESS_KEY", PASSWORD.into()),
        ("AWS_SESSION_TOKEN", PASSWORD.into()),
        ("RDRV_SIGNING_KEY", secret.clone()),
    ];
    cached.env.extend(variables.map(|(name, value)| (name.into(), value)));
    cached.write("derivations/tracks/default.toml", "script = 'env; false'");
    let with_password =
        server.url(&format!("cache?token={PASSWORD}")).replace("//", &format!("//me:{PASSWORD}@"));
    for (arguments, status, said) in [
        (format!("--push {with_password}"), 1, "403"),
        ("--push s3://bucket".to_owned(), 1, "403"),
        (format!("--push s3://bucket?endpoint={with_password}"), 1, "403"),
        (format!("--cache s3://bucket?secret_key={PASSWORD}"), 2, "may add only"),
        (format!("--cache ftp://me:{PASSWORD}@host/"), 2, "starts with file:///"),
        (format!("--cache s3://me:{PASSWORD}@bucket"), 2, "AWS_ACCESS_KEY_ID"),
        (format!("--cache oci://me:{PASSWORD}@host.example/a"), 2, "docker login"),
        (format!("--trust {secret}"), 2, "that is a secret key"),
        (format!("--push {} --signing-key {}", cached.url, &secret[1..]), 2, "names no file"),
    ] {
        let run = cached
            .rdrv(&format!("realise app --verbose --json {arguments}"))
            .exits(status)
            .says(&[said]);
        let output = run.stdout + &run.stderr;
        assert!(!output.contains(PASSWORD) && !output.contains(&secret[20..]), "{output}");
    }
    assert!(server.requests()[0].contains("authorization: Basic"));
}

#[test]
fn pushing_needs_a_key_and_keygen_overwrites_none() {
    let cached = Cached::new(project!(CHAIN));
    cached
        .rdrv(&format!("realise app --push {}", cached.url))
        .exits(2)
        .says(&["needs a signing key", "rdrv keygen"]);
    let key = cached.read("key");
    cached.rdrv("keygen key").exits(2);
    assert_eq!(cached.read("key"), key);
    cached.rdrv("gc --max-age 1d").exits(2).says(&["--cache"]);
    cached.gc("--max-age 0s").exits(1).says(&["is not an rdrv cache"]);
}

#[test]
fn a_failure_stays_a_failure_when_the_cache_fails_too() {
    for flags in ["", " --keep-going"] {
        let cached = Cached::new(project!(CHAIN));
        let entry = read_json(&cached.record_of(&cached.push("a", "app"), "tool"));
        cached.sh(&format!("rm ../cache/manifests/{}", entry["record"]["tree"].as_str().unwrap()));
        cached.edit_recipe("cat /in/lib/lib", "false; cat");
        let run =
            cached.rdrv(&cached.reading("b", &format!("realise tool app --json{flags}"))).exits(1);
        assert_eq!(run.steps("failed"), ["app"]);
    }
}

#[test]
fn the_local_output_is_used_if_the_cached_output_cannot_be_downloaded() {
    let cached = Cached::new(project!(CHAIN));
    cached
        .write("derivations/tracks/default.toml", "script = 'head -c 16 /dev/urandom > /out/lib'");
    cached.realise("lib --store ../a");
    cached.push("b", "lib");
    cached.sh("rm ../cache/packs/*");
    cached.pull("a", "app").built(&["app"]).warns(1);

    // A store that has the files puts them back.
    cached.push("b", "lib");
    cached.pull("c", "lib").built(&[]).warns(0);
}

#[test]
fn gc_that_cannot_delete_or_list_fails_and_blocks_no_push() {
    require!("nginx", "htpasswd", "openssl");
    for (method, status, said) in [
        ("DELETE", "405 Method Not Allowed", "405"),
        ("PROPFIND", "404 Not Found", "does not list"),
    ] {
        let mut cached = Cached::new(project!(CHAIN));
        let nginx = Daemon::nginx(&cached, false);
        let port = nginx.port;
        let front = Server::with_bodies(move |_, head, body| {
            if head.starts_with(method) { response(status, "") } else { forward(port, head, body) }
        });
        cached.url = front.url("");
        cached.push("a", "tool").warns(0);
        cached.gc("--max-age 0s").exits(1).says(&[said]);
        assert!(!nginx.folder.join("data/meta/sweep").exists());
    }
}

/// Puts a server in front of nginx that answers 503 until the project has a file `../up`.
fn behind_an_outage(cached: &mut Cached, nginx: &Daemon) -> Server {
    let (up, port) = (cached.outside.join("up"), nginx.port);
    let server = Server::with_bodies(move |_, head, body| match up.exists() {
        true => forward(port, head, body),
        false => {
            let _ = std::io::copy(body, &mut std::io::sink());
            response("503 Service Unavailable", "")
        }
    });
    cached.url = server.url("cache");
    server
}

#[test]
fn steps_that_finished_during_an_outage_are_pushed_when_it_ends() {
    require!("nginx");
    let marker = marker();
    let mut cached = Cached::new(project!(&format!(
        r#"
early = derivation(name = "early", base = BASE, run = "echo early > /out/early")
targets = {{"early": early, "late": derivation(name = "late", base = BASE, inputs = {{"early": early}}, run = "sleep {marker} || touch /out/late")}}
"#
    )));
    let nginx = Daemon::nginx(&cached, false);
    let server = behind_an_outage(&mut cached, &nginx);
    let rdrv = cached.spawn(&cached.pushing("a", "realise late"));
    // Four attempts for the look-up, and four for the upload of `early`.
    wait_until("an upload has failed", || {
        server.requests().len() >= 8 && !sleepers(&marker).is_empty()
    });
    cached.write("../up", "");
    wait_until("`early` is pushed while `late` still runs", || {
        nginx.folder.join("data/cache/records").read_dir().is_ok_and(|mut it| it.next().is_some())
    });
    release(&marker);
    cached.finish(rdrv).succeeds().warns(1);
    cached.pull("b", "early late").substituted(&["early", "late"]);
}

#[test]
fn a_short_outage_during_a_download_does_not_cost_a_build() {
    let mut cached = Cached::new(project!(
        "targets = {'it': derivation(name = 'it', base = BASE, run = 'echo it > /out/it')}"
    ));
    cached.push("a", "it");
    let (folder, refusals) = (cached.outside.join("cache"), AtomicUsize::new(0));
    // As many refusals as one download has attempts.
    let server = Server::start(move |_, head| match head.contains("/packs/") {
        true if refusals.fetch_add(1, Ordering::SeqCst) < 4 => {
            response("503 Service Unavailable", "")
        }
        _ => file_in(&folder, head),
    });
    cached.url = server.url("");
    cached.pull("b", "it").built(&[]).substituted(&["it"]).warns(0);
}

#[test]
fn a_cache_that_was_down_is_read_again_later() {
    require!("nginx");
    let marker = marker();
    let mut cached = Cached::new(project!(&format!(
        r#"
gate = derivation(name = "gate", base = BASE, flags = {{"WAIT": setting("wait", "0")}}, run = "[ $WAIT = 0 ] || sleep {marker} || true; touch /out/gate")
targets = {{"it": derivation(name = "it", base = BASE, inputs = {{"gate": gate}}, run = "echo it > /out/it")}}
"#
    )));
    let nginx = Daemon::nginx(&cached, false);
    let _server = behind_an_outage(&mut cached, &nginx);
    cached.write("../up", "");
    cached.push("a", "it");
    cached.sh("rm ../up");
    let started = std::time::Instant::now();
    let rdrv = cached.spawn(&cached.reading("b", "realise it --json --set wait=1"));
    wait_until("the first step runs", || !sleepers(&marker).is_empty());
    cached.write("../up", "");
    // The cache is left alone for twice as long as it took to fail.
    std::thread::sleep(started.elapsed() * 2);
    release(&marker);
    cached.finish(rdrv).succeeds().built(&["gate"]).substituted(&["it"]).warns(1);
}
