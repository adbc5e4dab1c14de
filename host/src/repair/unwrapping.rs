//! Turns the records of a file back into events: the bodies, and the headers that were stored with them.

use std::io;

use memchr::memmem;
use weir_core::event::{Batch, Event, Origin, Packed};
use weir_parquet::fill::Restorer;
use weir_storage::format::avro::{EVENT_SCHEMA, binary};
use weir_storage::format::read::Kind;
use weir_storage::format::{FileSchema, Format, Serializer, Text};

/// A batch's header columns are dense, so a file must not be able to create any number of them.
const MAX_HEADERS: usize = 256;

type Headers<'a> = Vec<(&'a [u8], &'a [u8])>;
type Unwrap = for<'a> fn(&'a [u8], &mut Headers<'a>) -> Option<&'a [u8]>;

/// Each event's offset is its index in the batch. A record that is not wrapped as expected becomes the body, whole.
pub fn events(records: &Packed, kind: &Kind, table: Format) -> Batch {
    let has_headers =
        |format| matches!(format, Format::Stream { serializer: Serializer::Text(Text { with_headers: true, .. }), .. });
    let unwrap: Unwrap = match &kind.schema {
        Some(FileSchema::Avro(schema)) if schema.text() == EVENT_SCHEMA => avro_event,
        None if has_headers(table) && !kind.format.stores_time() => header_and_text,
        _ => return super::output::numbered(records.clone()),
    };
    let (mut batch, mut headers) = (super::output::numbered(Packed::default()), Vec::new());
    for (offset, record) in (0..).zip(records.iter()) {
        headers.clear();
        let event = batch.push(unwrap(record, &mut headers).unwrap_or(record), Origin { stream: 0, offset });
        for (name, value) in &headers {
            if let (Ok(name), Ok(value)) = (str::from_utf8(name), str::from_utf8(value))
                && (batch.headers().len() < MAX_HEADERS || batch.header(name).is_some())
            {
                batch.header_mut(name).set(event, value);
            }
        }
    }
    batch
}

pub fn events_of_rows(rows: &Packed, mut restorer: Restorer) -> io::Result<Batch> {
    let mut batch = super::output::numbered(Packed::default());
    for (offset, row) in (0..).zip(rows.iter()) {
        let Event { headers, body } = restorer.event(row)?;
        let event = batch.push(&body, Origin { stream: 0, offset });
        headers.iter().for_each(|(name, value)| batch.header_mut(name).set(event, value));
    }
    Ok(batch)
}

fn avro_event<'a>(mut record: &'a [u8], headers: &mut Headers<'a>) -> Option<&'a [u8]> {
    binary::items(&mut record, |rest| binary::bytes(rest).zip(binary::bytes(rest)).map(|pair| headers.push(pair)))?;
    binary::bytes(&mut record)
}

/// This format escapes nothing, so a value that holds `, ` or `} ` is misread.
fn header_and_text<'a>(record: &'a [u8], headers: &mut Headers<'a>) -> Option<&'a [u8]> {
    let (mut map, body) = split_once(record.strip_prefix(b"{")?, b"} ")?;
    while !map.is_empty() {
        let (pair, rest) = split_once(map, b", ").unwrap_or((map, b""));
        headers.extend(split_once(pair, b"="));
        map = rest;
    }
    Some(body)
}

fn split_once<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    memmem::find(text, separator).map(|at| (&text[..at], &text[at + separator.len()..]))
}
