//! Starlark's evaluator with our limits, and its errors in our form.

use starlark::environment::Module;
use starlark::eval::{BeforeStmtFunc, Evaluator};
use starlark::{ErrorKind, PrintHandler};

use crate::model::Reporter;
use crate::recipe::builtins::Context;
use crate::recipe::error::InputError;
use crate::recipe::text::location_of;
use crate::recipe::watchdog::{MAX_MEMORY, MAX_TIME, Position, RUNAWAY_HINT, Watch, too_much_time};

/// Far above what any real recipe needs; a runaway one is stopped within seconds.
const MAX_TICKS: u64 = 100_000_000;

pub fn evaluator<'v, 'a>(
    module: &'a Module<'v>,
    context: &'a Context,
    printer: &'a Printer<'a>,
) -> Result<Evaluator<'v, 'a, 'a>, InputError> {
    let mut eval = Evaluator::new(module);
    eval.extra = Some(context);
    eval.set_print_handler(printer);
    eval.before_stmt_for_dap(BeforeStmtFunc::from_dyn(Box::new(Watch::since(
        context.started.get(),
    ))));
    eval.set_check_cancelled(Box::new(|| {
        printer.0.check_cancelled().is_err() || context.started.get().elapsed() > MAX_TIME
    }));
    let limited =
        eval.set_max_tick_count(MAX_TICKS).and_then(|()| eval.set_max_heap_size(MAX_MEMORY));
    limited.map_err(|error| explain(starlark::Error::new_other(error)))?;
    Ok(eval)
}

pub struct Printer<'a>(pub &'a dyn Reporter, pub &'a Context);

impl PrintHandler for Printer<'_> {
    fn println(&self, text: &str) -> starlark::Result<()> {
        if self.1.printed.borrow_mut().is_new(text) {
            self.0.print(text);
        }
        Ok(())
    }
}

/// Converts Starlark's error, with its location, its callers and a hint.
pub fn explain(error: starlark::Error) -> InputError {
    const MAX_CALLERS: usize = 8;
    let callers =
        error.call_stack().frames.iter().rev().filter_map(|frame| frame.location.as_ref());
    let mut locations: Vec<_> = error.span().into_iter().chain(callers).map(location_of).collect();
    locations.dedup_by(|a, b| (&a.file, a.line) == (&b.file, b.line));
    locations.truncate(MAX_CALLERS);
    // An error from one of Starlark's limits may have no location.
    if locations.is_empty() && matches!(error.kind(), ErrorKind::Other(_)) {
        locations.extend(Position::last());
    }
    let hint = match error.kind() {
        ErrorKind::Native(cause) if let Some(error) = cause.downcast_ref::<InputError>() => {
            return error.clone().at(locations);
        }
        ErrorKind::Other(cause) if cause.to_string() == "Evaluation cancelled" => {
            return match crate::runtime::check_cancelled() {
                Ok(()) => too_much_time().at(locations),
                Err(cancelled) => cancelled.into(),
            };
        }
        ErrorKind::Other(cause) if cause.to_string().contains(" limit of ") => RUNAWAY_HINT,
        ErrorKind::Parser(_) => {
            "recipes are Starlark: Python's syntax, without `import`, `class`, `while` and `try`"
        }
        ErrorKind::Scope(_) => "define the name above, or `load` it from the file that does",
        ErrorKind::Fail(_) => {
            let hint =
                "the recipe refuses these settings or this arch; `rdrv list` shows the choices";
            return InputError::refusal(error.without_diagnostic(), hint).at(locations);
        }
        ErrorKind::StackOverflow(_) => {
            "a function calls itself without end, or a step needs itself"
        }
        _ => {
            "check the values on this line; the manual's page on recipes gives each function's arguments"
        }
    };
    InputError::new(error.without_diagnostic(), hint).at(locations)
}
