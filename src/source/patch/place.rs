//! Where hunks land in a file. Every line of context must match; the tools differ in where they
//! start to look, and in which hunks they tie to the file's start or end.

use super::Tool;
use super::hunk::Hunk;
use super::text::{lines, with_line_ends};

#[derive(Clone, Copy, PartialEq)]
pub enum LineEnds {
    Exact,
    /// A CRLF file also accepts hunks with LF line ends, and stays CRLF.
    MatchFile,
}

/// A hunk that matches nowhere in the file.
pub struct HunkMismatch {
    /// The line number of the hunk in the patch.
    pub line: usize,
    pub reason: String,
}

pub fn apply(
    old: &[u8],
    hunks: &[Hunk<'_>],
    tool: Tool,
    line_ends: LineEnds,
) -> Result<Vec<u8>, HunkMismatch> {
    let apply_to = |text: &[u8]| {
        let file = Vec::from_iter(lines(text));
        let applied = if tool == Tool::Git { as_git(&file, hunks) } else { as_gnu(&file, hunks) };
        applied.map_err(|hunk| HunkMismatch { line: hunk.line, reason: explain(&file, hunk) })
    };
    match apply_to(old) {
        Err(exact) if line_ends == LineEnds::MatchFile && with_line_ends(old, b"\r\n") == old => {
            match apply_to(&with_line_ends(old, b"\n")) {
                Ok(new) => Ok(with_line_ends(&new, b"\r\n")),
                Err(converted) => Err(if converted.line > exact.line { converted } else { exact }),
            }
        }
        result => result,
    }
}

/// git edits the file hunk by hunk, in any order, and looks around each hunk's new line number.
/// No hunk may touch what an earlier hunk wrote, context included.
fn as_git<'h, 'a>(file: &[&'a [u8]], hunks: &'h [Hunk<'a>]) -> Result<Vec<u8>, &'h Hunk<'a>> {
    let (mut file, mut is_written) = (file.to_vec(), vec![false; file.len()]);
    for hunk in hunks {
        let length = hunk.old.len();
        let last = file.len().checked_sub(length).ok_or(hunk)?;
        let lowest = if hunk.trailing == 0 { last } else { 0 };
        let highest = if hunk.old_range.start <= 1 { 0 } else { last };
        let at = nearest_first(hunk.new_range.start.saturating_sub(1), lowest, highest)
            .find(|&at| {
                file[at..].starts_with(&hunk.old) && !is_written[at..at + length].contains(&true)
            })
            .ok_or(hunk)?;
        // git sends a hunk of `diff -U0` to the end of the file, wherever it belongs.
        let is_misplaced = hunk.leading + hunk.trailing == 0
            && length < file.len()
            && at != hunk.new_range.index();
        // git also joins a line that lacks its newline to the next.
        let is_open = |line: Option<&&[u8]>| line.is_some_and(|line| !line.ends_with(b"\n"));
        let joins_lines = is_open(file[..at].last()) || (at < last && is_open(hunk.new.last()));
        if is_misplaced || joins_lines {
            return Err(hunk);
        }
        file.splice(at..at + length, hunk.new.iter().copied());
        is_written.splice(at..at + length, hunk.new.iter().map(|_| true));
    }
    Ok(file.concat())
}

/// GNU patch goes through the file once. It looks around each hunk's old line number, moved as far
/// as the hunk before it had moved. Hunks may share context.
fn as_gnu<'h, 'a>(file: &[&'a [u8]], hunks: &'h [Hunk<'a>]) -> Result<Vec<u8>, &'h Hunk<'a>> {
    let mut new = Vec::new();
    let mut write = |lines: &[&[u8]]| {
        for line in lines {
            if new.last().is_some_and(|&byte| byte != b'\n') {
                new.push(b'\n');
            }
            new.extend_from_slice(line);
        }
    };
    let (mut done, mut offset) = (0, 0);
    for hunk in hunks {
        let expected = hunk.old_range.index().saturating_add_signed(offset);
        let at = gnu_position(file, hunk, expected, done).ok_or(hunk)?;
        offset = at.cast_signed() - hunk.old_range.index().cast_signed();
        write(&file[done.min(file.len())..(at + hunk.leading).min(file.len())]);
        write(&hunk.new[hunk.leading..hunk.new.len() - hunk.trailing]);
        done = at + hunk.old.len() - hunk.trailing;
    }
    write(&file[done.min(file.len())..]);
    Ok(new)
}

/// `done` lines have been passed. A hunk that only inserts may lie past the end, and then appends.
fn gnu_position(file: &[&[u8]], hunk: &Hunk<'_>, expected: usize, done: usize) -> Option<usize> {
    if hunk.old.is_empty() {
        return (expected >= done).then_some(expected);
    }
    let last = file.len().checked_sub(hunk.old.len())?;
    let matches = |at: &usize| file[*at..].starts_with(&hunk.old);
    // diff writes less context on one side only where the file starts or ends.
    if hunk.leading < hunk.trailing && hunk.old_range.start <= 1 {
        Some(0).filter(|at| done <= hunk.leading && matches(at))
    } else if hunk.trailing < hunk.leading {
        Some(last).filter(|at| *at >= done && matches(at))
    } else if expected >= done {
        nearest_first(expected, done, last).find(matches)
    } else {
        None
    }
}

/// The positions from `lowest` to `highest`, by their distance from `start`. The later wins a tie.
fn nearest_first(start: usize, lowest: usize, highest: usize) -> impl Iterator<Item = usize> {
    let start = start.min(highest).max(lowest);
    (0..=highest.saturating_sub(lowest))
        .flat_map(move |by| [Some(start + by), start.checked_sub(by).filter(|_| by > 0)])
        .flatten()
        .filter(move |at| (lowest..=highest).contains(at))
}

fn explain(file: &[&[u8]], hunk: &Hunk<'_>) -> String {
    let find = |lines: &[&[u8]]| match lines.len() {
        0 => None,
        length => file.windows(length).position(|window| window == lines),
    };
    let is_applied =
        find(&hunk.new).is_some() && (hunk.new.len() > hunk.old.len() || find(&hunk.old).is_none());
    let more = match find(&hunk.old) {
        _ if is_applied => "; the file seems to have this change already".to_owned(),
        None => String::new(),
        Some(at) => {
            let rule = if hunk.trailing == 0 || hunk.trailing < hunk.leading {
                "its short context ties it to the end of the file"
            } else if hunk.old_range.start <= 1 {
                "it is tied to the start of the file"
            } else {
                "an earlier hunk is in the way"
            };
            format!("; its lines are at line {}, but {rule}", at + 1)
        }
    };
    format!("{hunk} does not match{more}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_widens_and_stays_in_bounds() {
        assert_eq!(Vec::from_iter(nearest_first(3, 1, 4)), [3, 4, 2, 1]);
        assert_eq!(Vec::from_iter(nearest_first(usize::MAX, 0, 2)), [2, 1, 0]);
        assert_eq!(nearest_first(0, 2, 0).count(), 0);
    }
}
