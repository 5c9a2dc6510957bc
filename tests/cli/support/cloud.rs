//! ReleaseMode every test away from a cloud's own addresses.

use std::sync::LazyLock;

use super::http::{Server, response};

/// Variables that replace each address that rdrv would ask by default with a server that refuses.
/// The address of a container's credentials has no default, and no test inherits its variables.
pub fn closed_defaults() -> impl Iterator<Item = (&'static str, String)> {
    static REFUSER: LazyLock<Server> = LazyLock::new(|| {
        Server::start(|_, _| response("403 Forbidden", r#"{"message": "this test has no cloud"}"#))
    });
    let addresses = ["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"];
    let addresses = addresses.map(|name| (name, format!("http://127.0.0.1:{}", REFUSER.port)));
    addresses.into_iter().chain([("AWS_EC2_METADATA_DISABLED", "true".to_owned())])
}
