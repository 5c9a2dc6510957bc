//! Projects that depend on projects.

mod addresses;
mod confinement;
mod inputs;
mod overrides;
mod shipped;

/// A recipe for an input. Its one step copies the input's own file `data/value`.
const LIBRARY: &str = r#"
def library(base):
    return derivation(name = "library", base = base, src = local("data"), run = "cp value /out")
"#;

/// A top project's recipe that builds [`LIBRARY`] of the input `team`.
const USER: &str = "load('@team//library.star', 'library')\ntargets = {'it': library(BASE)}";

/// A script that writes an input with [`LIBRARY`] into the working folder.
fn library_with(value: &str) -> String {
    format!(
        "mkdir -p data derivations; echo {value} > data/value
        cat > derivations/library.star <<'END'{LIBRARY}END\n"
    )
}
