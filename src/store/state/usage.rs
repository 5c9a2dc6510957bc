//! When each step was last used, for `gc --max-size`. Touching its record would void receipts.

use std::fs::File;
use std::sync::Arc;
use std::time::SystemTime;

use crate::model::Key;
use crate::store::dir::StoreDir;
use crate::store::layout::Area;

#[derive(Clone)]
pub struct Usage {
    dir: Arc<StoreDir>,
}

impl Usage {
    pub(in crate::store) fn new(dir: Arc<StoreDir>) -> Self {
        Self { dir }
    }

    /// A failure only makes the steps seem older, and is ignored.
    pub fn note(&self, keys: impl IntoIterator<Item = Key>) {
        let now = SystemTime::now();
        for key in keys {
            let file =
                File::options().create(true).append(true).open(self.dir.path(Area::Used, key));
            let _ = file.and_then(|it| it.set_modified(now));
        }
    }

    /// If no use was noted, the time at which the step was made.
    pub(in crate::store) fn last(&self, key: Key) -> Option<SystemTime> {
        let time = |area| self.dir.path(area, key).metadata().and_then(|it| it.modified()).ok();
        time(Area::Used).or_else(|| time(Area::Records))
    }
}
