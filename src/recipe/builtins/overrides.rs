//! `override`: a graph with one step changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::none::NoneOr;
use starlark::values::{UnpackValue, Value};

use super::call::Call;
use super::layers::Layers;
use super::patches::{PatchPaths, Patches};
use super::steps::Trees;
use super::values::{Dict, List, TreeValue};
use crate::model::{Action, Derivation, Phase};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::pending::{Kind, PendingId, PendingSteps};

/// Holds `options`, one `-DNAME=VALUE` a line. As a flag, it is in the key and `why` shows it.
const OPTIONS: &str = "RDRV_CMAKE_OPTIONS";

/// Starts each phase of a step with `options`. Many builds run CMake from a script of their own, so a
/// wrapper on the `PATH` adds the options. They come last, where they win.
const WRAP_CMAKE: &str = r#"mkdir -p /tmp/.options
cat > /tmp/.options/new <<'END'
#!/bin/sh
real=$(PATH=$(echo ":$PATH:" | sed 's|:/tmp/.options:|:|g; s|^:||; s|:$||') command -v cmake)
for word; do
    case $word in -E | -P | --build | --help* | --install | --version | --workflow) exec "$real" "$@" ;; esac
done
: > /tmp/.options/used
while IFS= read -r option; do set -- "$@" "$option"; done < /tmp/.options/list
exec "$real" "$@"
END
chmod +x /tmp/.options/new
mv /tmp/.options/new /tmp/.options/cmake
printf '%s\n' "$RDRV_CMAKE_OPTIONS" > /tmp/.options/list
PATH=/tmp/.options:$PATH
"#;

const CHECK_OPTIONS: &str = r#"[ -e /tmp/.options/used ] || {
    echo 'this step has not configured with the `cmake` on its PATH, so `options` had no effect' >&2
    exit 1
}
"#;

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn r#override<'v>(
        tree: &'v TreeValue,
        step: &str,
        #[starlark(require = named, default = Dict::default())] flags: Dict<String>,
        #[starlark(require = named, default = PatchPaths::AtRoot(List::default()))]
        patches: PatchPaths<'v>,
        #[starlark(require = named, default = NoneOr::None)] src: NoneOr<&'v TreeValue>,
        #[starlark(require = named, default = Dict::default())] options: Dict<Value<'v>>,
        #[starlark(require = named, default = NoneOr::None)] base: NoneOr<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> starlark::Result<TreeValue> {
        let call = Call::of(eval)?;
        let change = Change::new(&call, flags, patches, src, options)
            .map_err(starlark::Error::new_native)?;
        let matching = matching(&call.context.pending.borrow(), tree.id(), step);
        let mut changed = HashMap::new();
        for (id, mut build) in matching.map_err(starlark::Error::new_native)? {
            if let NoneOr::Other(function) = base {
                let old = Vec::from_iter(build.base.iter().map(|&it| TreeValue::new(it)));
                let new = eval.eval_function(function, &[eval.heap().alloc(old)], &[])?;
                let new = call.flattened(Trees::unpack_value_err(new)?.ids());
                build.base = new.map_err(starlark::Error::new_native)?;
            }
            changed.insert(id, change.apply(build));
        }
        let mut rewrite = Rewrite { call: &call, changed, new_ids: HashMap::new() };
        Ok(TreeValue::new(rewrite.graph_of(tree.id())))
    }

    fn installed_packages<'v>(
        trees: Trees<'v>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<TreeValue> {
        let pending = Call::of(eval)?.context.pending.borrow();
        let found = trees.ids().into_iter().rev().find_map(|it| last_packages(&pending, it));
        let hint = "packages can be added to a base that was installed from `debs`";
        Ok(TreeValue::new(found.ok_or_else(|| InputError::new("this base has no packages", hint))?))
    }
}

struct Change {
    flags: BTreeMap<String, String>,
    patches: Patches,
    src: Option<PendingId>,
    /// As lines of [`OPTIONS`].
    options: Vec<String>,
}

impl Change {
    fn new(
        call: &Call<'_>,
        flags: Dict<String>,
        patches: PatchPaths<'_>,
        src: NoneOr<&TreeValue>,
        options: Dict<Value<'_>>,
    ) -> Result<Self, InputError> {
        Ok(Self {
            flags: arguments::flags(flags.entries)?,
            patches: patches.read(call)?,
            src: src.into_option().map(TreeValue::id),
            options: options.entries.into_iter().map(cmake_option).collect::<Result<_, _>>()?,
        })
    }

    fn apply(&self, mut build: Derivation<PendingId>) -> Derivation<PendingId> {
        build.flags.extend(self.flags.clone());
        // A folder of `--source` stands for the source with all its patches.
        if !build.is_incremental {
            build.src = self.src.or(build.src);
            build.patches.extend_from_slice(&self.patches.files);
            build.patch_patterns.extend_from_slice(&self.patches.patterns);
        }
        if !self.options.is_empty() {
            let earlier = build.flags.remove(OPTIONS);
            if earlier.is_none() {
                build.run.iter_mut().for_each(|phase| phase.script.insert_str(0, WRAP_CMAKE));
                build
                    .run
                    .push(Phase { name: "check-options".into(), script: CHECK_OPTIONS.into() });
            }
            let all = Vec::from_iter(earlier.into_iter().chain(self.options.clone()));
            build.flags.insert(OPTIONS.to_owned(), all.join("\n"));
        }
        build
    }
}

fn cmake_option((name, value): (String, Value<'_>)) -> Result<String, InputError> {
    let text = match (value.unpack_bool(), List::<Value<'_>>::unpack_value(value).ok().flatten()) {
        (Some(is_on), _) => if is_on { "ON" } else { "OFF" }.to_owned(),
        (_, Some(list)) => Vec::from_iter(list.items.iter().map(|it| it.to_str())).join(";"),
        _ => value.to_str(),
    };
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.+:-".contains(c));
    match is_name && !text.contains(['\n', '\0']) {
        true => Ok(format!("-D{name}={text}")),
        false => Err(InputError::new(
            format!("`{name}` cannot be given to CMake"),
            "write options = {\"NAME\": \"value\"}, with no -D, and the value on one line",
        )),
    }
}

/// The derivations in the graph of `root` that are called `name`, with or without their arch.
fn matching(
    pending: &PendingSteps,
    root: PendingId,
    name: &str,
) -> Result<Vec<(PendingId, Derivation<PendingId>)>, InputError> {
    let builds = Vec::from_iter(pending.steps_with_checks(root).into_iter().filter_map(|id| {
        let Kind::Action(action) = &pending[id].kind else { return None };
        if let Action::Derivation(build) = &**action { Some((id, build)) } else { None }
    }));
    let named =
        builds.iter().filter(|(id, _)| pending[*id].stem == name || pending[*id].name() == name);
    let named = Vec::from_iter(named.map(|&(id, build)| (id, build.clone())));
    if named.is_empty() {
        let known = BTreeSet::from_iter(builds.iter().map(|(id, _)| &pending[*id].stem));
        return Err(InputError::unknown("step", name, &Vec::from_iter(known)));
    }
    Ok(named)
}

/// The set of packages that was installed last in `tree`, or else the image that it starts from.
fn last_packages(pending: &PendingSteps, tree: PendingId) -> Option<PendingId> {
    let is_packages = |id: &PendingId| matches!(pending[*id].kind, Kind::Debs(_));
    match &pending[tree].kind {
        Kind::Oci(..) => Some(tree),
        Kind::Action(action) => match &**action {
            Action::Stack { trees } => {
                trees.iter().rev().find_map(|&it| last_packages(pending, it))
            }
            Action::Image(image) => last_packages(pending, image.rootfs),
            Action::Derivation(build) if build.capture.is_some() => {
                build.inputs.values().copied().find(is_packages)
            }
            _ => None,
        },
        _ => None,
    }
}

/// Describes again each step that depends on a changed one.
struct Rewrite<'a> {
    call: &'a Call<'a>,
    changed: HashMap<PendingId, Derivation<PendingId>>,
    new_ids: HashMap<PendingId, PendingId>,
}

impl Rewrite<'_> {
    fn graph_of(&mut self, root: PendingId) -> PendingId {
        let pending = &self.call.context.pending;
        let steps = pending.borrow().steps_with_checks(root);
        steps.iter().for_each(|&id| self.step(id));
        for old in steps.iter().filter(|it| self.new_ids.contains_key(it)) {
            let checks = pending.borrow().checks.get(old).cloned().unwrap_or_default();
            let checks = checks.into_iter().map(|it| self.new_id(it));
            pending.borrow_mut().checks.entry(self.new_id(*old)).or_default().extend(checks);
        }
        self.new_id(root)
    }

    fn step(&mut self, id: PendingId) {
        let pending = self.call.context.pending.borrow();
        let (step, Kind::Action(action)) = (&pending[id], &pending[id].kind) else { return };
        // A changed step may mount other trees.
        if let Action::Attributes { tree, .. } = **action
            && let Some(&origin) = self.new_ids.get(&tree)
        {
            drop(pending);
            return self.new_ids.extend(Layers::table(self.call, origin).map(|it| (id, it)));
        }
        let action = match self.changed.remove(&id) {
            Some(build) => Action::Derivation(build),
            None if action.inputs().iter().any(|it| self.new_ids.contains_key(it)) => {
                (**action).clone()
            }
            None => return,
        };
        let (stem, arch, privacy) = (step.stem.clone(), step.arch.clone(), step.privacy.clone());
        drop(pending);
        let new = self.call.remake(stem, arch, action.map(|&it| self.new_id(it)), privacy);
        self.new_ids.insert(id, new.id());
    }

    fn new_id(&self, id: PendingId) -> PendingId {
        self.new_ids.get(&id).copied().unwrap_or(id)
    }
}
