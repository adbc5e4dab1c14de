//! Shows a row as JSON. A decimal becomes a string, so that no digit is lost.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, SecondsFormat};
use serde_json::{Map, Number, Value};

use super::{damaged, integer, take_bytes, take_code};
use crate::schema::{Schema, Type};

/// Shows a timestamp, given its microseconds. With `None`, the timestamp is shown in ISO 8601.
type Times<'a> = &'a dyn Fn(i64) -> Option<Value>;

/// Each column's name and value, in the schema's order. Timestamps are in UTC.
pub fn to_json_columns(mut row: &[u8], schema: &Schema) -> io::Result<Vec<(String, Value)>> {
    schema.columns.iter().map(|it| Ok((it.name.clone(), to_json(&mut row, &it.r#type, &|_| None)?))).collect()
}

/// Takes one value off the row.
pub(crate) fn to_json(row: &mut &[u8], r#type: &Type, times: Times) -> io::Result<Value> {
    let Some(code) = take_code(row)? else { return Ok(Value::Null) };
    Ok(match r#type {
        Type::Boolean => (code != 0).into(),
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => (integer(code) as i64).into(),
        // The shortest digits of the FLOAT are shown, and not those of the DOUBLE that equals it.
        Type::Float => float(f32::from_bits(code as u32).to_string().parse().map_err(|_| damaged())?),
        Type::Double => float(f64::from_bits(code as u64)),
        Type::Decimal { scale, .. } => decimal(integer(code), usize::from(*scale)).into(),
        Type::String | Type::Varchar(_) | Type::Char(_) => String::from_utf8_lossy(take_bytes(row, code)?).into(),
        Type::Binary => BASE64_STANDARD.encode(take_bytes(row, code)?).into(),
        Type::Date => NaiveDate::from_epoch_days(integer(code) as i32).ok_or_else(damaged)?.to_string().into(),
        Type::Timestamp => {
            let time = DateTime::from_timestamp_micros(integer(code) as i64).ok_or_else(damaged)?;
            times(time.timestamp_micros()).unwrap_or_else(|| time.to_rfc3339_opts(SecondsFormat::AutoSi, true).into())
        }
        Type::Array(item) => (0..code).map(|_| to_json(row, item, times)).collect::<io::Result<_>>()?,
        Type::Map(key, value) => {
            let mut entries = Map::new();
            for _ in 0..code {
                let key = to_json(row, key, times)?;
                entries
                    .insert(key.as_str().map_or_else(|| key.to_string(), str::to_owned), to_json(row, value, times)?);
            }
            entries.into()
        }
        Type::Struct(fields) => {
            let members = fields.iter().map(|field| Ok((field.name.clone(), to_json(row, &field.r#type, times)?)));
            members.collect::<io::Result<Map<_, _>>>()?.into()
        }
    })
}

fn float(number: f64) -> Value {
    Number::from_f64(number).map_or_else(|| number.to_string().replace("inf", "Infinity").into(), Value::Number)
}

fn decimal(unscaled: i128, scale: usize) -> String {
    let digits = format!("{:01$}", unscaled.unsigned_abs(), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{}{whole}{}{fraction}", if unscaled < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
}
