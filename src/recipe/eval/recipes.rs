//! The loaded recipes, and calling a target's function.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;

use starlark::ErrorKind;
use starlark::environment::{FrozenModule, Module};
use starlark::values::dict::DictRef;
use starlark::values::{Value, ValueLike};

use super::expand::Expander;
use super::interpreter::{Printer, evaluator, explain};
use super::load::{Loaded, load};
use crate::model::{Arch, Location, Reporter};
use crate::recipe::arguments;
use crate::recipe::builtins::{Context, TreeValue};
use crate::recipe::error::{InputError, RecipeError};
use crate::recipe::inputs::Inputs;
use crate::recipe::lock::{Blocked, Lock, LockFile, Persistence};
use crate::recipe::pending::PendingId;
use crate::recipe::project::{EditedSource, MAIN, Project, Settings, Track};
use crate::recipe::target::Target;

const TARGETS_HINT: &str = "end the file with a dict such as `targets = {\"hello\": hello}`";

pub struct Recipes<'r> {
    pub(in crate::recipe) context: Context,
    pub(in crate::recipe) reporter: &'r dyn Reporter,
    main: FrozenModule,
    /// For each target, whether it takes an arch.
    targets: BTreeMap<String, bool>,
    targets_location: Option<Location>,
    /// How many steps the files created while they were loaded.
    top_level_steps: usize,
    /// The recipe files, relative to the project.
    pub(in crate::recipe) files: Vec<PathBuf>,
}

impl<'r> Recipes<'r> {
    pub fn load(
        project: Project,
        inputs: Inputs,
        settings: Settings,
        edited: Vec<EditedSource>,
        reporter: &'r dyn Reporter,
    ) -> Result<Self, RecipeError> {
        Self::load_in(Context::new(project, inputs, settings, edited), reporter)
    }

    /// The same project with another track's settings. Its recipes print nothing.
    pub(in crate::recipe) fn on_track(&self, track: Track) -> Result<Self, RecipeError> {
        let Context { project, inputs, .. } = &self.context;
        let context =
            Context::new(project.clone(), inputs.clone(), Settings::new(track, &[]), Vec::new());
        context.printed.borrow_mut().is_muted = true;
        Self::load_in(context, self.reporter)
    }

    fn load_in(context: Context, reporter: &'r dyn Reporter) -> Result<Self, RecipeError> {
        let Loaded { main, files, targets_location } = load(&context, reporter)?;
        let top_level_steps = context.pending.borrow().iter().count();
        let targets = targets_of(&main, &context.project)
            .map_err(|error| error.at(targets_location.clone()))?;
        Ok(Self { context, reporter, main, targets, targets_location, top_level_steps, files })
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

    /// What `descriptions` says of a target, or else the first line of its function's docstring.
    pub fn description(&self, target: &str) -> Option<String> {
        let with_entry = |dict: &str, describe: fn(Value<'_>) -> Option<String>| {
            let dict = self.main.get_option(dict).ok()??;
            describe(DictRef::from_value(dict.value())?.get_str(target)?)
        };
        let text =
            with_entry("descriptions", |it| it.unpack_str().map(str::to_owned)).or_else(|| {
                with_entry("targets", |it| it.documentation().get_doc_summary().map(str::to_owned))
            });
        text?.lines().next().map(str::to_owned)
    }

    /// Each target but the optional ones, for each served arch.
    pub fn usual_targets(&self) -> Result<Vec<Target>, RecipeError> {
        let optional = self.settings().optional_targets()?;
        let mut targets = self.every_target(&Lock::default())?;
        targets.retain(|it| !optional.contains(&it.name));
        Ok(targets)
    }

    /// The targets that `typed` stands for, without duplicates. Refuses an arch that the track does
    /// not serve, before anything is fetched for it.
    pub fn expand(
        &self,
        typed: &[String],
        local_arches: impl Fn() -> BTreeSet<Arch>,
    ) -> Result<Vec<Target>, RecipeError> {
        let Self { context: Context { project, settings, .. }, targets, targets_location, .. } =
            self;
        Expander { project, settings, targets, targets_location, reporter: self.reporter }
            .expand(typed, local_arches)
    }

    /// The arches of `.all`.
    pub fn served_arches(&self) -> Result<Vec<Arch>, RecipeError> {
        Ok(self.settings().served_arches()?)
    }

    /// Each target for each served arch, and for each combination of arches that `lock` records.
    pub(in crate::recipe) fn every_target(&self, lock: &Lock) -> Result<Vec<Target>, InputError> {
        let mut targets = Vec::new();
        for (name, &takes_arch) in &self.targets {
            let arches = match takes_arch {
                true => {
                    let served = self.settings().served_arches()?;
                    let sets = lock
                        .combinations_of(name)
                        .filter(|set| set.iter().all(|it| served.contains(&it)));
                    served.iter().map(|&arch| arch.into()).chain(sets).map(Some).collect()
                }
                false => vec![None],
            };
            targets.extend(arches.into_iter().map(|arch| Target { name: name.clone(), arch }));
        }
        Ok(targets)
    }

    pub(in crate::recipe) fn lock_file(&self) -> LockFile<'_> {
        LockFile { project: self.project(), path: &self.settings().track.lock }
    }

    /// Calls each target's function. They share one heap, so that all arches reuse the results of `once`.
    pub(in crate::recipe) fn evaluate(
        &self,
        targets: &[Target],
    ) -> Vec<Result<PendingId, Blocked>> {
        self.context.pending.borrow_mut().truncate(self.top_level_steps);
        self.context.printed.borrow_mut().begin_round();
        self.context.started.set(Instant::now());
        Module::with_temp_heap(|module| {
            targets.iter().map(|it| self.evaluate_in(&module, it)).collect()
        })
    }

    fn evaluate_in(&self, module: &Module<'_>, target: &Target) -> Result<PendingId, Blocked> {
        let wrong = |message: String, hint: &str| {
            InputError::new(message, hint).at(self.targets_location.clone())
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
            self.context.persistence.set(Some(Persistence::InLock));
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

fn targets_of(
    main: &FrozenModule,
    project: &Project,
) -> Result<BTreeMap<String, bool>, InputError> {
    let targets = main.get_option("targets").ok().flatten();
    let Some(dict) = targets.as_ref().and_then(|targets| DictRef::from_value(targets.value()))
    else {
        let file = project.shown(&project.root().join(MAIN));
        return Err(InputError::new(
            format!("`{file}` has no dict called `targets`"),
            TARGETS_HINT,
        ));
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
                    return Err(InputError::new(format!("`{name}` cannot be a target"), hint));
                }
            };
            Ok((name, takes_arch))
        })
        .collect()
}
