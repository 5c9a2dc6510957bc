//! Each of AWS's sources of credentials, on a mock of its service.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::support::cache::{CHAIN, Cached};
use crate::support::http::{Server, header, path_of, response};
use crate::support::project;
use crate::support::s3::{bucket_for, error, signer};

const LATER: &str = "2999-01-01T00:00:00Z";

fn keys_json(key: &str, expiration: &str) -> String {
    let keys = json!({
        "Version": 1, "Code": "Success", "AccessKeyId": key, "SecretAccessKey": "s3cret",
        "Token": "t", "SessionToken": "t", "Expiration": expiration,
    });
    keys.to_string()
}

/// STS, SSO, a container's agent and an instance's metadata in one. Each hands out a key of its own name.
fn services() -> Server {
    Server::with_bodies(|_, head, body| {
        let body = std::io::read_to_string(body).unwrap();
        let assumed = |action: &str, key: &str| {
            format!(
                "<{action}Response><{action}Result><Credentials><AccessKeyId>{key}</AccessKeyId>\
                <SecretAccessKey>s3cret</SecretAccessKey><SessionToken>t</SessionToken>\
                <Expiration>{LATER}</Expiration></Credentials></{action}Result></{action}Response>"
            )
        };
        let has = |name, value: &str| header(head, name).is_some_and(|it| it.contains(value));
        let answer = match path_of(head).as_str() {
            "" if body.contains("WebIdentityToken=jwt") => {
                assumed("AssumeRoleWithWebIdentity", "WEBIDENTITY00000")
            }
            "" if has("authorization", "Credential=SOURCE/") => {
                assumed("AssumeRole", "ASSUMEDROLE00000")
            }
            "token" if body.contains("refresh-me") => {
                json!({"accessToken": "fresh", "expiresIn": 3600, "tokenType": "Bearer"})
                    .to_string()
            }
            "federation/credentials" if has("x-amz-sso_bearer_token", "fresh") => {
                let keys = json!({"accessKeyId": "SSO", "secretAccessKey": "s3cret", "sessionToken": "t", "expiration": 32_000_000_000_000_u64});
                json!({"roleCredentials": keys}).to_string()
            }
            "container" if has("authorization", "pod") => keys_json("CONTAINER", LATER),
            "latest/api/token" if head.starts_with("PUT") => "session".to_owned(),
            path if has("x-aws-ec2-metadata-token", "session") => match path.ends_with('/') {
                true => "role".to_owned(),
                false => keys_json("INSTANCE", LATER),
            },
            _ => {
                let refusal = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>Not you.</Message></Error></ErrorResponse>";
                return response("403 Forbidden", refusal);
            }
        };
        response("200 OK", answer)
    })
}

/// A project on an instance with a role, and the bucket's server.
fn on_instance(mut cached: Cached, services: &Server) -> (Cached, Server) {
    let address = format!("http://127.0.0.1:{}", services.port);
    cached.set_env("AWS_ENDPOINT_URL", &address);
    cached.set_env("AWS_EC2_METADATA_SERVICE_ENDPOINT", address);
    cached.set_env("AWS_EC2_METADATA_DISABLED", "false");
    let (bucket, _) = bucket_for(&mut cached, |_, _| None);
    (cached, bucket)
}

/// Runs a command that reads the cache, and returns the `key region` of each request.
#[track_caller]
fn signers(cached: &Cached, bucket: &Server, variables: &str) -> Vec<String> {
    let before = bucket.requests().len();
    cached
        .script(&format!("export A=1 {variables}; rdrv {}", cached.reading("a", "plan tool")))
        .succeeds()
        .warns(0);
    let describe = |head: &String| {
        signer(head).map_or("nobody".into(), |(key, region)| format!("{key} {region}"))
    };
    Vec::from_iter(BTreeSet::from_iter(bucket.requests()[before..].iter().map(describe)))
}

#[test]
fn each_source_is_used_before_the_instances_role() {
    let services = services();
    let (mut cached, bucket) = on_instance(Cached::new(project!(CHAIN)), &services);
    cached.write(
        "../home/.aws/credentials",
        "[keys]\naws_access_key_id = SOURCE\naws_secret_access_key = s3cret\n",
    );
    cached.write(
        "../home/.aws/config",
        "[profile keys]\nregion = eu-north-1
[profile role]\nregion = eu-west-1\nrole_arn = arn:aws:iam::123456789012:role/r\nsource_profile = keys
[profile web]\nrole_arn = arn:aws:iam::123456789012:role/r\nweb_identity_token_file = ../jwt
[profile process]\ncredential_process = cat \"../the keys\"
[profile sso]\nsso_session = work\nsso_account_id = 123456789012\nsso_role_name = r
[sso-session work]\nsso_region = us-east-1\nsso_start_url = https://sso.invalid/start\n",
    );
    cached.write("../jwt", "jwt");
    cached.write("../the keys", keys_json("PROCESS", LATER));
    let expired_login = json!({
        "accessToken": "stale", "expiresAt": "2001-01-01T00:00:00Z", "refreshToken": "refresh-me",
        "clientId": "a", "clientSecret": "b", "registrationExpiresAt": LATER,
    });
    let session = cached.sh("printf work | sha1sum | head -c 40");
    cached.write(&format!("../home/.aws/sso/cache/{session}.json"), expired_login.to_string());

    let container = format!(
        "AWS_CONTAINER_CREDENTIALS_FULL_URI={} AWS_CONTAINER_AUTHORIZATION_TOKEN=pod",
        services.url("container")
    );
    for (variables, expected) in [
        (
            "AWS_PROFILE=keys AWS_ACCESS_KEY_ID=VARIABLE AWS_SECRET_ACCESS_KEY=s",
            "VARIABLE eu-north-1",
        ),
        ("AWS_PROFILE=keys", "SOURCE eu-north-1"),
        ("AWS_PROFILE=role", "ASSUMEDROLE00000 eu-west-1"),
        ("AWS_PROFILE=web", "WEBIDENTITY00000 us-east-1"),
        (
            "AWS_ROLE_ARN=arn:aws:iam::123456789012:role/r AWS_WEB_IDENTITY_TOKEN_FILE=../jwt",
            "WEBIDENTITY00000 us-east-1",
        ),
        ("AWS_PROFILE=process", "PROCESS us-east-1"),
        ("AWS_PROFILE=sso", "SSO us-east-1"),
        (&container, "CONTAINER us-east-1"),
        ("", "INSTANCE us-east-1"),
        ("AWS_EC2_METADATA_DISABLED=true", "nobody"),
    ] {
        assert_eq!(signers(&cached, &bucket, variables), [expected], "{variables}");
    }
    cached.url += "?anonymous";
    assert_eq!(signers(&cached, &bucket, "AWS_PROFILE=keys"), ["nobody"]);
}

#[test]
fn a_source_that_fails_gives_its_reason_and_no_other_takes_its_place() {
    let services = services();
    let (cached, bucket) = on_instance(Cached::new(project!(CHAIN)), &services);
    cached.write(
        "../home/.aws/config",
        "[profile process]\ncredential_process = sh -c \"echo vault is locked >&2; exit 1\"\n",
    );
    cached.write("../jwt", "forged");
    for (variables, reason) in [
        ("AWS_PROFILE=process", "vault is locked"),
        ("AWS_PROFILE=porcess", "the profile `porcess` is missing"),
        ("AWS_ROLE_ARN=r AWS_WEB_IDENTITY_TOKEN_FILE=../jwt", "AccessDenied: Not you."),
    ] {
        let script = format!("export {variables}; rdrv {}", cached.reading("a", "plan tool"));
        cached.script(&script).says(&["cannot get AWS credentials", reason, "aws sso login"]);
    }
    assert_eq!(bucket.requests(), [""; 0]);
}

#[test]
fn an_instances_credentials_pass_through_no_proxy_and_a_silent_address_means_none() {
    let services = services();
    let (cached, bucket) = on_instance(Cached::new(project!(CHAIN)), &services);
    // The bucket is its own proxy, so it sees whatever is sent through one.
    assert_eq!(
        signers(&cached, &bucket, &format!("http_proxy={}", bucket.url(""))),
        ["INSTANCE us-east-1"]
    );

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let variable =
        format!("AWS_EC2_METADATA_SERVICE_ENDPOINT=http://{}", silent.local_addr().unwrap());
    assert_eq!(signers(&cached, &bucket, &variable), ["nobody"]);
}

#[test]
fn credentials_are_renewed_at_their_end_and_when_s3_calls_them_expired() {
    // The first has run out as it arrives, and S3 refuses the second after a few requests.
    let agent = Server::start(|number, _| {
        let expiration = if number == 0 { "2001-01-01T00:00:00Z" } else { LATER };
        response("200 OK", keys_json(&format!("KEY{number}"), expiration))
    });
    let (mut cached, uses) = (Cached::new(project!(CHAIN)), AtomicUsize::new(0));
    cached.set_env("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent.url(""));
    let (bucket, _) = bucket_for(&mut cached, move |head, _| {
        let has_expired =
            signer(head).unwrap().0 == "KEY1" && uses.fetch_add(1, Ordering::SeqCst) > 5;
        has_expired.then(|| error("400 Bad Request", "ExpiredToken"))
    });
    cached.push("a", "app").warns(0);
    assert_eq!(agent.requests().len(), 3);
    assert_eq!(bucket.requests().iter().filter(|it| it.contains("=KEY0")).count(), 1);
}
