//! The workflows of `rdrv ci github`. Their scripts are run as GitHub would run them, each job on an empty store.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::cache::{Cached, MATRIX};
use crate::support::git::{Forge, HOST};
use crate::support::servers::Daemon;
use crate::support::{Project, Run, find_tool, project, require};

const INPUTS: &str = r#"[setting(it, "") for it in ["migraphx_ref", "pytorch_version", "ort_version", "rocm_version", "use_prebuilt"]]"#;

type Context = BTreeMap<String, String>;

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
        for track in ["nightly", "release"] {
            project.write(
                &format!("derivations/tracks/{track}.toml"),
                format!("arches = ['gfx900', 'gfx942']\n{settings}"),
            );
        }
        let (forge, registry) = (Forge::for_project(&project), Daemon::registry(&project, true));
        forge.commit("tools", "echo 1 > file");
        project.rdrv("ci github --track nightly").succeeds();
        let repository = format!("127.0.0.1:{}/stack", registry.port);
        (
            Self {
                cached: Cached::new(project),
                repository,
                jobs: Cell::new(0),
                runs: Cell::new(0),
                _registry: registry,
            },
            forge,
        )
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
        let expand = |text: &Value| {
            let text =
                context.iter().fold(text.as_str().unwrap().to_owned(), |text, (name, value)| {
                    text.replace(&format!("${{{{ {name} }}}}"), value)
                });
            assert!(!text.contains("${{"), "{text}");
            text
        };
        let steps = workflow["jobs"][name]["steps"].as_array().unwrap().iter();
        let applies = |step: &&Value| {
            step["if"]
                .as_str()
                .is_none_or(|it| it == format!("inputs.track == '{}'", context["inputs.track"]))
        };
        let [step] = Vec::from_iter(steps.filter(|it| it["run"].is_string()).filter(applies))[..]
        else {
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
        bash.envs(variables.map(|(name, value)| (name, expand(value))));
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
    fn run(&self, inputs: &[(&str, &str)]) -> (Vec<String>, String) {
        let (build, round) = (self.workflow("rdrv-build"), self.workflow("rdrv-round"));
        let (key, id) =
            (self.cached.read("key"), self.runs.replace(self.runs.get() + 1).to_string());
        let usual = [
            ("secrets.RDRV_SIGNING_KEY", key.trim()),
            ("github.run_id", &id),
            ("github.run_attempt", "1"),
            ("deadline", "5h30m"),
            ("inputs.arch", "all"),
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
                context.insert("matrix.job.steps".into(), job["steps"].as_str().unwrap().into());
                context.insert("matrix.job.target".into(), job["target"].as_str().unwrap().into());
                let failure =
                    if self.job(&round, "build", &context).0.status == Some(0) { "" } else { "!" };
                names.push(format!("{}{failure}", job["name"].as_str().unwrap()));
            }
            names.sort();
            rounds.push(names.join(" "));
        }
        let result = outputs(&build, "result", &context);
        for image in serde_json::from_str::<Vec<String>>(&result["made"]).unwrap() {
            // An image that was built in a round has had its tag since then.
            assert!(rounds.is_empty() || !self.digest(&image["final.".len()..]).is_empty());
            context.insert("matrix.image".into(), image);
            outputs(&build, "publish", &context);
        }
        assert!(!self.cached.has("pasted"));
        (rounds, result["missing"].clone())
    }

    fn digest(&self, tag: &str) -> String {
        let inspect = "skopeo inspect --tls-verify=false --authfile ../home/.docker/config.json --format {{.Digest}}";
        self.cached.script(&format!("{inspect} docker://{}:{tag}", self.repository)).stdout
    }
}

#[test]
fn the_workflows_pass_actionlint_and_interpolate_nothing_into_scripts() {
    require!("actionlint", "shellcheck", "git");
    let project = Project::empty();
    project.script("git init -q; rdrv init; rdrv ci github; rdrv ci github").succeeds();
    project.sh(&format!("'{}' >&2", find_tool("actionlint").unwrap().display()));
    for line in project
        .sh("cat .github/*/*.yml .github/actions/*/*.yml")
        .lines()
        .filter(|it| it.contains("${{"))
    {
        let name = line.trim_start().split_once(": ").map_or("run", |(name, _)| name);
        assert!(name != "run" && !name.contains(' '), "{line}");
    }
    project.rdrv("ci github --rounds 3").exits(2).says(&["rdrv-build.yml` exists", "--force"]);
    project.rdrv("ci github --rounds 3 --force").succeeds();
    assert_eq!(
        project.read(".github/workflows/rdrv-build.yml").matches("rdrv-round.yml").count(),
        3
    );
}

#[test]
fn a_release_gains_an_arch_and_is_built_again_without_its_upstreams() {
    require!("docker-registry", "htpasswd", "skopeo", "git", "pyspdxtools");
    let (runner, forge) = Runner::new(project!(MATRIX), "");
    let release = |arch| runner.run(&[("inputs.track", "release"), ("inputs.arch", arch)]).0;
    assert_eq!(release("gfx900"), ["shared", "own.gfx900", "final.gfx900"]);
    forge.commit("tools", "echo 2 > file");
    assert_eq!(release("all"), ["own.gfx942", "final.gfx942"]);
    let digests = || ["gfx900", "gfx942"].map(|tag| runner.digest(tag));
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
    runner.run(&[
        ("inputs.track", "release"),
        ("inputs.arch", "gfx900"),
        ("inputs.relock", "true"),
    ]);
    assert_ne!(runner.digest("gfx900"), first[0]);
}

#[test]
fn a_nightly_resumes_a_timed_out_job_and_a_failed_arch_blocks_no_other() {
    require!("docker-registry", "htpasswd", "skopeo", "git", "pyspdxtools");
    let settings = "shared = '[ -e /tmp/begun ] || { touch /tmp/begun; sleep 900; }'\nown = '[ $ARCH != gfx900 ]'";
    let (runner, _forge) = Runner::new(project!(MATRIX), settings);
    let (rounds, missing) = runner.run(&[("inputs.track", "nightly"), ("deadline", "20s")]);
    assert_eq!(rounds, ["layer:rootfs shared", "shared", "own.gfx900! own.gfx942", "final.gfx942"]);
    assert_eq!(missing, r#"["final.gfx900"]"#);
    assert!(runner.digest("gfx900").is_empty() && !runner.digest("gfx942").is_empty());
    assert_eq!(
        runner.run(&[("inputs.track", "nightly"), ("inputs.arch", "gfx942")]),
        (Vec::new(), "[]".to_owned())
    );
}
