//! Keeps a running flow's dead letters in the folder that its plan chooses, and gathers those that are elsewhere.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use weir_core::fault::{Fatal, Fault};
use weir_core::text::numbers::count;
use weir_storage::dead_letters::Folders;
use weir_storage::ledger::Writer;
use weir_storage::store::{Access, HadoopConf, Kind, Location};

use super::Flow;
use crate::connector::component::Context;
use crate::topology::FlowPlan;
use crate::topology::dead_letter_folder::KEY;

/// What a running flow knows of its letters' folders.
pub struct Whereabouts {
    hadoop: Arc<HadoopConf>,
    /// With whether the flow had a protective guest when they were chosen.
    chosen: Mutex<Option<(Arc<Folders>, bool)>>,
    /// Held while they are chosen, which may wait for a server.
    choosing: Mutex<()>,
    gathering_fault: Fault,
}

impl Whereabouts {
    pub fn new(plan: &FlowPlan, context: &Context) -> Self {
        let (hadoop, gathering_fault) = (context.hadoop.clone(), Fault::minor(&plan.name));
        Self { hadoop, chosen: Mutex::default(), choosing: Mutex::default(), gathering_fault }
    }
}

impl Flow {
    pub fn dead_letter_folder(&self) -> Location {
        let chosen = self.letters.chosen.lock().as_ref().map(|(folders, _)| folders.current.clone());
        chosen.unwrap_or_else(|| self.plan.letter_folder_pattern(&self.letters.hadoop))
    }

    /// The folders that letters must be written to now. They are chosen again when a reload has added a mask.
    pub(super) fn letter_folders(&self, writer: &Writer) -> Result<Arc<Folders>> {
        let chosen = self.letters.chosen.lock().clone();
        match chosen.filter(|(_, was_protected)| *was_protected || !self.plan.is_protected()) {
            Some((folders, _)) => Ok(folders),
            None => self.prepare_letter_folders(writer),
        }
    }

    /// Chooses the folders, shows that the writer can use them, and records them in the ledger.
    pub(super) fn prepare_letter_folders(&self, writer: &Writer) -> Result<Arc<Folders>> {
        let _choosing = self.letters.choosing.lock();
        let (home, snapshot, is_protected) = (self.home_folder(), writer.snapshot(), self.plan.is_protected());
        let recorded = snapshot.letter_roots();
        let root = self.plan.choose_letter_root(&home, recorded, &self.letters.hadoop);
        let root = root.map_err(|error| self.no_place_for_letters(&error.to_string()))?;
        let mut roots = Vec::new();
        if root != home || !recorded.is_empty() {
            let store = self.stores.of(&root);
            match store.make_folder(&root, Access::Owner).and_then(|()| store.check_writable(&root)) {
                Err(error) if root.is_local() || error.kind == Kind::Forbidden => {
                    return Err(self.no_place_for_letters(&format!("cannot write to {root}: {}", error.cause)));
                }
                made => made?,
            }
            roots.extend([&root].into_iter().chain(recorded.iter().filter(|it| **it != root)).cloned());
            writer.record_letter_roots(&roots)?;
        }
        writer.prepare_staging(&root)?;
        let folders = Arc::new(self.plan.letter_folders(&home, &roots));
        *self.letters.chosen.lock() = Some((folders.clone(), is_protected));
        Ok(folders)
    }

    /// Moves the letters that are in former folders to the current one. A failure is reported, and stops nothing.
    pub(super) fn gather_letters(&self, writer: &Writer) {
        let gather = || -> Result<()> {
            let folders = self.letter_folders(writer)?;
            let (expects_strays, moved) = (folders.expects_strays(&writer.snapshot()), folders.gather(&self.stores)?);
            if moved > 0 {
                tracing::info!(
                    "{}: moved {} of dead letters to {}",
                    self.plan.name,
                    count(moved, "file"),
                    folders.current
                );
            }
            // Another agent of the group may still be writing in a former folder.
            if !expects_strays && writer.snapshot().letter_roots().len() > 1 && writer.peers().len() == 1 {
                writer.record_letter_roots(std::slice::from_ref(&folders.root))?;
            }
            Ok(())
        };
        match gather() {
            Ok(()) => self.letters.gathering_fault.clear(),
            Err(error) => self.letters.gathering_fault.raise(format!("cannot move earlier dead letters: {error:#}")),
        }
    }

    /// Whether a mask has been added since the folders were chosen, or letters are on their way to a former one.
    pub(super) fn has_letters_to_gather(&self, writer: &Writer) -> bool {
        let chosen = self.letters.chosen.lock().clone();
        let is_due = |(folders, was_protected): (Arc<Folders>, bool)| {
            (!was_protected && self.plan.is_protected()) || folders.expects_strays(&writer.snapshot())
        };
        chosen.is_some_and(is_due)
    }

    /// A start is refused. A flow that has been running waits, since a reload can still give it a folder.
    fn no_place_for_letters(&self, cause: &str) -> anyhow::Error {
        let message = format!(
            "there is no place for its dead letters: {cause}\n  \
             help: set {KEY} of the source {} to a folder that the agent can write. With a mask, it must be outside the table",
            self.plan.sources[0].name
        );
        if self.letters.chosen.lock().is_none() { Fatal(message).into() } else { anyhow!(message) }
    }
}
