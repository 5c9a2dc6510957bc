//! Parsing a file's header: its name, its mode, and whether it is created, deleted or moved.

use super::Tool;
use super::hunk::Hunk;
use super::names::{self, Date, Label, Name};
use super::text::Cursor;
use crate::model::Mode;

pub const GIT_START: &str = "diff --git ";
const NO_NAME: &str = "the header names no file once the leading folder is taken off";

/// What happens to a file. Names have no leading folder. If there are two, `Rules::pick` chooses.
pub enum Action {
    Edit(Vec<Name>),
    /// The hunks expect no lines, and the header does not say that the file is new.
    EditOrCreate(Vec<Name>),
    Create(Vec<Name>),
    Delete(Vec<Name>),
    Rename {
        from: Name,
        to: Name,
    },
    Copy {
        from: Name,
        to: Name,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileType {
    File(Mode),
    Symlink,
    Submodule,
}

/// The lines above a file's hunks, as they are written.
#[derive(Default)]
pub struct Header<'a> {
    /// What follows `diff --git `. Without that line, only the labels are set.
    git_names: Option<&'a [u8]>,
    old_label: Option<Label>,
    new_label: Option<Label>,
    is_created: bool,
    is_deleted: bool,
    is_copy: bool,
    from: Option<Name>,
    to: Option<Name>,
    pub old_type: Option<FileType>,
    pub new_type: Option<FileType>,
    /// git's hashes of the old and the new content, in hex.
    pub hashes: Option<(&'a str, &'a str)>,
}

impl FileType {
    fn parse(text: &[u8]) -> Result<Self, &'static str> {
        let bits = u32::from_str_radix(String::from_utf8_lossy(text).trim(), 8);
        match bits.map(|bits| (bits & 0o170_000, bits)) {
            Ok((0o100_000 | 0, bits)) => Ok(Self::File(Mode::portable(bits))),
            Ok((0o120_000, _)) => Ok(Self::Symlink),
            Ok((0o160_000, _)) => Ok(Self::Submodule),
            _ => Err("the header has a mode that git does not write"),
        }
    }
}

impl<'a> Header<'a> {
    /// Reads git's header, or else the `---` and `+++` lines.
    pub fn read(cursor: &mut Cursor<'a>) -> Result<Self, &'static str> {
        let mut header = Self { git_names: cursor.take_after(GIT_START), ..Self::default() };
        while header.git_names.is_some() && header.read_git_line(cursor)? {}
        if cursor.has_prefix(0, "--- ") && cursor.has_prefix(1, "+++ ") {
            header.old_label = cursor.take_after("--- ").map(Label::parse);
            header.new_label = cursor.take_after("+++ ").map(Label::parse);
        }
        Ok(header)
    }

    /// Whether the next line was one of git's extended headers.
    fn read_git_line(&mut self, cursor: &mut Cursor<'a>) -> Result<bool, &'static str> {
        let mut field = |keys: &[&str]| keys.iter().find_map(|key| cursor.take_after(key));
        if let Some(mode) = field(&["old mode "]) {
            self.old_type = Some(FileType::parse(mode)?);
        } else if let Some(mode) = field(&["new mode "]) {
            self.new_type = Some(FileType::parse(mode)?);
        } else if let Some(mode) = field(&["deleted file mode "]) {
            (self.is_deleted, self.old_type) = (true, Some(FileType::parse(mode)?));
        } else if let Some(mode) = field(&["new file mode "]) {
            (self.is_created, self.new_type) = (true, Some(FileType::parse(mode)?));
        } else if let Some(name) = field(&["copy from "]) {
            (self.is_copy, self.from) = (true, Some(names::whole(name)));
        } else if let Some(name) = field(&["rename from ", "rename old "]) {
            self.from = Some(names::whole(name));
        } else if let Some(name) = field(&["copy to ", "rename to ", "rename new "]) {
            self.to = Some(names::whole(name));
        } else if let Some(index) = field(&["index "]) {
            let mut words = std::str::from_utf8(index).unwrap_or_default().split_whitespace();
            self.hashes = words.next().and_then(|hashes| hashes.split_once(".."));
            if let Some(mode) = words.next().filter(|_| self.hashes.is_some()) {
                self.old_type = Some(FileType::parse(mode.as_bytes())?);
            }
        } else {
            return Ok(field(&["similarity index ", "dissimilarity index "]).is_some());
        }
        Ok(true)
    }

    pub fn is_from_git(&self) -> bool {
        self.git_names.is_some()
    }

    /// Whether the header changes the file even without hunks.
    pub fn changes_metadata(&self) -> bool {
        self.is_created || self.is_deleted || self.from.is_some() || self.new_type.is_some()
    }

    /// The file's name, for messages.
    pub fn name(&self) -> Name {
        let labelled = self.labelled().into_iter().flatten().next_back();
        let labelled = labelled.map(|name| names::without_folder(name).unwrap_or(name.clone()));
        labelled.or(self.to.clone()).or_else(|| self.git_name()).unwrap_or_default()
    }

    /// Whether the new name has no leading folder. git then strips none for the rest of the diff.
    pub fn has_bare_name(&self) -> bool {
        let [old, new] = self.labelled();
        !self.is_from_git() && new.or(old).is_some_and(|name| !name.contains(&b'/'))
    }

    pub fn action(
        &self,
        tool: Tool,
        hunks: &[Hunk<'_>],
        keeps_folder: bool,
    ) -> Result<Action, &'static str> {
        let strip = |name: &Name| match keeps_folder {
            true => Some(name.clone()),
            false => names::without_folder(name),
        };
        let labelled = self.labelled().map(|name| name.and_then(strip));
        let labels = [&self.old_label, &self.new_label];
        let has_unclear_name = match &self.old_label {
            Some(_) => labels.into_iter().flatten().any(|label| label.has_ambiguous_end),
            None => !self.git_names.is_some_and(names::is_plain_pair),
        };
        if tool == Tool::Gnu && has_unclear_name {
            return Err("a name holds a space, and nothing shows where the name ends");
        }
        let action = match (&self.from, &self.to, tool) {
            (Some(from), Some(to), _) => self.moved(from.clone(), to.clone(), labelled)?,
            (None, None, Tool::Git) if self.is_from_git() => self.git_action(labelled)?,
            (None, None, Tool::Git) => self.plain_action(labelled, hunks)?,
            (None, None, Tool::Gnu) => self.gnu_action(labelled, hunks)?,
            _ => return Err("the header has only one of the two names of a rename or copy"),
        };
        match action {
            Action::Create(_) if hunks.iter().any(|hunk| !hunk.old.is_empty()) => {
                Err("a new file has a hunk that expects old lines")
            }
            Action::Delete(_) if hunks.iter().any(|hunk| !hunk.new.is_empty()) => {
                Err("a deleted file has a hunk that leaves lines")
            }
            action => Ok(action),
        }
    }

    fn moved(
        &self,
        from: Name,
        to: Name,
        [old, new]: [Option<Name>; 2],
    ) -> Result<Action, &'static str> {
        let labels_agree = old.as_ref() == Some(&from) && new.as_ref() == Some(&to);
        if self.is_created || self.is_deleted || (self.old_label.is_some() && !labels_agree) {
            return Err("the header's lines disagree about a rename or copy");
        }
        Ok(if self.is_copy { Action::Copy { from, to } } else { Action::Rename { from, to } })
    }

    /// git's own header says outright whether the file is new or deleted.
    fn git_action(&self, [old, new]: [Option<Name>; 2]) -> Result<Action, &'static str> {
        let name = match (self.is_created, self.is_deleted, old, new) {
            (true, true, ..) => None,
            _ if self.old_label.is_none() => Some(self.git_name().ok_or(NO_NAME)?),
            (.., None, None) => return Err(NO_NAME),
            (true, _, None, name) | (_, true, name, None) => {
                name.filter(|name| self.git_name().is_none_or(|other| other == *name))
            }
            // With two names git would move the file, though the header has no rename.
            (false, false, old, new) if old == new => new,
            _ => None,
        };
        let names = vec![name.ok_or("the header's lines disagree about the file's name")?];
        Ok(match (self.is_created, self.is_deleted) {
            (true, _) => Action::Create(names),
            (_, true) => Action::Delete(names),
            _ => Action::Edit(names),
        })
    }

    /// How git reads a header of `diff -u`: it picks a name without a look at the source.
    fn plain_action(
        &self,
        labelled: [Option<Name>; 2],
        hunks: &[Hunk<'_>],
    ) -> Result<Action, &'static str> {
        let names = vec![match labelled {
            // As in `diff -u file file.new`.
            [Some(old), Some(new)] if new.starts_with(&old) => old,
            [old, new] => new.or(old).ok_or(NO_NAME)?,
        }];
        let ([old, new], [old_date, new_date]) = (self.labelled(), self.dates());
        Ok(match hunks {
            _ if old.is_none() || (new.is_some() && old_date == Date::Epoch) => {
                Action::Create(names)
            }
            _ if new.is_none() || new_date == Date::Epoch => Action::Delete(names),
            // git would leave an empty file where `diff -N` meant none.
            [hunk] if hunk.new_range.start == 0 && new_date == Date::NearEpoch => {
                return Err("the date does not show whether the file is deleted or emptied");
            }
            [hunk] if hunk.old.is_empty() => Action::EditOrCreate(names),
            _ => Action::Edit(names),
        })
    }

    /// GNU patch trusts a date or `/dev/null` only if the first hunk starts at line 0.
    fn gnu_action(
        &self,
        labelled: [Option<Name>; 2],
        hunks: &[Hunk<'_>],
    ) -> Result<Action, &'static str> {
        let mut names = Vec::from_iter(labelled.into_iter().flatten());
        names.extend(self.git_name().filter(|_| self.old_label.is_none()));
        if names.is_empty() {
            return Err(NO_NAME);
        }
        let ([old, new], [old_date, new_date]) = (self.labelled(), self.dates());
        let from_nothing = hunks.first().is_some_and(|hunk| hunk.old_range.start == 0);
        let to_nothing = hunks.first().is_some_and(|hunk| hunk.new_range.start == 0);
        Ok(if self.is_created || (from_nothing && (old.is_none() || old_date != Date::Other)) {
            Action::Create(names)
        } else if self.is_deleted || (to_nothing && (new.is_none() || new_date != Date::Other)) {
            Action::Delete(names)
        } else if from_nothing {
            Action::EditOrCreate(names)
        } else {
            Action::Edit(names)
        })
    }

    fn labelled(&self) -> [Option<&Name>; 2] {
        [&self.old_label, &self.new_label].map(|label| label.as_ref()?.name.as_ref())
    }

    fn dates(&self) -> [Date; 2] {
        [&self.old_label, &self.new_label].map(|it| it.as_ref().map_or(Date::Other, |it| it.date))
    }

    /// The name that the `diff --git` line has twice.
    fn git_name(&self) -> Option<Name> {
        names::pairs(self.git_names?).find_map(|(old, new)| {
            names::without_folder(&old)
                .filter(|it| names::without_folder(&new).as_ref() == Some(it))
        })
    }
}
