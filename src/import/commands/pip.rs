//! What a run of pip would download, so that it can be locked.

use pep508_rs::Requirement;
use url::Url;

use super::paths::WorkingFolder;
use super::shell::SUBSTITUTED;
use crate::import::finding::Severity;

/// Options that take a value, and have no bearing on which wheels are needed.
const WITH_VALUE: [&str; 24] = [
    "--cache-dir",
    "--cert",
    "--client-cert",
    "--config-settings",
    "--dest",
    "--exists-action",
    "--global-option",
    "--log",
    "--only-binary",
    "--prefix",
    "--progress-bar",
    "--proxy",
    "--retries",
    "--root",
    "--root-user-action",
    "--target",
    "--timeout",
    "--trusted-host",
    "--upgrade-strategy",
    "--wheel-dir",
    "-C",
    "-d",
    "-t",
    "-w",
];
/// Options that change what pip would fetch in ways that a lock cannot follow.
const UNLOCKABLE: [&str; 7] = [
    "--abi",
    "--group",
    "--implementation",
    "--no-binary",
    "--platform",
    "--python",
    "--python-version",
];

/// The arguments of `pip()` in `derivations/rockbuilder/pip.star`. Paths are within the source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WheelSet {
    pub requirements: Vec<String>,
    pub files: Vec<String>,
    pub constraints: Vec<String>,
    /// A project whose dependencies are needed.
    pub project: Option<String>,
    pub extras: Vec<String>,
    /// A project whose build requirements are needed.
    pub backend: Option<String>,
    pub index: Option<String>,
}

impl WheelSet {
    pub fn is_empty(&self) -> bool {
        let projects = self.project.iter().chain(&self.backend);
        projects.chain(&self.requirements).chain(&self.files).next().is_none()
    }

    /// The files of the source that locking reads.
    pub fn sources(&self) -> impl Iterator<Item = String> {
        let projects = self.project.iter().chain(&self.backend);
        let described = projects.map(|it| format!("{it}/pyproject.toml").replacen("./", "", 1));
        self.files.iter().chain(&self.constraints).cloned().chain(described)
    }
}

#[derive(Default)]
pub struct PipRun {
    pub wanted: Vec<WheelSet>,
    /// Whether pip installs a local project or wheel.
    pub installs_own: bool,
    pub problems: Vec<(Severity, String)>,
}

impl PipRun {
    pub fn of_pip(arguments: &[String], cwd: &WorkingFolder, index: Option<&str>) -> Self {
        let mut run = Self::default();
        let mut wanted = WheelSet { index: index.map(str::to_owned), ..WheelSet::default() };
        let has = |option: &str| arguments.iter().any(|it| it == option);
        let (mut action, mut operands) = (None, Vec::new());
        let mut words = arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (option, attached) = split_option(word);
            let mut value = || attached.or_else(|| words.next()).unwrap_or_default();
            match option {
                "-r" | "--requirement" => wanted.files.extend(run.file(value(), cwd)),
                "-c" | "--constraint" => wanted.constraints.extend(run.file(value(), cwd)),
                "-i" | "--index-url" => wanted.index = Some(value().to_owned()),
                "-e" | "--editable" => {
                    operands.push(value());
                    run.refuse("an editable install points into the source, which ends with the build; take out `-e`");
                }
                "--extra-index-url" => {
                    value();
                    run.refuse("`--extra-index-url` is not searched; name its packages in `pip(..., indexes = {...})`");
                }
                "-f" | "--find-links" => {
                    if value().contains("://") {
                        run.refuse("`--find-links` needs the network; give an index with `pip(..., index = ...)`");
                    }
                }
                _ if UNLOCKABLE.contains(&option) => {
                    value();
                    run.refuse(format!("`{option}` plays no part in locking"));
                }
                _ if WITH_VALUE.contains(&option) => _ = value(),
                "--user" => {
                    run.refuse("`--user` installs into a home folder that ends with the build")
                }
                "--pre" => {
                    let message = "`--pre` locks a pre-release only where the requirement names one, or nothing else fits";
                    run.problems.push((Severity::Note, message.to_owned()));
                }
                _ if word.starts_with('-') => {}
                _ if action.is_none() => action = Some(word),
                _ => operands.push(word),
            }
        }
        if !matches!(action, Some("install" | "wheel" | "download")) {
            return Self::default();
        }
        if wanted
            .index
            .as_ref()
            .and_then(|it| Url::parse(it).ok())
            .is_some_and(|it| !it.username().is_empty())
        {
            wanted.index = None;
            run.refuse("the index's address holds credentials, and is not used; take them out of the recipe");
        }

        let mut projects = Vec::new();
        for operand in operands {
            let (path, extras) = operand.split_once('[').unwrap_or((operand, ""));
            let is_path = path.starts_with('.') || path.contains('/') || path.ends_with(".whl");
            if operand.contains("://") {
                run.refuse("a requirement with an address is in no index; add it as an application of its own");
            } else if is_path || is_editable(arguments, operand) {
                run.installs_own |= action == Some("install");
                let is_wheel = path.ends_with(".whl") || path.ends_with('*');
                let folder = match is_wheel {
                    true => cwd.project_of_wheels(path.rsplit_once('/').map_or(".", |it| it.0)),
                    false => cwd.in_source(path),
                };
                if folder.is_none() {
                    let message = format!(
                        "`{path}` is not in the source, so what it requires is not locked; add that to `wheels`"
                    );
                    run.problems.push((Severity::Note, message));
                }
                let extras = extras.trim_end_matches(']').split(',').map(str::trim);
                projects.push(WheelSet {
                    project: folder.clone().filter(|_| !has("--no-deps")),
                    extras: extras.filter(|it| !it.is_empty()).map(str::to_owned).collect(),
                    backend: folder.filter(|_| !is_wheel && !has("--no-build-isolation")),
                    index: wanted.index.clone(),
                    ..WheelSet::default()
                });
            } else if is_requirement(operand) {
                wanted.requirements.push(operand.to_owned());
            } else {
                run.refuse(format!("`{operand}` is no requirement that can be locked; list what it stands for in `wheels`"));
            }
        }
        if !has("--no-index") {
            run.wanted = std::iter::once(wanted).chain(projects).collect();
        }
        run
    }

    /// `python -m build`, which installs the project's build requirements in an isolated environment by default.
    pub fn of_build(arguments: &[String], cwd: &WorkingFolder, index: Option<&str>) -> Self {
        let takes_value =
            |it: &str| ["-o", "--outdir", "-C", "--config-setting", "--installer"].contains(&it);
        let before = std::iter::once("").chain(arguments.iter().map(String::as_str));
        let mut operands = arguments
            .iter()
            .zip(before)
            .filter(|(it, before)| !it.starts_with('-') && !takes_value(before));
        let is_short_no = |it: &str| {
            !it.starts_with("--")
                && it.starts_with('-')
                && it.contains('n')
                && !it.starts_with("-C")
        };
        let is_isolated = !arguments.iter().any(|it| it == "--no-isolation" || is_short_no(it));
        let backend = cwd.in_source(operands.next().map_or(".", |it| it.0)).filter(|_| is_isolated);
        let wanted = WheelSet { backend, index: index.map(str::to_owned), ..WheelSet::default() };
        Self { wanted: vec![wanted], ..Self::default() }
    }

    fn refuse(&mut self, message: impl ToString) {
        self.problems.push((Severity::NotHermetic, message.to_string()));
    }

    fn file(&mut self, path: &str, cwd: &WorkingFolder) -> Option<String> {
        let found = cwd.in_source(path).filter(|_| !path.contains("://"));
        if found.is_none() {
            self.refuse("this file of requirements is not in the source, and cannot be locked; list them in `wheels`");
        }
        found
    }
}

/// pip takes what follows `-e` for a path, however it looks.
fn is_editable(arguments: &[String], operand: &str) -> bool {
    arguments
        .windows(2)
        .any(|it| ["-e", "--editable"].contains(&it[0].as_str()) && it[1] == operand)
}

/// `--name=value` and `-xvalue`.
fn split_option(word: &str) -> (&str, Option<&str>) {
    match word.split_once('=') {
        Some((option, value)) if word.starts_with("--") => (option, Some(value)),
        _ if word.starts_with('-') && !word.starts_with("--") && word.len() > 2 => {
            word.split_at_checked(2).map_or((word, None), |(option, value)| (option, Some(value)))
        }
        _ => (word, None),
    }
}

fn is_requirement(text: &str) -> bool {
    // The recipe gives these their values.
    let text = text.replace("${RCB_APP_VERSION}", "1").replace("${RCB_AMDGPU_TARGETS}", "gfx");
    !text.contains(SUBSTITUTED) && text.parse::<Requirement<Url>>().is_ok()
}
