//! The text of the recipes: one for each application, and one with the targets.

use std::collections::BTreeSet;
use std::path::Path;

use crate::import::commands::WheelSet;
use crate::import::finding::{Finding, Severity};
use crate::import::read::{App, Import, Imported, TOP, patch_dir};
use crate::import::starlark::{block, file, group, identifier, script, text, texts};

const LIBRARY: &str = "../rockbuilder.star";

pub struct TargetNames {
    pub all: String,
    pub image: String,
    /// One for each application of a list.
    pub each: Vec<String>,
}

pub fn app_file_name(app: &App) -> String {
    format!("{}.cfg.star", app.stem)
}

pub fn of_app(Imported { app, changes, findings }: &Imported) -> String {
    let (mut functions, mut constants) = (BTreeSet::from(["app"]), Vec::new());
    let mut arguments = vec![format!("name = {}", text(&app.stem))];
    let mut add = |name: &str, value: Option<String>| {
        arguments.extend(value.map(|value| format!("{name} = {value}")));
    };
    add("repository", app.repository.as_deref().map(text));
    if let Some(setting) = app.version_setting() {
        let default = text(app.version.as_deref().unwrap_or("HEAD"));
        constants.push(format!("VERSION = setting({}, {default})", text(&setting)));
        add("version", Some("VERSION".to_owned()));
    }
    if app.repository.is_some() {
        functions.extend(app.patch_dir.is_none().then_some("patch_dir"));
        let folder = app.patch_dir.as_deref().map(|it| text(&patch_dir(it)));
        constants
            .push(format!("PATCH_DIR = {}", folder.as_deref().unwrap_or("patch_dir(VERSION)")));
        if changes.has_copied_files {
            functions.insert("copied_files");
            add("files", Some(format!("copied_files(\"patches/{}/files\", PATCH_DIR)", app.name)));
        }
        // The repository's own pattern is there even if it matches nothing, for patches to come.
        add("patches", patterns(app, &changes.base, true, "base"));
        add("hipify", app.hipify.as_deref().map(script));
        add("hipified_patches", patterns(app, &changes.hipified, app.hipify.is_some(), "hipified"));
        add("needs_git", app.needs.git.then(|| "True".to_owned()));
    }
    add("uses_sdk", (!app.uses_sdk).then(|| "False".to_owned()));
    functions.extend(app.needs.wheels.first().map(|_| "pip"));
    add("wheels", listed("[", app.needs.wheels.iter().map(pip), "]"));
    add("provides", app.needs.installs_python.then(|| texts(&[&app.name])));
    add("env", listed("[", app.env.iter().map(|it| text(it)), "]"));
    add("folder", app.folder.as_deref().map(text));
    let phases = app.phases.iter().map(|(name, it)| format!("{}: {}", text(name), script(it)));
    add("phases", listed("{", phases, "}"));
    let (unresolved, remarks): (Vec<_>, Vec<_>) =
        findings.sorted().into_iter().partition(|it| it.severity == Severity::NotHermetic);
    add("unresolved", listed("[", unresolved.into_iter().map(|it| text(&with_location(it))), "]"));

    file([
        heading(&app.stem, &app.file_name),
        comments(remarks),
        load(LIBRARY, functions.into_iter().map(text)),
        constants.join("\n"),
        block("APP = app(", arguments, ")"),
    ])
}

pub fn of_targets(import: &Import, names: &TargetNames) -> String {
    let constants = Vec::from_iter(import.apps.iter().map(|it| identifier(&it.app.stem)));
    let functions = ["built", "environment", "installed"];
    let functions = functions.into_iter().filter(|&it| import.is_list || it != "built");
    let apps = import.apps.iter().zip(&constants);
    let loads = apps.map(|(it, name)| load(&app_file_name(&it.app), [format!("{name} = \"APP\"")]));
    let loads = std::iter::once(load(LIBRARY, functions.map(text))).chain(loads);

    let target = |name: &str, call: String| format!("{}: lambda arch: {call}", text(name));
    let each = names.each.iter().zip(&constants);
    let each = each.map(|(name, app)| target(name, format!("built(order, {app}, arch)")));
    let whole = [
        target(&names.all, "installed(order, arch)".to_owned()),
        target(&names.image, format!("environment({}, order, arch)", text(&names.image))),
    ];
    let remark = if import.is_list { "# Each is built on top of those before it.\n" } else { "" };
    file([
        heading("The targets", &import.file_name),
        comments(import.findings.sorted()),
        Vec::from_iter(loads).join("\n"),
        format!("{remark}order = {}", group("[", constants.clone(), "]")),
        block("targets = {", whole.into_iter().chain(each), "}"),
    ])
}

fn heading(subject: &str, file_name: &str) -> String {
    let file_name = file_name.replace(|it: char| it.is_control() || "\"\\".contains(it), "_");
    format!("\"\"\"{subject}, imported from RockBuilder's {file_name}.\"\"\"")
}

fn load(path: &str, names: impl IntoIterator<Item = String>) -> String {
    format!("load({}, {})", text(path), Vec::from_iter(names).join(", "))
}

fn comments(findings: Vec<&Finding>) -> String {
    let comment = |it| format!("# {}", with_location(it).replace(char::is_control, " "));
    Vec::from_iter(findings.into_iter().map(comment)).join("\n")
}

/// Gives only the file's name, so that a recipe does not reveal the path that it was imported from.
fn with_location(Finding { location, message, .. }: &Finding) -> String {
    let name = Path::new(&location.file).file_name().unwrap_or_default();
    format!("{}:{}: {message}", name.display(), location.line)
}

fn listed(open: &str, items: impl Iterator<Item = String>, close: &str) -> Option<String> {
    let items = Vec::from_iter(items);
    match items.len() {
        0 => None,
        1 => Some(group(open, items, close)),
        _ => Some(block(open, items, close)),
    }
}

fn patterns(app: &App, folders: &BTreeSet<String>, with_top: bool, stage: &str) -> Option<String> {
    let top = (with_top || folders.contains(TOP)).then_some(TOP);
    let folders = top.into_iter().chain(folders.iter().map(String::as_str).filter(|&it| it != TOP));
    let entry = |folder: &str| {
        let repository = globset::escape(if folder == TOP { &app.name } else { folder });
        let repository = repository.replace('{', "{{").replace('}', "}}");
        let pattern = format!("patches/{}/{{PATCH_DIR}}/{repository}/{stage}/*.patch", app.name);
        format!("{}: [f{}]", text(folder), text(&pattern))
    };
    listed("{", folders.map(entry), "}")
}

fn pip(wanted: &WheelSet) -> String {
    let list = |name, values: &[String]| {
        (!values.is_empty()).then(|| format!("{name} = {}", texts(values)))
    };
    let one =
        |name, value: &Option<String>| value.as_ref().map(|it| format!("{name} = {}", text(it)));
    let named = [
        list("files", &wanted.files),
        list("constraints", &wanted.constraints),
        one("project", &wanted.project),
        list("extras", &wanted.extras),
        one("backend", &wanted.backend),
        one("index", &wanted.index),
    ];
    group(
        "pip(",
        wanted.requirements.iter().map(|it| text(it)).chain(named.into_iter().flatten()),
        ")",
    )
}
