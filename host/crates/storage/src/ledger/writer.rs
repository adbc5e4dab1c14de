//! A writer: one run of a flow in one agent, from a start or a rewind until the next rewind or stop.
//!
//! A writer registers in the ledger, commits, and fences other writers. Once it is fenced, all its commits fail.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_core::failpoint::crash_point;
use weir_core::ids::random_name;

use super::head::{Head, Ledger};
use super::lease::Lease;
use super::snapshot::{FileId, FileRecord, FileState, LiveWriter, Snapshot, Unwritten, Update, WriterId};
use super::{LedgerError, LedgerInstance, PendingUpdate, Result};
use crate::manifest::{CommittedCounts, Entry, Reads};
use crate::store::{Access, Location, Store, Stores};

const COMMIT_ATTEMPTS: usize = 100;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How a writer joins a ledger.
pub struct Registration<'a> {
    /// The agent's name, which stays the same across restarts. Earlier writers of this agent are fenced.
    pub agent: &'a str,
    /// For a ledger that agents share: a writer that commits nothing for this long is fenced. With `None`, every
    /// earlier writer is fenced at once.
    pub peer_timeout: Option<Duration>,
    /// The folders under which the flow publishes files.
    pub roots: &'a [Location],
}

/// What one commit records.
#[derive(Default)]
pub struct Checkpoint {
    pub files: Vec<(FileId, FileRecord)>,
    /// The writer's counts since it registered, if its flow writes tables.
    pub counts: Option<CommittedCounts>,
    /// The tallies and stretches that have changed, each with the root of its table.
    pub entries: Vec<(Location, Arc<Entry>)>,
    /// Present if the flow tracks completeness, or fills a channel for a flow that does.
    pub pending: Option<PendingUpdate>,
    /// The source's name, the source partition's name and the update, in the order in which to apply them.
    updates: Vec<(String, String, Update)>,
    /// The reads of each source, by its name.
    reads: Vec<(String, Reads)>,
}

impl Checkpoint {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.updates.is_empty() && self.reads.is_empty()
    }

    pub fn add_reads(&mut self, source: &str, reads: Reads) {
        self.reads.extend((!reads.is_empty()).then(|| (source.to_owned(), reads)));
    }

    pub fn add_progress(&mut self, source: &str, progress: Vec<(String, Update)>) {
        self.updates.extend(progress.into_iter().map(|(partition, update)| (source.to_owned(), partition, update)));
    }
}

pub struct Writer {
    pub(super) ledger: Ledger,
    pub(super) id: WriterId,
    pub(super) ledger_id: String,
    /// `None` if agents share the ledger.
    pub(super) instance: Option<LedgerInstance>,
    pub(super) open_tables: Mutex<BTreeSet<Location>>,
    head: Mutex<Head>,
    /// Held for the whole of a commit, while `head` stays free to be read.
    committing: Mutex<()>,
    /// The files that have been published. The next commit removes them from the ledger.
    published: Mutex<HashSet<FileId>>,
    /// The entries that were last added to each table's manifest. Each commit removes them from the ledger.
    in_manifests: Mutex<Unwritten>,
    files_begun: AtomicU64,
    checkpoints: AtomicU64,
    bytes_to_convert: AtomicU64,
    peer_timeout: Duration,
    pub(super) lease: Option<Lease>,
    /// Each other writer's count of commits, and when that count was first seen.
    heartbeats: Mutex<HashMap<WriterId, (u64, Instant)>>,
}

impl Writer {
    /// Adds a new writer to the ledger. This is the only commit that a writer makes before it is live.
    pub fn register(ledger: &Ledger, registration: &Registration) -> Result<Self> {
        for _ in 0..COMMIT_ATTEMPTS {
            // An attempt that seemed to fail may have succeeded, and its writer may have been fenced since. So no id is
            // tried twice.
            let id = WriterId(random_name());
            let head = ledger.read(None)?;
            let mut next = Snapshot::clone(&head.snapshot);
            for (earlier, member) in &head.snapshot.writers {
                if registration.peer_timeout.is_none() || member.agent == registration.agent {
                    next.fence(earlier);
                }
            }
            let instance = registration.peer_timeout.is_none().then(|| LedgerInstance::here(&ledger.folder));
            if let Some(former) = next.folder.replace(ledger.folder.clone()).filter(|_| instance.is_some()) {
                // The dead letters beside a ledger are moved or copied together with the ledger.
                let letters = former.parent().join("_weir");
                next.move_areas(&former.parent(), &ledger.folder.parent(), |area| area.below(&letters).is_some());
            }
            let areas: BTreeSet<_> = registration.roots.iter().map(|root| staging_area(root, &next.ledger)).collect();
            let (agent, counts) = (registration.agent.to_owned(), CommittedCounts::default());
            next.writers.insert(id.clone(), LiveWriter { agent, commits: 0, areas, counts, reads: None });
            next.inherit_files(&id);
            next.migrate_dropped();
            if let Some(head) = ledger.replace(&head, next)? {
                return Ok(Self {
                    ledger: ledger.clone(),
                    id,
                    ledger_id: head.snapshot.ledger.clone(),
                    instance,
                    open_tables: Mutex::default(),
                    head: Mutex::new(head),
                    committing: Mutex::default(),
                    published: Mutex::default(),
                    in_manifests: Mutex::default(),
                    files_begun: AtomicU64::new(0),
                    checkpoints: AtomicU64::new(0),
                    bytes_to_convert: AtomicU64::new(0),
                    peer_timeout: registration.peer_timeout.unwrap_or(Duration::MAX),
                    lease: registration.peer_timeout.map(|_| Lease::default()),
                    heartbeats: Mutex::default(),
                });
            }
        }
        Err(LedgerError::Busy(ledger.folder.clone()))
    }

    pub fn id(&self) -> &WriterId {
        &self.id
    }

    pub fn ledger_folder(&self) -> &Location {
        &self.ledger.folder
    }

    /// The ledger as this writer's last commit left it.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.head.lock().snapshot.clone()
    }

    /// The writers that were live at this writer's last commit.
    pub fn peers(&self) -> Vec<WriterId> {
        self.snapshot().writers.keys().cloned().collect()
    }

    /// Creates this writer's staging folder under the root, which also shows that the store can be written to. The
    /// folder is private, since its files may be for partitions that fewer users can read than the root.
    pub fn prepare_staging(&self, root: &Location) -> Result<()> {
        let folder = self.staging(root);
        Ok(self.store(&folder).make_folder(&folder, Access::Owner)?)
    }

    pub fn commit(&self, checkpoint: &Checkpoint) -> Result<Arc<Snapshot>> {
        let number = self.checkpoints.fetch_add(1, Ordering::Relaxed);
        let committed = self.change(|snapshot| {
            snapshot.apply_pending_update(&self.id, checkpoint);
            snapshot.note_reads(&self.id, number, &checkpoint.reads);
            snapshot.files.extend(checkpoint.files.iter().cloned());
            for (table, entry) in &checkpoint.entries {
                snapshot.unwritten.entry(table.clone()).or_default().insert(entry.key(), entry.clone());
            }
            if let Some((member, counts)) = snapshot.writers.get_mut(&self.id).zip(checkpoint.counts.as_ref()) {
                member.counts = counts.clone();
            }
            for (source, partition, update) in &checkpoint.updates {
                snapshot.update(&self.id, source, partition, update);
            }
            self.silent_writers(snapshot).iter().for_each(|writer| snapshot.fence(writer));
        })?;
        if !checkpoint.files.is_empty() {
            crash_point("files-after-commit");
        }
        Ok(committed)
    }

    /// Records where the dead letters are. This writer will have a staging folder under the first root.
    pub fn record_letter_roots(&self, roots: &[Location]) -> Result<()> {
        let record = |snapshot: &mut Snapshot| {
            snapshot.letter_roots = roots.to_vec();
            let areas = roots.first().map(|root| staging_area(root, &self.ledger_id));
            snapshot.writers.entry(self.id.clone()).and_modify(|member| member.areas.extend(areas));
        };
        self.change(record).map(drop)
    }

    /// Makes a commit that records nothing, to show that the writer is alive.
    pub fn heartbeat(&self) -> Result<()> {
        self.change(|_| ()).map(drop)
    }

    /// The writers that have not committed for the timeout. Fencing is always safe, so this clock affects only
    /// progress.
    fn silent_writers(&self, snapshot: &Snapshot) -> Vec<WriterId> {
        let mut heartbeats = self.heartbeats.lock();
        heartbeats.retain(|id, (commits, _)| snapshot.writers.get(id).is_some_and(|member| member.commits == *commits));
        let others = snapshot.writers.iter().filter(|(id, _)| **id != self.id);
        let silent = others.filter(|(id, member)| {
            heartbeats.entry((*id).clone()).or_insert_with(|| (member.commits, Instant::now())).1.elapsed()
                >= self.peer_timeout
        });
        silent.map(|(id, _)| id.clone()).collect()
    }

    /// Whether other writers had files at this writer's last commit.
    pub fn peers_have_files(&self) -> bool {
        self.snapshot().files.values().any(|file| file.owner != self.id)
    }

    /// Fences all other writers, and inherits their files. This is for when they are known to be gone.
    pub fn fence_peers(&self) -> Result<()> {
        let peers: Vec<_> = self.peers().into_iter().filter(|peer| *peer != self.id).collect();
        self.change(|snapshot| peers.iter().for_each(|peer| snapshot.fence(peer))).map(drop)
    }

    /// Fences this writer itself. Its unpublished files go to the next writer that commits.
    pub(crate) fn leave(&self) -> Result<()> {
        self.change(|snapshot| snapshot.fence(&self.id)).map(drop)
    }

    /// This writer's committed files that are not published yet, and for which `is_wanted` holds.
    pub(crate) fn own_files(&self, is_wanted: impl Fn(&FileId, &FileRecord) -> bool) -> Vec<(FileId, FileRecord)> {
        let (published, snapshot) = (self.published.lock(), self.snapshot());
        let own = snapshot.files.iter().filter(|(id, file)| file.owner == self.id && !published.contains(id));
        own.filter(|(id, file)| is_wanted(id, file)).map(|(id, file)| (id.clone(), file.clone())).collect()
    }

    /// How many of this writer's files are neither being written nor published.
    pub fn files_waiting(&self) -> usize {
        self.count_own_files(|file| file.state != FileState::Open)
    }

    /// The size of this writer's closed spools, as of its last commit. This is cheap enough to ask for each batch.
    pub fn bytes_to_convert(&self) -> u64 {
        self.bytes_to_convert.load(Ordering::Relaxed)
    }

    pub fn files_unpublished(&self) -> usize {
        self.count_own_files(|_| true)
    }

    fn count_own_files(&self, is_wanted: impl Fn(&FileRecord) -> bool) -> usize {
        let (published, snapshot) = (self.published.lock(), self.snapshot());
        let own = snapshot.files.iter().filter(|(id, file)| file.owner == self.id && !published.contains(id));
        own.filter(|(_, file)| is_wanted(file)).count()
    }

    /// Lets the next commit remove a published file from the ledger.
    pub(crate) fn note_published(&self, file: &FileId) {
        self.published.lock().insert(file.clone());
    }

    /// Lets the next commit remove the table's entries that `snapshot` has, unless they have changed by then.
    pub(crate) fn note_in_manifest(&self, table: &Location, snapshot: &Snapshot) {
        self.in_manifests.lock().extend(snapshot.unwritten.get(table).map(|entries| (table.clone(), entries.clone())));
    }

    /// The snapshot's entries that their tables' manifests still lack.
    pub(crate) fn unwritten(&self, snapshot: &Snapshot) -> Unwritten {
        let (mut unwritten, written) = (snapshot.unwritten.clone(), self.in_manifests.lock());
        unwritten.retain(|table, entries| {
            entries.retain(|key, entry| written.get(table).and_then(|written| written.get(key)) != Some(entry));
            !entries.is_empty()
        });
        unwritten
    }

    /// Commits a change. The change must be idempotent, because an attempt that seemed to fail may have succeeded.
    pub(crate) fn change(&self, change: impl Fn(&mut Snapshot)) -> Result<Arc<Snapshot>> {
        self.change_opening(None, change)
    }

    /// Like [`Self::change`], and also opens `table`. No other thread sees the change until it is backed up.
    pub(super) fn change_opening(
        &self,
        table: Option<&Location>,
        change: impl Fn(&mut Snapshot),
    ) -> Result<Arc<Snapshot>> {
        let _committing = self.committing.lock();
        let backups = self.list_backups(table)?;
        let published = self.published.lock().clone();
        for attempt in 0..COMMIT_ATTEMPTS {
            let (started, head) = (Instant::now(), self.current_head()?);
            let mut next = Snapshot::clone(&head.snapshot);
            match next.writers.get_mut(&self.id) {
                Some(member) => member.commits += 1,
                #[cfg(test)]
                None if super::model::SKIPS_LIVENESS_TEST.get() => {}
                None => return Err(LedgerError::Fenced),
            }
            self.count_backups(&backups, &mut next)?;
            change(&mut next);
            next.files.retain(|file, _| !published.contains(file));
            next.unwritten = self.unwritten(&next);
            next.inherit_files(&self.id);
            if let Some(head) = self.ledger.replace(&head, next)? {
                crash_point("commit-before-backup");
                self.back_up(&backups, &head.snapshot)?;
                self.open_tables.lock().extend(table.cloned());
                // The lock is held until the head is replaced, so that no thread takes these files for unpublished.
                let mut still_listed = self.published.lock();
                still_listed.retain(|file| !published.contains(file));
                *self.head.lock() = head.clone();
                self.bytes_to_convert.store(head.snapshot.bytes_to_convert(&self.id), Ordering::Relaxed);
                return Ok(head.snapshot);
            }
            // The pause is random, because writers that all try again at once would collide again.
            std::thread::sleep(started.elapsed().mul_f64(fastrand::f64() * attempt.min(4) as f64).min(LONGEST_PAUSE));
        }
        Err(LedgerError::Busy(self.ledger.folder.clone()))
    }

    /// Reads the ledger as it is now, with what other writers have committed.
    pub(crate) fn read_latest(&self) -> Result<Arc<Snapshot>> {
        Ok(self.current_head()?.snapshot)
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn stores(&self) -> &Stores {
        &self.ledger.stores
    }

    pub(crate) fn current_head(&self) -> Result<Head> {
        let known = self.head.lock().clone();
        self.ledger.read(Some(&known))
    }

    pub(crate) fn is_live(&self) -> Result<bool> {
        Ok(self.current_head()?.snapshot.writers.contains_key(&self.id))
    }

    pub(crate) fn store(&self, location: &Location) -> &dyn Store {
        self.ledger.stores.of(location)
    }

    pub(super) fn staging(&self, root: &Location) -> Location {
        staging_area(root, &self.ledger_id).join(&self.id.0)
    }

    /// The dot hides the file from Impala, which looks inside `_weir` in a table with no partitions.
    pub(crate) fn staged_path(&self, root: &Location, file: &FileId) -> Location {
        self.staging(root).join(&format!(".{}", file.0))
    }

    /// A number that no other file of this writer has.
    pub fn next_file_number(&self) -> u64 {
        self.files_begun.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(crate) fn has_begun(&self, file: &FileId) -> bool {
        file.0.starts_with(&self.id.0)
    }

    pub(crate) fn file_id(&self, number: u64) -> FileId {
        FileId(format!("{}-{number}", self.id))
    }
}

/// A ledger's staging area, which holds its writers' staging folders and its backups. It is under the table's root so
/// that a rename reaches the partitions, and under a name that Hive skips.
pub(crate) fn staging_area(root: &Location, ledger_id: &str) -> Location {
    root.join("_weir").join(ledger_id)
}
