//! Refusing a layer or a check whose script asks `find` for attributes, which a build does not see.
//!
//! `find / -perm /6000 -exec chmod a-s {} +` would find nothing, and leave the image its setuid programs.
//! A check for such programs could not fail.
//! The sandbox notices a search that the script does not show, but only once it has run.

use std::sync::LazyLock;

use regex::Regex;

use super::call::Call;
use crate::model::{Action, Missed, Sought};
use crate::recipe::error::InputError;
use crate::recipe::pending::PendingId;

/// A test of `find`, with the negation before it and its value.
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?<not>!['"]?|-not)?\s+(?<name>-(?:perm|user|group|uid|gid))\s+['"]?(?<value>[^\s'");`]+)"#,
    )
    .expect("the pattern is valid")
});

pub fn refuse_in_layer(call: &Call<'_>, tree: PendingId) -> Result<(), InputError> {
    let is_capture =
        matches!(call.action(tree), Some(Action::Derivation(it)) if it.capture.is_some());
    if is_capture { refuse(call, tree, "layer", Missed::HINT) } else { Ok(()) }
}

pub fn refuse_in_check(call: &Call<'_>, check: PendingId) -> Result<(), InputError> {
    let hint =
        "take the image in `inputs`, and list the layers in its `blobs` folder with `tar tvf`";
    refuse(call, check, "check", hint)
}

fn refuse(call: &Call<'_>, step: PendingId, role: &str, hint: &str) -> Result<(), InputError> {
    let Some(Action::Derivation(build)) = call.action(step) else { return Ok(()) };
    let Some(test) = build.run.iter().find_map(|phase| blind_test(&phase.script)) else {
        return Ok(());
    };
    let name = &call.context.pending.borrow()[step].stem;
    Err(InputError::new(
        format!(
            "`find {test}` in the {role} `{name}` would miss files, since a build does not see owners or setuid bits"
        ),
        hint,
    ))
}

fn blind_test(script: &str) -> Option<String> {
    let script = script.replace("\\\n", " ");
    let lines = script.lines().filter(|it| !it.trim_start().starts_with('#'));
    let commands = lines.flat_map(|it| it.split(['&', '|']));
    let searches = commands.filter_map(|it| it.get(it.find("find ")?..));
    searches.flat_map(|it| TEST.captures_iter(it)).find_map(|test| {
        let (name, value) = (&test["name"], &test["value"]);
        let sought = Sought::by_test(name, value)?;
        let misses_none = test.name("not").is_some() && sought.finds_all_if_negated(value);
        (!misses_none).then(|| format!("{name} {value}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_test_that_would_miss_files_is_blind() {
        for (script, expected) in [
            ("find / -xdev -perm /6000 -type f -exec chmod a-s {} + || true", Some("-perm /6000")),
            ("find /usr \\\n  -perm -04000", Some("-perm -04000")),
            ("x=$(/usr/bin/find / -perm '-u+s')", Some("-perm -u+s")),
            ("find /srv -user old -exec chown new {} +", Some("-user old")),
            ("test -z \"$(find / -perm /6000)\"", Some("-perm /6000")),
            ("find /srv ! -uid 0", Some("-uid 0")),
            ("find /srv \\! -user app -not -group app -exec chown app: {} +", None),
            ("find . -perm -u+x -o -perm /022 -o -perm 1777 -o -perm $modes", None),
            ("# find / -perm /6000\nfind /opt -name '*.a' -delete; pip install --user x", None),
            ("find /srv -empty -delete && java -user x", None),
        ] {
            assert_eq!(blind_test(script).as_deref(), expected, "{script}");
        }
    }
}
