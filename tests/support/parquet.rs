//! Reads Parquet with the record reader of the `parquet` crate, which Weir does not use, and turns the rows of numbered
//! lines back into those lines.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, SecondsFormat};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use serde_json::Value;

/// The columns of the reference job's events.
pub const COLUMNS: &str = "\
app_active STRUCT<name: STRING, json: STRUCT<entry: STRING, action: STRING, error_code: STRING>, time: TIMESTAMP>,
attr STRUCT<area: STRING, uid: STRING, app_v: STRING, event_type: STRING, device_id: STRING, os_type: STRING,
  channel: STRING, language: STRING, brand: STRING>";
const ATTRIBUTES: [&str; 9] =
    ["area", "uid", "app_v", "event_type", "device_id", "os_type", "channel", "language", "brand"];

fn open(file: &[u8]) -> Option<SerializedFileReader<bytes::Bytes>> {
    SerializedFileReader::new(file.to_vec().into()).ok()
}

/// Each row as an object. Timestamps are in ISO 8601, and dates and decimals are strings.
pub fn rows(file: &[u8]) -> Vec<Value> {
    open(file).unwrap().get_row_iter(None).unwrap().map(|row| object(&row.unwrap())).collect()
}

/// How many rows each row group has.
pub fn row_groups(file: &[u8]) -> Vec<i64> {
    open(file).unwrap().metadata().row_groups().iter().map(|group| group.num_rows()).collect()
}

fn object(row: &Row) -> Value {
    row.get_column_iter().map(|(name, field)| (name.clone(), value(field))).collect()
}

fn value(field: &Field) -> Value {
    let iso = |micros| DateTime::from_timestamp_micros(micros).unwrap().to_rfc3339_opts(SecondsFormat::AutoSi, true);
    match field {
        Field::Null => Value::Null,
        Field::Str(text) => text.as_str().into(),
        Field::TimestampMicros(micros) => iso(*micros).into(),
        Field::TimestampMillis(millis) => iso(millis * 1000).into(),
        Field::Group(row) => object(row),
        Field::ListInternal(list) => list.elements().iter().map(value).collect(),
        Field::MapInternal(map) => {
            let name = |key| value(key).as_str().map_or_else(|| value(key).to_string(), str::to_owned);
            map.entries().iter().map(|(key, field)| (name(key), value(field))).collect()
        }
        Field::Double(number) => (*number).into(),
        Field::Date(_) | Field::Decimal(_) | Field::Bytes(_) => field.to_string().into(),
        plain => plain.to_string().parse().unwrap(),
    }
}

/// The lines in a file of [`COLUMNS`]. `None` if the file is torn.
pub fn numbered_lines(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    fn add_leaves(row: &Row, leaves: &mut Vec<Option<String>>) {
        for (_, field) in row.get_column_iter() {
            match field {
                Field::Group(row) => add_leaves(row, leaves),
                Field::Str(text) => leaves.push(Some(text.clone())),
                Field::TimestampMicros(micros) => leaves.push(Some((micros / 1000).to_string())),
                Field::TimestampMillis(millis) => leaves.push(Some(millis.to_string())),
                _ => leaves.push(None),
            }
        }
    }
    let of_row = |row: Row| {
        let mut leaves = Vec::new();
        add_leaves(&row, &mut leaves);
        line(&leaves)
    };
    open(file)?.get_row_iter(None).ok()?.map(|row| of_row(row.ok()?)).collect()
}

/// The lines in the blocks of a spool of [`COLUMNS`], read as `docs/internals/stored-formats.md` describes them.
pub fn spooled_lines(mut spool: &[u8]) -> Option<Vec<Vec<u8>>> {
    let (mut blocks, mut lines) = (Vec::new(), Vec::new());
    while !spool.is_empty() {
        let length = u32::from_le_bytes(*spool.split_off(..8)?.first_chunk()?);
        blocks.push(lz4_flex::decompress_size_prepended(spool.split_off(..length as usize)?).ok()?);
    }
    let rows = blocks.get(1..)?.concat();
    let mut rest = &rows[..];
    while !rest.is_empty() {
        let mut leaves = Vec::new();
        for column in ["(s(sss)t)", "(sssssssss)", "s"] {
            for kind in column.chars().filter(|&kind| kind != ')') {
                let digits = rest.split_off(..=rest.iter().position(|&byte| byte < 0x80)?)?;
                let code = digits.iter().rev().fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7f)).checked_sub(1);
                match (kind, code) {
                    ('(', Some(_)) => {}
                    ('s', Some(length)) => leaves.push(String::from_utf8(rest.split_off(..length)?.to_vec()).ok()),
                    (_, Some(zigzag)) => leaves.push(Some((zigzag / 2000).to_string())),
                    ('(', None) => break,
                    (_, None) => leaves.push(None),
                }
            }
        }
        lines.push(line(&leaves)?);
    }
    Some(lines)
}

/// `leaves` are the plain values of one row, the last of which is `extra`.
fn line(leaves: &[Option<String>]) -> Option<Vec<u8>> {
    let (extra, values) = leaves.split_last()?;
    let extra: Value = serde_json::from_str(extra.as_ref()?).ok()?;
    if let Some(whole) = extra["_line"].as_str() {
        return Some(whole.into());
    }
    if let Some(whole) = extra["_base64"].as_str() {
        return BASE64_STANDARD.decode(whole).ok();
    }
    let [Some(name), Some(entry), Some(action), Some(code), time, attributes @ ..] = values else { return None };
    let time = time.clone().unwrap_or_else(|| extra["app_active"]["time"].to_string());
    let attributes =
        ATTRIBUTES.iter().zip(attributes).map(|(name, value)| Some(format!(r#""{name}":"{}""#, value.as_ref()?)));
    let (prefix, attributes) = (extra["_prefix"].as_str()?, attributes.collect::<Option<Vec<_>>>()?.join(","));
    let json = format!(r#"{{"entry":"{entry}","action":"{action}","error_code":"{code}"}}"#);
    Some(
        format!(r#"{prefix}{{"app_active":{{"name":"{name}","json":{json},"time":{time}}},"attr":{{{attributes}}}}}"#)
            .into(),
    )
}
