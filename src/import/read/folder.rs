//! RockBuilder's own folder, which holds the applications that a list names, and their changes.

use std::path::{Path, PathBuf};

use crate::import::error::ImportError;
use crate::import::finding::{Findings, Severity};
use crate::import::ini::{Ini, Line};
use crate::import::starlark::identifier;
use crate::model::nearest;
use crate::store::fs;

pub const LIST: &str = "apps";
const KEY: &str = "APP_LIST";

pub struct RockBuilderFolder {
    root: PathBuf,
    /// The user's own folder like `changes/`.
    own_changes: Option<PathBuf>,
}

impl RockBuilderFolder {
    pub fn around(
        file: &Path,
        root: Option<&Path>,
        own_changes: Option<&Path>,
    ) -> Result<Self, ImportError> {
        let hint = "`--root` names the folder that holds RockBuilder's `apps/` and `changes/`";
        let root = root.map_or_else(|| Ok(root_around(file)), |it| existing(it, hint))?;
        let hint = "`--changes` or RCB__USER_CHANGES_ROOT_DIR names the folder that holds your `patches/` and `files/`";
        Ok(Self { root, own_changes: own_changes.map(|it| existing(it, hint)).transpose()? })
    }

    /// Where the `patches` or `files` of `app` may be. For each version, the first folder that has it wins.
    pub fn search_paths(&self, kind: &str, app: &str) -> Vec<PathBuf> {
        // Older checkouts have no `changes/`.
        let older = (kind == "patches").then(|| self.root.clone());
        let roots = [self.own_changes.clone(), Some(self.root.join("changes")), older];
        roots.into_iter().flatten().map(|it| it.join(kind).join(app)).collect()
    }

    /// The files that `list` names, in its order.
    pub fn members(&self, list: &Ini, findings: &mut Findings) -> Result<Vec<Ini>, ImportError> {
        let mut members: Vec<Ini> = Vec::new();
        for line in names(list, findings)? {
            let member = Ini::read(&self.find(list, &line)?)?;
            let name = identifier(&member.stem());
            if let Some(first) = members.iter().find(|it| identifier(&it.stem()) == name) {
                let message = format!("the list has `{}` already", first.stem());
                return Err(ImportError::new(message, "name it once").at([line.location]));
            }
            members.push(member);
        }
        Ok(members)
    }

    fn find(&self, list: &Ini, line: &Line) -> Result<PathBuf, ImportError> {
        let (beside, apps) = (list.path.parent().unwrap_or(&self.root), self.root.join("apps"));
        let name = line.text.replace('\\', "/");
        let places = match name.ends_with(".cfg") {
            true => [self.root.join(&name), beside.join(&name)],
            false => [apps.as_path(), beside].map(|it| it.join(format!("{name}.cfg"))),
        };
        places.iter().find(|it| it.is_file()).cloned().ok_or_else(|| {
            let files =
                [apps.as_path(), beside].map(|it| fs::list(&it.join(".")).unwrap_or_default());
            let known = files.iter().flatten().filter_map(|it| it.strip_suffix(".cfg"));
            let hint = match nearest(&name, known) {
                Some(near) => format!("did you mean `{near}`?"),
                None => "write one name a line; `--root` says where `apps/` is".to_owned(),
            };
            ImportError::new(format!("there is no file `{}`", places[0].display()), hint)
                .at([line.location.clone()])
        })
    }
}

fn existing(folder: &Path, hint: &str) -> Result<PathBuf, ImportError> {
    let missing = || ImportError::new(format!("`{}` is not a folder", folder.display()), hint);
    folder.is_dir().then(|| folder.to_owned()).ok_or_else(missing)
}

fn root_around(file: &Path) -> PathBuf {
    let folder = file.parent().unwrap_or(file);
    let real = folder.join(".").canonicalize().unwrap_or_default();
    let above = match folder.file_name() {
        Some(_) => folder.parent().unwrap_or(folder).to_owned(),
        None => folder.join(".."),
    };
    let is_below = real.ends_with("apps")
        || !folder.join("changes").is_dir() && above.join("changes").is_dir();
    if is_below { above } else { folder.to_owned() }
}

fn names(list: &Ini, findings: &mut Findings) -> Result<Vec<Line>, ImportError> {
    let hint = "write `app_list =`, then the names, one a line and indented";
    let Some(section) = list.section(LIST) else { return Ok(Vec::new()) };
    let lines = section.entry(KEY).map_or(Ok(Vec::new()), |it| section.lines(it));
    let mut lines = lines
        .map_err(|place| ImportError::new("a lone `%` cannot be read", "write `%%`").at([place]))?;
    lines.retain(|it| !it.text.is_empty());
    if lines.is_empty() {
        return Err(ImportError::new("the list names no application", hint).at([section.location]));
    }
    for entry in section.entries.iter().filter(|it| it.key != KEY && !section.refers_to(&it.key)) {
        let message = "RockBuilder reads only `app_list`; indent this line if it is part of that";
        findings.add(Severity::Ineffective, &entry.location, message);
    }
    for other in list.other_sections(LIST) {
        findings.add(Severity::Ineffective, &other.location, "RockBuilder reads only `[apps]`");
    }
    Ok(lines)
}
