//! What one side of a trial would do with one event.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_core::event::{Batch, Event};

use super::bad_times::BadTimes;
use super::destinations::Destinations;
use crate::chain::pool::Passed;

#[derive(Clone, Default)]
pub struct EventResult {
    /// How a changed interceptor failed on the event.
    pub failure: Option<String>,
    /// What the changed interceptors made of the event.
    pub outputs: Vec<Event>,
    /// Why the event, or one of its outputs, would go to the dead letters.
    pub rejection: Option<String>,
    /// The last interceptor that the event reached. If the event was dropped, this interceptor dropped it.
    pub last_seen_by: Option<Arc<str>>,
    /// See [`BadTimes::count`].
    pub bad_times: usize,
    /// The table partitions that the event would reach, after the later interceptors.
    pub partitions: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    Failed,
    Rejected,
    Dropped,
    Delivered,
}

impl EventResult {
    pub fn end(&self) -> Disposition {
        match self {
            Self { failure: Some(_), .. } => Disposition::Failed,
            Self { rejection: Some(_), .. } => Disposition::Rejected,
            Self { partitions, .. } if partitions.is_empty() => Disposition::Dropped,
            _ => Disposition::Delivered,
        }
    }

    pub fn describe(&self) -> String {
        match self.failure.as_ref().or(self.rejection.as_ref()) {
            Some(reason) => reason.clone(),
            None if self.partitions.is_empty() => match &self.last_seen_by {
                Some(interceptor) => format!("dropped by {interceptor}"),
                None => "dropped, since no channel takes it".to_owned(),
            },
            None => Vec::from_iter(self.partitions.iter().map(String::as_str)).join(", "),
        }
    }
}

/// For each event of `batch`, the index in the slice of the input that it came from.
pub fn numbers(batch: &Batch) -> impl Iterator<Item = usize> {
    batch.origins().iter().map(|origin| origin.offset as usize)
}

pub fn note_arrivals(results: &mut [EventResult], passed: &Passed, interceptor: &str) {
    let interceptor: Arc<str> = interceptor.into();
    passed.batches.iter().flat_map(numbers).for_each(|number| results[number].last_seen_by = Some(interceptor.clone()));
}

pub fn note_outputs(results: &mut [EventResult], passed: &Passed) {
    for batch in &passed.batches {
        numbers(batch).enumerate().for_each(|(index, number)| results[number].outputs.push(batch.event(index)));
    }
}

pub fn note_ends(results: &mut [EventResult], passed: Passed, destinations: Destinations, bad_times: &BadTimes) {
    for letter in passed.dead_letters {
        results[letter.offset as usize].rejection =
            Some(format!("rejected by {}: {}", letter.refused_by, letter.reason));
    }
    for batch in &passed.batches {
        for (index, (number, destination)) in numbers(batch).zip(destinations(batch)).enumerate() {
            let event_result = &mut results[number];
            event_result.last_seen_by = None;
            match destination {
                Ok(partitions) => {
                    event_result.bad_times += bad_times.count(batch.event(index).headers.values(), &partitions);
                    event_result.partitions.extend(partitions);
                }
                Err(reason) => event_result.rejection = Some(format!("rejected by {reason}")),
            }
        }
    }
}
