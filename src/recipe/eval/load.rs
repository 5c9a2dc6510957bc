//! Loading `main.star` and the files that it loads.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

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
use crate::recipe::inputs::Owner;
use crate::recipe::project::{MAIN, RECIPES, beside};
use crate::recipe::text::TextFile;
use crate::recipe::watchdog::{Position, Watch};

const DIALECT: Dialect = Dialect { enable_f_strings: true, ..Dialect::Extended };

/// Starlark's own `partial` has no place in any file, so a function that an input has made with it
/// would be taken for its caller's. This one is evaluated as a file of the input.
const PARTIAL: &str = "def partial(function, *bound, **named):
    return lambda *rest, **more: function(*(bound + rest), **(named | more))";

/// A recipe, by its project and its path in that project.
type File = (Owner, PathBuf);

pub struct Loaded {
    pub main: FrozenModule,
    /// Those of the top project, relative to it.
    pub files: Vec<PathBuf>,
    pub targets_location: Option<Location>,
}

pub fn load(context: &Context, reporter: &dyn Reporter) -> Result<Loaded, InputError> {
    let (loaded, loading, targets_location) = Default::default();
    let _watch = Watch::since(context.started.get());
    let globals = builtins::globals();
    let loader = Loader { context, reporter, globals, loaded, loading, targets_location };
    let main = loader.module((Owner::Top, MAIN.into()))?;
    loader.declare_marks_of_inputs();
    Ok(Loaded {
        main,
        files: loader
            .loaded
            .take()
            .into_keys()
            .filter(|it| it.0 == Owner::Top)
            .map(|it| it.1)
            .collect(),
        targets_location: loader.targets_location.into_inner(),
    })
}

struct Loader<'a> {
    context: &'a Context,
    reporter: &'a dyn Reporter,
    globals: Globals,
    loaded: RefCell<HashMap<File, FrozenModule>>,
    /// The files being evaluated, each loaded by the file before it.
    loading: RefCell<Vec<File>>,
    targets_location: RefCell<Option<Location>>,
}

impl Loader<'_> {
    fn module(&self, file: File) -> Result<FrozenModule, InputError> {
        if let Some(module) = self.loaded.borrow().get(&file) {
            return Ok(module.clone());
        }
        if let Some(start) = self.loading.borrow().iter().position(|it| *it == file) {
            let loading = self.loading.borrow();
            let cycle =
                Vec::from_iter(loading[start..].iter().chain([&file]).map(|it| self.shown(it)));
            let message = format!("recipes load each other: {}", cycle.join(" -> "));
            return Err(InputError::new(message, "move what they share into a file of its own"));
        }
        let ast = self.parse(&file)?;
        let prelude = (file.0 != Owner::Top).then(|| self.prelude(file.0)).transpose()?;
        self.loading.borrow_mut().push(file.clone());
        let module = Position::in_file(ast, |ast| self.evaluate(ast, prelude.as_ref()))?;
        self.loading.borrow_mut().pop();
        self.loaded.borrow_mut().insert(file, module.clone());
        Ok(module)
    }

    /// An input's marks hold although only a few of its files are loaded, and seldom its `main.star`.
    fn declare_marks_of_inputs(&self) {
        for (index, input) in
            self.context.inputs.all.iter().enumerate().filter(|(_, it)| !it.is_shipped())
        {
            let files =
                input.project.recipe_files().into_iter().map(|it| (Owner::Input(index), it));
            for file in files.filter(|it| !self.loaded.borrow().contains_key(it)) {
                // A file that does not parse is of no use to its own project either.
                if let Ok((_, ast)) = self.read(&file) {
                    self.context.marks.borrow_mut().declare(&input.project, &ast);
                }
            }
        }
    }

    fn shown(&self, (owner, path): &File) -> String {
        let label = self.context.inputs.get(*owner).map(|it| format!("@{}/", it.label));
        format!("{}{}", label.unwrap_or_default(), path.display())
    }

    /// What the files of an input start with.
    fn prelude(&self, owner: Owner) -> Result<FrozenModule, InputError> {
        let file = (owner, PathBuf::from("<partial>"));
        if let Some(module) = self.loaded.borrow().get(&file) {
            return Ok(module.clone());
        }
        let ast = AstModule::parse(&self.shown(&file), PARTIAL.to_owned(), &DIALECT);
        let module = self.evaluate(ast.map_err(explain)?, None)?;
        self.loaded.borrow_mut().insert(file, module.clone());
        Ok(module)
    }

    fn evaluate(
        &self,
        ast: AstModule,
        prelude: Option<&FrozenModule>,
    ) -> Result<FrozenModule, InputError> {
        Module::with_temp_heap(|module| {
            prelude.inspect(|it| module.import_public_symbols(it));
            let printer = Printer(self.reporter, self.context);
            let mut eval = evaluator(&module, self.context, &printer)?;
            eval.set_loader(self);
            eval.eval_module(ast, &self.globals).map_err(explain)?;
            drop(eval);
            module.freeze().map_err(|error| explain(error.into()))
        })
    }

    /// A plain path is relative to the file that loads it, and `@NAME//PATH` to that input's recipes.
    fn resolve(&self, name: &str) -> Result<File, InputError> {
        let (owner, from) =
            self.loading.borrow().last().cloned().unwrap_or((Owner::Top, MAIN.into()));
        let Some(name) = name.strip_prefix('@') else { return Ok((owner, beside(&from, name))) };
        let (input, path) = name.split_once("//").ok_or_else(|| {
            let hint = format!("write `@NAME//FILE`, for a file in that input's {RECIPES}/");
            InputError::new(format!("cannot load `@{name}`"), hint)
        })?;
        Ok((self.context.inputs.named(owner, input)?, beside(Path::new(MAIN), path)))
    }

    fn read(&self, (owner, path): &File) -> Result<(TextFile, AstModule), InputError> {
        let project = self.context.project_of(*owner);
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
        let ast = AstModule::parse(&file.name, file.text.clone(), &DIALECT)
            .map_err(|error| file.unfinished_merge("").unwrap_or_else(|| explain(error)))?;
        Ok((file, ast))
    }

    fn parse(&self, recipe @ (owner, path): &File) -> Result<AstModule, InputError> {
        let ((file, mut ast), project) = (self.read(recipe)?, self.context.project_of(*owner));
        ast.statement().visit_expr(|expression| self.declare_settings(&ast, expression));
        self.context.marks.borrow_mut().declare(project, &ast);
        if (*owner, &**path) == (Owner::Top, Path::new(MAIN)) {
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
    fn load(&self, name: &str) -> starlark::Result<FrozenModule> {
        self.resolve(name).and_then(|file| self.module(file)).map_err(starlark::Error::new_native)
    }
}
