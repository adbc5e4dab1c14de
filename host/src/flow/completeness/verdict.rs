//! What the judge writes down: that a partition has appeared, that it is complete, or why its marker is held back.

use std::collections::HashMap;
use std::mem;
use std::time::{Duration, Instant};

use anyhow::Result;
use weir_core::failpoint::crash_point;
use weir_storage::ledger::{
    EventQuality, Notification, NotificationKind, PartitionTracker, PendingPartition, Snapshot,
};
use weir_storage::manifest::ManifestContents;
use weir_storage::store::Location;
use weir_storage::table::partition::{Folder, Marker, Marking, Partitioning};

use super::{near_deadline, now};
use crate::flow::Flow;

/// Fewer bad events than this say nothing of a share.
const FEWEST_BAD: u64 = 10;
/// A partition with no marker may have been dropped since, so after this its next file is an appearance again.
const APPEARANCE_LASTS: Duration = Duration::from_secs(3600);

/// An item of the agenda, with what the flow knows of its table.
pub struct Entry<'a> {
    pub table: &'a Partitioning,
    pub partition: &'a str,
    pub item: &'a PendingPartition,
}

impl<'a> Entry<'a> {
    pub fn all(flow: &'a Flow, snapshot: &'a Snapshot) -> impl Iterator<Item = Self> {
        snapshot.pending().tables.iter().flat_map(move |(root, items)| {
            items.iter().filter_map(move |(partition, item)| {
                let tables = flow.followed_tables().filter(|table| table.root == *root);
                Some(Self { table: tables.min_by_key(|table| table.deadline(partition).is_none())?, partition, item })
            })
        })
    }

    pub fn folder(&self) -> Location {
        self.table.root.join(self.partition)
    }
}

pub struct Clerk<'a> {
    flow: &'a Flow,
    tracker: &'a PartitionTracker,
    /// What has been read of each table's book, so that a marker costs only the new pages.
    books: HashMap<Location, ManifestContents>,
    /// When each of the partitions that do not stay on the agenda was announced.
    appearances: HashMap<Location, Instant>,
    /// The markers of those that have stayed on it for a file which may be counted already.
    revisions: HashMap<Location, Marker>,
    marked: Vec<Marked>,
}

/// A partition whose marker counts its files up to this `sequence` of the ledger.
struct Marked {
    root: Location,
    partition: String,
    sequence: u64,
    news: Option<Marker>,
    notice: Option<Notification>,
}

impl<'a> Clerk<'a> {
    pub fn new(flow: &'a Flow, tracker: &'a PartitionTracker) -> Self {
        let (books, appearances, revisions, marked) = Default::default();
        Self { flow, tracker, books, appearances, revisions, marked }
    }

    pub fn announce(&mut self, snapshot: &Snapshot) -> Result<()> {
        self.appearances.retain(|_, announced| announced.elapsed() < APPEARANCE_LASTS);
        let (stores, mut found) = (&self.flow.stores, Vec::new());
        for entry in
            Entry::all(self.flow, snapshot).filter(|it| it.table.command.is_some() && it.item.notified.is_none())
        {
            let folder = entry.folder();
            let exists = stores.of(&folder).exists(&folder)?;
            if exists || snapshot.unpublished_in(&folder).next().is_none() {
                let is_marked = matches!(Folder::new(stores, entry.table, entry.partition).marker(), Ok(Some(_)));
                let is_news = exists && !is_marked && !self.appearances.contains_key(&folder);
                let notice = is_news.then(|| entry.table.notice(entry.partition, NotificationKind::Appeared, None));
                found.push((
                    entry,
                    if is_marked { NotificationKind::Complete } else { NotificationKind::Appeared },
                    notice,
                ));
            }
        }
        if found.is_empty() {
            return Ok(());
        }
        self.tracker.amend(|_, pending| {
            for (Entry { table, partition, .. }, notified, notice) in &found {
                notice.iter().for_each(|notice| pending.queue_notification(notice));
                let items = pending.tables.entry(table.root.clone()).or_default();
                match near_deadline(table, partition) {
                    Some(_) => items.get_mut(*partition).into_iter().for_each(|item| item.notified = Some(*notified)),
                    None => drop(items.remove(*partition)),
                }
            }
        })?;
        let announced =
            found.iter().filter(|(it, _, notice)| notice.is_some() && near_deadline(it.table, it.partition).is_none());
        self.appearances.extend(announced.map(|(entry, ..)| (entry.folder(), Instant::now())));
        Ok(())
    }

    /// For a partition whose files up to this `sequence` of the ledger are published. Returns why it is held back.
    pub fn mark(&mut self, entry: &Entry, quality: EventQuality, sequence: u64) -> Result<Option<String>> {
        let Entry { table, partition, item } = *entry;
        if table.command.is_some() && item.notified.is_none() {
            return Ok(Some("its appearance is yet to be recorded".to_owned()));
        }
        let folder = Folder::new(&self.flow.stores, table, partition);
        if let Some(reason) = objection(table, quality.since(item.quality))
            && !folder.is_marked()?
        {
            if folder.hold()?.is_none() {
                tracing::warn!("{}: the marker of {partition:?} is held back: {reason}", table.sink);
            }
            folder.hold_back(&reason)?;
            return Ok(Some(reason));
        }
        let marker = match folder.mark(self.books.entry(table.root.clone()).or_default())? {
            Marking::Done(marker) => marker,
            Marking::Waits(reason) => return Ok(Some(reason)),
        };
        let news = marker.filter(|marker| is_first(item) || self.revisions.get(&entry.folder()) != Some(marker));
        if let Some(Marker { revision, counts, .. }) = &news {
            let (sink, events, files) = (&table.sink, counts.events, counts.files);
            tracing::info!("{sink}: {partition:?} is complete: revision {revision}, events: {events}, files: {files}");
        }
        let notice = news.as_ref().filter(|_| table.command.is_some()).map(|marker| self.notice(entry, marker));
        self.marked.push(Marked { root: table.root.clone(), partition: partition.to_owned(), sequence, news, notice });
        Ok(None)
    }

    /// Takes what has been marked off the agenda. What is left there after an error is only marked again.
    pub fn commit(&mut self) -> Result<()> {
        let marked = mem::take(&mut self.marked);
        if marked.is_empty() {
            return Ok(());
        }
        crash_point("marker-before-agenda");
        let ledger = self.tracker.amend(|_, pending| {
            for Marked { root, partition, sequence, news, notice } in &marked {
                if news.as_ref().is_some_and(|marker| marker.revision == 1) {
                    pending.at_last_marker = pending.quality;
                }
                notice.iter().for_each(|notice| pending.queue_notification(notice));
                let (quality, items) = (pending.quality, pending.tables.entry(root.clone()).or_default());
                match items.get_mut(partition).filter(|item| item.touched > *sequence) {
                    Some(item) => {
                        *item = PendingPartition {
                            since: now(),
                            quality,
                            notified: Some(NotificationKind::Complete),
                            ..*item
                        }
                    }
                    None => drop(items.remove(partition)),
                }
            }
        })?;
        for Marked { root, partition, news, .. } in marked {
            match ledger.pending().has(&root, &partition) {
                true => self.revisions.extend(news.map(|marker| (root.join(&partition), marker))),
                false => drop(self.revisions.remove(&root.join(&partition))),
            }
        }
        Ok(())
    }

    fn notice(&self, entry: &Entry, marker: &Marker) -> Notification {
        let occasion = if is_first(entry.item) { NotificationKind::Complete } else { NotificationKind::Revised };
        entry.table.notice(entry.partition, occasion, Some(marker))
    }
}

/// Whether the command has yet to hear that the partition is complete.
fn is_first(item: &PendingPartition) -> bool {
    item.notified == Some(NotificationKind::Appeared)
}

fn objection(
    table: &Partitioning,
    EventQuality { events, rejected, fallen_back, undated }: EventQuality,
) -> Option<String> {
    // Both count an event that `event-time` sends to a partition such as `dt=unknown`.
    let fallen_back = fallen_back.max(undated);
    let (bad, limit) = (rejected.saturating_add(fallen_back), table.completeness?.max_bad_share);
    let share = |count: u64| (100.0 * count as f64 / events.max(1) as f64).min(100.0);
    (bad >= FEWEST_BAD && share(bad) > limit).then(|| {
        format!(
            "while it was being filled, {:.1}% of the events were rejected and {:.1}% fell back, which is over {limit}% \
             (help: repair them, then raise hdfs.complete.maxBadShare or put an empty _SUCCESS in the partition)",
            share(rejected),
            share(fallen_back)
        )
    })
}
