//! The command line. Only this module prints or reads the environment.

mod caches;
mod commands;
mod failure;
mod freezing;
mod host;
mod on_slurm;
mod options;
mod private;
mod provenance;
mod repeat;
mod subjects;
mod sudden_exit;
mod summary;
mod ui;
mod variables;
mod work;
mod workspace;

use std::process::ExitCode;
use std::sync::atomic::Ordering;

use clap::Parser;

use self::options::Options;
use self::ui::Ui;
use crate::{runtime, sandbox};

/// Starlark's parser and evaluator recurse as deep as a recipe nests.
const STACK_SIZE: usize = 512 << 20;

/// Builds AMD's ROCm stack into one container image per GPU, hermetically and without root.
#[derive(Parser)]
#[command(name = "rdrv", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    options: Options,
}

pub fn main() -> ExitCode {
    // Before anything that could start a thread.
    if let [_, command, parent] = &std::env::args_os().collect::<Vec<_>>()[..]
        && command == sandbox::HELPER_COMMAND
        && let Some(parent) = parent.to_str().and_then(|id| id.parse().ok())
    {
        return sandbox::helper_main(parent);
    }
    sudden_exit::on_panic();
    let cli = Cli::parse();
    std::thread::scope(|scope| {
        match std::thread::Builder::new()
            .stack_size(STACK_SIZE)
            .spawn_scoped(scope, || run(&cli, Some(STACK_SIZE)))
        {
            Ok(thread) => thread.join().unwrap_or(ExitCode::FAILURE),
            Err(_) => run(&cli, None),
        }
    })
}

fn run(cli @ Cli { command, options }: &Cli, stack_size: Option<usize>) -> ExitCode {
    sudden_exit::on_runaway_recipe(cli, stack_size);
    let ui = Ui::new(options);
    // A job first has to ask Slurm for its time limit.
    if !matches!(command, commands::Command::Job(_)) {
        ui.set_deadline(options.deadline);
    }
    // Fails only where the pool exists already, and then it has a thread per core.
    let _ = rayon::ThreadPoolBuilder::new()
        .num_threads(options.jobs.map_or(0, Into::into))
        .build_global();
    let status = match command.run(options, &ui).and_then(|()| ui.check_output()) {
        Ok(()) => 0,
        Err(_) if runtime::check_interrupted().is_err() => ui.show_interruption(),
        Err(failure) => {
            let has_advanced = ui.has_advanced.load(Ordering::Relaxed);
            let failure = if has_advanced { failure } else { failure.without_progress() };
            ui.show_failure(&failure);
            failure.status
        }
    };
    ExitCode::from(status)
}
