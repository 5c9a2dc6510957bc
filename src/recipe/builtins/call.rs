//! One call of a built-in function: its location, and its access to the evaluation's state.

use starlark::eval::Evaluator;
use url::Url;

use super::callers::Callers;
use super::values::{Context, TreeValue};
use crate::model::{Action, ArchSet, Location, Logins, Patterns, Privacy, Secret};
use crate::recipe::arguments;
use crate::recipe::error::InputError;
use crate::recipe::lock::{Lookup, Persistence, Query};
use crate::recipe::pending::{Kind, LocalPath, PendingId, PendingStep};
use crate::recipe::text::location_of;

const MAX_STACKED: usize = 10_000;

pub struct Call<'a> {
    pub context: &'a Context,
    pub callers: Callers<'a>,
    location: Option<Location>,
}

impl<'a> Call<'a> {
    pub fn of(eval: &Evaluator<'_, 'a, '_>) -> anyhow::Result<Self> {
        let context = eval.extra.and_then(|extra| extra.downcast_ref::<Context>());
        let context = context.ok_or_else(|| anyhow::anyhow!("a recipe ran without its context"))?;
        let location = eval.call_stack_top_location().as_ref().map(location_of);
        Ok(Self { context, callers: Callers::of(context, eval), location })
    }

    /// The address of an index or a repository that the caller may reach.
    pub fn base_url(&self, text: &str) -> Result<Url, InputError> {
        arguments::url(text).and_then(|url| self.callers.check_reach(url.as_str()).map(|()| url))
    }

    /// The same for one file or page.
    pub fn url(&self, text: &str) -> Result<Url, InputError> {
        let url = arguments::url_with_query(text)?;
        self.callers.check_reach(url.as_str()).map(|()| url)
    }

    /// The same for git. Returns the stem of its steps.
    pub fn repository(&self, address: &str) -> Result<String, InputError> {
        arguments::repository(address).and_then(|it| self.callers.check_reach(address).map(|()| it))
    }

    /// The default index and Debian's mirror are the user's own choice, whoever uses them.
    fn logins(&self, has_own_address: bool) -> Logins {
        if has_own_address { self.callers.logins() } else { Logins::AnyHost }
    }

    /// A question that the recipe asks directly. `name` has the form `git:NAME`.
    pub fn lookup(&self, query: Query, name: String) -> Result<Lookup, InputError> {
        let is_default =
            matches!(query, Query::Tarball { .. } | Query::Versions { index: None, .. });
        let lookup = Lookup::new(query, name, self.location.clone(), self.persistence()?);
        let (is_secret, logins) = (self.after_reading().is_some(), self.logins(!is_default));
        Ok(Lookup { is_secret, logins, ..lookup })
    }

    /// Set once the recipe has read a private source: any text that it passes may quote that source.
    fn after_reading(&self) -> Option<Secret> {
        let read = self.context.private_read.borrow();
        read.as_ref().map(|it| Secret::AfterReading(it.source.clone()))
    }

    /// Whether a step may be private only because this call describes it.
    pub fn is_secret(&self) -> bool {
        self.after_reading().or_else(|| self.callers.secret()).is_some()
    }

    pub fn persistence(&self) -> Result<Persistence, InputError> {
        self.context.persistence.get().ok_or_else(|| {
            let hint = "ask it inside a function, so that only the targets which need the answer wait for it";
            InputError::new("a question cannot be asked at the top of a file", hint)
        })
    }

    /// Stops the evaluation if the answer is not known yet.
    pub fn answer(&self, lookup: &Lookup) -> anyhow::Result<serde_json::Value> {
        Ok(self.context.answers.borrow_mut().fact(lookup)?)
    }

    pub fn add(
        &self,
        stem: String,
        arch: Option<ArchSet>,
        kind: Kind,
        is_private: bool,
    ) -> TreeValue {
        // A `local` is a path of the project, and has marks of its own.
        let quoted = self.after_reading().filter(|_| !matches!(kind, Kind::Local { .. }));
        let secret = is_private.then_some(Secret::Marked).or(quoted);
        self.add_as(stem, arch, kind, Privacy { secret, is_public: false })
    }

    fn add_as(
        &self,
        stem: String,
        arch: Option<ArchSet>,
        kind: Kind,
        privacy: Privacy,
    ) -> TreeValue {
        let (follows_private_read, location) =
            (self.after_reading().is_some(), self.location.clone());
        let privacy =
            Privacy { secret: privacy.secret.or_else(|| self.callers.secret()), ..privacy };
        let logins = self.logins(kind.has_own_address());
        let step =
            PendingStep { stem, arch, kind, privacy, follows_private_read, logins, location };
        self.context.marks.borrow_mut().record(&self.context.project, &step);
        TreeValue::new(self.context.pending.borrow_mut().add(step))
    }

    pub fn require_source(&self, id: PendingId, what: &str) -> Result<(), InputError> {
        let hint = "pass what `git`, `oci`, `url` or `local` returned; a built tree is not known while recipes run";
        match self.context.pending.borrow()[id].kind {
            Kind::Action(_) => Err(InputError::new(format!("{what} must be a source"), hint)),
            _ => Ok(()),
        }
    }

    pub fn host_folder(&self, path: String, exclude: Patterns, secret: Secret) -> TreeValue {
        let stem =
            format!("host:{}", path.trim_end_matches('/').rsplit('/').next().unwrap_or_default());
        let kind = Kind::Local { place: LocalPath::Host(path), exclude, gitignore: false };
        self.add_as(stem, None, kind, Privacy { secret: Some(secret), is_public: false })
    }

    pub fn make(
        &self,
        stem: String,
        arch: Option<ArchSet>,
        action: Action<PendingId>,
    ) -> TreeValue {
        self.make_as(stem, arch, action, false)
    }

    pub fn make_as(
        &self,
        stem: String,
        arch: Option<ArchSet>,
        action: Action<PendingId>,
        is_public: bool,
    ) -> TreeValue {
        let holds_text = matches!(
            action,
            Action::Derivation(_)
                | Action::Select { .. }
                | Action::SelectAttributes { .. }
                | Action::Closure(_)
                | Action::Check(_)
                | Action::CheckUser { .. }
                | Action::Image(_)
        );
        let privacy = Privacy { secret: self.after_reading().filter(|_| holds_text), is_public };
        self.add_as(stem, arch, Kind::Action(Box::new(action)), privacy)
    }

    /// A changed copy of a step that had this `privacy`.
    pub fn remake(
        &self,
        stem: String,
        arch: Option<ArchSet>,
        action: Action<PendingId>,
        privacy: Privacy,
    ) -> TreeValue {
        let secret = privacy.secret.or(self.after_reading());
        self.add_as(stem, arch, Kind::Action(action.into()), Privacy { secret, ..privacy })
    }

    /// A step that is named after the tree that it is made from.
    pub fn derive(&self, kind: &str, from: PendingId, action: Action<PendingId>) -> TreeValue {
        let pending = self.context.pending.borrow();
        let stem = format!("{kind}:{}", pending[from].subject());
        let arch = action.inputs().into_iter().rev().find_map(|&input| pending[input].arch.clone());
        drop(pending);
        self.make(stem, arch, action)
    }

    /// `None` for a source.
    pub fn action(&self, id: PendingId) -> Option<Action<PendingId>> {
        match &self.context.pending.borrow()[id].kind {
            Kind::Action(action) => Some((**action).clone()),
            _ => None,
        }
    }

    /// Where a root file system is expected, an image stands for its own.
    pub fn root_of(&self, tree: PendingId) -> PendingId {
        match &self.context.pending.borrow()[tree].kind {
            Kind::Action(action) if let Action::Image(image) = &**action => image.rootfs,
            _ => tree,
        }
    }

    /// The trees that `tree` is stacked from, lowest first. None of them is a stack.
    pub fn parts_of(&self, tree: PendingId) -> Result<Vec<PendingId>, InputError> {
        let mut parts = vec![tree];
        loop {
            match self.with_stacks_opened(&parts)? {
                opened if opened == parts => return Ok(parts),
                opened => parts = opened,
            }
        }
    }

    /// Replaces each nested stack by its parts, so that every capture is checked against every other.
    pub fn flattened(&self, trees: Vec<PendingId>) -> Result<Vec<PendingId>, InputError> {
        let trees = Vec::from_iter(trees.into_iter().map(|it| self.root_of(it)));
        if trees.len() == 1 { Ok(trees) } else { self.with_stacks_opened(&trees) }
    }

    fn with_stacks_opened(&self, trees: &[PendingId]) -> Result<Vec<PendingId>, InputError> {
        let pending = self.context.pending.borrow();
        let parts = |tree: PendingId| match &pending[tree].kind {
            Kind::Action(action) if let Action::Stack { trees } = &**action => trees.clone(),
            _ => vec![tree],
        };
        let trees: Vec<_> = trees.iter().copied().flat_map(parts).collect();
        if (1..=MAX_STACKED).contains(&trees.len()) {
            return Ok(trees);
        }
        Err(InputError::new(
            format!("cannot stack {} trees", trees.len()),
            format!("give from 1 to {MAX_STACKED}"),
        ))
    }
}
