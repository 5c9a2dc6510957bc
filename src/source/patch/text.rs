//! Lines and line ends.

/// Undoes what saving on Windows does to a patch. A carriage return on a line that the diff
/// program wrote itself shows that every line has gained one.
pub fn normalise(text: &[u8]) -> Vec<u8> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let is_converted = lines(text)
        .find(|line| line.starts_with(b"+++ ") || line.starts_with(b"diff --git "))
        .is_some_and(|line| line.ends_with(b"\r\n"));
    let mut text = if is_converted { with_line_ends(text, b"\n") } else { text.to_vec() };
    if !text.ends_with(b"\n") {
        text.push(b'\n');
    }
    text
}

/// Splits text into lines, each with its line end.
pub fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

pub fn with_line_ends(text: &[u8], end: &[u8]) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    for line in lines(text) {
        converted.extend(without_line_end(line));
        if line.ends_with(b"\n") {
            converted.extend(end);
        }
    }
    converted
}

/// A position among the lines of a patch.
pub struct Cursor<'a> {
    lines: Vec<&'a [u8]>,
    next: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { lines: lines(text).collect(), next: 0 }
    }

    /// The number of the next line, counted from 1.
    pub fn line_number(&self) -> usize {
        self.next + 1
    }

    /// The line `ahead` lines after the next one, without its line end.
    pub fn peek(&self, ahead: usize) -> Option<&'a [u8]> {
        self.lines.get(self.next + ahead).map(|line| without_line_end(line))
    }

    pub fn has_prefix(&self, ahead: usize, prefix: &str) -> bool {
        self.peek(ahead).is_some_and(|line| line.starts_with(prefix.as_bytes()))
    }

    /// The next line, with its line end.
    pub fn take(&mut self) -> Option<&'a [u8]> {
        let line = self.lines.get(self.next)?;
        self.next += 1;
        Some(line)
    }

    /// Takes the next line if it starts with `prefix`, and gives the rest without its line end.
    pub fn take_after(&mut self, prefix: &str) -> Option<&'a [u8]> {
        let rest = self.peek(0)?.strip_prefix(prefix.as_bytes())?;
        self.next += 1;
        Some(rest)
    }
}
