//! `rdrv push` through proxies that give a real registry the ways of Quay, ECR, GitHub and others.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::cache::Cached;
use crate::support::http::{Server, basic_challenge, forward, header, response};
use crate::support::servers::{Daemon, PASSWORD, log_in};
use crate::support::{Project, Run, project, require};

const RECIPE: &str = r#"
layers = [derivation(name = it, base = BASE, run = "echo > /out/" + it) for it in ["a", "b", "c"]]
targets = {"it": image(name = "it", layers = layers)}
"#;

macro_rules! with_registry {
    () => {{
        require!("docker-registry", "htpasswd");
        let project = project!(RECIPE);
        let registry = Daemon::registry(&project, false);
        (project, registry)
    }};
}

/// `intercept` gets each request's head and body, and may answer in the registry's place.
fn in_front_of(
    registry: &Daemon,
    intercept: impl Fn(&str, &[u8]) -> Option<Vec<u8>> + Send + Sync + 'static,
) -> Server {
    let port = registry.port;
    Server::with_bodies(move |_, head, body| {
        let mut content = Vec::new();
        body.read_to_end(&mut content).unwrap();
        intercept(head, &content).unwrap_or_else(|| forward(port, head, &mut &content[..]))
    })
}

fn push(project: &Project, front: &Server) -> Run {
    project.rdrv(&format!("push it 127.0.0.1:{}/a", front.port))
}

fn refusal(status: &str, code: &str, message: &str) -> Vec<u8> {
    response(status, json!({"errors": [{"code": code, "message": message}]}).to_string())
}

fn challenge(head: &str, scope: &str) -> Vec<u8> {
    let realm = format!("http://{}/token", header(head, "host").unwrap());
    response(
        &format!(
            "401 Unauthorized\r\nWWW-Authenticate: Bearer realm=\"{realm}\",service=\"s\",scope=\"{scope}\""
        ),
        "",
    )
}

fn is_upload(head: &str) -> bool {
    head.starts_with("PUT") && head.contains("/blobs/uploads/")
}

#[test]
fn a_repository_that_only_a_token_for_pushing_creates_takes_an_image_and_a_cache() {
    let (project, registry) = with_registry!();
    let front = in_front_of(&registry, |head, _| match header(head, "authorization") {
        _ if head.starts_with("GET /token") => Some(response(
            "200 OK",
            json!({"token": head.contains("push").to_string()}).to_string(),
        )),
        Some("Bearer true") => None,
        _ if head.starts_with("GET") || head.starts_with("HEAD") => {
            Some(challenge(head, "repository:a:pull"))
        }
        _ => Some(challenge(head, "repository:a:pull,push")),
    });
    log_in(&project, front.port);
    push(&project, &front).succeeds();
    let mut cached = Cached::new(project);
    cached.url = format!("oci://127.0.0.1:{}/a", front.port);
    cached.push("a", "it").warns(0);

    let before = front.requests().len();
    cached.rdrv(&cached.reading("b", "plan it"));
    assert!(!front.requests()[before..].concat().contains("push"));
}

#[test]
fn a_refresh_token_is_sent_with_all_scopes_in_one_field() {
    let (project, registry) = with_registry!();
    let front = in_front_of(&registry, |head, body| match header(head, "authorization") {
        _ if head.starts_with("POST /token") => {
            let scopes = url::form_urlencoded::parse(body).filter(|(name, _)| name == "scope");
            let is_right =
                scopes.map(|(_, it)| it).eq(["repository:a:pull,push repository:base:pull"]);
            Some(response(
                "200 OK",
                json!({"token": "", "access_token": is_right.to_string()}).to_string(),
            ))
        }
        Some("Bearer true") => None,
        _ => Some(challenge(head, "repository:a:pull repository:base:pull")),
    });
    let auths = json!({format!("127.0.0.1:{}", front.port): {"identitytoken": "refresh"}});
    project.write("../home/.docker/config.json", json!({"auths": auths}).to_string());
    push(&project, &front).succeeds();
}

#[test]
fn a_token_that_expires_with_403_or_400_is_renewed() {
    for status in ["403 Forbidden", "400 Bad Request"] {
        let (project, registry) = with_registry!();
        let issued = AtomicUsize::new(0);
        let front = in_front_of(&registry, move |head, _| match header(head, "authorization") {
            _ if head.starts_with("GET /token") => Some(response(
                "200 OK",
                json!({"token": issued.fetch_add(1, Ordering::SeqCst).to_string()}).to_string(),
            )),
            Some("Bearer 0") if is_upload(head) => {
                Some(refusal(status, "DENIED", "Your authorization token has expired."))
            }
            Some(_) => None,
            None => Some(challenge(head, "aws")),
        });
        push(&project, &front).succeeds();
    }
}

#[test]
fn an_upload_follows_a_redirect_and_leaves_its_password_behind() {
    for status in ["307 Temporary Redirect", "308 Permanent Redirect"] {
        let (project, registry) = with_registry!();
        let storage = in_front_of(&registry, |_, _| None);
        let elsewhere = format!("http://127.0.0.1:{}", storage.port);
        let front = in_front_of(&registry, move |head, _| {
            let target = head.split(' ').nth(1).unwrap();
            let to =
                |location: String| Some(response(&format!("{status}\r\nLocation: {location}"), ""));
            match header(head, "authorization") {
                None => Some(basic_challenge()),
                _ if !is_upload(head) => None,
                _ if target.ends_with("&again") => to(format!("{elsewhere}{target}")),
                _ => to(format!("{target}&again")),
            }
        });
        log_in(&project, front.port);
        push(&project, &front).succeeds();
        let uploads = storage.requests();
        assert!(
            uploads.len() > 3 && uploads.iter().all(|it| header(it, "authorization").is_none())
        );
    }
}

#[test]
fn a_blob_whose_head_fails_is_uploaded() {
    let (project, registry) = with_registry!();
    let front = in_front_of(&registry, |head, _| {
        head.starts_with("HEAD").then(|| response("403 Forbidden", ""))
    });
    push(&project, &front).succeeds();
}

#[test]
fn githubs_registry_gets_one_layer_at_a_time() {
    let (mut project, registry) = with_registry!();
    let (running, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let seen = Arc::clone(&most);
    let front = in_front_of(&registry, move |head, body| {
        if is_upload(head) && body.starts_with(b"\x1f\x8b") {
            seen.fetch_max(running.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(200));
            running.fetch_sub(1, Ordering::SeqCst);
        }
        None
    });
    project.set_env("RDRV_GITHUB_REGISTRY", format!("127.0.0.1:{}", front.port));
    project.set_env("GITHUB_API_URL", front.url("api"));
    push(&project, &front).succeeds();
    assert_eq!(most.load(Ordering::SeqCst), 1);
}

#[test]
fn a_refusal_shows_the_registrys_reason_and_no_password() {
    let (project, registry) = with_registry!();
    let front = in_front_of(&registry, |head, _| match header(head, "authorization") {
        None => Some(basic_challenge()),
        Some(login) => head.contains("/manifests/").then(|| {
            refusal(
                "400 Bad Request",
                "TAG_INVALID",
                &format!("The tag is immutable for {login} {PASSWORD}"),
            )
        }),
    });
    log_in(&project, front.port);
    push(&project, &front)
        .exits(1)
        .says(&["TAG_INVALID: The tag is immutable for Basic *** ***", "use another tag"]);
    assert_eq!(front.requests().iter().filter(|it| it.contains("/manifests/")).count(), 1);
}
