use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::arguments::Targets;
use crate::app::links::link_target;
use crate::app::submit::Submission;
use crate::app::{Failure, Frontend, Options, Work, Workspace, phase_of, repeat};
use crate::cli::summary;
use crate::cli::ui::{Ui, duration};
use crate::model::{Action, Compiles, Key, Outcome, Reporter, TreeHash};
use crate::realise::{self, Context, StepResults};
use crate::recipe::ProjectAddress;
use crate::store::ReceiptFiles;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    wanted: Targets,
    /// Only put the targets into the store, with no result/ link to keep them from `gc`
    #[arg(long)]
    no_link: bool,
    /// Stop the target's step after this phase, and keep its folders for `rdrv shell`
    #[arg(long, value_name = "PHASE", conflicts_with = "on")]
    until: Option<String>,
    /// With --until: the step to stop, as `plan` names it
    #[arg(long, value_name = "NAME", requires = "until")]
    step: Option<String>,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(clap::Args)]
struct Cluster {
    /// Have a cluster's nodes build what is missing; needs --push
    #[arg(long, value_name = "SCHEDULER", value_parser = ["slurm"], conflicts_with_all = ["deadline", "edited", "fresh"])]
    on: Option<String>,
    /// An option for sbatch, as in --sbatch=--partition=build; may be repeated
    #[arg(long, value_name = "OPTION", requires = "on", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// More options for sbatch
    #[arg(last = true, value_name = "SBATCH_OPTION", requires = "on")]
    more: Vec<String>,
    /// The store on a node; %N stands for its name, and %j for the job [default: under /var/tmp]
    #[arg(long, value_name = "DIR", requires = "on")]
    node_store: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    /// The targets that were made.
    targets: Vec<TargetReport>,
    steps: Vec<StepReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip)]
    summary: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct TargetReport {
    name: String,
    tree: TreeHash,
    path: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct StepReport {
    name: String,
    key: Option<Key>,
    outcome: Outcome,
    /// In this run, for a step with a compiler cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    compiles: Option<Compiles>,
    /// How long it took to make, in whichever run, and on whichever machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    milliseconds: Option<u64>,
    /// The most bytes that its processes held together.
    #[serde(skip_serializing_if = "Option::is_none")]
    peak_memory: Option<u64>,
    /// Why it was not pushed.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_back: Option<String>,
}

pub fn run(options: &Options, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let mut report = Report::default();
    let result = Workspace::find(options, ui).and_then(|it| report.fill(&it, ui, arguments));
    if result.is_ok() {
        ui.terminal.status(
            "Finished",
            format!("in {}: {}", duration(ui.started().elapsed()), report.tally()),
        );
    }
    if ui.is_json {
        report.summary.iter().filter(|_| !ui.terminal.is_quiet).for_each(|line| ui.print(line));
        report.error = result.as_ref().err().map(|failure| failure.message.clone());
        ui.say_json(&report);
    } else {
        report.summary.iter().for_each(|line| ui.say(line));
    }
    result
}

impl Report {
    fn fill(
        &mut self,
        workspace: &Workspace<'_>,
        ui: &Ui,
        arguments: &Arguments,
    ) -> Result<(), Failure> {
        let options = workspace.options;
        let may_reuse_answer = !arguments.no_link
            && arguments.until.is_none()
            && arguments.cluster.on.is_none()
            && options.from.is_none()
            && options.push.is_empty()
            && options.edited.is_empty()
            && ProjectAddress::split(&arguments.wanted.targets)?.is_none();
        let keys_of =
            |(report, _): &(Self, _)| report.steps.iter().filter_map(|it| it.key).collect();
        if may_reuse_answer
            && let Some((report, summary)) = repeat::earlier_answer(workspace, keys_of)
        {
            self.repeat(report, summary);
            return Ok(());
        }
        workspace.with_work(&arguments.wanted.targets, |work| {
            // A repeat would not give the recipes' warnings and prints.
            let is_repeatable = may_reuse_answer && !ui.has_printed();
            if let Some(phase) = &arguments.until {
                return self.run_until(work, arguments.step.as_deref(), phase);
            }
            let results = match arguments.cluster.on {
                Some(_) => {
                    let Cluster { sbatch, more, node_store, .. } = &arguments.cluster;
                    let sbatch_options = [&sbatch[..], more].concat();
                    Submission { sbatch_options, node_store: node_store.clone() }.realise(work)?
                }
                None => work.attempt(&work.roots())?,
            };
            self.add_steps(work, &results);
            let mut receipt_files = self.add_targets(work, &results, !arguments.no_link)?;
            self.summary.extend(summary::held_back(work, results.keys().copied()));
            work.check(&work.roots(), &results)?;
            if is_repeatable {
                let Context { graph, track, .. } = work.context;
                for (&id, result) in &results {
                    result.key.inspect(|&key| {
                        receipt_files.add_step(track, &graph[id].name, key, result.tree)
                    });
                }
                repeat::keep_answer(
                    workspace,
                    work.store(),
                    receipt_files,
                    (&*self, &self.summary),
                );
            }
            Ok(())
        })
    }

    /// Takes over an earlier run's report. The steps that it made count as present.
    fn repeat(&mut self, earlier: Self, summary: Vec<String>) {
        *self = Self { summary, ..earlier };
        let made = self.steps.iter_mut().filter(|step| step.outcome != Outcome::Skipped);
        made.for_each(|step| step.outcome = Outcome::Present);
        self.steps
            .iter_mut()
            .flat_map(|step| &mut step.compiles)
            .for_each(|it| *it = Compiles::default());
    }

    fn run_until(
        &mut self,
        work: &Work<'_>,
        step: Option<&str>,
        phase: &str,
    ) -> Result<(), Failure> {
        let (id, derivation) = work.derivation(step)?;
        let (phases, inputs) = (phase_of(derivation, phase)? + 1, work.context.graph.inputs(id));
        let results = work.attempt(&inputs)?;
        self.add_steps(work, &results);
        work.check(&inputs, &results)?;

        let derivation = work.with_trees(id, |input| results.get(input)?.tree)?;
        let key = Some(Action::Derivation(derivation.clone()).document().key());
        let result = realise::run_until(&work.context, &work.builder, id, derivation, phases);
        let outcome = if result.is_ok() { Outcome::Suspended } else { Outcome::Failed };
        let name = &work.context.graph[id].name;
        self.steps.push(StepReport {
            name: name.clone(),
            key,
            outcome,
            compiles: work.builder.compiles(work.context.graph, id),
            milliseconds: None,
            peak_memory: None,
            held_back: None,
        });
        result.map_err(|error| work.explain(id, error))?;
        self.summary.push(format!("{name}: stopped after `{phase}`"));
        let command = work.command_for(id, &["shell", "--stopped"]);
        self.summary.extend(command.map(|command| format!("  enter it there: {command}")));
        Ok(())
    }

    fn add_steps(&mut self, work: &Work<'_>, results: &StepResults) {
        self.steps.extend(results.iter().map(|(&id, result)| StepReport {
            name: work.context.graph[id].name.clone(),
            key: result.key,
            outcome: result.outcome,
            compiles: work.builder.compiles(work.context.graph, id),
            milliseconds: result.cost.map(|it| it.milliseconds),
            peak_memory: result.cost.and_then(|it| it.peak_memory),
            held_back: work.context.held_back(id).map(|origin| origin.to_string()),
        }));
    }

    fn add_targets(
        &mut self,
        work: &Work<'_>,
        results: &StepResults,
        with_links: bool,
    ) -> Result<ReceiptFiles, Failure> {
        let mut receipt_files = ReceiptFiles::default();
        for made @ (target, step) in work.targets {
            let Some(tree) = results[step].tree else { continue };
            if !with_links {
                self.targets.push(TargetReport { name: target.to_string(), tree, path: None });
                self.summary.push(format!("{target}: {tree}"));
                continue;
            }
            let link = link_target(work, made, tree, results, &mut receipt_files)?;
            self.targets.push(TargetReport {
                name: target.to_string(),
                tree,
                path: Some(link.display().to_string()),
            });
            self.summary.extend(summary::describe(
                work,
                target,
                *step,
                tree,
                &work.project.shown(&link),
            )?);
        }
        Ok(receipt_files)
    }

    fn tally(&self) -> String {
        let kinds = [
            (Outcome::Built, "built"),
            (Outcome::Fetched, "fetched"),
            (Outcome::Substituted, "substituted"),
            (Outcome::Present, "present"),
            (Outcome::Suspended, "stopped"),
        ];
        let counts = kinds.map(|(outcome, word)| {
            (self.steps.iter().filter(|step| step.outcome == outcome).count(), word)
        });
        let compiles = || self.steps.iter().filter_map(|step| step.compiles);
        let all = Compiles {
            hits: compiles().map(|it| it.hits).sum(),
            misses: compiles().map(|it| it.misses).sum(),
        };
        let compiles = (all != Compiles::default()).then(|| format!("; ccache: {all}"));
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, word)| format!("{count} {word}"))
            .collect::<Vec<_>>()
            .join(", ")
            + &compiles.unwrap_or_default()
    }
}
