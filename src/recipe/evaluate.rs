//! Running the Starlark: loading `main.star`, and calling a target's function.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use starlark::environment::{FrozenModule, Globals, Module};
use starlark::eval::{Evaluator, FileLoader};
use starlark::syntax::{AstModule, Dialect};
use starlark::values::dict::DictRef;
use starlark::values::{Value, ValueLike};
use starlark::{ErrorKind, PrintHandler};
use starlark_syntax::syntax::ast::{AstExpr, AstLiteral, ExprP, StmtP};
use starlark_syntax::syntax::module::AstModuleFields;

use super::answers::{Blocked, Keeping};
use super::builtins::{self, Context, TreeValue};
use super::draft::DraftId;
use super::error::{Mistake, RecipeError};
use super::lock::Lock;
use super::project::MAIN;
use super::{EditedSource, Project, Settings, Target, arguments, nesting};
use crate::model::{Location, Reporter};

const DIALECT: Dialect = Dialect { enable_f_strings: true, ..Dialect::Extended };

/// Far above what any real recipe needs; a runaway one is stopped within seconds.
const MOST_TICKS: u64 = 100_000_000;
const MOST_HEAP: usize = 1 << 30;
/// For loading, and for each round. One tick may stand for much work, such as a sort.
const MOST_TIME: Duration = Duration::from_secs(30);

const RUNAWAY_HINT: &str = "look for a loop that runs away; long work belongs in a derivation";
const TARGETS_HINT: &str = "end the file with a dict such as `targets = {\"hello\": hello}`";

pub struct Recipes<'r> {
    pub(super) context: Context,
    pub(super) reporter: &'r dyn Reporter,
    main: FrozenModule,
    /// For each target, whether it takes an arch.
    targets: BTreeMap<String, bool>,
    pub(super) targets_location: Option<Location>,
    /// How many drafts the files made as they were loaded.
    drafts_of_files: usize,
    /// The recipe files, relative to the project.
    pub(super) files: Vec<PathBuf>,
    /// The lock, read while the recipes were loaded. For the first reader alone, as it may then change.
    pub(super) early_lock: Cell<Option<JoinHandle<Result<Lock, RecipeError>>>>,
}

impl<'r> Recipes<'r> {
    pub fn load(
        project: Project,
        settings: Settings,
        edited: Vec<EditedSource>,
        reporter: &'r dyn Reporter,
    ) -> Result<Self, RecipeError> {
        let (path, place) = (settings.track.lock.clone(), project.clone());
        let early_lock =
            std::thread::Builder::new().spawn(move || place.read_lock(&path)).ok().into();
        let context = Context::new(project, settings, edited);
        let (loaded, loading, targets_location) = Default::default();
        let loader = Loader {
            context: &context,
            reporter,
            globals: builtins::globals(),
            loaded,
            loading,
            targets_location,
        };
        let main = loader.module(Path::new(MAIN))?;
        let targets_location = loader.targets_location.into_inner();
        let files = loader.loaded.into_inner().into_keys().collect();
        let drafts_of_files = context.drafts.borrow().iter().count();
        let targets = targets_of(&main, &context.project)
            .map_err(|mistake| mistake.at(targets_location.clone()))?;
        Ok(Self {
            context,
            reporter,
            main,
            targets,
            targets_location,
            drafts_of_files,
            files,
            early_lock,
        })
    }

    pub fn project(&self) -> &Project {
        &self.context.project
    }

    pub fn settings(&self) -> &Settings {
        &self.context.settings
    }

    /// Each target's name, and whether it takes an arch.
    pub fn targets(&self) -> &BTreeMap<String, bool> {
        &self.targets
    }

    /// All on one heap, so that what `once` remembers serves every arch.
    pub(super) fn draft(&self, targets: &[Target]) -> Vec<Result<DraftId, Blocked>> {
        self.context.drafts.borrow_mut().truncate(self.drafts_of_files);
        self.context.printed.borrow_mut().begin_round();
        self.context.began.set(Instant::now());
        Module::with_temp_heap(|module| {
            targets.iter().map(|it| self.draft_in(&module, it)).collect()
        })
    }

    fn draft_in(&self, module: &Module<'_>, target: &Target) -> Result<DraftId, Blocked> {
        let wrong = |message: String, hint: &str| {
            Mistake::new(message, hint).at(self.targets_location.clone())
        };
        let targets =
            self.main.get("targets").map_err(|error| wrong(error.to_string(), TARGETS_HINT))?;
        let heap = module.heap();
        let mut value = heap
            .access_owned_frozen_value(&targets)
            .at(heap.alloc(&target.name), heap)
            .map_err(explain)?;
        if value.downcast_ref::<TreeValue>().is_none() {
            let printer = Printer(self.reporter, &self.context);
            let arch: Vec<Value<'_>> =
                target.arch.iter().map(|arch| heap.alloc(arch.as_cmake_list())).collect();
            let mut eval = evaluator(module, &self.context, &printer)?;
            self.context.asking.set(Some(Keeping::InLock));
            value = eval.eval_function(value, &arch, &[]).map_err(|error| match error.kind() {
                ErrorKind::Native(cause) if let Some(blocked) = cause.downcast_ref::<Blocked>() => {
                    blocked.clone()
                }
                _ => explain(error).into(),
            })?;
        }
        value.downcast_ref::<TreeValue>().map(TreeValue::id).ok_or_else(|| {
            let message = format!(
                "the target `{}` gave a value of type `{}`, not a tree",
                target.name,
                value.get_type()
            );
            wrong(message, "end its function with `return derivation(...)`, or return another tree")
                .into()
        })
    }
}

fn targets_of(main: &FrozenModule, project: &Project) -> Result<BTreeMap<String, bool>, Mistake> {
    let targets = main.get_option("targets").ok().flatten();
    let Some(dict) = targets.as_ref().and_then(|targets| DictRef::from_value(targets.value()))
    else {
        let file = project.shown(&project.root().join(MAIN));
        return Err(Mistake::new(format!("`{file}` has no dict called `targets`"), TARGETS_HINT));
    };
    dict.iter()
        .map(|(name, value)| {
            let name = arguments::name("a target", name.unpack_str().unwrap_or_default())?;
            let takes_arch = match value.parameters_spec() {
                Some(spec)
                    if spec.can_fill_with_args(0, &["arch"]) && spec.can_fill_with_args(1, &[]) =>
                {
                    true
                }
                Some(spec) if spec.can_fill_with_args(0, &[]) => false,
                Some(spec) if spec.can_fill_with_args(1, &[]) => true,
                None if value.downcast_ref::<TreeValue>().is_some() => false,
                _ => {
                    let hint =
                        "a target is a tree, or a `def` or `lambda` that takes `arch` or nothing";
                    return Err(Mistake::new(format!("`{name}` cannot be a target"), hint));
                }
            };
            Ok((name, takes_arch))
        })
        .collect()
}

fn evaluator<'v, 'a>(
    module: &'a Module<'v>,
    context: &'a Context,
    printer: &'a Printer<'a>,
) -> Result<Evaluator<'v, 'a, 'a>, Mistake> {
    let mut eval = Evaluator::new(module);
    eval.extra = Some(context);
    eval.set_print_handler(printer);
    eval.set_check_cancelled(Box::new(|| {
        printer.0.go_on().is_err() || context.began.get().elapsed() > MOST_TIME
    }));
    let limited =
        eval.set_max_tick_count(MOST_TICKS).and_then(|()| eval.set_max_heap_size(MOST_HEAP));
    limited.map_err(|error| explain(starlark::Error::new_other(error)))?;
    Ok(eval)
}

struct Printer<'a>(&'a dyn Reporter, &'a Context);

impl PrintHandler for Printer<'_> {
    fn println(&self, text: &str) -> starlark::Result<()> {
        if self.1.printed.borrow_mut().is_new(text) {
            self.0.print(text);
        }
        Ok(())
    }
}

struct Loader<'a> {
    context: &'a Context,
    reporter: &'a dyn Reporter,
    globals: Globals,
    loaded: RefCell<HashMap<PathBuf, FrozenModule>>,
    /// The files being evaluated, each loaded by the one before.
    loading: RefCell<Vec<PathBuf>>,
    targets_location: RefCell<Option<Location>>,
}

impl Loader<'_> {
    fn module(&self, path: &Path) -> Result<FrozenModule, Mistake> {
        if let Some(module) = self.loaded.borrow().get(path) {
            return Ok(module.clone());
        }
        if let Some(start) = self.loading.borrow().iter().position(|it| it == path) {
            let circle: Vec<_> =
                self.loading.borrow()[start..].iter().map(|it| it.display().to_string()).collect();
            let message =
                format!("recipes load each other: {} -> {}", circle.join(" -> "), path.display());
            return Err(Mistake::new(message, "move what they share into a file of its own"));
        }
        let ast = self.parse(path)?;
        self.loading.borrow_mut().push(path.to_owned());
        let module = Module::with_temp_heap(|module| {
            let printer = Printer(self.reporter, self.context);
            let mut eval = evaluator(&module, self.context, &printer)?;
            eval.set_loader(self);
            eval.eval_module(ast, &self.globals).map_err(explain)?;
            drop(eval);
            module.freeze().map_err(|error| explain(error.into()))
        })?;
        self.loading.borrow_mut().pop();
        self.loaded.borrow_mut().insert(path.to_owned(), module.clone());
        Ok(module)
    }

    fn parse(&self, path: &Path) -> Result<AstModule, Mistake> {
        let project = &self.context.project;
        let file = match project.read(project.find(&path.to_string_lossy())?.as_path()) {
            Ok(Some(file)) => file,
            Err(RecipeError::Mistake(mistake)) => return Err(mistake),
            _ => {
                return Err(Mistake::new(
                    format!("cannot read `{}`", path.display()),
                    "check that it is a file that you may read",
                ));
            }
        };
        nesting::check(&file, &DIALECT)?;
        let ast = AstModule::parse(&file.name, file.text.clone(), &DIALECT)
            .map_err(|error| file.unfinished_merge("").unwrap_or_else(|| explain(error)))?;
        ast.statement().visit_expr(|expression| self.declare_settings(&ast, expression));
        if path == Path::new(MAIN) {
            let mut at = 0;
            let mut look = |statement: &starlark_syntax::syntax::ast::AstStmt| {
                if matches!(&statement.node, StmtP::Assign(assign) if ast.codemap().source_span(assign.lhs.span) == "targets")
                {
                    at = statement.span.begin().get() as usize;
                }
            };
            look(ast.statement());
            ast.statement().visit_stmt(look);
            self.targets_location.replace(Some(file.locate(at)));
        }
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

/// Gives Starlark's error its place, the calls that led there, and a hint.
fn explain(error: starlark::Error) -> Mistake {
    const MOST_CALLERS: usize = 8;
    let callers =
        error.call_stack().frames.iter().rev().filter_map(|frame| frame.location.as_ref());
    let mut locations: Vec<_> =
        error.span().into_iter().chain(callers).map(builtins::location).collect();
    locations.dedup_by(|a, b| (&a.file, a.line) == (&b.file, b.line));
    locations.truncate(MOST_CALLERS);
    let hint = match error.kind() {
        ErrorKind::Native(cause) if let Some(mistake) = cause.downcast_ref::<Mistake>() => {
            return mistake.clone().at(locations);
        }
        ErrorKind::Other(cause) if cause.to_string() == "Evaluation cancelled" => {
            let message = format!("the recipes have run for more than {} s", MOST_TIME.as_secs());
            return Mistake::new(message, RUNAWAY_HINT).at(locations);
        }
        ErrorKind::Other(cause) if cause.to_string().contains(" limit of ") => RUNAWAY_HINT,
        ErrorKind::Parser(_) => {
            "recipes are Starlark: Python's syntax, without `import`, `class`, `while` and `try`"
        }
        ErrorKind::Scope(_) => "define the name above, or `load` it from the file that does",
        ErrorKind::Fail(_) => {
            "the recipe refuses these settings or this arch; `rdrv list` shows the choices"
        }
        ErrorKind::StackOverflow(_) => {
            "a function calls itself without end, or a step needs itself"
        }
        _ => "check the values on this line; docs/recipes.md gives each function's arguments",
    };
    Mistake::new(error.without_diagnostic(), hint).at(locations)
}
