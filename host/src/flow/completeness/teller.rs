//! Runs the command for each notice on the agenda. One leaves it only after the command has ended well.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use weir_core::failpoint::crash_point;
use weir_storage::ledger::{Notification, PartitionTracker};
use weir_storage::table::partition::{Command, Partitioning};

use crate::flow::{Flow, TICK};

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub fn tell(flow: &Flow, tracker: &PartitionTracker, is_over: &AtomicBool) {
    let (fault, is_over) = (&flow.completion.telling_fault, || is_over.load(Ordering::Relaxed));
    // The partitions for which it has failed wait until the others have had a turn.
    let (mut failed, mut pause, mut retry_at) = (HashSet::new(), SHORTEST_PAUSE, Instant::now());
    while !is_over() {
        let snapshot = tracker.snapshot();
        let notifications = if tracker.is_leader(&snapshot) { &snapshot.pending().notifications[..] } else { &[] };
        let key = |notice: &Notification| notice.root.join(&notice.partition);
        let mut notifications = notifications.iter().filter(|notice| table_of(flow, notice).is_some()).peekable();
        if notifications.peek().is_none() {
            fault.clear();
        }
        match notifications.find(|notice| !failed.contains(&key(notice))).filter(|_| Instant::now() >= retry_at) {
            Some(notice) => match tell_of(flow, tracker, notice, &is_over) {
                Ok(()) => pause = SHORTEST_PAUSE,
                Err(_) if is_over() => {}
                Err(error) => {
                    fault.raise(format!("{error:#}. Events flow on, and it will be run again"));
                    failed.insert(key(notice));
                    (retry_at, pause) = (Instant::now() + pause, (pause * 2).min(LONGEST_PAUSE));
                }
            },
            None if Instant::now() >= retry_at && !failed.is_empty() => failed.clear(),
            None => thread::sleep(TICK),
        }
    }
}

/// Tries each partition once, and returns the first failure.
pub fn tell_all(flow: &Flow, tracker: &PartitionTracker) -> Result<()> {
    let (mut failed, mut outcome) = (HashSet::new(), Ok(()));
    for notice in &tracker.snapshot().pending().notifications {
        if !failed.contains(&(&notice.root, &notice.partition))
            && let Err(error) = tell_of(flow, tracker, notice, &|| flow.is_stopping())
        {
            failed.insert((&notice.root, &notice.partition));
            outcome = outcome.and(Err(error));
        }
    }
    outcome
}

pub fn table_of<'a>(flow: &'a Flow, notice: &Notification) -> Option<(&'a Partitioning, &'a Command)> {
    let mut tables = flow.followed_tables().filter(|table| table.root == notice.root);
    tables.find_map(|table| Some((table, table.command.as_ref()?)))
}

fn tell_of(flow: &Flow, tracker: &PartitionTracker, notice: &Notification, is_over: &dyn Fn() -> bool) -> Result<()> {
    let Some((table, command)) = table_of(flow, notice) else { return Ok(()) };
    let context = || format!("{}: hdfs.notify.command fails for {:?}", table.sink, notice.partition);
    command.run(table, notice, is_over).with_context(context)?;
    crash_point("after-notify");
    tracker.amend(|_, pending| pending.notifications.retain(|owed| owed != notice))?;
    Ok(())
}
