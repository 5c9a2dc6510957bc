//! What an input, or a project that is named by its address, cannot reach.

use crate::support::git::GIT;
use crate::support::http::{Server, basic_challenge, header, response};
use crate::support::{Project, require};

const LIBRARY: &str = "../team/derivations/library.star";

fn with_input(main: &str) -> Project {
    let project = Project::new(&format!("load('@team//library.star', 'reach')\n{main}"));
    project.write("derivations/inputs.toml", "team = { path = '../team' }");
    project.write("../secret/file", "secret");
    project.write("own/file", "secret");
    project
}

#[test]
fn an_input_cannot_read_this_machines_files() {
    let project = with_input("targets = {'it': lambda: reach()}");
    project.write("../secret/it.star", "x = 1");
    project.sh("mkdir -p ../team/derivations; ln -s ../secret ../team/link");
    let secret = project.outside.join("secret").display().to_string();
    for expression in [
        "local('../secret')",
        "local('SECRET')",
        "local('link')",
        "host_folder('SECRET')",
        "url('file://SECRET/file')",
        "url('FILE:SECRET/file')",
        "git('SECRET')",
        "git('file://SECRET')",
        "git('https://git.invalid/../secret')",
        "git_commit('SECRET', 'main')",
        "links('file://SECRET')",
        "wheels('w', ['a'], '3.12', index = 'file://SECRET')",
        "wheels('w', ['a'], '3.12', indexes = {'a': 'file://SECRET'})",
        "wheel_versions('a', '3.12', index = 'file://SECRET')",
        "pypi_source('a', '1', index = 'file://SECRET')",
        "apt_repository('file://SECRET', './')",
        "derivation(name = 'a', base = local('derivations'), patches = ['link/file'], run = '')",
        "once(host_folder, 'SECRET')",
        "map(host_folder, ['SECRET'])[0]",
    ] {
        project.write(
            LIBRARY,
            format!("def reach():\n    return {}", expression.replace("SECRET", &secret)),
        );
        project.rdrv("realise it").exits(2).says(&["may not reach", "library.star:2", "hint: "]);
    }
    for (text, words) in [
        ("reach = partial(host_folder, 'SECRET')", "may not reach"),
        ("reach = partial(local, 'own')", "cannot find `own`"),
        ("load('../../secret/it.star', 'x')", "may not reach"),
        ("load('../link/it.star', 'x')", "may not reach"),
    ] {
        project.write(LIBRARY, text.replace("SECRET", &secret));
        project.rdrv("realise it").exits(2).says(&[words]);
    }
    project.sh("ln -s ../../secret/file ../team/derivations/inputs.toml");
    assert!(
        !project.rdrv("realise it").exits(2).says(&["may not reach"]).stderr.contains("| secret")
    );
}

#[test]
fn an_input_reads_a_folder_that_the_users_settings_give() {
    let project = with_input("targets = {'it': reach}");
    let secret = project.outside.join("secret").display().to_string();
    project.write(LIBRARY, format!("def reach(): return host_folder(setting('home', '{secret}'))"));
    project.rdrv("realise it").exits(2).says(&["may not reach"]);
    project.realise(&format!("it --set home={secret}"));
    project.write("derivations/tracks/default.toml", format!("home = '{secret}'"));
    project.realise("it");
    // The track is no longer the user's own.
    project
        .script("mkdir ../empty; cd ../empty; rdrv realise \"$OLDPWD#it\"")
        .exits(2)
        .says(&["may not reach"]);
}

#[test]
fn a_project_named_by_address_reads_no_variable_of_its_choice_and_writes_nothing_outside() {
    let mut project = Project::empty();
    project.set_env("TOKEN", "hunter2");
    project.set_env("ROCM_ARCH", "gfx900");
    project.write("../far/derivations/main.star", "print('got', setting('token', 'nothing'))\ntargets = {'it': lambda arch: local('derivations')}");
    project.write(
        "../far/derivations/tracks/default.toml",
        "[variables]\nTOKEN = 'token'\nROCM_ARCH = 'arch'",
    );
    project.realise("../far#it").says(&["got nothing", "it.gfx900"]);
    project.rdrv("list ../far").succeeds().says(&["it.<arch>"]);
    project.realise("it -C ../far").says(&["got hunter2"]);

    project.sh("mkdir ../victim; rm -r ../far/derivations/tracks; ln -s ../../victim ../far/derivations/tracks");
    project.write(
        "../far/derivations/main.star",
        format!("targets = {{'it': url('{}')}}", Server::serving("").url("a")),
    );
    project.rdrv("realise ../far#it").exits(2).says(&["may not reach"]);
    assert_eq!(project.listing("../victim"), [""; 0]);
}

#[test]
fn a_fetched_input_has_no_inputs_elsewhere_on_this_machine() {
    require!("git");
    let project = with_input("targets = {'it': reach}");
    project.write(LIBRARY, "def reach(): return local('derivations')");
    project.write(
        "../team/derivations/inputs.toml",
        format!("top = {{ path = '{}' }}", project.outside.display()),
    );
    project.sh(&format!("cd ../team; git init -q; git add .; {GIT} commit -qm one"));
    project.write(
        "derivations/inputs.toml",
        format!("team = {{ git = '{}/team' }}", project.outside.display()),
    );
    project.rdrv("realise it").exits(2).says(&["may not reach", "@team/derivations/inputs.toml:1"]);
}

#[test]
fn an_input_gets_the_users_credentials_only_for_its_own_host() {
    require!("git");
    let project = with_input("targets = {'it': lambda: reach(setting('kind'), setting('at'))}");
    let server = Server::start(|_, head| match header(head, "authorization") {
        Some(_) => response("404 Not Found", ""),
        None => basic_challenge(),
    });
    project.write(
        "../home/.netrc",
        "machine 127.0.0.1 login me password a\nmachine localhost login me password b",
    );
    project.write(
        "../home/.gitconfig",
        "[credential]\nhelper = \"!f() { echo username=me; echo password=c; }; f\"",
    );
    project.write(
        "../home/.docker/config.json",
        format!(r#"{{"auths": {{"127.0.0.1:{0}": {{"auth": "YTpi"}}, "localhost:{0}": {{"auth": "YTpi"}}}}}}"#, server.port),
    );
    let library = r#"
def reach(kind, at):
    http = "http://" + at
    return {
        "url": lambda: url(http),
        "pinned-url": lambda: url(http, sha256 = "0" * 64),
        "git": lambda: git(http),
        "pinned-git": lambda: git(http, "1" * 40),
        "oci": lambda: oci(at),
        "links": lambda: links(http) or url(http),
        "wheels": lambda: wheels("w", ["a"], "3.12", index = http),
    }[kind]()
"#;
    project.write(LIBRARY, library);
    // Its own host is the one that it is declared to come from.
    project.write("derivations/inputs.toml", "team = { git = 'http://localhost/team.git' }");
    let logs_in = |kind: &str, host: &str, options: &str| {
        let before = server.requests().len();
        let run = project.rdrv(&format!(
            "realise it --set kind={kind} --set at={host}:{}/it{options}",
            server.port
        ));
        let requests = &server.requests()[before..];
        assert!(!requests.is_empty(), "{kind}: {run:?}");
        requests.iter().any(|it| header(it, "authorization").is_some())
    };
    let kinds = ["url", "pinned-url", "git", "pinned-git", "oci", "links", "wheels"];
    for kind in kinds {
        let seen = ["localhost", "127.0.0.1"]
            .map(|host| logs_in(kind, host, " --override-input team=../team"));
        assert_eq!(seen, [true, false], "{kind}");
    }
    // As a control, the user's own recipe logs in there.
    project.edit_recipe("load('@team//library.star', 'reach')", library);
    project.sh("rm derivations/inputs.toml");
    assert!(kinds.iter().all(|kind| logs_in(kind, "127.0.0.1", "")));
}
