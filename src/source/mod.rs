//! Sources. Each kind has a `resolve`, which turns a question into a pin, and a `fetch`, which
//! turns a pin into a tree.

mod archive;
pub mod debian;
mod error;
pub mod git;
pub mod local;
pub mod oci;
pub mod own_outputs;
pub mod patch;
mod tool;
pub mod url;
pub mod wheels;

pub use archive::unpack_file;
pub use error::SourceError;
pub use tool::Tools;

use crate::cache::Release;
use crate::model::{Cost, Key, Record, Source, Task, TreeHash};
use crate::net::Net;
use crate::runtime::Memo;
use crate::store::Store;

/// What sources need of the outside world.
pub struct Sources<'a> {
    pub store: &'a Store,
    pub net: &'a Net,
    pub apt: debian::Apt,
    pub indexes: wheels::Indexes,
    pub tools: Tools,
    /// What `--from` names.
    pub release: Option<&'a Release<'a>>,
    pub provided: Memo<Key, TreeHash>,
}

impl Sources<'_> {
    pub fn fetch(&self, source: &Source, task: &dyn Task) -> Result<TreeHash, SourceError> {
        match source {
            Source::Local { snapshot, .. } => local::fetch(self.store, snapshot, task),
            Source::Url { sha256, layout, url } => url::fetch(self, url, *sha256, layout, task),
            Source::Debs { packages } => debian::fetch(self, packages, task),
            Source::DebianTarball { package, tarball } => {
                debian::fetch_tarball(self, package, tarball, task)
            }
            Source::Git { commit, paths, submodules, lfs, remote } => {
                let options = git::Options { submodules: *submodules, lfs: *lfs };
                git::fetch(self, remote, commit, paths.as_deref(), options, task)
            }
            Source::Oci { digest, repository } => oci::fetch(self, repository, *digest, task),
            Source::Wheels { files, extras } => wheels::fetch(self, files, extras, task),
            Source::Bundled { tree, .. } => {
                let release = self.release.expect("only a release's graph has bundled sources");
                Ok(release.unpack(*tree, task).map(|()| *tree)?)
            }
        }
    }

    /// For a source that is needed before any step runs. It is recorded, so that the step finds it.
    pub fn provide(
        &self,
        source: &Source,
        name: &str,
        task: &dyn Task,
    ) -> Result<TreeHash, SourceError> {
        let document = source.document();
        let key = document.key();
        self.provided.get(key, || {
            if let Some(record) = self.store.records.get(key)? {
                return Ok(record.tree);
            }
            let (tree, name) = (self.fetch(source, task)?, name.to_owned());
            self.store.records.add([&Record::new(name, document, tree, Cost::default())])?;
            Ok(tree)
        })
    }
}
