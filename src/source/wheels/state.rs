//! What this run has read from package indexes.

use std::sync::Arc;

use url::Url;

use super::metadata::WheelInfo;
use crate::net::Link;
use crate::runtime::Memo;

/// Each page is read once per run, so that all answers come from the same state of an index.
#[derive(Default)]
pub struct Indexes {
    /// The default index, where the user's environment names it.
    pub(super) named: Option<Url>,
    pub(super) default: Memo<(), Url>,
    pub(super) pages: Memo<Url, Arc<Vec<Link>>>,
    pub(super) examined: Memo<Url, Arc<WheelInfo>>,
}

impl Indexes {
    pub fn new(named: Option<Url>) -> Self {
        Self { named, ..Self::default() }
    }
}
