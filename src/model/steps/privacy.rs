//! What must stay on this machine. The graph works it out as steps are added, and all code that
//! sends or exports anything asks the graph.

use std::fmt;

/// What a recipe says about one step, before its inputs are considered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Privacy {
    /// Why the step itself holds something private.
    pub secret: Option<Secret>,
    /// Whether its output may be shared, whatever it was made from.
    pub is_public: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Secret {
    Marked,
    /// A folder of `--source`.
    Edited,
    /// The step holds this private path, among its files or as a patch.
    Holds(String),
    /// The source holds this recipe, which has a password or a token in an address.
    HoldsToken(String),
    /// The step was declared after its recipe had read this private source, and so may quote it.
    AfterReading(String),
    /// A recipe of the private input with this label has had a part in describing the step.
    DescribedBy(String),
    /// The path or address that this line marks private is not known.
    MayHold(String),
}

/// The step from which a step has inherited its privacy, which may be that step itself.
#[derive(Clone, Copy)]
pub struct PrivateOrigin<'a> {
    pub(super) name: &'a str,
    pub(super) secret: &'a Secret,
}

impl fmt::Display for PrivateOrigin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name;
        match self.secret {
            Secret::Marked => write!(f, "`{name}` is private"),
            Secret::Edited => write!(f, "`{name}` is edited with `--source`"),
            Secret::Holds(path) => write!(f, "`{name}` holds `{path}`, which is private"),
            Secret::HoldsToken(path) => {
                write!(f, "`{name}` holds `{path}`, which has a token in an address")
            }
            Secret::AfterReading(source) => {
                write!(f, "`{name}` may quote what its recipe read of `{source}`, which is private")
            }
            Secret::DescribedBy(input) => {
                write!(f, "`{name}` comes from the recipes of `@{input}`, which are private")
            }
            Secret::MayHold(place) => write!(
                f,
                "`{name}` may hold what {place} marks private, which is not known until every target can be evaluated"
            ),
        }
    }
}

impl Privacy {
    /// Whether the step's description or files are private. A public step's script is pushed with
    /// its record, so `public = True` vouches for what that quotes.
    pub fn has_private_definition(&self) -> bool {
        match self.secret {
            Some(Secret::AfterReading(_) | Secret::DescribedBy(_)) => !self.is_public,
            Some(_) => true,
            None => false,
        }
    }
}
