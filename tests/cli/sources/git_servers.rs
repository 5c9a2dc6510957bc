//! The `git` source on servers that refuse fetches by id, and over SSH.

use crate::support::git::{Forge, HOST};
use crate::support::{Project, require};

fn with_protocol_0(arguments: &str) -> (Project, Forge) {
    let project = Project::new(&format!(
        r#"targets = {{"it": git("{HOST}top.git", setting("ref"), {arguments})}}"#
    ));
    project.write("../home/.gitconfig", "[protocol]\nversion = 0\n");
    let forge = Forge::for_project(&project);
    (project, forge)
}

#[test]
fn paths_work_where_blobs_cannot_be_fetched_by_id() {
    require!("git");
    let (project, forge) = with_protocol_0(r#"paths = ["a"]"#);
    let commits = ["1", "2", "3"]
        .map(|it| (it, forge.commit("top", &format!("echo {it} > a; echo b{it} > b"))));
    for (store, index) in [("tip-first", 2), ("tip-first", 0), ("old-first", 1), ("old-first", 2)] {
        let (content, commit) = &commits[index];
        project.realise(&format!("it --store {store} --set ref={commit}"));
        assert_eq!(project.listing("result/it"), ["a"]);
        assert_eq!(project.read("result/it/a").trim(), *content);
    }
}

#[test]
fn a_commit_that_only_a_pull_request_reaches_is_found() {
    require!("git");
    for arguments in ["", r#"paths = ["a"]"#] {
        let (project, forge) = with_protocol_0(arguments);
        forge.commit("top", "echo main > a");
        let wanted = forge.commit("top", "git checkout -q --detach; echo proposed > a");
        forge.commit("top", "echo later > a");
        forge.sh("cd top.git; git update-ref refs/pull/1/head HEAD; git checkout -q main");
        project.realise(&format!("it --set ref={wanted}"));
        assert_eq!(project.read("result/it/a"), "proposed\n");
        project
            .rdrv(&format!("realise it --set ref={}", "1".repeat(40)))
            .exits(1)
            .says(&["does not have the commit"]);
    }
}

/// An `ssh` that runs its command in the forge's folder, where `git-lfs-authenticate` is `script`.
fn over_ssh(project: &Project, forge: &Forge, script: &str) {
    let folder = forge.folder.display();
    project.write(
        "../bin/ssh",
        format!(
            r#"#!/bin/sh
cd '{folder}'
for command; do :; done
case $command in git-lfs-authenticate*) echo "$*" >> ../asked ;; esac
PATH=../bin:$PATH exec sh -c "$(echo "$command" | sed "s| '/| '|")""#
        ),
    );
    project.write("../bin/git-lfs-authenticate", format!("#!/bin/sh\n{script}"));
    project.sh("chmod +x ../bin/*");
    let config = format!(
        "[core]\nsshCommand = {}/bin/ssh\n[url \"git@git.invalid:\"]\ninsteadOf = https://moved.invalid/\n",
        project.outside.display()
    );
    project.write("../home/.gitconfig", config);
}

#[test]
fn lfs_over_ssh_asks_the_server_for_an_address_and_a_token() {
    require!("git", "git-lfs");
    let project = Project::new(r#"targets = {"it": git(setting("url"), "main")}"#);
    let forge = Forge::for_project(&project);
    forge.commit("top", "git lfs track '*.bin'; echo big > a.bin");
    let grant = serde_json::json!({"href": forge.server.url("top.git/info/lfs"), "header": {"Authorization": "RemoteAuth t"}});
    over_ssh(&project, &forge, &format!("echo '{grant}'"));
    for (store, url, asked) in [
        ("a", "git@git.invalid:top.git", "git@git.invalid git-lfs-authenticate top.git download"),
        (
            "b",
            "ssh://git@git.invalid:2222/top.git",
            "-p 2222 git@git.invalid git-lfs-authenticate /top.git download",
        ),
        (
            "c",
            "https://moved.invalid/top.git",
            "git@git.invalid git-lfs-authenticate top.git download",
        ),
    ] {
        project.realise(&format!("it --store {store} --set url={url}"));
        assert_eq!(project.read("result/it/a.bin"), "big\n");
        assert_eq!(project.sh("cat ../asked; rm ../asked").trim(), asked);
    }
    let batches =
        Vec::from_iter(forge.server.requests().into_iter().filter(|it| it.contains("/batch")));
    assert!(batches.len() == 3 && batches.iter().all(|it| it.contains("RemoteAuth t")));

    over_ssh(&project, &forge, "echo over its LFS budget >&2; exit 1");
    project
        .rdrv("realise it --store d --set url=git@git.invalid:top.git")
        .exits(1)
        .says(&["over its LFS budget", "lfs = False"]);
}
