//! Every name that a recipe can use without loading it.

use starlark::environment::{Globals, GlobalsBuilder, LibraryExtension};

use super::{debs, images, overrides, questions, settings, sources, steps, utilities, wheels};

pub fn globals() -> Globals {
    use LibraryExtension::{Filter, Json, Map, Partial, Print, StructType};
    GlobalsBuilder::extended_by(&[Filter, Json, Map, Partial, Print, StructType])
        .with(settings::functions)
        .with(sources::functions)
        .with(debs::functions)
        .with(wheels::functions)
        .with(questions::functions)
        .with(utilities::functions)
        .with(steps::functions)
        .with(overrides::functions)
        .with(images::functions)
        .build()
}
