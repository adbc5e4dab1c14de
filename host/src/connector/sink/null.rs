//! The `null` sink, which discards events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::config::{Positive, Section};
use weir_core::event::{Batch, DeadLetter};
use weir_storage::ledger::Writer;

use super::{Description, RetryPolicy, Sink, SinkPlan};
use crate::connector::component::Context;

pub fn configure(keys: &mut Section, _: &Context) -> Option<Box<dyn SinkPlan>> {
    let Positive(log_every) =
        keys.or("logEveryNEvents", "10000", "Logs its count after this many more events, at most once a second.");
    keys.ignore(&["batchSize"], "Events are discarded as they come.");
    Some(Box::new(Null { name: keys.name().to_owned(), log_every }))
}

struct Null {
    name: String,
    log_every: u64,
}

impl SinkPlan for Null {
    fn describe(&self) -> Description {
        Description { name: self.name.clone(), r#type: "null", writes: "nowhere".to_owned(), files: None }
    }

    fn start<'a>(&'a self, _: &Arc<Writer>, _: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a> {
        Box::new(Discarding { plan: self, discarded: 0, logged: 0, quiet_until: Instant::now() })
    }
}

struct Discarding<'a> {
    plan: &'a Null,
    discarded: u64,
    logged: u64,
    quiet_until: Instant,
}

impl Sink for Discarding<'_> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        self.discarded += batch.len() as u64;
        if self.discarded - self.logged >= self.plan.log_every && Instant::now() >= self.quiet_until {
            tracing::info!("{}: discarded {} events", self.plan.name, self.discarded);
            (self.logged, self.quiet_until) = (self.discarded, Instant::now() + Duration::from_secs(1));
        }
        Ok(Vec::new())
    }
}
