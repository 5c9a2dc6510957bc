//! Each argument that can change a step's output is in its key, and no other argument is.

use std::collections::BTreeMap;

use crate::support::Project;

/// The key of each expression's step. `a` and `b` are two different local folders.
fn keys(expressions: &[String]) -> Vec<String> {
    let project = Project::empty();
    project.write("a/bin/file", "a");
    project.write("b/bin/other", "b");
    project.write("1.patch", "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+1\n");
    project.write("2.patch", "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+2\n");
    let key = |expression: &String| {
        let recipe = format!("a, b = local('a'), local('b')\ntargets = {{'it': {expression}}}");
        project.write("derivations/main.star", recipe);
        // An image's key is known only once its layers are packed.
        let command = if expression.starts_with("image") { "realise" } else { "plan" };
        let report = project.rdrv(&format!("{command} it --json --offline")).succeeds().json();
        let step = report["steps"].as_array().unwrap().last().unwrap();
        step["key"].as_str().unwrap_or_else(|| panic!("{expression}: {report}")).to_owned()
    };
    expressions.iter().map(key).collect()
}

/// Each change is a dict's entries, which override `defaults` in a call of `function`.
#[track_caller]
fn assert_keyed_by(function: &str, defaults: &str, in_key: &[&str], not_in_key: &[&str]) {
    let keys_of = |changes: &[&str]| {
        let call = |change: &&str| format!("{function}(**(dict({defaults}) | dict({change})))");
        keys(&Vec::from_iter(changes.iter().map(call)))
    };
    let unchanged = keys_of(&[""]).remove(0);
    let mut seen = BTreeMap::from([(unchanged.clone(), "")]);
    for (key, change) in keys_of(in_key).into_iter().zip(in_key) {
        assert_eq!(seen.insert(key, change), None, "`{change}` gives the key of another call");
    }
    for (key, change) in keys_of(not_in_key).into_iter().zip(not_in_key) {
        assert_eq!(key, unchanged, "`{change}` changes the key");
    }
}

#[test]
fn a_derivations_key() {
    let in_key = [
        "base = b",
        "base = [a, b]",
        "base = [b, a]",
        "gpu = True",
        "src = a",
        "src = b",
        "patches = ['1.patch']",
        "patches = ['2.patch']",
        "src = a, patches = ['1.patch']",
        "src = a, patches = {'bin': ['1.patch']}",
        "inputs = {'x': a}",
        "inputs = {'y': a}",
        "inputs = {'x': b}",
        "arch = 'gfx900'",
        "arch = 'gfx906'",
        "flags = {'A': '1'}",
        "flags = {'A': '2'}",
        "flags = {'B': '1'}",
        "run = 'false'",
        "run = {'one': 'true', 'two': 'false'}",
        "run = {'two': 'false', 'one': 'true'}",
        "capture = '/'",
        "capture = '/opt'",
        "compiler_cache = True",
        "compiler_cache = b",
    ];
    let not_in_key = [
        "name = 'other'",
        "base = [a]",
        "memory_per_job = '1G'",
        "disk = '1K'",
        "resumable = True",
        "public = True",
    ];
    assert_keyed_by("derivation", "name = 'it', base = a, run = 'true'", &in_key, &not_in_key);
}

#[test]
fn an_images_key() {
    let in_key = [
        "layers = [b]",
        "layers = [a, b]",
        "layers = [b, a]",
        "arch = 'gfx900'",
        "env = {'A': '1'}",
        "labels = {'A': '1'}",
        "cmd = ['true']",
        "tags = ['one']",
        "components = {}",
    ];
    let not_in_key = ["name = 'other'", "notes = ['A note.']"];
    assert_keyed_by("image", "name = 'it', layers = [a]", &in_key, &not_in_key);
}

#[test]
fn a_downloads_key() {
    let call = "(lambda address, **more: url(address, **more))";
    let defaults = "address = 'https://files.invalid/file', sha256 = 'ab' * 32";
    let in_key = [
        "sha256 = 'cd' * 32",
        "address = 'https://files.invalid/renamed'",
        "unpack = True",
        "unpack = True, strip = 1",
    ];
    let not_in_key = ["address = 'https://mirror.invalid/folder/file'", "private = True"];
    assert_keyed_by(call, defaults, &in_key, &not_in_key);
}

#[test]
fn steps_that_rearrange_files_have_distinct_keys() {
    let expressions = [
        "stack(a, b)",
        "stack(b, a)",
        "select(a, 'bin')",
        "select(b, 'bin')",
        "select(a, 'bin/*')",
        "select(a, 'bin', into = 'usr')",
        "select(a, under = 'bin')",
        "select(a, 'bin', exclude = ['bin/file'])",
        "for_arch(a, 'gfx900')",
        "for_arch(a, 'gfx906')",
        "for_arch(a, 'gfx900', shared = False)",
        "for_arch(a, None)",
    ];
    let mut seen = BTreeMap::new();
    for (key, expression) in keys(&expressions.map(str::to_owned)).into_iter().zip(expressions) {
        assert_eq!(seen.insert(key, expression), None, "`{expression}` repeats a key");
    }
}
