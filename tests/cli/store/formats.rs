//! A store, a lock and a cache as the first release wrote them, with the project that they came from.
//!
//! Never regenerate the fixture: it represents what users already have.

use crate::support::Project;
use crate::support::http::Server;

/// Layers have had plans since then, so an image is packed again. No script runs for that.
const REPACKED: [&str; 5] =
    ["attributes:built", "attributes:built~2", "image", "layer-plan:src", "layer:src"];

fn opened() -> Project {
    let project = Project::empty();
    project.write("../format-1.tar.gz", include_bytes!("../fixtures/format-1.tar.gz"));
    project.sh("tar -xpzf ../format-1.tar.gz --no-same-owner");
    project
}

#[track_caller]
fn has_the_files(project: &Project) {
    let expected = "built/made:by a build\ncloned/code:int one;\nfetched/greeting:hello\n";
    assert_eq!(project.sh("cd result/files; grep -r . | sort"), expected);
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let project = opened();
    project.rdrv("verify").succeeds();
    project.rdrv("gc").succeeds();
    let run = project.realise("files image --locked --offline").built(&REPACKED);
    assert_eq!(run.steps("fetched"), [""; 0]);
    has_the_files(&project);
    project.rdrv("log files --step built").succeeds().says(&["building"]);
    project.rdrv("why files --set flag=2").succeeds().says(&["FLAG"]);
}

#[test]
fn a_cache_of_format_1_opens_whole() {
    let project = opened();
    let cache = url::Url::from_file_path(project.root.join("cache")).unwrap();
    let reading =
        format!("--store ../empty --cache {cache} --trust {}", project.read("key.pub").trim());
    project.realise(&format!("files image --locked {reading}")).built(&REPACKED).warns(0);
    has_the_files(&project);
    project.sh("rm -r result");
    project.realise(&format!("files --from kept {reading}")).warns(0);
    has_the_files(&project);
}

#[test]
fn a_lock_of_format_1_answers_every_question_as_before() {
    let project = opened();
    let plan =
        project.rdrv("plan pinned --locked --offline --json --store ../empty").succeeds().json();
    let steps = plan["steps"].as_array().unwrap().iter();
    let keys = String::from_iter(steps.map(|it| format!("{} {}\n", it["name"], it["key"])));
    assert_eq!(keys, project.read("keys"));
}

/// In this fixture, the first release applied a patch twice, and lost a file from an archive.
#[test]
fn a_wrong_record_of_format_1_is_not_reused() {
    let project = Project::empty();
    project.write("../wrong.tar.gz", include_bytes!("../fixtures/format-1-wrong-records.tar.gz"));
    project.sh("tar -xpzf ../wrong.tar.gz --no-same-owner");
    project.mirror(&[("https://files.invalid/", &Server::of_folder(&project.root).url(""))]);
    let cache = url::Url::from_file_path(project.root.join("cache")).unwrap();
    let reading =
        format!("--store ../empty --cache {cache} --trust {}", project.read("key.pub").trim());
    assert_eq!(
        project.sh("cd result; find unpacked/ -type f | sort; cat patched/file"),
        "unpacked/tool\n1\n2\n3\nadded\nadded\n"
    );

    for place in ["--store store", &reading] {
        project
            .rdrv(&format!("realise patched --locked {place}"))
            .exits(1)
            .says(&["does not apply"]);
        project.realise(&format!("unpacked --locked {place}"));
        assert_eq!(project.listing("result/unpacked"), ["bin", "bin/tool", "readme"]);
    }
    project.rdrv("realise patched --from old.rdrv").exits(1).says(&["does not apply"]);
}
