//! A bucket in memory, for the answers of Amazon's S3 that no server here gives.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::cache::Cached;
use super::http::{Server, header, path_of, response};

pub type Objects = Arc<Mutex<HashMap<String, Vec<u8>>>>;

/// Moves the cache into a bucket. `refuse` sees each request's head, and whether its object
/// exists, and may answer in the bucket's place.
pub fn bucket_for(
    cached: &mut Cached,
    refuse: impl Fn(&str, bool) -> Option<Vec<u8>> + Send + Sync + 'static,
) -> (Server, Objects) {
    let objects = Objects::default();
    let shared = Arc::clone(&objects);
    let server = Server::with_bodies(move |_, head, body| {
        let mut content = Vec::new();
        body.read_to_end(&mut content).unwrap();
        let (key, mut objects) = (path_of(head), shared.lock().unwrap());
        let answer = refuse(head, objects.contains_key(&key));
        let mut answer =
            answer.unwrap_or_else(|| match (head.split(' ').next().unwrap(), objects.get(&key)) {
                ("GET", _) if is_listing(head) => response("200 OK", EMPTY_LISTING),
                ("GET" | "HEAD", Some(content)) => response("200 OK", content),
                ("GET" | "HEAD", None) => error("404 Not Found", "NoSuchKey"),
                ("PUT", Some(_)) if header(head, "if-none-match").is_some() => {
                    error("412 Precondition Failed", "PreconditionFailed")
                }
                ("PUT", _) => {
                    objects.insert(key, content);
                    response("200 OK", "")
                }
                _ => {
                    objects.remove(&key);
                    response("204 No Content", "")
                }
            });
        if head.starts_with("HEAD") {
            answer.truncate(answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4);
        }
        answer
    });
    cached.url = "s3://bucket".to_owned();
    cached.set_env("AWS_ENDPOINT_URL_S3", server.url(""));
    (server, objects)
}

const EMPTY_LISTING: &str =
    r#"<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"></ListBucketResult>"#;

pub fn is_listing(head: &str) -> bool {
    head.contains("list-type=2")
}

pub fn error(status: &str, code: &str) -> Vec<u8> {
    response(
        status,
        format!(
            "<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code><Message>In S3's words.</Message></Error>"
        ),
    )
}

/// The access key and the region with which a request is signed.
pub fn signer(head: &str) -> Option<(&str, &str)> {
    let mut scope = head.split_once("X-Amz-Credential=")?.1.split("%2F");
    scope.next().zip(scope.nth(1))
}
