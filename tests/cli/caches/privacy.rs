//! Nothing private leaves the machine, by any command.

use std::path::Path;

use crate::support::cache::Cached;
use crate::support::git::GIT;
use crate::support::http::{Server, path_of, response};
use crate::support::servers::Daemon;
use crate::support::sleeper::marker;
use crate::support::{LOCK, Project, Run, project, require};

const MARKER: &str = "MARKER-c0nf1dent1al";

/// Whether the marker is anywhere in `bytes`, or in what they hold compressed.
fn holds_marker(bytes: &[u8]) -> bool {
    use std::io::Read;
    let starts =
        |magic: &'static [u8]| memchr::memmem::find_iter(bytes, magic).map(|at| &bytes[at..]);
    let unpacked = |mut reader: Box<dyn Read + '_>| {
        let mut content = Vec::new();
        // Whatever was decoded before an error is still searched.
        let _ = reader.read_to_end(&mut content);
        holds_marker(&content)
    };
    memchr::memmem::find(bytes, MARKER.as_bytes()).is_some()
        || starts(b"\x28\xb5\x2f\xfd")
            .any(|it| unpacked(Box::new(zstd::Decoder::new(it).unwrap().single_frame())))
        || starts(b"\x1f\x8b\x08").any(|it| unpacked(Box::new(flate2::read::GzDecoder::new(it))))
}

/// The files in `folder` that hold the marker.
fn leaks(project: &Project, folder: &Path) -> Vec<String> {
    let files = project.sh(&format!("find '{}' -type f", folder.display()));
    let leaking = files.lines().filter(|file| holds_marker(&std::fs::read(file).unwrap()));
    leaking.map(str::to_owned).collect()
}

/// Kinds of private input. Each expression gives a tree whose file `file` holds the marker.
const KINDS: [(&str, &str); 8] = [
    ("marked", "local('secret', private = True)"),
    ("marked_elsewhere", "local('secret')"),
    ("marked_by_computed_path", "local('computed')"),
    ("linked", "local('link')"),
    ("host", "host_folder(OUTSIDE + '/sdk')"),
    ("download", "url('file://' + OUTSIDE + '/download/file', private = True)"),
    ("repository", "git(OUTSIDE + '/repository', private = True)"),
    ("built", "step(src = local('secret'), run = 'cp file /out')"),
];

const ROLES: [(&str, &str); 5] = [
    ("base", "step(base = [BASE, tree], run = 'cp /file /out')"),
    ("src", "step(src = tree, run = 'cp file /out')"),
    ("input", "step(inputs = {'it': tree}, run = 'cp /in/it/file /out')"),
    ("layer", "tree"),
    ("read", "step(run = 'echo %s > /out/file' % read(tree, 'file').strip())"),
];

/// Returns the targets, each an image that holds the marker.
fn write_project(project: &Project) -> Vec<String> {
    let mut layers = vec![
        (
            "patch".to_owned(),
            "step(src = local('open'), patches = ['secret/add.patch'], run = 'cp added /out')"
                .to_owned(),
        ),
        (
            "edited".to_owned(),
            "step(name = 'edited', src = local('open'), run = 'cp * /out')".to_owned(),
        ),
        ("around".to_owned(), "local('around')".to_owned()),
    ];
    for (kind, tree) in KINDS {
        let roles = ROLES.iter().filter(|(role, _)| (kind, *role) != ("built", "read"));
        layers.extend(roles.map(|(role, it)| (format!("{kind}-{role}"), it.replace("tree", tree))));
    }
    let target = |(name, layer): &(String, String)| {
        format!(
            "    '{name}': lambda: image(name = '{name}', layers = [{layer}], tags = ['{name}']),\n"
        )
    };
    project.write("derivations/main.star", format!(
        r#"
BASE, OUTSIDE = local("rootfs"), "{}"

def step(name = "step", base = BASE, **more):
    return derivation(name = name, base = base, **more)

def never_asked_for():
    return stack([local(path, private = True) for path in ["comp" + "uted"]], local("around/inner", private = True))

targets = {{
{}    "never": never_asked_for,
    "plain": image(name = "plain", layers = [local("open")], tags = ["plain"]),
    "released": lambda: image(name = "released", tags = ["released"], layers = [
        step(inputs = {{"a": url("file://" + OUTSIDE + "/MARKER" + "-c0nf1dent1al", private = True), "b": local("secret")}}, public = True, run = "ls /in > /out/names"),
    ]),
    "slow": step(name = "slow", base = [BASE, local("secret")], resumable = True, public = True, run = "cp /file /tmp; sleep {}"),
}}"#,
        project.outside.display(),
        String::from_iter(layers.iter().map(target)),
        marker(),
    ));
    for folder in
        ["secret", "computed", "around/inner", "../sdk", "../download", "../repository", "../edit"]
    {
        project.write(&format!("{folder}/file"), format!("{MARKER} {folder}\n"));
    }
    project.write(&format!("../{MARKER}"), "");
    project.write(
        "secret/add.patch",
        format!("--- /dev/null\n+++ b/added\n@@ -0,0 +1 @@\n+{MARKER}\n"),
    );
    project.write("open/file", "open\n");
    project.sh(&format!(
        "ln -s secret link; cd ../repository; git init -q; git add .
        {GIT} commit -qm one"
    ));
    layers.into_iter().map(|(name, _)| name).collect()
}

#[test]
fn no_command_leaks_any_kind_of_private_input() {
    require!("git", "docker-registry", "htpasswd");
    let mut project = Cached::new(project!(""));
    let (targets, registry) = (write_project(&project), Daemon::registry(&project, false));
    let out = project.outside.join("out");
    std::fs::create_dir(&out).unwrap();
    project.url = format!("file://{}/cache", out.display());
    let run = |line: &str| {
        let edited = if line.contains(" edited") { " --source edited=../edit" } else { "" };
        let run = project.rdrv(&project.pushing("store", &format!("{line}{edited}")));
        assert!(
            !run.stdout.contains(MARKER) && !run.stderr.contains(MARKER)
                || line.contains("released"),
            "{run:?}"
        );
        run
    };
    let send = |target: &str| -> [Run; 4] {
        [
            format!("freeze {target} -o ../out/{target}.rdrv"),
            format!("freeze {target} --name {target}"),
            format!("export {target} -o ../out/{target}.tar"),
            format!("push {target} 127.0.0.1:{}/images", registry.port),
        ]
        .map(|line| run(&line))
    };

    // Until all is locked, a computed mark makes every `local` private, which would prove too little.
    project.rdrv("update").succeeds();
    for target in &targets {
        run(&format!("realise {target}")).succeeds().says(&["held back from the cache, since"]);
        assert_ne!(
            leaks(&project, &project.root.join(format!("result/{target}/"))),
            [""; 0],
            "{target}"
        );
        let reason = if target == "edited" { "`--source`" } else { "private" };
        send(target).into_iter().for_each(|refusal| drop(refusal.exits(2).says(&[reason])));
    }
    send("plain").into_iter().for_each(|sent| drop(sent.succeeds()));
    let [bundle, release, archive, image] = send("released");
    drop((bundle.exits(2), release.exits(2), archive.succeeds(), image.succeeds()));
    run("realise slow --deadline 5s")
        .exits(75)
        .says(&["the work on `slow` stays in this store", "from there, with this store"]);

    for folder in [&out, &registry.folder.join("data"), &project.root.join("derivations")] {
        let found = leaks(&project, folder);
        // The project's own lock has to pin each address, and one of these is named after the marker.
        assert!(found.iter().all(|it| it.ends_with(".lock")), "{found:?}");
    }
    assert!(!project.sh("cat derivations/tracks/*.lock").contains(&format!("{MARKER} ")));

    // As a control, the same search finds the marker where the user asked to include it.
    run("freeze marked-src -o ../out/wanted.rdrv --include-private").succeeds();
    run("export marked-src -o ../out/wanted.tar --include-private").succeeds();
    assert_eq!(leaks(&project, &out).len(), 2);
}

#[test]
fn a_public_step_is_shared_with_those_who_have_its_private_input() {
    let project = Cached::new(project!(
        r#"
def step(name, input, **more):
    return derivation(name = name, base = BASE, inputs = {"it": input}, run = "echo %s > /out/file" % name, **more)
inner = step("inner", local("sdk", private = True))
targets = {"it": step("after", step("public", inner, public = True))}"#
    ));
    project.write("sdk/file", "sdk");
    let run = project
        .push("one", "it")
        .says(&["held back from the cache, since `local:sdk` is private: inner\n"]);
    let json = run.json();
    let held_back =
        json["steps"].as_array().unwrap().iter().filter(|it| it["held_back"].is_string());
    assert_eq!(Vec::from_iter(held_back.map(|it| &it["name"])), ["inner"]);
    project.pull("two", "it").built(&["inner"]).substituted(&["after"]);
}

#[test]
fn an_unresolved_private_path_holds_back_every_local_source() {
    let server = Server::serving("vendor");
    let project = Cached::new(project!(&format!(
        r#"
targets = {{
    "it": derivation(name = "it", base = BASE, run = "true"),
    "other": lambda: local(read(url("{}"), "name"), private = True),
}}"#,
        server.url("name")
    )));
    project.write("vendor/file", "");
    project.push("one", "it").says(&["may hold what derivations/main.star:5 marks private"]);
    project.realise("other");
    assert!(!project.push("one", "it").stderr.contains("held back"));
}

#[test]
fn an_unresolved_private_address_holds_back_each_source_that_it_could_be() {
    let server = Server::serving("sdk");
    let project = Cached::new(project!(&format!(
        r#"
targets = {{
    "sdk": url("https://vendor.invalid/sdk"),
    "elsewhere": url("https://other.invalid/sdk"),
    "manual": url("https://vendor.invalid/manual"),
    "marking": lambda: url("https://vendor.invalid/{{}}".format(read(url("{}"), "name")), private = True),
}}"#,
        server.url("name")
    )));
    let mirror = server.url("");
    project.mirror(&[("https://vendor.invalid/", &mirror), ("https://other.invalid/", &mirror)]);
    let is_held_back = |target| project.push("one", target).stderr.contains("held back");
    assert_eq!(["sdk", "manual", "elsewhere"].map(is_held_back), [true, true, false]);
    project.realise("marking");
    assert_eq!(["sdk", "manual", "elsewhere"].map(is_held_back), [true, false, false]);
}

#[test]
fn choose_refuses_to_lock_private_content() {
    let project = Project::new(
        r#"targets = {"it": lambda: local(choose("it", lambda: read(local("secret", private = True), "file")))}"#,
    );
    project.write("secret/file", "secret");
    project.rdrv("plan it").exits(2).says(&["`choose` would lock", "call the function directly"]);
}

#[test]
fn pins_made_after_reading_a_private_file_are_encrypted_in_the_lock() {
    require!("git");
    let server = Server::serving("<a href='other'>other</a>");
    let project = Cached::new(project!(&format!(
        r#"
def it():
    text = read(local("secret", private = True), "file").upper().replace("C0NF1DENT1AL", "c0nf1dent1al")
    links("{0}" + text)
    chosen = [choose("passed", lambda it: it, text), choose("enclosed", lambda: text)]
    inputs = {{"url": url("{0}" + text), "git": git(setting("repository"), text)}}
    step = derivation(name = "it", base = BASE, inputs = inputs, public = True, run = "cp /in/git/file /out")
    return image(name = "it", layers = [step], public = True) if chosen == [text, text] else None
targets = {{"it": it, "open": url("{0}open")}}"#,
        server.url("")
    )));
    project.write("secret/file", MARKER.to_lowercase());
    let commit = |text: &str| {
        project.sh(&format!(
            "git init -qb {MARKER} ../repository 2>&1; cd ../repository; echo {text} > file; git add .
            {GIT} commit -qm {text}"
        ))
    };
    let set = format!("--set repository={}/repository", project.outside.display());
    let lock = || project.read(LOCK);
    commit("one");
    let first = project.push("one", &format!("it open {set}")).tree();
    assert_eq!(lock().matches("ask = \"sealed\"").count(), 5, "{}", lock());
    assert!(lock().contains("/open\""));
    for folder in ["derivations/tracks", "result/it.spdx.json", "../cache"] {
        assert_eq!(leaks(&project, &project.root.join(folder)), [""; 0]);
    }

    // A sealed pin behaves like any other pin.
    let before = lock();
    commit("two");
    assert_eq!(project.realise(&format!("it --locked --store ../two {set}")).tree(), first);
    project.realise(&format!("it {set}"));
    project.rdrv(&format!("update open {set}")).succeeds();
    assert_eq!(lock(), before);
    project.rdrv(&format!("update {set}")).succeeds();
    assert_ne!(project.realise(&format!("it --locked {set}")).tree(), first);
    assert_eq!(lock().matches("ask = \"sealed\"").count(), 5);
    assert_eq!(leaks(&project, &project.root.join("derivations/tracks")), [""; 0]);

    project.write(LOCK, lock().replace("answer = \"", "answer = \"AAAA"));
    project.rdrv(&format!("plan it {set}")).exits(2).says(&["is damaged"]);
}

#[test]
fn a_source_that_becomes_private_leaves_the_lock() {
    let server = Server::serving(MARKER);
    let project = Project::new(&format!(
        "def it():\n    read(url('{}', private = False), 'file')\n    return local('derivations')\ntargets = {{'it': it}}",
        server.url("file")
    ));
    project.realise("it");
    assert_eq!(leaks(&project, &project.root.join("derivations")).len(), 1);
    project.edit_recipe("False", "True");
    project.realise("it");
    assert_eq!(leaks(&project, &project.root.join("derivations")), [""; 0]);
    project.realise("it --locked --offline");
}

#[test]
fn a_token_in_an_address_reaches_its_server_alone() {
    let server = Server::serving("<a href='other'>other</a>");
    let address = server.url(&format!("file?token={MARKER}"));
    let project = Cached::new(Project::new(&format!(
        r#"
ADDRESS = setting("address", "{address}")
targets = {{
    "it": lambda: image(name = "it", layers = [url(ADDRESS)], labels = {{"from": ADDRESS, "links": links(ADDRESS)[0]}}),
    "wrong": lambda: url("{address}", sha256 = "0" * 64),
    "slip": lambda: url("http://me:{MARKER}@127.0.0.1/file"),
    "index": lambda: wheels("w", ["a"], "3.12", index = ADDRESS),
}}"#
    )));
    let set = format!("--set address={address}");
    for (line, status) in [
        (format!("realise it {set}"), 0),
        (format!("realise it --json {set}"), 0),
        (format!("freeze it --name kept {set}"), 0),
        ("list".to_owned(), 0),
        ("plan it --json".to_owned(), 0),
        ("realise wrong --json".to_owned(), 1),
        ("realise slip".to_owned(), 2),
        ("realise index".to_owned(), 2),
    ] {
        let run = project.rdrv(&project.pushing("store", &line)).exits(status);
        assert!(!run.stdout.contains(MARKER) && !run.stderr.contains(MARKER), "{line}: {run:?}");
    }
    let requests = server.requests();
    assert!(!requests.is_empty() && requests.iter().all(|head| head.contains(MARKER)));
    for folder in ["derivations/tracks", "result/it/", "result/it.spdx.json", "../cache"] {
        assert_eq!(leaks(&project, &project.root.join(folder)), [""; 0]);
    }
}

#[test]
fn a_source_that_holds_a_recipe_with_a_token_is_private() {
    let server = Server::serving("text");
    let project = Cached::new(Project::new(&format!(
        r#"
TOKEN = "{MARKER}0123"
download = url("{}" + TOKEN)
targets = {{
    "whole": stack(download, select(local("."), into = "/app")),
    "part": stack(download, select(local(".", exclude = ["derivations"]), into = "/app")),
}}"#,
        server.url("file?code=")
    )));
    project.write("main.c", "");
    let reason = "holds `derivations/main.star`, which has a token in an address";
    project.push("one", "whole").says(&["held back", reason]);
    let freeze =
        |target| project.rdrv(&project.pushing("one", &format!("freeze {target} --name it")));
    freeze("whole").exits(2).says(&[reason]);
    freeze("part").succeeds();
    assert_eq!(leaks(&project, &project.root.join("../cache")), [""; 0]);
}

#[test]
fn a_path_that_only_another_track_marks_is_private() {
    for mark in [
        "def other():\n    return local(setting('sdk'), private = True)",
        "other = local(setting('sdk'), private = True)",
    ] {
        let project = Cached::new(Project::new(&format!(
            "print('loaded')\n{mark}\ntargets = {{'it': select(local('new')), 'open': select(local('open')), 'other': other}}"
        )));
        for name in ["old", "new", "open"] {
            project.write(&format!("{name}/file"), name);
        }
        for name in ["old", "new"] {
            project.write(&format!("derivations/tracks/{name}.toml"), format!("sdk = '{name}'"));
        }
        let run = project.push("one", "it --track old").says(&["held back"]);
        assert_eq!(run.stderr.matches("loaded").count(), 1, "{}", run.stderr);
        assert!(!project.push("one", "open --track old").stderr.contains("held back"));
    }
}

#[test]
fn an_old_lock_with_a_token_still_works_and_is_rewritten_without_it() {
    let address = format!("http://127.0.0.1:1/file?key={MARKER}");
    let project = Project::new(&format!("targets = {{'it': url('{address}')}}"));
    let lock = "derivations/tracks/default.lock";
    project.write(
        lock,
        format!("format = 1\n[[url]]\nurl = \"{address}\"\nsha256 = \"{}\"\n", "ab".repeat(32)),
    );
    for line in ["plan it --locked --offline", "plan it --offline", "plan it --locked --offline"] {
        project.rdrv(line).succeeds();
    }
    assert!(!project.read(lock).contains(MARKER) && project.read(lock).contains("abab"));
}

#[test]
fn a_configuration_error_shows_no_password() {
    let project = Project::new("targets = {}");
    for text in [
        "caches = [\"htps://me:PW@127.0.0.1/cache\"]",
        "caches = \"me:PW@127.0.0.1/cache\"",
        "caches = [https://me:PW@127.0.0.1/cache]",
        "caches = [\"https://me:a\"PW@127.0.0.1/cache\"]",
        "\"https://127.0.0.1/?key=PW\" = 1",
        "[mirrors]\n\"https://a.test/\" = \"https:/me:PW@127.0.0.1/",
    ] {
        project.write("rdrv.toml", text.replace("PW", MARKER));
        let run = project.rdrv("list").exits(2).says(&["rdrv.toml:"]);
        assert!(!run.stderr.contains(MARKER), "{}", run.stderr);
    }
}

#[test]
fn a_mark_in_another_target_holds_however_it_is_written() {
    require!("git");
    for (it, other) in [
        ("git(HERE)", "local('vendor/sdk', private = True)"),
        ("git(HERE + '/.git')", "local('vendor/sdk', private = True)"),
        ("git(HERE)", "git(HERE, private = True)"),
        ("git(HERE)", "git(HERE.strip(), private = True)"),
        ("local('vendor')", "url('file://{}/vendor/sdk/file'.format(HERE), private = True)"),
        ("local('vendor')", "host_folder(HERE + '/vendor/sdk')"),
        ("local('vendor')", "local('missing') and secret('vendor/sdk')"),
        (
            "secret('rootfs') and local('vendor')",
            "git_commit(HERE, 'HEAD') and secret('vendor/sdk')",
        ),
    ] {
        let project = Cached::new(project!(""));
        let helper = "def secret(path):\n    return local(path, private = True)";
        let helper = if other.contains("secret") { helper } else { "" };
        let targets = format!("targets = {{'it': lambda: select({it}), 'other': lambda: {other}}}");
        let here = project.root.display();
        project.write("derivations/main.star", format!("HERE = '{here}'\n{helper}\n{targets}"));
        project.write("vendor/sdk/file", MARKER);
        project.sh(&format!("git init -q; git add vendor; {GIT} commit -qm one"));
        project.push("one", "it").says(&["held back"]);
        assert!(!project.has("../cache/packs"), "{it} {other}");
    }
}

#[test]
fn a_mark_in_another_target_covers_no_more_than_it_has_to() {
    require!("git");
    let server = Server::serving("text");
    let step = |more| {
        format!("derivation(name = 'it', base = url('{}'), run = ':'{more})", server.url("base"))
    };
    let (patched, unknown) =
        (step(", patches = ['open/add.patch']"), "secret(git_commit('/nowhere', 'main'))");
    for (it, other, is_private) in [
        ("local('vendor')", "secret('vendor/sdk')", true),
        (
            "local('open')",
            "secret('vendor/sdk') and local('open') and fail('not this arch')",
            false,
        ),
        ("git(HERE + '/open')", "secret('vendor/sdk')", false),
        (&patched, "secret('vendor/sdk')", false),
        (&patched, unknown, true),
        (&step(""), unknown, false),
    ] {
        let project = Cached::new(Project::new(""));
        let helper = "def secret(path):\n    return local(path, private = True)";
        let targets = format!("targets = {{'it': lambda: {it}, 'other': lambda: {other}}}");
        let here = project.root.display();
        project.write("derivations/main.star", format!("HERE = '{here}'\n{helper}\n{targets}"));
        project.write("vendor/sdk/file", MARKER);
        project.write("open/add.patch", "--- /dev/null\n+++ b/added\n@@ -0,0 +1 @@\n+open\n");
        project.sh(&format!("cd open; git init -q; git add .; {GIT} commit -qm one"));
        project.rdrv("freeze it -o ../it.rdrv").exits(if is_private { 2 } else { 0 });
    }
}

#[test]
fn a_mark_does_not_cover_the_files_that_it_excludes() {
    let project = Cached::new(Project::new(
        "targets = {
            'sdk': lambda: local('sdk', exclude = ['docs'], private = True),
            'docs': lambda: select(local('sdk/docs'), into = 'docs'),
            'lib': lambda: select(local('sdk/lib'), into = 'lib'),
        }",
    ));
    project.write("sdk/docs/file", "manual");
    project.write("sdk/lib/file", MARKER);
    project.push("one", "lib").says(&["held back"]);
    assert!(!project.has("../cache/packs"));
    assert!(!project.push("one", "docs").stderr.contains("held back"));
    assert_eq!(project.listing("../cache/packs").len(), 1);
}

#[test]
fn a_mark_on_an_address_in_another_target_covers_that_address_only() {
    for address in ["'https://files.invalid/sdk'", "'https://files.invalid/' + 'SDK'.lower()"] {
        let server = Server::start(|_, head| match &*path_of(head) {
            "sdk" => response("200 OK", MARKER),
            _ => response("200 OK", "open"),
        });
        let project = Cached::new(Project::new(&format!(
            "targets = {{
                'marked': lambda: url({address}, private = True),
                'same': lambda: select(url('https://files.invalid/sdk'), into = 'x'),
                'open': lambda: url('https://files.invalid/open'),
            }}"
        )));
        project.mirror(&[("https://files.invalid/", &server.url(""))]);
        project.push("one", "same").says(&["held back"]);
        project.push("one", "open");
        assert_eq!(project.listing("../cache/packs").len(), 1, "{address}");
        assert_eq!(leaks(&project, &project.outside.join("cache")), [""; 0], "{address}");
    }
}

#[test]
fn a_script_that_quotes_a_private_file_is_frozen_only_if_it_is_public() {
    let project = project!(
        r#"
def it():
    version = read(local("secret", private = True), "version")
    return derivation(name = "it", base = BASE, run = "echo " + version, public = setting("public", False))
targets = {"it": it}"#
    );
    project.write("secret/version", "1.0");
    project.write("secret/other", MARKER);
    project.rdrv("freeze it -o ../it.rdrv").exits(2).says(&["`it` may quote"]);
    project.rdrv("freeze it -o ../it.rdrv --set public=true").succeeds();
    assert_eq!(leaks(&project, &project.outside.join("it.rdrv")), [""; 0]);
}

#[test]
fn a_choice_made_from_a_private_file_reaches_no_bundle_and_keeps_an_earlier_pin() {
    let project = Project::new(
        r#"
def it():
    text = read(local("secret", private = True), "file")
    print("chose", len(choose("it", lambda: text)))
    return local("open")
targets = {"it": it, "open": local("open")}"#,
    );
    project.write("secret/file", MARKER);
    project.write("open/file", "");
    project.rdrv("freeze it -o ../out.rdrv").succeeds();
    assert_eq!(leaks(&project, &project.outside.join("out.rdrv")), [""; 0]);

    // As the first release locked it.
    let lock = "derivations/tracks/default.lock";
    let fact = "ask = 'choice'\nname = 'it'\narguments = '[]'\nanswer = 'old'";
    project.write(lock, format!("format = 1\n[[fact]]\n{fact}\n"));
    project.rdrv("plan it --locked").succeeds().says(&["chose 3"]);
    project.rdrv("update open").succeeds();
    assert!(!project.read(lock).contains("choice"));
    project.rdrv("plan it --locked").succeeds().says(&["chose 3"]);
}
