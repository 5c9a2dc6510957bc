use std::path::PathBuf;
use std::time::Duration;

use crate::app::{Failure, Options, Workspace, caches, host};
use crate::cache::Retention;
use crate::cli::flags::parse_time;
use crate::cli::ui::Ui;
use crate::model::{Activity, ByteSize, Reporter, counted};
use crate::recipe::Project;
use crate::store::{Collected, Store};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// With --cache: remove what no run has pushed for this long, such as 30d or 12h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    max_age: Option<Duration>,
    /// Remove what was used longest ago until the store, or the cache, fits in this, such as 50G
    #[arg(long, value_name = "SIZE")]
    max_size: Option<ByteSize>,
    /// With --cache: stop sparing the frozen release of this name
    #[arg(long, value_name = "NAME")]
    forget: Option<String>,
}

pub fn run(options: &Options, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let retention = Retention { age: arguments.max_age, size: arguments.max_size };
    let collected = match &[&options.caches[..], &options.push].concat()[..] {
        [] if retention.age.is_some() => {
            return Err(
                Failure::bad_input("`--max-age` is for a cache").hint("name it with `--cache URL`")
            );
        }
        [] if arguments.forget.is_some() => {
            return Err(
                Failure::bad_input("`--forget` is for a cache").hint("name it with `--cache URL`")
            );
        }
        [] if let Some(max_size) = retention.size => {
            let store = Store::open_for_gc(&store_folder(options)?)?;
            let (collected, left) = store.gc().shrink(max_size.0, arguments.dry_run)?;
            if left > max_size.0 {
                let left = ByteSize(left);
                ui.warn(&format!(
                    "{left} stay: linked results, saved work, and what running builds use"
                ));
            }
            collected
        }
        [] => Store::open_for_gc(&store_folder(options)?)?.gc().collect(arguments.dry_run)?,
        [address] => {
            let (net, task) = (
                Workspace::find(options, ui)?.net()?,
                ui.begin(Activity::Check, &address.to_string()),
            );
            let remote = caches::remote(address, true, &net)?;
            if let Some(name) = &arguments.forget
                && !crate::cache::forget_release(&remote, name, arguments.dry_run)?
            {
                return Err(Failure::bad_input(format!("{address} has no release `{name}`"))
                    .hint("check the name"));
            }
            crate::cache::collect_garbage(&remote, retention, arguments.dry_run, &*task).map_err(
                |error| {
                    Failure::from(error).within(format!("cannot collect the garbage of {address}"))
                },
            )?
        }
        _ => return Err(Failure::bad_input("`gc` takes one cache").hint("run it once for each")),
    };
    let Collected { steps, bytes } = collected;
    let (steps, size) = (counted(steps, "step"), ByteSize(bytes));
    match (ui.is_json, arguments.dry_run) {
        (true, _) => ui.say_json(&collected),
        (false, true) => ui.say(format!("would remove {steps} and free {size}")),
        (false, false) => ui.say(format!("removed {steps} and freed {size}")),
    }
    Ok(())
}

/// Without a `Workspace`, which outside a project writes out the shipped recipes and so needs room.
fn store_folder(options: &Options) -> Result<PathBuf, Failure> {
    Ok(match (&options.store, Project::around(&host::working_folder()?)) {
        (Some(named), _) => named.clone(),
        (None, Some(project)) => project.default_store,
        (None, None) => Project::shipped_store(&host::cache_folder()?),
    })
}
