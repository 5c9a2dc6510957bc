//! The functions that recipes call. `docs/recipes.md` and `docs/sources.md` are their reference.

#![allow(clippy::too_many_arguments, reason = "these are Starlark's named arguments")]

mod debs;
mod images;
mod questions;
mod settings;
mod sources;
mod steps;
mod utilities;
mod values;
mod wheels;

use starlark::environment::{Globals, GlobalsBuilder, LibraryExtension};
use starlark::eval::Evaluator;
use starlark::values::dict::UnpackDictEntries;
use starlark::values::list_or_tuple::UnpackListOrTuple;
pub use values::{Context, TreeValue};

use super::answers::{Keeping, Need};
use super::draft::{Draft, Kind};
use super::error::Mistake;
use super::query::Query;
use crate::model::{ArchSet, Location, Privacy, Secret};

type List<T> = UnpackListOrTuple<T>;
type Dict<T> = UnpackDictEntries<String, T>;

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
        .with(images::functions)
        .build()
}

pub fn location(span: &starlark::codemap::FileSpan) -> Location {
    let start = span.resolve_span().begin;
    let text = span.file.source_line(start.line).to_owned();
    Location {
        file: span.filename().to_owned(),
        line: start.line + 1,
        column: start.column + 1,
        text,
    }
}

/// One call of one of the functions.
struct Call<'a> {
    context: &'a Context,
    location: Option<Location>,
}

impl<'a> Call<'a> {
    fn of(eval: &Evaluator<'_, 'a, '_>) -> anyhow::Result<Self> {
        let context = eval.extra.and_then(|extra| extra.downcast_ref::<Context>());
        let context = context.ok_or_else(|| anyhow::anyhow!("a recipe ran without its context"))?;
        Ok(Self { context, location: eval.call_stack_top_location().as_ref().map(location) })
    }

    /// A question of the recipe's own. `name` is as `git:NAME`.
    fn need(&self, query: Query, name: String) -> Result<Need, Mistake> {
        let need = Need::new(query, name, self.location.clone(), self.keeping()?);
        Ok(Need { is_secret: self.after_reading().is_some(), ..need })
    }

    /// Why text that the recipe passes now may be private.
    fn after_reading(&self) -> Option<Secret> {
        let read = self.context.private_read.borrow();
        read.as_ref().map(|it| Secret::AfterReading(it.source.clone()))
    }

    fn keeping(&self) -> Result<Keeping, Mistake> {
        self.context.asking.get().ok_or_else(|| {
            let hint = "ask it inside a function, so that only the targets which need the answer wait for it";
            Mistake::new("a question cannot be asked at the top of a file", hint)
        })
    }

    /// Stops the evaluation if the answer is not known yet.
    fn answer(&self, need: &Need) -> anyhow::Result<serde_json::Value> {
        Ok(self.context.answers.borrow_mut().fact(need)?)
    }

    fn add(&self, stem: String, arch: Option<ArchSet>, kind: Kind, is_private: bool) -> TreeValue {
        // A `local` is a path of the project, and has marks of its own.
        let quoted = self.after_reading().filter(|_| !matches!(kind, Kind::Local { .. }));
        let secret = is_private.then_some(Secret::Marked).or(quoted);
        self.add_as(stem, arch, kind, Privacy { secret, is_public: false })
    }

    fn add_as(
        &self,
        stem: String,
        arch: Option<ArchSet>,
        kind: Kind,
        privacy: Privacy,
    ) -> TreeValue {
        let (follows_private_read, location) =
            (self.after_reading().is_some(), self.location.clone());
        let draft = Draft { stem, arch, kind, privacy, follows_private_read, location };
        self.context.marks.borrow_mut().note(&self.context.project, &draft);
        TreeValue::new(self.context.drafts.borrow_mut().add(draft))
    }
}
