//! Values written as a person would write them in Starlark.

const INDENT: &str = "    ";
const WIDTH: usize = 80;

/// The name of a constant.
pub fn identifier(name: &str) -> String {
    let name = name.to_uppercase().replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    if name.starts_with(|it: char| it.is_ascii_alphabetic()) { name } else { format!("APP_{name}") }
}

pub fn text(value: &str) -> String {
    let quote = if value.contains('"') && !value.contains('\'') { '\'' } else { '"' };
    let escaped = value.chars().map(|it| match it {
        _ if it == quote || it == '\\' => format!("\\{it}"),
        _ if it.is_control() => format!("\\u{:04x}", u32::from(it)),
        _ => it.to_string(),
    });
    format!("{quote}{}{quote}", String::from_iter(escaped))
}

/// A script of several lines is not indented, since the indent would become part of the string.
/// Its line ends are written as `\r`, which [`block`] does not indent, and [`file`] turns back.
pub fn script(value: &str) -> String {
    if !value.contains('\n') {
        return text(value);
    }
    let escaped = value.replace('\\', r"\\").replace(r#"""""#, r#"\"\"\""#);
    format!("\"\"\"\r{}\r\"\"\"", escaped.replace('\n', "\r"))
}

pub fn texts<S: AsRef<str>>(values: &[S]) -> String {
    group("[", values.iter().map(|it| text(it.as_ref())), "]")
}

/// On one line if that is short, else one item per line.
pub fn group(open: &str, items: impl IntoIterator<Item = String>, close: &str) -> String {
    let items = Vec::from_iter(items);
    let line = format!("{open}{}{close}", items.join(", "));
    if line.len() <= WIDTH && !line.contains(['\n', '\r']) {
        line
    } else {
        block(open, items, close)
    }
}

pub fn block(open: &str, items: impl IntoIterator<Item = String>, close: &str) -> String {
    let indented =
        |item: String| format!("{INDENT}{},\n", item.replace('\n', &format!("\n{INDENT}")));
    format!("{open}\n{}{close}", String::from_iter(items.into_iter().map(indented)))
}

/// Joins the paragraphs, and restores the line ends that [`script`] wrote as `\r`. No input has `\r`.
pub fn file(paragraphs: impl IntoIterator<Item = String>) -> String {
    let paragraphs = Vec::from_iter(paragraphs.into_iter().filter(|it| !it.is_empty()));
    paragraphs.join("\n\n").replace('\r', "\n") + "\n"
}
