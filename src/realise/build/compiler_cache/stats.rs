//! Counting hits and misses from ccache's statistics log, while it grows.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::Mutex;

use crate::model::Compiles;
use crate::runtime::Locked;
use crate::store::StoreError;
use crate::store::fs::At;

pub const LOG: &str = "statistics.log";

/// It holds the file open from the start, so a build cannot put something else in its place.
pub struct Stats(Mutex<(BufReader<File>, Compiles)>);

impl Stats {
    pub fn in_folder(folder: &Path) -> Result<Self, StoreError> {
        let path = folder.join(LOG);
        let file = File::create(&path).and_then(|_| File::open(&path)).at("create", &path)?;
        Ok(Self(Mutex::new((BufReader::new(file), Compiles::default()))))
    }

    /// For each compile ccache appends, in one write, the file's name and then a line for each
    /// counter that it has raised.
    pub fn count(&self) -> Compiles {
        let (log, compiles) = &mut *self.0.locked();
        for line in log.split(b'\n').map_while(Result::ok) {
            match &line[..] {
                b"direct_cache_hit" | b"preprocessed_cache_hit" => compiles.hits += 1,
                b"cache_miss" => compiles.misses += 1,
                _ => {}
            }
        }
        *compiles
    }
}
