//! Finding a registry's login where Docker and Podman keep it. skopeo is the judge.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::servers::{Daemon, PASSWORD};
use crate::support::{find_tool, project, require};

#[test]
fn of_several_files_and_keys_the_one_that_skopeo_takes_is_taken() {
    require!("docker-registry", "htpasswd", "skopeo");
    let mut project = project!(r#"targets = {"it": image(name = "it", layers = [BASE])}"#);
    let registry = Daemon::registry(&project, true);
    let host = format!("127.0.0.1:{}", registry.port);
    project.set_env("XDG_RUNTIME_DIR", format!("{}/run", project.outside.display()));
    let (docker, podman, session) = (
        "../home/.docker/config.json",
        "../home/.config/containers/auth.json",
        "../run/containers/auth.json",
    );
    let write = |file: &str, right: &[&str], wrong: &[&str]| {
        let entry = |key: &&str, password| {
            (
                key.replace("HOST", &host),
                json!({"auth": BASE64_STANDARD.encode(format!("me:{password}"))}),
            )
        };
        let entries = right
            .iter()
            .map(|it| entry(it, PASSWORD))
            .chain(wrong.iter().map(|it| entry(it, "wrong")));
        project.write(file, json!({"auths": Value::from_iter(entries)}).to_string());
    };
    let both_log_in = || {
        project.rdrv(&format!("push it {host}/team/stack")).succeeds();
        let skopeo = find_tool("skopeo").unwrap();
        project
            .script(&format!(
                "{} list-tags --tls-verify=false docker://{host}/team/stack",
                skopeo.display()
            ))
            .succeeds();
    };
    let tokens = [
        "https://HOST/v1/access-token",
        "https://HOST/v1/refresh-token",
        "http://HOST",
        "HOST/a",
        "HOST/b",
    ];
    write(docker, &["HOST"], &tokens);
    both_log_in();
    write(docker, &[], &["HOST"]);
    write(podman, &["HOST/team"], &["HOST", "HOST/team/other", "HOST/te"]);
    both_log_in();
    write(podman, &[], &["HOST/team/stack"]);
    write(session, &["HOST"], &[]);
    both_log_in();
}
