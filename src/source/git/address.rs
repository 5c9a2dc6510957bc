//! Repositories' addresses, in the forms that git accepts.

use url::Url;

/// An address as git takes it, in the form of a URL. `None` if git would run a program for it, as for `ext::`.
pub fn as_url(address: &str) -> Option<Url> {
    let url = match address.split_once(':') {
        _ if address.starts_with('/') => Url::from_file_path(address).ok()?,
        Some((_, rest)) if rest.starts_with("//") => Url::parse(address).ok()?,
        Some((host, path)) if !host.contains('/') && !path.starts_with(':') => {
            Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/'))).ok()?
        }
        _ => return None,
    };
    let is_known = ["file", "git", "http", "https", "ssh"].contains(&url.scheme());
    (is_known && !address.starts_with('-') && !address.contains(char::is_control)).then_some(url)
}

/// The address of a submodule, which may be given relative to its parent's.
pub fn of_submodule(parent: &str, mut address: &str) -> Option<String> {
    let is_local = |address: &str| as_url(address).map(|url| url.scheme() == "file");
    if !address.starts_with("./") && !address.starts_with("../") {
        return (!is_local(address)? || is_local(parent)?).then(|| address.to_owned());
    }
    let mut base = format!("{}/", parent.trim_end_matches('/'));
    while let Some((step @ ("." | ".."), rest)) = address.split_once('/') {
        if step == ".." {
            base.truncate(base[..base.len() - 1].rfind(['/', ':'])? + 1);
        }
        address = rest;
    }
    let joined = base + address;
    (is_local(&joined)? == is_local(parent)?).then_some(joined)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn submodules_are_found_as_git_finds_them_and_never_on_this_machine() {
        for (parent, address, expected) in [
            ("https://h/a/b.git", "../c.git", Some("https://h/a/c.git")),
            ("https://h/a/b/", "./../../c", Some("https://h/c")),
            ("git@h:a/b", "../../c/d", Some("git@h:c/d")),
            ("/srv/a", "/srv/b", Some("/srv/b")),
            ("https://h/a", "/etc", None),
            ("https://h/a", "file:///etc", None),
            ("https://h/a", "ext::sh -c id", None),
            ("https://h/a", "--upload-pack=id:x", None),
            ("https://h/a", "../../../../../../x", None),
        ] {
            assert_eq!(of_submodule(parent, address).as_deref(), expected, "{address}");
        }
    }
}
