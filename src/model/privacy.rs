//! What must stay on this machine. It is worked out here alone, as steps are added to a graph, and
//! every way out of the machine asks the graph.

use std::fmt;

use super::{Graph, StepId};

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
    /// It holds this private path, among its files or as a patch.
    Holds(String),
    /// It was described after its recipe had read this private source, and so may quote it.
    AfterReading(String),
    /// The path that this line marks private is not known.
    MayHold(String),
}

/// The step from which another has inherited its privacy, which may be that step itself.
#[derive(Clone, Copy)]
pub struct PrivateOrigin<'a> {
    name: &'a str,
    secret: &'a Secret,
}

impl fmt::Display for PrivateOrigin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name;
        match self.secret {
            Secret::Marked => write!(f, "`{name}` is private"),
            Secret::Edited => write!(f, "`{name}` is edited with `--source`"),
            Secret::Holds(path) => write!(f, "`{name}` holds `{path}`, which is private"),
            Secret::AfterReading(source) => {
                write!(f, "`{name}` may quote what its recipe read of `{source}`, which is private")
            }
            Secret::MayHold(place) => write!(
                f,
                "`{name}` may hold the private path of {place}, which is not known until every target can be evaluated"
            ),
        }
    }
}

impl Graph {
    /// Why a step's output may not leave the machine.
    pub fn private_output(&self, id: StepId) -> Option<PrivateOrigin<'_>> {
        self.private_work(id).filter(|_| !self[id].privacy.is_public)
    }

    /// Why a step's saved work and compiles may not. They hold copies of what it was given, so
    /// `public = True` does not release them.
    pub fn private_work(&self, id: StepId) -> Option<PrivateOrigin<'_>> {
        self.origin_at(self.private_origins[id.index()]?)
    }

    /// Why the graph may not be frozen, which copies all its sources, patches and scripts.
    pub fn private_ingredient(&self) -> Option<PrivateOrigin<'_>> {
        self.iter()
            .filter(|(_, step)| step.privacy.is_ingredient())
            .find_map(|(id, _)| self.origin_at(id))
    }

    /// For the step that is being added as `id`.
    pub(super) fn find_private_origin(&self, id: StepId) -> Option<StepId> {
        let inputs =
            self[id].action.inputs().into_iter().filter(|&&it| !self[it].privacy.is_public);
        let inherited = inputs.filter_map(|input| self.private_origins[input.index()]).next();
        self[id].privacy.secret.as_ref().map(|_| id).or(inherited)
    }

    fn origin_at(&self, id: StepId) -> Option<PrivateOrigin<'_>> {
        Some(PrivateOrigin { name: &self[id].name, secret: self[id].privacy.secret.as_ref()? })
    }
}

impl Privacy {
    /// Whether the step's description or files are private. A public step's script is pushed with
    /// its record, so `public = True` vouches for what that quotes.
    pub fn is_ingredient(&self) -> bool {
        match self.secret {
            Some(Secret::AfterReading(_)) => !self.is_public,
            Some(_) => true,
            None => false,
        }
    }
}
