//! Asking apt which packages satisfy a list.

use percent_encoding::percent_decode_str;
use url::Url;

use super::apt::error_text;
use super::repository::{Archives, Root};
use super::state::with_apt_state;
use super::{AptError, Packages, Question};
use crate::model::{DebPin, Reporter, Task, TreeHash, TreePath};
use crate::source::{SourceError, Sources};

/// The system that a set of packages is installed on, and the trees that its question names.
#[derive(Default)]
pub struct BaseSystem {
    /// A root file system, whose packages and repositories count.
    pub base: Option<TreeHash>,
    /// The packages of the sets that lie between `base` and this set.
    pub installed: Packages,
    /// For each of the question's repositories, a tree with its keys.
    pub keys: Vec<Option<TreeHash>>,
}

/// The packages to install on top of the base system. If the archive has newer versions of packages
/// in the lower sets, those versions are part of the answer.
pub fn resolve(
    sources: &Sources<'_>,
    question: &Question,
    BaseSystem { base, installed, keys }: &BaseSystem,
    task: &dyn Task,
    reporter: &dyn Reporter,
) -> Result<Packages, SourceError> {
    let store = sources.store;
    let mut archives = Archives { debian_suites: question.suites(), ..Archives::default() };
    let (mut status, mut preferences) = (status(question).into_bytes(), preferences(question));
    for (repository, keys) in question.repositories.iter().zip(keys) {
        let keys = keys.map(|keys| store.trees.get(keys)).transpose()?.unwrap_or_default();
        let keys =
            keys.files().map(|(_, blob)| store.blobs.read(blob)).collect::<Result<_, _>>()?;
        archives.others.push(repository.signed_by(keys));
    }
    if let Some(base) = base {
        let root = Root { store, tree: store.trees.get(*base)? };
        status.extend(root.read("var/lib/dpkg/status")?.ok_or(AptError::NoSystem)?);
        preferences += &root.preferences()?;
        archives.others.extend(root.repositories()?);
        archives.common_keys = root.common_keys()?;
    }
    with_apt_state(sources, &archives, task, reporter, |state| {
        state.write("preferences", &preferences)?;
        state.write("status", &status)?;
        task.output("resolving");
        // Naming the installed packages makes apt keep its earlier choices. Skip any that left the
        // archive.
        let available = state.look_up(&["pkgnames"])?;
        let mut kept: Vec<_> =
            available.lines().filter(|name| installed.contains_key(*name)).collect();
        kept.sort_unstable();
        let mut arguments = vec!["install", "--print-uris", "--assume-yes", "--quiet", "--"];
        arguments.extend(question.packages.iter().map(String::as_str).chain(kept));
        let output = state.run("apt-get", &arguments)?;
        if !output.has_succeeded {
            return Err(AptError::Unsatisfiable(error_text(&output)).into());
        }
        let urls = archives.others.iter().map(|it| Some(&it.url)).chain([None]);
        let places: Vec<_> = state.addresses.iter().map(String::as_str).zip(urls).collect();
        let mut packages = Packages::new();
        for line in output.text().lines().filter(|line| line.starts_with('\'')) {
            let (name, pin) = parse_download(line, &places)
                .ok_or_else(|| AptError::Unexpected(without_address(line)))?;
            if installed.get(&name).is_none_or(|known| known.sha256 != pin.sha256) {
                packages.insert(name, pin);
            }
        }
        Ok(packages)
    })
}

/// Only the named packages come from another suite: preferring all of it would bring its libc.
fn preferences(question: &Question) -> String {
    let stanza = |packages: &str, suite: &str, priority: i32| {
        format!("Package: {packages}\nPin: release {suite}\nPin-Priority: {priority}\n\n")
    };
    let others = question.prefer.iter().filter(|(_, packages)| !packages.is_empty());
    let main =
        if question.suite.is_empty() { String::new() } else { stanza("*", &question.suite, 900) };
    main + &others
        .map(|(suite, packages)| stanza(&packages.join(" "), suite, 990))
        .collect::<String>()
}

fn status(question: &Question) -> String {
    let stanza = |(name, version)| {
        format!(
            "Package: {name}\nStatus: hold ok installed\nArchitecture: amd64\nVersion: {version}\n\n"
        )
    };
    question.provided.iter().map(stanza).collect()
}

/// Reads `'ADDRESS' NAME_VERSION_ARCH.deb SIZE SHA256:HASH`. `places` are the addresses that apt
/// was given, each with the repository that it stands for.
fn parse_download(line: &str, places: &[(&str, Option<&Url>)]) -> Option<(String, DebPin)> {
    let (address, rest) = line.strip_prefix('\'')?.rsplit_once("' ")?;
    let [file, size, hash] = rest.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let [name, version, _] = file.split('_').collect::<Vec<_>>().try_into().ok()?;
    let address = host_and_path(address);
    let within = places.iter().filter_map(|(place, url)| {
        Some((address.strip_prefix(&(host_and_path(place) + "/"))?, *url))
    });
    // An address such as `mirror+file:` stands for others, and Debian's files are all in its pool.
    let in_pool = || Some((&address[address.rfind("/pool/")?..], places.last()?.1));
    let (path, archive) = within.min_by_key(|(path, _)| path.len()).or_else(in_pool)?;
    let decoded = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let pin = DebPin {
        version: decoded(version)?,
        sha256: hash.strip_prefix("SHA256:")?.parse().ok()?,
        size: size.parse().ok()?,
        path: TreePath::parse(path).ok()?,
        archive: archive.cloned(),
    };
    Some((decoded(name)?, pin))
}

/// Drops the scheme and the login, which apt rewrites.
fn host_and_path(address: &str) -> String {
    let rest = address.split_once(':').map_or(address, |(_, rest)| rest).trim_start_matches('/');
    let login = rest[..rest.find('/').unwrap_or(rest.len())].rfind('@').map_or(0, |at| at + 1);
    percent_decode_str(&rest[login..]).decode_utf8_lossy().into_owned()
}

/// The address may hold a password.
fn without_address(line: &str) -> String {
    line.rsplit_once("' ").map_or("", |(_, rest)| rest).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_keeps_nothing_of_the_mirrors_address() {
        let hash = "ab".repeat(32);
        let line = format!(
            "'https://me:secret@mirror.example/pool/debian/pool/main/l/llvm/libc%2b%2b1_22.1%7erc1_amd64.deb' \
             libc++1_1%3a22.1~rc1_amd64.deb 1234 SHA256:{hash}"
        );
        let (name, pin) =
            parse_download(&line, &[("https://me:secret@mirror.example/pool/debian", None)])
                .unwrap();
        assert_eq!(
            (name.as_str(), pin.version.as_str(), pin.size),
            ("libc++1", "1:22.1~rc1", 1234)
        );
        assert_eq!(pin.path.to_string(), "pool/main/l/llvm/libc++1_22.1~rc1_amd64.deb");
    }
}
