//! Reading files that people edit. Encoding and line ends do not change their meaning, and
//! every error in them has a line number.

use std::path::PathBuf;

use url::Url;

use super::error::InputError;
use crate::model::Location;

pub struct TextFile {
    /// The name to show.
    pub name: String,
    /// With `\n` line ends and no byte order mark.
    pub text: String,
}

impl TextFile {
    pub fn decode(name: String, bytes: &[u8]) -> Result<Self, InputError> {
        let bytes = from_utf16(bytes).map_or_else(|| bytes.to_vec(), String::into_bytes);
        let file = Self { name, text: plain(&bytes) };
        if std::str::from_utf8(&bytes).is_err() {
            let at = file.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            return Err(InputError::new(
                format!("`{}` is not UTF-8", file.name),
                "save it as UTF-8",
            )
            .at([file.locate(at)]));
        }
        Ok(file)
    }

    pub fn locate(&self, offset: usize) -> Location {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let start = before.rfind('\n').map_or(0, |at| at + 1);
        Location {
            file: self.name.clone(),
            line: before.matches('\n').count() + 1,
            column: before[start..].chars().count() + 1,
            text: self.text[start..].lines().next().unwrap_or_default().to_owned(),
        }
    }

    /// An error if the file has merge conflict markers. Call this only after parsing has failed,
    /// since a script in a recipe may hold such lines on purpose.
    pub fn unfinished_merge(&self, hint: &str) -> Option<InputError> {
        let mut starts =
            std::iter::once(0).chain(self.text.match_indices('\n').map(|(at, _)| at + 1));
        let at = starts.find(|&at| {
            ["<<<<<<<", ">>>>>>>"].iter().any(|mark| self.text[at..].starts_with(mark))
        })?;
        let message = format!("`{}` has merge conflict markers", self.name);
        Some(InputError::new(message, format!("finish the merge{hint}")).at([self.locate(at)]))
    }

    pub fn parse_toml<T: serde::de::DeserializeOwned>(
        &self,
        hint: &str,
        merge_hint: &str,
    ) -> Result<T, InputError> {
        toml::from_str(&self.text).map_err(|error: toml::de::Error| {
            self.unfinished_merge(merge_hint).unwrap_or_else(|| {
                let message = format!("cannot read `{}`: {}", self.name, error.message());
                InputError::new(message, hint)
                    .at([self.locate(error.span().map_or(0, |span| span.start))])
            })
        })
    }
}

/// The path on this machine that an address names.
pub fn path_of(address: &str) -> Option<PathBuf> {
    match Url::parse(address) {
        Ok(url) => url.to_file_path().ok().filter(|_| url.scheme() == "file"),
        Err(_) => Some(PathBuf::from(address)).filter(|it| it.is_absolute()),
    }
}

pub fn location_of(span: &starlark::codemap::FileSpan) -> Location {
    let start = span.resolve_span().begin;
    let text = span.file.source_line(start.line).to_owned();
    Location {
        file: span.filename().to_owned(),
        line: start.line + 1,
        column: start.column + 1,
        text,
    }
}

/// The text of a file however it was saved: with `\n` line ends and no byte order mark.
pub fn plain(bytes: &[u8]) -> String {
    let text = from_utf16(bytes).map_or_else(|| String::from_utf8_lossy(bytes), Into::into);
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Windows PowerShell's `>` and Notepad's "Unicode" write UTF-16 with a byte order mark.
pub fn from_utf16(bytes: &[u8]) -> Option<String> {
    let (read_unit, rest): (fn([u8; 2]) -> u16, _) = match bytes {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        _ => return None,
    };
    let (pairs, []) = rest.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(read_unit)).collect::<Result<_, _>>().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_means_the_same_however_it_was_saved() {
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(unit).collect::<Vec<u8>>()
        };
        for bytes in [
            "\u{feff}é\r\nb\r\n".into(),
            "é\rb\r".into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            assert_eq!(TextFile::decode("f".into(), &bytes).unwrap().text, "é\nb\n");
        }
    }

    #[test]
    fn columns_count_characters() {
        let file = TextFile::decode("f".into(), "a\néé = 1\n".as_bytes()).unwrap();
        assert_eq!(
            file.locate(7),
            Location { file: "f".into(), line: 2, column: 4, text: "éé = 1".into() }
        );
        assert_eq!(file.locate(999).line, 3);
    }
}
