use serde::{Deserialize, Serialize};

use super::Targets;
use crate::cli::failure::Failure;
use crate::cli::on_slurm::Cluster;
use crate::cli::options::Options;
use crate::cli::summary;
use crate::cli::ui::{Ui, duration};
use crate::cli::work::{Work, phase_of};
use crate::cli::workspace::Workspace;
use crate::image::{Layout, sbom};
use crate::model::{Action, Compiles, Key, Outcome, Reporter, TreeHash};
use crate::realise::{self, Context, StepResults};
use crate::store::ReceiptFiles;
use crate::store::fs::{self, At};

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

#[derive(Default, Serialize, Deserialize)]
struct Report {
    /// Those that were made.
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
    /// Why it was not pushed.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_back: Option<String>,
}

pub fn run(options: &Options, ui: &Ui, arguments: &Arguments) -> Result<(), Failure> {
    let mut report = Report::default();
    let result = Workspace::find(options, ui).and_then(|it| report.fill(&it, arguments));
    if result.is_ok() {
        ui.status("Finished", format!("in {}: {}", duration(ui.started.elapsed()), report.tally()));
    }
    if options.json {
        report.summary.iter().filter(|_| !options.quiet).for_each(|line| ui.print(line));
        report.error = result.as_ref().err().map(|failure| failure.message.clone());
        ui.say_json(&report);
    } else {
        report.summary.iter().for_each(|line| ui.say(line));
    }
    result
}

impl Report {
    fn fill(&mut self, workspace: &Workspace<'_>, arguments: &Arguments) -> Result<(), Failure> {
        let Workspace { options, ui, .. } = workspace;
        let is_plain = !arguments.no_link
            && arguments.until.is_none()
            && arguments.cluster.on.is_none()
            && options.from.is_none()
            && options.push.is_empty()
            && options.edited.is_empty();
        if is_plain && let Some((report, summary)) = workspace.earlier_answer() {
            self.repeat(report, summary);
            return Ok(());
        }
        workspace.with_work(&arguments.wanted.targets, |work| {
            // A repeat would not give the recipes' warnings and prints.
            let is_repeatable = is_plain && !ui.has_remarked();
            if let Some(phase) = &arguments.until {
                return self.run_until(work, arguments.step.as_deref(), phase);
            }
            let results = match arguments.cluster.on {
                Some(_) => arguments.cluster.realise(work)?,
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
                workspace.keep_answer(work.store(), receipt_files, (&*self, &self.summary));
            }
            Ok(())
        })
    }

    /// What an earlier run has made is present now.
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
            held_back: work.context.held_back(id).map(|origin| origin.to_string()),
        }));
    }

    fn add_targets(
        &mut self,
        work: &Work<'_>,
        results: &StepResults,
        with_links: bool,
    ) -> Result<ReceiptFiles, Failure> {
        let (graph, mut receipt_files) = (work.context.graph, ReceiptFiles::default());
        for (target, step) in work.targets {
            let Some(tree) = results[step].tree else { continue };
            if !with_links {
                self.targets.push(TargetReport { name: target.to_string(), tree, path: None });
                self.summary.push(format!("{target}: {tree}"));
                continue;
            }
            let link = work.project.results.join(target.to_string());
            let keys = graph.closure([*step]).iter().filter_map(|id| results[id].key).collect();
            let is_image = matches!(graph[*step].action, Action::Image(_));
            receipt_files.add_result(work.store().results.link_for_track(
                work.context.track,
                &link,
                tree,
                keys,
                is_image,
            )?);
            if is_image {
                // A public image may be handed on with this file.
                let is_private = |id| graph.private_output(id).is_some();
                let is_shown = |id| is_private(*step) || !is_private(id);
                let sbom = sbom(graph, *step, &Layout::open(work.store(), tree)?, &is_shown);
                let file = work.project.results.join(format!("{target}.spdx.json"));
                if fs::read_if_present(&file)?.as_ref() != Some(&sbom) {
                    fs::write_durably(&file, &sbom)?;
                }
                // So that a repeat looks at it too.
                work.project.content(&file).at("read", &file)?;
            }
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
