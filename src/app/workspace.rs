//! What most commands start with: the project, its store, and the graph of some targets.

use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::failure::Failure;
use super::frontend::Frontend;
use super::options::Options;
use super::variables::Variables;
use super::work::{Origin, Work};
use super::{caches, host};
use crate::bundle::Bundle;
use crate::cache::{Caches, open_bundle_file};
use crate::model::{Activity, BlobHash, Logins, StepId};
use crate::net::{Net, NetConfig};
use crate::realise::Context;
use crate::recipe::{
    Config, Goal, InputResolver, Inputs, Project, ProjectAddress, Recipes, Refresh, Resolver,
    Settings, Target,
};
use crate::runtime::Deadline;
use crate::source::Sources;
use crate::source::debian::{Apt, AptConfig};
use crate::source::local::Reading;
use crate::store::Store;

pub struct Workspace<'a> {
    pub options: &'a Options,
    pub ui: &'a dyn Frontend,
    pub project: Project,
    pub config: Config,
    /// The lock of a release that is being extended.
    pub earlier_lock: Option<Vec<u8>>,
    pub(super) variables: Variables<'a>,
    goal: Goal,
    /// What the user wrote before the `#` of a target.
    address: Option<String>,
    /// See [`Context::is_foreign`].
    is_foreign: bool,
    /// Keeps the folders of fetched projects from `gc`.
    inputs_store: Arc<OnceLock<Store>>,
}

impl<'a> Workspace<'a> {
    pub fn find(options: &'a Options, ui: &'a dyn Frontend) -> Result<Self, Failure> {
        let working_folder = host::working_folder()?;
        let project = match Project::around(&working_folder) {
            Some(project) => project,
            None => {
                Project::shipped(&working_folder, &host::cache_folder()?, &host::state_folder()?)?
            }
        };
        Self::of(project, options, ui)
    }

    pub fn of(
        project: Project,
        options: &'a Options,
        ui: &'a dyn Frontend,
    ) -> Result<Self, Failure> {
        let config = Config::load(&project, host::config_file().as_deref())?;
        Ok(Self {
            options,
            ui,
            project,
            config,
            earlier_lock: None,
            variables: Variables::new(options, ui),
            goal: Goal::Targets,
            address: None,
            is_foreign: false,
            inputs_store: Arc::default(),
        })
    }

    pub fn aiming_at(self, goal: Goal) -> Self {
        Self { goal, ..self }
    }

    /// For a job, whose graph does not say who has defined it.
    pub fn foreign_if(self, is_foreign: bool) -> Self {
        Self { is_foreign, ..self }
    }

    /// The workspace that `typed` means, and the targets without their address.
    pub fn of_targets(self, typed: &[String]) -> Result<(Self, Vec<String>), Failure> {
        Ok(match ProjectAddress::split(typed)? {
            Some((address, targets)) => (self.at_address(address)?, targets),
            None => (self, typed.to_vec()),
        })
    }

    /// The workspace of the project at `address`. It has this workspace's store and caches.
    pub fn at_address(&self, address: &str) -> Result<Self, Failure> {
        let project = match ProjectAddress::parse(address)? {
            ProjectAddress::Folder(folder) => {
                let root = host::working_folder()?.join(&folder).canonicalize().unwrap_or(folder);
                self.project.neighbour(&root, address, Logins::Only(None))
            }
            ProjectAddress::Git { url, git_ref } => {
                let locks = host::state_folder()?
                    .join(format!("projects/{:.16}", BlobHash::of(url.as_bytes())));
                self.with_input_resolver(|it| {
                    Ok(it.fetch_project(&self.project, (&url, &git_ref), &locks)?)
                })?
            }
        };
        if !project.root().join(crate::recipe::MAIN).is_file() {
            return Err(Failure::bad_input(format!("`{address}` is not a project"))
                .hint(format!("it has no {}", crate::recipe::MAIN)));
        }
        let track = Config::load(&project, None)?.track;
        Ok(Self {
            project,
            config: Config { track, ..self.config.clone() },
            earlier_lock: self.earlier_lock.clone(),
            variables: Variables::new(self.options, self.ui),
            address: Some(address.to_owned()),
            is_foreign: true,
            inputs_store: Arc::clone(&self.inputs_store),
            ..*self
        })
    }

    pub fn store_folder(&self) -> &Path {
        self.options.store.as_ref().unwrap_or(&self.project.default_store)
    }

    pub fn store(&self) -> Result<Store, Failure> {
        let store = Store::open(self.store_folder())?;
        let wants_copies = host::text("RDRV_CHECKOUTS").is_some_and(|it| it == "copy");
        Ok(if wants_copies { store.with_copied_checkouts() } else { store })
    }

    pub fn net(&self) -> Result<Net, Failure> {
        Ok(Net::new(NetConfig {
            is_offline: self.options.offline,
            idle_timeout: host::idle_timeout()?,
            credentials: host::credential_files(),
            github_enterprise: host::github_enterprise()?,
            ca_bundles: host::ca_bundles(),
            mirrors: self.config.mirrors.clone(),
        }))
    }

    pub fn apt_config(&self) -> AptConfig {
        host::apt_config().or(self.config.debian.clone())
    }

    pub fn sources<'s>(&self, store: &'s Store, net: &'s Net) -> Result<Sources<'s>, Failure> {
        let (apt, indexes) = (Apt::new(self.apt_config()), host::indexes()?);
        Ok(Sources {
            store,
            net,
            apt: apt.into(),
            indexes: indexes.into(),
            tools: host::tools().into(),
            release: None,
            fetched: Arc::default(),
        })
    }

    pub fn settings(&self) -> Result<Settings, Failure> {
        self.variables.settings(&self.project, self.config.track.as_deref())
    }

    pub fn recipes(&self) -> Result<Recipes<'a>, Failure> {
        self.recipes_with(self.settings()?, Refresh::None)
    }

    pub fn recipes_with(
        &self,
        mut settings: Settings,
        refresh: Refresh<'_>,
    ) -> Result<Recipes<'a>, Failure> {
        if self.options.from.is_some() {
            return Err(Failure::bad_input(
                "this command works on recipes, and `--from` names a frozen graph",
            )
            .hint("`rdrv init --from` writes out its recipes"));
        }
        let mut project = self.project.clone();
        let inputs = match project.has_inputs() || !self.options.input_overrides.is_empty() {
            true => self.with_input_resolver(|it| {
                Ok(it.resolve(&mut project, &mut settings, refresh)?)
            })?,
            false => Inputs::default(),
        };
        Ok(Recipes::load(project, inputs, settings, self.options.edited.clone(), self.ui)?)
    }

    fn with_input_resolver<T>(
        &self,
        use_it: impl FnOnce(&InputResolver<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let store = match self.inputs_store.get() {
            Some(store) => store,
            None => self.store().map(|opened| self.inputs_store.get_or_init(|| opened))?,
        };
        let net = self.net()?;
        use_it(&InputResolver {
            sources: &self.sources(store, &net)?,
            caches: &caches::open(self.options, &self.config, store, &net, self.ui)?,
            reporter: self.ui,
            is_locked: self.options.locked,
            overrides: &self.options.input_overrides,
            earlier: self.earlier_lock.as_deref(),
        })
    }

    pub fn with_resolver<T>(
        &self,
        recipes: &Recipes<'_>,
        reading: Reading,
        use_it: impl FnOnce(&Resolver<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (store, net) = (self.store()?, self.net()?);
        let sources = self.sources(&store, &net)?;
        use_it(&Resolver {
            recipes,
            sources: &sources,
            is_locked: self.options.locked,
            reading,
            earlier: self.earlier_lock.as_deref(),
        })
    }

    pub fn expand(&self, recipes: &Recipes<'_>, typed: &[String]) -> Result<Vec<Target>, Failure> {
        Ok(recipes.expand(&self.variables.with_arches(recipes, typed)?, host::local_arches)?)
    }

    pub fn has_release(&self, name: &str) -> Result<bool, Failure> {
        let (store, net) = (self.store()?, self.net()?);
        Ok(caches::open(self.options, &self.config, &store, &net, self.ui)?.releases().has(name)?)
    }

    pub fn with_work<T>(
        &self,
        typed: &[String],
        use_it: impl FnOnce(&Work<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Options { caches, push, .. } = self.options;
        let has_caches = [caches, push, &self.config.caches].iter().any(|it| !it.is_empty());
        self.with_graph(typed, if has_caches { Reading::HashOnly } else { Reading::Copy }, use_it)
    }

    /// For a command that makes nothing, and so need not copy the `local` sources.
    pub fn with_plan<T>(
        &self,
        typed: &[String],
        use_it: impl FnOnce(&Work<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.with_graph(typed, Reading::HashOnly, use_it)
    }

    fn with_graph<T>(
        &self,
        typed: &[String],
        reading: Reading,
        use_it: impl FnOnce(&Work<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if let Some(from) = &self.options.from {
            return self.with_frozen_work(from, typed, use_it);
        }
        if let Some((address, targets)) = ProjectAddress::split(typed)? {
            return self.at_address(address)?.with_recipes(&targets, reading, use_it);
        }
        self.with_recipes(typed, reading, use_it)
    }

    fn with_recipes<T>(
        &self,
        typed: &[String],
        reading: Reading,
        use_it: impl FnOnce(&Work<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        // Not freed, since the process ends soon after.
        let recipes = ManuallyDrop::new(self.recipes()?);
        let targets = match self.goal {
            Goal::AllChecks => recipes.usual_targets()?,
            _ => self.expand(&recipes, typed)?,
        };
        let jobs = self.variables.jobs(&recipes)?;
        self.with_resolver(&recipes, reading, |resolver| {
            let Sources { store, net, .. } = resolver.sources;
            let caches = caches::open(self.options, &self.config, store, net, self.ui)?;
            let evaluated = ManuallyDrop::new(resolver.evaluate(targets, self.goal)?);
            let origin = Origin::Recipes(resolver, &evaluated);
            use_it(&self.work(origin, &evaluated.targets, resolver.sources, &caches, jobs))
        })
    }

    /// For a bundle or a release. If `typed` is empty, all of its targets are taken.
    pub fn with_frozen_work<T>(
        &self,
        from: &Path,
        typed: &[String],
        use_it: impl FnOnce(&Work<'_>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (store, net, shown) = (self.store()?, self.net()?, from.display().to_string());
        let caches = caches::open(self.options, &self.config, &store, &net, self.ui)?;
        let file = from.is_file().then(|| open_bundle_file(from)).transpose()?;
        let release = match &file {
            Some(file) => caches.releases().open_bundle(file, &shown),
            None => caches.releases().find(&shown),
        }?;
        let bundle = Bundle::open(&store, &release, &*self.ui.begin(Activity::Assemble, &shown))?;
        let targets = frozen_targets(&bundle, typed, &release.what)?;
        let sources = Sources { release: Some(&release), ..self.sources(&store, &net)? };
        let mut checks = bundle.evaluated.checks.clone();
        checks.retain(|(owner, _)| targets.iter().any(|(target, _)| target == owner));
        let mut work =
            self.work(Origin::Bundle(&bundle), &targets, &sources, &caches, self.options.jobs);
        // A release is signed with a trusted key, but anyone can have written a file.
        work.context.is_foreign |= file.is_some();
        use_it(&Work { checks: &checks, ..work })
    }

    fn work<'w>(
        &'w self,
        origin: Origin<'w>,
        targets: &'w [(Target, StepId)],
        sources: &'w Sources<'w>,
        caches: &'w Caches<'w>,
        jobs: Option<NonZeroUsize>,
    ) -> Work<'w> {
        let (track, evaluated) = match origin {
            Origin::Recipes(resolver, evaluated) => {
                (&resolver.recipes.settings().track.name, evaluated)
            }
            Origin::Bundle(bundle) => (&bundle.track, &bundle.evaluated),
        };
        let Self { options, ui, ref project, .. } = *self;
        let context = Context {
            graph: &evaluated.graph,
            sources,
            caches,
            reporter: ui,
            track,
            limits: options.limits(jobs, ui),
            keep_going: options.keep_going,
            deadline: Deadline::current(),
            is_fresh: options.fresh,
            is_foreign: self.is_foreign,
            local_arches: host::local_arches,
        };
        Work {
            options,
            ui,
            project,
            origin,
            targets,
            checks: &evaluated.checks,
            inputs: &evaluated.inputs,
            address: self.address.as_deref(),
            choices: &evaluated.choices,
            context,
            builder: Default::default(),
        }
    }
}

fn frozen_targets(
    bundle: &Bundle,
    typed: &[String],
    what: &str,
) -> Result<Vec<(Target, StepId)>, Failure> {
    let all = &bundle.evaluated.targets;
    let is_meant = |Target { name, arch }: &Target, typed: &str| {
        let suffix = typed.strip_prefix(name).and_then(|rest| rest.strip_prefix('.'));
        typed == name
            || suffix.is_some_and(|it| it == "all" || arch.is_some() && it.parse().ok() == *arch)
    };
    if let Some(unknown) = typed.iter().find(|typed| !all.iter().any(|(it, _)| is_meant(it, typed)))
    {
        let names: Vec<_> = all.iter().map(|(target, _)| target.to_string()).collect();
        return Err(Failure::bad_input(format!("{what} has no target `{unknown}`")).hint(format!(
            "it holds {}; `rdrv init --from` gives a project to vary",
            names.join(", ")
        )));
    }
    Ok(all
        .iter()
        .filter(|(it, _)| typed.is_empty() || typed.iter().any(|typed| is_meant(it, typed)))
        .cloned()
        .collect())
}
