use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::app::inspect::Opened;
use crate::app::{Failure, Workspace};
use crate::cli::ui::Ui;
use crate::gpu::{self, Target};
use crate::inspect::{Code, Component, MOUNT, Mounted, Question, Report, Subject, inspect};
use crate::model::{Activity, Arch, Reporter, Requirement, TreePath, counted};

const MAX_WARNINGS: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// A target, folder, library, wheel, tar archive, OCI layout[:TAG], or image in a registry
    what: PathBuf,
    /// A GPU that it must work on, such as gfx1201 or gfx90a:xnack+; may be repeated [default: the image's or target's]
    #[arg(long, value_parser = parse_gpus)]
    arch: Vec<Gpus>,
    /// Only this component must work; may be repeated [default: those that an image's recipe or labels name, else all]
    #[arg(long, value_name = "COMPONENT")]
    require: Vec<String>,
    /// The root that a wheel, library or folder would run on: /, another folder, an image or a target
    #[arg(long, value_name = "ROOT")]
    on: Option<PathBuf>,
}

#[derive(Clone)]
struct Gpus(Vec<Target>);

fn parse_gpus(text: &str) -> Result<Gpus, String> {
    let parse = |name: &str| {
        let gpu = name.trim().to_lowercase().parse().ok().filter(|it: &Target| it.arch().is_some());
        gpu.ok_or_else(|| match gpu::arch_of_product(name) {
            Some(arch) => format!("that GPU's arch is `{arch}`"),
            None => "expected an arch such as gfx1201 or gfx90a:xnack+".to_owned(),
        })
    };
    text.replace("+gfx", ",gfx").split([',', ';']).map(parse).collect::<Result<_, _>>().map(Gpus)
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let (store, net) = (workspace.store()?, workspace.net()?);
    let sources = workspace.sources(&store, &net)?;
    let opened = Opened::open(workspace, &sources, &arguments.what)?;
    let root = arguments.on.as_ref().map(|it| Opened::open(workspace, &sources, it)).transpose()?;
    if root.as_ref().is_some_and(|it| !it.is_root) {
        return Err(Failure::bad_input("`--on` does not name a root file system")
            .hint("name `/`, an image, or a folder with `usr` or `opt` in it"));
    }
    let root = root.or_else(|| opened.is_wheel.then(|| Opened::nothing(&sources)));
    let mounted =
        root.as_ref().map(|root| Mounted { root: &*root.files, inspected: &*opened.files });
    let subject = match root.as_ref().zip(mounted.as_ref()) {
        Some((root, files)) => {
            let scope = TreePath::parse([MOUNT.as_bytes(), opened.scope.as_bytes()].join(&b'/'))
                .map_err(Failure::bad_input)?;
            Subject { files, scope, is_on_its_root: root.is_root, env: root.env.clone() }
        }
        None => Subject {
            files: &*opened.files,
            scope: opened.scope.clone(),
            is_on_its_root: opened.is_root,
            env: opened.env.clone(),
        },
    };
    let asked: Vec<_> = arguments.arch.iter().flat_map(|it| it.0.clone()).collect();
    let named = arguments.require.iter().map(|it| (it.clone(), Requirement::Gpu));
    let question = Question {
        gpus: if asked.is_empty() { opened.claims.gpus.clone() } else { asked },
        required: if arguments.require.is_empty() {
            opened.claims.required.clone()
        } else {
            Some(named.collect())
        },
    };
    let report = inspect(
        &subject,
        &question,
        &*ui.begin(Activity::Check, &arguments.what.display().to_string()),
    )?;

    match ui.is_json {
        true => ui.say_json(&report),
        false => table(&report)
            .into_iter()
            .chain(remarks(&report, ui.terminal.is_verbose))
            .for_each(|line| ui.say(line)),
    }
    let gpus = Vec::from_iter(question.gpus.iter().map(Target::to_string)).join(", ");
    let on = if gpus.is_empty() { String::new() } else { format!(" on {gpus}") };
    if report.faults.is_empty() {
        ui.terminal.status(
            "Inspected",
            format!("{}: no fault{on}", counted(report.components.len(), "component")),
        );
        return Ok(());
    }
    Err(Failure::new(format!(
        "`{}` will not work{on}: {}",
        arguments.what.display(),
        counted(report.faults.len(), "fault")
    )))
}

/// A row for each component, and a column for each arch that any has code for.
fn table(report: &Report) -> Vec<String> {
    if report.components.is_empty() {
        return vec!["Nothing in it has GPU code, or uses ROCm.".to_owned()];
    }
    let found = report.components.iter().flat_map(|it| it.arches.iter().copied());
    let arches: BTreeSet<Arch> =
        found.chain(report.arches.iter().filter_map(|it| it.arch())).collect();
    let headings: Vec<_> = arches.iter().map(|it| it.to_string().replace("gfx", "")).collect();
    let width = report.components.iter().map(|it| it.name.chars().count()).fold(3, usize::max);
    let row = |Component { name, code, arches: own, .. }: &Component| {
        let cells = arches.iter().zip(&headings).map(|(arch, it)| {
            format!("{:>1$}", if own.contains(arch) { "yes" } else { "-" }, it.len())
        });
        let text = match code {
            Code::Compiled if own.is_empty() => "none: no arch has all that it needs".to_owned(),
            Code::Compiled => Vec::from_iter(cells).join(" "),
            Code::RunTime => "any: compiles at run time".to_owned(),
            Code::Borrowed => "no code of its own: calls the others".to_owned(),
            Code::None => "none: built for the CPU".to_owned(),
        };
        format!("{name:<width$}  {text}")
    };
    let head = report
        .components
        .iter()
        .any(|it| !it.arches.is_empty())
        .then(|| format!("{:>width$}  {}", "gfx", headings.join(" ")));
    head.into_iter().chain(report.components.iter().map(row)).collect()
}

fn remarks(report: &Report, is_verbose: bool) -> Vec<String> {
    let shown = if is_verbose { usize::MAX } else { MAX_WARNINGS };
    let mut lines: Vec<_> =
        report.warnings.iter().take(shown).map(|it| format!("note: {it}")).collect();
    if report.warnings.len() > shown {
        lines.push(format!("note: `--verbose` shows {} more", report.warnings.len() - shown));
    }
    if !report.needs.is_empty() {
        lines.push(format!("needs: {}", Vec::from_iter(report.needs.iter().cloned()).join(", ")));
        lines.push("note: `--on ROOT` checks those against a system".to_owned());
    }
    lines.extend(report.faults.iter().map(|it| format!("fault: {it}")));
    (!lines.is_empty()).then(String::new).into_iter().chain(lines).collect()
}
