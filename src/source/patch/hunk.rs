//! Reading the hunks of a text diff.

use std::fmt;

use super::error::SyntaxError;
use super::text::Cursor;

pub const START: &str = "@@ -";

/// One side of `@@ -start,count +start,count @@`.
#[derive(Clone, Copy)]
pub struct Range {
    pub start: usize,
    count: usize,
}

pub struct Hunk<'a> {
    /// The hunk's position in its file, counted from 1.
    number: usize,
    /// The line number of the `@@` line in the patch.
    pub line: usize,
    pub old_range: Range,
    pub new_range: Range,
    /// The lines before and after the change, with their line ends.
    pub old: Vec<&'a [u8]>,
    pub new: Vec<&'a [u8]>,
    /// The counts of context lines before its first change, and after its last.
    pub leading: usize,
    pub trailing: usize,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        // As `u32`, so that no sum of positions can overflow.
        let number = |text: &str| text.parse::<u32>().ok().map(|number| number as usize);
        Some(Self { start: number(start)?, count: number(count)? })
    }

    /// The index of the first line, from 0. An empty range is written with the number of the line
    /// before it.
    pub fn index(self) -> usize {
        if self.count == 0 { self.start } else { self.start.saturating_sub(1) }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            1 => write!(f, "{}", self.start),
            count => write!(f, "{},{count}", self.start),
        }
    }
}

impl fmt::Display for Hunk<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "hunk #{} (@@ -{} +{} @@)", self.number, self.old_range, self.new_range)
    }
}

/// The old and the new range of an `@@` line.
pub fn ranges(line: &[u8]) -> Option<(Range, Range)> {
    let rest = line.strip_prefix(START.as_bytes())?;
    let both = std::str::from_utf8(&rest[..memchr::memmem::find(rest, b" @@")?]).ok()?;
    let (old, new) = both.split_once(" +")?;
    Some((Range::parse(old)?, Range::parse(new)?))
}

/// The hunks that directly follow, which may be none.
pub fn read_all<'a>(cursor: &mut Cursor<'a>) -> Result<Vec<Hunk<'a>>, SyntaxError> {
    let mut hunks = Vec::new();
    while cursor.has_prefix(0, START) {
        hunks.push(read(cursor, hunks.len() + 1)?);
    }
    Ok(hunks)
}

/// Only the counts say where a hunk ends: a mail's signature looks like a deleted line.
fn read<'a>(cursor: &mut Cursor<'a>, number: usize) -> Result<Hunk<'a>, SyntaxError> {
    let line = cursor.line_number();
    let (old_range, new_range) = (cursor.take().and_then(ranges))
        .ok_or_else(|| SyntaxError::at(line, format!("hunk #{number} has a broken `@@` line")))?;
    let (old, new) = (Vec::new(), Vec::new());
    let mut hunk = Hunk { number, line, old_range, new_range, old, new, leading: 0, trailing: 0 };
    let mut has_change = false;
    while hunk.old.len() < old_range.count || hunk.new.len() < new_range.count {
        let at = cursor.line_number();
        let fault = |hunk: &Hunk<'_>, problem| SyntaxError::at(at, format!("{hunk} {problem}"));
        let (mut text, is_old, is_new) = match cursor.take() {
            Some([b' ', text @ ..]) => (text, true, true),
            // Editors and mail programs strip the space of a blank context line.
            Some(text @ b"\n") => (text, true, true),
            Some([b'-', text @ ..]) => (text, true, false),
            Some([b'+', text @ ..]) => (text, false, true),
            _ => return Err(fault(&hunk, "has fewer lines than its counts say")),
        };
        // "\ No newline at end of file", in any language.
        if cursor.take_after("\\ ").is_some() {
            text = text.strip_suffix(b"\n").unwrap_or(text);
        }
        hunk.old.extend(is_old.then_some(text));
        hunk.new.extend(is_new.then_some(text));
        if hunk.old.len() > old_range.count || hunk.new.len() > new_range.count {
            return Err(fault(&hunk, "has other lines than its counts say"));
        }
        match (is_old && is_new, has_change) {
            (true, false) => hunk.leading += 1,
            (true, true) => hunk.trailing += 1,
            (false, _) => (has_change, hunk.trailing) = (true, 0),
        }
    }
    let ends_early = |side: &[&[u8]]| side.iter().rev().skip(1).any(|it| !it.ends_with(b"\n"));
    if ends_early(&hunk.old) || ends_early(&hunk.new) {
        return Err(SyntaxError::at(line, format!("{hunk} goes on after the end of the file")));
    }
    if has_change {
        Ok(hunk)
    } else {
        Err(SyntaxError::at(line, format!("{hunk} changes nothing")))
    }
}
