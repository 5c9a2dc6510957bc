//! Seeded patches, each given to rdrv, `git apply` and GNU patch. `bench/patches` runs many more.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rayon::prelude::*;

use super::files::Files;
use super::generate::{self, Case};
use super::tools::{self, Answer};
use crate::support::{Project, count_from, find_tool, report, require};

const CASES_PER_RUN: usize = 100;
const DISAGREEMENT: &str = "DISAGREEMENTS";

#[test]
fn random_patches_give_what_git_and_gnu_patch_give() {
    require!("busybox", "git", "patch", "diff");
    let seed = std::env::var("RDRV_PATCH_SEED").unwrap_or_default();
    let first = count_from("RDRV_FIRST_PATCH", 0);
    let end = first + count_from("RDRV_PATCHES", 200);
    let starts = Vec::from_iter((first..end).step_by(CASES_PER_RUN));
    let batch = |start: usize| compare(&seed, start..end.min(start + CASES_PER_RUN));
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for verdict in starts.into_par_iter().flat_map_iter(batch).collect::<Vec<_>>() {
        *counts.entry(verdict).or_default() += 1;
    }
    for (verdict, count) in &counts {
        report(&format!("{count:6} {verdict}"));
    }
    assert!(!counts.contains_key(DISAGREEMENT), "RDRV_FIRST_PATCH=N RDRV_PATCHES=1 runs case N");
}

/// A verdict for each case, and remarks on those with several mails.
fn compare(seed: &str, numbers: Range<usize>) -> Vec<&'static str> {
    let project = Project::empty();
    let busybox = find_tool("busybox").unwrap();
    project.sh(&format!("mkdir -p rootfs/bin; cd rootfs/bin; cp {busybox:?} sh; ln -s sh cp"));
    let cases = generate::cases(seed, numbers, &project.outside.join("repository"));
    let (folder, mut verdicts) = (project.outside.join("tools"), Vec::new());
    for (case, ours) in cases.iter().zip(answers_of_rdrv(&project, &cases)) {
        let Case { number, source, patch, .. } = case;
        let mails = tools::mails(patch);
        let theirs = tools::answers(&folder, source, &mails);
        verdicts.push(verdict(&ours, &theirs));
        if !theirs.contains(&ours) {
            let [git, gnu] = &theirs;
            report(&format!(
                "CASE {number}\n{patch}\nsource: {source:?}\ngit: {git:?}\nGNU: {gnu:?}\nrdrv: {ours:?}\n"
            ));
        }
        if mails.len() > 1 {
            verdicts.push(if tools::answers(&folder, source, &[patch]).contains(&ours) {
                "of these are series, where a tool that gets all mails at once has rdrv's answer"
            } else {
                "of these are series, where the tools need the mails one by one for rdrv's answer"
            });
        }
    }
    verdicts
}

fn verdict(ours: &Answer, [git, gnu]: &[Answer; 2]) -> &'static str {
    match (git, gnu) {
        _ if ours != git && ours != gnu => DISAGREEMENT,
        (None, None) => "all three refuse",
        _ if git == gnu => "all three give the same tree",
        (Some(_), None) if ours == git => "only git applies it; rdrv gives git's tree",
        (Some(_), None) => "only git applies it; rdrv refuses",
        (None, Some(_)) if ours == gnu => "only GNU patch applies it; rdrv gives GNU's tree",
        (None, Some(_)) => "only GNU patch applies it; rdrv refuses",
        _ if ours == git => "their trees differ; rdrv gives git's",
        _ => "their trees differ; rdrv gives GNU's",
    }
}

/// One run for all cases, and one more for each patch that stops the recipe from loading.
fn answers_of_rdrv(project: &Project, cases: &[Case]) -> Vec<Answer> {
    for Case { number, source, patch, is_saved_on_windows } in cases {
        source.write(&project.root.join(format!("sources/{number}")));
        let line_end = if *is_saved_on_windows { "\r\n" } else { "\n" };
        project.write(&format!("patches/{number}.patch"), patch.replace('\n', line_end));
    }
    let mut readable = BTreeSet::from_iter(cases.iter().map(|case| case.number));
    let mut said = String::new();
    while !readable.is_empty() {
        project.write("derivations/main.star", recipe(&readable));
        let targets = String::from_iter(readable.iter().map(|number| format!(" c{number}")));
        let run = project.rdrv(&format!("realise --keep-going{targets}"));
        if run.status != Some(2) {
            said = run.stderr;
            break;
        }
        let is_blamed = |it: &usize| run.stderr.contains(&format!("/{it}.patch` is not a unified"));
        let blamed = readable.iter().copied().find(is_blamed);
        readable.remove(&blamed.unwrap_or_else(|| panic!("{}", run.stderr)));
    }
    let answer = |Case { number, .. }: &Case| {
        let result = project.root.join(format!("result/c{number}"));
        let is_refused = !readable.contains(number)
            || said.contains(&format!("`patches/{number}.patch` does not apply to `"));
        assert_ne!(is_refused, result.exists(), "case {number}:\n{said}");
        (!is_refused).then(|| Files::read(&result))
    };
    cases.iter().map(answer).collect()
}

fn recipe(numbers: &BTreeSet<usize>) -> String {
    format!(
        r#"
BASE = local("rootfs")
def case(n):
    return derivation(name = "c%d" % n, base = BASE, src = local("sources/%d" % n), patches = ["patches/%d.patch" % n], run = "cp -a . /out")
targets = {{"c%d" % n: case(n) for n in {:?}}}
"#,
        Vec::from_iter(numbers)
    )
}
