//! The workflows of `rdrv ci github`. Their scripts are run as GitHub would run them, each job on an empty store.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::cache::{Cached, MATRIX};
use crate::support::git::{Forge, HOST};
use crate::support::servers::Daemon;
use crate::support::{Project, Run, find_tool, project, require};

const INPUTS: &str = r#"[setting(it, "") for it in ["migraphx_ref", "pytorch_version", "ort_version", "rocm_version", "use_prebuilt"]]"#;

const ARCH: &str = "inputs.arch || 'all'";

type Context = BTreeMap<String, String>;

/// Replaces each of GitHub's expressions with the value that `context` gives it.
fn expand(text: &Value, context: &Context) -> String {
    let text = context.iter().fold(text.as_str().unwrap().to_owned(), |text, (name, value)| {
        let json = Value::from(value.as_str()).to_string();
        text.replace(&format!("${{{{ {name} }}}}"), value)
            .replace(&format!("${{{{ toJSON({name}) }}}}"), &json)
    });
    assert!(!text.contains("${{"), "{text}");
    text
}

/// actionlint passes the project's workflows, and no script has an expression pasted into it.
fn lint(project: &Project) {
    project.sh(&format!("git init -q; '{}' >&2", find_tool("actionlint").unwrap().display()));
    let texts = project.sh("cat .github/*/*.yml .github/actions/*/*.yml");
    for line in texts.lines().filter(|it| it.contains("${{")) {
        let name = line.trim_start().split_once(": ").map_or("run", |(name, _)| name);
        assert!(name != "run" && !name.contains(' '), "{line}");
    }
    assert!(!texts.contains("tmate"));
}

struct Runner {
    /// First, so that it stops before its folder is removed.
    _registry: Daemon,
    cached: Cached,
    repository: String,
    jobs: Cell<usize>,
    runs: Cell<usize>,
}

impl Runner {
    fn new(project: Project, settings: &str) -> (Self, Forge) {
        project.edit_recipe("SOURCE = {}\n", "");
        project
            .edit_recipe("**SOURCE)", &format!("src = git('{HOST}tools', 'main'))\n    {INPUTS}"));
        project.edit_recipe("echo tools >", "cat file >");
        for track in ["nightly", "release", "debian"] {
            project.write(
                &format!("derivations/tracks/{track}.toml"),
                format!("arches = ['gfx900', 'gfx942']\n{settings}"),
            );
        }
        let forge = Forge::for_project(&project);
        forge.commit("tools", "echo 1 > file");
        project.rdrv("ci github").succeeds();
        (Self::of(project), forge)
    }

    fn of(project: Project) -> Self {
        let registry = Daemon::registry(&project, true);
        Self {
            repository: format!("127.0.0.1:{}/stack", registry.port),
            cached: Cached::new(project),
            jobs: Cell::new(0),
            runs: Cell::new(0),
            _registry: registry,
        }
    }

    fn workflow(&self, name: &str) -> Value {
        let python = find_tool("pyspdxtools").unwrap().with_file_name("python3");
        let to_json = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
        serde_json::from_str(
            &self.cached.sh(&format!(
                "'{}' -c '{to_json}' < .github/workflows/{name}.yml",
                python.display()
            )),
        )
        .unwrap()
    }

    /// Runs the job's scripts in a fresh checkout, and returns their outputs.
    fn job(&self, workflow: &Value, name: &str, context: &Context) -> (Run, Context) {
        let steps = workflow["jobs"][name]["steps"].as_array().unwrap().iter();
        let [step] = Vec::from_iter(steps.filter(|it| it["run"].is_string()))[..] else {
            panic!("{name}")
        };
        self.cached.sh("rm -f derivations/tracks/*.lock; : > ../outputs");
        let script = format!(
            "rdrv() {{ '{}' \"$@\"; }}\n{}",
            self.cached.binary().display(),
            step["run"].as_str().unwrap()
        );
        let script = script.replace("5h30m", &context["deadline"]);
        let mut bash = self.cached.program("bash".as_ref(), &["-e", "-c", &script]);
        let variables = [&workflow["env"], &step["env"]]
            .into_iter()
            .flat_map(|it| it.as_object().into_iter().flatten());
        bash.envs(variables.map(|(name, value)| (name, expand(value, context))));
        bash.env("RDRV_STORE", format!("../store-{}", self.jobs.replace(self.jobs.get() + 1)))
            .env("GITHUB_OUTPUT", "../outputs");
        bash.env("CACHE", format!("oci://{}/cache", self.repository))
            .env("IMAGES", &self.repository)
            .env("GITHUB_RUN_ID", &context["github.run_id"]);
        let run = self.cached.finish(self.cached.start(bash));
        let outputs = self.cached.read("../outputs");
        (
            run,
            outputs
                .lines()
                .map(|it| it.split_once('=').unwrap())
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    /// Returns the names of each round's jobs, and the targets that are missing at the end.
    /// A job that has failed has a `!` after its name.
    fn run(&self, caller: &str, inputs: &[(&str, &str)]) -> (Vec<String>, String) {
        let (build, round) = (self.workflow("rdrv-build"), self.workflow("rdrv-round"));
        let (key, id) =
            (self.cached.read("key"), self.runs.replace(self.runs.get() + 1).to_string());
        let usual = [
            ("secrets.RDRV_SIGNING_KEY", key.trim()),
            ("github.run_id", &id),
            ("github.run_attempt", "1"),
            ("deadline", "5h30m"),
            (ARCH, "all"),
            ("inputs.update == true", "false"),
            ("github.event_name == 'schedule' || inputs.update", "true"),
            ("inputs.relock", "false"),
        ];
        let release = [
            ("inputs.rocm_version", "10.0.0"),
            ("inputs.migraphx_ref", "$(touch pasted) 'x"),
            ("inputs.pytorch_version", ""),
            ("inputs.ort_version", "v1"),
            ("inputs.use_prebuilt", "true"),
        ];
        let mut context: Context = usual
            .iter()
            .chain(&release)
            .chain(inputs)
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        let given = &self.workflow(caller)["jobs"]["build"]["with"];
        let given = given.as_object().unwrap().iter();
        let given = Vec::from_iter(
            given.map(|(name, it)| (format!("inputs.{name}"), expand(it, &context))),
        );
        context.extend([("inputs.release".to_owned(), String::new())].into_iter().chain(given));
        let outputs = |workflow: &Value, name: &str, context: &Context| {
            let (run, outputs) = self.job(workflow, name, context);
            run.succeeds();
            outputs
        };
        let graph = outputs(&build, "lock", &context).remove("graph").unwrap();
        context.extend(
            ["inputs.graph", "needs.lock.outputs.graph"]
                .map(|name| (name.to_owned(), graph.clone())),
        );

        let mut rounds = Vec::new();
        for _ in build["jobs"].as_object().unwrap().keys().filter(|it| it.starts_with("round-")) {
            let jobs: Vec<Value> =
                serde_json::from_str(&outputs(&round, "plan", &context)["jobs"]).unwrap();
            if jobs.is_empty() {
                break;
            }
            let mut names = Vec::new();
            for job in jobs {
                for field in ["steps", "target", "path"] {
                    context
                        .insert(format!("matrix.job.{field}"), job[field].as_str().unwrap().into());
                }
                let failure =
                    if self.job(&round, "build", &context).0.status == Some(0) { "" } else { "!" };
                names.push(format!("{}{failure}", job["name"].as_str().unwrap()));
            }
            names.sort();
            rounds.push(names.join(" "));
        }
        let result = outputs(&build, "result", &context);
        context.insert("needs.result.outputs.images".into(), result["images"].clone());
        for target in serde_json::from_str::<Vec<String>>(&result["made"]).unwrap() {
            context.insert("matrix.target".into(), target.clone());
            let tag = target.strip_prefix("final.").map(|arch| format!(":{arch}"));
            let had_tag = tag.is_none_or(|tag| !self.digest(&tag).is_empty());
            match self.job(&build, "publish", &context).0.status {
                // An image that was built in a round has had its tag since then.
                Some(0) => assert!(rounds.is_empty() || had_tag),
                _ => rounds.push(format!("publish {target}!")),
            }
        }
        assert!(!self.cached.has("pasted"));
        (rounds, result["missing"].clone())
    }

    /// `suffix` follows the repository's name.
    fn digest(&self, suffix: &str) -> String {
        let inspect = "skopeo inspect --tls-verify=false --authfile ../home/.docker/config.json --format {{.Digest}}";
        self.cached.script(&format!("{inspect} docker://{}{suffix}", self.repository)).stdout
    }
}

#[test]
fn the_workflows_pass_actionlint_and_interpolate_nothing_into_scripts() {
    require!("actionlint", "shellcheck", "git");
    let project = Project::empty();
    project
        .script("rdrv init; rdrv ci github; rdrv ci github; rdrv ci github --track debian")
        .succeeds();
    assert_eq!(
        project.listing(".github/workflows"),
        ["build-debian.yml", "nightly.yml", "rdrv-build.yml", "rdrv-round.yml", "release.yml"]
    );
    lint(&project);
    project.rdrv("ci github --track debain").exits(2).says(&["did you mean `debian`"]);
    project.rdrv("ci github fianl").exits(2).says(&["did you mean `final`"]);
    project.rdrv("ci github final.local").exits(2).says(&["a runner lacks"]);
    project.rdrv("ci github --rounds 3").exits(2).says(&["rdrv-build.yml` exists", "--force"]);
    project.rdrv("ci github --rounds 3 --force").succeeds();
    assert_eq!(
        project.read(".github/workflows/rdrv-build.yml").matches("rdrv-round.yml").count(),
        3
    );
}

#[test]
fn a_project_that_depends_on_the_shipped_recipes_gets_its_default_tracks_workflow() {
    require!("actionlint", "shellcheck", "git");
    let project = Project::empty();
    project.script("rdrv new .; rdrv ci github").succeeds().says(&["build-debian.yml"]);
    lint(&project);
}

#[test]
fn a_release_gains_an_arch_and_is_built_again_without_its_upstreams() {
    require!("docker-registry", "htpasswd", "skopeo", "git", "jq", "pyspdxtools");
    let (runner, forge) = Runner::new(project!(MATRIX), "");
    let release = |arch| runner.run("release", &[(ARCH, arch)]).0;
    assert_eq!(release("gfx900"), ["shared", "own.gfx900", "final.gfx900"]);
    forge.commit("tools", "echo 2 > file");
    assert_eq!(release("all"), ["own.gfx942", "final.gfx942"]);
    let digests = || [":gfx900", ":gfx942"].map(|tag| runner.digest(tag));
    let first = digests();
    assert!(first.iter().all(|it| it.starts_with("sha256:")));

    runner.cached.sh("mv ../forge/tools.git ../gone");
    runner
        .cached
        .rdrv(&format!("gc --cache oci://{}/cache --max-size 1K", runner.repository))
        .succeeds();
    assert_eq!(
        release("all"),
        ["layer:rootfs shared", "own.gfx900 own.gfx942", "final.gfx900 final.gfx942"]
    );
    assert_eq!(digests(), first);

    runner.cached.sh("mv ../gone ../forge/tools.git");
    runner.run("release", &[(ARCH, "gfx900"), ("inputs.relock", "true")]);
    assert_ne!(runner.digest(":gfx900"), first[0]);
}

#[test]
fn a_nightly_resumes_a_timed_out_job_and_a_failed_arch_blocks_no_other() {
    require!("docker-registry", "htpasswd", "skopeo", "git", "jq", "pyspdxtools");
    let settings = "shared = '[ -e /tmp/begun ] || { touch /tmp/begun; sleep 900; }'\nown = '[ $ARCH != gfx900 ]'";
    let (runner, _forge) = Runner::new(project!(MATRIX), settings);
    let (rounds, missing) = runner.run("nightly", &[("deadline", "20s")]);
    assert_eq!(rounds, ["layer:rootfs shared", "shared", "own.gfx900! own.gfx942", "final.gfx942"]);
    assert_eq!(missing, r#"["final.gfx900"]"#);
    assert!(runner.digest(":gfx900").is_empty() && !runner.digest(":gfx942").is_empty());
    assert_eq!(runner.run("nightly", &[(ARCH, "gfx942")]), (Vec::new(), "[]".to_owned()));
}

#[test]
fn any_track_gets_a_workflow_that_builds_on_that_track() {
    require!("docker-registry", "htpasswd", "skopeo", "git", "jq", "pyspdxtools");
    let (runner, _forge) = Runner::new(project!(MATRIX), "own = 'exit 1'");
    runner.cached.edit("derivations/tracks/debian.toml", "exit 1", "true");
    runner.cached.rdrv("ci github --track debian").succeeds();
    assert_eq!(
        runner.run("build-debian", &[(ARCH, "gfx942")]).0,
        ["shared", "own.gfx942", "final.gfx942"]
    );
}

const OWN_TARGETS: &str = r#"
tool = derivation(name = "tool", base = BASE, flags = {"TEXT": setting("text", "")}, run = 'printf %s "$TEXT" > /out/text')
targets = {"tool": tool, "App": image(name = "app", layers = [BASE, tool])}
"#;

#[test]
fn a_projects_own_targets_are_built_with_its_settings_and_only_images_are_pushed() {
    require!(
        "docker-registry",
        "htpasswd",
        "skopeo",
        "git",
        "jq",
        "pyspdxtools",
        "actionlint",
        "shellcheck"
    );
    let runner = Runner::of(project!(OWN_TARGETS));
    let text = "${{ secrets.A }} $(touch pasted) '\"\\ # @TRACK@\né: 😀";
    runner.cached.rdrv_with(&["ci", "github", "--set", &format!("text={text}")]).succeeds();
    lint(&runner.cached);
    let (rounds, missing) = runner.run("build-default", &[]);
    assert!(!rounds.concat().contains('!') && missing == "[]", "{rounds:?} {missing}");
    assert!(runner.digest("/app:latest").starts_with("sha256:"));

    let from = format!(
        "tool --from default-0 --cache oci://{}/cache --trust {}",
        runner.repository, runner.cached.public_key
    );
    runner.cached.realise(&from).built(&[]);
    assert_eq!(runner.cached.read("result/tool/text"), text);
}

const CHECKED_TARGETS: &str = r#"
def tested(name, tree):
    return checked(tree, [derivation(name = name + "-test", base = BASE, src = local("test"), run = "sh run " + name)])

def app(name):
    return tested(name, image(name = name, layers = [BASE]))

targets = {"good": app("good"), "bad": app("bad"), "tool": tested("tool", select(BASE, ["bin/sh"]))}
"#;

#[test]
fn a_failed_check_fails_the_run_and_holds_back_only_its_own_image() {
    require!("docker-registry", "htpasswd", "skopeo", "git", "jq", "pyspdxtools");
    let runner = Runner::of(project!(CHECKED_TARGETS));
    runner.cached.write("test/run", "[ $1 = good ]");
    runner.cached.rdrv("ci github").succeeds();
    let (rounds, _) = runner.run("build-default", &[]);
    let failed = Vec::from_iter(rounds.iter().filter(|it| it.starts_with("publish")));
    assert_eq!(failed, ["publish bad!", "publish tool!"]);
    assert!(!runner.digest("/good:latest").is_empty() && runner.digest("/bad:latest").is_empty());
}
