//! Small helpers for what the user reads.

use std::time::Duration;

use console::{StyledObject, style};

use crate::model::redact;

/// Hides passwords and tokens in addresses, and removes what a terminal would take as a command.
pub fn sanitize(text: &str) -> String {
    let is_shown = |c: &char| !c.is_control() || matches!(c, '\n' | '\t');
    redact(&console::strip_ansi_codes(text)).chars().filter(is_shown).collect()
}

pub fn heading<T>(text: T) -> StyledObject<T> {
    style(text).for_stderr().bold()
}

pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{}ms", time.as_millis()),
        1..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_gets_through() {
        assert_eq!(sanitize("\x1b[31mred\x1b[0m\tok\r\x07\u{9b}\n"), "red\tok\n");
        assert!(!sanitize("\x1b]0;title\x07\x1bP+q\x1b\\").contains(char::is_control));
    }
}
