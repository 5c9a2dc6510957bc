//! Seeded faults: killed processes, and many processes on one store. `bench/faults` runs more
//! rounds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::support::cache::{Cached, noise};
use crate::support::git::Forge;
use crate::support::http::Server;
use crate::support::random::Random;
use crate::support::{Project, count_from, require, wait_until};

const RECIPE: &str = r#"
def step(name, run, **more):
    return derivation(name = name, base = BASE, flags = {"ROUND": setting("round", "0")}, run = run, **more)

data = url("https://files.invalid/data.tar.gz", unpack = True)
code = git("https://git.invalid/code")
parts = [step("part%d" % n, "sleep 600 & cp -r /in/data/%d /out/%d; echo $ROUND > /out/round%d" % (n, n, n), inputs = {"data": data}) for n in range(3)]
installed = step("installed", "mkdir /opt; cp -r /src /opt/code; echo $ROUND > /opt/round", src = code, capture = "/")
joined = step("joined", "cat $(find /in/parts -type f | sort) | md5sum > /out/sum", inputs = {"parts": stack(parts)})
targets = {"it": image(name = "it", layers = [BASE, installed, joined] + parts)}
"#;

fn random() -> Random {
    Random::new(&std::env::var("RDRV_FAULT_SEED").unwrap_or_default())
}

fn world() -> (Cached, Forge, Server) {
    let project = Project::with_busybox(RECIPE);
    for number in 0..60 {
        project
            .write(&format!("../data/{}/{number}", number % 3), noise(number, 1 << (number % 18)));
    }
    project.sh("mkdir ../files; tar -czf ../files/data.tar.gz -C ../data .");
    let (forge, files) =
        (Forge::for_project(&project), Server::of_folder(&project.outside.join("files")));
    forge.commit("code", "for n in $(seq 20); do seq $n > $n; done");
    project.mirror(&[
        ("https://git.invalid/", &forge.server.url("")),
        ("https://files.invalid/", &files.url("")),
    ]);
    (Cached::new(project), forge, files)
}

/// The processes whose working folder or mounts lie in the project.
fn processes_in(project: &Project) -> Vec<String> {
    let name = project.outside.file_name().unwrap().to_str().unwrap();
    let is_in = |process: &std::path::PathBuf| {
        let folder = process.join("cwd").read_link().unwrap_or_default();
        let mounts = std::fs::read_to_string(process.join("mountinfo")).unwrap_or_default();
        folder.starts_with(&project.outside) || mounts.contains(name)
    };
    let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|it| it.path());
    processes.filter(is_in).map(|it| it.display().to_string()).collect()
}

#[test]
fn a_kill_at_any_moment_loses_nothing_and_leaves_nothing_behind() {
    require!("busybox", "git");
    let (project, _forge, _files) = world();
    let tree = project.push("full", "it").tree();
    project.sh("rm -r result; mv ../cache ../full-cache");

    // What to start from, what to kill, and what must then give the right tree.
    let empty = "rm -rf ../s ../cache result";
    let (full, cached) =
        (format!("{empty}; cp -a ../full ../s"), format!("{empty}; cp -a ../full-cache ../cache"));
    let (plain, reading) =
        ("realise it --json --store ../s", project.reading("s", "realise it --json"));
    let fetched = format!("{empty}; cp -a ../sources ../s");
    project.rdrv("freeze it -o ../bundle --store ../sources").succeeds();
    let scenes = [
        (
            "fetch",
            format!("{empty}; rm -f derivations/tracks/default.lock"),
            "freeze it -o ../bundle --store ../s",
            plain,
        ),
        ("build", fetched, plain, plain),
        ("substitute", cached, &reading, &reading),
        (
            "push",
            full.clone(),
            &project.pushing("s", "realise it --json"),
            &project.pushing("s", "realise it --json"),
        ),
        ("gc", full, "gc --store ../s", plain),
    ];
    let mut times = Vec::from_iter(scenes.iter().map(|(_, start, victim, _)| {
        project.sh(start);
        let started = Instant::now();
        project.rdrv(victim).succeeds();
        started.elapsed()
    }));

    let (mut random, mut kills) = (random(), 0);
    while kills < count_from("RDRV_KILLS", 10) {
        let ((scene, start, victim, next), time) = (&scenes[kills % 5], &mut times[kills % 5]);
        project.sh(start);
        let (mut child, moment) = (project.spawn(victim), time.mul_f64(random.fraction()));
        std::thread::sleep(moment);
        child.kill().unwrap();
        if child.wait().unwrap().success() {
            // The command finished before the kill, so try again a little earlier.
            *time = time.mul_f64(0.95);
            continue;
        }
        kills += 1;
        eprintln!("kill {kills}: {scene} at {moment:?}");

        wait_until("its processes and mounts are gone", || processes_in(&project).is_empty());
        project.rdrv("verify --store ../s").succeeds();
        if *scene == "push" {
            let run = project.rdrv(&project.reading("other", "realise it --json --no-link"));
            assert_eq!(run.succeeds().warns(0).tree(), tree);
            project.sh("rm -rf ../other");
        }
        assert_eq!(project.rdrv(next).succeeds().warns(0).tree(), tree);
        if *scene == "fetch" {
            project.rdrv(victim).succeeds();
        }
        project.rdrv("verify --store ../s").succeeds();
        // A cache's temporary files are left to its `gc`, since their writers may be on other
        // machines.
        let drafts =
            "find .. -path ../cache -prune -o \\( -name '.rdrv*' -o -name '.tmp*' \\) -print";
        assert_eq!(project.sh(&format!("ls -A ../s/tmp; {drafts}")), "");
    }
}

#[test]
fn eight_processes_and_gc_share_a_store_and_build_nothing_twice() {
    require!("busybox", "git");
    let (project, _forge, _files) = world();
    let (mut random, is_over) = (random(), AtomicBool::new(false));
    let contend = |round: usize, pauses: [f64; 8]| {
        let line = format!("realise it --json --set round={round}");
        let children = pauses.map(|pause| {
            std::thread::sleep(std::time::Duration::from_secs_f64(pause / 20.0));
            project.spawn(&line)
        });
        children.map(|child| project.finish(child))
    };
    let (runs, collections) = std::thread::scope(|scope| {
        let collector = scope.spawn(|| {
            let collect = || (!is_over.load(Ordering::SeqCst)).then(|| project.rdrv("gc --json"));
            Vec::from_iter(std::iter::from_fn(collect))
        });
        let pauses = |round| contend(round, std::array::from_fn(|_| random.fraction()));
        let runs = Vec::from_iter((0..count_from("RDRV_CROWDS", 3)).map(pauses));
        is_over.store(true, Ordering::SeqCst);
        (runs, collector.join().unwrap())
    });

    for round in runs {
        let (mut builds, mut trees) = (BTreeMap::<String, usize>::new(), BTreeSet::new());
        for run in round.map(|run| run.succeeds()) {
            run.steps("built").into_iter().for_each(|step| *builds.entry(step).or_default() += 1);
            trees.insert(run.tree());
        }
        assert!(builds.contains_key("joined") && builds.values().all(|&it| it == 1), "{builds:?}");
        assert_eq!(trees.len(), 1);
    }
    let removed =
        collections.into_iter().map(|run| run.succeeds().json()["steps"].as_u64().unwrap());
    assert!(removed.sum::<u64>() > 0, "gc found nothing to remove");
    project.rdrv("verify").succeeds();
}
