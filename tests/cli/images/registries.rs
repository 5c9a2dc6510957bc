//! `rdrv push`, against a real registry and the quirks of hosted ones.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::cache::{CHAIN, Cached};
use crate::support::http::{Server, forward, header, response};
use crate::support::servers::{Daemon, PASSWORD, log_in};
use crate::support::{Project, project, require};

const RECIPE: &str = r#"
def final(arch):
    kernels = derivation(name = "kernels", base = BASE, arch = arch, run = "echo $ARCH > /out/kernels")
    return image(name = "final", arch = arch, layers = [BASE, kernels], tags = ["latest-" + arch, "v1-" + arch])

targets = {"final": final}
"#;

fn skopeo(project: &Project, arguments: &str) -> String {
    project.sh(&format!("skopeo --insecure-policy {arguments}"))
}

#[test]
fn skopeo_pulls_what_was_pushed_and_shared_layers_go_up_once() {
    require!("docker-registry", "htpasswd", "skopeo");
    let project = project!(RECIPE);
    let registry = Daemon::registry(&project, true);
    let repository = format!("127.0.0.1:{}/team/stack", registry.port);
    let push = |line: &str| {
        project.rdrv(&format!("push {line} {repository} --json")).succeeds().json()["images"][0]
            .clone()
    };
    let (first, second) = (push("final.gfx900"), push("final.gfx1201 --tag extra"));
    assert!(
        first["bytes"].as_u64().unwrap() > 500_000 && second["bytes"].as_u64().unwrap() < 5_000,
        "{first} {second}"
    );
    assert_eq!(push("final.gfx1201")["bytes"], 0);

    let login = format!("--tls-verify=false --creds me:{PASSWORD}");
    let listed: serde_json::Value = serde_json::from_str(&skopeo(
        &project,
        &format!("list-tags {login} docker://{repository}"),
    ))
    .unwrap();
    let mut tags: Vec<_> =
        listed["Tags"].as_array().unwrap().iter().map(|tag| tag.as_str().unwrap()).collect();
    tags.retain(|tag| !tag.starts_with("sha256-"));
    tags.sort();
    assert_eq!(tags, ["extra", "latest-gfx1201", "latest-gfx900", "v1-gfx1201", "v1-gfx900"]);
    skopeo(
        &project,
        &format!(
            "copy {} docker://{repository}:v1-gfx1201 oci:../pulled",
            login.replace("--", "--src-")
        ),
    );
    assert_eq!(
        skopeo(&project, "inspect --format {{.Digest}} oci:../pulled").trim(),
        second["digest"]
    );

    project
        .rdrv(&format!("push final.all {repository} --tag one --set arches=gfx900,gfx906"))
        .exits(2)
        .says(&["have the tag `one`"]);
}

#[test]
fn credentials_come_from_a_helper_and_a_refusal_says_how_to_log_in() {
    require!("docker-registry", "htpasswd");
    let mut project = project!(RECIPE);
    let registry = Daemon::registry(&project, true);
    let host = format!("127.0.0.1:{}", registry.port);
    let push = format!("push final.gfx900 {host}/stack");
    project.write("../home/.docker/config.json", "{}");
    project.rdrv(&push).exits(1).says(&["401", "docker login"]);

    let answer = format!(r#"{{"Username": "me", "Secret": "{PASSWORD}"}}"#);
    project.write(
        "../bin/docker-credential-vault",
        format!("#!/bin/sh\n[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'\n"),
    );
    project.sh("chmod +x ../bin/*");
    project.set_env("PATH", format!("{}/bin:/usr/bin:/bin", project.outside.display()));
    for config in [
        r#"{"credsStore": "vault"}"#.to_owned(),
        format!(r#"{{"credsStore": "none", "credHelpers": {{"{host}": "vault"}}}}"#),
    ] {
        project.write("../home/.docker/config.json", config);
        project.rdrv(&push).succeeds();
    }
}

/// A proxy that gives a real registry ghcr's quirks: short-lived tokens, an occasional 429 or "blob
/// unknown", no chunked uploads, and no referrers API.
fn like_ghcr(port: u16) -> Server {
    let (issued, uses) = (AtomicUsize::new(0), AtomicUsize::new(0));
    Server::with_bodies(move |number, head, body| {
        let mut content = Vec::new();
        body.read_to_end(&mut content).unwrap();
        let authorisation = header(head, "authorization").unwrap_or_default();
        if head.starts_with("GET /token?")
            && authorisation.starts_with("Basic ")
            && head.contains("scope=repository")
        {
            uses.store(0, Ordering::SeqCst);
            return response(
                "200 OK",
                format!(r#"{{"token": "t{}"}}"#, issued.fetch_add(1, Ordering::SeqCst) + 1),
            );
        }
        if authorisation != format!("Bearer t{}", issued.load(Ordering::SeqCst))
            || uses.fetch_add(1, Ordering::SeqCst) > 25
        {
            let challenge = format!(
                r#"Bearer realm="http://{}/token",service="test",scope="repository:a:pull,push""#,
                header(head, "host").unwrap()
            );
            return response(&format!("401 Unauthorized\r\nWWW-Authenticate: {challenge}"), "");
        }
        match number % 11 {
            _ if head.starts_with("PATCH")
                || head.contains("/referrers/")
                || head.starts_with("PUT /v2/a/manifests/sha256:") =>
            {
                response("416 Range Not Satisfiable", "")
            }
            5 if head.starts_with("PUT /v2/a/manifests") => {
                response("400 Bad Request", "blob unknown")
            }
            10 => response("429 Too Many Requests\r\nRetry-After: 0", ""),
            _ => forward(port, head, &mut &content[..]),
        }
    })
}

#[test]
fn tokens_are_renewed_in_mid_run_and_429_is_waited_out() {
    require!("docker-registry", "htpasswd");
    let mut cached = Cached::new(project!(&format!(
        "{CHAIN}\ntargets[\"image\"] = image(name = \"image\", layers = [lib, app])"
    )));
    let registry = Daemon::registry(&cached, false);
    let front = like_ghcr(registry.port);
    log_in(&cached, front.port);
    cached.url = format!("oci://127.0.0.1:{}/a", front.port);
    cached.push("a", "image").warns(0);
    cached
        .rdrv(&cached.reading("b", &format!("push image 127.0.0.1:{}/a", front.port)))
        .succeeds()
        .warns(0)
        .says(&["Pulled image", "/a:latest sha256:"]);
    assert!(front.requests().iter().filter(|head| head.starts_with("GET /token")).count() > 3);
}
