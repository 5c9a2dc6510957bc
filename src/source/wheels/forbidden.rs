//! Indexes on S3, such as AMD's, answer 403 for a project that they lack.

use reqwest::StatusCode;
use url::Url;

use crate::net::{Link, Net, NetError};

/// The links of a project's page. A 403 counts as "not found" only if the same credentials can read
/// the index's list of projects, and the project is not listed. So denied access is never mistaken
/// for a missing project.
pub(super) fn project_links(net: &Net, page: &Url) -> Result<Vec<Link>, NetError> {
    match crate::net::get_links(net, page) {
        Err(error) if error.status() == Some(StatusCode::FORBIDDEN) => {
            let project = Link { url: page.clone(), attributes: Default::default() }.name();
            let listed =
                page.join("..").ok().and_then(|index| crate::net::get_links(net, &index).ok());
            let listed = listed.unwrap_or_default();
            let is_project = |link: &Link| normalised(&link.name()) == normalised(&project);
            if listed.is_empty() || listed.iter().any(is_project) {
                Err(error)
            } else {
                Ok(Vec::new())
            }
        }
        links => links,
    }
}

/// Names that differ only in case and punctuation are one project's.
fn normalised(name: &str) -> String {
    name.to_lowercase().replace(['-', '_', '.'], "")
}
