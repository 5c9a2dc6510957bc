//! What a layer holds beside its own tree: its files' attributes, and what it takes from below.
//!
//! The plan is a step of its own. It reads all the layers below, and usually comes out the same
//! whatever they hold, so images with different lower layers still pack a shared layer once.

use serde::{Deserialize, Serialize};

use super::ImageError;
use super::json::{canonical_json, read_json};
use super::root::{Changes, Root};
use crate::model::{Attributes, ExactPath, LayerPart, Mode, Tree, TreeHash, TreePath};
use crate::store::Store;

const PLAN: &str = "plan.json";
/// The folder of a plan's tree with the entries that are laid over the layer's own.
const ADDED: &str = "added";

#[derive(Serialize, Deserialize)]
struct Plan {
    attributes: Attributes,
    /// A stack forgets its captures' deletions, unless it starts with a capture.
    deleted: Vec<ExactPath>,
}

pub fn plan_layer(
    store: &Store,
    below: &[LayerPart<TreeHash>],
    own: &[LayerPart<TreeHash>],
) -> Result<TreeHash, ImageError> {
    let mut root = Root::default();
    for part in below {
        root.add(store, part)?;
    }
    let (before, mut layer) = (root.tree.clone(), Tree::default());
    root.changes = Some(Changes::default());
    for part in own {
        let tree = root.add(store, part)?;
        tree.iter().try_for_each(|(path, entry)| layer.insert(path.clone(), entry.clone()))?;
    }
    let Changes { written, deleted, links } = root.changes.take().unwrap_or_default();

    let whole = root.tree.filter(|path, _| written.contains(path));
    let is_gone = |path: &TreePath| before.get(path).is_some() && root.tree.get(path).is_none();
    let plan = Plan {
        attributes: root.attributes_of(&whole, &links),
        deleted: deleted.into_iter().filter(is_gone).map(ExactPath).collect(),
    };

    let (staging, mut output) = (store.stage()?, Tree::default());
    output.graft(&added_folder(), &whole.filter(|path, entry| layer.get(path) != Some(entry)))?;
    output.add_file(PLAN, staging.add_bytes(&canonical_json(&plan), Mode::READ_ONLY)?)?;
    Ok(staging.commit(&output)?)
}

/// Completes a layer's `tree` as planned, and returns the attributes of its entries.
pub(super) fn apply_plan(
    store: &Store,
    plan: TreeHash,
    tree: &mut Tree,
) -> Result<Attributes, ImageError> {
    let output = store.trees.get(plan)?;
    let Plan { attributes, deleted } = read_json(store, &output, PLAN)?;
    for (path, entry) in output.below(&added_folder()) {
        tree.insert(path.skip(1), entry.clone())?;
    }
    deleted.into_iter().for_each(|path| tree.add_deletion(path.0));
    Ok(attributes)
}

fn added_folder() -> TreePath {
    TreePath::parse(ADDED).unwrap_or_default()
}
