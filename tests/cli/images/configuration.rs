//! The entrypoint, the user and the other settings of an image, and `rdrv run` with them.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Project, project, send_signal, wait_until};

const SERVICE: &str = r#"
targets = {"it": image(
    name = "it",
    layers = [BASE],
    entrypoint = ["sh", "-c", 'echo "$(id -u):$(id -g) $HOME $PWD $*"', "-"],
    cmd = ["default"],
    user = "app",
    workdir = "/srv/app",
    ports = [8080, "53/UDP", "7000-7001"],
    volumes = ["/data"],
    stop_signal = "SIGUSR1",
)}"#;

fn add_users(project: &Project) {
    project.write(
        "rootfs/etc/passwd",
        "root:x:0:0::/root:/bin/sh\napp:x:1000:100::/home/app:/bin/sh\n",
    );
    project.write("rootfs/etc/group", "video:x:44:\n");
}

#[test]
fn the_settings_are_in_the_configuration() {
    let project = project!(SERVICE);
    add_users(&project);
    project.realise("it");
    let settings = project.image_settings("it");
    for (name, expected) in [
        ("Cmd", json!(["default"])),
        ("User", json!("app")),
        ("WorkingDir", json!("/srv/app")),
        ("ExposedPorts", json!({"53/udp": {}, "7000/tcp": {}, "7001/tcp": {}, "8080/tcp": {}})),
        ("Volumes", json!({"/data": {}})),
        ("StopSignal", json!("SIGUSR1")),
    ] {
        assert_eq!(settings[name], expected);
    }
    assert_eq!(settings["Entrypoint"][0], "sh");
}

#[test]
fn a_label_gives_a_variable_to_run_alone_and_a_child_inherits_it() {
    let project = project!(
        r#"
base = image(name = "base", layers = [BASE], env = {"HOST": "all"}, labels = {"rdrv.run.env.HOST": "loopback"})
targets = {"it": image(name = "it", base = base, cmd = ["sh", "-c", "echo $HOST"])}"#
    );
    assert_eq!(project.rdrv("run it").succeeds().stdout, "loopback\n");
    assert_eq!(project.rdrv("run -e HOST=mine it").succeeds().stdout, "mine\n");
    project.realise("it");
    assert_eq!(project.image_settings("it")["Env"][0], "HOST=all");
}

#[test]
fn run_honours_them_and_its_flags_replace_them() {
    let mut project = project!(SERVICE);
    add_users(&project);
    project.drop_privileges();
    for (line, expected) in [
        ("run it", "1000:100 /home/app /srv/app default\n"),
        ("run it -- other words", "1000:100 /home/app /srv/app other words\n"),
        ("run --user root --workdir /data it", "0:0 /root /data default\n"),
        ("run --user 7:video it", "7:44 / /srv/app default\n"),
        ("run --entrypoint echo it", "\n"),
        ("run --entrypoint= it -- stat -c %u /bin/busybox", "1000\n"),
    ] {
        assert_eq!(project.rdrv(line).succeeds().stdout, expected, "{line}");
    }
    project.rdrv("run --user ghost it").exits(2).says(&["`/etc/passwd` has no `ghost`"]);
}

#[test]
fn run_stops_the_program_with_the_images_signal() {
    let project = project!(SERVICE);
    add_users(&project);
    let script = "trap 'exit 7' USR1; touch started; while sleep 0.05; do :; done";
    let child = project.start(project.command(&[
        "run",
        "-w",
        ".",
        "--entrypoint",
        "sh",
        "it",
        "--",
        "-c",
        script,
    ]));
    wait_until("it has started", || project.has("started"));
    send_signal(&child, Signal::SIGTERM);
    project.finish(child).exits(7);
}

#[test]
fn mistakes_are_refused_before_any_compile() {
    let project = project!("");
    add_users(&project);
    let compile =
        r#"derivation(name = "compile", base = local("rootfs"), resumable = True, run = "true")"#;
    for (argument, message) in [
        (r#"user = "ghost""#, "`/etc/passwd` has no `ghost`"),
        (r#"user = "app:ghosts""#, "`/etc/group` has no `ghosts`"),
        (r#"user = "a b""#, "cannot be an image's user"),
        ("user = -1", "cannot be an image's user"),
        (r#"ports = ["8080:80"]"#, "`8080:80` is not a port"),
        ("ports = [65536]", "is not a port"),
        (r#"ports = ["80/http"]"#, "is not a port"),
        (r#"env = {"PATH": "/app/bin:$PATH"}"#, "`$PATH` in the image's `PATH`"),
        (r#"env = {"A": "$AB", "B": "${B:-b}"}"#, "`$B` in the image's `B`"),
        (r#"volumes = ["data"]"#, "cannot be a volume"),
        (r#"stop_signal = "SIGNOPE""#, "is not a signal"),
        (r#"base = local("rootfs")"#, "`base` is not an image"),
        (
            r#"arch = "gfx1201", base = image(name = "base", arch = "gfx900", layers = [local("rootfs")])"#,
            "the image is for gfx1201, and its base for gfx900",
        ),
    ] {
        let image =
            format!(r#"image(name = "it", layers = [local("rootfs"), {compile}], {argument})"#);
        project.write("derivations/main.star", format!("targets = {{\"it\": {image}}}"));
        // A name is looked up by a step, and all else is refused with the recipe.
        let status = if message.contains("has no") { 1 } else { 2 };
        let run = project.rdrv("realise it").exits(status).says(&[message]);
        assert!(!run.stderr.contains("Building"), "{}", run.stderr);
    }
}

#[test]
fn a_step_that_names_a_compiler_waits_for_the_check_of_the_user() {
    let project = project!(
        r#"
users = derivation(name = "users", base = BASE, capture = "/", run = "sleep 1; mkdir -p /etc; echo app:x:5:5::/: > /etc/passwd")
other = derivation(name = "other", base = BASE, run = setting("script"))
targets = {"it": image(name = "it", layers = [BASE, users, other], user = "ghost")}"#
    );
    for (script, outcome) in [
        ("cd /src&&make -j2", "skipped"),
        ("/opt/rocm/bin/hipcc a.hip", "skipped"),
        ("# make a folder\nmkdir /out/cmake", "built"),
    ] {
        project.write("derivations/tracks/default.toml", format!("script = {script:?}"));
        let run = project.rdrv("realise it --fresh --jobs 2 --json").exits(1).says(&["no `ghost`"]);
        assert!(run.steps(outcome).contains(&"other".to_owned()), "{script}: {}", run.stderr);
    }
}

#[test]
fn a_user_may_be_added_after_a_compile_and_a_number_needs_no_entry() {
    let project = project!(
        r#"
compiled = derivation(name = "compile", base = BASE, resumable = True, run = "true")
users = derivation(name = "users", base = [BASE, compiled], capture = "/", run = "mkdir -p /etc; echo late:x:5:5::/: > /etc/passwd")
by_script = derivation(name = "by-script", base = [BASE, compiled], capture = "/", inputs = {"setup": local("setup")}, run = "sh /in/setup/run")
targets = {
    "late": image(name = "late", layers = [BASE, compiled, users], user = "late"),
    "script": image(name = "script", layers = [BASE, compiled, by_script], user = "late"),
    "number": image(name = "number", layers = [BASE], user = 4242),
}"#
    );
    project.write("setup/run", "mkdir -p /etc; echo late:x:5:5::/: > /etc/passwd");
    project.realise("late script number");
    assert_eq!(project.rdrv("run number id -u").succeeds().stdout, "4242\n");
}
