//! The statement that the interpreter is at, where another thread can read it.

use std::sync::Mutex;

use starlark::codemap::FileSpan;
use starlark::syntax::AstModule;
use starlark_syntax::syntax::ast::{AstExpr, AstStmt, ExprP, StmtP};
use starlark_syntax::syntax::top_level_stmts::top_level_stmts;

use crate::model::Location;
use crate::recipe::error::InputError;
use crate::recipe::text::location_of;
use crate::runtime::Locked;

static CURRENT: Mutex<Position> = Mutex::new(Position { last: None, statements: Vec::new() });

pub struct Position {
    /// The statement that began last, and whether that was outside all functions.
    last: Option<(FileSpan, bool)>,
    /// The top-level statements of the file that is being loaded.
    statements: Vec<Statement>,
}

struct Statement {
    span: FileSpan,
    is_def: bool,
    /// Whether it has an operator or a call.
    computes: bool,
}

impl Statement {
    fn of(ast: &AstModule, statement: &AstStmt) -> Self {
        fn visit(expression: &AstExpr, computes: &mut bool) {
            *computes |=
                matches!(expression.node, ExprP::Op(..) | ExprP::Call(..) | ExprP::FString(_));
            if !*computes {
                expression.visit_expr(|inner| visit(inner, computes));
            }
        }
        let is_def = matches!(statement.node, StmtP::Def(_));
        let mut computes = !matches!(statement.node, StmtP::Assign(_));
        if !computes {
            statement.visit_expr(|expression| visit(expression, &mut computes));
        }
        Self { span: ast.file_span(statement.span), is_def, computes }
    }
}

impl Position {
    /// Runs `evaluate`, which loads this file.
    pub fn in_file<T>(ast: AstModule, evaluate: impl FnOnce(AstModule) -> T) -> T {
        let statements = top_level_stmts(ast.statement())
            .into_iter()
            .filter(|it| !matches!(it.node, StmtP::Load(_)))
            .map(|it| Statement::of(&ast, it))
            .collect();
        let outer = std::mem::replace(&mut *CURRENT.locked(), Self { last: None, statements });
        let result = evaluate(ast);
        *CURRENT.locked() = outer;
        result
    }

    /// Records that the statement at `span` begins.
    pub(super) fn enter(span: FileSpan, is_top_level: bool) {
        CURRENT.locked().last = Some((span, is_top_level));
    }

    pub fn last() -> Option<Location> {
        CURRENT.locked().last.as_ref().map(|(span, _)| location_of(span))
    }

    /// Locates `error` at the running statement. Starlark folds a statement's constants before it
    /// announces the statement, so at the top level the running statement may be the next one.
    pub(super) fn blame(error: InputError) -> InputError {
        let Self { last, statements } = &*CURRENT.locked();
        let last = match last {
            None => return error.at(statements.first().map(|it| location_of(&it.span))),
            Some((last, false)) => return error.at([location_of(last)]),
            Some((last, true)) => last,
        };
        let begun = statements.partition_point(|it| it.span.span.begin() <= last.span.begin());
        let is_idle = statements[..begun].last().is_some_and(|it| it.is_def || !it.computes);
        match statements.get(begun).filter(|it| it.computes).map(|it| location_of(&it.span)) {
            Some(next) if is_idle => error.at([next]),
            Some(next) => error
                .with_remark(format!("in this statement or the next, {}:{}", next.file, next.line))
                .at([location_of(last)]),
            None => error.at([location_of(last)]),
        }
    }
}
