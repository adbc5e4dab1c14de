//! The batch, which is the unit in which events move through a flow.

use std::sync::Arc;

use super::{Column, DeadLetter, Epoch, Event, Lineage, Packed};

/// Where a source read an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// An index into the batch's streams.
    pub stream: u32,
    pub offset: u64,
}

/// A sequence of events, stored by column. Each header column, and `origins`, has one entry for each body.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    bodies: Packed,
    headers: Vec<Column>,
    origins: Vec<Origin>,
    /// The names of the files or Kafka partitions that the events were read from.
    streams: Arc<Vec<String>>,
    /// Set when the batch leaves its source's chain of interceptors.
    lineage: Option<Arc<Lineage>>,
    /// Set with the lineage. Replayed dead letters have the epoch in which they were first read.
    pub epoch: Option<Epoch>,
}

impl Batch {
    /// A source ends a batch at about this many bytes. That is enough to make the cost of each call negligible, and
    /// small enough to stay in a core's cache.
    pub const TARGET_BYTES: usize = 256 * 1024;
    pub const MAX_EVENTS: usize = 4096;

    /// Makes a batch of events with no headers, which were read from one stream at the given offsets.
    pub fn from_stream(stream: String, bodies: Packed, offsets: &[u64]) -> Self {
        assert_eq!(bodies.len(), offsets.len());
        let origins = offsets.iter().map(|&offset| Origin { stream: 0, offset }).collect();
        Self { bodies, headers: Vec::new(), origins, streams: Arc::new(vec![stream]), ..Self::default() }
    }

    /// Makes a batch of events with no headers, in which each event's offset is its index.
    pub fn numbered(bodies: Packed) -> Self {
        let offsets = Vec::from_iter(0..bodies.len() as u64);
        Self::from_stream(String::new(), bodies, &offsets)
    }

    /// Makes an empty batch that a source can fill with events of a usual size without reallocating.
    pub fn with_room() -> Self {
        let (bytes, events) = (Self::TARGET_BYTES + Self::TARGET_BYTES / 16, Self::MAX_EVENTS / 4);
        let bodies = Packed::from_parts(Vec::with_capacity(bytes), Vec::with_capacity(events)).unwrap_or_default();
        Self { bodies, origins: Vec::with_capacity(events), ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bodies.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.bodies.is_empty()
    }

    /// Whether a source should end the batch. Every column has an entry for every event, so many distinct header names
    /// also fill a batch.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.bodies.bytes().len() >= Self::TARGET_BYTES || self.len() >= Self::MAX_EVENTS || self.headers.len() >= 64
    }

    /// The batch's approximate size in memory, in bytes.
    #[inline]
    pub fn memory(&self) -> usize {
        let packed = |packed: &Packed| packed.bytes().len() + size_of_val(packed.ends());
        let headers = self.headers.iter().map(|column| packed(column.values()) + size_of_val(column.codes()));
        packed(&self.bodies) + size_of_val(self.origins()) + headers.sum::<usize>()
    }

    #[inline]
    pub fn bodies(&self) -> &Packed {
        &self.bodies
    }

    #[inline]
    pub fn headers(&self) -> &[Column] {
        &self.headers
    }

    pub fn header(&self, name: &str) -> Option<&Column> {
        self.headers.iter().find(|column| column.name() == name)
    }

    #[inline]
    pub fn origins(&self) -> &[Origin] {
        &self.origins
    }

    #[inline]
    pub fn stream(&self, origin: Origin) -> &str {
        &self.streams[origin.stream as usize]
    }

    pub fn lineage(&self) -> Option<&Arc<Lineage>> {
        self.lineage.as_ref()
    }

    pub fn set_lineage(&mut self, lineage: Arc<Lineage>) {
        self.lineage = Some(lineage);
    }

    /// Adds a stream's name, and returns the index for [`Origin::stream`].
    pub fn add_stream(&mut self, name: String) -> u32 {
        Arc::make_mut(&mut self.streams).push(name);
        self.streams.len() as u32 - 1
    }

    /// Adds an event with no headers, and returns its index.
    #[inline]
    pub fn push(&mut self, body: &[u8], origin: Origin) -> usize {
        self.bodies.push(body);
        self.origins.push(origin);
        self.headers.iter_mut().for_each(Column::grow);
        self.len() - 1
    }

    /// Returns the column with this name, and adds the column if the batch lacks it.
    pub fn header_mut(&mut self, name: &str) -> &mut Column {
        let known = self.headers.iter().position(|column| column.name() == name);
        let index = known.unwrap_or_else(|| {
            self.headers.push(Column::absent(name, self.len()));
            self.headers.len() - 1
        });
        &mut self.headers[index]
    }

    /// Adds the column, replacing any column of the same name.
    pub fn set_header(&mut self, column: Column) {
        assert_eq!(column.codes().len(), self.len());
        self.headers.retain(|other| other.name() != column.name());
        self.headers.push(column);
    }

    pub fn set_bodies(&mut self, bodies: Packed) {
        assert_eq!(bodies.len(), self.len());
        self.bodies = bodies;
    }

    /// Copies the batch, with other bodies.
    pub fn with_bodies(&self, bodies: Packed) -> Self {
        assert_eq!(bodies.len(), self.len());
        let (headers, origins) = (self.headers.clone(), self.origins.clone());
        Self {
            bodies,
            headers,
            origins,
            streams: self.streams.clone(),
            lineage: self.lineage.clone(),
            epoch: self.epoch,
        }
    }

    /// Copies the events at the given indices, in that order. An index may repeat.
    pub fn select(&self, events: &[u32]) -> Self {
        self.select_with_bodies(events, self.bodies.select(events))
    }

    /// Like [`Self::select`], but the selected events get new bodies.
    pub fn select_with_bodies(&self, events: &[u32], bodies: Packed) -> Self {
        assert_eq!(bodies.len(), events.len());
        Self {
            bodies,
            headers: self.headers.iter().map(|column| column.select(events)).collect(),
            origins: events.iter().map(|&event| self.origins[event as usize]).collect(),
            streams: self.streams.clone(),
            lineage: self.lineage.clone(),
            epoch: self.epoch,
        }
    }

    pub fn event(&self, index: usize) -> Event {
        let headers = self.headers.iter().filter_map(|column| {
            Some((column.name().to_owned(), String::from_utf8_lossy(column.get(index)?).into_owned()))
        });
        Event { headers: headers.collect(), body: self.bodies.get(index).to_vec() }
    }

    /// Makes the dead letter for an event that the component named `refused_by` cannot take.
    pub fn refuse(&self, index: usize, refused_by: &str, reason: String) -> DeadLetter {
        let Origin { stream, offset } = self.origins[index];
        DeadLetter {
            passed: self.lineage.iter().flat_map(|it| it.passed()).map(|guest| guest.name.clone()).collect(),
            rewritten: Vec::new(),
            refused_by: refused_by.to_owned(),
            reason,
            event: self.event(index),
            stream: self.streams[stream as usize].clone(),
            offset,
            epoch: self.epoch,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch() -> Batch {
        let mut batch = Batch::from_stream("a.log".into(), ["a", "", "ccc"].into_iter().collect(), &[0, 2, 3]);
        batch.header_mut("day").set(0, "mon");
        batch.header_mut("day").set(2, "tue");
        batch
    }

    #[test]
    fn a_selection_keeps_each_body_with_its_headers_and_origin() {
        let (batch, order) = (batch(), [2, 1, 2, 0]);
        let selected = batch.select(&order);
        for (new, &old) in order.iter().enumerate() {
            assert_eq!(selected.event(new), batch.event(old as usize));
        }
        let letter = selected.refuse(0, "k1", "why".into());
        assert_eq!((letter.stream.as_str(), letter.offset), ("a.log", 3));
        assert_eq!(letter.event.headers["day"], "tue");
    }

    #[test]
    fn parts_that_do_not_fit_together_are_refused() {
        assert!(Packed::from_parts(b"abc".to_vec(), vec![2, 1]).is_none());
        assert!(Packed::from_parts(b"abc".to_vec(), vec![4]).is_none());
        let halves_of_a_character = Packed::from_parts("é".into(), vec![1, 2]).unwrap();
        assert!(Column::from_parts("h".into(), halves_of_a_character, vec![1]).is_none());
        assert!(Column::from_parts("h".into(), ["v"].into_iter().collect(), vec![2]).is_none());
    }
}
