//! Chooses the folder of a flow's dead letters.
//!
//! Dead letters are kept beside the ledger, unless `deadLetters.dir` says otherwise. They hold events as they arrived.
//! So in a flow with a protective guest, such as a mask, they are never under a table, where everyone who may read the
//! table could read them. The ledger records any folder other than its own, so that every agent and every command finds
//! the letters.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use weir_core::config::{Invalid, Section};
use weir_core::os::machine;
use weir_storage::dead_letters::{DeadLetterStore, Folders};
use weir_storage::store::{HadoopConf, Location, Stores};

use super::draft::{Draft, SourceParts};
use super::home::Home;
use super::{FlowPlan, PlannedSink};

pub const KEY: &str = "deadLetters.dir";

pub(super) fn read_key(keys: &mut Section, hadoop: &HadoopConf) -> Option<Location> {
    let text: String = keys.optional(
        KEY,
        "beside the ledger, or `.weir` in the user's home if that would put unmasked events under a table",
        "The folder that the flow's dead letters are in. Letters that are elsewhere are moved there.",
    )?;
    hadoop.locate(&text).map_err(|what| keys.error(KEY, what)).ok()
}

pub(super) fn lint(flow: &FlowPlan, sources: &mut [Draft<SourceParts>]) {
    for source in &flow.sources {
        let Some(Draft { keys, .. }) = sources.iter_mut().find(|it| it.keys.name() == source.name) else { continue };
        if let Some(log) = source.plan.log().filter(|_| !source.chain.protective().is_empty())
            && let Some(table) = flow.table_above(&log.folder.0)
        {
            let cause = format!("its log {} is under the table {table}, and holds what no mask has seen", log.folder.0);
            keys.error("channels", Invalid::new(cause, "move the channel's dataDirs, or the agent's --state-dir"));
        }
        let (Some(own), Some(chosen)) = (&source.dead_letter_folder, flow.chosen_letter_folder()) else { continue };
        if own != chosen {
            keys.warn(KEY, Invalid::new(format!("the flow keeps all its dead letters in {chosen}"), "remove this key"));
        } else if let Some(table) = flow.table_above(own).filter(|_| flow.is_protected()) {
            let cause = format!("this is under the table {table}, and dead letters hold what no mask has seen");
            keys.error(KEY, Invalid::new(cause, "name a folder outside the table"));
        } else if own.is_local() && !flow.home_pattern().is_local() {
            let cause = "other hosts can share the flow's ledger, and cannot finish or list the letters in this folder";
            keys.warn(KEY, Invalid::new(cause, "run this flow on one host only, or name a folder on HDFS"));
        }
    }
}

impl FlowPlan {
    /// The folder of the dead letters, as far as it is known without asking Kafka or reading the ledger.
    pub fn letter_folder_pattern(&self, hadoop: &HadoopConf) -> Location {
        let home = self.home_pattern();
        let root = self.choose_letter_root(&home, &[], hadoop).unwrap_or_else(|_| home.clone());
        self.letter_folders(&home, &[root]).current
    }

    /// Opens the flow's committed dead letters for reading.
    pub fn dead_letters(&self, stores: &Stores) -> Result<DeadLetterStore> {
        self.dead_letters_at(&self.find_home(stores)?, stores)
    }

    pub fn dead_letters_at(&self, home: &Home, stores: &Stores) -> Result<DeadLetterStore> {
        let snapshot = if home.ledger.exists()? { home.ledger.snapshot()? } else { Arc::default() };
        DeadLetterStore::open(stores, self.letter_folders(&home.folder, snapshot.letter_roots()), snapshot)
    }

    /// The full names of the protective guests of all the flow's sources.
    pub fn protective_guests(&self) -> Vec<String> {
        self.sources.iter().flat_map(|source| source.chain.protective()).collect()
    }

    pub fn is_protected(&self) -> bool {
        !self.protective_guests().is_empty()
    }

    /// Whether letters in this folder could show a table's readers what no mask has seen.
    pub fn exposes(&self, folder: &Location) -> bool {
        self.is_protected() && self.table_above(folder).is_some()
    }

    fn chosen_letter_folder(&self) -> Option<&Location> {
        self.sources.iter().find_map(|source| source.dead_letter_folder.as_ref())
    }

    /// `recorded` are the roots that the ledger lists, with the current root first. The list is empty if the letters
    /// have always been beside the ledger.
    pub fn letter_folders(&self, home: &Location, recorded: &[Location]) -> Folders {
        let roots = Vec::from_iter(recorded.iter().chain((!recorded.contains(home)).then_some(home)).cloned());
        Folders::under(&roots, self.table_above(&roots[0]).is_some())
    }

    /// Dead letters never move back beside the ledger by themselves, because an earlier chain may have had a mask.
    pub fn choose_letter_root(&self, home: &Location, recorded: &[Location], hadoop: &HadoopConf) -> Result<Location> {
        let exposing_table = |root: &Location| self.table_above(root).filter(|_| self.is_protected());
        let usual = recorded.first().unwrap_or(home);
        let folder = match self.chosen_letter_folder() {
            Some(chosen) => chosen.clone(),
            None if exposing_table(usual).is_none() => return Ok(usual.clone()),
            None => users_home(home, hadoop).ok_or_else(|| anyhow!("this user has no home folder"))?.join(".weir"),
        };
        if let Some(table) = exposing_table(&folder) {
            bail!("{folder} is under the table {table}");
        }
        // Several flows and hosts may name one folder. Each ledger gets a subfolder, so that it finds only its own
        // letters.
        Ok(folder.join(&match self.ledger_group() {
            Some(_) => home.name().to_owned(),
            None => format!("{}-{:08x}", machine::hostname(), crc32c::crc32c(home.path().as_bytes())),
        }))
    }

    /// The root of the table that contains this folder, if any does. That is a table which the agent writes, or any
    /// other table if the folder is in its `_weir`.
    fn table_above(&self, folder: &Location) -> Option<Location> {
        // One cluster can have several names, so only the paths are compared.
        let holds = |root: &&Location| root.is_local() == folder.is_local() && real(folder).starts_with(real(root));
        let by_name = || {
            let root = Location::new(folder.site(), format!("{}/", folder.path()).split_once("/_weir/")?.0);
            let is_channel = |sink: &PlannedSink| sink.table().is_none() && sink.root.as_ref() == Some(&root);
            (!self.sinks.iter().any(is_channel)).then_some(root)
        };
        self.agents_tables.iter().find(holds).cloned().or_else(by_name)
    }
}

/// The user's home folder, on the file system that holds `beside`.
fn users_home(beside: &Location, hadoop: &HadoopConf) -> Option<Location> {
    match beside.is_local() {
        true => std::env::home_dir().filter(|home| home.is_absolute() && home.is_dir()).map(|it| Location::local(&it)),
        false => Some(hadoop.home_on(beside)),
    }
}

/// The location's path. In a local path, symbolic links are resolved as far as the path exists.
fn real(location: &Location) -> PathBuf {
    let path = Path::new(location.path());
    let resolve = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().filter(|_| location.is_local()).find_map(resolve).unwrap_or_else(|| path.to_owned())
}
