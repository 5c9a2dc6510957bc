//! Cores moving between running builds, with the real Make and Ninja.
//!
//! Every job sleeps until the test releases it, so the tests count jobs and measure no time.

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::sleeper::{marker, release, sleepers};
use crate::support::{Project, Run, find_tool, project, require, wait_until};

const MAKE: &str = "jobserver/bin/make";
const NINJA: &str = "jobserver/bin/ninja";

const HELPERS: &str = r#"
def job(marker):
    return "sleep %s || true" % marker

def make(count, marker):
    names = " ".join(["j%d" % n for n in range(count)])
    return "printf 'all: %s\\n%s:\\n\\t%s\\n' > Makefile; make" % (names, names, job(marker))

def ninja(count, marker):
    builds = "".join(["build j%d: r\\n" % n for n in range(count)])
    return "printf 'rule r\\n command = %s\\n%s' > build.ninja; ninja" % (job(marker), builds)

def step(name, run, **more):
    return derivation(name = name, base = BASE, run = run, **more)
"#;

macro_rules! project_with {
    ($tools:expr, $targets:expr) => {{
        require!(MAKE, NINJA, "make");
        let project = project!(&format!("{HELPERS}\ntargets = {{{}}}", $targets));
        for tool in $tools {
            project.install(
                &find_tool(tool).unwrap(),
                &format!("/bin/{}", tool.rsplit('/').next().unwrap()),
            );
        }
        project
    }};
}

/// Waits until there are as many jobs with each marker as `expected` says.
#[track_caller]
fn wait_for<const N: usize>(markers: &[String; N], expected: [usize; N]) {
    wait_until(&format!("{expected:?} jobs run"), || {
        markers.each_ref().map(|it| sleepers(it).len()) == expected
    });
}

/// Releases one job at a time until the run ends. Returns the peak number of jobs.
fn drain(project: &Project, mut rdrv: std::process::Child, markers: &[String]) -> (usize, Run) {
    let mut most = 0;
    wait_until("the run ends", || {
        let running = || Vec::from_iter(markers.iter().flat_map(|it| sleepers(it)));
        // Long enough for a token to be given or taken.
        for _ in 0..8 {
            most = most.max(running().len());
            std::thread::sleep(std::time::Duration::from_millis(25));
        }
        running().first().map(|&job| kill(job, Signal::SIGKILL));
        rdrv.try_wait().unwrap().is_some()
    });
    (most, project.finish(rdrv))
}

fn core_count(process: Pid) -> usize {
    let allowed = sched_getaffinity(process).unwrap();
    (0..CpuSet::count()).filter(|&core| allowed.is_set(core).unwrap()).count()
}

#[test]
fn a_running_step_gets_a_finished_steps_cores_within_the_job_limit() {
    for tool in ["make", "ninja"] {
        let markers @ [long, short] = &[marker(), marker()];
        let project = project_with!(
            [MAKE, NINJA],
            format!(
                "'long': step('long', {tool}(12, '{long}')), 'short': step('short', make(2, '{short}'))"
            )
        );
        let rdrv = project.spawn("realise long short --jobs 4");
        wait_for(markers, [2, 2]);
        release(short);
        // Ninja looks for tokens only when one of its jobs ends.
        wait_until("the long step has all the jobs", || {
            std::thread::sleep(std::time::Duration::from_millis(300));
            let jobs = sleepers(long);
            jobs.len() == 4 || jobs.first().is_some_and(|&job| kill(job, Signal::SIGKILL).is_err())
        });
        assert_eq!(drain(&project, rdrv, markers).0, 4);
    }
}

#[test]
fn cargo_gets_a_finished_steps_cores() {
    require!("rustc");
    let markers @ [long, short] = &[marker(), marker()];
    let project = project_with!(
        [MAKE],
        format!(
            "'long': step('long', 'cargo build --offline', src = local('crates')), 'short': step('short', make(2, '{short}'))"
        )
    );
    let (sysroot, version) = (project.sh("rustc --print sysroot"), project.sh("rustc -vV"));
    project.install(&std::path::Path::new(sysroot.trim()).join("bin/cargo"), "/bin/cargo");
    // The compiler answers Cargo's questions as the real one does, and sleeps in place of compiling.
    let answers = project.sh(
        "rustc - --crate-name ___ --print=file-names --crate-type bin --crate-type rlib --crate-type dylib \
        --crate-type cdylib --crate-type staticlib --crate-type proc-macro --print=sysroot \
        --print=split-debuginfo --print=crate-name --print=cfg < /dev/null",
    );
    project.write("rootfs/version", version);
    project.write("rootfs/answers", answers);
    project.write(
        "rootfs/bin/rustc",
        format!(
            "#!/bin/sh\ncase $* in -vV) cat /version ;; *--print=cfg*) cat /answers ;; *) sleep {long} || true ;; esac\n"
        ),
    );
    project.sh("chmod +x rootfs/bin/rustc");
    project.write("crates/Cargo.toml", "[workspace]\nmembers = ['c*']\nresolver = '2'\n");
    for name in (0..8).map(|number| format!("c{number}")) {
        project
            .write(&format!("crates/{name}/Cargo.toml"), format!("[package]\nname = '{name}'\n"));
        project.write(&format!("crates/{name}/src/lib.rs"), "");
    }
    let rdrv = project.spawn("realise long short --jobs 4");
    wait_for(markers, [2, 2]);
    release(short);
    wait_for(markers, [4, 0]);
    let (most, run) = drain(&project, rdrv, markers);
    assert_eq!((most, run.status), (4, Some(0)), "{run:?}");
}

#[test]
fn idle_cores_go_to_a_busy_step_and_its_affinity_follows() {
    let markers @ [idle, busy] = &[marker(), marker()];
    let project = project_with!(
        [MAKE],
        format!("'idle': step('idle', job('{idle}')), 'busy': step('busy', make(8, '{busy}'))")
    );
    let rdrv = project.spawn("realise idle busy --jobs 4");
    wait_for(markers, [1, 3]);
    let cores = |marker| core_count(sleepers(marker).first().copied().unwrap_or(Pid::this()));
    let all = core_count(Pid::this());
    wait_until("each runs on its own cores", || cores(idle) == 1 && cores(busy) == all.min(3));
    let (most, run) = drain(&project, rdrv, markers);
    assert_eq!((most, run.status), (4, Some(0)));
}

#[test]
fn an_idle_core_lets_a_waiting_step_start() {
    let markers @ [first, second] = &[marker(), marker()];
    let project = project_with!(
        [MAKE],
        format!(
            "'long': step('long', job('{first}'), resumable = True), 'brief': step('brief', job('{second}'))"
        )
    );
    let rdrv = project.spawn("realise long brief --jobs 2");
    wait_for(markers, [1, 1]);
    drain(&project, rdrv, markers).1.succeeds();
}

#[test]
fn a_killed_step_loses_no_token() {
    let markers @ [killed, other] = &[marker(), marker()];
    let project = project_with!(
        [MAKE],
        format!(
            "'killed': step('killed', make(9, '{killed}').replace('|| true', '|| killall -9 make')), 'other': step('other', make(9, '{other}'))"
        )
    );
    let rdrv = project.spawn("realise killed other --jobs 6 --keep-going");
    wait_for(markers, [3, 3]);
    kill(sleepers(killed)[0], Signal::SIGKILL).unwrap();
    wait_for(markers, [0, 6]);
    let (most, run) = drain(&project, rdrv, markers);
    run.exits(1).says(&["1 step failed: killed"]);
    assert_eq!(most, 6);
}

#[test]
fn a_step_grows_only_within_the_memory() {
    let markers @ [large, brief] = &[marker(), marker()];
    let project = project_with!(
        [MAKE],
        format!(
            "'large': step('large', make(8, '{large}'), memory_per_job = '100M'), 'brief': step('brief', make(2, '{brief}'))"
        )
    );
    let rdrv = project.spawn("realise large brief --jobs 4 --memory 350M");
    wait_for(markers, [2, 2]);
    release(brief);
    wait_for(markers, [3, 0]);
    assert_eq!(drain(&project, rdrv, markers).0, 3);
}

#[test]
fn a_step_that_passes_its_own_job_count_keeps_its_share() {
    let markers @ [own, other] = &[marker(), marker()];
    let project = project_with!(
        [MAKE],
        format!(
            "'own': step('own', job('{own}') + '; ' + make(4, '{own}') + ' -j$MAX_JOBS'), 'other': step('other', make(12, '{other}'))"
        )
    );
    let rdrv = project.spawn("realise own other --jobs 4");
    wait_for(markers, [1, 2]);
    let (most, run) = drain(&project, rdrv, markers);
    assert_eq!((most, run.status), (4, Some(0)));
}

#[test]
fn an_older_make_or_ninja_gets_a_fixed_number() {
    require!("ninja");
    const SHOW: &str = "'it': step('it', 'env | grep -E \"^(MAKE|CMAKE_B)\" | sort > /out/env; echo all: | make -f -')";
    let fixed = "CMAKE_BUILD_PARALLEL_LEVEL=3\nMAKEFLAGS=-j3\n";
    let shared = "MAKEFLAGS=-j3 --jobserver-auth=fifo:/in/.jobserver\n";
    for (make, ninja) in [(MAKE, NINJA), ("make", NINJA), (MAKE, "ninja")] {
        let project = project_with!([make, ninja], SHOW);
        let is_new = |tool: &str, least: [u32; 2]| {
            let version = project.sh(&format!(
                "'{}' --version | grep -om 1 '[0-9][0-9.]*'",
                find_tool(tool).unwrap().display()
            ));
            version.trim().split('.').map(|it| it.parse::<u32>().unwrap()).ge(least)
        };
        project.realise("it --jobs 3");
        let expected = if is_new(make, [4, 4]) && is_new(ninja, [1, 13]) { shared } else { fixed };
        assert_eq!(project.read("result/it/env"), expected, "{make} {ninja}");
    }
}
