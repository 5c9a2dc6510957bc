//! rdrv against GNU tar, bsdtar and unzip, on random archives. `bench/archives` runs the long form.
//!
//! rdrv must give the tree of a tool that unpacks the archive with status 0.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rayon::prelude::*;

use super::contents;
use super::generate::{Family, PACKERS, Plan, plan};
use crate::support::random::Random;
use crate::support::{Project, count_from, require};

/// The number of archives that one run of rdrv unpacks.
const BATCH: usize = 100;

type Tree = BTreeMap<PathBuf, String>;

struct Case {
    number: usize,
    plan: Plan,
    /// The tree from each tool that accepted the archive.
    trees: Vec<Tree>,
}

#[derive(Default)]
struct Counts {
    /// The number of archives for each way in which the tools agreed or not.
    archives: BTreeMap<&'static str, usize>,
    entries: usize,
    disagreements: usize,
}

#[test]
fn random_archives_give_the_trees_that_the_tools_give() {
    require!("tar", "bsdtar", "zip", "unzip", "7z");
    require!("gzip", "bzip2", "xz", "lzma", "lzip", "zstd", "lz4", "compress");
    let seed = std::env::var("RDRV_ARCHIVE_SEED").unwrap_or_default();
    let total = count_from("RDRV_ARCHIVES", 2 * PACKERS.len());
    let mut counts = Counts::default();
    for start in (0..total).step_by(BATCH) {
        compare(&seed, start..total.min(start + BATCH), &mut counts);
    }
    let Counts { archives, entries, disagreements } = counts;
    eprintln!("{total} archives, {entries} entries, {disagreements} disagreements");
    archives.iter().for_each(|(kind, count)| eprintln!("{count:6} {kind}"));
    assert_eq!(disagreements, 0, "with the seed `{seed}`");
}

fn compare(seed: &str, numbers: Range<usize>, counts: &mut Counts) {
    let project = Project::empty();
    let folder = |number: usize| project.outside.join(number.to_string());
    let made: Vec<_> = numbers.into_par_iter().map(|it| make(seed, it, &folder(it))).collect();
    let targets = made.iter().map(|(Case { number, plan, .. }, _)| {
        let url = url::Url::from_file_path(folder(*number).join("archive")).unwrap();
        format!("'a{number}': url('{url}', unpack = True, strip = {}),\n", plan.strip)
    });
    project.write("derivations/main.star", format!("targets = {{{}}}", String::from_iter(targets)));
    let names = String::from_iter(made.iter().map(|(case, _)| format!(" a{}", case.number)));
    let has_succeeded = project.rdrv(&format!("realise --keep-going{names}")).status == Some(0);

    for (Case { number, plan, trees }, discarded) in made {
        let mut count = |kind, by| *counts.archives.entry(kind).or_default() += by;
        count("more were made and replaced, since no tool took them", discarded);
        match &trees[..] {
            [one, other] if one == other => count("both tools unpack alike", 1),
            [_, _] => count("the tools unpack differently", 1),
            _ => count("only one tool unpacks", 1),
        }
        let alone = (!has_succeeded).then(|| project.rdrv(&format!("realise a{number}")));
        let problem = match alone.filter(|run| run.status != Some(0)) {
            Some(run) => run.stderr,
            None => match contents(&project.root.join(format!("result/a{number}"))) {
                ours if trees.contains(&ours) => {
                    counts.entries += ours.len();
                    continue;
                }
                ours => trees.iter().map(|theirs| difference(&ours, theirs)).collect(),
            },
        };
        let Plan { script, strip } = plan;
        eprintln!("archive {number}, strip {strip}:\n{script}\n{problem}");
        counts.disagreements += 1;
    }
    assert!(has_succeeded || counts.disagreements > 0);
}

/// Generates an archive that some tool accepts. Also returns how many were rejected before it.
fn make(seed: &str, number: usize, folder: &Path) -> (Case, usize) {
    let packer = PACKERS[number % PACKERS.len()];
    let mut random = Random::new(&format!("{seed} {number}"));
    for attempt in 0..20 {
        let plan = plan(&mut random, folder, packer);
        // zip refuses a tree in which two names have one DOS form.
        let is_packed = run(folder, &plan.script);
        assert!(is_packed || packer.1.contains("DOS-names"), "{}", plan.script);
        let trees = unpack_with_tools(folder, packer, plan.strip);
        if !trees.is_empty() {
            return (Case { number, plan, trees }, attempt);
        }
        std::fs::remove_dir_all(folder).unwrap();
    }
    panic!("no tool takes what `{}` makes", packer.1);
}

fn unpack_with_tools(folder: &Path, (family, packer): (Family, &str), strip: usize) -> Vec<Tree> {
    // A zip made as on DOS holds no modes, so the umask applies to those that bsdtar makes up.
    let modes = if packer.contains("DOS-names") { "--no-same-permissions" } else { "-p" };
    let tar = format!("tar -xf ../archive {modes} --no-same-owner --strip-components={strip}");
    let mut tools = vec![format!("bsd{tar}")];
    match family {
        Family::Tar => tools.push(tar),
        // Without `-^`, unzip deletes the control characters in names.
        Family::Zip if strip == 0 => tools.push("unzip -qo -^ ../archive".to_owned()),
        _ => {}
    }
    let trees = tools.iter().enumerate().filter_map(|(index, tool)| {
        let into = folder.join(index.to_string());
        std::fs::create_dir(&into).unwrap();
        run(&into, tool).then(|| contents(&into))
    });
    // GNU tar takes a short file in a format that it does not know for an empty archive.
    trees.filter(|tree| !tree.is_empty()).collect()
}

fn run(folder: &Path, script: &str) -> bool {
    let mut sh = Command::new("sh");
    sh.args(["-euc", &format!("umask 022; {script}")]).env("LC_ALL", "C.UTF-8").current_dir(folder);
    sh.stdin(Stdio::null()).output().unwrap().status.success()
}

fn difference(ours: &Tree, theirs: &Tree) -> String {
    let mut text = "against one tool:\n".to_owned();
    for (sign, one, other) in [("rdrv", ours, theirs), ("tool", theirs, ours)] {
        for (path, entry) in one.iter().filter(|(path, it)| other.get(*path) != Some(it)).take(5) {
            writeln!(text, "  {sign}: {path:?}{entry}").unwrap();
        }
    }
    text
}
