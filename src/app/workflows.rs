//! `ci github`: which tracks and targets get a workflow.

use super::failure::Failure;
use super::workspace::Workspace;
use crate::cluster::github::{SPECIAL_TRACKS, Workflow, is_plain_name};
use crate::recipe::{Recipes, Refresh, Settings, Target, Track};

/// The target that is built by default, and whose images go to the repository's own name.
const MAIN_TARGET: &str = "final";

/// With no `--track` and no targets, a project that itself has both special tracks gets their workflows.
pub fn workflows(workspace: &Workspace<'_>, typed: &[String]) -> Result<Vec<Workflow>, Failure> {
    let Workspace { project, options, .. } = workspace;
    let names = Track::names(project);
    let has_special = SPECIAL_TRACKS.iter().all(|it| names.iter().any(|name| name == it));
    let tracks = match options.track.as_deref() {
        None if has_special && typed.is_empty() && !project.has_inputs() => {
            SPECIAL_TRACKS.map(Some).to_vec()
        }
        named => vec![named.or(workspace.config.track.as_deref())],
    };
    let workflow = |name| {
        // This machine's variables are left out, since a runner does not have them.
        let settings = Settings::new(Track::load(project, name)?, &options.assignments);
        let track = settings.track.name.clone();
        let targets = targets(&workspace.recipes_with(settings, Refresh::None)?, typed)?;
        if let Some(name) =
            targets.iter().map(|(name, _)| name).chain([&track]).find(|it| !is_plain_name(it))
        {
            return Err(Failure::bad_input(format!("a workflow cannot name `{name}`"))
                .hint("use only letters, digits, `.`, `_`, `+` and `-`"));
        }
        let settings = options.assignments.iter().map(|it| (it.name.clone(), it.value.clone()));
        Ok(Workflow { track, targets, settings: settings.collect() })
    };
    tracks.into_iter().map(workflow).collect()
}

/// Each target, and whether it still needs an arch.
fn targets(recipes: &Recipes<'_>, typed: &[String]) -> Result<Vec<(String, bool)>, Failure> {
    let known = recipes.targets();
    let names = match typed {
        [] if known.contains_key(MAIN_TARGET) => vec![MAIN_TARGET.to_owned()],
        [] => known.keys().cloned().collect(),
        typed => typed.to_vec(),
    };
    let checked = |name: String| {
        if name.ends_with(".local") && !known.contains_key(&name) {
            return Err(Failure::bad_input(format!("`{name}` needs a GPU, which a runner lacks"))
                .hint("name an arch, or leave it out to choose it in each run"));
        }
        let needs_arch = known.get(&name) == Some(&true);
        let whole = if needs_arch { format!("{name}.all") } else { name.clone() };
        recipes.expand(&[whole], Default::default)?;
        Ok((name, needs_arch))
    };
    names.into_iter().map(checked).collect()
}

/// What follows the repository's name in the address of a target's images. Targets may share tags.
pub fn image_path(target: &Target) -> String {
    match target.name.to_lowercase().replace('+', "-").as_str() {
        MAIN_TARGET => String::new(),
        // That name is the build cache's.
        "cache" => "/cache-image".to_owned(),
        name => format!("/{name}"),
    }
}
