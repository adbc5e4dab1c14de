//! What an agent remembers about one channel log.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weir_storage::channel_log::{Contents, Folder, Log, Position, Witness};
use weir_storage::envelope::{Envelope, Flaw};
use weir_storage::ledger::Ledger;
use weir_storage::store::{Access, Local, Location, Store, lock};

use super::flow_folder;
use crate::topology::ledger_in;

const ENVELOPE: Envelope = Envelope { magic: "weir-log-record", format: 1 };
const IN_USE: &str = ".record";
/// A record has this extension from when `weir recover` gives its log up until `weir verify` acknowledges the loss.
const GIVEN_UP: &str = ".lost";
const WITNESS: &str = ".taken";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Channel,
    Source,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub kind: Kind,
    pub name: String,
    pub folder: Folder,
    pub ledger_name: String,
    /// A channel's sources, or what a source reads. Together with `sinks`, this identifies a component that was
    /// renamed.
    pub inputs: Vec<String>,
    pub sinks: Vec<String>,
    /// The folders of a channel's sources. Each folder holds a copy of this record, in case the state folder is lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<PathBuf>,
    /// At the agent's last stop the log was empty, and its ledgers had no work left.
    pub was_left_empty: bool,
    /// The last configuration that used the log.
    pub configuration: SavedConfiguration,
}

/// Enough to plan a configuration again after its files have changed. Variables and secrets are not substituted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedConfiguration {
    pub agent: String,
    /// The text of each file.
    pub files: Vec<String>,
    pub working_folder: String,
    /// In milliseconds since the epoch.
    pub saved_at: i64,
}

impl SavedConfiguration {
    /// A configuration that came through a pipe cannot be read again, so it is left out.
    pub fn of(agent: &str, files: &[PathBuf]) -> Self {
        let texts = files.iter().filter(|file| file.is_file()).filter_map(|file| std::fs::read(file).ok());
        Self {
            agent: agent.to_owned(),
            files: texts.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect(),
            working_folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
            saved_at: weir_storage::manifest::now(),
        }
    }
}

impl Record {
    /// The folders that may hold the ledgers of the flows that use the log.
    pub fn homes(&self, state: &Path) -> Vec<Location> {
        match self.kind {
            Kind::Channel => vec![self.folder.entrance(), self.folder.exit()],
            Kind::Source => vec![Location::local(&flow_folder(state, &self.ledger_name))],
        }
    }

    /// Whether the log's ledgers have no work left. A ledger that cannot be read may have some.
    pub fn is_at_rest(&self, state: &Path) -> bool {
        let mut ledgers = self.homes(state).into_iter().map(|home| Ledger::local(ledger_in(&home)));
        ledgers.all(|it| it.exists().is_ok_and(|exists| !exists) || it.snapshot().is_ok_and(|it| it.is_at_rest()))
    }

    /// Whether events wait in the log, or in files that its flows have not published.
    pub fn has_work(&self, state: &Path) -> bool {
        Contents::has_events(&self.folder) || !self.is_at_rest(state)
    }

    /// [`Self::has_work`], for a reload that is being planned. The unpublished files of a running flow do not count,
    /// because the flow publishes them when the reload ends it.
    pub fn is_likely_to_have_work(&self, state: &Path) -> bool {
        Log::if_open(&self.folder).map_or_else(|| self.has_work(state), |log| !matches!(log.size(), Ok(0)))
    }

    /// Every log has a file that says how far it has been delivered, from the moment at which it is made.
    pub fn is_gone(&self) -> bool {
        self.folder.list().is_ok_and(|listing| listing.taken.is_none() && listing.closed.is_empty())
    }

    pub fn remove_entrance_ledger(&self) -> Result<()> {
        match self.kind {
            Kind::Channel => {
                // The ledger would otherwise be restored from its backups.
                Local.remove(&self.folder.0.join("_weir"))?;
                Ok(Local.remove(&ledger_in(&self.folder.entrance()))?)
            }
            Kind::Source => Ok(()),
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        match ENVELOPE.open(bytes) {
            Ok(json) => Ok(serde_json::from_slice(json)?),
            Err(Flaw::TooNew(format)) => bail!("it has format {format}, which this release does not know"),
            Err(_) => bail!("it is damaged"),
        }
    }
}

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
        file.write(ENVELOPE.wrap(&serde_json::to_vec(record)?).into())?;
        file.close()?;
        Ok(Local.replace(&draft, &self.file(&record.folder, IN_USE))?)
    }

    pub fn remove(&self, record: &Record) -> Result<()> {
        record.copies.iter().try_for_each(|it| Local.remove(&Self::in_folder(it).file(&record.folder, IN_USE)))?;
        Ok([WITNESS, IN_USE].iter().try_for_each(|extension| Local.remove(&self.file(&record.folder, extension)))?)
    }

    pub fn give_up(&self, record: &Record) -> Result<()> {
        self.write_here(record)?;
        Local.replace(&self.file(&record.folder, IN_USE), &self.file(&record.folder, GIVEN_UP))?;
        self.remove(record)
    }

    pub fn remove_given_up(&self, record: &Record) -> Result<()> {
        Ok(Local.remove(&self.file(&record.folder, GIVEN_UP))?)
    }

    pub fn witness(&self, log: &Folder) -> Witness {
        Witness(self.file(log, WITNESS).path().into())
    }

    /// How far the log has been delivered, if its folder is an older copy that does not know of that delivery.
    pub fn further_than_folder(&self, record: &Record) -> Option<Position> {
        // A running agent updates the folder first and the copy of its position last, so they are read in the other
        // order.
        let delivered = self.witness(&record.folder).read()?;
        (record.folder.list().ok()?.taken? < delivered).then_some(delivered)
    }

    fn folder(&self) -> Location {
        Location::local(&self.state.join("logs"))
    }

    fn file(&self, log: &Folder, extension: &str) -> Location {
        self.folder().join(&format!("{:.16x}{extension}", Sha256::digest(log.0.path())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let sample = include_bytes!("../../../../tests/samples/log-record-v1");
        let record = Record::decode(sample).unwrap();
        assert_eq!((record.kind, record.name.as_str(), record.ledger_name.as_str()), (Kind::Channel, "c2", "c1"));
        assert_eq!(ENVELOPE.wrap(&serde_json::to_vec(&record).unwrap()), sample);
    }
}
