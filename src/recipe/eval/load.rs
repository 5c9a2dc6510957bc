//! Loading `main.star` and the files that it loads.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use starlark::environment::{FrozenModule, Globals, Module};
use starlark::eval::FileLoader;
use starlark::syntax::{AstModule, Dialect};
use starlark_syntax::syntax::ast::{AstExpr, AstLiteral, ExprP, StmtP};
use starlark_syntax::syntax::module::AstModuleFields;

use super::interpreter::{Printer, evaluator, explain};
use super::nesting;
use crate::model::{Location, Reporter};
use crate::recipe::builtins::{self, Context};
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::project::MAIN;
use crate::recipe::watchdog::{Position, Watch};

const DIALECT: Dialect = Dialect { enable_f_strings: true, ..Dialect::Extended };

pub struct Loaded {
    pub main: FrozenModule,
    /// Relative to the project.
    pub files: Vec<PathBuf>,
    pub targets_location: Option<Location>,
}

pub fn load(context: &Context, reporter: &dyn Reporter) -> Result<Loaded, InputError> {
    let (loaded, loading, targets_location) = Default::default();
    let _watch = Watch::since(context.started.get());
    let globals = builtins::globals();
    let loader = Loader { context, reporter, globals, loaded, loading, targets_location };
    Ok(Loaded {
        main: loader.module(Path::new(MAIN))?,
        files: loader.loaded.into_inner().into_keys().collect(),
        targets_location: loader.targets_location.into_inner(),
    })
}

struct Loader<'a> {
    context: &'a Context,
    reporter: &'a dyn Reporter,
    globals: Globals,
    loaded: RefCell<HashMap<PathBuf, FrozenModule>>,
    /// The files being evaluated, each loaded by the file before it.
    loading: RefCell<Vec<PathBuf>>,
    targets_location: RefCell<Option<Location>>,
}

impl Loader<'_> {
    fn module(&self, path: &Path) -> Result<FrozenModule, InputError> {
        if let Some(module) = self.loaded.borrow().get(path) {
            return Ok(module.clone());
        }
        if let Some(start) = self.loading.borrow().iter().position(|it| it == path) {
            let cycle: Vec<_> =
                self.loading.borrow()[start..].iter().map(|it| it.display().to_string()).collect();
            let message =
                format!("recipes load each other: {} -> {}", cycle.join(" -> "), path.display());
            return Err(InputError::new(message, "move what they share into a file of its own"));
        }
        let ast = self.parse(path)?;
        self.loading.borrow_mut().push(path.to_owned());
        let module = Position::in_file(ast, |ast| self.evaluate(ast))?;
        self.loading.borrow_mut().pop();
        self.loaded.borrow_mut().insert(path.to_owned(), module.clone());
        Ok(module)
    }

    fn evaluate(&self, ast: AstModule) -> Result<FrozenModule, InputError> {
        Module::with_temp_heap(|module| {
            let printer = Printer(self.reporter, self.context);
            let mut eval = evaluator(&module, self.context, &printer)?;
            eval.set_loader(self);
            eval.eval_module(ast, &self.globals).map_err(explain)?;
            drop(eval);
            module.freeze().map_err(|error| explain(error.into()))
        })
    }

    fn parse(&self, path: &Path) -> Result<AstModule, InputError> {
        let project = &self.context.project;
        let file = match project.read(project.find(&path.to_string_lossy())?.as_path()) {
            Ok(Some(file)) => file,
            Err(RecipeError::Input(error)) => return Err(error),
            _ => {
                return Err(InputError::new(
                    format!("cannot read `{}`", path.display()),
                    "check that it is a file that you may read",
                ));
            }
        };
        nesting::check(&file, &DIALECT)?;
        let mut ast = AstModule::parse(&file.name, file.text.clone(), &DIALECT)
            .map_err(|error| file.unfinished_merge("").unwrap_or_else(|| explain(error)))?;
        ast.statement().visit_expr(|expression| self.declare_settings(&ast, expression));
        self.context.marks.borrow_mut().declare(project, &ast);
        if path == Path::new(MAIN) {
            let mut at = 0;
            let mut visit = |statement: &starlark_syntax::syntax::ast::AstStmt| {
                if matches!(&statement.node, StmtP::Assign(assign) if ast.codemap().source_span(assign.lhs.span) == "targets")
                {
                    at = statement.span.begin().get() as usize;
                }
            };
            visit(ast.statement());
            ast.statement().visit_stmt(visit);
            self.targets_location.replace(Some(file.locate(at)));
        }
        ast.replace_binary_operators(&[("*".to_owned(), "__multiply__".to_owned())].into());
        Ok(ast)
    }

    /// Finds the settings in the text, because evaluating one target does not run every call.
    fn declare_settings(&self, ast: &AstModule, expression: &AstExpr) {
        if let ExprP::Call(function, arguments) = &expression.node
            && matches!(&function.node, ExprP::Identifier(name) if name.ident == "setting")
        {
            let argument = |position: usize, name: &str| {
                let named = arguments.args.iter().find(|it| it.name() == Some(name));
                named
                    .or(arguments.args.get(position).filter(|it| it.name().is_none()))
                    .map(|it| it.expr())
            };
            let name = match argument(0, "name").map(|it| &it.node) {
                Some(ExprP::Literal(AstLiteral::String(name))) => Some(name.as_str()),
                _ => None,
            };
            let default = argument(1, "default").map(|it| ast.codemap().source_span(it.span));
            self.context.settings.declare(name, default);
        }
        expression.visit_expr(|inner| self.declare_settings(ast, inner));
    }
}

impl FileLoader for Loader<'_> {
    /// A path is relative to the file that loads it.
    fn load(&self, name: &str) -> starlark::Result<FrozenModule> {
        let mut path = self
            .loading
            .borrow()
            .last()
            .and_then(|file| file.parent())
            .map(Path::to_owned)
            .unwrap_or_default();
        for part in Path::new(name).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if path.file_name().is_some() => drop(path.pop()),
                part => path.push(part),
            }
        }
        self.module(&path).map_err(starlark::Error::new_native)
    }
}
