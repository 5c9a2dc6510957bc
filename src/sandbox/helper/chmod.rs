//! Which setuid and setgid bits a `chmod` means to take away.
//!
//! A build does not see those bits on its base's files. So `chmod u-s` and `chmod go-w` make the same
//! system call, and only the command line tells them apart.

use crate::model::SET_ID_BITS;

const SETUID: u32 = 0o4000;
const SETGID: u32 = 0o2000;

/// For a call by the process with these `arguments`.
pub fn cleared_bits(arguments: &[String], is_folder: bool) -> u32 {
    match symbolic_mode(arguments) {
        Some(mode) => mode.split(',').fold(0, |bits, it| bits | cleared_by(it, is_folder)),
        // `chmod 755` leaves a folder's setgid bit.
        None if is_folder => 0,
        None => SET_ID_BITS,
    }
}

fn symbolic_mode(arguments: &[String]) -> Option<&str> {
    let is_named = |word: &String, name| word.rsplit('/').next() == Some(name);
    let skipped = usize::from(is_named(arguments.first()?, "busybox"));
    let (program, rest) = arguments[skipped..].split_first()?;
    let is_option = |word: &str| {
        let is_short = |letters: &str| letters.chars().all(|it| "cfhvHLPR".contains(it));
        word.starts_with("--") || word.strip_prefix('-').is_some_and(is_short)
    };
    let mode = rest.iter().find(|it| !is_option(it))?;
    let is_symbolic =
        mode.contains(['+', '-', '=']) && mode.chars().all(|it| "ugoa+-=rwxXst,".contains(it));
    (is_named(program, "chmod") && is_symbolic).then_some(mode)
}

/// `clause` is such as `go-w` or `u=rw+x`.
fn cleared_by(clause: &str, is_folder: bool) -> u32 {
    let (who, actions) = clause.split_at(clause.find(['+', '-', '=']).unwrap_or(0));
    let takes_s = actions
        .split('-')
        .skip(1)
        .any(|it| it.split(['+', '=']).take(1).any(|it| it.contains('s')));
    let names = |letter| who.is_empty() || who.contains([letter, 'a']);
    match takes_s || actions.contains('=') && !is_folder {
        true => SETUID * u32::from(names('u')) + SETGID * u32::from(names('g')),
        false => 0,
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use super::*;

    #[test]
    fn it_agrees_with_the_systems_chmod() {
        let modes = "u-s g-s -s a-s o-s go-w a+rX +x u=rwx,go=rx o= g=r u-w+s u+x,g-sw -w 755";
        for (mode, is_folder) in modes.split(' ').flat_map(|it| [(it, false), (it, true)]) {
            let folder = tempfile::tempdir().unwrap();
            let file = tempfile::NamedTempFile::new_in(&folder).unwrap();
            let path = if is_folder { folder.path() } else { file.path() };
            std::fs::set_permissions(path, PermissionsExt::from_mode(0o6755)).unwrap();
            let line = ["chmod", "-f", "--", mode, path.to_str().unwrap()].map(str::to_owned);
            std::process::Command::new(&line[0]).args(&line[1..]).status().unwrap();
            let gone = SET_ID_BITS & !path.metadata().unwrap().mode();
            assert_eq!(cleared_bits(&line, is_folder), gone, "{mode}, folder: {is_folder}");
        }
    }
}
