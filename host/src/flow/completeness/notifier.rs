//! Runs `hdfs.notify.command` for each of its notifications in the ledger.
//!
//! A notification leaves the ledger only after the command has succeeded, so the command runs at least once.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use weir_core::failpoint::crash_point;
use weir_storage::ledger::{Notification, PartitionTracker};
use weir_storage::table::partition::{Command, Partitioning};

use super::Completeness;
use super::tables::tracked_tables;
use crate::flow::context::TICK;
use crate::topology::FlowPlan;

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Notifier<'a> {
    pub plan: &'a FlowPlan,
    pub state: &'a Completeness,
    pub tracker: &'a PartitionTracker,
}

impl Notifier<'_> {
    /// Sends notifications whenever this writer is the leader, until the attempt is over.
    pub fn run(&self, is_over: &AtomicBool) {
        let (fault, is_over) = (&self.state.notifier_fault, || is_over.load(Ordering::Relaxed));
        // A partition for which the command has failed waits until the other partitions have had a turn.
        let (mut failed, mut pause, mut retry_at) = (HashSet::new(), SHORTEST_PAUSE, Instant::now());
        while !is_over() {
            let snapshot = self.tracker.snapshot();
            let queued = if self.tracker.is_leader(&snapshot) { &snapshot.pending().notifications[..] } else { &[] };
            let key = |notification: &Notification| notification.root.join(&notification.partition);
            let mut queued = queued.iter().filter(|it| command_for(self.plan, it).is_some()).peekable();
            if queued.peek().is_none() {
                fault.clear();
            }
            match queued.find(|it| !failed.contains(&key(it))).filter(|_| Instant::now() >= retry_at) {
                Some(notification) => match self.send(notification, &is_over) {
                    Ok(()) => pause = SHORTEST_PAUSE,
                    Err(_) if is_over() => {}
                    Err(error) => {
                        fault.raise(format!("{error:#}. Events flow on, and it will be run again"));
                        failed.insert(key(notification));
                        (retry_at, pause) = (Instant::now() + pause, (pause * 2).min(LONGEST_PAUSE));
                    }
                },
                None if Instant::now() >= retry_at && !failed.is_empty() => failed.clear(),
                None => thread::sleep(TICK),
            }
        }
    }

    /// Sends each queued notification once, and returns the first failure. A failure skips the rest of its partition.
    pub fn send_all(&self, is_cut_short: &dyn Fn() -> bool) -> Result<()> {
        let (mut failed, mut outcome) = (HashSet::new(), Ok(()));
        for notification in &self.tracker.snapshot().pending().notifications {
            let key = (&notification.root, &notification.partition);
            if !failed.contains(&key)
                && let Err(error) = self.send(notification, is_cut_short)
            {
                failed.insert(key);
                outcome = outcome.and(Err(error));
            }
        }
        outcome
    }

    fn send(&self, notification: &Notification, is_cut_short: &dyn Fn() -> bool) -> Result<()> {
        let Some((table, command)) = command_for(self.plan, notification) else { return Ok(()) };
        let context = || format!("{}: hdfs.notify.command fails for {:?}", table.sink, notification.partition);
        command.run(table, notification, is_cut_short).with_context(context)?;
        crash_point("after-notify");
        self.tracker.amend(|_, pending| pending.notifications.retain(|queued| queued != notification))?;
        Ok(())
    }
}

/// The notification's table and that table's command, if the notification is for a command that the plan still has.
fn command_for<'a>(plan: &'a FlowPlan, notification: &Notification) -> Option<(&'a Partitioning, &'a Command)> {
    let mut tables =
        tracked_tables(plan).filter(|table| table.root == notification.root && notification.listener.is_command());
    tables.find_map(|table| Some((table, table.command.as_ref()?)))
}
