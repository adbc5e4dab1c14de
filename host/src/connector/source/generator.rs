//! The `seq` and stress sources, which generate events.
//!
//! An event follows from its number, so these sources need no log to repeat events after a rewind. The count is not
//! stored, and each start of the source counts from 0.

use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::config::{Invalid, Section};
use weir_core::event::{Batch, Origin};
use weir_storage::ledger::{Partitions, Update, Urgency};

use super::{Description, Purpose, Reading, Source, SourcePlan, Start};
use crate::connector::component::Context;

const BATCHES_BY_SIZE: &str = "Batches are filled by size.";

pub fn configure_seq(keys: &mut Section, _: &Context) -> Option<Box<dyn SourcePlan>> {
    let total = keys.optional::<i64>("totalEvents", "no limit", "How many numbers it counts, from 0.");
    keys.ignore(&["batchSize"], BATCHES_BY_SIZE);
    let total = total.filter(|&total| total < i64::MAX).map(|total| total.max(0).unsigned_abs());
    Some(Box::new(Generator { name: keys.name().to_owned(), body: Body::Number, total, per_second: None }))
}

pub fn configure_stress(keys: &mut Section, _: &Context) -> Option<Box<dyn SourcePlan>> {
    let size: i64 = keys.or("size", "500", "The bytes in each body. All are 0x7F.");
    let limits = ["maxTotalEvents", "maxSuccessfulEvents"]
        .map(|key| keys.or::<i64>(key, "-1", "How many events it makes. Below 0 is no limit."));
    let rate: i64 = keys.or("maxEventsPerSecond", "0", "Its pace. 0 is as fast as the flow takes them.");
    keys.ignore(&["batchSize"], BATCHES_BY_SIZE);
    if !(0..=512 << 20).contains(&size) {
        keys.error("size", Invalid::new(format!("no body can have {size} bytes"), "write from 0 to 536870912"));
        return None;
    }
    Some(Box::new(Generator {
        name: keys.name().to_owned(),
        body: Body::Filler(size as usize),
        total: limits.into_iter().filter_map(|limit| u64::try_from(limit).ok()).min(),
        per_second: (rate > 0).then_some(rate as f64),
    }))
}

#[derive(Clone)]
struct Generator {
    name: String,
    body: Body,
    total: Option<u64>,
    per_second: Option<f64>,
}

#[derive(Clone, Copy)]
enum Body {
    Number,
    /// A body of this many bytes.
    Filler(usize),
}

impl Generator {
    /// Makes up to `most` events, from the number `first` on. Makes fewer if the batch fills or the total is reached.
    fn batch(&self, first: u64, most: u64) -> Batch {
        let mut batch = Batch::from_stream(self.name.clone(), Default::default(), &[]);
        let (mut digits, mut filler) = (itoa::Buffer::new(), None);
        for offset in first..first.saturating_add(most).min(self.total.unwrap_or(u64::MAX)) {
            let body = match self.body {
                Body::Number => digits.format(offset).as_bytes(),
                Body::Filler(size) => filler.get_or_insert_with(|| vec![0x7f; size]),
            };
            batch.push(body, Origin { stream: 0, offset });
            if batch.is_full() {
                break;
            }
        }
        batch
    }
}

impl SourcePlan for Generator {
    fn describe(&self) -> Description {
        let (r#type, what, max_event_bytes) = match self.body {
            Body::Number => ("seq", "numbers".to_owned(), 20),
            Body::Filler(size) => ("stress", format!("events of {size} bytes"), size),
        };
        let reads = vec![self.total.map_or_else(|| format!("endless {what}"), |total| format!("{total} {what}"))];
        Description { name: self.name.clone(), r#type, reads, headers: Some(Vec::new()), max_event_bytes }
    }

    fn replays(&self) -> bool {
        false
    }

    fn has_end(&self) -> bool {
        self.total.is_some()
    }

    fn open(&self, purpose: Purpose) -> Result<Box<dyn Source>> {
        let rate_limit = RateLimit { allowance: 1.0, as_of: Instant::now() };
        Ok(Box::new(GeneratorSource { plan: self.clone(), purpose, rate_limit, next: 0, at_barrier: 0, committed: 0 }))
    }

    fn connect(&self) -> Result<String> {
        Ok("it needs nothing".to_owned())
    }

    fn sample(&self, most: usize) -> Result<Vec<Reading>> {
        let batches = (0..most as u64).map(|number| self.batch(number, 1)).take_while(|batch| !batch.is_empty());
        Ok(batches.map(|batch| Reading::Events(batch, Vec::new())).collect())
    }
}

struct GeneratorSource {
    plan: Generator,
    purpose: Purpose,
    rate_limit: RateLimit,
    next: u64,
    /// The value of `next` at the latest checkpoint barrier.
    at_barrier: u64,
    committed: u64,
}

/// A token bucket that says how many events may be made now. At most a second's worth is saved up.
struct RateLimit {
    allowance: f64,
    as_of: Instant,
}

impl RateLimit {
    fn allowed(&mut self, per_second: f64) -> u64 {
        let now = Instant::now();
        self.allowance = (self.allowance + (now - self.as_of).as_secs_f64() * per_second).min(per_second);
        self.as_of = now;
        self.allowance as u64
    }
}

impl Source for GeneratorSource {
    fn rewind(&mut self, _: &Start) -> Result<()> {
        (self.next, self.at_barrier) = (self.committed, self.committed);
        Ok(())
    }

    fn read(&mut self) -> Result<Reading> {
        if Some(self.next) == self.plan.total {
            let follows = self.purpose == Purpose::Follow;
            return Ok(if follows { Reading::Idle(Duration::from_secs(60)) } else { Reading::End { failure: None } });
        }
        let batch =
            self.plan.batch(self.next, self.plan.per_second.map_or(u64::MAX, |rate| self.rate_limit.allowed(rate)));
        self.next += batch.len() as u64;
        self.rate_limit.allowance -= batch.len() as f64;
        Ok(if batch.is_empty() { Reading::Idle(Duration::from_millis(10)) } else { Reading::Events(batch, Vec::new()) })
    }

    fn fault(&self) -> Option<(String, Duration)> {
        None
    }

    fn urgency(&self) -> Urgency {
        Urgency::Never
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        self.at_barrier = self.next;
        Vec::new()
    }

    fn committed(&mut self, _: &Partitions) -> Result<()> {
        self.committed = self.at_barrier;
        Ok(())
    }

    /// Always true, because no event exists before it is read.
    fn has_read_to_noted_end(&self) -> bool {
        true
    }

    fn backlog(&self) -> u64 {
        self.plan.total.map_or(0, |total| total - self.next)
    }

    fn counters(&self) -> Vec<(String, u64)> {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewind_counts_on_from_the_last_checkpoint() {
        let plan = Generator { name: "r1".into(), body: Body::Number, total: None, per_second: None };
        let (mut source, recorded) = (plan.open(Purpose::Follow).unwrap(), Partitions::default());
        source.read().unwrap();
        source.progress();
        source.read().unwrap();
        source.committed(&recorded).unwrap();
        source.progress();
        source.rewind(&Start { recorded: &recorded, ledger_ref: None }).unwrap();
        let Reading::Events(batch, _) = source.read().unwrap() else { panic!("no events") };
        assert_eq!(batch.bodies().get(0), Batch::MAX_EVENTS.to_string().as_bytes());
    }

    #[test]
    fn a_pause_saves_up_only_a_second_of_events() {
        let mut rate_limit = RateLimit { allowance: 0.0, as_of: Instant::now() - Duration::from_secs(5) };
        assert_eq!(rate_limit.allowed(100.0), 100);
    }
}
