//! File contents that several tests need.

use std::io::Write;

/// A wheel that holds only this `METADATA`.
pub fn wheel(metadata: &str) -> Vec<u8> {
    let mut wheel = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    wheel.start_file("a-1.dist-info/METADATA", zip::write::SimpleFileOptions::default()).unwrap();
    wheel.write_all(metadata.as_bytes()).unwrap();
    wheel.finish().unwrap().into_inner()
}

/// Adds a byte order mark and CRLF line ends.
pub fn as_saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

/// UTF-8 and UTF-16, the encodings that editors on Windows write.
pub const ENCODINGS: [fn(&str) -> Vec<u8>; 2] =
    [|text| text.into(), |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect()];

pub fn read_json(file: &std::path::Path) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}
