//! The keys of `[app_info]`, as RockBuilder reads them on Linux.

use std::collections::BTreeSet;

use crate::import::commands::{Requirements, Translator, Variables, is_name};
use crate::import::error::ImportError;
use crate::import::finding::{Findings, Severity};
use crate::import::ini::{Entry, Ini, Line, Section};
use crate::model::{Location, nearest};
use crate::source::git;

pub const SECTION: &str = "app_info";
/// The application by which RockBuilder builds its own SDK.
const SDK: &str = "therock";

/// The shipped recipes give `<name>_version` a meaning of their own.
const SHIPPED_VERSIONS: [&str; 10] = [
    "doca",
    "docker",
    "jax",
    "llama_cpp",
    "openmpi",
    "ort",
    "pytorch",
    "rocm",
    "sdk",
    "superbench",
];

/// In the order in which they run. Each has the key `CMD_` and its name.
const PHASES: [&str; 9] = [
    "init",
    "hipify",
    "pre_config",
    "cmake_config",
    "config",
    "post_config",
    "build",
    "install",
    "post_install",
];

pub struct App {
    /// Names its recipe, its step and its setting.
    pub stem: String,
    pub file_name: String,
    /// Names its folders under `changes/`.
    pub name: String,
    pub repository: Option<String>,
    pub version: Option<String>,
    pub patch_dir: Option<String>,
    pub uses_sdk: bool,
    pub env: Vec<String>,
    pub folder: Option<String>,
    pub hipify: Option<String>,
    pub phases: Vec<(&'static str, String)>,
    pub needs: Requirements,
    pub location: Location,
}

impl App {
    /// The setting that overrides the version. It is named like RockBuilder's `--<file>-version`.
    pub fn version_setting(&self) -> Option<String> {
        let name = self.stem.replace(['-', '.'], "_");
        let infix = if SHIPPED_VERSIONS.contains(&name.as_str()) { "_app" } else { "" };
        (self.repository.is_some() || self.version.is_some())
            .then(|| format!("{name}{infix}_version"))
    }

    /// `None` if the application is disabled.
    pub fn read(ini: &Ini, findings: &mut Findings) -> Result<Option<Self>, ImportError> {
        let section = ini.section(SECTION).ok_or_else(|| missing_section(ini))?;
        let mut keys = Keys { section: &section, asked: BTreeSet::new(), findings };

        if let Some(entry) = keys.for_linux("PROP_DISABLE")
            && keys.boolean(entry)?
        {
            let message = format!("`{}` is disabled on Linux, and is left out", ini.stem());
            keys.findings.add(Severity::Note, &entry.location, message);
            return Ok(None);
        }

        let stem = ini.stem();
        let name = keys.word("APP_NAME")?.map_or(Ok(stem.clone()), folder_name)?;
        let repository = keys.word("REPO_URL")?;
        let version = keys.word("APP_VERSION")?.map(|it| it.text);
        let patch_dir = keys.word("PATCH_DIR")?.map(|it| it.text);
        if let Some(line) = repository.as_ref().filter(|_| version.is_none()) {
            let message = "there is no `APP_VERSION`, so the default branch is built";
            keys.findings.add(Severity::Note, &line.location, message);
        }
        let repository = repository.map(address).transpose()?;
        let uses_sdk =
            keys.entry("PROP_IS_ROCM_SDK_USED").map_or(Ok(true), |it| keys.boolean(it))?;

        let mut variables = Variables::of_rockbuilder(&stem, uses_sdk);
        let env = keys.env(&mut variables)?;
        let folder = keys.entry("CMD_EXEC_DIR").map(|it| keys.lines(it)).unwrap_or_default();
        let folder = folder.into_iter().find(|it| !it.text.is_empty());
        let mut translator = Translator::new(&variables, folder.as_ref(), keys.findings);
        let (mut hipify, mut phases) = (None, Vec::new());
        for phase in PHASES {
            let Some(entry) = keys.for_linux(&format!("CMD_{}", phase.to_uppercase())) else {
                continue;
            };
            let lines = keys.lines(entry);
            match phase {
                _ if lines.is_empty() => {}
                "hipify" if repository.is_none() => {
                    let message = "RockBuilder hipifies only what has a `REPO_URL`";
                    keys.findings.add(Severity::Ineffective, &entry.location, message);
                }
                "hipify" => hipify = Some(translator.plain(&lines, keys.findings)),
                "cmake_config" => phases.push((phase, translator.arguments(&lines, keys.findings))),
                _ => phases.push((phase, translator.with_callbacks(&lines, keys.findings))),
            }
        }
        let mut needs = translator.needs;
        if let Some(entry) = keys.entry("PROP_FETCH_REPO_TAGS")
            && keys.boolean(entry)?
        {
            needs.git = true;
            let message =
                "the build gets one commit, tagged if the version is a release's, and no history";
            keys.findings.add(Severity::Note, &entry.location, message);
        }
        if let Some(entry) = keys.for_linux("CMD_CLEAN") {
            let message = format!("`{}` is left out: every build starts clean", entry.key);
            keys.findings.add(Severity::Note, &entry.location, message);
        }
        if name == SDK {
            if let Some(entry) = keys.entry("ROCM_SDK_INSTALL_DIR_BASENAME") {
                let message = format!("`{}` is left out: the SDK is in /opt/rocm", entry.key);
                keys.findings.add(Severity::Note, &entry.location, message);
            }
            let message = "RockBuilder's scripts for TheRock download its sources; build the SDK with `--set sdk=therock`";
            keys.findings.add(Severity::NotHermetic, &section.location, message);
        }
        let installs = |it: &(&str, _)| ["cmake_config", "install", "post_install"].contains(&it.0);
        if repository.is_some() && !needs.installs_python && !phases.iter().any(installs) {
            let message =
                "there is no `CMD_INSTALL`, and what stays in the source ends with the build";
            keys.findings.add(Severity::Note, &section.location, message);
        }
        keys.report_unread(ini);
        Ok(Some(Self {
            stem,
            file_name: ini.file_name(),
            name,
            repository,
            version,
            patch_dir,
            uses_sdk,
            env,
            folder: folder.map(|it| it.text),
            hipify,
            phases,
            needs,
            location: section.location.clone(),
        }))
    }
}

/// Records which keys were read, so that every other key can be reported.
struct Keys<'s, 'f> {
    section: &'s Section,
    asked: BTreeSet<String>,
    findings: &'f mut Findings,
}

impl<'s> Keys<'s, '_> {
    fn entry(&mut self, key: &str) -> Option<&'s Entry> {
        self.asked.insert(key.to_owned());
        self.section.entry(key)
    }

    fn for_linux(&mut self, key: &str) -> Option<&'s Entry> {
        match (self.entry(&format!("{key}_LINUX")), self.entry(key)) {
            (Some(own), Some(general)) => {
                let message = format!("`{key}` is left out: `{}` replaces it", own.key);
                self.findings.add(Severity::Note, &general.location, message);
                Some(own)
            }
            (own, general) => own.or(general),
        }
    }

    fn lines(&mut self, entry: &Entry) -> Vec<Line> {
        self.section.lines(entry).unwrap_or_else(|place| {
            let message =
                format!("a lone `%` makes RockBuilder skip all of `{}`; write `%%`", entry.key);
            self.findings.add(Severity::Ineffective, &place, message);
            Vec::new()
        })
    }

    fn word(&mut self, key: &str) -> Result<Option<Line>, ImportError> {
        let Some(entry) = self.entry(key) else { return Ok(None) };
        let mut lines = self.section.lines(entry).map_err(|place| {
            ImportError::new(format!("`{key}` holds a lone `%`"), "write `%%`").at([place])
        })?;
        lines.retain(|it| !it.text.is_empty());
        let is_spaced = |it: &&Line| key != "REPO_URL" && it.text.contains(char::is_whitespace);
        if let Some(line) = lines.get(1).or(lines.first().filter(is_spaced)) {
            let hint = "an indented line continues a value, and only whole lines are comments";
            return Err(ImportError::new(format!("`{key}` is more than one word"), hint)
                .at([line.location.clone()]));
        }
        Ok(lines.pop())
    }

    fn boolean(&mut self, entry: &Entry) -> Result<bool, ImportError> {
        let text = String::from_iter(self.lines(entry).into_iter().map(|it| it.text));
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" | "" => Ok(false),
            _ => Err(ImportError::new(
                format!("`{text}` is neither true nor false"),
                "write YES or NO",
            )
            .at([entry.location.clone()])),
        }
    }

    /// Unlike a command, `ENV_VAR_LINUX` adds to the general key.
    fn env(&mut self, variables: &mut Variables) -> Result<Vec<String>, ImportError> {
        let entries = [self.entry("ENV_VAR"), self.entry("ENV_VAR_LINUX")];
        let lines = Vec::from_iter(entries.into_iter().flatten().flat_map(|it| self.lines(it)));
        let mut env = Vec::new();
        for Line { text, location } in lines.into_iter().filter(|it| !it.text.is_empty()) {
            let Some((name, value)) = text.split_once('=').map(|(a, b)| (a.trim(), b.trim()))
            else {
                let message = format!("`{text}` sets no variable");
                return Err(ImportError::new(message, "write NAME=VALUE").at([location]));
            };
            if !is_name(name) {
                let message = format!("`{name}` is no name that a shell can read, and is left out");
                self.findings.add(Severity::Ineffective, &location, message);
            } else if value.is_empty() {
                let message = format!("an empty value neither sets nor clears `{name}`");
                self.findings.add(Severity::Ineffective, &location, message);
            } else {
                variables.set(name, value, &location, self.findings);
                env.push(format!("{name}={value}"));
            }
        }
        Ok(env)
    }

    fn report_unread(self, ini: &Ini) {
        let is_unread = |key| !self.asked.contains(key) && !self.section.refers_to(key);
        for Entry { key, location, .. } in
            self.section.entries.iter().filter(|it| is_unread(&it.key))
        {
            if key
                .strip_suffix("WINDOWS")
                .is_some_and(|it| self.asked.contains(&format!("{it}LINUX")))
            {
                self.findings.add(Severity::Note, location, format!("`{key}` is left out"));
                continue;
            }
            // RockBuilder's manual gives `name` and `version`, which its code does not read.
            let meant = self.asked.get(&format!("APP_{key}")).or_else(|| nearest(key, &self.asked));
            let hint = meant.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
            let message = format!("`{key}` is no key that the import knows, and is left out{hint}");
            self.findings.add(Severity::Ineffective, location, message);
        }
        for other in ini.other_sections(SECTION) {
            let message = "RockBuilder reads only `[app_info]`";
            self.findings.add(Severity::Ineffective, &other.location, message);
        }
    }
}

fn missing_section(ini: &Ini) -> ImportError {
    let first = ini.sections.first();
    let hint = match first.map(|it| it.name.as_str()) {
        Some("rocm_sdk" | "build_targets") => {
            "this is RockBuilder's own set-up: choose the SDK with `--set sdk=...`, and GPUs in the target's name".to_owned()
        }
        Some("apps") => "a list cannot name another list".to_owned(),
        Some(name) => format!("today's RockBuilder refuses it too; rename `[{name}]` to `[app_info]`"),
        None => "a `.cfg` file starts with `[app_info]`, and an `.apps` file with `[apps]`".to_owned(),
    };
    ImportError::new(format!("`{}` has no section `[app_info]`", ini.path.display()), hint)
        .at(first.map(|it| it.location.clone()))
}

fn folder_name(Line { text, location }: Line) -> Result<String, ImportError> {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+.".contains(c));
    let hint = "use letters, digits, `_`, `-`, `+` and `.`";
    let message = format!("`{text}` cannot name a folder of patches");
    is_plain.then_some(text).ok_or_else(|| ImportError::new(message, hint).at([location]))
}

fn address(Line { text, mut location }: Line) -> Result<String, ImportError> {
    let Some(url) = git::as_url(&text).filter(|it| it.scheme() == "file" || !text.contains(' '))
    else {
        let hint = "write `https://HOST/PATH`, `git@HOST:PATH` or an absolute path";
        return Err(
            ImportError::new("this is not the address of a git repository", hint).at([location])
        );
    };
    if url.password().is_some() || url.scheme().starts_with("http") && !url.username().is_empty() {
        location.text = "REPO_URL = ...".to_owned();
        let hint = "take them out, and leave them to git's credential helper";
        return Err(ImportError::new("the address holds credentials", hint).at([location]));
    }
    Ok(text)
}
