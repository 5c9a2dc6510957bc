//! Which setuid and setgid bits a `chmod` means to take away.
//!
//! A build does not see those bits on its base's files. So `chmod u-s` and `chmod go-w` make the same
//! system call, and only the command line tells them apart. uutils 0.8 makes no call if it sees nothing to change.

use std::ffi::OsString;
use std::path::Path;

use crate::model::{SET_ID_BITS, SETGID, SETUID, is_symbolic_mode};

/// The command line of a `chmod`. The default stands for any other program, which sets the whole mode.
#[derive(Default)]
pub struct Chmod<'a> {
    symbolic_mode: Option<&'a str>,
    pub files: Vec<&'a Path>,
    pub is_recursive: bool,
}

impl<'a> Chmod<'a> {
    pub fn parse(words: &'a [OsString]) -> Self {
        let (mut chmod, mut has_mode, mut has_options) = (Self::default(), false, true);
        for word in words {
            let text = word.to_str().unwrap_or_default();
            let letters = text.strip_prefix('-').filter(|_| has_options);
            match letters {
                Some("-") => has_options = false,
                Some(long) if long.starts_with('-') => {
                    chmod.is_recursive |= long == "-recursive";
                    has_mode |= long.starts_with("-reference=");
                }
                Some(short) if short.chars().all(|it| "cfhvHLPR".contains(it)) => {
                    chmod.is_recursive |= short.contains('R');
                }
                _ if has_mode => chmod.files.push(word.as_ref()),
                _ => {
                    (chmod.symbolic_mode, has_mode) = (is_symbolic_mode(text).then_some(text), true)
                }
            }
        }
        chmod
    }

    pub fn cleared_bits(&self, is_folder: bool) -> u32 {
        match self.symbolic_mode {
            Some(mode) => mode.split(',').fold(0, |bits, it| bits | cleared_by(it, is_folder)),
            // `chmod 755` leaves a folder's setgid bit.
            None if is_folder => 0,
            None => SET_ID_BITS,
        }
    }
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
            let line = ["chmod", "-f", "--", mode, path.to_str().unwrap()].map(OsString::from);
            std::process::Command::new(&line[0]).args(&line[1..]).status().unwrap();
            let gone = SET_ID_BITS & !path.metadata().unwrap().mode();
            let chmod = Chmod::parse(&line[1..]);
            assert_eq!(chmod.cleared_bits(is_folder), gone, "{mode}, folder: {is_folder}");
            assert_eq!(chmod.files, [path]);
        }
    }
}
