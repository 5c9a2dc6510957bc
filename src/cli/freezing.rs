//! Keeping an evaluated graph and its sources in a cache, for other machines and later years.

use std::collections::{BTreeSet, HashMap};

use super::failure::Failure;
use super::work::{Origin, Work};
use crate::bundle;
use crate::cache::Keeping;
use crate::model::{Action, Activity, Key, Reporter, Source, StepId, Task, TreeHash};
use crate::recipe::Target;

/// An earlier release of the same name.
pub struct Earlier {
    sources: HashMap<Key, TreeHash>,
    /// Each with its fingerprint.
    pub targets: Vec<(Target, Key)>,
}

impl Work<'_> {
    fn source_key(&self, id: StepId) -> Key {
        self.context.graph[id].action.map(|it| it.index()).document().key()
    }

    pub fn as_earlier(&self) -> Earlier {
        let tree = |id: StepId| match self.context.graph[id].action {
            Action::Source(Source::Bundled { tree, .. }) => Some((self.source_key(id), tree)),
            _ => None,
        };
        let fingerprints = self.context.graph.fingerprints();
        Earlier {
            sources: self.sources().into_iter().filter_map(tree).collect(),
            targets: self
                .targets
                .iter()
                .map(|(target, step)| (target.clone(), fingerprints[step.index()]))
                .collect(),
        }
    }

    /// Adds the index to the store. `tree_of` knows the tree of each source.
    pub fn index(
        &self,
        tree_of: &dyn Fn(&StepId) -> Option<TreeHash>,
        task: &dyn Task,
    ) -> Result<TreeHash, Failure> {
        Ok(match self.origin {
            Origin::Recipes(resolver, evaluated) => {
                bundle::freeze(resolver, evaluated, tree_of, task)?
            }
            Origin::Bundle(bundle) => bundle.index,
        })
    }

    /// Fetches only the sources that the cache lacks. Returns the index.
    pub fn keep_in_cache(
        &self,
        name: &dyn Fn(TreeHash) -> String,
        keeping: Keeping,
        earlier: Option<(&str, &Earlier)>,
    ) -> Result<TreeHash, Failure> {
        let (graph, caches, sources) = (self.context.graph, self.context.caches, self.sources());
        if let Some(origin) = graph.private_definition() {
            return Err(Failure::bad_input(format!("{origin}, and so may not go into a cache"))
                .hint("build on one machine, or write a bundle file with `rdrv freeze -o FILE --include-private`"));
        }
        if let Some((name, earlier)) = earlier {
            let now = self.as_earlier().targets;
            if let Some((target, _)) = earlier.targets.iter().find(|it| !now.contains(it)) {
                return Err(Failure::bad_input(format!("these recipes would change `{target}` of the release `{name}`"))
                    .hint("extend it from the commit that made it, or from `rdrv init --from`; or drop it with `--replace`"));
            }
        }
        let release = earlier.map(|(name, _)| caches.find_release(name)).transpose()?;
        let keys: Vec<_> = sources.iter().map(|&id| self.source_key(id)).collect();
        let lent = caches.lendable(&keys, release.as_ref().zip(earlier.map(|(_, it)| &it.sources)));
        let lent_tree = |id: &StepId| lent.get(&self.source_key(*id)).map(|it| it.tree);
        let own: Vec<_> = sources.iter().copied().filter(|id| lent_tree(id).is_none()).collect();
        let own_tree = self.make(&own)?;

        let task = self.ui.begin(Activity::Push, "the graph");
        let index = self.index(&|id| lent_tree(id).or_else(|| own_tree(id)), &*task)?;
        let trees: Vec<_> = std::iter::once(index)
            .chain(BTreeSet::from_iter(own.iter().filter_map(&own_tree)))
            .collect();
        caches.push_release(
            &name(index),
            keeping,
            &trees,
            &Vec::from_iter(lent.into_values()),
            &*task,
        )?;
        task.done();
        Ok(index)
    }
}
