//! Makes an event of a row again, so that interceptors can look at a published row.
//!
//! The event has the same values at the same paths. Its text may differ: names are spelt as in the schema, members are
//! sorted, nulls are left out, and a time is written as the sink's time format has it.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};
use weir_core::event::Event;
use weir_parse::json::Step;

use super::{Mapping, Source, TimeReader, extra};
use crate::row::to_json;
use crate::schema::{Schema, Type};

pub struct Restorer<'a> {
    /// Each column's type, and where its value goes. The `extra` column has no place.
    columns: Vec<(&'a Type, Option<Place>)>,
    times: TimeReader,
}

enum Place {
    Path(Vec<Step>),
    Header(String),
}

impl<'a> Restorer<'a> {
    pub fn new(schema: &'a Schema, mapping: &Mapping) -> Self {
        let place = |name: &String| match mapping.source_of(name) {
            Some(Source::Path(path)) => Some(Place::Path(path.steps().to_vec())),
            Some(Source::Header(header)) => Some(Place::Header(header.clone())),
            None => (!mapping.is_extra(name)).then(|| Place::Path(vec![Step::Key(name.clone())])),
        };
        let columns = schema.columns.iter().map(|column| (&column.r#type, place(&column.name))).collect();
        Self { columns, times: TimeReader::new(&mapping.times) }
    }

    pub fn event(&self, mut row: &[u8]) -> io::Result<Event> {
        let (mut event, mut body, mut rest) = (Event::default(), Value::Object(Map::new()), Map::new());
        for (r#type, place) in &self.columns {
            match (to_json(&mut row, r#type, &|micros| self.times.write(micros))?, place) {
                (Value::Null, _) => {}
                (Value::String(text), None) => rest = serde_json::from_str(&text).unwrap_or_default(),
                (_, None) => {}
                (Value::String(text), Some(Place::Header(name))) => _ = event.headers.insert(name.clone(), text),
                (value, Some(Place::Header(name))) => _ = event.headers.insert(name.clone(), value.to_string()),
                (value, Some(Place::Path(steps))) => merge(&mut body, steps.iter().rev().fold(value, wrap)),
            }
        }
        let mut text = |key| rest.remove(key).and_then(|value| Some(value.as_str()?.to_owned()));
        let whole =
            text(extra::LINE).map(String::into_bytes).or_else(|| BASE64_STANDARD.decode(text(extra::BASE64)?).ok());
        let prefix = text(extra::PREFIX).unwrap_or_default();
        rest.remove(extra::HEADERS);
        merge(&mut body, rest.into());
        event.body = whole.unwrap_or_else(|| format!("{prefix}{body}").into_bytes());
        Ok(event)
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
