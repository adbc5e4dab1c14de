//! The [`Source`] that a flow reads a producer's log through. It also starts and stops the producer and the writing
//! thread.
//!
//! A stop closes the producer first, and then delivers what the log holds. Any undelivered events stay in the log.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use weir_storage::channel_log::Appender;
use weir_storage::ledger::{Partitions, Update, Urgency};
use weir_storage::manifest::Reads;

use super::queue::Queue;
use super::{Inbox, Push, parcel};
use crate::connector::source::file_channel::ChannelReader;
use crate::connector::source::{Purpose, Reading, Source, Start};

/// How long a producer has to end, once it has been told to close.
const GRACE: Duration = Duration::from_secs(5);
/// How long a stop goes on delivering. The rest waits in the log for the next start.
const DELIVER_FOR: Duration = Duration::from_secs(10);

pub struct Reader {
    plan: Push,
    purpose: Purpose,
    queue: Arc<Queue>,
    taker: ChannelReader,
    run: Option<Run>,
    /// The last read reached the end of the log, after the log was closed.
    is_read: bool,
    /// A full channel keeps the flow from reading, so a stop does not wait to deliver the log.
    is_held_back: bool,
}

/// One start of the producer.
struct Run {
    is_closing: Arc<AtomicBool>,
    closed_at: Option<Instant>,
    /// `None` once the log is closed.
    writer: Option<JoinHandle<()>>,
}

impl Run {
    fn has_ended(&self) -> bool {
        Arc::strong_count(&self.is_closing) == 1 || self.closed_at.is_some_and(|at| at.elapsed() >= GRACE)
    }
}

impl Reader {
    pub fn open(plan: &Push, purpose: Purpose) -> Result<Self> {
        let taker = ChannelReader::open(&plan.log)?;
        let queue = Arc::new(Queue::new(&plan.log, plan.capacity, taker.position_at_barrier())?);
        let plan = plan.clone();
        let mut reader = Self { plan, purpose, queue, taker, run: None, is_read: false, is_held_back: false };
        // Starting now lets a port in use fail the start or the reload. A replay opens its sources, but starts none of
        // them.
        if purpose == Purpose::Follow {
            reader.start()?;
        }
        Ok(reader)
    }

    fn start(&mut self) -> Result<()> {
        let Push { producer, log, .. } = &self.plan;
        let (appender, queue) = (Appender::open(log).with_context(|| log.name.clone())?, self.queue.clone());
        self.queue.open();
        let writer = thread::Builder::new().name("log".to_owned()).spawn(move || queue.write(appender))?;
        let is_closing = Arc::new(AtomicBool::new(false));
        let inbox = Inbox { queue: self.queue.clone(), is_closing: is_closing.clone() };
        (self.run, self.is_read) = (Some(Run { is_closing, closed_at: None, writer: Some(writer) }), false);
        // A drain of a source that has no end delivers only what its log holds.
        if self.purpose == Purpose::Follow || (self.purpose == Purpose::Drain && producer.has_end()) {
            // After an error, a producer with several ports may still be listening on some of them.
            producer.start(inbox).with_context(|| log.name.clone()).inspect_err(|_| self.close_and_wait())?;
        }
        Ok(())
    }

    /// Tells the producer to close. Returns whether it has ended, and all its events are written.
    fn close(&mut self) -> bool {
        let Some(run) = &mut self.run else { return true };
        run.closed_at.get_or_insert_with(Instant::now);
        run.is_closing.store(true, Ordering::Relaxed);
        self.queue.wake_producers();
        if run.has_ended() {
            self.queue.end();
            run.writer.take().map(JoinHandle::join);
        }
        run.writer.is_none()
    }

    fn close_and_wait(&mut self) {
        while !self.close() {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Source for Reader {
    fn rewind(&mut self, start: &Start) -> Result<()> {
        self.taker.rewind(start)?;
        self.queue.note_taken(self.taker.position_at_barrier());
        self.is_read = false;
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        if self.run.as_ref().is_some_and(|run| run.closed_at.is_some()) {
            self.close_and_wait();
            self.start()?;
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Reading> {
        if self.run.is_none() {
            self.start()?;
        }
        self.is_held_back = false;
        // The end is checked before the read, so that the producer's last events are not missed.
        let is_drained =
            self.purpose != Purpose::Follow && self.run.as_ref().is_some_and(Run::has_ended) && self.close();
        let is_closed = self.run.as_ref().is_some_and(|run| run.writer.is_none());
        let name = &self.plan.log.name;
        match self.taker.read()? {
            Reading::Events(batch, _) => {
                let (events, letters) = parcel::unpack(batch, name);
                Ok(Reading::Events(events, letters))
            }
            _ if is_drained => Ok(Reading::End { failure: self.fault().map(|(fault, _)| format!("{name}: {fault}")) }),
            idle => {
                self.is_read = is_closed;
                Ok(idle)
            }
        }
    }

    fn waker(&self) -> Option<Receiver<()>> {
        self.taker.waker()
    }

    fn wind_down(&mut self) -> bool {
        let is_late = |run: &Run| run.closed_at.is_some_and(|at| at.elapsed() >= DELIVER_FOR);
        self.close() && (self.is_read || self.is_held_back || self.run.as_ref().is_none_or(is_late))
    }

    fn hold_back(&mut self) {
        self.is_held_back = true;
    }

    fn watch(&mut self) {
        self.taker.watch();
    }

    fn fault(&self) -> Option<(String, Duration)> {
        self.queue.fault.ongoing().or_else(|| self.plan.producer.fault())
    }

    /// Only a checkpoint makes room in the log, so a log that is half full asks for a checkpoint at once.
    fn urgency(&self) -> Urgency {
        let uncommitted = self.queue.bytes_between(self.taker.position_at_barrier(), self.taker.position());
        if uncommitted > self.queue.capacity / 2 { Urgency::Now } else { self.taker.urgency() }
    }

    fn progress(&mut self) -> Vec<(String, Update)> {
        self.taker.progress()
    }

    fn take_reads(&mut self) -> Reads {
        self.taker.take_reads()
    }

    fn committed(&mut self, recorded: &Partitions) -> Result<()> {
        self.taker.committed(recorded)?;
        self.queue.note_taken(self.taker.position_at_barrier());
        Ok(())
    }

    fn note_end(&mut self) -> Result<()> {
        self.taker.note_end()
    }

    fn has_read_to_noted_end(&self) -> bool {
        self.taker.has_read_to_noted_end()
    }

    fn backlog(&self) -> u64 {
        self.taker.backlog()
    }

    fn counters(&self) -> Vec<(String, u64)> {
        let (name, own) = (&self.plan.log.name, self.queue.counters.lock());
        own.iter().map(|(what, count)| (format!("{name}.{what}"), *count)).chain(self.taker.counters()).collect()
    }
}

impl Drop for Reader {
    /// Waits for the producer to end, because the next source may need its port.
    fn drop(&mut self) {
        self.close_and_wait();
    }
}
