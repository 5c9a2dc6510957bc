use crate::app::job::{self, JobRequest};
use crate::app::{Failure, Options};
use crate::cli::ui::Ui;
use crate::model::ByteSize;

#[derive(clap::Args)]
pub struct Arguments {
    /// Steps of the graph of --from, by name or by number, with commas between them
    #[arg(required = true, value_delimiter = ',', value_name = "STEP")]
    steps: Vec<String>,
    /// Note a failure in the cache under this name, so that `ci matrix` does not offer it again
    #[arg(long, value_name = "NAME")]
    run: Option<String>,
    /// With less room than this, make one step after another, and free what the rest do not need
    #[arg(long, value_name = "SIZE", default_value = "100G")]
    frugal_below: ByteSize,
    /// As Slurm's job: report in JSON lines, keep to the job's limits, and requeue it at its end
    #[arg(long)]
    in_slurm: bool,
    /// The steps are not those of your own project, so they may not write to its compiler caches
    #[arg(long)]
    foreign: bool,
}

pub fn run(options: &Options, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { ref steps, ref run, frugal_below, in_slurm, foreign: is_foreign } = *arguments;
    let request = JobRequest { steps, run: run.as_deref(), frugal_below, in_slurm, is_foreign };
    job::run(options, ui, &request)
}
