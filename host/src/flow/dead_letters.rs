//! Chooses the folder for a running flow's dead letters, and moves the letters from former folders into it.
//!
//! The folder can change while the flow runs. When a reload adds a protective guest such as a mask, the dead letters
//! must leave the table, because they hold events as the events arrived.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use weir_core::fault::{Fatal, Fault};
use weir_core::text::numbers::count;
use weir_storage::dead_letters::Folders;
use weir_storage::ledger::Writer;
use weir_storage::store::{Access, HadoopConf, Kind, Location};

use super::context::FlowContext;
use crate::connector::component::Context;
use crate::topology::FlowPlan;
use crate::topology::dead_letter_folder::KEY;

pub struct DeadLetterFolders {
    hadoop: Arc<HadoopConf>,
    /// The folders, and whether the flow had a protective guest when they were chosen.
    chosen: Mutex<Option<(Arc<Folders>, bool)>>,
    /// Locked while folders are being chosen. `chosen` is not, because choosing may wait for a server.
    choosing: Mutex<()>,
    moving_fault: Fault,
}

impl DeadLetterFolders {
    pub fn new(plan: &FlowPlan, context: &Context) -> Self {
        let (hadoop, moving_fault) = (context.hadoop.clone(), Fault::minor(&plan.name));
        Self { hadoop, chosen: Mutex::default(), choosing: Mutex::default(), moving_fault }
    }

    /// The current folder, or the pattern of that folder if none has been chosen yet.
    pub fn location(&self, plan: &FlowPlan) -> Location {
        let chosen = self.chosen.lock().as_ref().map(|(folders, _)| folders.current.clone());
        chosen.unwrap_or_else(|| plan.letter_folder_pattern(&self.hadoop))
    }

    /// The folders that letters must be written to now. They are chosen again if a reload has added a protective guest.
    pub fn current(&self, context: &FlowContext, writer: &Writer) -> Result<Arc<Folders>> {
        let chosen = self.chosen.lock().clone();
        match chosen.filter(|(_, was_protected)| *was_protected || !context.plan.is_protected()) {
            Some((folders, _)) => Ok(folders),
            None => self.prepare(context, writer),
        }
    }

    /// Chooses the folders, checks that they can be written, and records them in the ledger.
    pub fn prepare(&self, context: &FlowContext, writer: &Writer) -> Result<Arc<Folders>> {
        let (plan, _choosing) = (&context.plan, self.choosing.lock());
        let (home, snapshot, is_protected) = (context.home_folder(), writer.snapshot(), plan.is_protected());
        let recorded = snapshot.letter_roots();
        let root = plan.choose_letter_root(&home, recorded, &self.hadoop);
        let root = root.map_err(|error| self.no_folder(plan, &error.to_string()))?;
        let mut roots = Vec::new();
        if root != home || !recorded.is_empty() {
            let store = context.stores.of(&root);
            match store.make_folder(&root, Access::Owner).and_then(|()| store.check_writable(&root)) {
                Err(error) if root.is_local() || error.kind == Kind::Forbidden => {
                    return Err(self.no_folder(plan, &format!("cannot write to {root}: {}", error.cause)));
                }
                made => made?,
            }
            roots.extend([&root].into_iter().chain(recorded.iter().filter(|it| **it != root)).cloned());
            writer.record_letter_roots(&roots)?;
        }
        writer.prepare_staging(&root)?;
        let folders = Arc::new(plan.letter_folders(&home, &roots));
        *self.chosen.lock() = Some((folders.clone(), is_protected));
        Ok(folders)
    }

    /// Moves the letters that are in former folders to the current folder. A failure is reported, and stops nothing.
    pub fn move_former_letters(&self, context: &FlowContext, writer: &Writer) {
        let move_letters = || -> Result<()> {
            let folders = self.current(context, writer)?;
            let (expects_more, moved) =
                (folders.expects_files_in_former(&writer.snapshot()), folders.gather(&context.stores)?);
            if moved > 0 {
                let (flow, files) = (&context.plan.name, count(moved, "file"));
                tracing::info!("{flow}: moved {files} of dead letters to {}", folders.current);
            }
            // Only a lone writer forgets the former folders, because another agent may still be writing in them.
            if !expects_more && writer.snapshot().letter_roots().len() > 1 && writer.peers().len() == 1 {
                writer.record_letter_roots(std::slice::from_ref(&folders.root))?;
            }
            Ok(())
        };
        match move_letters() {
            Ok(()) => self.moving_fault.clear(),
            Err(error) => self.moving_fault.raise(format!("cannot move earlier dead letters: {error:#}")),
        }
    }

    /// Whether a protective guest has been added since the folders were chosen, or a file of letters is still to be
    /// published in a former folder.
    pub fn has_letters_to_move(&self, plan: &FlowPlan, writer: &Writer) -> bool {
        let chosen = self.chosen.lock().clone();
        let is_due = |(folders, was_protected): (Arc<Folders>, bool)| {
            (!was_protected && plan.is_protected()) || folders.expects_files_in_former(&writer.snapshot())
        };
        chosen.is_some_and(is_due)
    }

    /// The error is fatal at a start. A flow that has been running retries, because a reload can give it a folder.
    fn no_folder(&self, plan: &FlowPlan, cause: &str) -> anyhow::Error {
        let message = format!(
            "there is no place for its dead letters: {cause}\n  \
             help: set {KEY} of the source {} to a folder that the agent can write. With a mask, it must be outside \
             the table",
            plan.sources[0].name
        );
        if self.chosen.lock().is_none() { Fatal(message).into() } else { anyhow!(message) }
    }
}
