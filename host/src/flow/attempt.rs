//! One run of a flow's threads under one writer, and the checkpoints that it takes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, Scope};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail};
use crossbeam_channel::RecvTimeoutError;
use parking_lot::Mutex;
use weir_core::failpoint::crash_point;
use weir_core::sequencer::Cancelled;
use weir_storage::dead_letters;
use weir_storage::ledger::{Checkpoint, PartitionTracker, Update, Writer};
use weir_storage::manifest::CommittedCounts;
use weir_storage::publish::FilePublisher;

use super::bookkeeper::count_sink;
use super::completeness::{self, Gauge, Sounder};
use super::intake::Intake;
use super::outlet::{Link, Message, Outlet, Prepared};
use super::publisher::Publisher;
use super::queue::Queue;
use super::roster::Seat;
use super::schedule::Schedule;
use super::tally::Tallies;
use super::{Flow, Mode, TICK, Tally};

/// With more closed files than this waiting to be published, reading waits too.
const MAX_FILES_WAITING: usize = 4096;

/// An attempt that has committed its last checkpoint.
pub struct Ending {
    files: Arc<FilePublisher>,
    /// Why a source did not read all that it should have.
    failure: Option<String>,
}

impl Ending {
    pub fn conclude(self, flow: &Flow) -> Result<()> {
        let writer = self.files.writer();
        // The last agent to leave cannot count on another to notice the dead.
        if writer.peers_have_files() && flow.is_alone_in_its_group() {
            writer.fence_peers()?;
        }
        Publisher::new(flow, &self.files).finish()?;
        if self.failure.is_none() {
            completeness::finish(flow, &PartitionTracker::new(writer));
        }
        if let Err(error) = self.files.retire() {
            tracing::warn!(
                "{}: every file is published, and the clean-up is left to the next start: {error}",
                flow.plan.name
            );
        }
        self.failure.map_or(Ok(()), |failure| bail!(failure))
    }
}

pub struct Attempt<'a> {
    pub flow: &'a Flow,
    pub writer: &'a Writer,
    pub intakes: Vec<Intake<'a>>,
    pub links: &'a [Link],
    pub schedule: &'a Schedule,
    publisher: Publisher<'a>,
    tracker: PartitionTracker,
    /// What the sinks have done since the attempt began.
    written: Mutex<CommittedCounts>,
    gauge: Mutex<Gauge>,
    is_over: &'a AtomicBool,
    failure: Mutex<Option<anyhow::Error>>,
}

pub fn run(flow: &Flow, writer: &Arc<Writer>) -> Result<Ending> {
    let (plan, is_over) = (&flow.plan, &AtomicBool::new(false));
    let outlets = (0..plan.sinks.len()).map(|sink| Outlet::new(flow, sink, writer, is_over));
    let (outlets, links): (Vec<_>, Vec<_>) = outlets.unzip();
    let channels: Vec<_> = (0..plan.channels.len()).map(|channel| Queue::new(flow, channel, &links)).collect();
    let schedule = Schedule::new(plan.checkpoint_interval, plan.peer_timeout().map(|timeout| timeout / 5));
    let files = Arc::new(FilePublisher::new(writer.clone(), flow.audit.outbox.clone()));
    plan.sinks.iter().for_each(|sink| files.note_consumed(sink.plan.consumed_files(&writer.snapshot())));
    let attempt = Attempt {
        flow,
        writer,
        intakes: (0..plan.sources.len()).map(|source| Intake::new(flow, source, &channels, &schedule)).collect(),
        links: &links,
        schedule: &schedule,
        publisher: Publisher::new(flow, &files),
        tracker: PartitionTracker::new(writer),
        written: Mutex::default(),
        gauge: Mutex::new(Gauge::new(flow, writer)),
        is_over,
        failure: Mutex::default(),
    };
    thread::scope(|scope| {
        attempt.start_threads(scope, outlets);
        attempt.contain(|| attempt.coordinate());
        attempt.end();
    });
    flow.meters.empty_queues(plan);
    flow.instruments.note_end_of_attempt();
    flow.instruments.total.rewinds.add(attempt.failure.lock().is_some().into());
    let failure = attempt.intakes.iter().find_map(|intake| intake.ending().flatten());
    attempt.failure.lock().take().map_or_else(|| Ok(Ending { files: files.clone(), failure }), Err)
}

impl<'a> Attempt<'a> {
    fn start_threads<'scope>(&'scope self, scope: &'scope Scope<'scope, '_>, outlets: Vec<Outlet<'scope>>) {
        let spawn = |name: &str, work: Box<dyn FnOnce() -> Result<()> + Send + 'scope>| {
            let thread = thread::Builder::new().name(name.replace('\0', ""));
            self.contain(|| {
                thread.spawn_scoped(scope, || self.contain(work)).map(drop).context("cannot start a thread")
            });
        };
        for mut outlet in outlets {
            spawn(outlet.name(), Box::new(move || outlet.run(self.schedule)));
        }
        for sink in (0..self.links.len()).filter(|&sink| self.flow.may_leave_out(sink)) {
            let recall = move || {
                self.flow.recall(sink, self.writer, self.schedule, self.is_over);
                Ok(())
            };
            spawn("prober", Box::new(recall));
        }
        for (intake, planned) in self.intakes.iter().zip(&self.flow.plan.sources).filter(|_| self.flow.reads_sources) {
            (0..planned.chain.lanes()).for_each(|_| spawn(&planned.name, Box::new(|| intake.run_lane())));
        }
        if self.flow.follows_agenda() {
            let (flow, tracker, is_over) = (self.flow, &self.tracker, self.is_over);
            let follow = move || {
                completeness::follow(flow, tracker, self.links, is_over);
                Ok(())
            };
            let tell = move || {
                completeness::tell(flow, tracker, is_over);
                Ok(())
            };
            spawn("judge", Box::new(follow));
            spawn("teller", Box::new(tell));
        }
        for (name, job) in [
            ("mover", Publisher::run_mover as fn(_, _)),
            ("adopter", Publisher::run_adopter),
            ("bookkeeper", Publisher::run_bookkeeper),
        ] {
            spawn(
                name,
                Box::new(move || {
                    job(&self.publisher, self.is_over);
                    Ok(())
                }),
            );
        }
    }

    /// An error or a panic anywhere ends the attempt. The first that is a cause, not an echo, is kept.
    fn contain(&self, work: impl FnOnce() -> Result<()>) {
        let outcome =
            catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(anyhow!("a thread panicked, which is a bug")));
        if let Err(error) = outcome {
            let mut failure = self.failure.lock();
            if failure.as_ref().is_none_or(|first| first.is::<Cancelled>()) {
                *failure = Some(error);
            }
            drop(failure);
            self.end();
        }
    }

    fn end(&self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.intakes.iter().for_each(Intake::cancel);
        self.publisher.wake();
    }

    fn coordinate(&self) -> Result<()> {
        let (flow, started, mut sounder) = (self.flow, Instant::now(), Sounder::new(self.flow));
        if flow.fault.ongoing().is_none() {
            tracing::info!("{}: running", flow.plan.name);
        }
        while !self.is_over.load(Ordering::Relaxed) {
            self.take_replay_order()?;
            let is_due = self.schedule.wait(TICK);
            let ended = self.intakes.iter().filter(|intake| intake.ending().is_some()).count();
            // Outside a drain, a source ends only when it has failed.
            let is_ending =
                flow.is_stopping() || ended == self.intakes.len() || (ended > 0 && matches!(flow.mode, Mode::Follow));
            // Counted, so that all wind down at once.
            let is_winding_down = |intake: &&Intake| !intake.wind_down() && intake.ending().is_none();
            let is_last = is_ending && self.intakes.iter().filter(is_winding_down).count() == 0;
            let sounded = sounder.step();
            let is_due = is_due || is_last || sounded.is_some();
            let tally = if is_due { self.checkpoint(is_last, Vec::new())? } else { Tally::default() };
            sounded.into_iter().for_each(|moment| sounder.confirm(moment));
            // A fault is over when events get through again, or when there are none to try it with.
            let is_idle = started.elapsed() > flow.plan.checkpoint_interval && self.intakes.iter().all(Intake::is_idle);
            if tally.read > 0 || is_last || is_idle {
                flow.fault.clear();
            }
            if is_idle {
                flow.instruments.note_idleness();
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// Records the sources' positions, and the lengths of the files that hold exactly the events before them.
    /// `replayed` marks the dead letters whose events have entered the flow since the last one.
    pub(super) fn checkpoint(&self, is_last: bool, replayed: Vec<(String, Update)>) -> Result<Tally> {
        let (mut checkpoint, mut tallies) = (Checkpoint::default(), Tallies::default());
        let (instruments, began, mut of_parts) = (&self.flow.instruments, Instant::now(), Vec::new());
        checkpoint.add_progress(dead_letters::LEDGER_KEY, replayed);
        let mut inputs = Vec::new();
        for (intake, planned) in self.intakes.iter().zip(&self.flow.plan.sources) {
            let (key, (progress, reads, unsynced)) = (self.flow.plan.ledger_key(planned), intake.draw_line(is_last));
            inputs.push((&planned.name, unsynced));
            checkpoint.add_progress(&key, progress);
            checkpoint.add_reads(&key, reads);
        }
        let (mut turnover, mut dropped) = (CommittedCounts::default(), Vec::new());
        for (intake, planned) in self.intakes.iter().zip(&self.flow.plan.sources) {
            let tally = intake.wait_for_line()?;
            intake.check_start(is_last)?;
            tallies.add(tally, planned.is_relay);
            of_parts.push(tally);
            let (counts, ranges) = intake.accounts();
            turnover.counts += counts;
            dropped.extend(ranges);
        }
        self.wait_for_publisher()?;
        // A sink that gathers would outgrow its memory while no checkpoint can be taken, so its sources wait.
        let (started, must_pause) = (Instant::now(), self.schedule.is_put_off());
        for link in self.links {
            link.queue.send(Message::Checkpoint { is_last }).map_err(|_| Cancelled)?;
        }
        self.intakes.iter().filter(|_| !must_pause).for_each(Intake::resume);
        let mut deliverers = Vec::new();
        for ((link, planned), seat) in self.links.iter().zip(&self.flow.plan.sinks).zip(&self.flow.seats) {
            let prepared = self.wait_for_answer(link, must_pause)?;
            checkpoint.files.extend(prepared.files);
            tallies.add(prepared.tally, planned.is_relay);
            of_parts.push(prepared.tally);
            count_sink(&mut self.written.lock(), planned, prepared.tally);
            deliverers.extend((prepared.tally.written > 0).then_some(seat));
        }
        if self.flow.has_tables() {
            turnover.add(&self.written.lock());
            turnover.flow.clone_from(&self.flow.plan.name);
            (checkpoint.counts, checkpoint.dropped) = (Some(turnover), dropped);
        }
        checkpoint.pending = self.gauge.lock().news(self.flow, &checkpoint, tallies.own);
        let synced = Instant::now();
        instruments.committing.during(|| inputs.into_iter().for_each(|(source, files)| files.sync(source)));
        crash_point("checkpoint-after-sync");
        let snapshot = instruments.committing.during(|| self.writer.commit(&checkpoint))?;
        instruments.note_checkpoint(began, &of_parts);
        instruments.committing.during(|| self.flow.tell_of_commit(&snapshot))?;
        let (files, sync, commit) =
            (checkpoint.files.len(), (synced - started).as_millis(), synced.elapsed().as_millis());
        tracing::debug!(
            "{}: checkpoint: {} events, {files} files, sync {sync} ms, commit {commit} ms",
            self.flow.plan.name,
            tallies.own.read
        );
        *self.flow.tallies.lock() += tallies;
        deliverers.into_iter().filter(|seat| seat.is_working()).for_each(Seat::note_delivery);
        self.flow.seats.iter().for_each(Seat::return_if_ready);
        self.publisher.wake();
        self.schedule.restart(synced - started);
        self.intakes.iter().filter(|_| must_pause).for_each(Intake::resume);
        self.intakes.iter().for_each(|intake| self.schedule.ask(intake.urgency()));
        Ok(tallies.own)
    }

    /// A backfill's files can take so long that the other agents would take this one for dead.
    fn wait_for_answer(&self, link: &Link, is_backfill: bool) -> Result<Prepared> {
        let Some(heartbeat) = self.schedule.heartbeat().filter(|_| is_backfill) else {
            return Ok(link.answers.recv().map_err(|_| Cancelled)?);
        };
        loop {
            match link.answers.recv_timeout(heartbeat) {
                Err(RecvTimeoutError::Timeout) => self.writer.heartbeat()?,
                answer => return Ok(answer.map_err(|_| Cancelled)?),
            }
        }
    }

    fn wait_for_publisher(&self) -> Result<()> {
        while self.writer.files_waiting() > MAX_FILES_WAITING && !self.flow.is_stopping() {
            if self.is_over.load(Ordering::Relaxed) {
                bail!(Cancelled);
            }
            self.flow.give_up_on(&self.flow.publishing_fault)?;
            thread::sleep(TICK);
        }
        Ok(())
    }
}
