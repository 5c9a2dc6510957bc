//! What recipes can read from the network during evaluation, and how the lock records it.

use crate::support::files::as_saved_on_windows;
use crate::support::http::Server;
use crate::support::{LOCK, Project};

/// The newest folder of a feed has a list of the files to take, with a line for each arch.
const FEED: &str = r#"
FEED = "https://feed.invalid/days/"

def newest():
    return [name for name in links(FEED) if find_all(r"^\d+$", name)][-1]

def pins():
    day = choose("day", newest)
    return day, dict(find_all(r"(?m)^(\w+) (\S+)$", read(url(FEED + day + "/pins"), "pins")))

def it(arch):
    day, files = once(pins)
    print("taking", files[arch])
    return url(FEED + day + "/" + files[arch])

targets = {"it": it}
"#;

fn with_feed() -> (Project, Server) {
    let project = Project::new(FEED);
    project.write("derivations/tracks/default.toml", "arches = ['gfx900', 'gfx906']");
    let server = Server::of_folder(&project.outside.join("feed"));
    project.mirror(&[("https://feed.invalid/", &server.url(""))]);
    publish(&project, 1);
    (project, server)
}

fn publish(project: &Project, day: u32) {
    let days =
        String::from_iter((1..=day).map(|day| format!("<A HREF='{day}/index.html'>day</A>")));
    project.write(
        "../feed/days/index.html",
        format!("<a href='../'>up</a><a href='?C=N'>sort</a>{days}"),
    );
    project.write(&format!("../feed/days/{day}/pins"), "\u{feff}gfx900 old\r\ngfx906 new\r\n");
    for file in ["old", "new"] {
        project.write(&format!("../feed/days/{day}/{file}"), format!("{file} {day}"));
    }
}

#[test]
fn dependent_pins_resolve_in_rounds_and_a_full_lock_works_offline() {
    let (project, server) = with_feed();
    project
        .rdrv("plan it.all --locked")
        .exits(2)
        .says(&["no answer for `links:days`", "main.star:5"]);
    let run = project.realise("it.all");
    assert_eq!(run.stderr.matches("taking new").count(), 1);
    assert_eq!(project.read("result/it.gfx906/new"), "new 1");
    assert_eq!(server.requests().len(), 4);

    let lock = project.read(LOCK);
    project.write(LOCK, as_saved_on_windows(&lock));
    project
        .rdrv("plan it.all --locked --offline --store empty")
        .succeeds()
        .says(&["chosen   day: 1"]);
    project.write(LOCK, &lock[..lock.rfind("answer").unwrap()]);
    project
        .rdrv("plan it.all")
        .exits(2)
        .says(&["is damaged: a question has no answer", "default.lock:"]);
}

#[test]
fn update_does_not_leave_a_versions_patches_behind() {
    let (project, _server) = with_feed();
    let patched = r#"{"it": lambda: derivation(
    name = "app", base = url(FEED + "1/old"), src = url(FEED + "1/old"), run = "true", patches = ["patches/app/%s/*.patch" % once(pins)[0]],
)}"#;
    project.edit_recipe(r#"{"it": it}"#, patched);
    project.write("patches/app/1/fix.patch", "--- /dev/null\n+++ b/fix\n@@ -0,0 +1 @@\n+fix\n");
    project.rdrv("update").succeeds();
    let lock = project.read(LOCK);

    publish(&project, 2);
    project
        .rdrv("update")
        .exits(2)
        .says(&["`app` without the patches in `patches/app/1`", "`patches/app/2`"]);
    assert_eq!(project.read(LOCK), lock);
    project.sh("mkdir patches/app/2");
    project.rdrv("update").succeeds();
    // An empty folder has nothing to leave behind.
    publish(&project, 3);
    project.rdrv("update").succeeds().says(&["2 -> 3"]);
}

#[test]
fn update_follows_a_new_answer_for_the_arches_that_were_locked() {
    let (project, _server) = with_feed();
    project.realise("it.gfx900");
    publish(&project, 2);
    project.rdrv("update old").succeeds().says(&["nothing moved"]);
    project
        .rdrv("update day")
        .succeeds()
        .says(&["updated day 1 -> 2", "added   https://feed.invalid/days/2/old"]);
    let lock = project.read(LOCK);
    assert!(!lock.contains("days/1") && !lock.contains("2/new"), "{lock}");
    project.realise("it.gfx900 --locked");
    assert_eq!(project.read("result/it.gfx900/old"), "old 2");

    project.sh(&format!("rm {LOCK}"));
    project.rdrv("update").succeeds();
    project.rdrv("plan it.all --locked").succeeds();
}

#[test]
fn the_projects_own_files_are_read_afresh_and_never_locked() {
    let project = Project::new(
        "def it():\n    data = local('data')\n    print(glob(data, '**/*.txt'), read(data, 'a.txt'), read(data, 'none'))\n    return data\ntargets = {'it': it}",
    );
    project.write("data/deep/b.txt", "");
    for text in ["one", "two"] {
        project.write("data/a.txt", text);
        project.realise("it --locked").says(&[&format!(r#"["a.txt", "deep/b.txt"] {text} None"#)]);
    }
    assert!(!project.has(LOCK));
}

#[test]
fn only_sources_can_be_read_and_only_inside_functions() {
    let project = Project::new("targets = {'it': lambda: read(select(local('derivations')), 'x')}");
    project.rdrv("plan it").exits(2).says(&["must be a source"]);
    project.write("derivations/main.star", "X = links('https://feed.invalid/')\ntargets = {}");
    project.rdrv("list").exits(2).says(&["cannot be asked at the top of a file", "main.star:1"]);
}
