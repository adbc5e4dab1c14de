//! Dictionary encoding of one header across a batch.

use super::Packed;

/// One header across a batch: a dictionary of values, and a code for each event.
///
/// Code 0 means that the event lacks the header, and code n names value n - 1.
/// Values are UTF-8. The same value may be in the dictionary more than once.
#[derive(Clone, Debug)]
pub struct Column {
    name: String,
    values: Packed,
    codes: Vec<u32>,
}

impl Column {
    /// Makes a column for a batch of `events` events, none of which has the header.
    pub fn absent(name: &str, events: usize) -> Self {
        Self { name: name.to_owned(), values: Packed::default(), codes: vec![0; events] }
    }

    /// Makes a column for a batch of `events` events, all of which have this value.
    pub fn constant(name: &str, value: &str, events: usize) -> Self {
        Self { name: name.to_owned(), values: [value].into_iter().collect(), codes: vec![1; events] }
    }

    /// Returns `None` unless every value is UTF-8 and every code is in range.
    pub fn from_parts(name: String, values: Packed, codes: Vec<u32>) -> Option<Self> {
        let text = str::from_utf8(values.bytes()).ok()?;
        let whole_characters = values.ends().iter().all(|&end| text.is_char_boundary(end as usize));
        let highest = codes.iter().copied().max().unwrap_or(0);
        (whole_characters && highest as usize <= values.len()).then_some(Self { name, values, codes })
    }

    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn values(&self) -> &Packed {
        &self.values
    }

    #[inline]
    pub fn codes(&self) -> &[u32] {
        &self.codes
    }

    #[inline]
    pub fn get(&self, event: usize) -> Option<&[u8]> {
        let index = self.codes[event].checked_sub(1)?;
        Some(self.values.get(index as usize))
    }

    /// Adds an event that lacks the header.
    #[inline]
    pub(super) fn grow(&mut self) {
        self.codes.push(0);
    }

    #[inline]
    pub fn set(&mut self, event: usize, value: &str) {
        self.set_text(event, value.as_bytes());
    }

    /// Equal values tend to come in runs, so comparing with the last value keeps the dictionary small without hashing.
    #[inline]
    fn set_text(&mut self, event: usize, value: &[u8]) {
        let known = self.values.len();
        if known == 0 || self.values.get(known - 1) != value {
            self.values.push(value);
        }
        self.codes[event] = self.values.len() as u32;
    }

    /// Copies the column for the events at the given indices, keeping only the values that those events use.
    pub fn select(&self, events: &[u32]) -> Self {
        let mut selected = Self::absent(&self.name, 0);
        selected.codes.reserve_exact(events.len());
        let mut new_codes = foldhash::HashMap::default();
        for &event in events {
            let code = self.get(event as usize).map_or(0, |value| {
                *new_codes.entry(self.codes[event as usize]).or_insert_with(|| {
                    selected.values.push(value);
                    selected.values.len() as u32
                })
            });
            selected.codes.push(code);
        }
        selected
    }
}
