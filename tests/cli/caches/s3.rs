//! What S3's refusals mean, as Amazon documents them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::cache::{CHAIN, Cached};
use crate::support::http::{path_of, response};
use crate::support::project;
use crate::support::s3::{bucket_for, error, is_listing, signer};

fn with_key(mut cached: Cached) -> Cached {
    cached.set_env("AWS_ACCESS_KEY_ID", "me");
    cached.set_env("AWS_SECRET_ACCESS_KEY", "secret");
    cached
}

#[test]
fn a_write_that_meets_a_conflict_or_times_out_is_made_again() {
    for (status, code) in
        [("409 Conflict", "ConditionalRequestConflict"), ("400 Bad Request", "RequestTimeout")]
    {
        let (mut cached, seen) = (Cached::new(project!(CHAIN)), Mutex::new(HashSet::new()));
        let _bucket = bucket_for(&mut cached, move |head, _| {
            let is_first =
                head.contains("if-none-match") && seen.lock().unwrap().insert(path_of(head));
            is_first.then(|| error(status, code))
        });
        cached.push("a", "tool").warns(0);
        cached.pull("b", "tool").substituted(&["tool"]).warns(0);
    }
}

#[test]
fn a_bucket_in_another_region_is_found() {
    let in_body =
        "<Error><Code>AuthorizationQueryParametersError</Code><Region>eu-west-1</Region></Error>";
    for answer in [
        error("301 Moved Permanently\r\nx-amz-bucket-region: eu-west-1", "PermanentRedirect"),
        response("400 Bad Request", in_body),
    ] {
        let mut cached = with_key(Cached::new(project!(CHAIN)));
        let (server, _) = bucket_for(&mut cached, move |head, _| {
            (signer(head).unwrap().1 != "eu-west-1").then(|| answer.clone())
        });
        cached.push("a", "tool").warns(0);
        assert_eq!(server.requests().iter().filter(|it| it.contains("us-east-1")).count(), 1);
        cached.pull("b", "tool").substituted(&["tool"]);
    }
}

#[test]
fn a_missing_bucket_or_a_refused_key_is_no_miss_and_is_named() {
    for (status, code, hint) in [
        ("404 Not Found", "NoSuchBucket", "check the bucket's name"),
        ("403 Forbidden", "InvalidAccessKeyId", "check the AWS credentials"),
        ("403 Forbidden", "AccessDenied", "s3:ListBucket"),
        ("400 Bad Request", "SomethingNew", "what the server names"),
    ] {
        let mut cached = with_key(Cached::new(project!(CHAIN)));
        let _bucket = bucket_for(&mut cached, move |_, _| Some(error(status, code)));
        cached.pull("a", "tool").warns(1).says(&[&format!("{code}: In S3's words."), hint]);
    }
}

#[test]
fn without_the_right_to_list_a_403_is_a_missing_object_for_get_and_stat_alike() {
    for is_signed in [false, true] {
        let cached = Cached::new(project!(CHAIN));
        let mut cached = if is_signed { with_key(cached) } else { cached };
        let (server, objects) = bucket_for(&mut cached, |head, exists| {
            let is_read = head.starts_with("GET") || head.starts_with("HEAD");
            (is_read && !exists).then(|| error("403 Forbidden", "AccessDenied"))
        });
        objects.lock().unwrap().insert("bucket/meta/format".into(), b"rdrv cache 1\n".into());
        cached.pull("a", "tool").built(&["tool"]).warns(0);
        cached.push("a", "tool").warns(0);
        assert!(server.requests().iter().any(|it| it.starts_with("HEAD /bucket/packs/")));
        cached.pull("b", "tool").substituted(&["tool"]).warns(0);
    }
}

#[test]
fn with_the_right_to_list_a_403_is_a_refusal_for_get_and_stat_alike() {
    for folder in ["records", "packs"] {
        let (mut cached, denies) = (Cached::new(project!(CHAIN)), Arc::<AtomicBool>::default());
        let is_denying = Arc::clone(&denies);
        let _bucket = bucket_for(&mut cached, move |head, _| {
            let is_read =
                !head.starts_with("PUT") && !is_listing(head) && path_of(head).contains(folder);
            (is_read && is_denying.load(Ordering::SeqCst))
                .then(|| error("403 Forbidden", "AccessDenied"))
        });
        cached.push("a", "tool");
        denies.store(true, Ordering::SeqCst);
        cached.rdrv(&cached.pushing("a", "realise lib")).exits(1).says(&["AccessDenied"]);
    }
}

#[test]
fn a_wrong_clock_is_no_miss_and_no_lack_of_rights() {
    let mut cached = with_key(Cached::new(project!(CHAIN)));
    let refusal = "<Error><Code>AccessDenied</Code><Message>Request has expired</Message></Error>";
    let _bucket = bucket_for(&mut cached, move |head, _| {
        (!path_of(head).ends_with("/format")).then(|| response("403 Forbidden", refusal))
    });
    cached.pull("a", "tool").warns(1).says(&["Request has expired", "set this machine's clock"]);
}
