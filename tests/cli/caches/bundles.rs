//! `freeze`, `--from`, and `verify --rebuild`.

use crate::support::cache::Cached;
use crate::support::git::{Forge, HOST};
use crate::support::http::Server;
use crate::support::{Project, project, require};

const PATCH: &str = "--- a/file\n+++ b/file\n@@ -1 +1 @@\n-upstream\n+patched\n";

/// Builds and freezes a project, then removes its upstream servers. Returns the tree that was
/// built.
fn frozen(project: &Project, freeze: &str) -> String {
    let (forge, server) = (Forge::for_project(project), Server::serving("data\n"));
    forge.commit("lib", "echo upstream > file");
    project.write("patches/lib/1/fix.patch", PATCH);
    project.write("unrelated/file", "");
    project.write("derivations/main.star", format!(
        r#"
BASE, OTHER = local("rootfs"), local("unrelated")
def lib(arch):
    source = git("{HOST}lib", "main")
    return derivation(name = "lib", base = BASE, src = source, patches = ["patches/lib/1/fix.patch"], arch = arch, resumable = True,
        inputs = {{"data": url("{}")}}, flags = {{"WAS": read(source, "file"), "WHO": setting("who", "no one")}},
        run = {{"one": "cat file /in/data/* > /out/lib", "two": "echo $ARCH $WHO $WAS >> /out/lib"}})
def final(arch):
    return image(name = "final", arch = arch, layers = [BASE, select(for_arch(lib(arch), arch), "li*", into = "opt")], notes = ["a note"])
targets = {{"final": final, "lib": lib, "other": OTHER}}"#,
        server.url("data")
    ));
    let tree = project.realise("final.gfx900 --set who=me").tree();
    project.rdrv(&format!("freeze final.gfx900 --set who=me {freeze}")).succeeds();
    project.sh("rm -rf ../forge ../home/.config");
    tree
}

#[test]
fn a_bundle_rebuilds_with_no_project_no_store_and_no_network() {
    require!("git", "unshare");
    let project = project!("");
    let tree = frozen(&project, "-o ../final.rdrv");
    project.rdrv("freeze final.gfx900 --set who=me -o ../again.rdrv").succeeds();
    project.sh("cmp ../final.rdrv ../again.rdrv; chmod -R u+w .; rm -rf ./*");
    let run = project.script_in("--net", "rdrv realise --from ../final.rdrv --json").succeeds();
    assert!(run.steps("built").contains(&"lib.gfx900".to_owned()));
    assert_eq!(run.says(&["a note", "rdrv run final.gfx900 --from ../final.rdrv"]).tree(), tree);
    project
        .rdrv("run --from ../final.rdrv final.gfx900 -- cat /opt/lib")
        .says(&["patched\ndata\ngfx900 me upstream\n"]);
    project
        .rdrv("realise final.gfx906 --from ../final.rdrv")
        .exits(2)
        .says(&["it holds final.gfx900"]);
}

#[test]
fn init_gives_a_project_that_can_be_varied_offline() {
    require!("git");
    let project = project!("");
    project.write("rdrv.toml", "[mirrors]\n'https://a.invalid/' = 'https://me:secret@b.invalid/'");
    let tree = frozen(&project, "-o ../final.rdrv");
    project
        .rdrv("init --from ../final.rdrv ../thawed")
        .succeeds()
        .says(&["rdrv realise final.gfx900 --set who=me"]);
    assert_eq!(project.read("../thawed/rdrv.toml"), "track = \"default\"\n");
    let in_thawed = |line: &str| {
        project
            .script(&format!(
                "cd ../thawed; rdrv gc >&2; rdrv realise --offline --locked --json {line}"
            ))
            .succeeds()
    };
    assert_eq!(in_thawed("final.gfx900 --set who=me").tree(), tree);
    in_thawed("lib.gfx906");
    assert_eq!(
        project.read("../thawed/result/lib.gfx906/lib"),
        "patched\ndata\ngfx906 no one upstream\n"
    );
    project.rdrv("init --from ../final.rdrv ../thawed").exits(2).says(&["exists already"]);
}

#[test]
fn a_named_release_survives_gc_until_it_is_forgotten() {
    require!("git");
    let cached = Cached::new(project!(""));
    let tree = frozen(&cached, &format!("--name rocm6.4 --push {} --signing-key key", cached.url));
    let gc = |more: &str| {
        cached
            .rdrv(format!("gc --cache {} --max-age 0s --max-size 1K {more}", cached.url).trim_end())
    };
    gc("").succeeds();
    assert_eq!(cached.pull("b", "--from rocm6.4").tree(), tree);
    cached
        .rdrv(&cached.pushing("b", "freeze other --name rocm6.4"))
        .exits(2)
        .says(&["has another release called `rocm6.4`"]);

    let stranger = cached.rdrv("keygen stranger").stdout;
    let untrusted =
        format!("realise --from rocm6.4 --cache {} --trust {}", cached.url, stranger.trim());
    cached.rdrv(&untrusted).exits(2).says(&["not trusted", "no cache has a trusted release"]);
    cached.rdrv(&cached.reading("c", "freeze --from rocm6.4 -o ../copy")).succeeds();
    gc("--forget rocm6.4 --dry-run").succeeds();
    assert_eq!(cached.listing("../cache/releases").len(), 1);
    gc("--forget rocm6.4").succeeds();
    assert_eq!(cached.listing("../cache/packs"), [""; 0]);
    assert_eq!(cached.realise("--from ../copy --store ../d").tree(), tree);
}

#[test]
fn a_private_source_goes_into_a_file_on_request_and_into_no_cache() {
    let cached = Cached::new(Project::new("targets = {'it': local('secret', private = True)}"));
    cached.write("secret", "x");
    cached
        .rdrv(&cached.pushing("a", "freeze it --name it"))
        .exits(2)
        .says(&["`local:secret` is private"]);
    cached.rdrv("freeze it -o it.rdrv").exits(2).says(&["--include-private"]);
    cached.rdrv("freeze it -o it.rdrv --include-private").succeeds();
    cached.push("b", "--from it.rdrv");
    assert!(cached.has("result/it/secret") && !cached.has("../cache/packs"));
}

#[test]
fn a_damaged_bundle_is_refused_by_name() {
    let project =
        project!("targets = {'it': derivation(name = 'it', base = BASE, run = 'touch /out/file')}");
    project.rdrv("freeze it -o whole").succeeds();
    let whole = std::fs::read(project.root.join("whole")).unwrap();
    let mut altered = whole.clone();
    altered[whole.len() / 2] ^= 1;
    for (content, status) in
        [(&whole[..whole.len() / 2], 2), (&whole[..1024], 2), (b"text", 2), (b"", 2), (&altered, 1)]
    {
        project.write("my.rdrv", content);
        project
            .rdrv("realise --from my.rdrv --store empty")
            .exits(status)
            .says(&["`my.rdrv`", "damaged"]);
    }
    project.sh("mkdir open; tar -xf whole -C open; echo 'rdrv cache 2' > open/meta/format; tar -cf my.rdrv -C open .");
    project.rdrv("realise --from my.rdrv").exits(2).says(&["format 2", "upgrade rdrv"]);
}

/// Never regenerate the fixture: it represents the bundles that users already have.
#[test]
fn a_bundle_of_format_1_gives_the_same_keys_and_trees_for_ever() {
    let project = Project::empty();
    project.write("format-1.rdrv", include_bytes!("../fixtures/format-1.rdrv"));
    project.realise("files --from format-1.rdrv");
    let plan = project.rdrv("plan --from format-1.rdrv --json").succeeds().json();
    let steps = plan["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}\n", it["name"], it["key"]));
    insta::assert_snapshot!(
        String::from_iter(steps) + &project.sh("cd result/files; grep -r . | sort")
    );
}

#[test]
fn rebuilding_lists_the_files_that_differ_and_changes_no_record() {
    let project = project!(
        r#"
noisy = derivation(name = "noisy", base = BASE, run = "touch /out/same; head -c 9 /dev/urandom > /out/random")
targets = {"it": derivation(name = "it", base = BASE, inputs = {"noisy": noisy}, run = "cp /in/noisy/* /out")}"#
    );
    let tree = project.realise("it").tree();
    let run = project.rdrv("verify --rebuild it").exits(1).says(&["1 step came out differently"]);
    assert_eq!(
        run.stdout,
        "noisy: differs\n  ~ random\n  compare result/noisy.first with result/noisy.rebuilt\nit: identical\n"
    );
    project.sh("cmp result/noisy.first/random result/it/random; ! cmp -s result/noisy.*/random");
    project.rdrv("verify --rebuild it --step it").succeeds().says(&["Building it"]);
    assert_eq!(project.realise("it").built(&[]).tree(), tree);
}

#[test]
fn replacing_keeps_the_new_output_in_the_store_and_in_the_cache() {
    let cached = Cached::new(project!(
        r#"
lib = derivation(name = "lib", base = BASE, run = "head -c 12 /dev/urandom | base64 > /out/id")
targets = {"app": derivation(name = "app", base = BASE, inputs = {"lib": lib}, run = "cp /in/lib/id /out")}"#
    ));
    cached.push("one", "app");
    let first = cached.read("result/app/id");
    let replaced = cached.rdrv(&cached.pushing("one", "verify --rebuild app --replace")).succeeds();
    replaced.says(&["lib: differs", "replaced", "app: identical"]);

    cached.realise("app --store ../one").built(&["app"]);
    let second = cached.read("result/app/id");
    assert_ne!(first, second);
    cached.pull("two", "app").built(&["app"]).substituted(&["lib"]);
    assert_eq!(cached.read("result/app/id"), second);
}
