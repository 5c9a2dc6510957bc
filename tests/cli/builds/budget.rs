//! One budget of cores, memory and disk for all running steps.

use crate::support::sleeper::{marker, release, wait_for_sleepers};
use crate::support::{project, require};

/// `hog MEGABYTES SECONDS` holds that much memory for that long.
const HOG: &str =
    r#"HOG = "hog() { dd if=/dev/zero bs=${1}M count=1 2> /dev/null | sleep $2; }\n""#;

#[test]
fn three_steps_split_the_jobs_and_each_tools_variable_agrees() {
    let marker = marker();
    let project = project!(&format!(
        r#"
RUN = "sleep {marker} || echo $JOBS $MAKEFLAGS $CMAKE_BUILD_PARALLEL_LEVEL $MAX_JOBS > /out/$N"
targets = {{"it": stack([derivation(name = n, base = BASE, flags = {{"N": n}}, run = RUN) for n in ["a", "b", "c"]])}}"#
    ));
    let rdrv = project.spawn("realise it --jobs 7");
    wait_for_sleepers(&marker, 3);
    release(&marker);
    project.finish(rdrv).succeeds();
    assert_eq!(project.sh("cat result/it/* | sort"), "2 -j2 2 2\n2 -j2 2 2\n3 -j3 3 3\n");
}

#[test]
fn each_step_is_pinned_to_its_own_cores() {
    let marker = marker();
    let project = project!(&format!(
        r#"
RUN = "sleep {marker} || echo $(nproc) $(grep Cpus_allowed_list /proc/self/status) > /out/$N"
targets = {{"it": stack([derivation(name = n, base = BASE, flags = {{"N": n}}, run = RUN) for n in ["a", "b"]])}}"#
    ));
    let rdrv = project.spawn("realise it --jobs 2");
    wait_for_sleepers(&marker, 2);
    release(&marker);
    project.finish(rdrv).succeeds();
    let [a, b] = ["a", "b"].map(|name| project.read(&format!("result/it/{name}")));
    assert!(a.starts_with("1 ") && b.starts_with("1 "), "{a}{b}");
    assert_eq!(a == b, project.sh("nproc") == "1\n");
}

#[test]
fn the_longest_path_starts_first_and_with_most_of_the_jobs() {
    let project = project!(
        r#"
def step(name, **more):
    return derivation(name = name, base = BASE, run = "echo $JOBS > /out/" + name, **more)

targets = {"it": stack(step("after", inputs = {"i": step("brief")}), step("long", resumable = True))}"#
    );
    let run = project.realise("it --jobs 8");
    assert!(run.stderr.find("Building long") < run.stderr.find("Building brief"), "{}", run.stderr);
    assert_eq!(project.read("result/it/long"), "8\n");
}

#[test]
fn a_step_over_its_memory_is_retried_with_half_the_jobs_and_the_next_run_remembers() {
    let project = project!(&format!(
        r#"{HOG}
RUN = HOG + "[ $JOBS -le 2 ] && time=4 || time=600; for job in $(seq $JOBS); do hog 100 $time & done; wait; echo $JOBS > /out/jobs"
targets = {{"it": derivation(name = "it", base = BASE, flags = {{"V": setting("v", "1")}}, memory_per_job = "10M", run = RUN)}}"#
    ));
    let run = project.realise("it --jobs 8 --memory 300M").warns(2);
    run.says(&[
        "`it` was stopped at",
        "retrying with half the jobs: 4 instead of 8",
        "2 instead of 4",
    ]);
    assert_eq!(project.read("result/it/jobs"), "2\n");

    project.realise("it --jobs 8 --memory 300M --set v=2").built(&["it"]).warns(0);
}

#[test]
fn unbounded_parallelism_is_named_and_the_helper_bounds_it() {
    require!("make");
    let project = project!(&format!(
        r#"{HOG}
load("helpers.star", "bounded_make")
RUN = "printf 'all:\\n\\t$(MAKE) -kj a b c d\\n\\tmake -j -s a b c d\\n\\tenv -i PATH=$$PATH MAKEFLAGS=-j gmake a b c d\\na b c d:\\n\\t@sh /tmp/job $@\\n' > Makefile; make -j1"
JOB = HOG + "mkdir /tmp/one-at-a-time || hog 200 600; sleep 0.2; rmdir /tmp/one-at-a-time; echo $1 >> /out/done"
def step(run):
    return derivation(name = "it", base = BASE, flags = {{"JOB": JOB}}, run = {{"write": 'echo "$JOB" > /tmp/job', "make": run}})
targets = {{"bare": step(RUN), "bounded": step(bounded_make(bounded_make(RUN)))}}"#
    ));
    project.write("derivations/helpers.star", include_str!("../../../derivations/helpers.star"));
    project.sh("make=$(command -v make); cp $make rootfs/bin; cp --parents $(ldd $make | grep -o '/[^ ]*') rootfs");
    let run = project.rdrv("realise bare --jobs 2 --memory 150M").exits(1);
    run.says(&[
        "1 instead of 2",
        "of memory with one job",
        "unbounded parallelism",
        "bounded_make",
    ]);
    project.realise("bounded --jobs 1 --memory 150M").warns(0);
    assert_eq!(project.read("result/bounded/done"), "a\nb\nc\nd\n".repeat(3));
}

#[test]
fn a_resumable_step_keeps_its_work_over_a_retry() {
    let project = project!(&format!(
        r#"{HOG}
targets = {{"it": derivation(name = "it", base = BASE, resumable = True,
    run = {{"first": "echo $JOBS >> /out/first", "second": HOG + "[ $JOBS = 1 ] || hog 200 600"}})}}"#
    ));
    project.realise("it --jobs 2 --memory 100M").says(&["1 instead of 2"]);
    assert_eq!(project.read("result/it/first"), "2\n");
}

#[test]
fn a_full_disk_is_named_and_a_rerun_with_room_works() {
    require!("unshare");
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, run = "head -c 20000000 /dev/zero > /out/file")}"#
    );
    let run = project.script_in(
        "--mount",
        "mkdir small; mount -t tmpfs -o size=30m tmpfs small; head -c 20000000 /dev/zero > small/ballast
        status=0; rdrv realise it --store small/store || status=$?; [ $status = 1 ]
        rm small/ballast; rdrv realise it --store small/store --no-link; rdrv verify --store small/store",
    );
    run.succeeds().says(&["/small/store", "free some room", "1 built"]);
}

#[test]
fn dev_shm_is_on_disk_and_dev_has_a_small_size_limit() {
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, run = """
stat -f -c %i /dev/shm /tmp | uniq | wc -l > /out/disks
! head -c 2000000 /dev/zero > /dev/large""")}"#
    );
    project.realise("it");
    assert_eq!(project.read("result/it/disks"), "1\n");
}
