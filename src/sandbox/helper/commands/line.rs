//! Which command a program has been started as.

use std::ffi::OsString;
use std::path::Path;

const WATCHED: [&str; 4] = ["chmod", "cp", "find", "install"];
/// The programs that hold many commands, and take one's name as their first argument.
const MULTI_CALL: [&str; 2] = ["busybox", "coreutils"];

/// Whether the program's command line is worth reading.
pub fn is_watched(program: &Path) -> bool {
    WATCHED.iter().chain(&MULTI_CALL).any(|name| program.ends_with(name))
}

/// The words after the command's name. `None` if `line` runs another command.
pub fn words_of<'a>(command: &str, line: &'a [OsString]) -> Option<&'a [OsString]> {
    let first = Path::new(line.first()?);
    let skipped = usize::from(MULTI_CALL.iter().any(|name| first.ends_with(name)));
    let (program, words) = line[skipped..].split_first()?;
    Path::new(program).ends_with(command).then_some(words)
}
