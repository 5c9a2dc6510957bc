//! Installing rdrv from its repository, as far as that can be checked without compiling it.

use crate::support::git::GIT;
use crate::support::{Project, find_tool, require};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn cargo_install_finds_one_package_in_the_git_repository() {
    require!("git");
    let project = Project::empty();
    project.sh(&format!(
        "git -C '{REPOSITORY}' ls-files -z | tar -C '{REPOSITORY}' --null --ignore-failed-read -cT - | tar -xC .
        mv \"$PWD\" ../repository; mkdir \"$PWD\"; cd ../repository; git init -q; git add -A; {GIT} commit -qm all"
    ));
    // With no crates to be had, cargo stops right after it has chosen the package.
    project.write(
        "../cargo/config.toml",
        "source.crates-io.replace-with = 'none'\nsource.none.directory = 'none'\n",
    );
    let outside = project.outside.display();
    let cargo = env!("CARGO");
    let script = format!(
        "mkdir ../none; CARGO_HOME='{outside}/cargo' RUSTC=\"$(dirname '{cargo}')/rustc\" '{cargo}' install --git 'file://{outside}/repository'"
    );
    project.script(&script).exits(101).says(&["Installing rdrv v", "no matching package"]);
}

#[test]
fn the_workflow_for_the_static_binary_passes_actionlint() {
    require!("actionlint", "shellcheck");
    let actionlint = find_tool("actionlint").unwrap();
    Project::empty()
        .sh(&format!("'{}' '{REPOSITORY}/.github/workflows/binary.yml' >&2", actionlint.display()));
}
