//! A phase's command as the recipe holds it, and what that command needs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::paths::{SOURCE, WorkingFolder};
use super::pip::{PipRun, WheelSet};
use super::programs::{problem_of_program, problem_of_word, regex};
use super::shell;
use super::shell::{Command, Item};
use super::variables::{Variables, is_name};
use crate::import::finding::{Findings, Severity};
use crate::import::ini::Line;
use crate::model::Location;

const CALLBACK: &str = "RCB_CALLBACK__";
/// Keywords and wrappers: the program that runs is a later word.
const PREFIXES: [&str; 20] = [
    "!", "{", "command", "do", "elif", "else", "env", "exec", "export", "if", "nice", "nohup",
    "stdbuf", "sudo", "then", "time", "timeout", "until", "while", "xargs",
];

#[derive(Default)]
pub struct Requirements {
    pub wheels: Vec<WheelSet>,
    /// Whether the source has to be a git repository.
    pub git: bool,
    /// Whether the application installs a Python project of its own, which later applications may require.
    pub installs_python: bool,
}

/// Translates the commands of one application, and collects their requirements.
pub struct Translator<'v> {
    variables: &'v Variables,
    start: WorkingFolder,
    pub needs: Requirements,
}

impl<'v> Translator<'v> {
    /// `folder` is `CMD_EXEC_DIR`.
    pub fn new(variables: &'v Variables, folder: Option<&Line>, findings: &mut Findings) -> Self {
        // RockBuilder resolves a relative path against its own folder.
        let home = WorkingFolder::home(&variables.stem);
        let start = home.join(&folder.map_or(SOURCE.to_owned(), |it| variables.expand(&it.text)));
        let translator = Self { variables, start, needs: Requirements::default() };
        if let Some(line) = folder {
            translator.check_variables(std::slice::from_ref(line), findings);
            translator.check_word(translator.start.path(), &line.location, findings);
        }
        translator
    }

    /// `CMD_CMAKE_CONFIG`.
    pub fn arguments(&self, lines: &[Line], findings: &mut Findings) -> String {
        self.check_variables(lines, findings);
        for Line { text, location } in lines {
            for item in shell::items(&self.variables.expand(text)) {
                let Item::Command(Command { words, .. }) = item else { continue };
                match words.split_first().and_then(|(it, rest)| problem_of_program(it, rest)) {
                    Some(problem) => findings.add(Severity::NotHermetic, location, problem),
                    None => words.iter().for_each(|it| self.check_word(it, location, findings)),
                }
            }
        }
        joined(lines.iter().map(|it| it.text.clone()).filter(|it| !it.is_empty()))
    }

    /// A command whose first lines may be callbacks, which become calls of shell functions.
    pub fn with_callbacks(&mut self, lines: &[Line], findings: &mut Findings) -> String {
        let mut rest = &lines[lines.iter().take_while(|it| it.text.is_empty()).count()..];
        let mut script = Vec::new();
        while let Some((line, later)) = rest.split_first()
            && let Some(call) = self.callback(line, findings)
        {
            if script.is_empty() && rest.len() < lines.len() {
                let message = "RockBuilder sees a callback only right after the `=`; here it runs all the same";
                findings.add(Severity::Note, &line.location, message);
            }
            script.push(call);
            rest = later;
        }
        script.push(self.plain(rest, findings));
        joined(script)
    }

    /// A command without callbacks.
    pub fn plain(&mut self, lines: &[Line], findings: &mut Findings) -> String {
        self.check_variables(lines, findings);
        let expanded = Vec::from_iter(lines.iter().map(|it| self.variables.expand(&it.text)));
        let locations = Vec::from_iter(lines.iter().map(|it| &it.location));
        self.check_script(&expanded.join("\n"), &locations, self.start.clone(), findings);
        let script = joined(lines.iter().map(|it| it.text.clone()));
        let first = expanded.iter().flat_map(|it| it.split_whitespace()).next();
        if first.is_some_and(|it| it.ends_with(".py")) {
            format!("python3 {script}")
        } else {
            script
        }
    }

    fn callback(&mut self, line: &Line, findings: &mut Findings) -> Option<String> {
        let mut words = line.text.strip_prefix(CALLBACK)?.split_whitespace();
        let (name, arguments) = (words.next()?, Vec::from_iter(words));
        let function = match (name, &arguments[..]) {
            ("INSTALL_PYTHON_WHEEL", [folder]) => {
                let project = self.start.project_of_wheels(&self.variables.expand(folder));
                let index = self.variables.get("PIP_INDEX_URL").map(str::to_owned);
                self.require_wheels(WheelSet { project, index, ..WheelSet::default() });
                self.needs.installs_python = true;
                "install_wheel"
            }
            ("INSTALL_PYTHON_WHEEL", _) => {
                let message = "this callback does nothing unless it is given exactly one folder";
                findings.add(Severity::Ineffective, &line.location, message);
                return Some(format!(": # {}", line.text));
            }
            ("DELETE_APP_SRC_SUBDIR", _) => "delete_from_source",
            ("RESET_APP_SRC_REPOSITORY", _) => {
                self.needs.git = true;
                "reset_source"
            }
            _ => return None,
        };
        self.check_variables(std::slice::from_ref(line), findings);
        let mut call = function.to_owned();
        for argument in arguments {
            self.check_word(&self.variables.expand(argument), &line.location, findings);
            // No shell reads a callback's line, so its quotes and stars are plain text.
            call += &format!(" '{}'", argument.replace('\'', r"'\''"));
        }
        Some(call)
    }

    fn check_script(
        &mut self,
        script: &str,
        lines: &[&Location],
        mut cwd: WorkingFolder,
        findings: &mut Findings,
    ) {
        let mut outer = Vec::new();
        for item in shell::items(script) {
            match item {
                Item::Open => outer.push(cwd.clone()),
                Item::Close => cwd = outer.pop().unwrap_or(cwd),
                Item::Command(command) => {
                    if let Some(location) = lines.get(command.line).or(lines.last()) {
                        self.check_command(&command, location, &mut cwd, findings);
                    }
                }
            }
        }
    }

    fn check_command(
        &mut self,
        command: &Command,
        at: &Location,
        cwd: &mut WorkingFolder,
        findings: &mut Findings,
    ) {
        let is_prefix = |it: &&String| {
            PREFIXES.contains(&it.as_str())
                || it.starts_with('-')
                // What `timeout`, `nice -n` and `xargs -P` take.
                || it.trim_end_matches(['s', 'm', 'h']).parse::<u32>().is_ok()
                || it.split_once('=').is_some_and(|it| is_name(it.0))
        };
        let (before, words) =
            command.words.split_at(command.words.iter().take_while(is_prefix).count());
        for word in before.iter().chain(&command.redirections) {
            self.check_word(word, at, findings);
            problem_of_program(word, &[])
                .filter(|_| word == "sudo")
                .inspect(|it| findings.add(Severity::NotHermetic, at, it));
        }
        let Some((path, arguments)) = words.split_first() else { return };
        let program = path.rsplit('/').next().unwrap_or(path);
        let is =
            |name| program.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.') == name;
        let module = arguments.iter().position(|it| it == "-m").filter(|_| is("python"));
        let module = module.and_then(|at| arguments[at + 1..].split_first());
        let index = self.variables.get("PIP_INDEX_URL");
        let run = match module.map(|(name, rest)| (name.as_str(), rest)) {
            Some(("pip", rest)) => Some(PipRun::of_pip(rest, cwd, index)),
            Some(("build", rest)) => Some(PipRun::of_build(rest, cwd, index)),
            _ => is("pip").then(|| PipRun::of_pip(arguments, cwd, index)),
        };
        if let Some(run) = run {
            for bound in command.redirections.iter().filter(|it| is_version_bound(it)) {
                let message = format!(
                    "the shell takes `{bound}` for a file's name; put the requirement in quotes"
                );
                findings.add(Severity::Ineffective, at, message);
            }
            run.problems.into_iter().for_each(|(severity, it)| findings.add(severity, at, it));
            run.wanted.into_iter().for_each(|it| self.require_wheels(it));
            self.needs.installs_python |= run.installs_own;
            return;
        }
        if let Some(problem) = problem_of_program(program, arguments) {
            return findings.add(Severity::NotHermetic, at, problem);
        }
        match (program, arguments) {
            // Their arguments are only printed, so paths and addresses in them are harmless.
            ("echo" | "printf", _) => return,
            ("sh" | "bash", [option, script, ..])
                if option.starts_with('-') && option.ends_with('c') =>
            {
                return self.check_script(script, &[at], cwd.clone(), findings);
            }
            ("cd", [folder]) => *cwd = cwd.join(folder),
            ("git", _) => self.needs.git = true,
            _ if program.starts_with(CALLBACK) => {
                let message = format!(
                    "`{program}` goes to the shell, which lacks it: RockBuilder's three callbacks must come first"
                );
                findings.add(Severity::Ineffective, at, message);
            }
            _ if is("python")
                && arguments.starts_with(&["setup.py".to_owned(), "develop".to_owned()]) =>
            {
                let message =
                    "`develop` points into the source, which ends with the build; make a wheel";
                findings.add(Severity::NotHermetic, at, message);
            }
            _ => {}
        }
        words.iter().for_each(|it| self.check_word(it, at, findings));
        let leaves = |it: &&String| {
            it.starts_with("../")
                && cwd.in_source(".").is_some()
                && cwd.in_source(it).is_none()
                && !it.contains(['$', '*'])
        };
        for path in words.iter().filter(leaves).filter(|_| program != "cd") {
            let message =
                format!("`{path}` is outside the source, where a build finds no other application");
            findings.add(Severity::NotHermetic, at, message);
        }
    }

    fn require_wheels(&mut self, wanted: WheelSet) {
        if !wanted.is_empty() && !self.needs.wheels.contains(&wanted) {
            self.needs.wheels.push(wanted);
        }
    }

    fn check_word(&self, word: &str, location: &Location, findings: &mut Findings) {
        if let Some(problem) = problem_of_word(word, &self.variables.stem) {
            findings.add(Severity::NotHermetic, location, problem);
        }
    }

    fn check_variables(&self, lines: &[Line], findings: &mut Findings) {
        static SET: LazyLock<Regex> =
            LazyLock::new(|| regex(r"\b(\w+)=|\b(?:for|read(?: -r)?) (\w+)"));
        static LITERAL: LazyLock<Regex> = LazyLock::new(|| regex(r"'[^']*'|\\\$"));
        let mut own = BTreeSet::from(["JOBS", "SOURCE_DATE_EPOCH"]);
        for Line { text, location } in lines {
            own.extend(
                SET.captures_iter(text).filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str())),
            );
            let unknown = self.variables.unknown(&LITERAL.replace_all(text, ""));
            for name in unknown.iter().filter(|it| !own.contains(it.as_str())) {
                let here =
                    if name == "HOME" { "a folder that ends with the build" } else { "unset" };
                let message =
                    format!("`${name}` would come from the caller's shell; here it is {here}");
                findings.add(Severity::NotHermetic, location, message);
            }
        }
    }
}

/// What is left of `numpy>=2` or `cmake<4` once the shell has read it.
fn is_version_bound(file: &str) -> bool {
    file.starts_with('=')
        || file.contains('.') && file.chars().all(|it| it.is_ascii_digit() || it == '.')
}

fn joined(lines: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(lines).join("\n").trim().to_owned()
}
