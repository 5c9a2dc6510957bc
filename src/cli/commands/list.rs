use serde_json::json;

use crate::app::{Failure, Workspace};
use crate::cli::ui::Ui;
use crate::model::Arch;
use crate::recipe::Track;

#[derive(clap::Args)]
pub struct Arguments {
    /// Another project's address, as before the `#` of a target
    project: Option<String>,
}

pub fn run(workspace: &Workspace<'_>, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let other = arguments
        .project
        .as_ref()
        .map(|it| workspace.at_address(it.trim_end_matches('#')))
        .transpose()?;
    let recipes = other.as_ref().unwrap_or(workspace).recipes()?;
    let settings = recipes.settings();
    settings.check(ui).map_err(crate::recipe::RecipeError::from)?;
    let (arches, tracks, listed) =
        (recipes.served_arches()?, Track::names(recipes.project()), settings.list());
    if ui.is_json {
        let targets = recipes
            .targets()
            .iter()
            .map(|(name, takes_arch)| json!({"name": name, "takes_arch": takes_arch, "description": recipes.description(name)}));
        ui.say_json(&json!({
            "track": settings.track.name,
            "tracks": tracks,
            "targets": Vec::from_iter(targets),
            "arches": arches,
            "settings": listed,
        }));
        return Ok(());
    }

    let description = settings.description().map(|text| format!(" ({text})")).unwrap_or_default();
    ui.say(format!("Track: {}{description}", settings.track.name));
    if tracks.len() > 1 {
        ui.say(format!("All tracks: {}", tracks.join(", ")));
    }
    ui.say("\nTargets:");
    let typed = |(name, &takes_arch)| format!("{name}{}", if takes_arch { ".<arch>" } else { "" });
    let width = recipes.targets().iter().map(|it| typed(it).len()).max().unwrap_or(0);
    for target in recipes.targets() {
        let description = recipes.description(target.0).unwrap_or_default();
        ui.say(format!("  {:width$}  {description}", typed(target)).trim_end());
    }
    ui.say(format!(
        "\nArches:\n  {}",
        arches.iter().map(Arch::to_string).collect::<Vec<_>>().join(" ")
    ));
    if !listed.is_empty() {
        ui.say("\nSettings:");
    }
    for setting in listed {
        match setting.value {
            Some(value) => ui.say(format!("  {} = {value}  ({})", setting.name, setting.from)),
            None => ui.say(format!("  {}  (no value)", setting.name)),
        }
    }
    Ok(())
}
