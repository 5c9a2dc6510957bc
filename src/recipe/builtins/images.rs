//! `image`, `inspect`, and the functions that make an image slim.

use std::collections::BTreeMap;

use either::Either;
use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::none::NoneOr;

use super::call::Call;
use super::image_settings as settings;
use super::layers::{Layers, part_of_oci, verdict_of};
use super::users::users_before_compiles;
use super::values::{Dict, List, TreeValue};
use crate::model::{
    Action, ArchSet, Check, Closure, Image, ImageConfig, MAX_LAYERS, OciPart, Requirement,
    redact_credentials,
};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::pending::PendingId;

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn image<'v>(
        #[starlark(require = named)] name: &str,
        #[starlark(require = named, default = NoneOr::None)] base: NoneOr<&'v TreeValue>,
        #[starlark(require = named, default = List::default())] layers: List<&'v TreeValue>,
        #[starlark(require = named, default = NoneOr::None)] arch: NoneOr<&str>,
        #[starlark(require = named, default = Dict::default())] env: Dict<String>,
        #[starlark(require = named, default = Dict::default())] labels: Dict<String>,
        #[starlark(require = named, default = NoneOr::None)] cmd: NoneOr<List<String>>,
        #[starlark(require = named, default = NoneOr::None)] entrypoint: NoneOr<List<String>>,
        #[starlark(require = named, default = NoneOr::None)] user: NoneOr<Either<i64, &str>>,
        #[starlark(require = named, default = NoneOr::None)] workdir: NoneOr<&str>,
        #[starlark(require = named, default = List::default())] ports: List<Either<i64, &str>>,
        #[starlark(require = named, default = List::default())] volumes: List<&str>,
        #[starlark(require = named, default = NoneOr::None)] stop_signal: NoneOr<Either<i64, &str>>,
        #[starlark(require = named, default = List::default())] tags: List<&str>,
        #[starlark(require = named, default = NoneOr::None)] components: NoneOr<Dict<&str>>,
        #[starlark(require = named, default = List::default())] checks: List<&'v TreeValue>,
        #[starlark(require = named, default = List::default())] notes: List<String>,
        #[starlark(require = named, default = false)] public: bool,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let (call, name) = (Call::of(eval)?, arguments::name("an image", name)?);
        let label = |(name, value): (String, String)| (name, redact_credentials(&value).into());
        let ports = ports.items.into_iter().map(settings::ports).collect::<Result<Vec<_>, _>>()?;
        let own = ImageConfig {
            env: settings::environment(env.entries)?,
            labels: labels.entries.into_iter().map(label).collect(),
            cmd: cmd.into_option().map(|it| it.items),
            entrypoint: entrypoint.into_option().map(|it| it.items),
            user: user.into_option().map(settings::user).transpose()?,
            workdir: workdir.into_option().map(settings::workdir).transpose()?,
            ports: ports.into_iter().flatten().collect(),
            volumes: volumes.items.into_iter().map(settings::volume).collect::<Result<_, _>>()?,
            stop_signal: stop_signal.into_option().map(settings::stop_signal).transpose()?,
        };
        let base = Base::of(&call, base.into_option().map(TreeValue::id))?;
        let arch = base.arch_for(arguments::arch(arch.into_option())?)?;
        let layers = within_limit(&call, ids(&call, &layers), base.layers.len())?;
        let trees = Vec::from_iter(base.root.into_iter().chain(layers.iter().copied()));
        let config = own.on_top_of(base.config);
        let root = Root::new(&call, &name, trees, arch, base.blobs, config.env.clone())?;

        let mut packer = Layers::on(&call, base.root)?;
        let packed = layers.iter().map(|&it| packer.pack(it)).collect::<Result<Vec<_>, _>>()?;
        let packed = [base.layers, packed].concat();
        let checks = checks.items.iter().map(|it| verdict_of(&call, it.id()));
        let mut checks = [base.checks, checks.collect::<Result<_, _>>()?].concat();
        checks.extend(base.blobs.map(|base| {
            let check = Action::CheckBase { base, arch: root.arch.clone(), layers: packed.len() };
            call.make(format!("check-base:{name}"), root.arch.clone(), check).id()
        }));
        checks.extend(root.check_user(&call, &name, config.user.as_deref())?);
        let stated =
            components.into_option().map(|it| arguments::components(it.entries)).transpose()?;
        let required = [base.components, stated]
            .into_iter()
            .flatten()
            .reduce(|all, more| all.into_iter().chain(more).collect());
        let image = Image {
            base: base.blobs,
            layers: packed,
            rootfs: root.tree,
            report: required.map(|it| root.check(&call, &name, it).id()),
            checks,
            arch: root.arch.clone(),
            config,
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
        let (arch, env) =
            (arguments::arch(arch.into_option())?, arguments::environment(env.entries)?);
        let root = Root::new(&call, &name, ids(&call, &layers), arch, None, env)?;
        Ok(root.check(&call, &name, arguments::components(components.entries)?))
    }

    fn runtime_closure<'v>(
        system: &'v TreeValue,
        apps: &'v TreeValue,
        #[starlark(require = named, default = List::default())] keep: List<String>,
        #[starlark(require = named, default = List::default())] command: List<String>,
        #[starlark(require = named, default = List::default())] folders: List<String>,
        #[starlark(require = named, default = Dict::default())] env: Dict<String>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let (system, apps) = (call.root_of(system.id()), call.root_of(apps.id()));
        let closure = Closure {
            system,
            apps,
            keep: arguments::patterns(keep.items)?,
            command: command.items,
            folders: folders.items,
            attributes: Layers::on(&call, Some(system))?.attributes_with(apps)?,
            env: arguments::environment(env.entries)?,
        };
        Ok(call.derive("closure", apps, Action::Closure(closure)))
    }

    fn thin<'v>(
        tree: &'v TreeValue,
        arch: &str,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let call = Call::of(eval)?;
        let (tree, arch) = (call.root_of(tree.id()), arguments::arches(arch)?);
        let stem = format!("thin:{}", call.context.pending.borrow()[tree].stem.replace(':', "-"));
        Ok(call.make(stem, Some(arch.clone()), Action::Thin { tree, arch }))
    }
}

/// What an image takes over from its `base`.
#[derive(Default)]
struct Base {
    root: Option<PendingId>,
    /// Those of the registry's image at the very bottom, whose configuration is not known yet.
    blobs: Option<PendingId>,
    layers: Vec<PendingId>,
    checks: Vec<PendingId>,
    arch: Option<ArchSet>,
    config: ImageConfig,
    components: Option<BTreeMap<String, Requirement>>,
}

impl Base {
    fn of(call: &Call<'_>, base: Option<PendingId>) -> Result<Self, InputError> {
        let Some(base) = base else {
            let cmd = Some(vec!["/bin/sh".to_owned()]);
            return Ok(Self {
                config: ImageConfig { cmd, ..ImageConfig::default() },
                ..Self::default()
            });
        };
        if let blobs @ Some(_) = part_of_oci(call, base, OciPart::Blobs) {
            return Ok(Self { root: Some(base), blobs, ..Self::default() });
        }
        let Some(Action::Image(image)) = call.action(base) else {
            let hint = "pass what `image` or `oci` returned; any other tree goes first in `layers`";
            return Err(InputError::new("`base` is not an image", hint));
        };
        let components = match image.report.and_then(|it| call.action(it)) {
            Some(Action::Check(check)) => Some(check.components),
            _ => None,
        };
        let Image { base: blobs, layers, rootfs, checks, arch, config, .. } = image;
        Ok(Self { root: Some(rootfs), blobs, layers, checks, arch, config, components })
    }

    /// An image that names no arch has its base's.
    fn arch_for(&self, own: Option<ArchSet>) -> Result<Option<ArchSet>, InputError> {
        match (own, &self.arch) {
            (Some(own), Some(base)) if !base.includes(&own) => Err(InputError::new(
                format!("the image is for {own}, and its base for {base}"),
                "pass the same `arch` to both",
            )),
            (own, base) => Ok(own.or(base.clone())),
        }
    }
}

/// Joins the lowest of `layers`, which change least often, until Docker can load the image.
fn within_limit(
    call: &Call<'_>,
    mut layers: Vec<PendingId>,
    of_base: usize,
) -> Result<Vec<PendingId>, InputError> {
    let Some(surplus @ 1..) = (of_base + layers.len()).checked_sub(MAX_LAYERS) else {
        return Ok(layers);
    };
    if surplus >= layers.len() {
        let message = format!("the base has {of_base} layers already, and Docker loads no more");
        return Err(InputError::new(message, "join some of the base's layers with `stack`"));
    }
    let trees = call.flattened(layers[..=surplus].to_vec())?;
    let joined = call.derive("stack", layers[surplus], Action::Stack { trees }).id();
    layers.splice(..=surplus, [joined]);
    Ok(layers)
}

/// A root file system, with the arch and the environment that its programs run with.
struct Root {
    tree: PendingId,
    arch: Option<ArchSet>,
    blobs: Option<PendingId>,
    env: BTreeMap<String, String>,
}

impl Root {
    fn new(
        call: &Call<'_>,
        name: &str,
        layers: Vec<PendingId>,
        arch: Option<ArchSet>,
        blobs: Option<PendingId>,
        env: BTreeMap<String, String>,
    ) -> Result<Self, InputError> {
        let stack = Action::Stack { trees: call.flattened(layers)? };
        let tree = call.make(format!("rootfs:{name}"), arch.clone(), stack).id();
        Ok(Self { tree, arch, blobs, env })
    }

    fn check(
        &self,
        call: &Call<'_>,
        name: &str,
        components: BTreeMap<String, Requirement>,
    ) -> TreeValue {
        let (arch, env) = (self.arch.clone(), self.env.clone());
        let check = Check { tree: self.tree, base: self.blobs, arch, env, components };
        call.make(format!("check:{name}"), self.arch.clone(), Action::Check(check))
    }

    /// Checks the whole root, and if possible the part of it that is there before any compile.
    fn check_user(
        &self,
        call: &Call<'_>,
        name: &str,
        user: Option<&str>,
    ) -> Result<Vec<PendingId>, InputError> {
        let base = self.blobs.filter(|_| user.is_none());
        let is_named = user.is_some_and(|it| it.split(':').any(|it| it.parse::<u32>().is_err()));
        if !is_named && base.is_none() {
            return Ok(Vec::new());
        }
        let check = |tree| Action::CheckUser { tree, user: user.map(str::to_owned), base };
        let make = |kind: &str, action| {
            call.make(format!("{kind}:{name}"), self.arch.clone(), action).id()
        };
        let mut checks = vec![make("check-user", check(self.tree))];
        if let Some(trees) = users_before_compiles(call, self.tree)? {
            let tree = make("early-rootfs", Action::Stack { trees });
            checks.push(make("early-check-user", check(tree)));
        }
        Ok(checks)
    }
}

/// An image stands for its root.
fn ids(call: &Call<'_>, trees: &List<&TreeValue>) -> Vec<PendingId> {
    trees.items.iter().map(|tree| call.root_of(tree.id())).collect()
}
