use super::rebuild;
use crate::app::{Failure, Workspace};
use crate::cli::ui::Ui;
use crate::model::{Activity, Reporter, counted};

#[derive(clap::Args)]
pub struct Arguments {
    /// Remove what is damaged, so that the next run makes it again
    #[arg(long)]
    repair: bool,
    /// Build this target's steps again, and list the files that differ
    #[arg(long, value_name = "TARGET", conflicts_with = "repair")]
    rebuild: Option<String>,
    /// With --rebuild: only this step, as `plan` names it
    #[arg(long, value_name = "NAME", requires = "rebuild")]
    step: Option<String>,
    /// With --rebuild: keep each output that differs, in the store and in the caches of --push
    #[arg(long, requires = "rebuild")]
    replace: bool,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    if let Some(target) = &arguments.rebuild {
        return workspace.with_work(std::slice::from_ref(target), |work| {
            rebuild::run(work, ui, arguments.step.as_deref(), arguments.replace)
        });
    }
    let store = workspace.store()?;
    let report =
        store.verifier().verify(arguments.repair, &*ui.begin(Activity::Check, "the store"))?;
    let faults = counted(report.faults.len(), "fault");
    if ui.is_json {
        ui.say_json(&report);
    } else {
        report.faults.iter().for_each(|fault| ui.say(format!("{}: {}", fault.path, fault.problem)));
        let [files, trees, records] =
            [(report.files, "file"), (report.trees, "tree"), (report.records, "record")]
                .map(|(n, noun)| counted(n, noun));
        let repaired = if arguments.repair && !report.faults.is_empty() { ", removed" } else { "" };
        ui.say(format!("checked {files}, {trees} and {records}: {faults}{repaired}"));
    }
    if report.faults.is_empty() || arguments.repair {
        return Ok(());
    }
    let repair = workspace.options.command_line(&["verify", "--repair"]);
    Err(Failure::new(format!("the store has {faults}"))
        .hint(format!("remove what is damaged: {repair}")))
}
