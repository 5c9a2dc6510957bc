//! Checking `/opt/rocm`, since much software looks for ROCm only there.

use crate::inspect::Finding;
use crate::inspect::files::Node;
use crate::inspect::scan::{Scan, shown};
use crate::model::TreePath;

/// Each row has a path that `/opt/rocm` should have, the same path in TheRock's `core-X.Y`, and a
/// file that shows that Debian's packages provide it.
const EXPECTED: [(&str, &str, Option<&str>); 7] = [
    ("bin", "bin", Some("usr/bin/hipcc")),
    ("lib", "lib", Some("usr/lib/x86_64-linux-gnu/libamdhip64.so")),
    ("include", "include", Some("usr/include/hip")),
    ("libexec", "libexec", None),
    ("share", "share", None),
    ("llvm/bin", "lib/llvm/bin", Some("usr/bin/hipcc")),
    ("amdgcn", "lib/llvm/amdgcn", None),
];

pub fn check(scan: &Scan<'_>) -> Vec<Finding> {
    let (all, scope) = (scan.all(), &scan.subject.scope);
    let named = |folder: &TreePath, start: &str| {
        let is_versioned = |it: &TreePath| {
            it.name()
                .strip_prefix(start.as_bytes())
                .is_some_and(|it| it.first().is_some_and(u8::is_ascii_digit))
        };
        all.list(folder).unwrap_or_default().into_iter().rfind(is_versioned)
    };
    let place = match scope.is_root() {
        true => TreePath::parse("opt/rocm").unwrap_or_default(),
        false
            if scope.name() == b"rocm"
                || scope.name().starts_with(b"rocm-")
                || named(scope, "core-").is_some() =>
        {
            scope.clone()
        }
        false => return Vec::new(),
    };
    let dangling = |link: &TreePath| {
        let Node::Link(target) = all.node(link)? else { return None };
        let cause =
            format!("it is a link to {}, which is not there", String::from_utf8_lossy(&target));
        all.find(link.as_bytes()).is_none().then(|| scan.finding(link, cause))
    };
    let Some((rocm, _)) = all.find(place.as_bytes()) else {
        let absent = |real| {
            scan.finding(&place, format!("it is absent, and should be a link to {}", shown(&real)))
        };
        let opt = all.find(b"opt").map(|(opt, _)| opt).unwrap_or_default();
        return Vec::from_iter(dangling(&place).or_else(|| named(&opt, "rocm-").map(absent)));
    };

    let mut findings: Vec<_> =
        scan.links.iter().filter(|it| it.starts_with(&rocm)).filter_map(dangling).collect();
    let core = named(&rocm, "core-");
    for (name, in_core, in_debian) in EXPECTED {
        let Ok(link) = place.join(name.split('/').next().unwrap_or(name)) else { continue };
        let provider = match &core {
            Some(core) => all.find_in(core, in_core).map(|(path, _)| shown(&path)),
            None => {
                in_debian.filter(|it| scope.is_root() && all.has(it)).map(|it| format!("/{it}"))
            }
        };
        if let Some(provider) =
            provider.filter(|_| all.find_in(&rocm, name).is_none() && dangling(&link).is_none())
        {
            findings.push(scan.finding(
                &link,
                format!("it is absent or incomplete, so what looks here will not find {provider}"),
            ));
        }
    }
    findings
}
