//! Validates the arguments that recipes pass, and converts them to the types that rdrv trusts.

use std::collections::{BTreeMap, BTreeSet};

use url::Url;

use super::error::InputError;
use crate::model::{ArchSet, ByteSize, Patterns, Requirement, Sha256, TreePath};
use crate::recipe::project::{FileKind, Project};
use crate::source::git;

/// Set by rdrv from other arguments.
const RESERVED_VARIABLES: [&str; 2] = ["ARCH", "JOBS"];

/// Linux's `MAX_ARG_STRLEN`, for the name, `=`, the value and a NUL.
const MAX_VARIABLE_SIZE: usize = 128 << 10;
/// Linux allows 2 MiB with a build's stack. The rest is for rdrv's own variables and for arguments.
const MAX_ENVIRONMENT_SIZE: usize = 2000 << 10;
/// The `=`, the NUL and a pointer.
const VARIABLE_OVERHEAD: usize = 10;
const LONG_VALUE_HINT: &str =
    "put long text into the script, or into a file among the step's `inputs`";

/// A name that is safe as a file name, in a command line and on a terminal.
pub fn name(what: &str, name: &str) -> Result<String, InputError> {
    let is_valid = name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-+.".contains(c));
    let hint =
        "use up to 100 letters, digits, `_`, `-`, `+` and `.`, starting with a letter or digit";
    is_valid
        .then(|| name.to_owned())
        .ok_or_else(|| InputError::new(format!("`{name}` cannot be the name of {what}"), hint))
}

pub fn tag(tag: &str) -> Result<String, InputError> {
    let is_valid = name("a tag", tag).is_ok() && !tag.contains('+');
    let hint =
        "use letters, digits, `_`, `-` and `.`; `arch.replace(\";\", \"-\")` suits several arches";
    is_valid
        .then(|| tag.to_owned())
        .ok_or_else(|| InputError::new(format!("`{tag}` cannot be an image's tag"), hint))
}

pub fn arch(text: Option<&str>) -> Result<Option<ArchSet>, InputError> {
    text.map(arches).transpose()
}

pub fn arches(text: &str) -> Result<ArchSet, InputError> {
    text.parse().map_err(|error| {
        InputError::new(error, "pass on the `arch` that the target's function was given")
    })
}

pub fn size(text: Option<&str>) -> Result<Option<ByteSize>, InputError> {
    text.map(str::parse)
        .transpose()
        .map_err(|error| InputError::new(error, "write a number and one of K, M, G and T"))
}

pub fn sha256(text: Option<&str>) -> Result<Option<Sha256>, InputError> {
    let parsed = text.map(|text| text.trim().trim_start_matches("sha256:").parse()).transpose();
    parsed.map_err(|error| {
        InputError::new(
            error,
            "give what `sha256sum` prints, or leave `sha256` out and the lock will hold it",
        )
    })
}

pub fn tree_path(text: &str) -> Result<TreePath, InputError> {
    TreePath::parse(text)
        .map_err(|error| InputError::new(error, "write a plain path, such as `/opt/rocm`"))
}

pub fn patterns(texts: Vec<String>) -> Result<Patterns, InputError> {
    Patterns::new(texts).map_err(|error| {
        InputError::new(error, "patterns may hold `*`, `**`, `?`, `[a-z]` and `{a,b}`")
    })
}

/// The address of an index or a repository, below which its files lie.
pub fn url(text: &str) -> Result<Url, InputError> {
    Some(url_with_query(text)?).filter(|url| url.query().is_none()).ok_or_else(query_in_address)
}

pub fn url_with_query(text: &str) -> Result<Url, InputError> {
    let hint = "write an address that starts with `https://`, `http://` or `file:///`";
    let url = Url::parse(text)
        .map_err(|error| InputError::new(format!("`{text}` is not an address: {error}"), hint))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(credentials_in_address());
    }
    let is_usable = ["http", "https"].contains(&url.scheme())
        || url.scheme() == "file" && url.to_file_path().is_ok();
    is_usable
        .then_some(url)
        .ok_or_else(|| InputError::new(format!("rdrv cannot fetch `{text}`"), hint))
}

/// The last name in an address's path.
pub fn file_name(url: &Url) -> TreePath {
    let path: Vec<u8> = percent_encoding::percent_decode_str(url.path()).collect();
    let name = path.rsplit(|&byte| byte == b'/').find(|name| !name.is_empty()).unwrap_or_default();
    let name = TreePath::parse(String::from_utf8_lossy(name).as_bytes())
        .ok()
        .filter(|name| !name.is_root());
    name.or_else(|| TreePath::parse("download").ok()).unwrap_or_default()
}

pub fn environment(
    variables: Vec<(String, String)>,
) -> Result<BTreeMap<String, String>, InputError> {
    for (name, value) in &variables {
        let is_name = !name.starts_with(|c: char| c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if name.is_empty() || !is_name {
            return Err(InputError::new(
                format!("`{name}` cannot be the name of a variable"),
                "use letters, digits and `_`",
            ));
        }
        if name.len() + value.len() + 2 > MAX_VARIABLE_SIZE {
            let limit = ByteSize(MAX_VARIABLE_SIZE as u64);
            let message =
                format!("`{name}` is longer than the {limit} that Linux allows a variable");
            return Err(InputError::new(message, LONG_VALUE_HINT));
        }
        if value.contains('\0') {
            return Err(InputError::new(
                format!("the value of `{name}` holds a NUL character"),
                "remove it: an environment variable cannot hold NUL",
            ));
        }
    }
    let size = |(name, value): &(String, String)| name.len() + value.len() + VARIABLE_OVERHEAD;
    if variables.iter().map(size).sum::<usize>() > MAX_ENVIRONMENT_SIZE
        && let Some((longest, _)) = variables.iter().max_by_key(|it| size(it))
    {
        let limit = ByteSize(MAX_ENVIRONMENT_SIZE as u64);
        let message = format!("these variables take more than {limit}; the longest is `{longest}`");
        return Err(InputError::new(message, LONG_VALUE_HINT));
    }
    Ok(variables.into_iter().collect())
}

pub fn components(
    entries: Vec<(String, &str)>,
) -> Result<BTreeMap<String, Requirement>, InputError> {
    let read = |(name, requirement): (String, &str)| match requirement {
        "gpu" => Ok((name, Requirement::Gpu)),
        "cpu" => Ok((name, Requirement::Cpu)),
        _ => Err(InputError::new(
            format!("`{requirement}` is not what a component can be required to have"),
            "write \"gpu\" for one that must run on the arch, or \"cpu\" for one that must only load",
        )),
    };
    entries.into_iter().map(read).collect()
}

pub fn flags(variables: Vec<(String, String)>) -> Result<BTreeMap<String, String>, InputError> {
    let flags = environment(variables)?;
    match RESERVED_VARIABLES.iter().find(|name| flags.contains_key(**name)) {
        Some(name) => Err(InputError::new(
            format!("rdrv sets `{name}` itself"),
            "use `arch` for $ARCH, and `--jobs` or `memory_per_job` for $JOBS",
        )),
        None => Ok(flags),
    }
}

/// Checks that `path` is absolute, and names a folder of this machine.
pub fn host_folder(project: &Project, path: &str) -> Result<String, InputError> {
    let hint =
        "name a folder of this machine by its absolute path; `local` takes the project's own";
    match std::path::Path::new(path) {
        folder if !folder.is_absolute() => {
            Err(InputError::new(format!("`{path}` is not absolute"), hint))
        }
        folder if project.disk.kind(folder) != FileKind::Folder => {
            Err(InputError::new(format!("there is no folder `{path}`"), hint))
        }
        _ => Ok(path.to_owned()),
    }
}

/// Checks a git address, and returns the stem of its steps.
pub fn repository(address: &str) -> Result<String, InputError> {
    let url = git::as_url(address).ok_or_else(|| {
        let hint = "write `https://HOST/PATH`, `git@HOST:PATH` or an absolute path";
        InputError::new("this is not the address of a git repository", hint)
    })?;
    if url.password().is_some() || url.scheme().starts_with("http") && !url.username().is_empty() {
        return Err(credentials_in_address());
    }
    if url.scheme().starts_with("http") && url.query().is_some() {
        return Err(query_in_address());
    }
    let name = url.path().trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/');
    Ok(format!("git:{}", name.rsplit('/').next().unwrap_or_default()))
}

pub fn git_ref(name: &str) -> Result<String, InputError> {
    let is_forbidden = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
    if name.is_empty()
        || name.starts_with('-')
        || name.contains(is_forbidden)
        || name.contains("..")
    {
        let hint = "name a branch or a tag, or give a commit's full id";
        return Err(InputError::new(format!("`{name}` is not a git ref"), hint));
    }
    Ok(name.to_owned())
}

/// Sorted and deduplicated, so that order and duplicates do not change a key.
pub fn git_paths(paths: &[&str]) -> Result<Vec<TreePath>, InputError> {
    let paths: BTreeSet<_> = paths.iter().map(|path| tree_path(path)).collect::<Result<_, _>>()?;
    match paths.is_empty() {
        true => Err(InputError::new("`paths` is empty", "leave it out to take everything")),
        false => Ok(Vec::from_iter(paths)),
    }
}

fn credentials_in_address() -> InputError {
    InputError::new(
        "the address holds credentials",
        "take them out: they would end up in the lock and in logs",
    )
}

fn query_in_address() -> InputError {
    InputError::new(
        "this kind of address cannot have a query",
        "take it out; a token belongs in netrc",
    )
}
