//! Finds each event's Avro schema, and checks the event's body against the schema. One bad datum would make the rest of
//! a file unreadable.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use weir_core::event::{Batch, Column};
use weir_storage::format::FileSchema;
use weir_storage::format::avro::{LITERAL_HEADER, Schema, URL_HEADER};

use super::schema_rules::{SchemaLocation, SchemaRules};

/// The cache of schemas is cleared when it reaches this size.
const MAX_KNOWN: usize = 256;

/// An event's schema, or why the event is refused.
pub type SchemaResult<T = FileSchema> = Result<T, String>;

/// The result for each event of a batch. Neighbours mostly have the same schema, and then share one result.
#[derive(Default)]
pub struct EventSchemas {
    results: Vec<SchemaResult>,
    of_event: Vec<u32>,
}

impl EventSchemas {
    #[inline]
    pub fn push(&mut self, result: SchemaResult<&FileSchema>) {
        if !matches!((self.results.last(), &result), (Some(Ok(last)), &Ok(schema)) if last == schema) {
            self.results.push(result.cloned());
        }
        self.of_event.push(self.results.len() as u32 - 1);
    }

    /// Cuts the events into runs that share a result. If there are no results, no event has a schema.
    pub fn runs<'e>(&self, events: &'e [u32]) -> impl Iterator<Item = (Option<&SchemaResult>, &'e [u32])> {
        let index = |event: u32| self.of_event.get(event as usize);
        let runs = events.chunk_by(move |&one, &next| index(one) == index(next));
        runs.map(move |run| (index(run[0]).map(|&index| &self.results[index as usize]), run))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Wanted {
    Usual(SchemaLocation),
    Named(SchemaLocation),
    Literal(Vec<u8>),
}

pub struct Schemas<'a> {
    rules: &'a SchemaRules,
    known: HashMap<Wanted, Arc<Schema>>,
}

impl<'a> Schemas<'a> {
    pub fn new(rules: &'a SchemaRules) -> Self {
        Self { rules, known: HashMap::default() }
    }

    /// Returns a result for each event. The whole call fails if a schema cannot be fetched for now.
    pub fn of_each_event(&mut self, batch: &Batch) -> Result<EventSchemas> {
        let columns = [URL_HEADER, LITERAL_HEADER].map(|name| batch.header(name));
        let mut by_codes = HashMap::default();
        let mut results = EventSchemas::default();
        for (event, body) in batch.bodies().iter().enumerate() {
            let codes = columns.map(|column| column.map_or(0, |column| column.codes()[event]));
            let found = match by_codes.entry(codes) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(match self.wanted(columns, event) {
                    Ok(wanted) => self.find(wanted)?,
                    Err(reason) => Err(reason),
                }),
            };
            results.push(found.clone().and_then(|schema| check(schema, body)).as_ref().map_err(Clone::clone));
        }
        Ok(results)
    }

    /// Why the event would be refused, as far as can be told without fetching a schema.
    pub fn foreseeable_refusal(&mut self, batch: &Batch, event: usize) -> Option<String> {
        match self.wanted([URL_HEADER, LITERAL_HEADER].map(|name| batch.header(name)), event) {
            Ok(literal @ Wanted::Literal(_)) => {
                self.find(literal).ok()?.and_then(|schema| check(schema, batch.bodies().get(event))).err()
            }
            wanted => wanted.err(),
        }
    }

    fn wanted(&self, columns: [Option<&Column>; 2], event: usize) -> Result<Wanted, String> {
        match columns.map(|column| column?.get(event)) {
            [Some(url), _] => self.rules.allow(&String::from_utf8_lossy(url)).map(Wanted::Named),
            [None, Some(literal)] => Ok(Wanted::Literal(literal.to_vec())),
            [None, None] => self.rules.usual.clone().map(Wanted::Usual).ok_or_else(|| {
                let key = &self.rules.usual_key;
                format!("it has no Avro schema (help: set {key}, or the header {URL_HEADER} or {LITERAL_HEADER})")
            }),
        }
    }

    fn find(&mut self, wanted: Wanted) -> Result<SchemaResult<Arc<Schema>>> {
        if let Some(schema) = self.known.get(&wanted) {
            return Ok(Ok(schema.clone()));
        }
        let found = match &wanted {
            Wanted::Usual(place) => Ok(self.rules.fetch_usual(place)?),
            Wanted::Named(place) => self.rules.fetch(place)?,
            Wanted::Literal(text) => {
                Schema::parse(text).map_err(|cause| format!("its {LITERAL_HEADER} is not a schema: {cause}"))
            }
        };
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        Ok(found.map(Arc::new).inspect(|schema| drop(self.known.insert(wanted, schema.clone()))))
    }
}

fn check(schema: Arc<Schema>, body: &[u8]) -> SchemaResult {
    if schema.datum_length(body) == Some(body.len()) {
        return Ok(FileSchema::Avro(schema));
    }
    Err("its body is not one datum of its schema (help: send Avro's binary encoding, with nothing around it)"
        .to_owned())
}
