//! Polls the cluster from a background thread, even while the flow is down.
//!
//! The monitor finds new topics and partitions, measures the group's lag, notices another program that commits for the
//! group, and warns before retention removes unread records.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::Sender;
use parking_lot::Mutex;
use weir_core::fault::{Fault, Throttle};
use weir_core::metrics::Lag;

use super::cluster::Cluster;
use super::commit_metadata::Commit;
use super::config::Kafka;
use super::end_offsets::EndOffsets;
use super::initial_offsets::InitialOffsets;
use super::partition::{Offsets, Partition, topics_of};

const POLL_EVERY: Duration = Duration::from_secs(5);
/// How long a start waits for a partition to get a leader, before it goes on with the others.
const ELECTION_WAIT: Duration = Duration::from_secs(5);
/// How long a drain waits for the transactions that are open at its start.
const TRANSACTION_WAIT: Duration = Duration::from_secs(5);
const RETENTION_IS_READ_EVERY: Duration = Duration::from_secs(600);
const CLOSE_TO_RETENTION: f64 = 0.8;

/// The number of partitions and the id of each topic.
pub type TopicSummaries = BTreeMap<String, (usize, Option<String>)>;

/// What the monitor has learned, for the source to read.
#[derive(Default)]
pub struct Observations {
    /// Set by the first successful poll.
    pub initial_offsets: Option<Arc<InitialOffsets>>,
    /// Whether the input of a drain is complete, so that the drain's end offsets can be fixed.
    is_sealed: bool,
    /// From the first poll after sealing: how far each partition could be read, and where it ended. The two differ
    /// while a transaction is open.
    pub at_seal: Option<(Offsets, EndOffsets)>,
    pub ends: Offsets,
    /// The lag of the whole group, by its committed offsets.
    pub lag: Lag,
    /// Set when another program has committed for the group. An agent with a shared ledger stops with this message.
    pub foreign_commit: Option<String>,
    /// Why `at_seal` lacks a listed topic or a partition, if it does.
    pub missing_at_seal: Option<String>,
    pub summaries: Arc<TopicSummaries>,
    /// False until the flow has reached its ledger. Until then the flow itself reports an unreachable cluster.
    pub reports_faults: bool,
}

pub struct Monitor {
    pub observed: Arc<Mutex<Observations>>,
    pub fault: Arc<Fault>,
    /// Asks for a poll at once. The thread stops when this sender is dropped.
    waker: Sender<()>,
}

struct Poller {
    plan: Arc<Kafka>,
    cluster: Arc<Cluster>,
    observed: Arc<Mutex<Observations>>,
    /// What had been committed for each partition when the monitor first saw the partition.
    first_commits: BTreeMap<Partition, Option<Commit>>,
    retention: Option<(BTreeMap<String, i64>, Instant)>,
    retention_warning: Throttle,
    /// When the cluster first answered.
    reached: Option<Instant>,
}

impl Monitor {
    pub fn start(plan: Arc<Kafka>, cluster: Arc<Cluster>, is_sealed: bool) -> Result<Self> {
        let (waker, woken) = crossbeam_channel::bounded(1);
        let observed = Arc::new(Mutex::new(Observations { is_sealed, ..Observations::default() }));
        let monitor = Self { observed, fault: Arc::new(Fault::new(&plan.name)), waker };
        let (observed, fault) = (monitor.observed.clone(), monitor.fault.clone());
        let mut poller = Poller {
            plan,
            cluster,
            observed,
            first_commits: BTreeMap::new(),
            retention: None,
            retention_warning: Throttle::default(),
            reached: None,
        };
        thread::Builder::new().name("audit".to_owned()).spawn(move || {
            // One failure is no fault, because leaders and coordinators take a moment to be elected.
            let mut failures = 0;
            loop {
                match poller.poll() {
                    Ok(()) => {
                        failures = 0;
                        fault.clear();
                    }
                    Err(error) if failures > 0 && poller.observed.lock().reports_faults => {
                        fault.raise(format!("{error:#}"));
                    }
                    Err(_) => failures += 1,
                }
                let is_waiting = poller.plan.is_channel && poller.observed.lock().summaries.is_empty();
                let pause = if failures > 0 || is_waiting { POLL_EVERY / 5 } else { POLL_EVERY };
                if woken.recv_timeout(pause).is_err_and(|error| error.is_disconnected()) {
                    break;
                }
            }
        })?;
        Ok(monitor)
    }

    pub fn seal(&self) {
        self.observed.lock().is_sealed = true;
        self.waker.try_send(()).ok();
    }
}

impl Poller {
    fn poll(&mut self) -> Result<()> {
        let observed = self.observed.lock();
        let (is_first, has_just_sealed) =
            (observed.initial_offsets.is_none(), observed.is_sealed && observed.at_seal.is_none());
        drop(observed);
        let layout = self.cluster.partitions()?;
        let is_early = self.reached.get_or_insert_with(Instant::now).elapsed() < ELECTION_WAIT;
        if is_early && !layout.leaderless.is_empty() {
            return layout.require_all().map(drop);
        }
        let topics = topics_of(&layout.partitions);
        let (topic_ids, ends) = (self.cluster.topic_ids(&topics)?, self.cluster.latest(&layout.readable())?);
        let commits = self.cluster.commits(&layout.partitions)?;
        let foreign_commit =
            layout.partitions.iter().find_map(|partition| self.foreign_commit(partition, commits.get(partition)));
        let find_initial_offsets =
            || InitialOffsets::find(&self.plan, &self.cluster, &layout, &commits, &topic_ids).map(Arc::new);
        let initial_offsets = is_first.then(find_initial_offsets).transpose()?;
        let readable = has_just_sealed.then(|| self.wait_for_transactions(&ends)).transpose()?;
        if is_first && topics.is_empty() && layout.problem.is_none() {
            tracing::warn!("{}: {}", self.plan.name, self.plan.no_topic_matches());
        }
        let summary = |all: &[Partition]| (all[0].topic.clone(), (all.len(), topic_ids.get(&all[0].topic).cloned()));
        let summaries = layout.partitions.chunk_by(|one, next| one.topic == next.topic).map(summary).collect();
        let mut observed = self.observed.lock();
        if let Some(readable) = readable {
            observed.at_seal = Some((readable, EndOffsets { offsets: ends.clone(), topic_ids }));
            observed.missing_at_seal.clone_from(&layout.problem);
        }
        (observed.initial_offsets, observed.summaries) =
            (observed.initial_offsets.take().or(initial_offsets), Arc::new(summaries));
        observed.ends.clone_from(&ends);
        observed.foreign_commit = observed.foreign_commit.take().or(foreign_commit);
        drop(observed);

        let behind = commits
            .into_iter()
            .filter(|(partition, commit)| ends.get(partition).is_some_and(|&end| commit.offset < end));
        self.watch_retention(&behind.map(|(partition, commit)| (partition, commit.offset)).collect(), &ends)?;
        layout.require_all().map(drop)
    }

    /// Waits briefly for open transactions to end, and returns how far each partition can be read, up to `ends`.
    fn wait_for_transactions(&self, ends: &Offsets) -> Result<Offsets> {
        let (reader, started) = (Cluster::as_reader(&self.plan), Instant::now());
        loop {
            let mut readable = reader.latest(&Vec::from_iter(ends.keys().cloned()))?;
            readable.iter_mut().for_each(|(partition, end)| *end = ends[partition].min(*end));
            if readable == *ends || started.elapsed() >= TRANSACTION_WAIT {
                return Ok(readable);
            }
            thread::sleep(TRANSACTION_WAIT / 25);
        }
    }

    /// Returns a message if another program has committed for the partition since the monitor first saw the partition.
    fn foreign_commit(&mut self, partition: &Partition, commit: Option<&Commit>) -> Option<String> {
        let first = self.first_commits.entry(partition.clone()).or_insert_with(|| commit.cloned());
        commit.filter(|commit| commit.is_foreign() && first.as_ref() != Some(commit)).map(|commit| {
            format!(
                "{}: {} has committed offset {} of {partition} for the group {:?}, so events may be \
                 delivered twice\n  help: a group moves from Flume all at once. Stop its other consumers and start this \
                 agent again, or give this source a kafka.consumer.group.id of its own",
                self.plan.name, commit.author(), commit.offset, self.plan.group
            )
        })
    }

    /// Updates the group's lag, and warns if retention is close. `behind` has the group's offset in each partition that
    /// has a backlog.
    fn watch_retention(&mut self, behind: &Offsets, ends: &Offsets) -> Result<()> {
        let partitions: Vec<_> = behind.keys().cloned().collect();
        let starts = self.cluster.earliest(&partitions)?;
        let backlog = |partition: &Partition| ends[partition] - behind[partition];
        // A log that Kafka has begun to trim, by whatever rule, is about as long as retention allows.
        let trimmed = starts.into_iter().filter(|(_, start)| *start > 0);
        let mut shares =
            Vec::from_iter(trimmed.map(|(it, start)| (backlog(&it) as f64 / (ends[&it] - start).max(1) as f64, it)));
        for (topic, millis) in self.retention(ends).into_iter().filter(|_| !behind.is_empty()) {
            shares.extend(self.share_by_age(behind, &topic, millis)?);
        }
        let worst = shares.into_iter().max_by(|one, other| one.0.total_cmp(&other.0));
        self.observed.lock().lag = Lag {
            amount: partitions.iter().map(|partition| backlog(partition).unsigned_abs()).sum(),
            retention_used: Some(worst.as_ref().map_or(0.0, |(share, _)| share.min(1.0))),
            ..Lag::default()
        };
        if let Some((_, partition)) =
            worst.filter(|(share, _)| *share >= CLOSE_TO_RETENTION && self.retention_warning.is_due())
        {
            tracing::warn!(
                "{}: {partition} has a backlog of {} records, and Kafka's retention is close to removing the oldest \
                 (help: clear what holds the flow up, add agents, or lengthen the topic's retention)",
                self.plan.name,
                backlog(&partition)
            );
        }
        Ok(())
    }

    /// Returns the age of the topic's oldest undelivered record, in whole tenths of the retention, and the record's
    /// partition.
    fn share_by_age(&self, behind: &Offsets, topic: &str, millis: i64) -> Result<Option<(f64, Partition)>> {
        let mut older = Vec::from_iter(behind.keys().filter(|partition| partition.topic == topic).cloned());
        let (now, mut found) = (chrono::Utc::now().timestamp_millis(), None);
        for tenths in 1..=10 {
            let younger = self.cluster.at_time(&older, now - millis / 10 * tenths)?;
            older.retain(|partition| younger.get(partition).is_some_and(|&first| behind[partition] < first));
            let Some(partition) = older.first() else { break };
            found = Some((tenths as f64 / 10.0, partition.clone()));
        }
        Ok(found)
    }

    fn retention(&mut self, ends: &Offsets) -> BTreeMap<String, i64> {
        self.retention.take_if(|(_, read)| read.elapsed() > RETENTION_IS_READ_EVERY);
        let topics = topics_of(ends.keys());
        if topics.is_empty() {
            return BTreeMap::new();
        }
        // A failure is ignored, because reading a topic's settings needs a permission that a consumer may lack.
        self.retention
            .get_or_insert_with(|| (self.cluster.retention(&topics).unwrap_or_default(), Instant::now()))
            .0
            .clone()
    }
}
