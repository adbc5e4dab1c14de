//! An output file while a writer is filling it.

use std::sync::Arc;

use bytes::Bytes;
use weir_core::event::Batch;

use super::snapshot::{FileId, FileRecord, FileState};
use super::{Result, Writer};
use crate::format::Format;
use crate::store::{Access, Kind, Location, OpenFile};

/// The names of a new file: its number in staging, and its final name.
pub struct FileNames {
    /// From [`Writer::next_file_number`].
    pub number: u64,
    pub published: Location,
}

/// The file is created by the first write, and stays in the writer's staging folder until it is published.
pub struct StagedFile {
    writer: Arc<Writer>,
    id: FileId,
    record: FileRecord,
    file: Option<Box<dyn OpenFile>>,
    /// An event may have no bytes, so the length does not show whether there is anything to commit.
    is_synced: bool,
}

impl StagedFile {
    pub fn new(writer: &Arc<Writer>, root: &Location, names: FileNames, access: Access) -> Self {
        let id = writer.file_id(names.number);
        let candidate_paths = vec![writer.staged_path(root, &id)];
        let (owner, published) = (writer.id.clone(), names.published);
        let record = FileRecord {
            owner,
            state: FileState::Open,
            length: 0,
            access,
            candidate_paths,
            published,
            ending: Vec::new(),
            entry: None,
            inherited: None,
            is_spool: false,
        };
        Self { writer: writer.clone(), id, record, file: None, is_synced: true }
    }

    /// Notes what the format needs once the file is closed, whether this writer closes the file or a successor does.
    pub fn in_format(mut self, format: Format) -> Self {
        (self.record.ending, self.record.is_spool) = (format.ending().to_vec(), format == Format::Parquet);
        self
    }

    /// Makes this a file of the table at its root, which gets an entry in that table's manifest.
    pub fn with_manifest_entry(mut self) -> Self {
        self.record.entry = Some(Arc::default());
        self
    }

    /// Counts events in the file's manifest entry. Their bytes must be written before the next sync.
    pub fn count_events(&mut self, batch: &Batch, events: &[u32], are_late: bool) {
        if let Some(entry) = self.record.entry.as_mut().filter(|_| !events.is_empty()) {
            Arc::make_mut(entry).add_events(batch, events, are_late);
            self.is_synced = false;
        }
    }

    pub fn published_name(&self) -> &Location {
        &self.record.published
    }

    pub fn is_synced(&self) -> bool {
        self.is_synced
    }

    /// See [`OpenFile::room`].
    pub fn room(&self) -> Option<u64> {
        self.file.as_ref()?.room()
    }

    pub fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.record.count_bytes(&bytes);
        self.is_synced &= bytes.is_empty();
        let mut file = self.take_file()?;
        file.write(bytes)?;
        self.file = Some(file);
        Ok(())
    }

    /// Syncs the file, and returns what the next commit must record. `None` if nothing has been written since the last
    /// call.
    pub fn sync(&mut self) -> Result<Option<(FileId, FileRecord)>> {
        if self.is_synced {
            return Ok(None);
        }
        let file = self.take_file()?;
        self.file.insert(file).sync()?;
        self.is_synced = true;
        Ok(Some((self.id.clone(), self.record.clone())))
    }

    /// Closes the file, and returns what the next commit must record.
    pub fn close(mut self) -> Result<(FileId, FileRecord)> {
        fail::fail_point!("close-file", |_| {
            Err(crate::store::StoreError::new(
                crate::store::Kind::Other,
                "close",
                &self.record.candidate_paths[0],
                "failpoint",
            )
            .into())
        });
        let mut file = self.take_file()?;
        if self.record.is_spool || !self.record.has_inherited(self.writer.store(&self.record.published)) {
            // Recovery converts or copies an abandoned file, and the result gets the group and the ACL that the
            // partition gives now.
            file.close()?;
            return Ok((self.id, FileRecord { state: FileState::Abandoned, ..self.record }));
        }
        if !self.record.ending.is_empty() {
            file.write(self.record.ending.clone().into())?;
        }
        file.close()?;
        self.record.mark_closed();
        Ok((self.id, self.record))
    }

    fn take_file(&mut self) -> Result<Box<dyn OpenFile>> {
        self.writer.renew_lease(&self.record.candidate_paths[0])?;
        self.file.take().map_or_else(|| self.create(), Ok)
    }

    fn create(&mut self) -> Result<Box<dyn OpenFile>> {
        let FileRecord { candidate_paths, published, access, entry, inherited, .. } = &mut self.record;
        let (staged, store) = (&candidate_paths[0], self.writer.store(published));
        match entry.is_some().then(|| store.origin(&staged.parent(), &published.parent())) {
            Some(Ok(origin)) => {
                *inherited = Some(origin.inheritance.clone());
                Ok(origin.create(store, staged)?)
            }
            Some(Err(error)) if error.kind == Kind::Unreachable => Err(error.into()),
            // A partition that refuses the agent must not hold up other partitions, so the file is created anyway.
            Some(Err(_)) | None => Ok(store.create(staged, *access)?),
        }
    }
}
