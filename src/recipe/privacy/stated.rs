//! Finding `private = True` in a recipe's text, since evaluating one target does not reach every mark.

use std::collections::HashMap;

use starlark::syntax::AstModule;
use starlark_syntax::syntax::ast::{
    ArgumentP, AssignTargetP, AstArgument, AstExpr, AstLiteral, AstStmt, BinOp, ExprP, StmtP,
};
use starlark_syntax::syntax::module::AstModuleFields;

use crate::model::{Location, Patterns};
use crate::recipe::text::location_of;
use crate::source::oci::Reference;

pub enum StatedMark {
    /// Relative to the project, or absolute. With what the mark excludes.
    Path(String, Patterns),
    Address(String),
    /// A source in a function, whose mark only evaluation can tell.
    Computed(Location, Candidates),
    /// The same at the top of a file, which every evaluation reaches.
    ComputedAtTop,
}

/// What a computed mark may turn out to be on.
#[derive(Clone)]
pub enum Candidates {
    Paths,
    /// The addresses with this prefix, in lower case. If it is empty, paths too.
    Addresses(String),
}

impl Candidates {
    /// `None` stands for a path of this machine.
    pub fn include(&self, address: Option<&str>) -> bool {
        match (self, address) {
            (Self::Paths, address) => address.is_none(),
            (Self::Addresses(prefix), address) => {
                address.unwrap_or_default().to_lowercase().starts_with(prefix)
            }
        }
    }
}

pub fn in_module(ast: &AstModule) -> Vec<StatedMark> {
    let mut finder = Finder { ast, constants: HashMap::new(), found: Vec::new() };
    let statements = match &ast.statement().node {
        StmtP::Statements(all) => all.as_slice(),
        _ => std::slice::from_ref(ast.statement()),
    };
    statements.iter().for_each(|it| finder.record_constant(it));
    for statement in statements {
        let is_function = matches!(statement.node, StmtP::Def(_));
        statement.visit_expr(|it| finder.visit(it, is_function));
    }
    finder.found
}

struct Finder<'a> {
    ast: &'a AstModule,
    /// The file's own `NAME = "text"`.
    constants: HashMap<&'a str, String>,
    found: Vec<StatedMark>,
}

impl<'a> Finder<'a> {
    fn record_constant(&mut self, statement: &'a AstStmt) {
        if let StmtP::Assign(assign) = &statement.node
            && let AssignTargetP::Identifier(name) = &assign.lhs.node
            && let Some(text) = self.text(&assign.rhs)
        {
            self.constants.insert(&name.ident, text);
        }
    }

    fn visit(&mut self, expression: &AstExpr, is_in_function: bool) {
        let is_lambda = matches!(expression.node, ExprP::Lambda(_));
        expression.visit_expr(|inner| self.visit(inner, is_in_function || is_lambda));
        let ExprP::Call(function, arguments) = &expression.node else { return };
        let named = |name| arguments.args.iter().find(|it| it.name() == Some(name));
        let is_spread = |it: &AstArgument| matches!(it.node, ArgumentP::KwArgs(_));
        let callee = identifier(function);
        let is_certain = match named("private").map(|it| identifier(it.expr())) {
            _ if callee == Some("host_folder") => true,
            Some(Some("True")) => true,
            Some(Some("False")) => return,
            None if !arguments.args.iter().any(is_spread) => return,
            _ => false,
        };
        let first = arguments.args.first().filter(|it| it.name().is_none());
        let subject = first.or(named("path")).or(named("url")).or(named("reference"));
        let subject = subject.map(|it| it.expr());
        let text = subject.and_then(|it| self.text(it)).filter(|_| is_certain);
        let exclude = named("exclude").map_or(Some(Vec::new()), |it| self.texts(it.expr()));
        // `partial(local, ...)` is a function wherever it stands.
        let wrapped = subject.and_then(identifier);
        let computed = |candidates| {
            let span = self.ast.codemap().file_span(expression.span);
            Some(StatedMark::Computed(location_of(&span), candidates))
        };
        let stated = match (callee, text, exclude.and_then(|it| Patterns::new(it).ok())) {
            (Some("local" | "host_folder"), Some(path), Some(exclude)) => {
                Some(StatedMark::Path(path, exclude))
            }
            (Some("url" | "git"), Some(address), _) => Some(StatedMark::Address(address)),
            (Some("oci"), Some(name), _) => {
                Reference::parse(&name).map(|it| StatedMark::Address(it.to_string()))
            }
            _ if wrapped == Some("local") || is_in_function && callee == Some("local") => {
                computed(Candidates::Paths)
            }
            (Some("url" | "git"), ..) if is_in_function => {
                let prefix = subject.map(|it| self.prefix(it).to_lowercase());
                let prefix = prefix.filter(|it| it.starts_with("https://"));
                computed(Candidates::Addresses(prefix.unwrap_or_default()))
            }
            (Some("oci"), ..) if is_in_function => computed(Candidates::Addresses(String::new())),
            (Some("partial"), ..) if matches!(wrapped, Some("url" | "git" | "oci")) => {
                computed(Candidates::Addresses(String::new()))
            }
            (Some("local" | "url" | "git" | "oci"), ..) => Some(StatedMark::ComputedAtTop),
            _ => None,
        };
        self.found.extend(stated);
    }

    fn text(&self, expression: &AstExpr) -> Option<String> {
        match &expression.node {
            ExprP::Literal(AstLiteral::String(text)) => Some(text.node.clone()),
            ExprP::Identifier(name) => self.constants.get(name.ident.as_str()).cloned(),
            ExprP::Op(left, BinOp::Add, right) => Some(self.text(left)? + &self.text(right)?),
            _ => None,
        }
    }

    /// The constant start of a text that is made with `+`, `%`, `.format` or an f-string.
    fn prefix(&self, expression: &AstExpr) -> String {
        let before = |text: &str, hole| text.split(hole).next().unwrap_or_default().to_owned();
        self.text(expression).unwrap_or_else(|| match &expression.node {
            ExprP::Op(left, BinOp::Add, _) => self.prefix(left),
            ExprP::Op(left, BinOp::Percent, _) => before(&self.prefix(left), '%'),
            ExprP::Call(method, _)
                if let ExprP::Dot(text, name) = &method.node
                    && name.node == "format" =>
            {
                before(&self.prefix(text), '{')
            }
            ExprP::FString(text) => before(&text.format, '{'),
            _ => String::new(),
        })
    }

    fn texts(&self, expression: &AstExpr) -> Option<Vec<String>> {
        let (ExprP::List(items) | ExprP::Tuple(items)) = &expression.node else { return None };
        items.iter().map(|item| self.text(item)).collect()
    }
}

fn identifier(expression: &AstExpr) -> Option<&str> {
    match &expression.node {
        ExprP::Identifier(name) => Some(&name.ident),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use starlark::syntax::Dialect;

    use super::*;

    #[test]
    fn a_mark_is_as_exact_as_the_text_allows() {
        let dialect = Dialect { enable_f_strings: true, ..Dialect::Extended };
        let describe = |mark| match mark {
            StatedMark::Path(path, exclude) => format!("{path} less {:?}", exclude.texts()),
            StatedMark::Address(address) => address,
            StatedMark::Computed(_, Candidates::Paths) => "any path".to_owned(),
            StatedMark::Computed(_, Candidates::Addresses(prefix)) => format!("{prefix}*"),
            StatedMark::ComputedAtTop => "top.".to_owned(),
        };
        for (text, expected) in [
            ("A = 'x'\nlocal(A + '/y', exclude = ['z'], private = True)", r#"x/y less ["z"]"#),
            ("host_folder('/sdk')", "/sdk less []"),
            ("git('https://h/r', private = True)", "https://h/r"),
            ("oci('h.test/image:1', private = True)", "h.test/image:1"),
            ("local('x', private = False)", ""),
            ("lambda: local('x', private = flag)", "any path"),
            ("lambda: local('x', **more)", "any path"),
            ("partial(local, private = True)", "any path"),
            ("lambda: url('https://H/' + name, private = True)", "https://h/*"),
            ("lambda: url('https://h/%s' % name, private = True)", "https://h/*"),
            ("lambda: url(f'https://h/{name}', private = True)", "https://h/*"),
            ("lambda: oci(name, private = True)", "*"),
            ("partial(git, private = True)", "*"),
            ("partial(debs, private = True)", ""),
            ("url(name, private = True)\noci(name, private = True)", "top.top."),
        ] {
            let marks = in_module(&AstModule::parse("", text.to_owned(), &dialect).unwrap());
            assert_eq!(String::from_iter(marks.into_iter().map(describe)), expected, "{text}");
        }
    }
}
