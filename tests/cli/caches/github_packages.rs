//! `gc` on a registry that, like GitHub's, deletes only through the packages API.

use std::sync::Mutex;

use serde_json::json;

use crate::support::cache::{CHAIN, Cached};
use crate::support::http::{Server, forward, header, response};
use crate::support::servers::{Daemon, PASSWORD, log_in};
use crate::support::{project, require};

/// Smaller than the client asks for, so that it has to turn pages.
const PAGE_SIZE: usize = 4;

/// The registry and the API in front of a real registry. `owners` is `orgs` or `users`.
fn like_github(port: u16, owners: &str) -> Server {
    let (path, digests) = (
        format!("/api/{owners}/owner/packages/container/stack%2Fcache/versions"),
        Mutex::new(Vec::new()),
    );
    Server::with_bodies(move |_, head, body| {
        let [method, target, ..] = Vec::from_iter(head.split(' '))[..] else { panic!("{head}") };
        if target.starts_with("/v2/") {
            if method == "DELETE" {
                return response(
                    "405 Method Not Allowed",
                    r#"{"errors": [{"code": "UNSUPPORTED"}]}"#,
                );
            }
            let answer = forward(port, head, body);
            if method == "PUT" && target.contains("/manifests/") {
                let text = String::from_utf8_lossy(&answer);
                let digest = header(&text, "docker-content-digest").map(str::to_owned);
                digests.lock().unwrap().push(digest);
            }
            return answer;
        }
        if header(head, "authorization") != Some(&format!("Bearer {PASSWORD}")) {
            return response(
                "403 Forbidden",
                r#"{"message": "You need at least read:packages scope."}"#,
            );
        }
        let mut digests = digests.lock().unwrap();
        match (method, target.strip_prefix(&path)) {
            ("GET", Some(query)) => {
                let page: usize = query.rsplit('=').next().unwrap().parse().unwrap();
                let all = digests
                    .iter()
                    .enumerate()
                    .rev()
                    .filter_map(|(id, it)| Some(json!({"id": id, "name": it.as_ref()?})));
                let mut rest = all.skip((page - 1) * PAGE_SIZE);
                let versions = json!(Vec::from_iter(rest.by_ref().take(PAGE_SIZE)));
                let link =
                    if rest.next().is_some() { "\r\nLink: <next>; rel=\"next\"" } else { "" };
                response(&format!("200 OK{link}"), versions.to_string())
            }
            ("DELETE", Some(id)) => {
                let digest = digests[id[1..].parse::<usize>().unwrap()].take().unwrap();
                let request =
                    format!("DELETE /v2/owner/stack/cache/manifests/{digest} HTTP/1.1\nHost: a");
                assert!(
                    forward(port, &request, &mut std::io::empty()).starts_with(b"HTTP/1.1 202")
                );
                response("204 No Content", "")
            }
            _ => response("404 Not Found", r#"{"message": "Not Found"}"#),
        }
    })
}

#[test]
fn gc_deletes_the_versions_of_an_organisations_or_a_users_package() {
    require!("docker-registry", "htpasswd");
    for owners in ["orgs", "users"] {
        let mut cached = Cached::new(project!(CHAIN));
        let registry = Daemon::registry(&cached, false);
        let github = like_github(registry.port, owners);
        log_in(&cached, github.port);
        cached.url = format!("oci://127.0.0.1:{}/owner/stack/cache", github.port);
        cached.set_env("RDRV_GITHUB_REGISTRY", format!("127.0.0.1:{}", github.port));
        cached.set_env("GITHUB_API_URL", github.url("api"));
        cached.push("a", "lib").warns(0);
        cached.gc("--max-age 0s").succeeds();
        let tags = registry
            .folder
            .join("data/docker/registry/v2/repositories/owner/stack/cache/_manifests/tags");
        assert_eq!(crate::support::sh(&tags, "ls"), "meta-format\n");

        cached.write("../home/.docker/config.json", "{}");
        cached
            .gc("--max-age 0s")
            .exits(1)
            .says(&["You need at least read:packages", "delete:packages"]);
    }
}
