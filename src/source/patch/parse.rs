//! Finding the diffs in a patch file, among mail headers, commit messages and other prose.

use std::borrow::Cow;

use super::Tool;
use super::binary::{self, Binary};
use super::error::SyntaxError;
use super::header::{Action, FileType, GIT_START, Header};
use super::hunk::{self, Hunk};
use super::text::{Cursor, lines, without_line_end};

/// The changes of one mail, or of a whole file that is not a series of mails.
pub type Diff<'a> = Vec<Change<'a>>;

/// What happens to one file.
pub struct Change<'a> {
    /// The line number of the change's header in the patch.
    pub line: usize,
    pub is_from_git: bool,
    pub action: Action,
    pub old_type: Option<FileType>,
    pub new_type: Option<FileType>,
    pub body: Body<'a>,
}

pub enum Body<'a> {
    /// With no hunks where only the name or the mode changes, or the file is empty.
    Text(Vec<Hunk<'a>>),
    Binary(Binary<'a>),
}

impl Body<'_> {
    pub fn first_hunk(&self) -> Option<&Hunk<'_>> {
        match self {
            Self::Text(hunks) => hunks.first(),
            Self::Binary(_) => None,
        }
    }
}

pub fn series(text: &[u8], tool: Tool) -> Result<Vec<Diff<'_>>, SyntaxError> {
    let mut cursor = Cursor::new(text);
    let (mut series, mut diff) = (Vec::new(), Vec::new());
    let (mut is_in_message, mut keeps_folder) = (false, false);
    while let Some(line) = cursor.peek(0) {
        let number = cursor.line_number();
        if cursor.has_prefix(0, GIT_START)
            || (cursor.has_prefix(0, "--- ")
                && cursor.has_prefix(1, "+++ ")
                && cursor.has_prefix(2, hunk::START))
        {
            let header = Header::read(&mut cursor).map_err(|it| SyntaxError::at(number, it))?;
            // A `diff --git` line on its own is prose.
            if cursor.line_number() > number + 1 {
                if tool == Tool::Gnu
                    && !header.is_from_git()
                    && diff.last().is_some_and(has_no_hunks)
                {
                    let problem = "GNU patch would take this for the rest of git's header above";
                    return Err(SyntaxError::at(number, problem));
                }
                keeps_folder |= tool == Tool::Git && header.has_bare_name();
                let change = read_change(&mut cursor, &header, number, tool, keeps_folder);
                diff.push(change.map_err(|fault| fault.in_file(&header.name()))?);
                is_in_message = false;
            }
            continue;
        }
        if starts_mail(line) && cursor.peek(1).is_some_and(|next| next.contains(&b':')) {
            series.push(std::mem::take(&mut diff));
            (is_in_message, keeps_folder) = (true, false);
        } else if line == b"---" {
            is_in_message = false;
        } else if hunk::ranges(line).is_some() && !(tool == Tool::Gnu && is_in_message) {
            // GNU patch skips such a hunk anywhere, which would be a silently wrong build.
            let problem = "this hunk belongs to no file; is there a stray line above it?";
            return Err(SyntaxError::at(number, problem));
        } else if !is_in_message && starts_context_diff(&cursor) {
            // git would apply the other diffs, and skip this one.
            return Err(SyntaxError::at(number, "this is a context diff, as from `diff -c`"));
        } else if tool == Tool::Gnu && starts_indented_diff(&cursor) {
            return Err(SyntaxError::at(number, "GNU patch would apply this indented diff"));
        }
        cursor.take();
    }
    series.push(diff);
    if series.iter().all(Vec::is_empty) {
        return Err(SyntaxError("it changes no file".to_owned()));
    }
    Ok(series)
}

fn read_change<'a>(
    cursor: &mut Cursor<'a>,
    header: &Header<'a>,
    line: usize,
    tool: Tool,
    keeps_folder: bool,
) -> Result<Change<'a>, SyntaxError> {
    let hunks = hunk::read_all(cursor)?;
    let action =
        header.action(tool, &hunks, keeps_folder).map_err(|it| SyntaxError::at(line, it))?;
    let body = if hunks.is_empty() && binary::follows(cursor) {
        if tool == Tool::Gnu {
            return Err(SyntaxError::at(line, "GNU patch applies no binary patch"));
        }
        Body::Binary(Binary::read(cursor, header.hashes)?)
    } else if hunks.is_empty() && !header.changes_metadata() {
        return Err(SyntaxError::at(line, "no hunk follows the header"));
    } else {
        Body::Text(hunks)
    };
    Ok(Change {
        line,
        is_from_git: header.is_from_git(),
        action,
        old_type: header.old_type,
        new_type: header.new_type,
        body,
    })
}

fn has_no_hunks(change: &Change<'_>) -> bool {
    change.body.first_hunk().is_none()
}

/// As in `From <commit> Mon Sep 17 00:00:00 2001`.
fn starts_mail(line: &[u8]) -> bool {
    let mut words = line.rsplit(|&byte| byte == b' ');
    line.starts_with(b"From ")
        && words.next().is_some_and(|year| year.len() == 4 && year.iter().all(u8::is_ascii_digit))
        && words.any(|time| time.contains(&b':'))
}

fn starts_indented_diff(cursor: &Cursor<'_>) -> bool {
    let has = |ahead, prefix: &str| {
        cursor.peek(ahead).is_some_and(|it| it.trim_ascii_start().starts_with(prefix.as_bytes()))
    };
    has(0, "+++ ") && has(1, hunk::START)
}

fn starts_context_diff(cursor: &Cursor<'_>) -> bool {
    cursor.has_prefix(0, "*** ") && cursor.has_prefix(1, "--- ") && cursor.has_prefix(2, "********")
}

/// The lines in which `diff -r` names a file that it has written no diff for.
pub fn files_left_out(text: &[u8]) -> impl Iterator<Item = Cow<'_, str>> {
    lines(text).map(|line| String::from_utf8_lossy(without_line_end(line))).filter(|line| {
        line.starts_with("Only in ") && line.contains(": ")
            || line.starts_with("Binary files ") && line.ends_with(" differ")
    })
}
