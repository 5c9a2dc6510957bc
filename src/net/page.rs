//! Web pages that list files.

use std::collections::BTreeMap;

use reqwest::{Method, header};
use url::Url;

use super::{Net, NetError, OnTimeout, Request, is_same_server};
use crate::store::fs::{self, At};

const MAX_PAGE_SIZE: u64 = 256 << 20;

pub struct Link {
    pub url: Url,
    pub attributes: BTreeMap<String, String>,
}

impl Link {
    /// `folder/index.html` counts as `folder/`.
    fn path(&self) -> &str {
        self.url
            .path()
            .strip_suffix("index.html")
            .filter(|it| it.ends_with('/'))
            .unwrap_or(self.url.path())
    }

    /// The last name in its path.
    pub fn name(&self) -> String {
        let name = self.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned()
    }
}

/// The content of `url` or its mirror, with the address that gave it. `None` for "not found".
pub fn get_page(net: &Net, url: &Url) -> Result<Option<(Url, String)>, NetError> {
    let url = net.mirrors().rewrite_url(url)?;
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    if let Some(path) = url.to_file_path().ok().filter(|_| url.scheme() == "file") {
        let file = if path.is_dir() { path.join("index.html") } else { path };
        return Ok(fs::read_if_present(&file)?.map(|bytes| (url, text(bytes))));
    }
    net.with_retries(OnTimeout::Retry, || {
        let request = Request::new(Method::GET, url.clone())
            .header(header::ACCEPT, "text/html, */*;q=0.1")
            .header(header::CACHE_CONTROL, "max-age=0");
        let Some(response) = net.send(request.with_netrc())?.unless_missing()? else {
            return Ok(None);
        };
        // `send` takes the login out of the address, and the page's links need it too.
        let address = with_login_of(&url, response.url().clone());
        Ok(Some((address, text(response.body(MAX_PAGE_SIZE)?))))
    })
}

/// What a page links to, except itself and the folders above it. Empty for "not found".
pub fn get_links(net: &Net, url: &Url) -> Result<Vec<Link>, NetError> {
    let Some((page, html)) = get_page(net, url)? else { return files_in(net, url) };
    // A proxy's plain-text error must not pass for a page with no links.
    let document =
        tl::parse(&html, tl::ParserOptions::default()).ok().filter(|_| html.contains('<'));
    let document = document.ok_or_else(|| NetError::bad_response(&page, "is not a web page"))?;
    let base = attributes_of(&document, "base").find_map(|it| page.join(it.get("href")?).ok());
    let base = base.map_or_else(|| page.clone(), |base| with_login_of(&page, base));
    let links = attributes_of(&document, "a").filter_map(|attributes| {
        Some(Link { url: base.join(attributes.get("href")?).ok()?, attributes })
    });
    let is_wanted = |link: &Link| {
        let is_above = link.url.host() == page.host() && page.path().starts_with(link.path());
        // A page from the network must not lead to this machine's files.
        !is_above && (["http", "https"].contains(&link.url.scheme()) || page.scheme() == "file")
    };
    Ok(links.filter(is_wanted).collect())
}

/// A local folder is listed if it has no `index.html`.
fn files_in(net: &Net, url: &Url) -> Result<Vec<Link>, NetError> {
    let url = net.mirrors().rewrite_url(url)?;
    let folder = url.to_file_path().ok().filter(|_| url.scheme() == "file");
    // A project may be absent from an index. An absent index is a disk that is not mounted.
    if let Some(index) = folder.as_ref().and_then(|it| it.parent()) {
        index.metadata().at("open", index)?;
    }
    let mut links = Vec::new();
    for folder in folder.iter().filter(|it| it.is_dir()) {
        for entry in std::fs::read_dir(folder).at("list", folder)? {
            let url = Url::from_file_path(entry.at("list", folder)?.path());
            links.extend(url.map(|url| Link { url, attributes: BTreeMap::new() }));
        }
    }
    Ok(links)
}

/// `url` with the user and password of `other`, if both are on one server.
fn with_login_of(other: &Url, mut url: Url) -> Url {
    if is_same_server(other, &url) {
        let _ = url.set_username(other.username()).and(url.set_password(other.password()));
    }
    url
}

/// The attributes of each element with this name.
fn attributes_of(
    document: &tl::VDom<'_>,
    name: &str,
) -> impl Iterator<Item = BTreeMap<String, String>> {
    let tags = document.nodes().iter().filter_map(tl::Node::as_tag);
    tags.filter(|tag| tag.name().as_bytes().eq_ignore_ascii_case(name.as_bytes())).map(|tag| {
        let decoded = tag.attributes().iter().map(|(name, value)| {
            let value = value.unwrap_or_default();
            (name.to_lowercase(), html_escape::decode_html_entities(&value).into_owned())
        });
        decoded.collect()
    })
}
