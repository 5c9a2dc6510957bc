//! A problem that an inspection found in one file.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub component: Option<String>,
    pub file: String,
    pub cause: String,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.component.iter().try_for_each(|name| write!(f, "{name}: "))?;
        write!(f, "{}: {}", self.file, self.cause)
    }
}
