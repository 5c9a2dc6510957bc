//! Python's `ConfigParser(allow_no_value=True)`, keeping the location of every line. No crate has its
//! rules for indented lines and for `%`, on which the meaning of these files rests.

use std::path::{Path, PathBuf};

use super::error::ImportError;
use crate::model::Location;
use crate::recipe::{RecipeError, TextFile};
use crate::store::fs;

const DEFAULTS: &str = "DEFAULT";
/// ConfigParser's limit on `%(name)s` within `%(name)s`.
const MAX_NESTING: usize = 10;

pub struct Ini {
    pub path: PathBuf,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub name: String,
    pub location: Location,
    pub entries: Vec<Entry>,
}

#[derive(Clone)]
pub struct Entry {
    /// In capitals, since keys are case-insensitive.
    pub key: String,
    pub location: Location,
    /// The first line is what follows the `=`. Empty for a key that has no `=`.
    lines: Vec<Line>,
}

/// A line of a value, without the space around it.
#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    pub location: Location,
}

impl Ini {
    pub fn read(path: &Path) -> Result<Self, ImportError> {
        let bytes = if path.is_file() { fs::read_if_present(path)? } else { None };
        let bytes = bytes.ok_or_else(|| {
            let hint = "name one of RockBuilder's `.cfg` or `.apps` files";
            ImportError::new(format!("there is no file `{}`", path.display()), hint)
        })?;
        let file =
            TextFile::decode(path.display().to_string(), &bytes).map_err(RecipeError::from)?;
        if let Some(error) = file.unfinished_merge("") {
            return Err(ImportError::Text(error.into()));
        }
        Ok(Self { path: path.to_owned(), sections: parse(&file)? })
    }

    pub fn file_name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The file's name without its extension, changed so that it can name a target.
    pub fn stem(&self) -> String {
        let stem = self.path.file_stem().unwrap_or_default().to_string_lossy();
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
        match stem.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            true => stem,
            false => format!("app{stem}"),
        }
    }

    /// The section `name`, with the keys that it inherits from `[DEFAULT]`.
    pub fn section(&self, name: &str) -> Option<Section> {
        let find = |name| self.sections.iter().find(|it| it.name == name);
        let own = find(name)?;
        let defaults = find(DEFAULTS).into_iter().flat_map(|it| &it.entries);
        let inherited = defaults.filter(|it| own.entry(&it.key).is_none());
        let entries = own.entries.iter().chain(inherited).cloned().collect();
        Some(Section { name: own.name.clone(), location: own.location.clone(), entries })
    }

    /// The sections that RockBuilder ignores when it reads the section `name`.
    pub fn other_sections<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Section> {
        self.sections.iter().filter(move |it| it.name != name && it.name != DEFAULTS)
    }
}

impl Section {
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries.iter().find(|it| it.key == key)
    }

    /// An entry's lines with `%%` and `%(key)s` replaced. The error is the line of any other `%`.
    pub fn lines(&self, entry: &Entry) -> Result<Vec<Line>, Location> {
        let mut lines = Vec::new();
        for Line { text, location } in &entry.lines {
            let text = self.interpolate(text, 1).ok_or_else(|| location.clone())?;
            let line = |text: &str| Line { text: text.to_owned(), location: location.clone() };
            lines.extend(text.split('\n').map(line));
        }
        Ok(lines)
    }

    /// Whether some value refers to this key with `%(key)s`.
    pub fn refers_to(&self, key: &str) -> bool {
        let mut lines = self.entries.iter().flat_map(|it| &it.lines);
        lines.any(|it| it.text.to_uppercase().contains(&format!("%({key})S")))
    }

    fn interpolate(&self, mut rest: &str, depth: usize) -> Option<String> {
        let mut text = String::new();
        while let Some((before, after)) = rest.split_once('%') {
            text += before;
            if let Some(after) = after.strip_prefix('%') {
                text.push('%');
                rest = after;
                continue;
            }
            let (key, after) = after.strip_prefix('(')?.split_once(')')?;
            let lines = &self.entry(&key.to_uppercase()).filter(|_| depth < MAX_NESTING)?.lines;
            let value = Vec::from_iter(lines.iter().map(|it| it.text.as_str())).join("\n");
            text += &self.interpolate(&value, depth + 1)?;
            rest = after.strip_prefix('s')?;
        }
        Some(text + rest)
    }
}

fn parse(file: &TextFile) -> Result<Vec<Section>, ImportError> {
    let mut sections: Vec<Section> = Vec::new();
    let mut key_indent = 0;
    for (index, whole) in file.text.lines().enumerate() {
        let text = whole.trim();
        let indent = whole.chars().take_while(|c| c.is_whitespace()).count();
        let (name, line) = (file.name.clone(), index + 1);
        let location = Location { file: name, line, column: indent + 1, text: whole.to_owned() };
        let wrong =
            |message: &str, hint: &str| ImportError::new(message, hint).at([location.clone()]);
        if text.starts_with(['#', ';']) {
            continue;
        }
        let open = sections.last_mut().and_then(|it| it.entries.last_mut());
        match open {
            Some(entry) if text.is_empty() || indent > key_indent => {
                if !entry.lines.is_empty() {
                    entry.lines.push(Line { text: text.to_owned(), location });
                } else if !text.is_empty() {
                    let message = format!("this line continues `{}`, which has no `=`", entry.key);
                    return Err(wrong(&message, "put `=` after that key"));
                }
                continue;
            }
            None if text.is_empty() => continue,
            _ => key_indent = indent,
        }

        let header = text.strip_prefix('[').and_then(|it| it.rsplit_once(']'));
        if let Some((name, _)) = header.filter(|(name, _)| !name.is_empty()) {
            if let Some(first) = sections.iter().find(|it| it.name == name) {
                let hint = format!("join it with the one in line {}", first.location.line);
                return Err(wrong(&format!("the section `[{name}]` is there twice"), &hint));
            }
            sections.push(Section { name: name.to_owned(), location, entries: Vec::new() });
            continue;
        }
        let Some(section) = sections.last_mut() else {
            let hint = "a `.cfg` file starts with `[app_info]`, and an `.apps` file with `[apps]`";
            return Err(wrong("this line is in no section", hint));
        };
        let (key, value) = text.split_once(['=', ':']).map_or((text, None), |(a, b)| (a, Some(b)));
        let key = key.trim().to_uppercase();
        if key.is_empty() {
            return Err(wrong("this line has no key", "indent it if it continues a value"));
        }
        if let Some(first) = section.entry(&key) {
            let hint = format!("join it with the one in line {}", first.location.line);
            return Err(wrong(&format!("`{key}` is set twice"), &hint));
        }
        let first = value.map(|it| Line { text: it.trim().to_owned(), location: location.clone() });
        section.entries.push(Entry { key, location, lines: Vec::from_iter(first) });
    }
    for entry in sections.iter_mut().flat_map(|it| &mut it.entries) {
        while entry.lines.pop_if(|it| it.text.is_empty()).is_some() {}
    }
    Ok(sections)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Result<String, usize> {
        let file = TextFile { name: "f".into(), text: text.into() };
        let ini = Ini { path: "f".into(), sections: parse(&file).unwrap() };
        let section = ini.section("s").unwrap();
        let lines = section.lines(section.entry("K").unwrap()).map_err(|it| it.line)?;
        Ok(Vec::from_iter(lines.into_iter().map(|it| it.text)).join("\n"))
    }

    #[test]
    fn values_are_those_of_configparser() {
        for (text, expected) in [
            ("[s]\nk: a=b # kept", "a=b # kept"),
            ("[s] ignored\nK =\n\ta\n\n# gone\n  ; gone\n b\n\nother=1", "\na\n\nb"),
            ("[s]\n  k = a\n   [b]\n  c = d", "a\n[b]"),
            ("[DEFAULT]\nk=%(Of)s 5%%\n[s]\nof=a\n b", "a\nb 5%"),
            ("[s]\nk\n\nother=1", ""),
        ] {
            assert_eq!(value(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn any_other_percent_sign_is_an_error_with_its_line() {
        for text in ["date +%F", "%(none)s", "%(k)s", "%(other)d", "5%"] {
            assert_eq!(value(&format!("[s]\nother=1\nk=a\n {text}")), Err(4), "{text}");
        }
    }
}
