//! What a user sees in a real terminal.

use std::path::Path;

use crate::support::sleeper::{marker, release};
use crate::support::{Project, project, require, wait_until};

/// A tmux of its own, running a shell in the project.
struct Screen<'a>(&'a Project);

impl<'a> Screen<'a> {
    fn open(project: &'a Project) -> Self {
        project.sh(&format!("mkdir ../bin; ln -s '{}' ../bin/rdrv", project.binary().display()));
        let screen = Self(project);
        screen.tmux(&[
            "new-session",
            "-d",
            "-x",
            "91",
            "-y",
            "40",
            "PATH=../bin:$PATH PS1='host> ' sh -i",
        ]);
        screen.shows("host>");
        screen
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let arguments = [&["-S", "../tmux", "-f", "/dev/null"], arguments].concat();
        String::from_utf8_lossy(
            &self.0.program(Path::new("tmux"), &arguments).output().unwrap().stdout,
        )
        .into_owned()
    }

    fn type_line(&self, line: &str) {
        self.tmux(&["send-keys", line, "Enter"]);
    }

    #[track_caller]
    fn shows(&self, text: &str) -> String {
        wait_until(&format!("the screen shows `{text}`"), || {
            self.tmux(&["capture-pane", "-p"]).contains(text)
        });
        self.tmux(&["capture-pane", "-p"])
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.tmux(&["capture-pane", "-p"]));
        }
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn a_running_step_has_one_line_with_its_age_and_last_output() {
    require!("tmux");
    let marker = marker();
    let project = project!(&format!(
        r#"targets = {{"it": derivation(name = "it", base = BASE, run = "echo early; printf '\\033[2Jlatest\\n'; sleep {marker} || true")}}"#
    ));
    let screen = Screen::open(&project);
    screen.type_line("rdrv realise it");
    let running = screen.shows("Building it 2s latest");
    assert!(running.contains("host> rdrv") && !running.contains("early"), "{running}");
    release(&marker);
    assert!(!screen.shows("it: result/it").contains("Building"));
}

#[test]
fn without_a_terminal_progress_is_plain_lines() {
    let project = project!(
        r#"targets = {"it": derivation(name = "it", base = BASE, run = "printf '\\033[31mred\\n'")}"#
    );
    let run = project.rdrv("realise it --verbose").succeeds();
    insta::with_settings!({filters => vec![("[0-9.]+m?s", "[time]"), ("(?m)^ +", "")]}, {
        insta::assert_snapshot!(run.stderr, @r"
        Fetching local:rootfs
        Fetched local:rootfs in [time]
        Building it
        it> red
        Built it in [time]
        Finished in [time]: 1 built, 1 fetched
        ");
    });
    assert_eq!(project.rdrv("realise it --quiet").succeeds().stderr, "");
}

#[test]
fn run_has_a_terminal_with_a_size_and_job_control() {
    require!("tmux");
    let project = project!(
        r#"targets = {"it": image(name = "it", layers = [BASE], env = {"PS1": "inside> "})}"#
    );
    let screen = Screen::open(&project);
    screen.type_line("rdrv run it");
    screen.shows("inside>");
    screen.type_line("tty; stty size; sh -c 'echo sleep$((1))ng; exec sleep 600'");
    screen.shows("/dev/pts/0\n40 91\nsleep1ng");
    screen.tmux(&["send-keys", "C-z"]);
    screen.shows("Stopped");
    screen.type_line("kill -9 %1; sh -c 'echo sleep$((2))ng; exec sleep 600'");
    screen.shows("sleep2ng");
    screen.tmux(&["send-keys", "C-c"]);
    screen.shows("^C\n");
    screen.type_line("exit 9");
    screen.shows("exit 9\nhost>");
    screen.type_line("echo status $?");
    screen.shows("host> echo status $?\nstatus 9");
}
