//! Carries out a committed plan: moves the originals out of the table, and the new files in.
//!
//! Any number of processes may do this, repeatedly and at the same time. Each step is either a rename that only one
//! process can win, or a manifest entry that may be repeated.

use std::collections::HashSet;

use anyhow::{Context, Error, Result, bail};
use weir_core::failpoint::crash_point;
use weir_storage::manifest::{Entry, ManifestContents, Retired};
use weir_storage::store::{Location, hidden, in_parallel, name_of, path_in, unhidden};
use weir_storage::table::QueuedCall;
use weir_storage::table::partition::{Folder, MARKER, Requests};
use weir_storage::table::rewrites::area::{NEW, OLD, Phase, RewriteArea, of_another_user};
use weir_storage::table::rewrites::plan::{OldFile, Plan};

use super::Rewriter;

const UNFINISHED: &str = "a rewrite could not be finished, so queries may miss some events until this is run again";

impl Rewriter<'_> {
    /// Finishes the rewrite that the head names. If this call had to undo the rewrite, it returns the reason.
    pub(super) fn exchange(&self, id: &str) -> Result<Option<Error>> {
        let _exchanging = self.exchanging.lock();
        // The name without the dot comes first, since the folder may be hidden between the two calls.
        let obstacle = self.follow_phases(unhidden(id)).context(UNFINISHED)?;
        Ok(obstacle.or(self.follow_phases(&hidden(id)).context(UNFINISHED)?))
    }

    fn follow_phases(&self, id: &str) -> Result<Option<Error>> {
        let (area, mut obstacle) = (&self.area, None);
        // A user who may not move the rewrite's files must fail here, or the failure would undo the rewrite.
        for folder in [Phase::Staging, Phase::Leaving, Phase::Returning, Phase::Entering].map(|it| area.folder(it, id))
        {
            if area.store().exists(&folder)? {
                area.store().check_writable(&folder.join(OLD)).map_err(of_another_user)?;
            }
        }
        area.advance(id, Phase::Staging, Phase::Leaving)?;
        if let Some(plan) = area.plan(Phase::Leaving, id)? {
            let old = area.folder(Phase::Leaving, id).join(OLD);
            move_markers(area, &plan, &area.root, &old);
            obstacle = self.each("moving the originals out", &plan.old, |file| self.take_out(file, &old)).err();
            crash_point("rewrite-after-leaving");
            let next = if obstacle.is_some() { Phase::Returning } else { Phase::Entering };
            // The process that moves the folder on decides the outcome, and its rename may be what caused the error.
            if !area.advance(id, Phase::Leaving, next)? {
                obstacle = None;
            }
        }
        if let Some(plan) = area.plan(Phase::Returning, id)? {
            let old = area.folder(Phase::Returning, id).join(OLD);
            self.each("moving the originals back", &plan.old, |file| self.put_back(file, &old))?;
            move_markers(area, &plan, &old, &area.root);
            area.discard(id, Phase::Returning)?;
        }
        if let Some(plan) = area.plan(Phase::Entering, id)? {
            self.enter(&plan, &area.folder(Phase::Entering, id))?;
            area.advance(id, Phase::Entering, Phase::Done)?;
        }
        Ok(obstacle)
    }

    /// Creates no folder, since that could bring back the folder of a phase that has ended.
    fn take_out(&self, file: &OldFile, old: &Location) -> Result<()> {
        let (store, from, to) = (self.area.store(), self.area.root.join(&file.path), old.join(&file.path));
        crash_point("rewrite-before-out");
        if let Err(error) = store.rename(&from, &to)
            && !store.exists(&to)?
        {
            if store.exists(&from)? {
                bail!("cannot move {from}: {}", error.cause);
            }
            bail!("{from} is gone");
        }
        if from.is_local() {
            store.rename(&checksums_of(&from), &checksums_of(&to)).ok();
        }
        Ok(())
    }

    fn put_back(&self, file: &OldFile, old: &Location) -> Result<()> {
        let (from, to) = (old.join(&file.path), self.area.root.join(&file.path));
        crash_point("rewrite-before-back");
        self.area.rename_creating_folder(&from, &to)?;
        if from.is_local() {
            self.area.rename_creating_folder(&checksums_of(&from), &checksums_of(&to))?;
        }
        Ok(())
    }

    fn enter(&self, plan: &Plan, folder: &Location) -> Result<()> {
        let (area, new, manifest) = (&self.area, folder.join(NEW), self.table.manifest());
        let retired = plan.old.iter().map(|file| Retired { path: file.path.clone(), at: plan.made, is_replaced: true });
        let files = retired.map(Entry::Retired).chain(plan.new.iter().cloned().map(Entry::File));
        manifest.add(files.chain(plan.entries.iter().cloned()))?;
        self.each("moving the new files in", &plan.new, |file| {
            crash_point("rewrite-before-in");
            area.rename_creating_folder(&new.join(name_of(&file.path)), &area.root.join(&file.path)).map(drop)
        })?;
        crash_point("rewrite-before-markers");
        if plan.command != super::expire::COMMAND {
            move_markers(area, plan, &folder.join(OLD), &area.root);
            self.refresh_markers(plan)?;
        }
        crash_point("rewrite-before-done");
        if let Err(error) = manifest.merge() {
            tracing::warn!("{error}");
        }
        Ok(())
    }

    /// Revises the markers of the partitions that a ledger has written files in, and queues their notifications.
    pub fn announce_ledger(&self, ledger: &str) -> Result<()> {
        let contents = self.table.manifest().read()?;
        let files = contents.live_files().filter(|file| file.ledger.as_deref() == Some(ledger));
        self.refresh_markers(&Plan { new: files.cloned().collect(), ..Plan::default() })
    }

    /// Also asks the agents to mark new partitions. A notification is queued even for a marker that is already right,
    /// since a run that died may have changed the marker.
    fn refresh_markers(&self, plan: &Plan) -> Result<()> {
        let Some(partitioning) = self.table.sinks.iter().find_map(|sink| sink.partitioning.as_ref()) else {
            return Ok(());
        };
        let (losing, mut contents, mut calls) = (plan.losing(), ManifestContents::default(), Vec::new());
        let new: HashSet<_> = plan.new.iter().map(|file| &file.path).collect();
        let mut unmarked = Vec::new();
        for partition in plan.partitions() {
            let folder = Folder::new(&self.area.stores, partitioning, partition);
            let is_new = !losing.contains(partition)
                && self.table.partition(partition)?.published.iter().all(|file| new.contains(&file.path));
            calls.push(QueuedCall { partition: partition.to_owned(), is_new });
            folder.refresh(&mut contents)?;
            if partitioning.completeness.is_some() && !losing.contains(partition) && folder.marker()?.is_none() {
                unmarked.push(partition.to_owned());
            }
        }
        self.table.queue_notifications(calls)?;
        Requests::of(&self.area.stores, &partitioning.root).add(unmarked)
    }

    fn each<T: Sync>(&self, doing: &'static str, files: &[T], step: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
        self.show_progress(doing, files.len() as u64);
        in_parallel(files, |file| step(file).inspect(|()| self.progress.inc(1))).into_iter().collect()
    }
}

/// A partition has no marker while its files are exchanged. A rename fails if there is no marker, or if another process
/// has moved it. After any other failure, the renames of the files fail too.
fn move_markers(area: &RewriteArea, plan: &Plan, from: &Location, to: &Location) {
    let [from, to] = [from, to].map(|folder| move |partition| folder.join(&path_in(partition, MARKER)));
    in_parallel(plan.partitions(), |partition| area.store().rename(&from(partition), &to(partition)).ok());
}

/// The hidden file that Hadoop's local file system, and so Flume, keeps beside each file.
fn checksums_of(file: &Location) -> Location {
    file.parent().join(&format!(".{}.crc", file.name()))
}
