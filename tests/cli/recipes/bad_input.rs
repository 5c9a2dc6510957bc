//! Mistakes get exit status 2, a place and a hint; ordinary files work however they were saved.

use crate::support::files::{ENCODINGS, as_saved_on_windows};
use crate::support::http::Server;
use crate::support::{Project, project};

const RECIPE: &str = r#"def hello(arch):
    return select(local("files"), into = setting("prefix", "opt"))

targets = {"hello": hello, "files": local("files")}
"#;

fn sample() -> Project {
    let project = Project::new(RECIPE);
    project.write("files/a", "");
    project
}

#[track_caller]
fn refused(project: &Project, line: &str) -> String {
    let run = project.rdrv(line).exits(2).says(&["error: ", "hint: "]);
    assert!(run.stdout.is_empty() && !project.has("result"));
    run.stderr
}

#[test]
fn mistakes_on_the_command_line() {
    let mut project = sample();
    let lines = [
        "helo.gfx900",
        "hello",
        "files.gfx900",
        "hello.gfx1210",
        "hello.GFX90A",
        "hello.1201",
        "hello.rx9070xt",
        "hello.gfx90a:xnack+",
        "hello.gfx900+",
        "hello.local",
        "hello.all --set arches=",
        "hello.gfx1021 --set arches=gfx1201",
        "hello.gfx900 --set prefx=usr",
        "hello.gfx900 --track nightly",
    ];
    project.set_env("RDRV_KFD_TOPOLOGY", "none");
    let all = lines.map(|line| {
        format!("$ rdrv realise {line}\n{}", refused(&project, &format!("realise {line}")))
    });
    insta::assert_snapshot!(all.join("\n"));
}

#[test]
fn mistakes_in_a_recipe() {
    let project = sample();
    project.write("derivations/lib/a.star", "load(\"../main.star\", \"targets\")\n");
    project.write(
        "derivations/helpers.star",
        "def check(arch):\n    fail(\"no kernels for\", arch)\n",
    );
    let mut all = String::new();
    for recipe in [
        "def hello(arch)\n    pass",
        "targets = {\"hello\": helo}",
        "x = 1",
        "def hello(arch):\n    local(\"files\")\ntargets = {\"hello\": hello}",
        "targets = {\"hello\": lambda a, b: None}",
        "derivation(name = \"a\", base = local(\"files\"))",
        "derivation(name = \"a\", base = \"files\", run = \"\")",
        "derivation(name = \"a/b\", base = local(\"files\"), run = \"\")",
        "derivation(name = \"a\", base = [], run = \"\")",
        "derivation(name = \"a\", base = local(\"files\"), run = \"\", flags = {\"JOBS\": \"1\"})",
        "derivation(name = \"a\", base = local(\"files\"), run = \"\", patches = [\"gone.patch\"])",
        "local(\"file\")",
        "local(\"../elsewhere\")",
        "url(\"ftp://example.org/a\")",
        "url(\"https://example.org/a\", sha256 = \"abc\")",
        "setting(\"version\")",
        "load(\"lib/a.star\", \"a\")",
        "load(\"helpers.star\", \"check\")\ndef hello(arch):\n    check(arch)\ntargets = {\"hello\": hello}",
        "<<<<<<< HEAD\nx = 1\n=======\nx = 2\n>>>>>>> other",
    ] {
        project.write("derivations/main.star", recipe);
        all += &(refused(&project, "realise hello.gfx900") + "\n");
    }
    insta::assert_snapshot!(all);
}

#[test]
fn infinite_recursion_is_stopped() {
    let project = Project::new("def hello():\n    return hello()\ntargets = {\"hello\": hello}");
    assert!(refused(&project, "realise hello").contains("main.star:2"));
}

#[test]
fn a_link_cannot_lead_local_out_of_the_project() {
    let project = Project::new("targets = {\"it\": local(\"link/secret\")}");
    project.sh("echo secret > ../secret; ln -s .. link");
    assert!(refused(&project, "realise it").contains("outside the project"));
}

#[test]
fn mistakes_in_tracks_and_locks() {
    let mut all = String::new();
    let pin =
        format!("[[url]]\nurl = \"https://example.org/a\"\nsha256 = \"{}\"\n", "ab".repeat(32));
    for (file, text) in [
        ("tracks/default.toml", "prefix = usr\n".to_owned()),
        ("tracks/default.toml", "# Ours.\nprefx = \"usr\"\n".to_owned()),
        ("tracks/default.toml", "arches = [\"gfx906\", \"gfx1201\"]\n".to_owned()),
        ("tracks/default.toml", "prefix = 7.10\n".to_owned()),
        ("tracks/default.toml", "arches = [\"navi48\"]\n".to_owned()),
        (
            "tracks/default.lock",
            format!("format = 1\n\n<<<<<<< HEAD\n{pin}=======\n>>>>>>> theirs\n"),
        ),
        ("tracks/default.lock", format!("format = 1\n\n{}", &pin[..pin.len() - 20])),
        ("tracks/default.lock", format!("format = 1\n\n{pin}{}", pin.replace("ab", "cd"))),
        ("tracks/default.lock", "format = 2\nnew = true\n".to_owned()),
        ("../rdrv.toml", "trak = \"default\"\n".to_owned()),
    ] {
        let (project, path) = (sample(), format!("derivations/{file}"));
        project.write(&path, &text);
        all += &(refused(&project, "realise hello.gfx900") + "\n");
        assert_eq!(project.read(&path), text);
    }
    insta::assert_snapshot!(all);
}

#[test]
fn json_is_printed_for_bad_input_too() {
    let json = sample().rdrv("realise nothing --json").exits(2).json();
    assert_eq!(
        json,
        serde_json::json!({"targets": [], "steps": [], "error": "unknown target `nothing`"})
    );
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    let server = Server::serving("data");
    let project = project!(&format!(
        "load(\"more.star\", \"SCRIPT\")\ntargets = {{\"it\": derivation(name = \"it\", base = BASE, src = url(\"{}\"), run = SCRIPT + setting(\"last\"))}}\n",
        server.url("file")
    ));
    project.write(
        "derivations/more.star",
        "SCRIPT = \"\"\"\necho é > /out/a\ncp file \\\\\n  /out\n\"\"\"\n",
    );
    project.write("derivations/tracks/one.toml", "last = '''\ntouch /out/b\n'''\n");
    project.write("rdrv.toml", "track = \"one\"\n");
    project.realise("it").built(&["it"]);

    let files = [
        "derivations/main.star",
        "derivations/more.star",
        "derivations/tracks/one.toml",
        "derivations/tracks/one.lock",
        "rdrv.toml",
    ];
    let texts = files.map(|file| as_saved_on_windows(&project.read(file)));
    for encode in ENCODINGS {
        files.iter().zip(&texts).for_each(|(file, text)| project.write(file, encode(text)));
        assert_eq!(project.realise("it --locked").steps("present").len(), 3);
    }
}

#[test]
fn an_unsupported_target_suggests_another_track() {
    let project = Project::empty();
    project
        .rdrv("realise superbench.gfx942+gfx950")
        .exits(2)
        .says(&["`--track release` serves gfx950"]);
    project.rdrv("realise jax.gfx942").exits(2).says(&["another `--track` may have it"]);
}
