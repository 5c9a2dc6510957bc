//! The loaded recipes, and calling a target's function.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread::JoinHandle;
use std::time::Instant;

use starlark::ErrorKind;
use starlark::environment::{FrozenModule, Module};
use starlark::values::dict::DictRef;
use starlark::values::{Value, ValueLike};

use super::answers::{Blocked, Keeping};
use super::builtins::{Context, TreeValue};
use super::draft::DraftId;
use super::error::{Mistake, RecipeError};
use super::interpreter::{Printer, evaluator, explain};
use super::load::{Loaded, load};
use super::lock::Lock;
use super::project::MAIN;
use super::{EditedSource, Project, Settings, Target, arguments};
use crate::model::{Location, Reporter};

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
        let Loaded { main, files, targets_location } = load(&context, reporter)?;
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
            self.context.private_read.take();
            value = eval.eval_function(value, &arch, &[]).map_err(|error| match error.kind() {
                ErrorKind::Native(cause) if let Some(blocked) = cause.downcast_ref::<Blocked>() => {
                    blocked.clone()
                }
                _ => explain(error).or_at(self.targets_location.clone()).into(),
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
