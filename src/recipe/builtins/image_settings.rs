//! Validates the arguments of `image` that say how its containers start.

use std::collections::BTreeMap;

use either::Either;

use crate::model::signal_number;
use crate::recipe::arguments;
use crate::recipe::error::InputError;

/// The largest id that Docker accepts.
const MAX_ID: u32 = i32::MAX as u32;

/// Refuses a Dockerfile's `PATH=/app/bin:$PATH`, which nothing would expand.
pub fn environment(given: Vec<(String, String)>) -> Result<BTreeMap<String, String>, InputError> {
    let variables = arguments::environment(given)?;
    let names_itself = |(name, value): &(&String, &String)| {
        let mut references = value.split('$').skip(1).map(|it| it.trim_start_matches('{'));
        let ends_name = |c: char| !c.is_ascii_alphanumeric() && c != '_';
        references.any(|it| it.split(ends_name).next() == Some(name))
    };
    match variables.iter().find(names_itself) {
        Some((name, _)) => Err(InputError::new(
            format!("`${name}` in the image's `{name}` would not be expanded"),
            format!("write the whole value; `oci_env(base)[\"{name}\"]` is the base's"),
        )),
        None => Ok(variables),
    }
}

/// `USER` or `USER:GROUP`, each a name or a number.
pub fn user(given: Either<i64, &str>) -> Result<String, InputError> {
    let text = given.to_string();
    let is_valid = |part: &str| match part
        .trim_start_matches(['-', '+'])
        .bytes()
        .all(|it| it.is_ascii_digit())
    {
        true => !part.starts_with('+') && part.parse::<u32>().is_ok_and(|it| it <= MAX_ID),
        false => !part.contains(|c: char| c == ':' || c.is_whitespace() || c.is_control()),
    };
    match text.splitn(2, ':').all(is_valid) {
        true => Ok(text),
        false => Err(InputError::new(
            format!("`{text}` cannot be an image's user"),
            "write a name or a number, and if need be a group, as in \"app\" or \"1000:44\"",
        )),
    }
}

/// Each port of a number or a range, with its protocol, as the configuration has it.
pub fn ports(given: Either<i64, &str>) -> Result<Vec<String>, InputError> {
    let text = given.to_string();
    let (range, protocol) = text.split_once('/').unwrap_or((&text, "tcp"));
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let port = |text: &str| text.parse::<u16>().ok().filter(|&it| it > 0 && !text.starts_with('+'));
    let protocol = protocol.to_lowercase();
    match port(first).zip(port(last)) {
        Some((first, last)) if first <= last && ["tcp", "udp", "sctp"].contains(&&*protocol) => {
            Ok((first..=last).map(|it| format!("{it}/{protocol}")).collect())
        }
        _ => Err(InputError::new(
            format!("`{text}` is not a port"),
            "write a number from 1 to 65535, as in 8080, \"53/udp\" or \"7000-7010\"; the host's port is for `docker run -p`",
        )),
    }
}

pub fn volume(text: &str) -> Result<String, InputError> {
    let is_valid =
        text.starts_with('/') && !text.trim_matches('/').is_empty() && !text.contains([':', '\0']);
    is_valid.then(|| text.to_owned()).ok_or_else(|| {
        InputError::new(
            format!("`{text}` cannot be a volume"),
            "write an absolute path in the image, such as `/data`; the host's folder is for `docker run -v`",
        )
    })
}

/// A relative folder starts at the base's.
pub fn workdir(text: &str) -> Result<String, InputError> {
    (!text.is_empty() && !text.contains('\0')).then(|| text.to_owned()).ok_or_else(|| {
        InputError::new(
            format!("`{text}` cannot be a working folder"),
            "write a path, such as `/app`",
        )
    })
}

pub fn stop_signal(given: Either<i64, &str>) -> Result<String, InputError> {
    let text = given.to_string();
    match signal_number(&text) {
        Some(_) => Ok(text),
        None => Err(InputError::new(
            format!("`{text}` is not a signal"),
            "write one such as \"SIGINT\" or 2",
        )),
    }
}
