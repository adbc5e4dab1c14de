//! A channel's folder while this process has it locked.
//!
//! The channel's sink and source find their shared [`Log`] by its path, since a reload may restart either without the
//! other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use weir_core::failpoint::crash_point;

use super::contents::{Contents, Whereabouts};
use super::folder::{Folder, Position};
use crate::ledger::{self, Snapshot};
use crate::store::{Access, Local, Store, lock};

/// The logs that this process has locked. The lock on a folder belongs to the process, so this table does too: a second
/// table could not lock a folder that the first one holds.
static OPEN: Mutex<BTreeMap<Folder, OpenLog>> = Mutex::new(BTreeMap::new());

struct OpenLog {
    log: Arc<Log>,
    holders: usize,
    _lock: File,
}

/// A handle on an open log. The folder stays locked until the last handle is dropped.
pub struct LogHandle(Folder, Arc<Log>);

impl Deref for LogHandle {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.1
    }
}

impl Drop for LogHandle {
    fn drop(&mut self) {
        OPEN.lock().retain(|folder, open_log| {
            open_log.holders -= usize::from(*folder == self.0);
            open_log.holders > 0
        });
    }
}

pub struct Log {
    pub contents: Mutex<Contents>,
    /// The number after that of the last event that the channel's sink has written, whether committed or not.
    pub written: AtomicU64,
    pub waker: (Sender<()>, Receiver<()>),
    /// The segments that were found shorter than their committed length.
    pub cut_short: BTreeSet<u64>,
    /// The ledgers that have had a writer in this process, and so publish their own segments.
    active_ledgers: Mutex<BTreeSet<String>>,
}

impl Log {
    pub fn hold(folder: &Folder) -> Result<LogHandle> {
        let mut open = OPEN.lock();
        let mut open_log = open.remove(folder).map_or_else(|| Self::open_log(folder), Ok)?;
        open_log.holders += 1;
        let hold = LogHandle(folder.clone(), open_log.log.clone());
        open.insert(folder.clone(), open_log);
        Ok(hold)
    }

    pub fn if_open(folder: &Folder) -> Option<Arc<Self>> {
        OPEN.lock().get(folder).map(|open_log| open_log.log.clone())
    }

    fn open_log(folder: &Folder) -> Result<OpenLog> {
        let help = "stop that agent, or give this channel dataDirs of its own";
        let lock = lock::take(folder.path(), &format!("the channel in {}", folder.0), help)?;
        let mut contents = Contents::read(folder)?;
        if folder.list()?.taken.is_none() {
            Local.create(&folder.taken(contents.taken), Access::Owner)?.close()?;
        }
        let cut_short = repair_segments(&mut contents)?;
        let log = Self {
            contents: Mutex::new(contents),
            written: AtomicU64::new(0),
            waker: crossbeam_channel::bounded(1),
            cut_short,
            active_ledgers: Mutex::default(),
        };
        Ok(OpenLog { log: Arc::new(log), holders: 0, _lock: lock })
    }

    pub fn committed(&self, ledger: &Snapshot) {
        self.active_ledgers.lock().insert(ledger.ledger_id().to_owned());
        self.contents.lock().note(ledger);
        self.waker.0.try_send(()).ok();
    }

    /// How many events have entered the log, and have not been committed by the downstream flow.
    pub fn size(&self) -> Result<u64> {
        let mut contents = self.contents.lock();
        Ok(contents.end()?.max(self.written.load(Ordering::Relaxed)) - contents.taken.event)
    }

    /// Records that the downstream flow has committed this position. Returns the furthest position that it ever
    /// committed.
    pub fn take(&self, position: Position) -> Result<Position> {
        let mut contents = self.contents.lock();
        if position > contents.taken {
            crash_point("channel-before-taken");
            let (old, new) = (contents.folder.taken(contents.taken), contents.folder.taken(position));
            if Local.exists(&old)? {
                Local.rename(&old, &new)?;
            } else if !Local.exists(&new)? {
                Local.create(&new, Access::Owner)?.close()?;
            }
            contents.taken = position;
        }
        Ok(contents.taken)
    }

    /// Deletes the published segments that have been delivered.
    pub fn sweep(&self) -> Result<()> {
        let mut contents = self.contents.lock();
        contents.list()?;
        for &segment in contents.published.range(..contents.taken.segment) {
            crash_point("channel-before-delete");
            Local.remove(&contents.folder.closed(segment))?;
        }
        Ok(())
    }

    /// Removes the files of ledgers whose sources have left the configuration, once all their events are delivered.
    pub fn remove_unused_ledgers(&self) -> Result<()> {
        let (active_ledgers, mut contents) = (self.active_ledgers.lock(), self.contents.lock());
        let (folder, taken) = (contents.folder.clone(), contents.taken.segment);
        let is_over = |id: &String, segments: &mut BTreeMap<u64, _>| {
            !active_ledgers.contains(id) && segments.keys().all(|&segment| segment < taken)
        };
        for (id, segments) in contents.unpublished.extract_if(.., is_over) {
            segments.into_keys().try_for_each(|segment| Local.remove(&folder.open(segment)))?;
            Local.remove(&ledger::staging_area(&folder.0, &id))?;
            Local.remove(&folder.link(&id))?;
        }
        Ok(())
    }
}

/// Turns whatever would stop recovery into damage, which the channel's source reports and reads past. Returns the
/// segments that were shorter than their committed length.
fn repair_segments(contents: &mut Contents) -> Result<BTreeSet<u64>> {
    let (folder, mut cut_short) = (contents.folder.clone(), BTreeSet::new());
    for segment in folder.list()?.open {
        if contents.whereabouts(segment).places.len() == 1 {
            let path = folder.closed(segment);
            tracing::warn!("the ledger of {path} is gone, so all of it is delivered, which may repeat its last events");
            Local.rename(&folder.open(segment), &path)?;
        }
    }
    for (&segment, Whereabouts { places, committed }) in contents.unpublished.values().flatten() {
        let file = places.iter().find_map(|place| Some((place, File::options().write(true).open(place.path()).ok()?)));
        if let (Some((place, file)), Some(committed)) = (file, *committed)
            && file.metadata().is_ok_and(|metadata| metadata.len() < committed)
        {
            file.set_len(committed).with_context(|| format!("cannot bring {place} to its committed length"))?;
            cut_short.insert(segment);
        }
    }
    contents.list().map(|()| cut_short)
}
