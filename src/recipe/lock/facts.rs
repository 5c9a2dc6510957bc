//! A lock's `[[fact]]` tables: a question's fields, and then `answer`.
//!
//! The answer is one value and comes last, so a file that is cut off within a table does not parse.

use serde_json::Value;

use super::query::Query;

/// TOML has no null.
const NONE: &str = "rdrv-none";

pub fn parse(mut table: toml::Table) -> Result<(Query, Value), String> {
    let answer = table.remove("answer").ok_or("a question has no answer")?;
    let query = table.try_into().map_err(|error: toml::de::Error| error.message().to_owned())?;
    Ok((query, from_toml(answer)))
}

pub fn to_text(query: &Query, answer: &Value) -> String {
    let mut question = toml::Table::try_from(query).expect("a question holds only what TOML can");
    let kind = question.remove_entry("ask");
    let lines = kind.into_iter().chain(question).map(|(name, value)| format!("{name} = {value}\n"));
    let answer = match to_toml(answer) {
        toml::Value::Array(items) if items.len() > 1 => {
            format!("[\n{}]", String::from_iter(items.iter().map(|item| format!("    {item},\n"))))
        }
        answer => answer.to_string(),
    };
    format!("\n[[fact]]\n{}answer = {answer}\n", String::from_iter(lines))
}

fn to_toml(value: &Value) -> toml::Value {
    match value {
        Value::Null => toml::Table::from_iter([(NONE.to_owned(), true.into())]).into(),
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => {
            number.as_i64().map_or(number.as_f64().unwrap_or_default().into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => toml::Value::Array(items.iter().map(to_toml).collect()),
        Value::Object(members) => toml::Value::Table(
            members.iter().map(|(name, it)| (name.clone(), to_toml(it))).collect(),
        ),
    }
}

fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::Table(table) if table.contains_key(NONE) => Value::Null,
        toml::Value::Table(table) => {
            table.into_iter().map(|(name, it)| (name, from_toml(it))).collect()
        }
        toml::Value::Array(items) => items.into_iter().map(from_toml).collect(),
        toml::Value::Boolean(truth) => truth.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => number.into(),
        toml::Value::String(text) => text.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_answer_comes_back_and_no_cut_goes_unnoticed() {
        let query = Query::Choice { name: "a".into(), arguments: "[\"b\"]".into() };
        let answer =
            serde_json::json!([null, {"a b": [1, 2.5, null]}, "x\r\n\"\"\"'\'\'y\n", true]);
        let text = to_text(&query, &answer);
        let read = |text: &str| {
            let mut file: toml::Table = text.parse().ok()?;
            parse(file.remove("fact")?.as_array()?[0].as_table()?.clone()).ok()
        };
        assert_eq!(read(&text), Some((query, answer)));
        assert!(!text.contains('\r'));
        assert!((0..text.len() - 1).all(|end| read(&text[..end]).is_none()));
    }
}
