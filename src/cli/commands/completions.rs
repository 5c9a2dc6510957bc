use clap_complete::Shell;

use crate::cli::ui::Ui;

#[derive(clap::Args)]
pub struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(ui: &Ui, arguments: &Arguments, mut command: clap::Command) {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "rdrv", &mut script);
    ui.terminal.write_out(&script);
}
