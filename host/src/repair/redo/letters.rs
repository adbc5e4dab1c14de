//! The dead letters of the flows that feed a table, and how a redo replaces them.
//!
//! A redo writes its letters under a hidden name before it commits. Whoever finds that file afterwards removes the
//! letters of the redone epochs, and then gives the file its final name.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use weir_core::event::Epoch;
use weir_core::failpoint::crash_point;
use weir_storage::dead_letters::{DeadLetterStore, Edit, Letter, LetterDraft};
use weir_storage::store::Location;
use weir_storage::table::rewrites::area::RewriteArea;
use weir_storage::table::{History, Table};

use crate::topology::FlowPlan;

/// The rest of the name is the id of the redo's rewrite, and the checksum of the table's root.
const PENDING: &str = ".redo-";

/// One flow's dead letters.
pub struct Letters {
    pub store: DeadLetterStore,
    root: Location,
    pub(super) sources: Vec<String>,
    /// The flow's sinks that write the table, and its other sinks.
    pub own_sinks: Vec<String>,
    other_sinks: Vec<String>,
    /// Whether the flow's events go anywhere else too.
    pub serves_others: bool,
    /// The letters are still under a table, although the flow now has a protective guest.
    is_exposed: bool,
}

impl Letters {
    pub fn of(flows: &[FlowPlan], table: &Table) -> Result<Vec<Self>> {
        let feeding = flows.iter().filter(|flow| flow.feeds(&table.root));
        feeding.map(|flow| Ok(Self::of_flow(flow, flow.dead_letters(&table.stores)?, &table.root))).collect()
    }

    pub fn of_flow(flow: &FlowPlan, store: DeadLetterStore, root: &Location) -> Self {
        let sinks = |is_own: bool| flow.sinks.iter().filter(move |sink| (sink.table() == Some(root)) == is_own);
        let [own_sinks, other_sinks] =
            [true, false].map(|is_own| sinks(is_own).map(|sink| sink.name.clone()).collect());
        let mut ends = flow.channels.iter().flat_map(|channel| &channel.ends);
        let serves_others = ends.any(|sink| sink.table().is_none_or(|table| table.root != *root));
        let sources = flow.sources.iter().map(|source| source.name.clone()).collect();
        Self {
            is_exposed: flow.exposes(&store.folders.current),
            store,
            root: root.clone(),
            sources,
            own_sinks,
            other_sinks,
            serves_others,
        }
    }

    /// The unpublished files among `all` the letters that this host can reach.
    pub(crate) fn unpublished<'a>(all: &'a [Self], history: &'a History) -> impl Iterator<Item = &'a Location> {
        let is_own = |file: &&Location| all.iter().flat_map(|it| it.store.folders.all()).any(|it| *it == file.parent());
        history.unpublished_letters.iter().filter(is_own)
    }

    /// Removes the letters of these epochs, except those of other tables' sinks and those of the file `spared`.
    pub(super) fn remove(&self, applies: bool, is_old: &dyn Fn(Epoch) -> bool, spared: Option<&str>) -> Result<u64> {
        let is_superseded = |letter: &Letter| {
            letter.epoch.is_some_and(is_old)
                && !self.other_sinks.contains(&letter.refused_by)
                && !spared.is_some_and(|stem| letter.id.starts_with(stem))
        };
        self.store.edit(applies, |letter| Ok(if letter.is_ok_and(is_superseded) { Edit::Remove } else { Edit::Keep }))
    }

    pub(super) fn draft(&self, id: &str) -> Result<LetterDraft> {
        let help = "start the agent once, which moves them";
        ensure!(
            !self.is_exposed,
            "the dead letters are under the table, and would hold what no mask has seen\n  help: {help}"
        );
        self.store.draft(&self.store.folders.current.join(&format!("{PENDING}{id}{}", suffix(&self.root))), id)
    }

    /// Whether a folder of letters has the draft of a redo.
    pub fn has_pending(table: &Table, folder: &Location) -> bool {
        table.stores.of(folder).list(folder).iter().flatten().any(|name| pending_id(name, &table.root).is_some())
    }

    pub(crate) fn finish_redos(flows: &[FlowPlan], table: &Table) -> Result<()> {
        Self::of(flows, table)?.iter().try_for_each(|letters| letters.finish(table))
    }

    /// Publishes the letters of each redo that has committed, and discards those of each that never will.
    pub fn finish(&self, table: &Table) -> Result<()> {
        let (folder, area) = (&self.store.folders.current, RewriteArea::of(&table.stores, &table.root));
        let store = table.stores.of(folder);
        for name in store.list(folder)? {
            let Some(id) = pending_id(&name, &self.root) else { continue };
            // A rewrite enters the manifest before it ends, so the manifest is read second.
            if area.is_under_way(id)? {
                continue;
            }
            let contents = table.manifest().read()?;
            let redone = contents.epochs().iter().filter(|(_, it)| it.redone.as_ref().is_some_and(|it| it.by == id));
            // The redo of another table may have made the same letters already.
            let epochs = BTreeSet::from_iter(redone.flat_map(|(epoch, _)| [*epoch, epoch.redone()]));
            let draft = folder.join(&name);
            if !epochs.is_empty() {
                self.remove(true, &|epoch| epochs.contains(&epoch), Some(id))?;
                crash_point("redo-between-letters");
                if store.items(folder)?.iter().any(|item| item.name == name && item.length != Some(0)) {
                    // Another process may have renamed the draft first.
                    store
                        .rename(&draft, &self.store.file(id))
                        .or_else(|it| if store.exists(&draft)? { Err(it) } else { Ok(()) })?;
                }
            }
            store.remove(&draft)?;
        }
        Ok(())
    }
}

/// Several tables may share one folder of letters.
fn suffix(root: &Location) -> String {
    format!(".{:08x}", crc32c::crc32c(root.path().as_bytes()))
}

fn pending_id<'a>(name: &'a str, root: &Location) -> Option<&'a str> {
    name.strip_prefix(PENDING)?.strip_suffix(&suffix(root))
}
