//! What a ledger keeps about partitions that are owed a marker, so that it outlasts every writer.
//!
//! It lists only what is still to do, so it does not grow with the table.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::health::{Health, History};
use super::snapshot::{FileState, Snapshot, WriterId};
use super::{Checkpoint, Result, Writer};
use crate::store::Location;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agenda {
    /// By the table's root, and then by the path below it.
    pub tables: BTreeMap<Location, BTreeMap<String, Item>>,
    /// The live writers that follow it, oldest first. The first is the judge.
    pub followers: Vec<Follower>,
    /// The number of the judge's latest call to catch up.
    pub call: u64,
    /// The final names of the files that their writers are to close.
    pub closing: BTreeSet<Location>,
    /// What a command has yet to be told, oldest first.
    pub notices: Vec<Notification>,
    /// Of all writers there have been.
    pub health: Health,
    #[serde(skip_serializing_if = "History::is_empty")]
    history: History,
    /// What that was when a partition last got its first marker.
    #[serde(skip_serializing_if = "Health::is_empty")]
    pub at_last_marker: Health,
    /// All that has gone wrong before the durable channels that the flow fills.
    #[serde(skip_serializing_if = "Health::is_empty")]
    pub passed_on: Health,
    /// How much of what other ledgers have passed on is in `health`, by their ids.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    taken_over: BTreeMap<String, Health>,
}

/// From when on bad events count against a partition. They may all have come before its first file.
#[derive(Clone, Copy)]
pub enum Baseline {
    /// In milliseconds since the epoch.
    Time(i64),
    LastMarker,
    Now,
}

/// A partition with files that no marker has counted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// When the first of them was recorded, in milliseconds since the epoch.
    pub since: i64,
    /// The sequence of the snapshot that first had the last of them.
    pub touched: u64,
    /// The agenda's, at its [`Baseline`].
    pub health: Health,
    /// The last thing that the command is owed or has heard of it. `None` until its folder has been looked for.
    pub told: Option<NotificationKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Follower {
    pub writer: WriterId,
    /// The latest call that it has caught up with. `None` if it has no source that the judge cannot see.
    pub answered: Option<u64>,
    /// Its part of the agenda's, so that a repeated commit adds nothing.
    pub health: Health,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notification {
    pub root: Location,
    pub partition: String,
    pub occasion: NotificationKind,
    /// These are the marker's, or 0.
    pub revision: u64,
    pub events: u64,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NotificationKind {
    Appeared,
    Complete,
    Revised,
}

/// What a checkpoint adds to the agenda.
#[derive(Default)]
pub struct News {
    pub files: Vec<Followed>,
    /// Of the writer's whole life.
    pub health: Health,
    /// Of the ledger's whole life.
    pub passed_on: Health,
    /// The id of the ledger before the flow's channel, and all that it has passed on.
    pub taken_over: Option<(String, Health)>,
    pub now: i64,
}

/// A file of a checkpoint, in a table that the agenda follows.
pub struct Followed {
    /// Its final name.
    pub name: Location,
    pub root: Location,
    pub partition: String,
    pub needs_marker: bool,
    pub baseline: Baseline,
}

impl Agenda {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    pub fn follower(&mut self, writer: &WriterId) -> Option<&mut Follower> {
        self.followers.iter_mut().find(|follower| follower.writer == *writer)
    }

    pub(super) fn rename_table(&mut self, from: &Location, to: &Location) {
        if let Some(items) = self.tables.remove(from) {
            self.tables.entry(to.clone()).or_default().extend(items);
        }
        self.notices.iter_mut().filter(|notice| notice.root == *from).for_each(|notice| notice.root = to.clone());
    }

    pub(super) fn forget_table(&mut self, root: &Location) {
        self.tables.remove(root);
        self.notices.retain(|notice| notice.root != *root);
    }

    pub fn has(&self, root: &Location, partition: &str) -> bool {
        self.tables.get(root).is_some_and(|items| items.contains_key(partition))
    }

    /// `sequence` is that of the snapshot that is being made.
    pub fn touch(&mut self, root: &Location, partition: &str, from: Baseline, now: i64, sequence: u64) -> &mut Item {
        let health = match from {
            Baseline::Time(time) => self.history.at(time).unwrap_or(self.health),
            Baseline::LastMarker => self.at_last_marker,
            Baseline::Now => self.health,
        };
        let new = Item { since: now, touched: sequence, health, told: None };
        let item = self.tables.entry(root.clone()).or_default().entry(partition.to_owned()).or_insert(new);
        item.touched = sequence;
        item
    }

    fn note_health(&mut self, writer: &WriterId, news: &News) {
        self.passed_on.rise_to(news.passed_on);
        let mut rise = self.follower(writer).map(|it| it.health.rise_to(news.health)).unwrap_or_default();
        if let Some((ledger, total)) = &news.taken_over {
            rise = rise.plus(self.taken_over.entry(ledger.clone()).or_default().rise_to(*total));
        }
        if !rise.is_empty() {
            let before = self.health;
            self.health = before.plus(rise);
            self.history.note(news.now, before, self.health);
        }
    }

    /// A revision that is still untold gives way to a later one.
    pub fn owe(&mut self, notice: &Notification) {
        let is_same = |it: &&mut Notification| {
            (&it.root, &it.partition, it.occasion) == (&notice.root, &notice.partition, notice.occasion)
        };
        match self.notices.iter_mut().find(is_same) {
            Some(earlier) => earlier.clone_from(notice),
            None => self.notices.push(notice.clone()),
        }
    }
}

/// A committed file that may not be published yet.
pub struct Unpublished<'a> {
    pub name: &'a Location,
    pub is_open: bool,
    pub agent: Option<&'a str>,
}

impl Snapshot {
    pub fn agenda(&self) -> &Agenda {
        &self.agenda
    }

    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    pub fn unpublished(&self) -> impl Iterator<Item = Unpublished<'_>> {
        self.files.values().map(|file| Unpublished {
            name: &file.published,
            is_open: file.state == FileState::Open,
            agent: self.agent_of(&file.owner),
        })
    }

    pub fn agent_of(&self, writer: &WriterId) -> Option<&str> {
        Some(&self.writers.get(writer)?.agent)
    }

    /// Before the checkpoint's files are added, so that it can tell which are new.
    pub(super) fn note_news(&mut self, writer: &WriterId, checkpoint: &Checkpoint) {
        let Some(news) = &checkpoint.news else { return };
        let new_files = checkpoint.files.iter().filter(|(id, _)| !self.files.contains_key(id));
        let new_names: BTreeSet<_> = new_files.map(|(_, file)| &file.published).collect();
        for Followed { name, root, partition, needs_marker, baseline } in &news.files {
            // A file may have been open since its partition was too far ahead to be listed.
            if new_names.contains(name) || (*needs_marker && !self.agenda.has(root, partition)) {
                self.agenda.touch(root, partition, *baseline, news.now, self.sequence + 1);
            }
        }
        self.agenda.note_health(writer, news);
    }
}

impl Checkpoint {
    pub fn final_names(&self) -> impl Iterator<Item = &Location> {
        self.files.iter().map(|(_, file)| &file.published)
    }
}

impl Writer {
    /// Commits a change, which must bear repeating. It gets the ledger as it is, and the agenda to change.
    pub fn amend_pending_partitions(&self, change: impl Fn(&Snapshot, &mut Agenda)) -> Result<Arc<Snapshot>> {
        self.change(|snapshot| {
            let mut agenda = snapshot.agenda.clone();
            change(snapshot, &mut agenda);
            agenda.tables.retain(|_, items| !items.is_empty());
            if !agenda.closing.is_empty() {
                let open: BTreeSet<_> = snapshot.unpublished().filter(|it| it.is_open).map(|it| it.name).collect();
                agenda.closing.retain(|name| open.contains(name));
            }
            snapshot.agenda = agenda;
        })
    }

    /// The ledger as it is now, with what other writers have committed.
    pub fn look(&self) -> Result<Arc<Snapshot>> {
        Ok(self.current_head()?.snapshot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = include_str!("../../../../../tests/samples/ledger-agenda-v1");

    fn ledger() -> (Snapshot, WriterId) {
        let mut snapshot = Snapshot::sample();
        snapshot.agenda = serde_json::from_str(SAMPLE).unwrap();
        let writer = snapshot.agenda.followers[0].writer.clone();
        (snapshot, writer)
    }

    #[test]
    fn format_1_opens_whole() {
        let (snapshot, _) = ledger();
        assert!(snapshot.agenda.has(&Location::new("hdfs://namenode:8020", "/table"), "dt=2020-07-21"));
        assert_eq!(serde_json::to_string(&snapshot.agenda).unwrap(), SAMPLE.trim_end());
    }

    #[test]
    fn a_repeated_commit_counts_once_and_an_old_file_lists_only_an_unlisted_partition() {
        let (mut snapshot, writer) = ledger();
        let (id, file) = snapshot.files.first_key_value().map(|(id, file)| (id.clone(), file.clone())).unwrap();
        let root = Location::new("hdfs://namenode:8020", "/table");
        let followed = |(partition, needs_marker): (&str, bool)| Followed {
            name: file.published.clone(),
            root: root.clone(),
            partition: partition.to_owned(),
            needs_marker,
            baseline: Baseline::Now,
        };
        let files = [("dt=2020-07-21", true), ("dt=2020-07-30", true), ("dt=unknown", false)].map(followed).into();
        let mut checkpoint = Checkpoint::default();
        let health = Health { events: 150, rejected: 1, fallen_back: 2, undated: 0 };
        let taken_over = Some(("before".to_owned(), Health { fallen_back: 20, ..Health::default() }));
        checkpoint.news = Some(News { files, health, taken_over, ..News::default() });
        checkpoint.files.push((id, file));
        (0..2).for_each(|_| snapshot.note_news(&writer, &checkpoint));

        assert_eq!(snapshot.agenda.health, Health { events: 1050, rejected: 4, fallen_back: 29, undated: 0 });
        let listed: Vec<_> = snapshot.agenda.tables[&root].iter().map(|(name, item)| (&**name, item.touched)).collect();
        assert_eq!(listed, [("dt=2020-07-21", 6), ("dt=2020-07-30", 8)]);
    }

    #[test]
    fn a_new_partition_answers_for_what_came_since_its_baseline() {
        const HOUR: i64 = 3_600_000;
        let ((snapshot, writer), root) = (ledger(), Location::new("", "/table"));
        let mut agenda = snapshot.agenda;
        agenda.at_last_marker = agenda.health;
        for (hour, fallen_back) in [(23, 30), (25, 230)] {
            let health = Health { fallen_back, ..Health::default() };
            agenda.note_health(&writer, &News { health, now: hour * HOUR, ..News::default() });
        }
        let mut agenda: Agenda = serde_json::from_str(&serde_json::to_string(&agenda).unwrap()).unwrap();
        let bad = [("a", Baseline::Time(24 * HOUR)), ("b", Baseline::LastMarker), ("c", Baseline::Now)].map(|it| {
            let before = agenda.touch(&root, it.0, it.1, 26 * HOUR, 9).health;
            agenda.health.since(before).fallen_back
        });
        assert_eq!(bad, [200, 230, 0]);
    }
}
