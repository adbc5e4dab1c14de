//! A rewrite up to its commit: its staging folder, and the compare-and-swap of the table's head.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail, ensure};
use chrono::{NaiveDateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use rustix::process::{Pid, test_kill_process};
use weir_core::failpoint::crash_point;
use weir_core::ids::random_name;
use weir_core::os::machine::hostname;
use weir_parquet::file::{FileSpec, SizeEstimate};
use weir_storage::format::spool::{self, Converted};
use weir_storage::manifest::{Entry, FileEntry, ManifestContents, now};
use weir_storage::store::{
    Access, Kind, Location, OpenFile, Permissions, folder_of, hidden, in_parallel, name_of, path_in, unhidden,
};
use weir_storage::table::hide_metadata;
use weir_storage::table::rewrites::area::{NEW, OLD, Phase};
use weir_storage::table::rewrites::plan::{OldFile, Plan};

use super::Rewriter;
use super::original::Original;

const ID_TIME: &str = "%Y%m%dT%H%M%SZ";
/// Nothing shows whether another host's rewrite is alive, so it is discarded at this age. Discarding a live rewrite
/// only wastes its work.
const LONGEST_STAGING: TimeDelta = TimeDelta::days(7);

/// An agent leaves a table alone while another draft is younger than this.
const USUAL_STAGING: TimeDelta = TimeDelta::hours(1);

type Condition<'a> = &'a dyn Fn(&ManifestContents) -> Result<()>;

/// What a rewrite does to the table.
#[derive(Default)]
pub struct Changes<'a> {
    pub old: Vec<OldFile>,
    pub new: Vec<FileEntry>,
    /// The further entries of the manifest.
    pub entries: Vec<Entry>,
    /// The rewrite commits only if the manifest meets this condition, with no other rewrite in between.
    pub condition: Option<Condition<'a>>,
}

/// A rewrite in staging. Dropping a draft discards it, unless it has been committed.
pub struct Draft<'a> {
    pub rewriter: &'a Rewriter<'a>,
    pub command: &'static str,
    id: String,
    folder: Location,
    /// How the number in each new file's name starts.
    digits: String,
    files: AtomicU64,
    /// For each partition that has been probed, the restriction that a new file would get there.
    usual: Mutex<HashMap<String, Option<Permissions>>>,
    estimates: Mutex<HashMap<Arc<FileSpec>, SizeEstimate>>,
}

impl<'a> Draft<'a> {
    pub fn begin(rewriter: &'a Rewriter<'a>, command: &'static str) -> Result<Self> {
        let id = format!("{}-{}", Utc::now().format(ID_TIME), random_name());
        let digits = format!("{}{:08}", now(), crc32c::crc32c(id.as_bytes()) % 100_000_000);
        let id =
            if rewriter.table.sinks.iter().all(|sink| sink.shape.has_hive_partitions()) { id } else { hidden(&id) };
        let folder = rewriter.area.folder(Phase::Staging, &id);
        let draft = Self {
            rewriter,
            command,
            id,
            folder,
            digits,
            files: AtomicU64::new(0),
            usual: Mutex::default(),
            estimates: Mutex::default(),
        };
        for name in [&format!("{}@{}", std::process::id(), hostname()), NEW, OLD] {
            rewriter.area.store().make_folder(&draft.folder.join(name), Access::Owner)?;
        }
        Ok(draft)
    }

    pub fn id(&self) -> &str {
        unhidden(&self.id)
    }

    pub fn next_digits(&self) -> String {
        format!("{}{:04}", self.digits, self.files.fetch_add(1, Ordering::Relaxed))
    }

    fn staged(&self, path: &str) -> Location {
        self.folder.join(NEW).join(name_of(path))
    }

    /// Creates a staged file with the group and the ACL that its partition gives. `path` is the file's future path in
    /// the table.
    pub fn create(&self, path: &str) -> Result<Box<dyn OpenFile>> {
        let area = &self.rewriter.area;
        let origin = area.store().origin(&self.folder.join(NEW), &area.root.join(folder_of(path)))?;
        Ok(origin.create(area.store(), &self.staged(path))?)
    }

    /// Takes note of more rows, and returns how many bytes of such rows are expected to make one byte of Parquet.
    pub fn estimate_shrinking(&self, spec: &Arc<FileSpec>, rows: &[u8]) -> Result<f64> {
        let mut estimates = self.estimates.lock();
        let estimate = estimates.entry(spec.clone()).or_insert_with(|| SizeEstimate::new(spec, self.rewriter.size));
        estimate.add(rows)?;
        Ok(estimate.shrinking())
    }

    /// Replaces a staged spool with the Parquet file that will have the path `path`.
    pub fn convert(&self, spool: &str, path: &str) -> Result<Converted> {
        let (store, staged, mut file) = (self.rewriter.area.store(), self.staged(spool), self.create(path)?);
        let converted = spool::convert(store.read(&staged)?, &mut *file);
        let converted = converted.with_context(|| format!("cannot convert {staged} to Parquet"))?;
        file.close()?;
        store.remove(&staged)?;
        Ok(converted)
    }

    /// Gives a new file the permissions of an original, if the original is restricted otherwise than its partition's
    /// files would be.
    pub fn restrict_like(&self, path: &str, original: &Original) -> Result<()> {
        let (area, Some(restriction)) = (&self.rewriter.area, &original.restriction) else { return Ok(()) };
        let usual = self.usual_restriction(folder_of(&original.file.path))?;
        if usual.is_some_and(|usual| Permissions { owner: restriction.owner.clone(), ..usual } == *restriction) {
            return Ok(());
        }
        let copied = area.store().copy_permissions(&area.root.join(&original.file.path), &self.staged(path));
        let help = "run this as a member of that file's group, or give the file the group of its folder";
        Ok(copied.map_err(|error| if error.kind == Kind::Forbidden { error.with_help(help) } else { error })?)
    }

    fn usual_restriction(&self, partition: &str) -> Result<Option<Permissions>> {
        let (store, mut known) = (self.rewriter.area.store(), self.usual.lock());
        if !known.contains_key(partition) {
            let probe = path_in(partition, ".probe");
            self.create(&probe)?.close()?;
            known.insert(partition.to_owned(), store.permissions(&self.staged(&probe))?.restriction());
            store.remove(&self.staged(&probe))?;
        }
        Ok(known[partition].clone())
    }

    /// Replaces the old files with the new files.
    pub fn commit(&self, Changes { old, new, entries, condition }: Changes) -> Result<()> {
        let (rewriter, area) = (self.rewriter, &self.rewriter.area);
        let plan = Plan { command: self.command.to_owned(), made: now(), old, new, entries };
        self.record(&plan).context(super::UNCHANGED)?;
        let obstacle = loop {
            let Some(head) = area.head()? else {
                area.make_head(&self.folder)?;
                continue;
            };
            let obstacle = rewriter.exchange(&head)?;
            if unhidden(&head) == unhidden(&self.id) {
                break obstacle;
            }
            // A later rewrite has taken the head, and has finished this rewrite first.
            if !area.store().exists(&self.folder)? {
                break None;
            }
            // From here on no rewrite can touch the table without moving the head, so the check holds if the swap
            // succeeds.
            let meets = |condition: Condition| condition(&rewriter.table.manifest().read()?);
            self.check(&plan).and_then(|()| condition.map_or(Ok(()), meets)).context(super::UNCHANGED)?;
            crash_point("rewrite-before-head");
            area.move_head(&head, &self.id)?;
            crash_point("rewrite-after-head");
        };
        if let Some(obstacle) = obstacle {
            return Err(obstacle.context("the rewrite was undone"));
        }
        // An agent, a purge or an expiry may have deleted the originals already.
        let is_entered = |contents: ManifestContents| {
            plan.old.iter().all(|file| contents.is_retired(&file.path))
                && plan.new.iter().all(|file| contents.file(&file.path).is_some())
        };
        let is_done = area.store().exists(&area.folder(Phase::Done, &self.id))?
            || (plan.paths().next().is_some() && is_entered(rewriter.table.manifest().read()?));
        ensure!(is_done, "another process has undone the rewrite, or discarded it\n  help: run it again");
        if rewriter.deletes_originals || plan.old.is_empty() { area.delete_originals(&self.id) } else { Ok(()) }
    }

    fn record(&self, plan: &Plan) -> Result<()> {
        let (store, root, losing) = (self.rewriter.area.store(), &self.rewriter.area.root, plan.losing());
        let old = self.folder.join(OLD);
        let made = in_parallel(plan.partitions(), |folder| store.make_folder(&old.join(folder), Access::Everyone));
        made.into_iter().collect::<Result<(), _>>()?;
        // Once the originals are out there is no way back, so a partition that would refuse new files must be found
        // now.
        let probe = |folder: &&str| {
            let folder = root.join(folder);
            store.make_folder(&folder, Access::Everyone)?;
            let probe = folder.join(&format!("_weir-{}", self.id));
            store.create(&probe, Access::Everyone)?.close().and_then(|()| store.remove(&probe))
        };
        in_parallel(plan.gaining().difference(&losing), probe).into_iter().collect::<Result<(), _>>()?;
        crash_point("rewrite-before-plan");
        let mut file = store.create(&self.folder.join("plan"), Access::Everyone)?;
        file.write(plan.encode().into())?;
        Ok(file.close()?)
    }

    fn check(&self, plan: &Plan) -> Result<()> {
        let (store, root) = (self.rewriter.area.store(), &self.rewriter.area.root);
        let staged = BTreeSet::from_iter(store.list(&self.folder.join(NEW))?);
        let has_plan = store.exists(&self.folder.join("plan"))?;
        if !has_plan || !plan.new.iter().all(|file| staged.contains(name_of(&file.path))) {
            bail!("something has removed the new files from {}\n  help: run it again", self.folder);
        }
        self.rewriter.table.read_notices()?;
        if let Some(partition) =
            plan.gaining().difference(&plan.losing()).find(|it| self.rewriter.table.has_expired(it))
        {
            bail!("the partition {partition:?} has expired meanwhile\n  help: run it again");
        }
        let mut lengths = HashMap::new();
        for listed in in_parallel(plan.losing(), |folder| self.rewriter.table.partition(folder)) {
            lengths.extend(listed?.published.into_iter().map(|file| (file.path, file.length)));
        }
        plan.old.iter().try_for_each(|file| match lengths.get(&file.path) {
            Some(&length) if length == file.length => Ok(()),
            Some(_) => Err(super::changing_error(&root.join(&file.path))),
            None => Err(super::gone_error(&root.join(&file.path))),
        })
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // If this fails, a later rewrite finds the folder abandoned.
        self.rewriter.area.discard(&self.id, Phase::Staging).ok();
    }
}

impl Rewriter<'_> {
    /// Finishes the rewrite that an earlier command has committed, and removes the drafts of dead commands.
    pub fn recover(&self) -> Result<()> {
        for sink in &self.table.sinks {
            if let Err(error) = hide_metadata(&self.table.stores, &self.table.root, &sink.shape) {
                tracing::warn!("{error:#}");
            }
        }
        if let Some(rewrite) = self.area.unfinished()?.first() {
            tracing::info!("finishing the {} {}", rewrite.plan.command, rewrite.id);
        }
        if let Some(head) = self.area.head()?
            && let Some(obstacle) = self.exchange(&head)?
        {
            tracing::warn!("the rewrite {head} was undone: {obstacle:#}");
        }
        for id in self.area.ids(Phase::Staging)? {
            if is_abandoned(&id, &self.area.store().list(&self.area.folder(Phase::Staging, &id))?) {
                self.area.advance(&id, Phase::Staging, Phase::Trash)?;
            }
        }
        // Errors are ignored: another process may be emptying the trash too, and only its owner can remove a private
        // folder.
        for id in self.area.ids(Phase::Trash)? {
            self.area.store().remove(&self.area.folder(Phase::Trash, &id)).ok();
        }
        Ok(())
    }

    /// Whether another process seems to be writing a draft.
    pub(super) fn is_another_at_work(&self) -> Result<bool> {
        self.recover()?;
        Ok(self.area.ids(Phase::Staging)?.iter().any(|id| age_of(id).is_some_and(|age| age < USUAL_STAGING)))
    }
}

fn age_of(id: &str) -> Option<TimeDelta> {
    Some(Utc::now() - NaiveDateTime::parse_and_remainder(unhidden(id), ID_TIME).ok()?.0.and_utc())
}

/// `names` is the listing of the rewrite's folder, in which one name is `<process id>@<host>`.
fn is_abandoned(id: &str, names: &[String]) -> bool {
    let own_host = names.iter().filter_map(|name| name.split_once('@')).find(|(_, host)| *host == hostname());
    let process = own_host.and_then(|(process, _)| Pid::from_raw(process.parse().ok().filter(|&id| id > 0)?));
    process.is_some_and(|process| test_kill_process(process) == Err(rustix::io::Errno::SRCH))
        || age_of(id).is_some_and(|age| age > LONGEST_STAGING)
}
