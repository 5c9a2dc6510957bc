use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use crate::app::Failure;
use crate::cache::SigningKey;
use crate::cli::ui::Ui;
use crate::store::fs::At;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the secret key; it must not exist
    file: PathBuf,
}

pub fn run(ui: &Ui, Arguments { file }: &Arguments) -> Result<(), Failure> {
    let key = SigningKey::generate().at("make a key for", file)?;
    let mut secret = match File::options().write(true).create_new(true).mode(0o600).open(file) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let hint = "name a new file: what that key has signed would no longer be trusted";
            return Err(
                Failure::bad_input(format!("`{}` exists already", file.display())).hint(hint)
            );
        }
        opened => opened.at("create", file)?,
    };
    writeln!(secret, "{}", key.reveal()).and_then(|()| secret.sync_all()).at("write", file)?;
    match ui.is_json {
        true => ui.say_json(&serde_json::json!({"public_key": key.public()})),
        false => ui.say(key.public().to_string()),
    }
    Ok(())
}
