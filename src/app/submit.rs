//! `realise --on slurm`: having a cluster build what is missing.

use std::path::PathBuf;

use super::caches::{JOB_CACHES_VARIABLE, JOB_PUSH_VARIABLE};
use super::failure::Failure;
use super::freezing::keep_in_cache;
use super::host;
use super::options::quoted;
use super::signing_key::{KEY_VARIABLE, signing_key_text};
use super::work::Work;
use crate::cache::{Address, ReleaseMode};
use crate::cluster::{Slurm, Submitter, jobs};
use crate::model::{Outcome, StepId, counted};
use crate::realise::{self, Status, StepResult, StepResults};
use crate::runtime::SaveGuard;
use crate::store::fs::At;

pub struct Submission {
    pub sbatch_options: Vec<String>,
    pub node_store: Option<PathBuf>,
}

impl Submission {
    /// Afterwards the targets that could be made are in this store too.
    pub fn realise(&self, work: &Work<'_>) -> Result<StepResults, Failure> {
        if work.options.push.is_empty() {
            return Err(Failure::bad_input("`--on slurm` needs a cache that all nodes can write")
                .hint("add `--push URL`"));
        }
        let (graph, mut roots) = (work.context.graph, work.roots());
        let is_made = realise::plan(&work.context, &roots)?.values().all(|it| !it.is_missing());
        let remote = if is_made { StepResults::new() } else { self.submit(work)? };

        work.context.caches.forget_answers();
        let has_failed =
            |id: &StepId| remote.get(id).is_some_and(|it| it.outcome == Outcome::Failed);
        roots.retain(|&root| !graph.depends_on(root, has_failed));
        let mut results = work.attempt(&roots)?;
        for id in graph.closure(work.roots()) {
            let skipped =
                StepResult { key: None, tree: None, outcome: Outcome::Skipped, cost: None };
            let result = results.entry(id).or_insert(skipped);
            remote
                .get(&id)
                .inspect(|theirs| (result.key, result.outcome) = (theirs.key, theirs.outcome));
        }
        Ok(results)
    }

    fn submit(&self, work: &Work<'_>) -> Result<StepResults, Failure> {
        let (context, options) = (&work.context, work.options);
        let slurm = Slurm::connect(self.sbatch_options.clone(), host::text)?;
        let name = |index| format!("run-{index:.16}");
        let name = name(keep_in_cache(work, &name, ReleaseMode::Temporary, None)?);

        let plan = realise::plan(context, &work.roots())?;
        let present = plan.iter().filter(|(_, it)| it.status == Status::Present).map(|(id, _)| *id);
        // The nodes find these in the cache.
        drop(work.make(&Vec::from_iter(present))?);
        let jobs = jobs(context, &plan, &work.roots(), options.jobs.map(Into::into))?;

        let program = std::env::current_exe().at("find", "rdrv".as_ref())?;
        let mut words = vec![
            program.display().to_string(),
            "job".into(),
            "--in-slurm".into(),
            "--from".into(),
            name,
        ];
        words.extend(context.is_foreign.then(|| "--foreign".into()));
        let mut flag = |name: &str, value: String| words.extend([name.to_owned(), value]);
        options.push.iter().for_each(|cache| flag("--push", cache.to_string()));
        options.caches.iter().for_each(|cache| flag("--cache", cache.to_string()));
        options.trust.iter().for_each(|key| flag("--trust", key.to_string()));
        self.node_store.iter().for_each(|store| flag("--store", store.display().to_string()));
        let command = Vec::from_iter(words.iter().map(|word| quoted(word))).join(" ");
        let script = |steps: &[StepId]| {
            let steps = Vec::from_iter(steps.iter().map(|id| id.index().to_string())).join(",");
            format!("#!/bin/sh\nunset RDRV_STORE\nexec {command} {steps}\n")
        };
        // The nodes may not see the store, but they see the working folder, where Slurm starts each job.
        let here = host::working_folder()?;
        let folder = tempfile::Builder::new()
            .prefix(".rdrv-slurm-")
            .tempdir_in(&here)
            .at("write in", &here)?;
        work.ui.status("Submitting", &counted(jobs.len(), "job"));
        let with_secrets = |caches: &[Address]| {
            Vec::from_iter(caches.iter().map(Address::with_secrets)).join("\n")
        };
        let submitter = Submitter {
            context,
            slurm: &slurm,
            script: &script,
            secrets: &[
                (
                    KEY_VARIABLE,
                    signing_key_text(options.signing_key.as_deref())?.unwrap_or_default(),
                ),
                (JOB_PUSH_VARIABLE, with_secrets(&options.push)),
                (JOB_CACHES_VARIABLE, with_secrets(&options.caches)),
            ],
            folder: folder.path(),
            on_failure: &|step, failure| work.ui.show_failure(&work.explain_failure(step, failure)),
        };
        // Ctrl-C waits until the jobs have been cancelled.
        let _guard = SaveGuard::new();
        Ok(submitter.run(jobs)?)
    }
}
