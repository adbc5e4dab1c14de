//! Turns events into the records that a file holds, and records back into events.

use std::sync::{Arc, LazyLock};

use memchr::memmem;
use weir_core::event::{Batch, Origin, Packed};

use super::avro::{self, EVENT_SCHEMA, Schema, binary};
use super::read::Kind;
use super::{FileSchema, Format, Serializer, Text, text};

/// A batch's header columns are dense, so a file must not be able to create any number of them.
const MAX_HEADERS: usize = 256;

static EVENTS: LazyLock<Arc<Schema>> =
    LazyLock::new(|| Schema::parse(EVENT_SCHEMA.as_bytes()).expect("the schema of events is valid").into());

type Headers<'a> = Vec<(&'a [u8], &'a [u8])>;

/// How a record holds an event's headers.
#[derive(Clone, Copy, PartialEq)]
pub enum Wrapping {
    /// The record is only the body.
    None,
    AvroEvent,
    HeaderAndText,
}

impl Format {
    /// The kind of the file that [`Self::encoder`] would write with this schema.
    pub fn kind(self, schema: Option<&FileSchema>) -> Kind {
        match self {
            Self::Stream { serializer: Serializer::Text(text), codec } => {
                let serializer = Serializer::Text(Text { with_headers: false, ..text });
                Kind { format: Self::Stream { serializer, codec }, schema: None }
            }
            Self::Stream { .. } if schema.is_none() => {
                Kind { format: self, schema: Some(FileSchema::Avro(EVENTS.clone())) }
            }
            _ => Kind { format: self, schema: schema.cloned() },
        }
    }
}

impl Wrapping {
    /// Only the `table`'s format tells whether a line starts with headers.
    pub fn of(kind: &Kind, table: Format) -> Self {
        let has_headers =
            matches!(table, Format::Stream { serializer: Serializer::Text(Text { with_headers: true, .. }), .. });
        match &kind.schema {
            Some(FileSchema::Avro(schema)) if schema.text() == EVENT_SCHEMA => Self::AvroEvent,
            None if has_headers && !kind.format.stores_time() => Self::HeaderAndText,
            _ => Self::None,
        }
    }

    pub fn records(self, batch: &Batch, events: &[u32]) -> Packed {
        if self == Self::None {
            return batch.bodies().select(events);
        }
        let (mut records, mut record) = (Packed::default(), Vec::new());
        for event in events.iter().map(|&event| event as usize) {
            record.clear();
            if self == Self::AvroEvent {
                avro::put_event(&mut record, batch, event);
            } else {
                text::put_headers(&mut record, batch, event);
                record.extend_from_slice(batch.bodies().get(event));
            }
            records.push(&record);
        }
        records
    }

    /// Each event's offset is its index in the batch. A record that is not wrapped as expected becomes the body, whole.
    pub fn events(self, records: &Packed) -> Batch {
        let unwrap = match self {
            Self::None => return Batch::numbered(records.clone()),
            Self::AvroEvent => avro_event,
            Self::HeaderAndText => header_and_text,
        };
        let (mut batch, mut headers) = (Batch::numbered(Packed::default()), Vec::new());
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
