//! How a failure is shown.

use std::fmt::Write as _;

use super::text::{heading, sanitize};
use crate::app::Failure;
use crate::model::{Location, redact};

pub fn describe(failure: &Failure) -> String {
    let mut text = format!("{} {}\n", heading("error:").red(), sanitize(&failure.message));
    for cause in &failure.causes {
        let _ = writeln!(text, "  {} {}", heading("cause:"), sanitize(cause));
    }
    if let Some((place, callers)) = failure.locations.split_first() {
        text += &excerpt(place);
        for Location { file, line, .. } in callers {
            let _ = writeln!(text, "  from {}:{line}", sanitize(file));
        }
    }
    for line in &failure.log_end {
        let _ = writeln!(text, "  | {}", sanitize(line));
    }
    for hint in &failure.hints {
        let _ = writeln!(text, "{} {}", heading("hint:").cyan(), sanitize(hint));
    }
    text
}

fn excerpt(Location { file, line, column, text }: &Location) -> String {
    const CONTEXT: usize = 100;
    // Redact first: after cutting, a password might no longer look like part of an address.
    let text = redact(text);
    let skipped = column.saturating_sub(1).saturating_sub(CONTEXT);
    let text: String = text.chars().skip(skipped).take(2 * CONTEXT).collect();
    let before: String = text.chars().take(column.saturating_sub(1) - skipped).collect();
    let [text, before] = [text, before].map(|part| sanitize(&part).replace('\t', "    "));
    let (margin, indent) = (line.to_string().len(), console::measure_text_width(&before));
    format!(
        "  --> {}:{line}:{column}\n  {line} | {text}\n  {:margin$} | {:indent$}^\n",
        sanitize(file),
        "",
        ""
    )
}
