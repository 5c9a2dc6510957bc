//! What a service says, in the body of an error response, about why it refused a request.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

const MAX_LENGTH: usize = 500;

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "PascalCase")]
pub struct Reason {
    /// Such as a registry's `NAME_UNKNOWN`, or S3's `NoSuchBucket`. It may be empty.
    pub code: String,
    pub message: String,
    /// The region that S3 expected.
    pub region: Option<String>,
}

impl Reason {
    /// Reads S3's XML, and the JSON of registries, token servers, LFS servers and GitHub.
    /// `hide` takes secrets out of the text.
    pub(super) fn parse(body: &[u8], hide: impl Fn(&str) -> String) -> Option<Self> {
        let reason = match serde_json::from_slice(body) {
            Ok(json) => Self::from_json(&json),
            Err(_) => quick_xml::de::from_str(str::from_utf8(body).ok()?).ok()?,
        };
        let printable = |text: &str| {
            let text = hide(text).replace(char::is_control, " ");
            String::from_iter(text.trim().chars().take(MAX_LENGTH))
        };
        let (code, message) = (printable(&reason.code), printable(&reason.message));
        (!code.is_empty() || !message.is_empty()).then_some(Self { code, message, ..reason })
    }

    fn from_json(json: &Value) -> Self {
        let listed = json["errors"].as_array().into_iter().flatten();
        let all = Vec::from_iter(listed.chain([json]));
        let fields = ["message", "details", "detail", "error_description", "error"];
        let texts = all.iter().flat_map(|it| fields.iter().filter_map(|name| it[name].as_str()));
        let mut texts = Vec::from_iter(texts.filter(|text| !text.is_empty()));
        texts.dedup();
        let code = all.iter().find_map(|it| it["code"].as_str()).unwrap_or_default();
        Self { code: code.to_owned(), message: texts.join("; "), region: None }
    }

    /// S3 calls it `AccessDenied` when a signature's date is too far from its own clock.
    pub fn blames_clock(&self) -> bool {
        let messages =
            ["Request has expired", "Request is not valid yet", "Request is not yet valid"];
        self.code == "RequestTimeTooSkewed"
            || messages.iter().any(|it| self.message.starts_with(it))
    }

    /// The next step, for the codes that have one.
    pub(super) fn hint(&self) -> Option<&'static str> {
        Some(match self.code.as_str() {
            _ if self.blames_clock() => "set this machine's clock",
            "UNAUTHORIZED" | "DENIED" => {
                "log in with `docker login`, as a user who may do this to the repository"
            }
            "NAME_UNKNOWN" | "NAME_INVALID" => {
                "check the repository's name; some registries, such as ECR, need it to be created first"
            }
            "TAG_INVALID" => "use another tag, or let the repository's tags be overwritten",
            "MANIFEST_INVALID" => "the registry must accept OCI images and artifacts",
            "BLOB_UNKNOWN" | "MANIFEST_BLOB_UNKNOWN" | "BLOB_UPLOAD_UNKNOWN" => {
                "push again, while the registry is not collecting garbage"
            }
            "UNSUPPORTED" => "allow this kind of request in the registry's settings",
            "TOOMANYREQUESTS" => "log in for a higher limit, name a mirror, or try again later",
            "NoSuchBucket" | "InvalidBucketName" => "check the bucket's name, or create the bucket",
            "AccessDenied" => {
                "a cache needs s3:GetObject and s3:ListBucket, and to be written s3:PutObject and s3:DeleteObject"
            }
            "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" => {
                "check the AWS credentials, and that they are for this endpoint"
            }
            "ExpiredToken" | "TokenRefreshRequired" => {
                "rdrv cannot renew credentials that are in variables: use a profile or a role"
            }
            "PermanentRedirect" | "AuthorizationQueryParametersError" => {
                "name the bucket's region, as in s3://bucket?region=eu-west-1"
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.code.is_empty() || self.message.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", self.code, self.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_services_form_is_read_and_a_web_page_is_not() {
        for (body, expected) in [
            (
                r#"{"errors":[{"code":"A","message":"b","detail":{}},{"message":"c"}]}"#,
                Some("A: b; c"),
            ),
            (r#"{"details":"wrong password"}"#, Some("wrong password")),
            (r#"{"message":"a\u001b[2J\nb"}"#, Some("a [2J b")),
            (
                "<?xml version=\"1.0\"?>\n<Error><Code>A</Code><Message>b &amp; c</Message><Key>d</Key></Error>",
                Some("A: b & c"),
            ),
            ("<html><body>Forbidden</body></html>", None),
            ("[1]", None),
            ("", None),
        ] {
            let reason = Reason::parse(body.as_bytes(), str::to_owned);
            assert_eq!(reason.map(|it| it.to_string()).as_deref(), expected, "{body}");
        }
    }
}
