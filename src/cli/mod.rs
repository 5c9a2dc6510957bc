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
mod summary;
mod ui;
mod variables;
mod work;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

use self::options::Options;
use self::ui::Ui;
use crate::model::Reporter;
use crate::sandbox;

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
    exit_on_panic();
    let cli = Cli::parse();
    std::thread::scope(|scope| {
        match std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, || run(&cli)) {
            Ok(thread) => thread.join().unwrap_or(ExitCode::FAILURE),
            Err(_) => run(&cli),
        }
    })
}

fn run(Cli { command, options }: &Cli) -> ExitCode {
    let ui = Ui::new(options);
    // Fails only where the pool exists already, and then it has a thread per core.
    let _ = rayon::ThreadPoolBuilder::new()
        .num_threads(options.jobs.map_or(0, Into::into))
        .build_global();
    let status = match command.run(options, &ui).and_then(|()| ui.check_output()) {
        Ok(()) => 0,
        Err(_) if ui.go_on().is_err() => ui.show_interruption(),
        Err(failure) => {
            ui.show_failure(&failure);
            failure.status
        }
    };
    ExitCode::from(status)
}

/// A step's thread that panicked would leave the scheduler waiting for ever. The store takes a
/// sudden exit in its stride.
fn exit_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
}
