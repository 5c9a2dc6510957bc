//! `image` and `inspect`.

use std::collections::BTreeMap;

use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::none::NoneOr;

use super::call::Call;
use super::values::{Dict, List, TreeValue};
use crate::model::{Action, ArchSet, Check, Image, redact_credentials};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::pending::PendingId;

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn image<'v>(
        #[starlark(require = named)] name: &str,
        #[starlark(require = named)] layers: List<&'v TreeValue>,
        #[starlark(require = named, default = NoneOr::None)] arch: NoneOr<&str>,
        #[starlark(require = named, default = Dict::default())] env: Dict<String>,
        #[starlark(require = named, default = Dict::default())] labels: Dict<String>,
        #[starlark(require = named, default = NoneOr::None)] cmd: NoneOr<List<String>>,
        #[starlark(require = named, default = List::default())] tags: List<&str>,
        #[starlark(require = named, default = NoneOr::None)] components: NoneOr<Dict<&str>>,
        #[starlark(require = named, default = List::default())] checks: List<&'v TreeValue>,
        #[starlark(require = named, default = List::default())] notes: List<String>,
        #[starlark(require = named, default = false)] public: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let (call, name) = (Call::of(eval)?, arguments::name("an image", name)?);
        let pack = |&tree: &PendingId| call.derive("layer", tree, Action::Layer { tree }).id();
        let packed = ids(&layers).iter().map(pack).collect();
        let root = Root::new(&call, &name, ids(&layers), arch.into_option(), env)?;
        let report = components.into_option().map(|it| root.check(&call, &name, it)).transpose()?;
        let label = |(name, value): (String, String)| (name, redact_credentials(&value).into());
        let image = Image {
            layers: packed,
            rootfs: root.tree,
            report: report.as_ref().map(TreeValue::id),
            checks: ids(&checks),
            arch: root.arch.clone(),
            env: root.env,
            labels: labels.entries.into_iter().map(label).collect(),
            cmd: cmd.into_option().map_or_else(|| vec!["/bin/sh".to_owned()], |cmd| cmd.items),
            tags: tags.items.into_iter().map(arguments::tag).collect::<Result<_, _>>()?,
            notes: notes.items,
        };
        Ok(call.make_as(name, root.arch, Action::Image(image), public))
    }

    fn inspect<'v>(
        #[starlark(require = named)] name: &str,
        #[starlark(require = named)] layers: List<&'v TreeValue>,
        #[starlark(require = named)] components: Dict<&str>,
        #[starlark(require = named, default = NoneOr::None)] arch: NoneOr<&str>,
        #[starlark(require = named, default = Dict::default())] env: Dict<String>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let (call, name) = (Call::of(eval)?, arguments::name("a check", name)?);
        let root = Root::new(&call, &name, ids(&layers), arch.into_option(), env)?;
        Ok(root.check(&call, &name, components)?)
    }
}

/// A root file system, with the arch and the environment that its programs run with.
struct Root {
    tree: PendingId,
    arch: Option<ArchSet>,
    env: BTreeMap<String, String>,
}

impl Root {
    fn new(
        call: &Call<'_>,
        name: &str,
        layers: Vec<PendingId>,
        arch: Option<&str>,
        env: Dict<String>,
    ) -> Result<Self, InputError> {
        let (arch, stack) =
            (arguments::arch(arch)?, Action::Stack { trees: call.flattened(layers)? });
        let tree = call.make(format!("rootfs:{name}"), arch.clone(), stack).id();
        Ok(Self { tree, arch, env: arguments::environment(env.entries)? })
    }

    fn check(
        &self,
        call: &Call<'_>,
        name: &str,
        components: Dict<&str>,
    ) -> Result<TreeValue, InputError> {
        let check = Check {
            tree: self.tree,
            arch: self.arch.clone(),
            env: self.env.clone(),
            components: arguments::components(components.entries)?,
        };
        Ok(call.make(format!("check:{name}"), self.arch.clone(), Action::Check(check)))
    }
}

fn ids(trees: &List<&TreeValue>) -> Vec<PendingId> {
    trees.items.iter().map(|tree| tree.id()).collect()
}
