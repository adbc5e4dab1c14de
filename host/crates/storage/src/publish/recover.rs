//! Finishes abandoned files. Each is cut to its committed length, given its format's end mark, and committed as closed.
//!
//! A file is abandoned when its writer is fenced. A writer also abandons a file of its own that cannot be published as
//! it is: a spool, which is converted to Parquet here, or a file with the wrong group or ACL, which is copied. The result
//! always has a name that no other attempt uses, and one commit puts it in the original's place.

use std::io::{self, Read};

use weir_core::failpoint::crash_point;

use super::{FilePublisher, copy_into};
use crate::format::spool::{self, Converted};
use crate::ledger::{FileId, FileRecord, FileState, LedgerError, Result};
use crate::store::{Access, Kind, Location, OpenFile, Sealed, in_parallel};

const ONE_USER: &str = "only the user who wrote a file can finish it. Run all of a ledger's agents as that user, \
                        or give them one hdfs.proxyUser";

/// Files are committed as finished after about this many bytes, which bounds the work that a crash wastes.
const ROUND_BYTES: u64 = 256 << 20;
/// The fewest files of a round, so that large files are finished in parallel too.
const ROUND_FILES: usize = 2;

/// The path of a file that is ready to be published, and its measures if it has been converted. `None` if something has
/// deleted the abandoned file.
type Finished = Option<(Location, Option<Converted>)>;

impl FilePublisher {
    /// A file that cannot be recovered does not hold up the others. After an error the call can be tried again.
    pub fn recover_abandoned_files(&self) -> Result<()> {
        self.files.lock().tried.clear();
        self.recover_newly_abandoned_files()
    }

    /// Recovers only the files that no call has tried since the last [`Self::recover_abandoned_files`].
    pub fn recover_newly_abandoned_files(&self) -> Result<()> {
        let tried = self.files.lock().tried.clone();
        let abandoned = || self.writer.own_files(|id, file| file.state == FileState::Abandoned && !tried.contains(id));
        let mut failure = None;
        let mut recovery_paths = Vec::new();
        for (id, file) in abandoned() {
            self.files.lock().tried.insert(id.clone());
            // The folder is created before the new path is committed. Otherwise every retry during a long outage would
            // add a path.
            let recovery_path = self.recovery_path(&id, &file);
            let is_made =
                recovery_paths.iter().any(|(_, other): &(_, Location)| other.parent() == recovery_path.parent());
            let prepare = || {
                file.table().map_or(Ok(()), |table| self.writer.open_table(&table))?;
                self.writer.prepare_staging(&file.root())
            };
            match if is_made { Ok(()) } else { prepare() } {
                Ok(()) => recovery_paths.push((id, recovery_path)),
                Err(error) => failure = Some(error),
            }
        }
        if recovery_paths.is_empty() {
            return failure.map_or(Ok(()), Err);
        }
        self.writer.change(|snapshot| {
            for (id, recovery_path) in &recovery_paths {
                let file = snapshot.files.get_mut(id).filter(|file| file.state == FileState::Abandoned);
                if let Some(file) = file.filter(|file| file.candidate_paths.last() != Some(recovery_path)) {
                    snapshot.orphan_areas.extend([file.staging_area(), recovery_path.parent().parent()]);
                    file.candidate_paths.push(recovery_path.clone());
                }
            }
        })?;

        let mut ready = abandoned();
        ready.retain(|(id, file)| file.candidate_paths.last() == Some(&self.recovery_path(id, file)));
        self.wait_for_former_writers(&ready);
        let mut ready = ready.into_iter().peekable();
        while ready.peek().is_some() {
            let (mut round, mut bytes, mut finished) = (Vec::new(), 0, Vec::new());
            while let Some(next) = ready.next_if(|_| round.len() < ROUND_FILES || bytes < ROUND_BYTES) {
                bytes += next.1.length;
                round.push(next);
            }
            for (id, result) in in_parallel(round, |(id, file)| (id, self.finish(&file))) {
                match result {
                    Ok(path) => finished.push((id, path)),
                    Err(error) => failure = Some(error),
                }
            }
            if !finished.is_empty() {
                self.record_finished(&finished)?;
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// Notes that a reader has consumed the files with these final names, so that no loss is reported if they are gone.
    pub fn note_consumed(&self, final_names: Vec<Location>) {
        self.files.lock().consumed.extend(final_names);
    }

    /// Waits only once for each file, since a fenced writer stops for good when its lease has ended.
    fn wait_for_former_writers(&self, files: &[(FileId, FileRecord)]) {
        let lease_expired = self.files.lock().lease_expired.clone();
        let new_files = files.iter().filter(|(id, _)| !lease_expired.contains(id) && !self.writer.has_begun(id));
        self.writer.wait_for_leases(new_files.filter_map(|(_, file)| file.candidate_paths.last()));
        self.files.lock().lease_expired.extend(files.iter().map(|(id, _)| id.clone()));
    }

    /// A path in this writer's staging folder. No earlier owner knows the path, so none can move the file again.
    fn recovery_path(&self, id: &FileId, file: &FileRecord) -> Location {
        self.writer.staged_path(&file.root(), id)
    }

    fn finish(&self, file: &FileRecord) -> Result<Finished> {
        let Some((recovery_path, earlier)) = file.candidate_paths.split_last() else { return Ok(None) };
        self.move_forward(earlier, recovery_path, Access::Owner).map_err(|error| match error {
            LedgerError::Store(error) if error.kind == Kind::Forbidden => error.with_help(ONE_USER).into(),
            error => error,
        })?;
        crash_point("adopt-after-move");
        let store = self.writer.store(recovery_path);
        if !store.exists(recovery_path)? {
            return Ok(None);
        }
        match store.seal(recovery_path, file.length)? {
            Sealed::Final(found) | Sealed::Held(found) if found < file.length => {
                Err(LedgerError::Short { file: recovery_path.clone(), found, committed: file.length })
            }
            _ if file.is_spool => self.convert(recovery_path, file),
            Sealed::Final(found) if found == file.length && file.ending.is_empty() && file.has_inherited(store) => {
                Ok(Some((recovery_path.clone(), None)))
            }
            _ => self.copy_committed_part(recovery_path, file),
        }
    }

    fn copy_committed_part(&self, original: &Location, file: &FileRecord) -> Result<Finished> {
        self.replace(original, file, |committed_part, copy| {
            let copied = copy_into(committed_part, original, copy)?;
            if copied < file.length {
                return Err(LedgerError::Short { file: original.clone(), found: copied, committed: file.length });
            }
            if !file.ending.is_empty() {
                copy.write(file.ending.clone().into())?;
            }
            Ok(None)
        })
    }

    fn convert(&self, original: &Location, file: &FileRecord) -> Result<Finished> {
        self.replace(original, file, |committed_part, target| {
            let converted = spool::convert(committed_part, target).and_then(|converted| match converted.rows {
                rows if rows == file.events() => Ok(converted),
                rows => Err(io::Error::other(format!("it has {rows} of its {} committed rows", file.events()))),
            });
            converted.map(Some).map_err(|error| LedgerError::Conversion(original.clone(), error))
        })
    }

    /// Makes a new file in staging, which `write` fills from the committed part of the original.
    fn replace(
        &self,
        original: &Location,
        file: &FileRecord,
        write: impl FnOnce(&mut dyn Read, &mut dyn OpenFile) -> Result<Option<Converted>>,
    ) -> Result<Finished> {
        let store = self.writer.store(original);
        let path = self.writer.staged_path(&file.root(), &self.writer.file_id(self.writer.next_file_number()));
        let make = || -> Result<_> {
            let mut new = match file.entry {
                Some(_) => store.origin(&path.parent(), &file.published.parent())?.create(store, &path)?,
                None => store.create(&path, file.access)?,
            };
            let converted = write(&mut store.read(original)?.take(file.length), &mut *new)?;
            new.close()?;
            Ok(converted)
        };
        let converted = make().inspect_err(|_| drop(store.remove(&path)))?;
        crash_point("adopt-after-copy");
        Ok(Some((path, converted)))
    }

    fn record_finished(&self, finished: &[(FileId, Finished)]) -> Result<()> {
        let before = self.writer.snapshot();
        self.writer.change(|snapshot| {
            for (id, path) in finished {
                match (snapshot.files.get_mut(id), path) {
                    (Some(file), Some((path, converted))) => {
                        converted.iter().for_each(|converted| file.mark_converted(*converted));
                        file.mark_closed();
                        file.candidate_paths = vec![path.clone()];
                    }
                    // A missing file still gets its manifest entry, so that the manifest says what is missing.
                    (Some(file), None) if file.entry.is_some() => file.mark_closed(),
                    _ => drop(snapshot.files.remove(id)),
                }
            }
        })?;
        crash_point("adopt-before-removal");
        for (id, path) in finished {
            let Some(file) = before.files.get(id) else { continue };
            let original = self.recovery_path(id, file);
            match path {
                None if self.files.lock().consumed.remove(&file.published) => {}
                None => self.note_removal(file),
                Some((copy, _)) if *copy != original => self.writer.store(&original).remove(&original)?,
                Some(_) => {}
            }
        }
        Ok(())
    }
}
