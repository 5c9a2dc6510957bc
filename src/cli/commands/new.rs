use std::path::PathBuf;

use super::init::finish;
use crate::app::Failure;
use crate::cli::ui::Ui;
use crate::recipe::shipped;

#[derive(clap::Args)]
pub struct Arguments {
    /// The new project's folder
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(ui: &Ui, Arguments { folder }: &Arguments) -> Result<(), Failure> {
    let files = shipped::new(folder)?.into_iter().map(str::to_owned).collect();
    finish(
        ui,
        folder,
        files,
        "add your targets to derivations/main.star; `rdrv list` shows the built-in ones",
    )
}
