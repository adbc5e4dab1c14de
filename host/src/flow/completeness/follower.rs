//! What every writer that follows the agenda does: it answers calls, closes files, and judges when it is its turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_storage::ledger::{EventQuality, Participant, PartitionTracker, Snapshot};

use super::judge::Judge;
use super::requested::take_requests;
use super::{baseline, near_deadline, now, round, teller};
use crate::flow::outlet::{Link, Message};
use crate::flow::retry::retry_pause;
use crate::flow::{Flow, Mode, TICK};

const STEP_EVERY: Duration = Duration::from_millis(200);
/// How often a judge that waits for other agents reads the ledger.
const LOOK_WHEN_BUSY: Duration = Duration::from_secs(1);
const LOOK_AT_LEAST: Duration = Duration::from_secs(10);
/// How often the judge looks for the requests of rewrites.
const REQUESTS_EVERY: Duration = Duration::from_secs(5);

/// Before the writer's first file.
pub fn enlist(flow: &Flow, tracker: &PartitionTracker) -> Result<()> {
    if !flow.follows_agenda() {
        return Ok(());
    }
    tracker.amend(|ledger, pending| {
        if pending.participant(tracker.writer_id()).is_none() {
            let answered = flow.has_own_sources().then_some(0);
            pending.participants.push(Participant {
                writer: tracker.writer_id().clone(),
                answered,
                quality: EventQuality::default(),
            });
        }
        if pending.participants.len() == 1 {
            pending.tables.retain(|root, _| flow.followed_tables().any(|table| table.root == *root));
            pending.notifications.retain(|notice| teller::table_of(flow, notice).is_some());
        }
        // They may be from before the keys were set.
        for (table, partition) in ledger.unpublished().filter_map(|file| flow.partition_of(file.name)) {
            if !pending.has(&table.root, partition) && near_deadline(table, partition).is_some() {
                pending.touch(&table.root, partition, baseline(table, partition), now(), ledger.sequence() + 1);
            }
        }
    })?;
    Ok(())
}

pub fn follow(flow: &Flow, tracker: &PartitionTracker, links: &[Link], is_over: &AtomicBool) {
    let (seen, judge) = (tracker.snapshot(), Judge::new(flow, tracker));
    let (looked, requests_at) = (Instant::now(), Instant::now());
    let mut following = Following { flow, tracker, links, judge, seen, looked, requests_at, call: None };
    let (fault, mut step_at) = (&flow.completion.judging_fault, Instant::now());
    while !is_over.load(Ordering::Relaxed) {
        if Instant::now() >= step_at {
            match following.step() {
                Ok(()) => fault.clear(),
                Err(error) => fault.raise(format!("{error:#}. Events flow on, and the marker will be tried again")),
            }
            step_at = Instant::now() + fault.ongoing().map_or(STEP_EVERY, |(_, lasted)| retry_pause(lasted));
        }
        thread::sleep(TICK);
    }
}

struct Following<'a> {
    flow: &'a Flow,
    tracker: &'a PartitionTracker,
    links: &'a [Link],
    judge: Judge<'a>,
    seen: Arc<Snapshot>,
    looked: Instant,
    requests_at: Instant,
    /// The call that is being answered, and when it was heard.
    call: Option<(u64, Instant)>,
}

impl Following<'_> {
    fn step(&mut self) -> Result<()> {
        self.look()?;
        self.close_files();
        if !self.tracker.is_leader(&self.seen) {
            return self.answer();
        }
        let announced = self.judge.announce(&self.seen).and(self.take_requests());
        if matches!(self.flow.mode, Mode::Follow) {
            self.look()?;
            self.judge.step(&self.seen)?;
        }
        announced
    }

    fn take_requests(&mut self) -> Result<()> {
        if Instant::now() >= self.requests_at {
            take_requests(self.flow, self.tracker)?;
            self.requests_at = Instant::now() + REQUESTS_EVERY;
        }
        Ok(())
    }

    fn look(&mut self) -> Result<()> {
        let longest = if self.judge.is_busy() { LOOK_WHEN_BUSY } else { LOOK_AT_LEAST };
        if self.flow.plan.shares_ledger() && self.looked.elapsed() >= self.flow.plan.checkpoint_interval.min(longest) {
            (self.seen, self.looked) = (self.tracker.read_latest()?, Instant::now());
        }
        self.seen = std::cmp::max_by_key(self.seen.clone(), self.tracker.snapshot(), |it| it.sequence());
        Ok(())
    }

    /// Said again at each step until the ledger has them closed.
    fn close_files(&self) {
        let closing = &self.seen.pending().closing;
        if self.seen.unpublished().any(|file| file.is_open && closing.contains(file.name)) {
            let names = Arc::new(closing.clone());
            self.links.iter().for_each(|link| _ = link.queue.send_timeout(Message::Close(names.clone()), STEP_EVERY));
        }
    }

    fn answer(&mut self) -> Result<()> {
        let (pending, id) = (self.seen.pending(), self.tracker.writer_id());
        if !pending
            .participants
            .iter()
            .any(|it| it.writer == *id && it.answered.is_some_and(|it| it < pending.catch_up_request))
        {
            return Ok(());
        }
        let (call, heard) = *self.call.get_or_insert_with(|| (pending.catch_up_request, Instant::now()));
        if self.flow.completion.own.reaches(heard).is_ok() {
            self.tracker
                .amend(|_, pending| pending.participant(id).into_iter().for_each(|it| it.answered = Some(call)))?;
            self.call = None;
        }
        Ok(())
    }
}

/// After the last file of a flow that has ended well is published. What fails stays on the agenda for the next run.
pub fn finish(flow: &Flow, tracker: &PartitionTracker) {
    if matches!(flow.mode, Mode::Follow) || flow.is_stopping() || !flow.reads_sources {
        return;
    }
    let completion = &flow.completion;
    completion.downstream.iter().for_each(|channel| channel.reach(completion.opened));
    if flow.follows_agenda()
        && let Err(error) = finish_drain(flow, tracker)
    {
        tracing::warn!("{}: {error:#}. The next run tries again", flow.plan.name);
    }
}

fn finish_drain(flow: &Flow, tracker: &PartitionTracker) -> Result<()> {
    let (completion, mut judge, snapshot) = (&flow.completion, Judge::new(flow, tracker), tracker.read_latest()?);
    if !tracker.is_leader(&snapshot) {
        return Ok(());
    }
    judge.announce(&snapshot)?;
    let requested = take_requests(flow, tracker);
    let snapshot = tracker.read_latest()?;
    let goals = flow.sources.iter().enumerate().filter_map(|(index, it)| Some((index, it.lock().drain_goal()?)));
    let is_all_read = round::shortfall(flow, &goals.collect::<Vec<_>>(), &snapshot).is_none()
        && snapshot.pending().participants.iter().skip(1).all(|other| other.answered.is_none());
    let reached = completion.upstream.as_ref().map_or(Some(completion.opened), |channel| channel.reached());
    if let Some(reached) = reached.filter(|_| is_all_read) {
        judge.conclude_all(&snapshot, now() - reached.min(completion.opened).elapsed().as_millis() as i64)?;
    }
    teller::tell_all(flow, tracker).and(requested)
}
