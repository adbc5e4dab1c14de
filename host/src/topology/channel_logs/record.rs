//! What an agent remembers about one channel log.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use weir_storage::channel_log::{Contents, Folder, Log};
use weir_storage::envelope::{Envelope, Flaw};
use weir_storage::ledger::Ledger;
use weir_storage::store::{Local, Location, Store};

use crate::topology::home::flow_folder;
use crate::topology::ledger_in;

const ENVELOPE: Envelope = Envelope { magic: "weir-log-record", format: 1 };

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

    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(ENVELOPE.wrap(&serde_json::to_vec(self)?))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        match ENVELOPE.open(bytes) {
            Ok(json) => Ok(serde_json::from_slice(json)?),
            Err(Flaw::TooNew(format)) => bail!("it has format {format}, which this release does not know"),
            Err(_) => bail!("it is damaged"),
        }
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
