//! `setting`.

use starlark::environment::GlobalsBuilder;
use starlark::eval::Evaluator;
use starlark::starlark_module;
use starlark::values::dict::AllocDict;
use starlark::values::{Heap, Value};

use super::call::Call;

#[starlark_module]
pub fn functions(builder: &mut GlobalsBuilder) {
    fn setting<'v>(
        name: &str,
        default: Option<Value<'v>>,
        eval: &mut Evaluator<'v, '_, '_>,
    ) -> anyhow::Result<Value<'v>> {
        let settings = &Call::of(eval)?.context.settings;
        settings.declare(Some(name), None);
        let value = settings.get(name, default.and_then(example_of).as_ref())?;
        let value = value.map(|value| to_starlark(&value, eval.heap())).or(default);
        Ok(value.ok_or_else(|| settings.missing(name))?)
    }
}

/// A TOML value of the same type as `default`, which the track and `--set` must follow.
fn example_of(default: Value<'_>) -> Option<toml::Value> {
    Some(match default.get_type() {
        "string" => "".into(),
        "bool" => false.into(),
        "int" => 0.into(),
        "float" => 0.0.into(),
        "list" | "tuple" => toml::Value::Array(Vec::new()),
        "dict" => toml::Table::new().into(),
        _ => return None,
    })
}

fn to_starlark<'v>(value: &toml::Value, heap: Heap<'v>) -> Value<'v> {
    match value {
        toml::Value::String(text) => heap.alloc(text.as_str()),
        toml::Value::Integer(number) => heap.alloc(*number),
        toml::Value::Float(number) => heap.alloc(*number),
        toml::Value::Boolean(truth) => Value::new_bool(*truth),
        toml::Value::Datetime(time) => heap.alloc(time.to_string()),
        toml::Value::Array(items) => {
            heap.alloc(items.iter().map(|item| to_starlark(item, heap)).collect::<Vec<_>>())
        }
        toml::Value::Table(table) => heap.alloc(AllocDict(
            table.iter().map(|(key, item)| (key.as_str(), to_starlark(item, heap))),
        )),
    }
}
