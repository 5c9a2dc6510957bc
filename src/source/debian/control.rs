//! What a package says about the files of other packages.

use super::repository::field;
use super::version;
use crate::model::TreePath;

pub struct Control {
    pub name: String,
    version: String,
    replaces: String,
    preinst: String,
}

impl Control {
    pub fn parse(control: &str, preinst: String) -> Option<Self> {
        let [version, replaces] =
            ["Version", "Replaces"].map(|name| field(control, name).unwrap_or_default());
        Some(Self { name: field(control, "Package")?, version, replaces, preinst })
    }

    /// Whether `Replaces` covers `other`. A virtual name that `other` provides does not count.
    pub fn replaces(&self, other: &Self) -> bool {
        self.replaces.split(',').any(|relation| {
            let (name, bound) = relation.split_once('(').unwrap_or((relation, ""));
            name.trim().split(':').next() == Some(&other.name) && is_within(&other.version, bound)
        })
    }

    /// The path to which this package's `preinst` diverts other packages' copies of `path`. The
    /// script is parsed, not run, so a command with variables counts if the script names the file
    /// anywhere.
    pub fn diversion_of(&self, path: &TreePath) -> Option<TreePath> {
        let script = self.preinst.replace("\\\n", " ").replace(['"', '\''], "");
        let lines = Vec::from_iter(script.lines().filter(|it| !it.trim_start().starts_with('#')));
        let commands = lines.iter().flat_map(|line| line.split([';', '&', '|']));
        let diversions = commands.filter_map(|it| Some(it.split_once("dpkg-divert")?.1));
        let is_named = |line: &&str| {
            line.split([' ', '\t', '/', '=', ';']).any(|word| word.as_bytes() == path.name())
        };
        let usual = || TreePath::parse([path.as_bytes(), b".distrib"].concat()).ok();
        let mut guess = None;
        for arguments in diversions {
            let mut words = Vec::from_iter(arguments.split_whitespace());
            if words
                .iter()
                .any(|it| ["--remove", "--list", "--listpackage", "--truename"].contains(it))
            {
                continue;
            }
            let at = words.windows(2).position(|pair| pair[0] == "--divert");
            let target = at.map(|at| words.remove(at + 1)).filter(|it| !it.contains('$'));
            if words.contains(&format!("/{path}").as_str()) {
                return target.map_or_else(usual, |it| TreePath::parse(it).ok());
            }
            if words.iter().any(|it| it.contains('$')) && lines.iter().any(is_named) {
                guess = usual();
            }
        }
        guess
    }
}

/// `bound` looks like `<< 1.2)`, or is empty.
fn is_within(version: &str, bound: &str) -> bool {
    let bound = bound.trim().trim_end_matches(')');
    let limit = bound.trim_start_matches(['<', '=', '>']);
    let order = version::compare(version, limit.trim());
    match &bound[..bound.len() - limit.len()] {
        _ if bound.is_empty() => true,
        "<<" => order.is_lt(),
        "<=" | "<" => order.is_le(),
        ">=" | ">" => order.is_ge(),
        ">>" => order.is_gt(),
        _ => order.is_eq(),
    }
}
