//! `derivation`, and the functions that make trees from trees.

use either::Either;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::UnpackValue;
use starlark::values::none::NoneOr;
use starlark::values::tuple::UnpackTuple;
use starlark::values::type_repr::StarlarkTypeRepr;

use super::call::Call;
use super::layers::verdict_of;
use super::patches::{PatchPaths, Patches};
use super::values::{Dict, List, TreeValue, Words};
use crate::model::{Action, CompilerCacheArgument, Derivation, Patterns, Phase, Secret, Selection};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::pending::PendingId;

#[derive(StarlarkTypeRepr, UnpackValue)]
pub enum Trees<'v> {
    One(&'v TreeValue),
    Several(List<&'v TreeValue>),
}

#[derive(StarlarkTypeRepr, UnpackValue)]
enum Run {
    Script(String),
    Phases(Dict<String>),
}

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn derivation<'v>(
        #[starlark(require = named)] name: &str,
        #[starlark(require = named)] base: Trees<'v>,
        #[starlark(require = named)] run: Run,
        #[starlark(require = named, default = NoneOr::None)] src: NoneOr<&'v TreeValue>,
        #[starlark(require = named, default = PatchPaths::AtRoot(List::default()))]
        patches: PatchPaths<'v>,
        #[starlark(require = named, default = Dict::default())] inputs: Dict<&'v TreeValue>,
        #[starlark(require = named, default = NoneOr::None)] arch: NoneOr<&str>,
        #[starlark(require = named, default = Dict::default())] flags: Dict<String>,
        #[starlark(require = named, default = NoneOr::None)] capture: NoneOr<&str>,
        #[starlark(require = named, default = NoneOr::None)] memory_per_job: NoneOr<&str>,
        #[starlark(require = named, default = NoneOr::None)] disk: NoneOr<&str>,
        #[starlark(require = named, default = false)] resumable: bool,
        #[starlark(require = named, default = NoneOr::None)] compiler_cache: NoneOr<
            Either<bool, &'v TreeValue>,
        >,
        #[starlark(require = named, default = false)] same_headers: bool,
        #[starlark(require = named, default = false)] gpu: bool,
        #[starlark(require = named, default = false)] public: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let arch = arguments::arch(arch.into_option())?;
        let inputs = inputs
            .entries
            .iter()
            .map(|(name, tree)| Ok((arguments::name("an input", name)?, tree.id())));
        let edited = call.context.edited.iter().rfind(|it| it.name == name);
        let (src, patches, is_incremental) = match (src.into_option(), edited) {
            (Some(_), Some(edited)) => {
                let folder =
                    call.host_folder(edited.folder.clone(), Patterns::default(), Secret::Edited);
                (Some(folder.id()), Patches::default(), true)
            }
            (src, _) => (src.map(TreeValue::id), patches.read(&call)?, false),
        };
        let derivation = Derivation {
            base: call.flattened(base.ids())?,
            src,
            patches: patches.files,
            patch_patterns: patches.patterns,
            is_incremental,
            needs_gpu: gpu,
            inputs: inputs.collect::<Result<_, InputError>>()?,
            arch: arch.clone(),
            flags: arguments::flags(flags.entries)?,
            run: run.phases()?,
            capture: capture.into_option().map(arguments::tree_path).transpose()?,
            memory_per_job: arguments::size(memory_per_job.into_option())?,
            disk: arguments::size(disk.into_option())?,
            compiler_cache: match compiler_cache.into_option() {
                None | Some(Either::Left(false)) => None,
                Some(wanted) => {
                    Some(CompilerCacheArgument { toolchain: wanted.right().map(TreeValue::id) })
                }
            },
            is_resumable: resumable,
            has_same_headers: same_headers,
        };
        Ok(call.make_as(
            arguments::name("a step", name)?,
            arch,
            Action::Derivation(derivation),
            public,
        ))
    }

    fn checked<'v>(
        tree: &'v TreeValue,
        checks: Trees<'v>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let checks = checks.ids().into_iter().map(|it| verdict_of(&call, it));
        let checks = checks.collect::<Result<Vec<_>, _>>()?;
        call.context.pending.borrow_mut().checks.entry(tree.id()).or_default().extend(checks);
        Ok(TreeValue::new(tree.id()))
    }

    fn stack<'v>(
        #[starlark(args)] trees: UnpackTuple<Trees<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let trees = call.flattened(trees.items.iter().flat_map(Trees::ids).collect())?;
        Ok(match trees[..] {
            [.., _, top] => call.derive("stack", top, Action::Stack { trees }),
            _ => TreeValue::new(trees[0]),
        })
    }

    fn select<'v>(
        tree: &'v TreeValue,
        #[starlark(default = NoneOr::None)] paths: NoneOr<Words>,
        #[starlark(require = named, default = List::default())] exclude: List<String>,
        #[starlark(require = named, default = "/")] under: &str,
        #[starlark(require = named, default = "/")] into: &str,
        #[starlark(require = named, default = false)] optional: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let selection = Selection {
            under: arguments::tree_path(under)?,
            paths: paths
                .into_option()
                .map(|paths| arguments::patterns(paths.into_list()))
                .transpose()?,
            exclude: arguments::patterns(exclude.items)?,
            into: arguments::tree_path(into)?,
            optional,
        };
        let call = Call::of(eval)?;
        let tree = call.root_of(tree.id());
        Ok(call.derive("select", tree, Action::Select { tree, selection }))
    }

    fn for_arch<'v>(
        tree: &'v TreeValue,
        arch: NoneOr<&str>,
        #[starlark(require = named, default = true)] shared: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let (call, arch) = (Call::of(eval)?, arguments::arch(arch.into_option())?);
        let action = Action::ForArch { tree: call.root_of(tree.id()), arch: arch.clone(), shared };
        let subject = call.context.pending.borrow()[tree.id()].subject().to_owned();
        Ok(match (arch, shared) {
            (None, false) => {
                return Err(InputError::new(
                    "`for_arch` would keep nothing",
                    "give an arch, or leave `shared` out",
                )
                .into());
            }
            (None, true) => call.derive("shared", tree.id(), action),
            (arch, false) => call.make(format!("for-arch:{subject}-kernels"), arch, action),
            (arch, true) => call.make(format!("for-arch:{subject}"), arch, action),
        })
    }

    fn unpack_debs<'v>(
        debs: &'v TreeValue,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        Ok(Call::of(eval)?.derive("unpack", debs.id(), Action::UnpackDebs { debs: debs.id() }))
    }
}

impl Trees<'_> {
    pub fn ids(&self) -> Vec<PendingId> {
        match self {
            Self::One(tree) => vec![tree.id()],
            Self::Several(trees) => trees.items.iter().map(|tree| tree.id()).collect(),
        }
    }
}

impl Run {
    fn phases(self) -> Result<Vec<Phase>, InputError> {
        let phases = match self {
            Self::Script(script) => vec![("run".to_owned(), script)],
            Self::Phases(phases) => phases.entries,
        };
        if phases.is_empty() {
            return Err(InputError::new(
                "`run` has no phases",
                "give a script, or a dict of scripts by name",
            ));
        }
        phases
            .into_iter()
            .map(|(name, script)| Ok(Phase { name: arguments::name("a phase", &name)?, script }))
            .collect()
    }
}
