//! Where a `find` looks for setuid and setgid bits.

use std::ffi::OsString;
use std::path::Path;

use crate::model::names_set_id_bit;

/// `words` are the arguments of `find`. Empty if it looks for something else.
pub fn folders_searched_for_set_id(words: &[OsString]) -> Vec<&Path> {
    let is_blind = |[test, mode]: &[OsString; 2]| {
        test == "-perm" && mode.to_str().is_some_and(names_set_id_bit)
    };
    if !words.array_windows().any(is_blind) {
        return Vec::new();
    }
    let operands = words.iter().skip_while(|&it| ["-H", "-L", "-P"].iter().any(|name| it == name));
    let starts_expression =
        |word: &OsString| word == "!" || word == "(" || word.as_encoded_bytes().starts_with(b"-");
    let folders = Vec::from_iter(operands.take_while(|it| !starts_expression(it)).map(Path::new));
    if folders.is_empty() { vec![Path::new(".")] } else { folders }
}
