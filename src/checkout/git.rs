//! Running git in a checkout, with none of the user's configuration.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use super::CheckoutError;
use crate::source::git::LEAKING_VARIABLES;

#[derive(Clone, Copy)]
pub struct Git<'a>(pub &'a Path);

impl Git<'_> {
    pub fn run(self, arguments: &[&str]) -> Result<Vec<u8>, CheckoutError> {
        self.feed(arguments, |_| Ok(()))
    }

    pub fn text(self, arguments: &[&str]) -> Result<String, CheckoutError> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).into_owned())
    }

    /// `write` gives its standard input.
    pub fn feed(
        self,
        arguments: &[&str],
        write: impl FnOnce(&mut dyn Write) -> Result<(), CheckoutError> + Send,
    ) -> Result<Vec<u8>, CheckoutError> {
        let mut git = Command::new("git");
        LEAKING_VARIABLES.iter().for_each(|name| _ = git.env_remove(name));
        git.env("GIT_DIR", ".git")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        git.env("LC_ALL", "C").current_dir(self.0).args(arguments);
        git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = git.spawn().map_err(CheckoutError::NoGit)?;
        let mut input = BufWriter::new(child.stdin.take().expect("it is piped"));
        let mut written = Ok(());
        let output = std::thread::scope(|scope| {
            let written = &mut written;
            scope.spawn(move || *written = write(&mut input));
            child.wait_with_output().map_err(CheckoutError::NoGit)
        })?;
        match written {
            // Where git stops reading, its own words say more than a broken pipe.
            Ok(()) | Err(CheckoutError::NoGit(_)) if !output.status.success() => {
                let complaint = String::from_utf8_lossy(&output.stderr).trim().to_owned();
                Err(CheckoutError::Git { command: arguments.join(" "), complaint })
            }
            written => written.map(|()| output.stdout),
        }
    }
}
