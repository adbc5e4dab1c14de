//! A folder under a table's `_weir`, in which commands leave messages about the partitions that they have changed.
//!
//! Each message is a file, which appears whole and is removed only after it has been acted on. So every message is
//! acted on at least once. Names never recur, so any number of processes may use one outbox at the same time.

use anyhow::Result;
use serde::Serialize;

use crate::store::{Access, Kind, Location, Store, Stores, unhidden};

const MAX_BYTES: u64 = 64 << 20;

/// The stored names of one outbox. A message is named `.<prefix><id><suffix>`.
///
/// The prefix or the suffix has the format's version, so that a release passes over the messages that it cannot read.
pub(super) struct OutboxNames {
    /// The folder's path below the table's root.
    pub folder: &'static str,
    pub prefix: &'static str,
    pub suffix: &'static str,
    /// A message that is still being written is named `.<draft_prefix><id>`.
    pub draft_prefix: &'static str,
    pub new_id: fn() -> String,
}

pub(super) struct Outbox<'a> {
    store: &'a dyn Store,
    folder: Location,
    names: &'static OutboxNames,
}

impl<'a> Outbox<'a> {
    pub fn of(stores: &'a Stores, root: &Location, names: &'static OutboxNames) -> Self {
        Self { store: stores.of(root), folder: root.join(names.folder), names }
    }

    /// Stores a message durably, as JSON.
    pub fn add(&self, message: &impl Serialize) -> Result<()> {
        let OutboxNames { prefix, suffix, draft_prefix, new_id, .. } = self.names;
        let id = new_id();
        let draft = self.folder.join(&format!(".{draft_prefix}{id}"));
        let file = self.folder.join(&format!(".{prefix}{id}{suffix}"));
        self.store.make_folder(&self.folder, Access::Everyone)?;
        Ok(self.store.write_draft(&draft, serde_json::to_vec(message)?, || self.store.rename(&draft, &file))?)
    }

    /// The files of the messages, in the order of their ids.
    pub fn list(&self) -> Result<Vec<Location>> {
        let mut names = self.store.list(&self.folder)?;
        names.retain(|name| unhidden(name).starts_with(self.names.prefix) && name.ends_with(self.names.suffix));
        names.sort_by(|one, other| unhidden(one).cmp(unhidden(other)));
        Ok(names.iter().map(|name| self.folder.join(name)).collect())
    }

    /// `None` if another process has removed the message since it was listed.
    pub fn read(&self, file: &Location) -> Result<Option<Vec<u8>>> {
        match self.store.read_at_most(file, MAX_BYTES) {
            Ok(bytes) => Ok(Some(bytes)),
            // On HDFS, a file that is removed while it is being read fails with another error than `NotFound`.
            Err(error) if error.kind == Kind::NotFound || !self.store.exists(file)? => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn remove(&self, file: &Location) -> Result<()> {
        Ok(self.store.remove(file)?)
    }
}
