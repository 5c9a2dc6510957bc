//! `realise --on slurm`, on a real Slurm whose two nodes each have a store of their own.

use nix::sys::signal::Signal;

use crate::support::cache::{Cached, FOUR_ARCHES, MATRIX};
use crate::support::servers::{Daemon, PASSWORD};
use crate::support::sleeper::{marker, release, sleepers, wait_for_sleepers};
use crate::support::slurm::Cluster;
use crate::support::{find_tool, project, require, send_signal, wait_until};

/// `settings` are lines of the track.
macro_rules! on_cluster {
    ($settings:expr) => {{
        require!("root", "munged", "slurmctld", "slurmd", "sbatch");
        let mut cached = Cached::new(project!(MATRIX));
        cached.write("derivations/tracks/default.toml", format!("{FOUR_ARCHES}{}", $settings));
        let cluster = Cluster::for_project(&mut cached);
        (cached, cluster)
    }};
}

fn line(cached: &Cached, more: &str) -> String {
    cached.pushing("login", &format!("realise --json --on slurm --node-store ../node-%N {more}"))
}

fn slurm(cached: &Cached, command: &str) -> String {
    cached.script(command).succeeds().stdout
}

fn submissions(cached: &Cached) -> usize {
    slurm(cached, "squeue --noheader --states all").lines().count()
}

#[test]
fn a_matrix_builds_each_step_once_gives_the_local_trees_and_then_submits_nothing() {
    let (cached, _cluster) = on_cluster!("");
    let run = cached
        .rdrv(&(line(&cached, "final.all --verbose") + " -- --comment=ours"))
        .succeeds()
        .says(&["shared> made shared"])
        .warns(0);
    for step in ["tools", "shared", "own.gfx900", "own.gfx942", "own.gfx1100", "own.gfx1201"] {
        assert_eq!(run.stderr.matches(&format!("Built {step} ")).count(), 1, "{}", run.stderr);
    }
    assert!(cached.has("../node-a/records") && cached.has("../node-b/records"));
    assert_eq!(
        cached.rdrv(&cached.reading("login", "log final.gfx900 --step shared")).stdout,
        "made shared\n"
    );
    let local = cached.realise("final.all --store ../local");
    assert_eq!(run.json()["targets"], local.json()["targets"]);
    assert_eq!(run.steps("built"), local.steps("built"));

    let jobs = slurm(&cached, "scontrol --oneliner show jobs");
    let own = jobs.lines().find(|it| it.contains("JobName=rdrv:own.gfx900")).unwrap();
    assert!(
        ["NumCPUs=2", "MinMemoryNode=6G", "Comment=ours"].iter().all(|it| own.contains(it)),
        "{own}"
    );
    let secret = cached.read("key");
    assert!(
        !jobs.contains(secret.trim())
            && !cached.sh("find ../slurm -name '*script' -exec cat {} +").contains(secret.trim())
    );

    let before = submissions(&cached);
    assert_eq!(before, 10);
    cached.rdrv(&line(&cached, "final.all").replace("login", "other")).succeeds().built(&[]);
    assert_eq!(submissions(&cached), before);
    assert!(!cached.listing(".").iter().any(|it| it.starts_with(".rdrv-slurm")));
}

#[test]
fn a_killed_job_is_submitted_again_with_the_graph_that_the_run_began_with() {
    let marker = marker();
    let (cached, _cluster) = on_cluster!(format!("shared = 'sleep {marker} || true'"));
    let rdrv = cached.spawn(&line(&cached, "final.gfx900"));
    wait_for_sleepers(&marker, 1);
    let first = sleepers(&marker);
    cached.edit_recipe("echo $ARCH", "exit 1; echo $ARCH");
    slurm(&cached, "scancel --batch --signal KILL --name rdrv:shared");
    wait_until("it runs again", || sleepers(&marker).iter().any(|it| !first.contains(it)));
    release(&marker);
    let run = cached.finish(rdrv).succeeds().says(&["the job `shared` ended without finishing"]);
    assert!(run.steps("built").contains(&"final.gfx900".to_owned()));
}

#[test]
fn a_job_at_its_time_limit_saves_its_work_and_is_requeued() {
    let (cached, _cluster) =
        on_cluster!("shared = '[ -e /tmp/begun ] || { touch /tmp/begun; sleep 900; }'");
    let run = cached.rdrv(&line(&cached, "final.gfx900 --sbatch=--time=1")).succeeds();
    run.says(&["Saved shared", "has reached its time limit", "Restored shared"]).warns(1);
    assert!(slurm(&cached, "scontrol show jobs").contains("Restarts=1"));
}

#[test]
fn a_failure_skips_only_what_depends_on_it() {
    let (cached, _cluster) =
        on_cluster!("own = '[ $ARCH != gfx900 ] || { echo no such GPU; exit 3; }'");
    let run = cached.rdrv(&line(&cached, "final.gfx900 final.gfx942")).exits(1);
    let run = run.says(&[
        "`own.gfx900` failed",
        "| no such GPU",
        "rdrv shell final.gfx900 --step own.gfx900",
        "1 step failed",
    ]);
    assert_eq!(run.steps("failed"), ["own.gfx900"]);
    assert!(run.steps("skipped").contains(&"final.gfx900".to_owned()));
    assert!(cached.has("result/final.gfx942") && !cached.has("result/final.gfx900"));
}

#[test]
fn ctrl_c_or_a_refused_submission_cancels_only_this_runs_jobs() {
    let marker = marker();
    let (cached, _cluster) = on_cluster!(format!("shared = 'sleep {marker}'"));
    slurm(&cached, "sbatch --hold --job-name other --output /dev/null --wrap true");
    let only_the_other_is_left = || slurm(&cached, "squeue --noheader --format %j") == "other\n";
    let rdrv = cached.spawn(&line(&cached, "final.all"));
    wait_for_sleepers(&marker, 1);
    send_signal(&rdrv, Signal::SIGINT);
    cached.finish(rdrv).exits(130);
    wait_until("its jobs have ended", only_the_other_is_left);

    cached
        .rdrv(&line(&cached, "final.all --sbatch=--partition=none"))
        .exits(1)
        .says(&["`sbatch` failed", "invalid partition"]);
    // Only the third job is refused.
    cached.write("../bin/sbatch", "#!/bin/sh\ncase \"$*\" in *own.gfx900*) echo over quota >&2; exit 1; esac\nexec /usr/bin/sbatch \"$@\"\n");
    let run = cached.script(&format!(
        "chmod +x ../bin/sbatch; PATH=$(realpath ../bin):$PATH; rdrv {}",
        line(&cached, "final.all")
    ));
    assert!(!run.exits(1).says(&["over quota"]).stderr.contains("Building"));
    wait_until("its jobs have ended", only_the_other_is_left);

    let before = submissions(&cached);
    cached.rdrv("realise final.all --on slurm").exits(2).says(&["needs a cache"]);
    cached
        .rdrv("realise final.all --on slurm --push file:///proc/cache --signing-key key")
        .exits(1)
        .says(&["/proc/cache"]);
    cached
        .script(&format!("PATH=/nowhere; rdrv {}", line(&cached, "final.all")))
        .exits(1)
        .says(&["cannot run `sbatch`"]);
    assert_eq!(submissions(&cached), before);
}

#[test]
fn a_job_whose_id_was_lost_in_a_timeout_is_not_left_held() {
    let (cached, _cluster) = on_cluster!("");
    slurm(&cached, "sbatch --hold --job-name other --output /dev/null --wrap true");
    let sbatch = r#"#!/bin/sh
[ "$1" != --version ] && mkdir ../lost 2> /dev/null || exec /usr/bin/sbatch "$@"
/usr/bin/sbatch "$@" > ../lost/id
echo 'Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1
"#;
    cached.write("../bin/sbatch", sbatch);
    let realise = line(&cached, "final.gfx900");
    slurm(
        &cached,
        &format!("chmod +x ../bin/sbatch; PATH=$(realpath ../bin):$PATH; rdrv {realise}"),
    );
    let state = "squeue --noheader --states all --format %T --jobs $(cat ../lost/id)";
    assert_eq!(slurm(&cached, state), "CANCELLED\n");
    assert_eq!(slurm(&cached, "squeue --noheader --states pending --format %j"), "other\n");
}

#[test]
fn a_job_that_keeps_dying_fails_alone_and_one_that_cannot_start_is_explained() {
    let marker = marker();
    let (cached, _cluster) = on_cluster!(format!("own = '[ $ARCH != gfx900 ] || sleep {marker}'"));
    let rdrv = cached.spawn(&line(&cached, "final.gfx900 final.gfx942"));
    for _ in 0..3 {
        wait_for_sleepers(&marker, 1);
        let running = sleepers(&marker);
        slurm(&cached, "scancel --batch --signal KILL --name rdrv:own.gfx900");
        wait_until("it has ended", || sleepers(&marker) != running);
    }
    cached.finish(rdrv).exits(1).says(&["`own.gfx900` failed: its job ended 3 times"]);
    assert!(cached.has("result/final.gfx942"));

    slurm(&cached, "scontrol update PartitionName=all MaxTime=5");
    cached
        .rdrv(&line(&cached, "final.gfx1100 --sbatch=--time=9"))
        .exits(1)
        .says(&["will never start", "PartitionTimeLimit"]);
}

#[test]
fn a_job_gets_the_caches_password_and_no_script_or_argument_shows_it() {
    let main = r#"targets = {"it": derivation(name = "it", base = BASE, run = "touch /out/it")}"#;
    require!("nginx");
    let mut cached = Cached::new(project!(main));
    let nginx = Daemon::nginx(&cached, false);
    cached.url = format!("http://me:{PASSWORD}@127.0.0.1:{}/cache", nginx.port);
    cached.sh("rm ../home/.netrc");
    // Runs the job at once, and then refuses it, which ends the run.
    let sbatch = r#"#!/bin/sh
[ "$1" = --version ] && exit
echo "$@" > ../seen; tee -a ../seen | SLURM_JOB_ID=1 sh > ../log 2>&1; echo $? > ../status; exit 1"#;
    cached.write("../bin/sbatch", sbatch);
    cached.sh(
        "cd ../bin; for it in sinfo squeue scancel; do echo '#!/bin/sh' > $it; done; chmod +x *",
    );
    let path = format!("{}/bin:{}", cached.outside.display(), std::env::var("PATH").unwrap());
    cached.env.push(("PATH".into(), path));
    let run = cached.rdrv(&cached.pushing("a", "realise it --on slurm --node-store ../node"));
    assert_eq!(cached.read("../status"), "0\n", "{}", cached.read("../log"));
    assert!(!(cached.read("../seen") + &cached.read("../log") + &run.stderr).contains(PASSWORD));
    cached.pull("b", "it").substituted(&["it"]);
}

#[test]
fn jobs_on_another_cluster_are_released_and_cancelled_there_and_local_ones_are_left_alone() {
    require!("root", "munged", "slurmctld", "slurmd", "sbatch", "slurmdbd", "mariadbd");
    let (mut cached, marker) = (Cached::new(project!(MATRIX)), marker());
    cached.write("derivations/tracks/default.toml", FOUR_ARCHES);
    let _clusters = Cluster::with_another(&mut cached);
    // Both clusters count from 1.
    slurm(&cached, "for it in $(seq 9); do sbatch --hold --output /dev/null --wrap true; done");
    cached.rdrv(&(line(&cached, "final.gfx900") + " -- -M far")).succeeds();

    cached.set_env("SLURM_CLUSTERS", "far");
    cached.set_env("SCANCEL_PARTITION", "another");
    let rdrv =
        cached.spawn(&line(&cached, &format!("final.gfx942 --set own=sleep${{IFS}}{marker}")));
    wait_for_sleepers(&marker, 1);
    send_signal(&rdrv, Signal::SIGINT);
    cached.finish(rdrv).exits(130);
    wait_until("its jobs have ended", || {
        slurm(&cached, "squeue --noheader --format %j").is_empty()
    });
    let local = slurm(&cached, "unset SLURM_CLUSTERS; squeue --noheader --format %T");
    assert_eq!(local, "PENDING\n".repeat(9));
}

#[test]
fn a_node_keeps_the_compiles_of_a_project_that_is_named_by_address_apart() {
    require!("ccache");
    let (cached, _cluster) = on_cluster!("");
    cached.install(&find_tool("ccache").unwrap(), "/bin/ccache");
    cached.write(
        "derivations/main.star",
        r#"targets = {"it": derivation(name = "it", base = local("rootfs"), compiler_cache = True,
            flags = {"WHO": setting("who", "")}, run = "mkdir -p $CCACHE_DIR/0; cd $CCACHE_DIR/0; touch $WHO-$(seq -s '' 20)R; ls > /out/seen")}"#,
    );
    cached.sh("mkdir ../other; cp -a derivations rootfs ../other");
    let seen = |target: &str, who: &str| {
        cached.rdrv(&line(&cached, &format!("{target} --set who={who}"))).succeeds();
        cached.sh("cut -d - -f 1 result/it/seen")
    };
    assert_eq!(seen("it", "first"), "first\n");
    assert_eq!(seen("../other#it", "other"), "first\nother\n");
    assert_eq!(seen("it", "second"), "first\nsecond\n");
}
