//! Which project a call of a built-in function belongs to, and what that project may reach.

use starlark::codemap::FileSpan;
use starlark::eval::Evaluator;
use starlark::syntax::{AstModule, Dialect};
use starlark_syntax::syntax::ast::{ArgumentP, ExprP, StmtP};

use super::values::Context;
use crate::model::{Logins, Secret};
use crate::recipe::error::InputError;
use crate::recipe::inputs::Owner;
use crate::recipe::text::path_of;
use crate::source::git;

pub struct Callers<'a> {
    context: &'a Context,
    /// The calls that have led here, innermost first. Empty if the project has no inputs.
    calls: Vec<(Owner, FileSpan)>,
}

impl<'a> Callers<'a> {
    pub fn of(context: &'a Context, eval: &Evaluator<'_, '_, '_>) -> Self {
        let frames =
            if context.inputs.all.is_empty() { Vec::new() } else { eval.call_stack().frames };
        let spans = frames.into_iter().rev().filter_map(|frame| frame.location);
        let calls = spans.map(|it| (context.inputs.owner_of(it.filename()).0, it)).collect();
        Self { context, calls }
    }

    /// The project in whose file the call stands. Paths are relative to it.
    pub fn owner(&self) -> Owner {
        self.calls.first().map_or(Owner::Top, |(owner, _)| *owner)
    }

    /// The projects that the paths in `patches` may be relative to, outermost first: the owner, and
    /// each caller that has handed it `patches`.
    pub fn patch_owners(&self) -> Vec<Owner> {
        let mut owners = vec![self.owner()];
        for (owner, call) in &self.calls {
            if owners.first() != Some(owner) {
                if !passes_patches(call.source_span()) {
                    break;
                }
                owners.insert(0, *owner);
            }
        }
        owners
    }

    /// Set if a private input has a part in this call, so that the step may quote its recipes.
    pub fn secret(&self) -> Option<Secret> {
        // What `once` makes with no arguments is the same for every caller.
        let is_shared = |call: &str| call.starts_with("once(") && !call.contains(',');
        for (owner, call) in &self.calls {
            match self.context.inputs.get(*owner) {
                Some(input) if input.is_private => {
                    return Some(Secret::DescribedBy(input.label.clone()));
                }
                Some(input) if input.is_shipped() && is_shared(call.source_span()) => break,
                _ => {}
            }
        }
        None
    }

    /// The project that has chosen an address. rdrv's own recipes act for their caller.
    fn principal(&self) -> Owner {
        let is_shipped = |owner| self.context.inputs.get(owner).is_some_and(|it| it.is_shipped());
        self.calls.iter().map(|(owner, _)| *owner).find(|it| !is_shipped(*it)).unwrap_or(Owner::Top)
    }

    pub fn logins(&self) -> Logins {
        self.context.project_of(self.principal()).logins().clone()
    }

    /// Refuses an address on this machine that another project has chosen.
    pub fn check_reach(&self, address: &str) -> Result<(), InputError> {
        let Context { project: top, settings, .. } = self.context;
        let project = self.context.project_of(self.principal());
        let is_local = git::as_url(address).is_some_and(|it| it.scheme() == "file");
        // A mirror may be a folder, which `..` would lead out of.
        let climbs = address.split(['/', ':']).any(|it| it == "..");
        let is_given = || path_of(address).is_some_and(|it| settings.give_path(&it, top.is_own()));
        match project.is_own() || !(is_local || climbs || address.starts_with('/')) || is_given() {
            true => Ok(()),
            false => Err(project.cannot_reach(address)),
        }
    }
}

/// Whether the call with this text has an argument `patches`, or `**` that may hold one.
fn passes_patches(call: &str) -> bool {
    let dialect = Dialect { enable_f_strings: true, ..Dialect::Extended };
    let Ok(ast) = AstModule::parse("", format!("({call})"), &dialect) else { return false };
    let StmtP::Expression(expression) = &ast.statement().node else { return false };
    let ExprP::Call(_, arguments) = &expression.node else { return false };
    let mut arguments = arguments.args.iter();
    arguments.any(|it| it.name() == Some("patches") || matches!(it.node, ArgumentP::KwArgs(_)))
}
