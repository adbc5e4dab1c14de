//! Checks a table's files against its manifest, while agents and rewrites may be running.
//!
//! The manifest is read after the listing, so each listed file that Weir wrote has its entry. A file that has an entry
//! and is not in the listing is only a suspect, until `search` has looked wherever it could be.

mod report;
mod search;
mod sources;
mod stranded;

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;

pub use self::report::{Balance, Finding, GapFinding, Report, State};
use super::{File, QueuedCall, Selection, Table};
use crate::manifest::{Acknowledged, Entry, FileEntry, GapKind, ManifestContents, Retired, Stranded, now};
use crate::store::{Kind, Location, StoreError, folder_of, in_parallel, name_of};

/// Each read from HDFS is a request, so reads are large.
const READ_BYTES: u64 = 4 << 20;
/// The number in a Flume file's name starts at the time in milliseconds. Weir's names have more digits.
const FLUME_DIGITS: usize = 13;

pub struct Verifier<'a> {
    pub table: &'a Table,
    pub selection: &'a Selection,
    /// Whether to read the files and compare their checksums. Otherwise only lengths are compared.
    pub reads_files: bool,
    /// How long to wait for a rewrite to end.
    pub rewrite_timeout: Duration,
    /// Stranded events that have been found outside the table, such as in this host's channels.
    pub stranded: &'a [Stranded],
    /// Counts the bytes that have been checked.
    pub progress: &'a ProgressBar,
}

impl Verifier<'_> {
    pub fn run(&self) -> Result<Report> {
        let (table, mut report) = (self.table, Report::default());
        let partitions = table.partitions(self.selection)?;
        let mut contents = table.manifest().read()?;
        report.flows = self.balances(&mut contents)?;
        let listed = partitions.iter().map(|partition| partition.path.as_str());
        self.selection
            .check(BTreeSet::from_iter(listed.chain(contents.files().map(FileEntry::partition))).iter().copied())?;

        let (mut present, mut suspects, mut listed_though_replaced) = (Vec::new(), Vec::new(), Vec::new());
        for partition in &partitions {
            report.files_in_use += partition.in_use.len() as u64;
            let hidden_with_entry = partition.hidden.iter().filter(|file| contents.file(&file.path).is_some());
            for file in partition.published.iter().chain(hidden_with_entry) {
                match contents.file(&file.path) {
                    _ if contents.is_replaced(&file.path) => listed_though_replaced.push(file),
                    Some(entry) => present.push((file, entry)),
                    None if has_flume_name(&file.path) => report.note(State::Flume, &file.path, None, None),
                    None => report.note(State::Unknown, &file.path, None, None),
                }
            }
        }
        let seen: HashSet<_> = present.iter().map(|(file, _)| &file.path).collect();
        for entry in contents.live_files().filter(|it| !seen.contains(&it.path)) {
            match table.sink_of(entry.partition()) {
                _ if !self.selection.includes(entry.partition()) => {}
                Some(_) => suspects.push(entry.clone()),
                None => report.files_elsewhere += 1,
            }
        }
        for file in listed_though_replaced {
            // The listing may be from before the rewrite that replaced the file.
            if table.store().exists(&table.root.join(&file.path))? {
                let detail = "a rewrite has put its events in other files".to_owned();
                report.note(State::Repeated, &file.path, contents.file(&file.path), Some(detail));
            }
        }
        suspects.extend(self.compare(present, &mut report)?);
        self.search(suspects, &mut contents, &mut report)?;
        sources::check(&contents, &mut report);
        let files = self.stranded_files(&partitions, &contents)?;
        files.iter().chain(self.stranded).for_each(|stranded| report.note_stranded(stranded, &contents));
        report.sort_gaps();
        report.findings.sort_by(|one, other| (one.state, &one.file).cmp(&(other.state, &other.file)));
        Ok(report)
    }

    /// Retires the missing files, so that no later verification reports them.
    pub fn forget(&self, report: &mut Report) -> Result<()> {
        let mut missing = Vec::new();
        for finding in report.findings.iter_mut().filter(|finding| finding.state == State::Missing) {
            missing.push(finding.file.clone());
            finding.state = State::Forgotten;
        }
        self.retire(missing, Vec::new())
    }

    /// Records that the operator knows of the gaps in the report. Later gaps are still reported.
    pub fn acknowledge(&self, report: &mut Report) -> Result<()> {
        let (mut keys, mut removed) = (BTreeSet::new(), Vec::new());
        for gap in report.gaps.iter_mut().filter(|gap| !gap.is_acknowledged) {
            keys.insert(gap.key.clone());
            removed.extend((gap.kind == GapKind::RemovedFile).then(|| gap.stream.clone()));
            gap.is_acknowledged = true;
        }
        self.retire(removed, keys.into_iter().map(|key| Entry::Acknowledged(Acknowledged { key, at: now() })).collect())
    }

    /// Retires files, so that they are not looked for again and markers leave them out. `entries` go into the same
    /// manifest file.
    fn retire(&self, files: Vec<String>, mut entries: Vec<Entry>) -> Result<()> {
        let retired = Vec::from_iter(files.into_iter().map(|path| Retired { path, at: now(), is_replaced: false }));
        // Markers count only listed files, so they can be revised first. After a crash the files can still be
        // forgotten.
        let (table, partitions) =
            (self.table, BTreeSet::from_iter(retired.iter().map(|retired| folder_of(&retired.path))));
        table.revise_markers(partitions.iter().copied()).context("nothing was forgotten")?;
        table.queue_notifications(
            partitions.into_iter().map(|it| QueuedCall { partition: it.to_owned(), is_new: false }).collect(),
        )?;
        entries.extend(retired.into_iter().map(Entry::Retired));
        if !entries.is_empty() {
            self.table.manifest().add(entries)?;
        }
        Ok(())
    }

    /// Returns the entries of the files that have gone since they were listed.
    fn compare(&self, files: Vec<(&File, &FileEntry)>, report: &mut Report) -> Result<Vec<FileEntry>> {
        self.progress.inc_length(files.iter().map(|(file, _)| file.length).sum());
        let mut gone = Vec::new();
        for (entry, flaw) in in_parallel(files, |(file, entry)| (entry, self.flaw(file, entry))) {
            match flaw? {
                Some((State::Missing, _)) => gone.push(entry.clone()),
                Some((state, detail)) => report.note(state, &entry.path, Some(entry), Some(detail)),
                None => {
                    report.files += 1;
                    report.events = report.events.saturating_add(entry.events);
                    report.bytes += entry.length;
                }
            }
        }
        Ok(gone)
    }

    fn flaw(&self, file: &File, entry: &FileEntry) -> Result<Option<(State, String)>> {
        if file.length != entry.length {
            self.progress.inc(file.length);
            let detail = format!("it has {} bytes, and had {}", file.length, entry.length);
            return Ok(Some((State::Altered, detail)));
        }
        if !self.reads_files {
            return Ok(None);
        }
        let place = self.table.root.join(&file.path);
        Ok(match self.checksum(&place, file.length) {
            Ok(checksum) if checksum == entry.checksum => None,
            Ok(checksum) => {
                Some((State::Altered, format!("its CRC-32C is {checksum:08x}, and was {:08x}", entry.checksum)))
            }
            Err(error) if error.kind == Kind::NotFound || !self.table.store().exists(&place)? => {
                Some((State::Missing, String::new()))
            }
            Err(error) => Some((State::Unreadable, error.cause)),
        })
    }

    fn checksum(&self, file: &Location, length: u64) -> Result<u32, StoreError> {
        let (mut reader, mut checksum) = (self.table.store().read(file)?, 0);
        let mut buffer = vec![0; length.clamp(1, READ_BYTES) as usize];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(checksum),
                Ok(read) => {
                    checksum = crc32c::crc32c_append(checksum, &buffer[..read]);
                    self.progress.inc(read as u64);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(StoreError::io("read", file)(error)),
            }
        }
    }

    fn balances(&self, contents: &mut ManifestContents) -> Result<Vec<Balance>> {
        let all = |contents: &ManifestContents| {
            let in_manifest = contents.events_added_by();
            Vec::from_iter(
                contents.totals().map(|it| Balance::of(it, in_manifest.get(&*it.ledger).copied().unwrap_or(0))),
            )
        };
        // A listing during two writes may show only the later manifest file, whose totals count the data files of both.
        if all(contents).iter().any(|balance| balance.fault.is_some()) {
            self.table.manifest().refresh(contents, |_| {})?;
        }
        Ok(all(contents))
    }
}

fn has_flume_name(path: &str) -> bool {
    let mut after_dots = name_of(path).split('.').skip(1);
    after_dots.any(|text| text.bytes().take_while(u8::is_ascii_digit).count() == FLUME_DIGITS)
}
