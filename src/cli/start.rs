//! From the process's arguments to its exit status.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use super::abort;
use super::commands::{Cli, Command};
use super::ui::Ui;
use crate::app::{Frontend, Options};
use crate::runtime::Deadline;
use crate::sandbox;

/// Starlark's parser and evaluator recurse as deep as a recipe nests.
const STACK_SIZE: usize = 512 << 20;

pub fn main() -> ExitCode {
    // The sandbox's helper must stay single-threaded, so this comes before anything that starts a thread.
    if let [_, command, parent] = &std::env::args_os().collect::<Vec<_>>()[..]
        && command == sandbox::HELPER_COMMAND
        && let Some(parent) = parent.to_str().and_then(|id| id.parse().ok())
    {
        return sandbox::helper_main(parent);
    }
    abort::on_panic();
    change_directory();
    let cli = Cli::parse();
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(STACK_SIZE);
        match builder.spawn_scoped(scope, || run(&cli, Some(STACK_SIZE))) {
            Ok(thread) => thread.join().unwrap_or(ExitCode::FAILURE),
            Err(_) => run(&cli, None),
        }
    })
}

/// Follows `-C` before the other arguments are parsed, since their paths start from there.
fn change_directory() {
    if !std::env::args_os().any(|it| it.as_encoded_bytes().starts_with(b"-C")) {
        return;
    }
    let Ok(found) = Cli::command().ignore_errors(true).try_get_matches() else { return };
    for folder in found.get_many::<PathBuf>("directories").into_iter().flatten() {
        if let Err(error) = std::env::set_current_dir(folder) {
            let message = format!("cannot change to `{}`: {error}\n", folder.display());
            clap::Error::raw(ErrorKind::InvalidValue, message).exit();
        }
    }
}

fn run(Cli { command, flags }: &Cli, stack_size: Option<usize>) -> ExitCode {
    abort::on_runaway_recipe(flags.json && matches!(command, Command::Realise(_)), stack_size);
    let (ui, options) = (Ui::new(flags), Options::from(flags.clone()));
    // A job sets its deadline itself, once it has asked Slurm for its time limit.
    if let Some(allowed) = options.deadline.filter(|_| !matches!(command, Command::Job(_))) {
        Deadline::after(ui.started(), allowed).install();
    }
    // This fails only if the pool exists already, and then it has a thread per core.
    let threads = options.jobs.map_or(0, Into::into);
    let _ = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
    ExitCode::from(ui.finish(command.run(&options, &ui)))
}
