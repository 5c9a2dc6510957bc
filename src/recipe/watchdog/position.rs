//! The statement that the interpreter is at, where another thread can read it.

use std::sync::Mutex;

use starlark::codemap::{FileSpan, FileSpanRef};
use starlark::eval::{BeforeStmtFuncDyn, Evaluator};
use starlark::syntax::AstModule;
use starlark_syntax::syntax::ast::{AstExpr, AstStmt, ExprP, StmtP};
use starlark_syntax::syntax::top_level_stmts::top_level_stmts;

use super::Watch;
use crate::model::Location;
use crate::recipe::builtins::location;
use crate::recipe::error::Mistake;
use crate::runtime::Locked;

static CURRENT: Mutex<Position> = Mutex::new(Position { last: None, statements: Vec::new() });

pub struct Position {
    /// The statement that began last, and whether that was outside all functions.
    last: Option<(FileSpan, bool)>,
    /// Those at the top of the file that is being loaded.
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
        fn look(expression: &AstExpr, computes: &mut bool) {
            *computes |=
                matches!(expression.node, ExprP::Op(..) | ExprP::Call(..) | ExprP::FString(_));
            if !*computes {
                expression.visit_expr(|inner| look(inner, computes));
            }
        }
        let is_def = matches!(statement.node, StmtP::Def(_));
        let mut computes = !matches!(statement.node, StmtP::Assign(_));
        if !computes {
            statement.visit_expr(|expression| look(expression, &mut computes));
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

    pub fn last() -> Option<Location> {
        CURRENT.locked().last.as_ref().map(|(span, _)| location(span))
    }

    /// Starlark works out a statement's constants before it announces the statement. So at the top
    /// of a file, the one at work may be the next.
    pub(super) fn blame(mistake: Mistake) -> Mistake {
        let Self { last, statements } = &*CURRENT.locked();
        let last = match last {
            None => return mistake.at(statements.first().map(|it| location(&it.span))),
            Some((last, false)) => return mistake.at([location(last)]),
            Some((last, true)) => last,
        };
        let begun = statements.partition_point(|it| it.span.span.begin() <= last.span.begin());
        let is_idle = statements[..begun].last().is_some_and(|it| it.is_def || !it.computes);
        match statements.get(begun).filter(|it| it.computes).map(|it| location(&it.span)) {
            Some(next) if is_idle => mistake.at([next]),
            Some(next) => mistake
                .with_remark(format!("in this statement or the next, {}:{}", next.file, next.line))
                .at([location(last)]),
            None => mistake.at([location(last)]),
        }
    }
}

impl<'e> BeforeStmtFuncDyn<'e> for Watch {
    fn call<'v>(
        &mut self,
        span: FileSpanRef<'_>,
        _is_continued: bool,
        eval: &mut Evaluator<'v, '_, 'e>,
    ) -> starlark::Result<()> {
        CURRENT.locked().last = Some((span.to_file_span(), eval.call_stack_count() <= 1));
        Ok(())
    }
}
