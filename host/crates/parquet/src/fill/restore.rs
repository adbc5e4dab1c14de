//! Makes an event of a row again, so that interceptors can look at a published row.
//!
//! The event has the same values at the same paths. Its text may differ: members are sorted, nulls are left out, a time
//! is written as the sink's time format has it, and a name is spelt as in the schema unless a guest spells it otherwise.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use weir_core::event::Event;
use weir_parse::json::{Node, Parser, Path, Step};

use super::{Mapping, Source, TimeReader, extra, name_of};
use crate::row::{damaged, to_json};
use crate::schema::{Field, Schema, Type, folded};

pub struct Restorer {
    /// Each column's type, and where its value goes. The `extra` column has no place.
    columns: Vec<(Type, Option<Place>)>,
    times: TimeReader,
    parser: Parser,
}

enum Place {
    Path(Vec<Step>),
    Header(String),
}

impl Restorer {
    /// `guest_paths` are the settings by which guests name fields. A column does not remember that its field was spelt
    /// `@timestamp`, but the guest that read the field does.
    pub fn new(schema: &Schema, mapping: &Mapping, guest_paths: &[String]) -> Self {
        let mut schema = schema.clone();
        for path in guest_paths.iter().flat_map(|text| Path::parse_list(text).unwrap_or_default()) {
            respell(&mut schema.columns, path.steps());
        }
        let place = |name: &String| match mapping.source_of(name) {
            Some(Source::Path(path)) => Some(Place::Path(path.steps().to_vec())),
            Some(Source::Header(header)) => Some(Place::Header(header.clone())),
            None => (!mapping.is_extra(name)).then(|| Place::Path(vec![Step::Key(name.clone())])),
        };
        let columns = schema.columns.iter().map(|column| (column.r#type.clone(), place(&column.name))).collect();
        Self { columns, times: TimeReader::new(&mapping.times), parser: Parser::default() }
    }

    pub fn event(&mut self, mut row: &[u8]) -> io::Result<Event> {
        let (mut event, mut body, mut rest) = (Event::default(), Value::Object(Map::new()), Map::new());
        for (r#type, place) in &self.columns {
            match (to_json(&mut row, r#type, &|micros| self.times.write(micros))?, place) {
                (Value::Null, _) => {}
                (Value::String(text), None) => {
                    rest = members(self.parser.parse(text.as_bytes()).map_err(|_| damaged())?.root());
                }
                (_, None) => {}
                (Value::String(text), Some(Place::Header(name))) => _ = event.headers.insert(name.clone(), text),
                (value, Some(Place::Header(name))) => _ = event.headers.insert(name.clone(), value.to_string()),
                (value, Some(Place::Path(steps))) => merge(&mut body, steps.iter().rev().fold(value, wrap)),
            }
        }
        rest.remove(extra::HEADERS);
        // An event may have a field of such a name too, but then it nearly always has other fields.
        let is_alone = rest.len() == 1 && body.as_object().is_some_and(Map::is_empty);
        let text = |key: &str| rest.get(key)?.as_str().filter(|_| is_alone);
        let whole = text(extra::LINE).map(Vec::from).or_else(|| BASE64_STANDARD.decode(text(extra::BASE64)?).ok());
        let is_prefix = |key: &&String| key.starts_with('_') && key.trim_start_matches('_') == &extra::PREFIX[1..];
        let prefix =
            rest.keys().filter(is_prefix).max_by_key(|key| key.len()).cloned().and_then(|key| rest.remove(&key));
        let prefix = prefix.as_ref().and_then(Value::as_str).unwrap_or_default();
        merge(&mut body, rest.into());
        event.body = whole.unwrap_or_else(|| format!("{prefix}{body}").into_bytes());
        Ok(event)
    }
}

fn respell(fields: &mut [Field], steps: &[Step]) {
    let [Step::Key(key), rest @ ..] = steps else { return };
    let Some(field) = fields.iter_mut().find(|field| folded(&field.name) == folded(key)) else { return };
    field.name.clone_from(key);
    let (mut r#type, mut rest) = (&mut field.r#type, rest);
    loop {
        match (r#type, rest) {
            (Type::Array(inner) | Type::Map(_, inner), [_, after @ ..]) => (r#type, rest) = (inner, after),
            (Type::Struct(fields), _) => return respell(fields, rest),
            _ => return,
        }
    }
}

fn members(object: Node) -> Map<String, Value> {
    object.children().map(|member| (name_of(member.key()), value_of(member))).collect()
}

/// `serde_json` refuses some JSON, such as `1e999`. Such a value becomes its text.
fn value_of(node: Node) -> Value {
    match node.value()[0] {
        b'{' => members(node).into(),
        b'[' => node.children().map(value_of).collect(),
        _ => serde_json::from_slice(node.value()).unwrap_or_else(|_| name_of(node.value()).into()),
    }
}

fn wrap(value: Value, step: &Step) -> Value {
    match step {
        Step::Key(key) => Map::from_iter([(key.clone(), value)]).into(),
        Step::Index(index) => std::iter::repeat_n(Value::Null, *index).chain([value]).collect(),
    }
}

/// Where both have a plain value, `more` wins: `extra` has the exact form of a value that a column has rounded.
fn merge(known: &mut Value, more: Value) {
    match (known, more) {
        (_, Value::Null) => {}
        (known @ Value::Null, more @ Value::Object(_)) => {
            *known = Map::new().into();
            merge(known, more);
        }
        (Value::Object(known), Value::Object(more)) => {
            for (key, value) in more.into_iter().filter(|(_, value)| !value.is_null()) {
                merge(known.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(known), Value::Array(more)) => {
            known.resize(known.len().max(more.len()), Value::Null);
            known.iter_mut().zip(more).for_each(|(known, more)| merge(known, more));
        }
        (known, more) => *known = more,
    }
}
