//! Which bits of a mode a `chmod` means to set or to take away.
//!
//! A build does not see the setuid and setgid bits of its base's files. So `chmod u-s` and `chmod go-w` make the same
//! system call, and only the command line tells them apart. uutils 0.8 makes no call if it sees nothing to change.

use std::ffi::OsString;
use std::path::Path;

use crate::model::{PERMISSION_BITS, SET_ID_BITS, SETGID, SETUID, is_symbolic_mode};
use crate::sandbox::spec::UMASK;

/// The command line of a `chmod`. The default stands for any other program, which sets the whole mode.
#[derive(Default)]
pub struct Chmod<'a> {
    /// Empty for `--reference`.
    mode: Option<&'a str>,
    pub files: Vec<&'a Path>,
    pub is_recursive: bool,
}

impl<'a> Chmod<'a> {
    pub fn with_mode(mode: Option<&'a str>) -> Self {
        Self { mode, ..Self::default() }
    }

    pub fn parse(words: &'a [OsString]) -> Self {
        let (mut chmod, mut has_options) = (Self::default(), true);
        for word in words {
            let text = word.to_str().unwrap_or_default();
            let letters = text.strip_prefix('-').filter(|_| has_options);
            match letters {
                Some("-") => has_options = false,
                Some(long) if long.starts_with('-') => {
                    chmod.is_recursive |= long == "-recursive";
                    chmod.mode = chmod.mode.or(long.starts_with("-reference=").then_some(""));
                }
                Some(short) if short.chars().all(|it| "cfhvHLPR".contains(it)) => {
                    chmod.is_recursive |= short.contains('R');
                }
                _ if chmod.mode.is_some() => chmod.files.push(word.as_ref()),
                _ => chmod.mode = Some(text),
            }
        }
        chmod
    }

    pub fn cleared_bits(&self, is_folder: bool) -> u32 {
        match self.mode {
            Some(mode) if is_symbolic_mode(mode) => {
                mode.split(',').fold(0, |bits, it| bits | cleared_by(it, is_folder))
            }
            Some(mode) if let Some(bits) = octal_after('-', mode) => bits & SET_ID_BITS,
            Some(mode) if mode.starts_with('+') => 0,
            // `chmod 755` leaves a folder's setgid bit, and `chmod 00755` does not.
            Some(mode) if is_folder && mode.len() < 5 && !mode.starts_with('=') => 0,
            _ => SET_ID_BITS,
        }
    }

    /// The permission bits of a folder whose new value does not depend on the old one.
    pub fn given_bits(&self) -> u32 {
        match self.mode {
            Some(mode) if is_symbolic_mode(mode) => {
                mode.split(',').fold(0, |bits, it| bits | given_by(it))
            }
            Some(mode) if let Some(bits) = octal_after('+', mode).or(octal_after('-', mode)) => {
                bits & PERMISSION_BITS
            }
            _ => PERMISSION_BITS,
        }
    }
}

fn octal_after(operator: char, mode: &str) -> Option<u32> {
    u32::from_str_radix(mode.strip_prefix(operator)?, 8).ok()
}

/// Splits a clause such as `go-w` or `u=rw+x` into whom it is for and what it does.
fn split_clause(clause: &str) -> (&str, &str) {
    clause.split_at(clause.find(['+', '-', '=']).unwrap_or(0))
}

fn cleared_by(clause: &str, is_folder: bool) -> u32 {
    let (who, actions) = split_clause(clause);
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

fn given_by(clause: &str) -> u32 {
    let bits_of = |letter| match letter {
        'u' => 0o700,
        'g' => 0o070,
        'o' => 0o1007,
        'a' | '=' => PERMISSION_BITS,
        'r' => 0o444,
        'w' => 0o222,
        'x' | 'X' => 0o111,
        't' => 0o1000,
        _ => 0,
    };
    let union = |letters: &str| letters.chars().fold(0, |bits, it| bits | bits_of(it));
    let (who, actions) = split_clause(clause);
    // `g+u` copies the owner's bits, which on a folder are nearly always all set.
    let actions = &actions.replace('u', "rwx");
    match who {
        // `o=g` copies bits that the build sees as set, and that may really be clear.
        _ if actions.contains(['g', 'o']) => 0,
        "" if actions.contains('=') => PERMISSION_BITS,
        "" => union(actions) & !UMASK,
        _ => union(actions) & union(who),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};

    use super::*;

    #[test]
    fn it_agrees_with_the_systems_chmod() {
        let modes = "u-s g-s -s a-s o-s go-w a+rX +x u=rwx,go=rx o= g=r u-w+s u+x,g-sw -w 755 0755 00755 =755 +0111 -0022 -6000";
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

    #[test]
    fn the_given_bits_are_those_that_the_systems_chmod_makes_equal() {
        for mode in "750 go-w a+rX +w -w =rx o= g=r u-w+s u+x,g-sw +t o+t a= +0111 -0022".split(' ')
        {
            let [none, all] = [0, PERMISSION_BITS].map(|old| {
                let folder = tempfile::tempdir().unwrap();
                let script = format!("umask 022; chmod {old:o} $0; chmod -f -- {mode} $0; stat -c %a $0; chmod 700 $0");
                let mut shell = std::process::Command::new("sh");
                let new = shell.args(["-c", &script]).arg(folder.path()).output().unwrap().stdout;
                u32::from_str_radix(str::from_utf8(&new).unwrap().trim(), 8).unwrap()
            });
            let equal = PERMISSION_BITS & !(none ^ all);
            assert_eq!(Chmod::with_mode(Some(mode)).given_bits(), equal, "{mode}");
        }
    }
}
