//! Finding the Debian mirror among the host's apt sources.

use std::process::Command;

use crate::runtime::{self, CancelToken};

const ROLLING_SUITES: [&str; 5] = ["oldstable", "stable", "testing", "unstable", "sid"];

/// `None` for a host that is not Debian.
pub fn of_host() -> Option<String> {
    let targets = |options: &[&str]| {
        let format = "$(REPO_URI) $(RELEASE)";
        let mut command = Command::new("apt-get");
        command.args([
            "indextargets",
            "--format",
            format,
            "Identifier: Packages",
            "Component: main",
        ]);
        let output = runtime::output(command.args(options), b"", CancelToken::Work).ok()?.ok()?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    // After `apt-get update`, each archive's `Origin` and `Label` are known.
    let declared = targets(&["Origin: Debian", "Label: Debian"])?;
    if let Some((address, _)) = declared.lines().find_map(|line| line.split_once(' ')) {
        return Some(address.to_owned());
    }
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    guess_mirror(&targets(&["--no-release-info"])?, &release)
}

/// Other vendors' archives use Debian's suite names too, but seldom have its `-updates` suite.
fn guess_mirror(targets: &str, os_release: &str) -> Option<String> {
    let field = |name: &str| {
        os_release.lines().find_map(|line| Some(line.strip_prefix(name)?.trim_matches('"')))
    };
    let codename = field("DEBIAN_CODENAME=")
        .or(field("VERSION_CODENAME=").filter(|_| field("ID=") == Some("debian")))?;
    let targets: Vec<_> = targets.lines().filter_map(|line| line.split_once(' ')).collect();
    let (address, _) = targets
        .iter()
        .filter(|(_, suite)| *suite == codename || ROLLING_SUITES.contains(suite))
        .min_by_key(|(address, suite)| {
            let has_updates = targets.contains(&(address, &format!("{suite}-updates")));
            (!has_updates, !address.ends_with("/debian/"), *suite == "stable")
        })?;
    Some((*address).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGETS: &str = "http://vendor.example/debian/ bookworm\n\
        http://browser.example/deb/ stable\n\
        http://mirror.example/security/ bookworm-security\n\
        http://mirror.example/archive/ bookworm\n\
        http://mirror.example/archive/ bookworm-updates\n";

    #[test]
    fn the_mirror_is_told_from_vendors_archives_before_any_update() {
        let found = guess_mirror(TARGETS, "ID=debian\nVERSION_CODENAME=bookworm\n");
        assert_eq!(found.as_deref(), Some("http://mirror.example/archive/"));
    }

    #[test]
    fn another_distributions_archive_is_never_taken() {
        let targets = format!("{TARGETS}http://other.example/ubuntu/ noble\n");
        assert_eq!(guess_mirror(&targets, "ID=ubuntu\nVERSION_CODENAME=noble\n"), None);
    }
}
