//! Reads the whole of a published file, and checks it against its manifest entry.

use std::io::{self, BufReader, Read};

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;
use weir_storage::format::read::{Kind, Reader, Records};
use weir_storage::manifest::{FileEntry, ManifestContents};
use weir_storage::store::{Kind as Failure, Permissions, name_of};
use weir_storage::table::File;
use weir_storage::table::rewrites::plan::OldFile;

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

impl Rewriter<'_> {
    /// Reads a file for the first time. The outer error comes from the store or from `visit`, and ends the command.
    pub(super) fn survey<'a>(
        &self,
        listed: &File,
        contents: &'a ManifestContents,
        visit: impl FnMut(&Kind, Records) -> Result<()>,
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
        let (mut file, own_kind, mismatches) = match self.scan(&listed.path, listed.length, visit)? {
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
            return left_alone("its events are not one to a line, so they cannot be told apart".into());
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
    pub(super) fn read_again(&self, original: &Original, mut visit: impl FnMut(Records) -> Result<()>) -> Result<()> {
        let OldFile { path, length, checksum, .. } = &original.file;
        let place = self.area.root.join(path);
        match self.scan(path, *length, |_, records| visit(records))? {
            Ok((found, ..)) if (found.length, found.checksum) == (*length, *checksum) => Ok(()),
            Ok(_) => Err(super::changing_error(&place)),
            Err(error) => anyhow::bail!("cannot read {place}: {error}"),
        }
    }

    /// Returns the file as it was found, its own kind, and how many values did not fit in its conversion.
    fn scan(
        &self,
        path: &str,
        length: u64,
        mut visit: impl FnMut(&Kind, Records) -> Result<()>,
    ) -> Result<io::Result<(OldFile, Kind, u64)>> {
        let (store, place) = (self.area.store(), self.area.root.join(path));
        let source = match store.read(&place) {
            Ok(source) => source,
            Err(error) if error.kind == Failure::NotFound => return Err(super::gone_error(&place)),
            Err(error) if error.kind == Failure::Forbidden => return Ok(Err(io::Error::other(error.cause))),
            Err(error) => return Err(error.into()),
        };
        let mut source = Measured { source, length: 0, checksum: 0, progress: &self.progress };
        let buffer = usize::try_from(length).unwrap_or(READ_BYTES).clamp(4096, READ_BYTES);
        let mut events = 0;
        let kind = match Reader::open(BufReader::with_capacity(buffer, &mut source), path, self.sink.format) {
            Err(error) => Err(error),
            Ok(mut reader) => {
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
                            visit(self.conversion.as_ref().map_or(&reader.kind, |it| &it.kind), records)?;
                        }
                        ended => break ended.map(|_| (reader.kind, conversion.map_or(0, |it| it.mismatches))),
                    }
                }
            }
        };
        if kind.is_err() && !store.exists(&place)? {
            return Err(super::gone_error(&place));
        }
        let file = OldFile { path: path.to_owned(), events, length: source.length, checksum: source.checksum };
        Ok(kind.map(|(kind, mismatches)| (file, kind, mismatches)))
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
