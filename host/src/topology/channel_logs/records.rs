//! The records of an agent's channel logs, in the folder `logs` of its state folder.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use sha2::{Digest, Sha256};
use weir_storage::channel_log::{Folder, Position, PositionCopy};
use weir_storage::store::{Access, Local, Location, Store, lock};

use super::record::Record;

const IN_USE: &str = ".record";
/// A record has this extension from when `weir recover` gives its log up until `weir verify` acknowledges the loss.
const GIVEN_UP: &str = ".lost";
const POSITION_COPY: &str = ".taken";

pub struct Records {
    pub state: PathBuf,
    /// The folders of the agent's sources, which hold copies of the records.
    pub of_sources: Vec<PathBuf>,
}

impl Records {
    pub fn in_folder(state: &Path) -> Self {
        Self { state: state.to_owned(), of_sources: Vec::new() }
    }

    /// If the state folder is new or was lost, the copies in the sources' folders are read instead.
    pub fn read(&self) -> Result<Vec<Record>> {
        if self.exist() {
            return self.read_all(IN_USE);
        }
        let mut records = Vec::new();
        for folder in self.of_sources.iter().filter(|folder| Self::in_folder(folder).are_this_users()) {
            // A clone of a source's folder under another path does not belong to the source that filled the channel.
            let copies = Self::in_folder(folder).read_all(IN_USE)?;
            records.extend(copies.into_iter().filter(|record| record.copies.contains(folder)));
        }
        records.sort_by(|one, other| one.folder.cmp(&other.folder));
        records.dedup_by(|one, other| one.folder == other.folder);
        Ok(records)
    }

    /// The records of the agents whose state folders are beside this agent's, and that are not running.
    pub fn of_stopped_neighbours(&self) -> Vec<Self> {
        let entries = self.state.parent().and_then(|parent| std::fs::read_dir(parent).ok()).into_iter().flatten();
        let others = entries.flatten().map(|entry| Self::in_folder(&entry.path()));
        others.filter(|it| it.state != self.state && it.are_this_users() && !lock::is_taken(&it.state)).collect()
    }

    pub fn exist(&self) -> bool {
        Local.list(&self.folder()).is_ok_and(|names| !names.is_empty())
    }

    /// The configuration in a record may be run, so a record that another user could have written is ignored.
    fn are_this_users(&self) -> bool {
        let folder = std::fs::symlink_metadata(self.folder().path());
        folder.is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw())
    }

    pub fn read_given_up(&self) -> Result<Vec<Record>> {
        self.read_all(GIVEN_UP)
    }

    fn read_all(&self, extension: &str) -> Result<Vec<Record>> {
        let (folder, mut records) = (self.folder(), Vec::new());
        for file in Local.list(&folder)?.iter().filter(|name| name.ends_with(extension)).map(|name| folder.join(name)) {
            let bytes = std::fs::read(file.path()).with_context(|| format!("cannot read {file}"))?;
            let help = "run the release that wrote it, or delete it if no channel or source has been changed since";
            records.push(Record::decode(&bytes).map_err(|error| anyhow!("cannot use {file}: {error} (help: {help})"))?);
        }
        records.sort_by(|one, other| one.folder.cmp(&other.folder));
        Ok(records)
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        self.write_here(record)?;
        record.copies.iter().try_for_each(|folder| Self::in_folder(folder).write_here(record))
    }

    /// Only the agent's user may read a record, because a configuration may hold passwords.
    fn write_here(&self, record: &Record) -> Result<()> {
        let draft = self.folder().join("draft");
        Local.make_folder(&self.folder(), Access::Owner)?;
        Local.remove(&draft)?;
        let mut file = Local.create(&draft, Access::Owner)?;
        file.write(record.encode()?.into())?;
        file.close()?;
        Ok(Local.replace(&draft, &self.file(&record.folder, IN_USE))?)
    }

    pub fn remove(&self, record: &Record) -> Result<()> {
        record.copies.iter().try_for_each(|it| Local.remove(&Self::in_folder(it).file(&record.folder, IN_USE)))?;
        Ok([POSITION_COPY, IN_USE]
            .iter()
            .try_for_each(|extension| Local.remove(&self.file(&record.folder, extension)))?)
    }

    pub fn give_up(&self, record: &Record) -> Result<()> {
        self.write_here(record)?;
        Local.replace(&self.file(&record.folder, IN_USE), &self.file(&record.folder, GIVEN_UP))?;
        self.remove(record)
    }

    pub fn remove_given_up(&self, record: &Record) -> Result<()> {
        Ok(Local.remove(&self.file(&record.folder, GIVEN_UP))?)
    }

    pub fn position_copy(&self, log: &Folder) -> PositionCopy {
        PositionCopy(self.file(log, POSITION_COPY).path().into())
    }

    /// How far the log has been delivered, if its folder is an older copy that does not know of that delivery.
    pub fn further_than_folder(&self, record: &Record) -> Option<Position> {
        // A running agent updates the folder first and the copy of its position last, so they are read in the other
        // order.
        let delivered = self.position_copy(&record.folder).read()?;
        (record.folder.list().ok()?.taken? < delivered).then_some(delivered)
    }

    fn folder(&self) -> Location {
        Location::local(&self.state.join("logs"))
    }

    fn file(&self, log: &Folder, extension: &str) -> Location {
        self.folder().join(&format!("{:.16x}{extension}", Sha256::digest(log.0.path())))
    }
}
