//! Collects a guest's edits into the `changes` record of one batch.
//!
//! An output is an event that the guest passes on, and its origin is the input event that it came from. Edits apply to
//! the pending output, whose index is `origins.len()`. Bodies and headers that the guest never edits are left out of
//! the changes, so they are not copied out of the sandbox again.

use crate::batch::{Batch, Changes, Column, Packed, Rejection};
use crate::cardinality::Cardinality;
use crate::dictionary::{Dictionary, bytes_equal};

/// A placeholder code, which means that the output keeps its origin's value of the header.
const INHERIT: u32 = u32::MAX;

struct EditedColumn {
    name: String,
    dictionary: Dictionary,
    /// A code for each output. Outputs past the end of this list keep their origins' values.
    codes: Vec<u32>,
}

pub(crate) struct Output<'a> {
    input: &'a Batch,
    cardinality: &'a Cardinality,
    origins: Vec<u32>,
    /// The body of each output, or `None` until the guest replaces a body.
    bodies: Option<Packed>,
    pending_body: Vec<u8>,
    has_pending_body: bool,
    columns: Vec<EditedColumn>,
    /// The column that is likely to be edited next. A guest usually sets the same headers in the same order on every
    /// event.
    expected: usize,
    rejections: Vec<Rejection>,
}

impl<'a> Output<'a> {
    pub fn new(input: &'a Batch, cardinality: &'a Cardinality) -> Self {
        Self {
            input,
            cardinality,
            origins: Vec::with_capacity(input.bodies.len()),
            bodies: None,
            pending_body: Vec::new(),
            has_pending_body: false,
            columns: Vec::new(),
            expected: 0,
            rejections: Vec::new(),
        }
    }

    #[inline]
    pub fn input(&self) -> &'a Batch {
        self.input
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    #[inline(always)]
    pub fn set_header(&mut self, name: &str, value: Option<&str>) {
        let pending = self.len();
        let is_expected =
            self.columns.get(self.expected).is_some_and(|it| bytes_equal(it.name.as_bytes(), name.as_bytes()));
        let at = if is_expected { self.expected } else { self.find_column(name) };
        self.expected = at + 1;
        let column = &mut self.columns[at];
        let code = value.map_or(0, |value| column.dictionary.code(value.as_bytes()));
        if column.codes.len() != pending {
            column.codes.resize(pending, INHERIT);
        }
        column.codes.push(code);
    }

    #[inline(never)]
    fn find_column(&mut self, name: &str) -> usize {
        let known = self.columns.iter().position(|column| bytes_equal(column.name.as_bytes(), name.as_bytes()));
        known.unwrap_or_else(|| self.add_column(name))
    }

    #[cold]
    fn add_column(&mut self, name: &str) -> usize {
        let events = self.input.bodies.len();
        self.columns.push(EditedColumn {
            name: name.to_owned(),
            dictionary: Dictionary::for_events(events, self.cardinality.seldom_repeats(name)),
            codes: Vec::with_capacity(events),
        });
        self.columns.len() - 1
    }

    pub fn new_body(&mut self) -> &mut Vec<u8> {
        self.has_pending_body = true;
        self.pending_body.clear();
        &mut self.pending_body
    }

    /// Finishes the pending output, and starts the next output.
    #[inline]
    pub fn commit(&mut self, origin: usize) {
        if self.has_pending_body || self.bodies.is_some() {
            self.commit_body(origin);
        }
        self.origins.push(origin as u32);
        self.expected = 0;
    }

    fn commit_body(&mut self, origin: usize) {
        let inputs = &self.input.bodies;
        let bodies = self.bodies.get_or_insert_with(|| {
            let mut earlier = Packed::default();
            self.origins.iter().for_each(|&origin| earlier.push(inputs.get(origin as usize)));
            earlier
        });
        bodies.push(if self.has_pending_body { &self.pending_body } else { inputs.get(origin) });
        self.has_pending_body = false;
    }

    /// Forgets the pending edits, and every output after the first `len`.
    pub fn truncate(&mut self, len: usize) {
        self.origins.truncate(len);
        self.has_pending_body = false;
        if let Some(bodies) = &mut self.bodies {
            bodies.truncate(len);
        }
        for column in &mut self.columns {
            column.codes.truncate(len);
        }
    }

    pub fn reject(&mut self, index: usize, reason: String) {
        self.rejections.push(Rejection { index: index as u32, reason });
    }

    pub fn finish(self) -> Changes {
        let Self { input, origins, bodies, columns, rejections, .. } = self;
        let headers = columns.into_iter().map(|column| column.finish(input, &origins)).collect();
        let one_each = origins.len() + rejections.len() == input.bodies.len() && !has_repeats(&origins);
        Changes { origins: (!one_each).then_some(origins), bodies, headers, rejections }
    }
}

/// Whether a sorted list holds an origin twice. The loop has no early exit, so that the compiler can vectorize it.
fn has_repeats(origins: &[u32]) -> bool {
    origins.iter().zip(origins.get(1..).unwrap_or_default()).fold(false, |found, (a, b)| found | (a == b))
}

impl EditedColumn {
    /// Completes the column. The agent replaces a header's whole column, so outputs that were not edited get their
    /// origins' values here.
    fn finish(self, input: &Batch, origins: &[u32]) -> Column {
        let Self { name, mut dictionary, mut codes } = self;
        codes.resize(origins.len(), INHERIT);
        let codes_and_origins = codes.iter_mut().zip(origins);
        match input.column(&name) {
            None => codes_and_origins.for_each(|(code, _)| *code = if *code == INHERIT { 0 } else { *code }),
            Some(old) => codes_and_origins.filter(|(code, _)| **code == INHERIT).for_each(|(code, &origin)| {
                *code = old.value(origin as usize).map_or(0, |value| dictionary.code(value.as_bytes()));
            }),
        }
        Column { name, values: dictionary.into_values(), codes }
    }
}
