//! The steps behind an image's layers: each tree's attributes, each layer's plan, and its packing.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::call::Call;
use crate::model::{Action, LayerPart, OciPart};
use crate::recipe::error::InputError;
use crate::recipe::pending::{Kind, PendingId, PendingStep};

/// Packs layers, lowest first.
pub struct Layers<'a> {
    call: &'a Call<'a>,
    below: Vec<LayerPart<PendingId>>,
    /// For each tree, the tables of the trees that its files come from.
    attributes: HashMap<PendingId, Vec<PendingId>>,
}

impl<'a> Layers<'a> {
    pub fn on(call: &'a Call<'a>, base: Option<PendingId>) -> Result<Self, InputError> {
        let mut layers = Self { call, below: Vec::new(), attributes: HashMap::new() };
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

    fn parts_of(&mut self, tree: PendingId) -> Result<Vec<LayerPart<PendingId>>, InputError> {
        let trees = self.call.parts_of(tree)?;
        let part = |tree| LayerPart { tree, attributes: self.attributes_of(tree) };
        Ok(trees.into_iter().map(part).collect())
    }

    /// Without recursion, since a recipe may select from a selection thousands of times.
    fn attributes_of(&mut self, tree: PendingId) -> Vec<PendingId> {
        let (mut unknown, mut stack) = (BTreeSet::new(), vec![tree]);
        while let Some(id) = stack.pop() {
            if !self.attributes.contains_key(&id) && unknown.insert(id) {
                stack.extend(self.call.action(id).iter().flat_map(origins));
            }
        }
        for id in unknown {
            let tables = self.tables_of(id);
            self.attributes.insert(id, tables);
        }
        self.attributes[&tree].clone()
    }

    /// Those of the step's origins are known.
    fn tables_of(&self, id: PendingId) -> Vec<PendingId> {
        let Some(action) = self.call.action(id) else {
            return Vec::from_iter(part_of_oci(self.call, id, OciPart::Attributes));
        };
        let mut tables =
            Vec::from_iter(origins(&action).iter().flat_map(|it| &self.attributes[it]).copied());
        // Of a table that is stacked twice, the upper counts.
        let mut seen = HashSet::new();
        tables.reverse();
        tables.retain(|it| seen.insert(*it));
        tables.reverse();
        let own = match action {
            Action::Derivation(_) | Action::UnpackDebs { .. } => {
                Action::Attributes { tree: id, step: None }
            }
            Action::Select { tree, selection } if !tables.is_empty() => {
                let tree = (!selection.under.is_root()).then_some(tree);
                Action::SelectAttributes { attributes: tables, selected: id, tree, selection }
            }
            _ => return tables,
        };
        vec![self.call.derive("attributes", id, own).id()]
    }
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
