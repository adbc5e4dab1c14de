//! The source's position in the ledger: a record for each file that has been begun, and not yet disposed of.
//!
//! A record leaves the ledger only after its file's disposal is on disk, so no file is read twice.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use serde::{Deserialize, Serialize};
use weir_core::fault::{Fault, Throttle};
use weir_core::ids::random_name;
use weir_core::os::machine;
use weir_storage::ledger::{Partitions, Update};
use weir_storage::manifest::{Reads, Stream, Unit};

use super::disposal::{Changes, DisposalResult};
use super::identity::Identity;
use super::open_file::{Completion, Cursor, OpenFile};
use super::plan::{Deserializer, Spooldir};
use super::tracker::{self, Tracked};
use crate::connector::source::Unsynced;

/// All of a source's files are one partition of the ledger, because no other agent can take over some of them.
const PARTITION: &str = "spool";

/// What the ledger keeps about a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub identity: Identity,
    pub cursor: Cursor,
    /// How reading ended. `None` while the file has more to read.
    pub outcome: Option<Completion>,
    /// Tells this file from earlier and later files of the same name. A record of format 1 gets its key when it is
    /// loaded.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    key: String,
}

impl Record {
    fn stream(&self, path: &Path) -> Stream {
        let identity = Some(format!("{} {}", machine::hostname(), serde_json::json!(self.identity)));
        Stream { key: self.key.clone(), name: path.display().to_string(), identity, unit: Unit::Byte }
    }
}

#[derive(Serialize, Deserialize)]
struct Saved {
    files: Vec<(SavedPath, Record)>,
    /// The checksum of the last Flume tracker whose position was taken over.
    tracker: Option<u32>,
}

/// A path as JSON: a string if the path is UTF-8, and otherwise an array of bytes.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum SavedPath {
    Text(String),
    Bytes(Vec<u8>),
}

pub struct Progress {
    plan: Arc<Spooldir>,
    pub files: BTreeMap<PathBuf, Record>,
    /// A file that has been read to its end is in `finished` until a checkpoint begins, in `committing` during the
    /// checkpoint, and in `committed` until its disposal.
    finished: Vec<PathBuf>,
    committing: Vec<PathBuf>,
    committed: Vec<PathBuf>,
    /// Files that are disposed of, and that the ledger may still list. A file that comes back after its disposal is
    /// new.
    disposed: Vec<(PathBuf, Record)>,
    /// How many of the `disposed` files the checkpoint under way removes from the ledger.
    disposed_in_checkpoint: usize,
    taken_tracker: Option<u32>,
    /// During a checkpoint, what Flume's tracker is to say afterwards: the file that is being read, if any, and its
    /// cursor.
    under_way: Option<Option<(PathBuf, Cursor)>>,
    tracker_warning: Throttle,
    /// Raised while a delivered file cannot be disposed of.
    pub stuck: Fault,
    pub damaged_files: u64,
    pub reads: Reads,
    pub unsynced: Unsynced,
}

impl Progress {
    pub fn new(plan: Arc<Spooldir>) -> Self {
        let (files, finished, committing, committed, disposed, tracker_warning) = Default::default();
        Self {
            stuck: Fault::new(&plan.name),
            plan,
            files,
            finished,
            committing,
            committed,
            disposed,
            disposed_in_checkpoint: 0,
            taken_tracker: None,
            under_way: None,
            tracker_warning,
            damaged_files: 0,
            reads: Reads::default(),
            unsynced: Unsynced::default(),
        }
    }

    pub fn rewind(&mut self, recorded: &Partitions) -> anyhow::Result<()> {
        let saved = recorded.get(PARTITION).map(|partition| Saved::deserialize(&*partition.position)).transpose();
        let saved = saved.with_context(|| format!("{}: the ledger's positions are damaged", self.plan.name))?;
        let is_first = saved.is_none();
        self.taken_tracker = saved.as_ref().and_then(|saved| saved.tracker);
        let files = saved.into_iter().flat_map(|saved| saved.files).map(|(path, record)| match path {
            SavedPath::Text(text) => (text.into(), record),
            SavedPath::Bytes(bytes) => (OsString::from_vec(bytes).into(), record),
        });
        self.files = files.collect();
        for (path, record) in &self.disposed {
            if self.files.get(path) == Some(record) {
                self.files.remove(path);
            }
        }
        self.files.values_mut().filter(|record| record.key.is_empty()).for_each(|record| record.key = random_name());
        self.reads = Reads::default();
        self.finished =
            self.files.iter().filter(|(_, it)| it.outcome.is_some()).map(|(path, _)| path.clone()).collect();
        (self.committing, self.committed, self.disposed_in_checkpoint, self.under_way) = Default::default();
        match tracker::read(&self.plan) {
            Ok(Some(found)) if is_first || (found.checksum.is_some() && found.checksum != self.taken_tracker) => {
                self.take_over(found)?;
            }
            Ok(_) => {}
            Err(cause) => tracing::warn!(
                "{}: cannot use {:?}, so a file that Flume has begun is read from its start: {cause}",
                self.plan.name,
                tracker::path(&self.plan)
            ),
        }
        Ok(())
    }

    /// Goes on from the position in Flume's tracker, if the tracker names a file that is still there.
    fn take_over(&mut self, Tracked { path, mut cursor, checksum }: Tracked) -> anyhow::Result<()> {
        self.taken_tracker = checksum;
        if !path.starts_with(&self.plan.folder) || !path.is_file() || self.finished.contains(&path) {
            return Ok(());
        }
        let file = OpenFile::open(&path).with_context(|| format!("cannot read {path:?}"))?;
        // Only Weir's own tracker counts decompressed bytes.
        cursor.is_in_compressed =
            file.is_compressed() && checksum.is_none() && matches!(self.plan.deserializer, Deserializer::Lines(_));
        let identity = file.identity;
        if cursor.offset > 0 && (cursor.offset <= identity.size() || cursor.is_in_compressed) {
            tracing::info!(
                "{}: going on from byte {} of {path:?}, as Flume's tracker says",
                self.plan.name,
                cursor.offset
            );
            let known = self.files.get(&path).filter(|record| record.identity == identity);
            let key = known.map_or_else(random_name, |record| record.key.clone());
            self.files.insert(path, Record { identity, cursor, outcome: None, key });
        }
        Ok(())
    }

    /// Records that the file has been read from the offset `start` up to the cursor.
    pub fn note(&mut self, file: &OpenFile, start: u64, cursor: Cursor, outcome: Option<Completion>) {
        let key = self.files.get(&file.path).map_or_else(random_name, |record| record.key.clone());
        let record = Record { identity: file.identity.clone(), cursor, outcome, key };
        self.reads.read(&record.stream(&file.path), start..cursor.offset);
        self.unsynced.add(&file.path, file.identity.inode());
        self.finished.extend(outcome.map(|_| file.path.clone()));
        self.files.insert(file.path.clone(), record);
    }

    /// Forgets a file that has been removed or replaced, and returns how many of its bytes were unread.
    pub fn give_up(&mut self, path: &Path) -> u64 {
        let Some(record) = self.files.remove(path) else { return 0 };
        let (unread, cause) = (record.cursor.offset..record.identity.size(), "the file was removed or replaced");
        match record.cursor.is_in_compressed {
            true => self.reads.lose_rest(&record.stream(path), unread.start, cause),
            false => self.reads.lose(&record.stream(path), unread.clone(), cause),
        }
        unread.end.saturating_sub(unread.start)
    }

    pub fn take_reads(&mut self) -> Reads {
        let mut reads = mem::take(&mut self.reads);
        self.files.iter().for_each(|(path, record)| reads.position(&record.stream(path), record.cursor.offset));
        reads.end_all_others();
        reads
    }

    /// How many files wait for a checkpoint, either to be disposed of or to leave the ledger.
    pub fn awaiting_checkpoint(&self) -> usize {
        self.finished.len() + self.committing.len() + self.disposed.len()
    }

    /// Begins a checkpoint, and returns the ledger's updates.
    pub fn updates(&mut self) -> Vec<(String, Update)> {
        self.committing.append(&mut self.finished);
        self.disposed_in_checkpoint = self.disposed.len();
        let mut begun = self.files.iter().filter(|(_, record)| record.outcome.is_none());
        self.under_way = Some(begun.next().map(|(path, record)| (path.clone(), record.cursor)));
        let files = self.files.iter().map(|(path, record)| {
            let text = path.clone().into_os_string().into_string();
            (text.map_or_else(|raw| SavedPath::Bytes(raw.into_vec()), SavedPath::Text), record.clone())
        });
        let saved = Saved { files: files.collect(), tracker: self.taken_tracker };
        let position = Arc::new(serde_json::to_value(saved).expect("the records hold only numbers and text"));
        [Update::Claim(position.clone()), Update::Advance(position)].map(|update| (PARTITION.to_owned(), update)).into()
    }

    pub fn committed(&mut self) {
        let Some(under_way) = self.under_way.take() else { return };
        self.disposed.drain(..mem::take(&mut self.disposed_in_checkpoint));
        self.committed.append(&mut self.committing);
        self.dispose_of_committed();
        if let Err(error) = tracker::write(&self.plan, under_way.as_ref())
            && self.tracker_warning.is_due()
        {
            let (name, path) = (&self.plan.name, tracker::path(&self.plan));
            tracing::warn!("{name}: cannot write {path:?}, which only Flume would need: {error}");
        }
    }

    /// Disposes of the committed files. If a disposal fails, the file keeps its record, so it is not read again, and
    /// the disposal is tried again later.
    pub fn dispose_of_committed(&mut self) {
        let (mut changes, mut done, mut trouble) = (Changes::default(), Vec::new(), None);
        for path in mem::take(&mut self.committed) {
            let Some(record) = self.files.get_mut(&path) else { continue };
            match changes.dispose(&self.plan, &path, record) {
                Ok(DisposalResult::Disposed) => done.push(path),
                Ok(DisposalResult::InUse) => self.committed.push(path),
                Ok(DisposalResult::Grown) => {
                    let help = "move files in when they are whole, or raise settleTime";
                    tracing::warn!(
                        "{}: {path:?} grew after it was opened, and is read on (help: {help})",
                        self.plan.name
                    );
                    record.outcome = None;
                }
                Err(error) => {
                    trouble = Some(format!("{path:?} is delivered, and cannot be put away: {error}"));
                    self.committed.push(path);
                }
            }
        }
        if let Err(error) = changes.sync() {
            trouble = Some(format!("cannot sync the folders of delivered files: {error}"));
            self.committed.append(&mut done);
        }
        for (path, record) in done.iter().filter_map(|path| self.files.remove_entry(path)) {
            self.damaged_files += u64::from(record.outcome == Some(Completion::Damaged));
            self.disposed.push((path, record));
        }
        match trouble {
            Some(trouble) => self.stuck.raise(format!(
                "{trouble} (help: let the agent's user change the folder, or set trackingPolicy = tracker_dir)"
            )),
            None => self.stuck.clear(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_of_format_1_open_whole() {
        let position: serde_json::Value =
            serde_json::from_str(include_str!("../../../../../tests/samples/spool-position-v1")).unwrap();
        let saved = Saved::deserialize(&position).unwrap();
        let files: Vec<_> =
            saved.files.iter().map(|(_, it)| (it.identity.size(), it.cursor.offset, it.outcome)).collect();
        assert_eq!(files, [(4096, 512, None), (4, 4, Some(Completion::Whole))]);
        assert_eq!(serde_json::to_value(saved).unwrap(), position);
    }

    #[test]
    fn positions_of_format_2_open_whole() {
        let position: serde_json::Value =
            serde_json::from_str(include_str!("../../../../../tests/samples/spool-position-v2")).unwrap();
        let saved = Saved::deserialize(&position).unwrap();
        assert!(saved.files[0].1.cursor.is_in_compressed);
        assert_eq!(serde_json::to_value(saved).unwrap(), position);
    }
}
