//! Writes that fail: a full disk, and a closed pipe.

use crate::support::{Project, Run, project, require};

const RECIPE: &str = r#"
big = local("big")
targets = {
    "big": big,
    "app": derivation(name = "app", base = BASE, src = big, run = "yes | head -n 200000"),
    "image": image(name = "image", layers = [big]),
}"#;

macro_rules! with_big_files {
    () => {{
        let project = project!(RECIPE);
        project.sh("mkdir big small; head -c 2000000 /dev/urandom > big/a-1-py3-none-any.whl");
        project
    }};
}

/// `small` is a file system of its own, and `fill` uses up its blocks and inodes.
fn on_small_disk(project: &Project, size: &str, script: &str) -> Run {
    let script = format!(
        "fill() {{ cat /dev/zero > small/ballast || true; n=0; while mkdir small/$n; do n=$((n + 1)); done; }} 2> /dev/null
        mount -t tmpfs -o size={size},nr_inodes=300 tmpfs small\n{script}"
);
    project.script_in("--mount", &script)
}

#[test]
fn gc_frees_a_disk_that_has_no_block_and_no_inode_left() {
    require!("unshare");
    let project = with_big_files!();
    // Outside a project too, with no room for the shipped recipes or for a newer store's folders.
    for prepare in
        [":", "export XDG_CACHE_HOME=$PWD/small; rmdir small/store/workshops; mkdir small/x; cd .."]
    {
        let script = format!(
            "export RDRV_STORE=$PWD/small/store; rdrv realise big --no-link; fill
            ({prepare}; rdrv gc); rdrv verify"
        );
        on_small_disk(&project, "8m", &script)
            .succeeds()
            .says(&["removed 1 step and freed 1.9 MiB"]);
    }
}

#[test]
fn a_full_disk_is_blamed_on_the_file_that_was_being_written() {
    require!("unshare", "git");
    let project = with_big_files!();
    project.rdrv("keygen key").succeeds();
    for (command, place) in [
        ("freeze big -o small/a.rdrv", "small/a.rdrv"),
        ("export image -o small/a.tar", "small/a.tar"),
        ("export image > small/a.tar", "standard output"),
        ("export big --output-dir small/wheels", "small/wheels/a-1"),
        ("realise image --signing-key key --push file://$PWD/../link/cache", "link/cache/"),
        ("init small/new", "small/new/"),
        ("checkout app --dir small/work", "small/work/app"),
        ("log app > small/log", "the output"),
    ] {
        let command = command.replace("$PWD/..", project.outside.to_str().unwrap());
        let script = format!("ln -sfn \"$PWD/small\" ../link; rdrv realise app -q; rdrv {command}");
        let run = on_small_disk(&project, "64k", &script).exits(1).says(&[place]);
        assert!(!run.stderr.contains("store") && !run.stderr.contains("rdrv gc"), "{}", run.stderr);
    }
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let project = with_big_files!();
    project.realise("app image");
    // A log so large that reading all of it would outlast the test.
    project.sh("truncate -s 4T $(grep -lx y store/logs/*)");
    for command in ["log app", "export image -q", "plan app -q", "list", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut rdrv = project.command(&Vec::from_iter(command.split(' ')));
        let child = rdrv.stdout(writer).stderr(std::process::Stdio::piped()).spawn().unwrap();
        assert_eq!(project.finish(child).succeeds().stderr, "", "{command}");
    }
}
