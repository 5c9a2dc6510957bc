//! The `git` source, against git's own server program.

use std::sync::atomic::Ordering;

use crate::support::cache::{Cached, noise};
use crate::support::git::{Forge, HOST};
use crate::support::http::{Server, basic_challenge, forward, header, path_of, redirect, response};
use crate::support::sleeper::{marker, sleepers, wait_for_sleepers};
use crate::support::{LOCK, Project, project, require, wait_until};

fn with_source(arguments: &str) -> (Project, Forge) {
    let project =
        Project::new(&format!(r#"targets = {{"it": git("{HOST}top.git", {arguments})}}"#));
    let forge = Forge::for_project(&project);
    (project, forge)
}

#[test]
fn the_tree_is_what_a_recursive_clone_with_lfs_gives() {
    require!("git", "git-lfs");
    let (project, forge) = with_source(r#""main""#);
    forge.commit("inner", "echo inner > file; git lfs track '*.bin'; seq 5000 > deep.bin");
    forge.commit("middle", &format!("git submodule add {HOST}inner.git deps/inner"));
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\\noid sha256:{}\\nsize 1\\n",
        "ab".repeat(32)
    );
    forge.commit("top", &format!(
        "git remote add origin {HOST}top.git; git submodule add ../middle.git 'a b/middle'
        git lfs track '*.bin'; seq 9000 | tee model.bin > tool.bin; printf '{pointer}' > only-looks-like-one
        printf 'a\\r\\n' > dos; echo 'dos export-ignore' >> .gitattributes; touch run; chmod +x run tool.bin; ln -s run link"
    ));
    forge.commit("inner", "echo later > file");
    forge.sh(&format!("git clone -q --recursive {HOST}top.git '{}/clone'", project.root.display()));
    project.edit_recipe(r#"{"it""#, r#"{"clone": local("clone"), "it""#);

    assert_eq!(project.realise("it").tree(), project.realise("clone").tree());
    assert_eq!(project.read("result/it/a b/middle/deps/inner/file"), "inner\n");
    assert!(project.read("result/it/a b/middle/deps/inner/deep.bin").ends_with("5000\n"));
    assert!(!project.read(LOCK).contains("127.0.0.1"));

    project.edit_recipe(r#""main""#, r#""main", paths = ["a b/middle/deps/inner/file"]"#);
    project.realise("it");
    assert_eq!(project.sh("find result/it/ -type f"), "result/it/a b/middle/deps/inner/file\n");
    project.edit_recipe(r#"paths = ["a b/middle/deps/inner/file"]"#, "submodules = False");
    project.realise("it");
    assert_eq!(project.listing("result/it/a b"), ["middle"]);

    project.edit_recipe(&format!("{HOST}top.git"), &format!("{}/top.git", forge.folder.display()));
    project.realise("it --store other");
    assert!(project.read("result/it/model.bin").ends_with("9000\n"));
}

#[test]
fn branches_tags_and_commits_are_locked_and_move_on_update() {
    require!("git");
    let (project, forge) = with_source(r#"setting("ref", "main")"#);
    let first = forge.commit("top", "echo 1 > file");
    forge.commit("top", "git tag -am note both; git branch other/main; echo 2 > file");
    let last = forge.commit("top", "git branch both; echo 3 > file");
    for (name, content) in
        [("main", "3\n"), ("both", "1\n"), ("refs/heads/both", "2\n"), (&first, "1\n")]
    {
        project.realise(&format!("it --set ref={name}"));
        assert_eq!(project.read("result/it/file"), content, "{name}");
    }
    assert_eq!(project.sh("ls store/clones | wc -l"), "1\n");

    let moved = forge.commit("top", "echo 4 > file");
    project.realise("it --locked --offline");
    assert_eq!(project.read("result/it/file"), "3\n");
    project
        .rdrv("update top")
        .succeeds()
        .says(&[&format!("updated {HOST}top.git main {last} -> {moved}")]);
    project.realise("it");
    assert_eq!(project.read("result/it/file"), "4\n");
    project.rdrv("gc").succeeds();
    assert_eq!(project.listing("store/clones"), [""; 0]);
}

#[test]
fn with_paths_the_rest_is_neither_downloaded_nor_a_reason_to_rebuild() {
    require!("git");
    let project = project!(&format!(
        r#"targets = {{"it": derivation(name = "it", base = BASE, src = git("{HOST}top", "main", paths = ["projects/a"]), run = "cp -r . /out")}}"#
    ));
    let forge = Forge::for_project(&project);
    std::fs::write(forge.folder.join("large"), noise(0, 3_000_000)).unwrap();
    forge.commit(
        "top",
        "mkdir -p projects/a projects/ab; echo 1 > projects/a/file; cp ../large projects/ab",
    );
    project.realise("it").built(&["it"]);
    assert_eq!(project.listing("result/it"), ["projects", "projects/a", "projects/a/file"]);
    assert_eq!(project.sh("find store/clones -size +500k"), "");

    forge.commit("top", "echo 2 > projects/ab/file");
    project.rdrv("update").succeeds().says(&["updated"]);
    project.realise("it").built(&[]);
    forge.commit("top", "echo 2 > projects/a/file");
    project.rdrv("update").succeeds();
    project.realise("it").built(&["it"]);

    // The same clone then serves a whole checkout.
    project.edit_recipe(r#", paths = ["projects/a"]"#, "");
    project.realise("it");
    project.sh("cmp result/it/projects/ab/large ../forge/large");
}

#[test]
fn a_missing_ref_is_locked_and_an_outage_is_not() {
    require!("git");
    let project = Project::new(&format!(
        "def it():\n    url = '{HOST}top'\n    return git(url, 'release' if git_commit(url, 'release') else 'main')\ntargets = {{'it': it}}"
    ));
    let forge = Forge::for_project(&project);
    forge.commit("top", "echo main > file");
    forge.is_down.store(true, Ordering::SeqCst);
    project.rdrv("realise it").exits(1).says(&["cannot lock `git:top`", "503"]);
    let proxy = Server::serving("");
    project.mirror(&[(HOST, &proxy.url(""))]);
    project.rdrv("realise it").exits(1).says(&["lists no refs at all"]);
    assert!(!project.has(LOCK));

    project.mirror(&[(HOST, &forge.server.url(""))]);
    forge.is_down.store(false, Ordering::SeqCst);
    project.realise("it");
    forge.commit("top", "git checkout -qb release; echo release > file");
    project.realise("it");
    assert_eq!(project.read("result/it/file"), "main\n");
    project
        .rdrv("update")
        .succeeds()
        .says(&["top release none -> ", "removed https://git.invalid/top main"]);
    project.realise("it");
    assert_eq!(project.read("result/it/file"), "release\n");
}

#[test]
fn a_missing_ref_path_or_commit_is_named() {
    require!("git");
    let (project, forge) =
        with_source(r#"setting("ref", "main"), paths = [setting("path", "file")]"#);
    forge.commit("top", "touch file");
    project
        .rdrv("realise it --set ref=mian")
        .exits(2)
        .says(&["has no branch or tag `mian`", "main.star:1"]);
    project.rdrv("realise it --set ref=--upload-pack=x").exits(2).says(&["is not a git ref"]);
    project.rdrv("realise it --set path=flie").exits(1).says(&["has no `flie`"]);
    project
        .rdrv(&format!("realise it --set ref={}", "1".repeat(40)))
        .exits(1)
        .says(&["does not have the commit"]);
    assert_eq!(project.sh("find store/clones -name rdrv-unfinished"), "");
    project.realise("it");
    project.edit_recipe("git.invalid/", "me:secret@git.invalid/");
    project.rdrv("realise it").exits(2).says(&["holds credentials"]);
}

#[test]
fn a_submodule_cannot_reach_this_machines_repositories() {
    require!("git");
    let (project, forge) = with_source(r#""main""#);
    forge.commit("private", "touch secret");
    forge.commit(
        "top",
        "git -c protocol.file.allow=always submodule add \"$(realpath ../private.git)\" loot",
    );
    project
        .rdrv("realise it")
        .exits(1)
        .says(&["the submodule `loot` has an address that rdrv will not follow"]);
}

#[test]
fn paths_work_over_the_dumb_http_protocol() {
    require!("git");
    let (project, forge) = with_source(r#""main", paths = ["a"]"#);
    forge.commit("top", "echo 1 | tee a b");
    forge.sh("git clone -q --bare top.git plain/top.git; git -C plain/top.git update-server-info");
    let server = Server::of_folder(&forge.folder.join("plain"));
    project.mirror(&[(HOST, &server.url(""))]);
    project.realise("it");
    assert_eq!(project.listing("result/it"), ["a"]);
}

#[test]
fn a_mirrors_token_is_never_shown() {
    require!("git");
    let (project, _forge) = with_source(r#""main""#);
    let server = Server::start(|_, _| basic_challenge());
    project.mirror(&[(HOST, &server.url("").replace("://", "://s3cret@"))]);
    let run = project.rdrv("realise it").exits(1);
    assert!(server.requests().iter().any(|head| header(head, "authorization").is_some()));
    assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
}

#[test]
fn an_interrupt_ends_what_git_has_started() {
    require!("git");
    let (mut project, marker) =
        (Project::new(r#"targets = {"it": git("me@git.invalid:top", "main")}"#), marker());
    project.env.push(("GIT_SSH_COMMAND".into(), format!("sleep {marker}; :")));
    let rdrv = project.spawn("realise it");
    wait_for_sleepers(&marker, 1);
    project.sh(&format!("kill {}", rdrv.id()));
    project.finish(rdrv).exits(143);
    wait_until("its ssh has ended", || sleepers(&marker).is_empty());
}

#[test]
fn a_token_in_the_query_is_not_in_gits_errors() {
    require!("git");
    let (project, _forge) = with_source(r#""main""#);
    for answer in [
        response("403 Forbidden\r\nContent-Type: text/plain", "s3cret has expired"),
        response("404 Not Found", ""),
        redirect("/login?session=s3cret"),
    ] {
        let server = Server::start(move |number, _| match number {
            0..4 => answer.clone(),
            _ => response("200 OK", ""),
        });
        project.mirror(&[(&format!("{HOST}top.git"), &server.url("top.git?token=s3cret"))]);
        let run = project.rdrv("realise it").exits(1).says(&["git cannot read"]);
        assert!(!run.stderr.contains("s3cret"), "{}", run.stderr);
    }
}

#[test]
fn a_moved_repository_is_followed_without_its_password() {
    require!("git");
    for is_in_helper in [false, true] {
        let (project, forge) = with_source(r#""main""#);
        forge.commit("top", "echo 1 > file");
        let moved = forge.server.url("");
        let old = Server::start(move |_, head| match head.split(' ').nth(1).unwrap() {
            _ if header(head, "authorization").is_none() => basic_challenge(),
            target if target.starts_with("/a/") => redirect(&target.replacen("/a/", "/b/", 1)),
            target => redirect(&target.replacen("/b/", &moved, 1)),
        });
        let with_login = old.url("a/").replace("://", "://me:s3cret@");
        project.mirror(&[(HOST, &if is_in_helper { old.url("a/") } else { with_login.clone() })]);
        if is_in_helper {
            project.write("../home/.git-credentials", with_login.replace("/a/", "\n"));
            project.write("../home/.gitconfig", "[credential]\nhelper = store\n");
        }
        project.realise("it");
        assert_eq!(project.read("result/it/file"), "1\n");
        assert!(forge.server.requests().iter().all(|it| header(it, "authorization").is_none()));
    }
}

#[test]
fn a_public_repository_may_redirect_through_any_page() {
    require!("git");
    let (project, forge) = with_source(r#""main""#);
    forge.commit("top", "echo 1 > file");
    let moved = forge.server.url("top.git/info/refs?service=git-upload-pack");
    let old =
        Server::start(move |_, head| redirect(if path_of(head) == "on" { &moved } else { "/on" }));
    project.mirror(&[(HOST, &old.url(""))]);
    project.realise("it");
    assert_eq!(project.read("result/it/file"), "1\n");
}

#[test]
fn lfs_can_be_turned_off() {
    require!("git", "git-lfs");
    let (project, forge) = with_source(r#""main", lfs = setting("lfs", "on") == "on""#);
    forge.commit("inner", "git lfs track '*.bin'; echo inner > b.bin");
    forge.commit(
        "top",
        &format!("git submodule add {HOST}inner.git in; git lfs track '*.bin'; echo top > a.bin"),
    );
    let before = forge.server.requests().len();
    project.realise("it --set lfs=off");
    assert!(!forge.server.requests()[before..].concat().contains("/lfs/"));
    assert_eq!(project.read("result/it/a.bin"), forge.sh("git -C top.git show HEAD:a.bin"));
    assert_eq!(project.read("result/it/in/b.bin"), forge.sh("git -C inner.git show HEAD:b.bin"));
    project.realise("it");
    assert_eq!(project.sh("cat result/it/a.bin result/it/in/b.bin"), "top\ninner\n");
}

#[test]
fn lfsconfig_chooses_the_files_that_git_lfs_chooses() {
    require!("git", "git-lfs");
    let (project, forge) = with_source(r#"setting("ref", "main")"#);
    project.edit_recipe(r#"{"it""#, r#"{"clone": local("clone"), "it""#);
    forge.commit(
        "top",
        "git lfs track '*.bin'; mkdir -p a/b x/a/b
        for name in t a/t a/u a/b/t 'a/{q}' x/a/w x/a/b/y; do echo $name > $name.bin; done",
    );
    for (include, exclude, fetched) in [
        ("", "*", 0),
        ("a/", "", 6),
        ("/a", "a/b/", 3),
        ("", r" a\b , x ,", 4),
        ("a/*.bin,**/b/**", "[!t].bin", 3),
        ("[[:alpha:]].bin", "/t.bin,!a,./a,A", 5),
        ("{q}.bin,*/b", "", 2),
        (",", "", 0),
    ] {
        let set = "git config -f .lfsconfig lfs.fetch";
        let commit =
            forge.commit("top", &format!("{set}Include '{include}'; {set}exclude '{exclude}'"));
        forge.sh(&format!(
            "cd '{}'; rm -rf clone; git clone -q {HOST}top.git clone",
            project.root.display()
        ));
        let ours = project.realise(&format!("it --set ref={commit}")).tree();
        assert_eq!(ours, project.realise("clone").tree(), "{include} but {exclude}");
        let count = project.sh("find result/it/ -name '*.bin' -size -20c | wc -l");
        assert_eq!(count.trim().parse(), Ok(fetched), "{include} but {exclude}");
    }
}

#[test]
fn a_record_that_may_have_ignored_lfsconfig_is_made_again() {
    require!("git", "git-lfs");
    let (project, forge) = with_source(r#""main""#);
    let project = Cached::new(project);
    forge.commit(
        "top",
        "git lfs track '*.bin'; echo big > a.bin; git config -f .lfsconfig lfs.fetchexclude '*'",
    );
    project.push("one", "it");
    // As the first release wrote them.
    project.sh("sed -i 's/,\"revision\":1//' ../cache/records/* $(find .. -path '*/one/records/*' -type f)");

    assert_eq!(project.pull("two", "it").steps("fetched"), ["git:top"]);
    assert_eq!(project.push("one", "it").steps("fetched"), ["git:top"]);
    assert_eq!(project.push("one", "it").steps("fetched"), [""; 0]);
    project.pull("three", "it").substituted(&["git:top"]);
}

#[test]
fn lfsconfig_names_the_server_however_it_was_saved() {
    require!("git", "git-lfs");
    let (project, forge) = with_source(r#"setting("ref", "main")"#);
    forge.commit("top", "git lfs track '*.bin'; echo big > a.bin; git add -A; git init -q ../other.git; mv .git/lfs ../other.git/.git");
    let with = |config: &[u8], store: &str| {
        std::fs::write(forge.folder.join("top.git/.lfsconfig"), config).unwrap();
        let commit = forge.sh("cd top.git; git add .lfsconfig; git commit -qm config; git rev-parse HEAD; rm -rf .git/lfs");
        project.rdrv(&format!("realise it --store {store} --set ref={}", commit.trim()))
    };
    let server = format!("{HOST}other.git/info/lfs");
    let windows = format!("\u{feff}[lfs]\r\nurl = {server}\r\n");
    for (store, config) in [
        ("a", format!("[remote \"origin\"]\nlfsurl = {server}\n").into_bytes()),
        ("b", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("c", windows.into_bytes()),
    ] {
        with(&config, store).succeeds();
        assert_eq!(project.read("result/it/a.bin"), "big\n");
    }
    let local = format!("[lfs]\nurl = file://{}/other.git\n", forge.folder.display());
    with(local.as_bytes(), "d").exits(1).says(&["will not ask", "lfs = False"]);
}

#[test]
fn an_lfs_token_does_not_follow_a_redirect() {
    require!("git", "git-lfs");
    let (project, forge) = with_source(r#""main""#);
    forge.commit("top", "git lfs track '*.bin'; echo big > a.bin");
    let storage = Server::serving("big\n");
    let (port, away) = (forge.server.port, storage.url("object"));
    let front = Server::with_bodies(move |_, head, body| match header(head, "x-ticket") {
        Some(_) => redirect(&away),
        None => forward(port, head, body),
    });
    project.mirror(&[(HOST, &front.url(""))]);
    project.realise("it");
    assert_eq!(project.read("result/it/a.bin"), "big\n");
    assert_eq!(Vec::from_iter(storage.requests().iter().map(|it| header(it, "x-ticket"))), [None]);
}
