//! Arguments that several commands take.

use crate::app::{Failure, Work};
use crate::recipe::Goal;

#[derive(clap::Args)]
pub struct Targets {
    /// Such as final.gfx1201, final.all, final.local, final.gfx942+gfx950 or github:OWNER/REPO#TARGET
    #[arg(required_unless_present = "from", value_name = "TARGET")]
    pub targets: Vec<String>,
}

#[derive(clap::Args)]
pub struct StepOfTarget {
    /// Such as final.gfx1201
    pub target: String,
    /// One of the steps that the target needs, as `plan` names it
    #[arg(long, value_name = "NAME")]
    pub step: Option<String>,
}

impl StepOfTarget {
    pub fn targets(&self) -> &[String] {
        std::slice::from_ref(&self.target)
    }

    /// The step may be one of the target's checks.
    pub fn goal(&self) -> Goal {
        if self.step.is_some() { Goal::TargetsAndChecks } else { Goal::Targets }
    }
}

#[derive(clap::Args)]
pub struct Private {
    /// Go ahead though it holds private files, or was built from some
    #[arg(long)]
    pub include_private: bool,
}

impl Private {
    /// For a command that sends or writes out the targets' outputs. Call it before anything is built.
    pub fn check_targets(&self, work: &Work<'_>) -> Result<(), Failure> {
        let mut targets = work.targets.iter().filter(|_| !self.include_private);
        let private = |(target, step): &(_, _)| {
            let origin = work.context.graph.private_output(*step)?;
            Some(format!("`{target}` is private, since {origin}"))
        };
        targets.find_map(private).map_or(Ok(()), |message| {
            Err(Failure::bad_input(message)
                .hint("if it may be shared, say `public = True` on the step that is made from the private files")
                .hint("or add `--include-private`"))
        })
    }

    /// For a bundle file, which holds every source.
    pub fn check_graph(&self, work: &Work<'_>) -> Result<(), Failure> {
        match work.context.graph.private_definition().filter(|_| !self.include_private) {
            Some(origin) => {
                Err(Failure::bad_input(format!("{origin}, and so may not go into a bundle"))
                    .hint("add `--include-private`, and keep the file private"))
            }
            None => Ok(()),
        }
    }
}
