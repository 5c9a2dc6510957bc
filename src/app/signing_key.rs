//! Reading the key that signs what is pushed.

use std::ffi::OsStr;
use std::path::Path;

use super::failure::Failure;
use crate::cache::SigningKey;

pub const KEY_VARIABLE: &str = "RDRV_SIGNING_KEY";

pub fn signing_key(file: Option<&Path>) -> Result<Option<SigningKey>, Failure> {
    Ok(signing_key_text(file)?.and_then(|text| SigningKey::parse(&text)))
}

/// The flag and the variable each hold a path, or the key itself, as a CI secret does. So no message
/// repeats their value.
pub fn signing_key_text(file: Option<&Path>) -> Result<Option<String>, Failure> {
    let from_variable = std::env::var_os(KEY_VARIABLE).filter(|value| !value.is_empty());
    let (origin, given): (_, &OsStr) = match (file, &from_variable) {
        (Some(path), _) => ("`--signing-key`", path.as_ref()),
        (None, Some(value)) => (KEY_VARIABLE, value),
        (None, None) => return Ok(None),
    };
    let wrong = |problem: String| {
        Failure::bad_input(format!("{origin} {problem}"))
            .hint("a signing key is the file that `rdrv keygen FILE` writes")
    };
    let text = match given.to_str().filter(|text| SigningKey::looks_like_one(text)) {
        Some(text) => text.to_owned(),
        None => std::fs::read_to_string(Path::new(given))
            .map_err(|error| wrong(format!("names no file that can be read: {error}")))?,
    };
    SigningKey::parse(&text)
        .map(|_| Some(text))
        .ok_or_else(|| wrong("is not a signing key".to_owned()))
}
