//! Reads the whole of a published file, and checks it against its manifest entry.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;
use weir_core::event::Epoch;
use weir_core::failpoint::crash_point;
use weir_storage::format::Format;
use weir_storage::format::read::{self, Kind, Reader, Records};
use weir_storage::manifest::{FileEntry, LineageRun, ManifestContents, TracedRows};
use weir_storage::store::{Kind as Failure, Permissions, folder_of, name_of};
use weir_storage::table::rewrites::plan::OldFile;
use weir_storage::table::{File, Selection};

use super::Rewriter;
use super::name::NamePattern;

/// Each read from HDFS is a request, so reads are large.
const READ_BYTES: usize = 4 << 20;

/// A file that has been read to its end.
pub struct Original<'a> {
    /// The count of events is the manifest entry's if there is one, since an event may be several lines.
    pub file: OldFile,
    pub records: u64,
    /// The kind of the records that reading gives.
    pub kind: Kind,
    /// The file itself is of another kind.
    pub is_converted: bool,
    /// How many values the conversion keeps only in `extra`, because they do not fit.
    pub mismatches: u64,
    pub pattern: NamePattern,
    /// Who may read the file. `None` if everyone who can reach it may.
    pub restriction: Option<Permissions>,
    pub entry: Option<&'a FileEntry>,
}

/// A file that a rewrite skips, and why.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LeftAlone {
    pub file: String,
    pub reason: String,
}

/// Consecutive records of a file that have one lineage and one epoch. That holds only if each event is one record.
pub struct Piece {
    pub records: Records,
    /// How many records of the file come before these.
    pub before: u64,
    pub run: Arc<LineageRun>,
    pub epoch: Option<Epoch>,
}

/// Cuts a file's records into pieces.
struct Cutter {
    rest: std::vec::IntoIter<TracedRows>,
    /// Its count is that of the records that are still to come.
    current: TracedRows,
    done: u64,
}

const NOT_ONE_TO_A_LINE: &str = "its events are not one to a line, so they cannot be told apart";

impl Original<'_> {
    pub fn with_one_record_each(self) -> Result<Self, LeftAlone> {
        match self.records == self.file.events {
            true => Ok(self),
            false => Err(LeftAlone { file: self.file.path, reason: NOT_ONE_TO_A_LINE.to_owned() }),
        }
    }
}

impl Cutter {
    fn new(entry: Option<&FileEntry>) -> Self {
        let current = TracedRows { run: Arc::default(), epoch: None, events: 0 };
        Self { rest: entry.map(FileEntry::traced_rows).unwrap_or_default().into_iter(), current, done: 0 }
    }

    fn cut(&mut self, mut records: Records, mut visit: impl FnMut(Piece) -> Result<()>) -> Result<()> {
        let (mut start, all) = (0, records.values.len() as u64);
        while start < all {
            while self.current.events == 0 {
                // Records beyond the entry's count stay with the last rows.
                let beyond = TracedRows { run: self.current.run.clone(), epoch: self.current.epoch, events: u64::MAX };
                self.current = self.rest.next().unwrap_or(beyond);
            }
            let taken = self.current.events.min(all - start);
            let part = match taken == all {
                true => std::mem::take(&mut records),
                false => records.select(&Vec::from_iter(start as u32..(start + taken) as u32)),
            };
            (start, self.current.events) = (start + taken, self.current.events - taken);
            visit(Piece {
                records: part,
                before: self.done,
                run: self.current.run.clone(),
                epoch: self.current.epoch,
            })?;
            self.done += taken;
        }
        Ok(())
    }
}

impl Rewriter<'_> {
    /// Lists the published files of the chosen partitions, and reads the manifest. A run that writes first recovers any
    /// unfinished rewrite.
    pub fn files(&self, selection: &Selection, applies: bool) -> Result<(Vec<File>, ManifestContents)> {
        if applies {
            self.recover()?;
        } else if !self.area.unfinished()?.is_empty() {
            tracing::warn!("a rewrite is unfinished, so some files are not in place. A run that writes will finish it");
        }
        self.table.read_notices()?;
        let partitions = self.table.partitions(selection)?;
        selection.check(partitions.iter().map(|partition| partition.path.as_str()))?;
        crash_point("rewrite-after-listing");
        // Read the manifest after the listing, since a file enters the manifest before it is published.
        let contents = self.table.manifest().read()?;
        Ok((partitions.into_iter().flat_map(|partition| partition.published).collect(), contents))
    }

    /// Reads a file for the first time. The outer error comes from the store or from `visit`, and ends the command.
    pub(super) fn survey<'a>(
        &self,
        listed: &File,
        contents: &'a ManifestContents,
        visit: impl FnMut(&Kind, Piece) -> Result<()>,
    ) -> Result<Result<Original<'a>, LeftAlone>> {
        let left_alone = |reason: String| Ok(Err(LeftAlone { file: listed.path.clone(), reason }));
        let place = self.area.root.join(&listed.path);
        if contents.is_replaced(&listed.path) {
            if !self.area.store().exists(&place)? {
                return Err(super::gone_error(&place));
            }
            return left_alone("an earlier rewrite has replaced a file of this name".into());
        }
        if contents.file(&listed.path).is_none() && self.flume_may_be_writing {
            return left_alone("Flume may have it open under this name. If not, pass --flume-stopped".into());
        }
        let (mut file, own_kind, mismatches) =
            match self.scan(&listed.path, listed.length, contents.file(&listed.path), visit)? {
                Ok(found) => found,
                Err(error) => return left_alone(error.to_string()),
            };
        let (entry, records) = (contents.file(&listed.path), file.events);
        if let Some(entry) = entry {
            if (entry.length, entry.checksum) != (file.length, file.checksum) {
                return left_alone("it has been altered since it was published".into());
            }
            file.events = entry.events;
        }
        let kind = self.conversion.as_ref().map_or(&own_kind, |conversion| &conversion.kind).clone();
        let (is_converted, mut pattern) = (kind != own_kind, NamePattern::of(name_of(&listed.path)));
        if is_converted && records != file.events {
            return left_alone(NOT_ONE_TO_A_LINE.into());
        }
        if kind.format != own_kind.format {
            pattern.extension = kind.format.extension().to_owned();
        }
        let restriction = match self.area.store().permissions(&place) {
            Err(error) if error.kind == Failure::NotFound => return Err(super::gone_error(&place)),
            found => found?.restriction(),
        };
        Ok(Ok(Original { file, records, kind, is_converted, mismatches, pattern, restriction, entry }))
    }

    /// Fails unless the file is as it was at the first reading.
    pub(super) fn read_again(&self, original: &Original, mut visit: impl FnMut(Piece) -> Result<()>) -> Result<()> {
        let OldFile { path, length, checksum, .. } = &original.file;
        let place = self.area.root.join(path);
        match self.scan(path, *length, original.entry, |_, piece| visit(piece))? {
            Ok((found, ..)) if (found.length, found.checksum) == (*length, *checksum) => Ok(()),
            Ok(_) => Err(super::changing_error(&place)),
            Err(error) => anyhow::bail!("cannot read {place}: {error}"),
        }
    }

    /// Counts the records of a file that any program may have written.
    pub(super) fn measure(&self, path: &str, length: u64) -> Result<io::Result<OldFile>> {
        let counted = self.read_with(path, length, |source| Ok(read::count(source, path, self.format_of(path))))?;
        Ok(counted.map(|(file, events)| OldFile { events, ..file }))
    }

    /// Returns the file as it was found, its own kind, and how many values did not fit in its conversion.
    fn scan(
        &self,
        path: &str,
        length: u64,
        entry: Option<&FileEntry>,
        mut visit: impl FnMut(&Kind, Piece) -> Result<()>,
    ) -> Result<io::Result<(OldFile, Kind, u64)>> {
        let (mut events, mut cutter) = (0, Cutter::new(entry));
        let scanned = self.read_with(path, length, |source| {
            let mut reader = match Reader::open(source, path, self.format_of(path)) {
                Ok(reader) => reader,
                Err(error) => return Ok(Err(error)),
            };
            let mut conversion =
                self.conversion.as_ref().and_then(|it| it.of_file(&reader.kind, self.table.values_of(path)));
            let mut convert = |records: Records| match &mut conversion {
                Some(conversion) => conversion.convert(&records),
                None => Ok(records),
            };
            loop {
                match reader.next_records().and_then(|records| records.map(&mut convert).transpose()) {
                    Ok(Some(records)) => {
                        events += records.values.len() as u64;
                        let kind = self.conversion.as_ref().map_or(&reader.kind, |it| &it.kind);
                        cutter.cut(records, |piece| visit(kind, piece))?;
                    }
                    ended => return Ok(ended.map(|_| (reader.kind, conversion.map_or(0, |it| it.mismatches)))),
                }
            }
        })?;
        Ok(scanned.map(|(file, (kind, mismatches))| (OldFile { events, ..file }, kind, mismatches)))
    }

    fn format_of(&self, path: &str) -> Format {
        let is_own = self.sink.shape.is_partition(folder_of(path));
        self.table.sink_of(folder_of(path)).filter(|_| !is_own).unwrap_or(self.sink).format
    }

    /// Returns the file's length and checksum as `read` has found them. The inner error is about the file's contents.
    fn read_with<T>(
        &self,
        path: &str,
        length: u64,
        read: impl FnOnce(BufReader<&mut Measured>) -> Result<io::Result<T>>,
    ) -> Result<io::Result<(OldFile, T)>> {
        let (store, place) = (self.area.store(), self.area.root.join(path));
        let source = match store.read(&place) {
            Ok(source) => source,
            Err(error) if error.kind == Failure::NotFound => return Err(super::gone_error(&place)),
            Err(error) if error.kind == Failure::Forbidden => return Ok(Err(io::Error::other(error.cause))),
            Err(error) => return Err(error.into()),
        };
        let mut source = Measured { source, length: 0, checksum: 0, progress: &self.progress };
        let buffer = usize::try_from(length).unwrap_or(READ_BYTES).clamp(4096, READ_BYTES);
        let found = read(BufReader::with_capacity(buffer, &mut source))?;
        if found.is_err() && !store.exists(&place)? {
            return Err(super::gone_error(&place));
        }
        let file = OldFile { path: path.to_owned(), events: 0, length: source.length, checksum: source.checksum };
        Ok(found.map(|found| (file, found)))
    }
}

struct Measured<'a> {
    source: Box<dyn Read>,
    length: u64,
    checksum: u32,
    progress: &'a ProgressBar,
}

impl Read for Measured<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer)?;
        self.length += read as u64;
        self.checksum = crc32c::crc32c_append(self.checksum, &buffer[..read]);
        self.progress.inc(read as u64);
        Ok(read)
    }
}
