//! An image's SPDX 2.3 bill of materials.
//!
//! The SBOM is made from the graph and is not a step, because it names commits and addresses, which
//! must not affect a key. Sources are read from their key documents, since a bundle keeps only
//! those.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{Layout, PACKAGES_LABEL};
use crate::model::{Action, BlobHash, FIXED_TIME, Graph, Source, StepId};

const IMAGE: &str = "SPDXRef-Image";
const UNKNOWN: &str = "NOASSERTION";
const NOT_IN_PURL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Default)]
struct Package {
    name: String,
    version: Option<String>,
    purl: Option<String>,
    /// The algorithm and the digest.
    checksum: Option<(&'static str, String)>,
    location: Option<String>,
    /// Tells a build from its source, which may have the same name and version.
    is_built: bool,
}

/// The SBOM lists only the steps for which `is_shown` is true.
pub fn sbom(
    graph: &Graph,
    image: StepId,
    layout: &Layout,
    is_shown: &dyn Fn(StepId) -> bool,
) -> Vec<u8> {
    let (name, digest) = (&graph[image].name, layout.digest());
    let own = Package {
        name: name.clone(),
        purl: Some(format!(
            "pkg:oci/{}@{}",
            escaped(&graph[image].stem.to_lowercase()),
            escaped(&digest)
        )),
        checksum: digest.strip_prefix("sha256:").map(|sum| ("SHA256", sum.to_owned())),
        version: Some(digest),
        ..Package::default()
    };
    let mut packages = BTreeMap::from([(IMAGE.to_owned(), own.to_json(IMAGE))]);
    packages
        .entry(IMAGE.to_owned())
        .and_modify(|it| it["primaryPackagePurpose"] = "CONTAINER".into());
    let mut relationships =
        BTreeSet::from([("SPDXRef-DOCUMENT".to_owned(), "DESCRIBES", IMAGE.to_owned())]);
    let (whole, in_part) = (contained(graph, image, false), contained(graph, image, true));
    let slim = BTreeSet::from_iter(
        layout.labels.get(PACKAGES_LABEL).into_iter().flat_map(|it| it.split(',')),
    );
    let is_contained = |id, package: &Package| {
        let is_deb = package.purl.as_ref().is_some_and(|it| it.starts_with("pkg:deb/"));
        whole.contains(&id) || in_part.contains(&id) && (!is_deb || slim.contains(&*package.name))
    };
    let packages_of = |id| packages_of(graph, id, is_shown);
    for id in graph.closure([image]) {
        for package in packages_of(id) {
            let reference = package.reference();
            relationships.insert(match is_contained(id, &package) {
                true => (IMAGE.to_owned(), "CONTAINS", reference.clone()),
                false => (reference.clone(), "BUILD_DEPENDENCY_OF", IMAGE.to_owned()),
            });
            if let Action::Derivation(build) = &graph[id].action {
                let sources = build.src.iter().flat_map(|&src| packages_of(src));
                relationships.extend(
                    sources.map(|it| (reference.clone(), "GENERATED_FROM", it.reference())),
                );
            }
            packages.insert(reference.clone(), package.to_json(&reference));
        }
    }
    let relationship = |(from, kind, to)| json!({"spdxElementId": from, "relationshipType": kind, "relatedSpdxElement": to});
    let mut document = json!({
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": "SPDXRef-DOCUMENT",
        "name": name,
        "creationInfo": {
            "created": jiff::Timestamp::constant(FIXED_TIME.into(), 0).to_string(),
            "creators": [concat!("Tool: rdrv-", env!("CARGO_PKG_VERSION"))],
        },
        "packages": Vec::from_iter(packages.into_values()),
        "relationships": Vec::from_iter(relationships.into_iter().map(relationship)),
    });
    // SPDX needs a unique URI here. The URI does not have to resolve.
    let hash = BlobHash::of(document.to_string().as_bytes());
    document["documentNamespace"] = format!("https://spdx.org/spdxdocs/rdrv-{hash}").into();
    document.sort_all_objects();
    format!("{document:#}\n").into_bytes()
}

/// The steps whose files are in the image. A capture is taken to install its inputs.
/// `with_slimmed` includes the systems of which a slim image has only a part.
fn contained(graph: &Graph, image: StepId, with_slimmed: bool) -> BTreeSet<StepId> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![image]);
    while let Some(id) = pending.pop() {
        match &graph[id].action {
            _ if !reached.insert(id) => {}
            Action::Derivation(build) => {
                pending.extend(build.inputs.values().filter(|_| build.capture.is_some()))
            }
            Action::Image(image) => pending.push(image.rootfs),
            Action::Closure(closure) => pending.extend(with_slimmed.then_some(closure.system)),
            _ => pending.extend(graph.inputs(id)),
        }
    }
    reached
}

fn packages_of(graph: &Graph, id: StepId, is_shown: &dyn Fn(StepId) -> bool) -> Vec<Package> {
    let step = &graph[id];
    let name = step.name.split_once(':').map_or(&*step.name, |(_, subject)| subject).to_owned();
    let source = match &step.action {
        _ if !is_shown(id) => return Vec::new(),
        Action::Source(source) => source,
        Action::Derivation(build) => {
            let source = build
                .src
                .and_then(|src| <[_; 1]>::try_from(packages_of(graph, src, is_shown)).ok());
            return vec![Package {
                name,
                version: source.and_then(|[it]| it.version),
                is_built: true,
                ..Package::default()
            }];
        }
        _ => return Vec::new(),
    };
    let document = source.document();
    let (json, text) = (document.json(), |value: &Value| value.as_str().map(str::to_owned));
    let sha256 = |value: &Value| Some(("SHA256", text(value)?));
    let members = |name: &str| json[name].as_object().into_iter().flatten();
    let debian = |name: &str, pin: &Value, arch: &str| {
        let version = text(&pin["version"]).unwrap_or_default();
        let purl = format!(
            "pkg:deb/{}/{}@{}{arch}",
            vendor(source, name),
            escaped(name),
            escaped(&version)
        );
        Package {
            name: name.to_owned(),
            version: Some(version),
            purl: Some(purl),
            checksum: sha256(&pin["sha256"]),
            ..Package::default()
        }
    };
    let wheel = |(file, sum): (&String, &Value)| {
        let sdist = file
            .strip_suffix(".tar.gz")
            .or(file.strip_suffix(".zip"))
            .and_then(|it| it.rsplit_once('-'));
        let (name, rest) = sdist.or(file.split_once('-')).unwrap_or((file, ""));
        let (name, version) = (
            name.to_lowercase().replace(['_', '.'], "-"),
            rest.split('-').next().unwrap_or_default(),
        );
        let purl = Some(format!("pkg:pypi/{}@{}", escaped(&name), escaped(version)));
        Package {
            name,
            version: Some(version.to_owned()),
            purl,
            checksum: sha256(sum),
            ..Package::default()
        }
    };
    let plain = Package { name: name.clone(), location: location(source), ..Package::default() };
    match json["kind"].as_str().unwrap_or_default() {
        "debs" => members("packages").map(|(name, pin)| debian(name, pin, "")).collect(),
        "debian_source" => vec![debian(&name, &json["tarball"], "?arch=source")],
        "wheels" => members("files").map(wheel).collect(),
        "git" => vec![Package { version: text(&json["commit"]), ..plain }],
        "oci" => {
            let version = text(&json["digest"]).map(|it| format!("sha256:{it}"));
            let origin = match source {
                Source::Oci { repository, .. } => format!("?repository_url={repository}"),
                _ => String::new(),
            };
            let purl = version
                .as_ref()
                .map(|it| format!("pkg:oci/{}@{}{origin}", escaped(&name), escaped(it)));
            vec![Package { version, purl, checksum: sha256(&json["digest"]), ..plain }]
        }
        "sdist" => {
            let version = if let Source::Sdist { version, .. } = source {
                Some(version.clone())
            } else {
                None
            };
            let purl =
                version.as_ref().map(|it| format!("pkg:pypi/{}@{}", escaped(&name), escaped(it)));
            vec![Package { version, purl, checksum: sha256(&json["archive"]), ..plain }]
        }
        "url" => vec![Package { checksum: sha256(&json["sha256"]), ..plain }],
        _ => vec![Package { version: text(&json["tree"]), ..plain }],
    }
}

/// Who publishes a package: Debian, or else the host of its repository.
fn vendor(source: &Source, package: &str) -> String {
    let Source::Debs { packages } = source else { return "debian".to_owned() };
    match packages.get(package).and_then(|pin| pin.archive.as_ref()?.host_str()) {
        Some(host) if host.contains("ubuntu") => "ubuntu".to_owned(),
        host => escaped(host.unwrap_or("debian")),
    }
}

/// SPDX's own validator takes only addresses that look public, and no long top-level domain.
fn location(source: &Source) -> Option<String> {
    let is_public = |url: &url::Url| {
        let top_level = url.domain().and_then(|it| it.rsplit_once('.'));
        url.scheme().starts_with("http")
            && top_level.is_some_and(|(_, it)| (2..=5).contains(&it.len()))
    };
    match source {
        Source::Url { url, .. } => {
            is_public(url).then(|| url[..url::Position::AfterPath].to_owned())
        }
        Source::Git { remote, commit, .. } => {
            remote.parse().ok().filter(is_public).map(|url| format!("git+{url}@{commit}"))
        }
        _ => None,
    }
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, NOT_IN_PURL).to_string()
}

impl Package {
    fn reference(&self) -> String {
        let identity = json!([self.name, self.version, self.checksum, self.is_built]).to_string();
        let name = self.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        format!("SPDXRef-{name}-{:.12}", BlobHash::of(identity.as_bytes()))
    }

    fn to_json(&self, reference: &str) -> Value {
        let location = self.location.as_deref().unwrap_or(UNKNOWN);
        let mut json = json!({"SPDXID": reference, "name": self.name, "downloadLocation": location, "filesAnalyzed": false});
        if let Some(version) = &self.version {
            json["versionInfo"] = json!(version);
        }
        if let Some((algorithm, sum)) = &self.checksum {
            json["checksums"] = json!([{"algorithm": algorithm, "checksumValue": sum}]);
        }
        if let Some(purl) = &self.purl {
            json["externalRefs"] = json!([{"referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": purl}]);
        }
        json
    }
}
