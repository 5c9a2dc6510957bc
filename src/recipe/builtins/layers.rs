//! The steps behind an image's layers: each tree's attributes, each layer's plan, and its packing.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::blind_searches;
use super::call::Call;
use crate::model::{Action, Derivation, ExactPath, LayerPart, OciPart, TreePath};
use crate::recipe::error::InputError;
use crate::recipe::pending::{Kind, PendingId, PendingStep};

/// Packs layers, lowest first.
pub struct Layers<'a> {
    call: &'a Call<'a>,
    below: Vec<LayerPart<PendingId>>,
    /// For each tree, the step that gives its attributes, if it can have any.
    tables: HashMap<PendingId, Option<PendingId>>,
}

impl<'a> Layers<'a> {
    pub fn on(call: &'a Call<'a>, base: Option<PendingId>) -> Result<Self, InputError> {
        let mut layers = Self { call, below: Vec::new(), tables: HashMap::new() };
        layers.below = base.map(|it| layers.parts_of(it)).transpose()?.unwrap_or_default();
        Ok(layers)
    }

    pub fn pack(&mut self, tree: PendingId) -> Result<PendingId, InputError> {
        let own = self.parts_of(tree)?;
        let plan = Action::PlanLayer { below: self.below.clone(), own: own.clone() };
        let plan = Some(self.call.derive("layer-plan", tree, plan).id());
        self.below.extend(own);
        Ok(self.call.derive("layer", tree, Action::Layer { tree, plan }).id())
    }

    /// The step that gives the attributes of `tree` on top of the base.
    pub fn attributes_with(mut self, tree: PendingId) -> Result<Option<PendingId>, InputError> {
        let own = self.parts_of(tree)?;
        let parts = [std::mem::take(&mut self.below), own].concat();
        Ok(self.table_of_stack(tree, parts))
    }

    fn parts_of(&mut self, tree: PendingId) -> Result<Vec<LayerPart<PendingId>>, InputError> {
        let trees = self.call.parts_of(tree)?;
        for id in self.reachable(trees.clone(), |_, it| origins(it)) {
            blind_searches::refuse_in_layer(self.call, id)?;
        }
        self.find_tables(trees.clone());
        Ok(self.parts_above(&self.below, trees))
    }

    /// The step that gives the attributes of `tree`, if it can have any.
    pub fn table(call: &'a Call<'a>, tree: PendingId) -> Option<PendingId> {
        let mut layers = Self { call, below: Vec::new(), tables: HashMap::new() };
        layers.find_tables(vec![tree]);
        layers.tables[&tree]
    }

    fn parts_above(
        &self,
        below: &[LayerPart<PendingId>],
        trees: Vec<PendingId>,
    ) -> Vec<LayerPart<PendingId>> {
        let mut seen = HashSet::<_>::from_iter(below.iter().filter_map(|it| it.attributes));
        let part = |tree| {
            let attributes = self.tables[&tree];
            LayerPart { tree, attributes, is_repeat: attributes.is_some_and(|it| !seen.insert(it)) }
        };
        trees.into_iter().map(part).collect()
    }

    fn find_tables(&mut self, trees: Vec<PendingId>) {
        let pending = &self.call.context.pending;
        let known = |id: PendingId| pending.borrow().tables.get(&id).copied();
        let sources = |id, action: &Action<PendingId>| match action {
            _ if known(id).is_some() => Vec::new(),
            Action::Derivation(build) => build.mounted().copied().collect(),
            other => origins(other),
        };
        for id in self.reachable(trees, sources) {
            let table = known(id).unwrap_or_else(|| self.table_of(id));
            self.tables.insert(id, table);
        }
        if !self.call.is_secret() {
            pending.borrow_mut().tables.extend(&self.tables);
        }
    }

    /// Without recursion, since a recipe may select from a selection thousands of times.
    fn reachable(
        &self,
        mut pending: Vec<PendingId>,
        next: impl Fn(PendingId, &Action<PendingId>) -> Vec<PendingId>,
    ) -> BTreeSet<PendingId> {
        let (steps, mut reached) = (self.call.context.pending.borrow(), BTreeSet::new());
        while let Some(id) = pending.pop() {
            if let (true, Kind::Action(action)) = (reached.insert(id), &steps[id].kind) {
                pending.extend(next(id, action));
            }
        }
        reached
    }

    /// Those of the step's origins are known.
    fn table_of(&self, id: PendingId) -> Option<PendingId> {
        let own = match self.call.action(id) {
            None => return part_of_oci(self.call, id, OciPart::Attributes),
            Some(Action::Derivation(build)) => Action::Attributes {
                tree: id,
                step: None,
                recorded: None,
                mounted: self.mounted_by(&build),
            },
            Some(Action::UnpackDebs { .. }) => Action::Attributes {
                tree: id,
                step: None,
                recorded: None,
                mounted: BTreeMap::new(),
            },
            Some(Action::Select { tree, selection }) => Action::SelectAttributes {
                attributes: self.tables[&tree]?,
                selected: id,
                tree: (!selection.under.is_root()).then_some(tree),
                selection,
            },
            Some(Action::Stack { trees }) => {
                return self.table_of_stack(id, self.parts_above(&[], trees));
            }
            Some(other) => return self.tables[origins(&other).first()?],
        };
        Some(self.call.derive("attributes", id, own).id())
    }

    fn mounted_by(&self, build: &Derivation<PendingId>) -> BTreeMap<ExactPath, PendingId> {
        let base = match build.base[..] {
            [.., _, top] => self.table_of_stack(top, self.parts_above(&[], build.base.clone())),
            _ => build.base.first().and_then(|it| self.tables[it]),
        };
        let others = build.mounted_on_base().map(|(point, tree)| (point, self.tables[tree]));
        let all = others.chain([(TreePath::root(), base)]);
        all.filter_map(|(point, table)| Some((ExactPath(point), table?))).collect()
    }

    fn table_of_stack(
        &self,
        top: PendingId,
        parts: Vec<LayerPart<PendingId>>,
    ) -> Option<PendingId> {
        let has_any = parts.iter().any(|it| it.attributes.is_some());
        has_any.then(|| {
            self.call.derive("stack-attributes", top, Action::StackAttributes { parts }).id()
        })
    }
}

/// The step that stands for a check. A derivation has passed only once its attributes show that
/// no search of it has missed a file.
pub fn verdict_of(call: &Call<'_>, check: PendingId) -> Result<PendingId, InputError> {
    blind_searches::refuse_in_check(call, check)?;
    let is_build = matches!(call.action(check), Some(Action::Derivation(_)));
    Ok(is_build.then(|| Layers::table(call, check)).flatten().unwrap_or(check))
}

/// The trees that a step takes its files from.
fn origins(action: &Action<PendingId>) -> Vec<PendingId> {
    match action {
        Action::Stack { trees } => trees.clone(),
        Action::Select { tree, .. } | Action::ForArch { tree, .. } | Action::Thin { tree, .. } => {
            vec![*tree]
        }
        Action::Closure(closure) => vec![closure.system],
        _ => Vec::new(),
    }
}

/// Another part of the same image, if `root` is what `oci` returned.
pub fn part_of_oci(call: &Call<'_>, root: PendingId, part: OciPart) -> Option<PendingId> {
    let mut pending = call.context.pending.borrow_mut();
    let Kind::Oci(reference, OciPart::Root) = &pending[root].kind else { return None };
    let prefix = if part == OciPart::Blobs { "oci-layers" } else { "attributes" };
    // It is as private as the root, and gets only the logins of the project that named the root.
    let step = PendingStep {
        stem: format!("{prefix}:{}", pending[root].subject()),
        arch: None,
        kind: Kind::Oci(reference.clone(), part),
        privacy: pending[root].privacy.clone(),
        follows_private_read: pending[root].follows_private_read,
        logins: pending[root].logins.clone(),
        location: pending[root].location.clone(),
    };
    Some(pending.add(step))
}
