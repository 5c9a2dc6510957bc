use crate::app::{Failure, Workspace};
use crate::cli::ui::Ui;
use crate::recipe::{PinChange, Refresh};
use crate::source::local::Reading;

#[derive(clap::Args)]
pub struct Arguments {
    /// An input, a source's name or address, a choice, or a target [default: everything]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let recipes =
        workspace.recipes_with(workspace.settings()?, Refresh::Named(&arguments.names))?;
    let changes = workspace.with_resolver(&recipes, Reading::HashOnly, |resolver| {
        Ok(resolver.update(&arguments.names)?)
    })?;
    if ui.is_json {
        ui.say_json(&serde_json::json!({"moved": changes}));
        return Ok(());
    }
    if changes.is_empty() {
        ui.say("nothing moved");
    }
    for PinChange { name, from, to } in changes {
        ui.say(match (from, to) {
            (Some(from), Some(to)) => format!("updated {name} {from} -> {to}"),
            (None, to) => format!("added   {name} {}", to.unwrap_or_default()),
            (Some(from), None) => format!("removed {name} {from}"),
        });
    }
    Ok(())
}
