//! A file per command.

mod arguments;
mod check;
mod checkout;
mod ci;
mod completions;
mod develop;
mod doctor;
mod export;
mod freeze;
mod gc;
mod graph;
mod import;
mod init;
mod inspect;
mod job;
mod keygen;
mod list;
mod log;
mod new;
mod plan;
mod push;
mod realise;
mod rebuild;
mod run;
mod save_patches;
mod shell;
mod update;
mod verify;
mod why;

use clap::CommandFactory;

use self::arguments::{StepOfTarget, Targets};
use super::flags::Flags;
use super::ui::Ui;
use crate::app::{Failure, Options, Workspace};
use crate::recipe::Goal;

/// Builds AMD's ROCm stack into one container image per GPU, hermetically and without root.
#[derive(clap::Parser)]
#[command(name = "rdrv", version, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make targets, and link each as result/<TARGET>
    #[command(visible_aliases = ["realize", "build"])]
    Realise(realise::Arguments),
    /// Run the checks of targets, and fail if one does
    Check(check::Arguments),
    /// Show what `realise` would download and build
    Plan(Targets),
    /// Explain why steps are made again
    Why(StepOfTarget),
    /// Show the steps that targets are made from
    Graph(graph::Arguments),
    /// Show the targets, tracks and settings
    List(list::Arguments),
    /// Print a step's log
    Log(log::Arguments),
    /// Ask the lock's questions again, and show what moved
    Update(update::Arguments),
    /// Run a program in an image, with the GPU
    Run(run::Arguments),
    /// Enter a step's sandbox, or run one of its phases
    Shell(shell::Arguments),
    /// Work on your own folder with a step's toolchain, and a build folder that lasts
    Develop(develop::Arguments),
    /// Write a target's sources as git checkouts, with each patch a commit
    Checkout(checkout::Arguments),
    /// Write the commits of a checkout back as the project's patches
    SavePatches(save_patches::Arguments),
    /// Say what GPU code an image, folder, library or wheel holds, and what will not load
    Inspect(inspect::Arguments),
    /// Write an image as an archive for `docker load`, or collect wheels in a folder
    Export(export::Arguments),
    /// Push an image to a registry, with its tags
    Push(push::Arguments),
    /// Write a bundle that rebuilds targets for ever, with no network
    Freeze(freeze::Arguments),
    /// Write CI workflows, or what one of their rounds has to do
    #[command(subcommand)]
    Ci(ci::Command),
    /// Make some steps of a frozen graph for a cache, as one job of Slurm's or GitHub's
    Job(job::Arguments),
    /// Write a key that signs cache entries, and print its public half
    Keygen(keygen::Arguments),
    /// Check every file in the store, or that a target builds the same again
    Verify(verify::Arguments),
    /// Remove what nothing needs from the store, or old entries from a cache
    Gc(gc::Arguments),
    /// Check that this machine can build images and use its GPU
    Doctor,
    /// Start a project that builds on rdrv's recipes
    New(new::Arguments),
    /// Write out the shipped recipes, or a bundle's, to edit them
    Init(init::Arguments),
    /// Turn another tool's files into recipes
    #[command(subcommand)]
    Import(import::Command),
    /// Print a shell's completion script
    Completions(completions::Arguments),
}

impl Command {
    fn takes_edited_sources(&self) -> bool {
        !matches!(
            self,
            Self::Update(_)
                | Self::Checkout(_)
                | Self::Push(_)
                | Self::Freeze(_)
                | Self::Ci(_)
                | Self::Job(_)
                | Self::Verify(_)
        )
    }

    pub fn run(&self, options: &Options, ui: &Ui) -> Result<(), Failure> {
        if !options.edited.is_empty() && !self.takes_edited_sources() {
            return Err(Failure::bad_input("this command does not take `--source`")
                .hint("what is built from an edited source stays on this machine; `rdrv save-patches` makes the edits a part of the project"));
        }
        let workspace = || Workspace::find(options, ui);
        match self {
            Self::Realise(arguments) => realise::run(options, ui, arguments),
            Self::Check(arguments) => check::run(options, ui, arguments),
            Self::Graph(arguments) => graph::run(&workspace()?, ui, arguments),
            Self::Develop(arguments) => develop::run(workspace()?, ui, arguments),
            Self::New(arguments) => new::run(ui, arguments),
            Self::Plan(arguments) => plan::run(&workspace()?, ui, arguments),
            Self::Why(arguments) => {
                why::run(&workspace()?.aiming_at(arguments.goal()), ui, arguments)
            }
            Self::List(arguments) => list::run(&workspace()?, ui, arguments),
            Self::Log(arguments) => log::run(workspace()?, ui, arguments),
            Self::Update(arguments) => update::run(&workspace()?, ui, arguments),
            Self::Run(arguments) => run::run(&workspace()?, ui, arguments),
            Self::Shell(arguments) => shell::run(workspace()?, ui, arguments),
            Self::Checkout(arguments) => checkout::run(&workspace()?, ui, arguments),
            Self::SavePatches(arguments) => save_patches::run(&workspace()?, ui, arguments),
            Self::Inspect(arguments) => inspect::run(&workspace()?, ui, arguments),
            Self::Export(arguments) => export::run(&workspace()?, ui, arguments),
            Self::Push(arguments) => {
                push::run(&workspace()?.aiming_at(Goal::TargetsAndChecks), ui, arguments)
            }
            Self::Freeze(arguments) => freeze::run(workspace()?, ui, arguments),
            Self::Ci(command) => ci::run(&workspace()?, ui, command),
            Self::Job(arguments) => job::run(options, ui, arguments),
            Self::Keygen(arguments) => keygen::run(ui, arguments),
            Self::Verify(arguments) => verify::run(&workspace()?, ui, arguments),
            Self::Gc(arguments) => gc::run(options, ui, arguments),
            Self::Doctor => doctor::run(&workspace()?, ui),
            Self::Init(arguments) => init::run(options, ui, arguments),
            Self::Import(command) => import::run(&workspace()?, ui, command),
            Self::Completions(arguments) => {
                completions::run(ui, arguments, Cli::command());
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use clap::error::ErrorKind;

    use super::*;

    /// Many of these need a GPU or a service, and so are not run.
    #[test]
    fn every_command_in_the_manual_has_known_arguments() {
        let top = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = top.join("docs").read_dir().unwrap().map(|it| it.unwrap().path());
        let mut count = 0;
        for page in pages.chain([top.join("README.md")]) {
            let text = std::fs::read_to_string(&page).unwrap().replace("\\\n", "");
            let blocks = text.split("```sh\n").skip(1).filter_map(|it| it.split("```").next());
            for line in blocks.flat_map(str::lines).filter(|it| it.starts_with("rdrv ")) {
                let words = shlex::split(line).unwrap().into_iter();
                let words = words.take_while(|it| !["|", ">", "&&"].contains(&it.as_str()));
                let error = Cli::try_parse_from(words).err();
                // A value may be a placeholder, such as KEY.
                let is_known =
                    error.as_ref().is_none_or(|it| it.kind() == ErrorKind::ValueValidation);
                assert!(is_known, "{}: {line}: {error:?}", page.display());
                count += 1;
            }
        }
        assert!(count > 50, "{count}");
    }
}
