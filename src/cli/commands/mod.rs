//! A file per command.

mod checkout;
mod ci;
mod completions;
mod doctor;
mod export;
mod freeze;
mod gc;
mod import;
mod init;
mod inspect;
mod job;
mod keygen;
mod list;
mod log;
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

use super::failure::Failure;
use super::options::Options;
use super::ui::Ui;
use super::workspace::Workspace;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make targets, and link each as result/<TARGET>
    #[command(visible_aliases = ["realize", "build"])]
    Realise(realise::Arguments),
    /// Show what `realise` would download and build
    Plan(Targets),
    /// Explain why steps are made again
    Why(StepOfTarget),
    /// Show the targets, tracks and settings
    List,
    /// Print a step's log
    Log(StepOfTarget),
    /// Ask the lock's questions again, and show what moved
    Update(update::Arguments),
    /// Run a program in an image, with the GPU
    Run(run::Arguments),
    /// Enter a step's sandbox, or run one of its phases
    Shell(shell::Arguments),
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
    /// Write out the shipped recipes, or a bundle's, to edit them
    Init(init::Arguments),
    /// Turn another tool's files into recipes
    #[command(subcommand)]
    Import(import::Command),
    /// Print a shell's completion script
    Completions(completions::Arguments),
}

#[derive(clap::Args)]
pub struct Targets {
    /// Such as final.gfx1201, final.all, final.local or final.gfx942+gfx950
    #[arg(required_unless_present = "from", value_name = "TARGET")]
    targets: Vec<String>,
}

#[derive(clap::Args)]
pub struct StepOfTarget {
    /// Such as final.gfx1201
    target: String,
    /// One of the steps that the target needs, as `plan` names it
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
}

impl StepOfTarget {
    fn targets(&self) -> &[String] {
        std::slice::from_ref(&self.target)
    }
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
            Self::Plan(arguments) => plan::run(&workspace()?, arguments),
            Self::Why(arguments) => why::run(&workspace()?, arguments),
            Self::List => list::run(&workspace()?),
            Self::Log(arguments) => log::run(&workspace()?, arguments),
            Self::Update(arguments) => update::run(&workspace()?, arguments),
            Self::Run(arguments) => run::run(&workspace()?, arguments),
            Self::Shell(arguments) => shell::run(&workspace()?, arguments),
            Self::Checkout(arguments) => checkout::run(&workspace()?, arguments),
            Self::SavePatches(arguments) => save_patches::run(&workspace()?, arguments),
            Self::Inspect(arguments) => inspect::run(&workspace()?, arguments),
            Self::Export(arguments) => export::run(&workspace()?, arguments),
            Self::Push(arguments) => push::run(&workspace()?, arguments),
            Self::Freeze(arguments) => freeze::run(workspace()?, arguments),
            Self::Ci(command) => ci::run(&workspace()?, command),
            Self::Job(arguments) => job::run(options, ui, arguments),
            Self::Keygen(arguments) => keygen::run(options, ui, arguments),
            Self::Verify(arguments) => verify::run(&workspace()?, arguments),
            Self::Gc(arguments) => gc::run(options, ui, arguments),
            Self::Doctor => doctor::run(&workspace()?),
            Self::Init(arguments) => init::run(options, ui, arguments),
            Self::Import(command) => import::run(&workspace()?, command),
            Self::Completions(arguments) => {
                completions::run(ui, arguments);
                Ok(())
            }
        }
    }
}
