//! Writes dead letters to staged files, which a checkpoint commits.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_core::event::DeadLetter;

use super::{EXTENSION, Folders, Letter};
use crate::ledger::{self, FileId, FileNames, FileRecord, StagedFile, Urgency, Writer};
use crate::store::{Access, Location};

const ROLL_AFTER: Duration = Duration::from_secs(60);

/// Writes one file of letters at a time.
pub struct DeadLetters {
    writer: Arc<Writer>,
    open: Option<OpenLetters>,
    /// The closed files that the next checkpoint must record.
    closed: Vec<(FileId, FileRecord)>,
}

struct OpenLetters {
    file: StagedFile,
    stem: String,
    count: u64,
    since: Instant,
}

impl DeadLetters {
    pub fn new(writer: &Arc<Writer>) -> Self {
        Self { writer: writer.clone(), open: None, closed: Vec::new() }
    }

    /// Closes the open file, if dead letters now go to another folder.
    pub fn move_to(&mut self, folders: &Folders) -> ledger::Result<()> {
        let elsewhere = self.open.take_if(|open| open.file.published_name().parent() != folders.current);
        self.closed.extend(elsewhere.map(|open| open.file.close()).transpose()?);
        Ok(())
    }

    /// Closes the open file, if it has one of these final names.
    pub fn close(&mut self, files: &BTreeSet<Location>) -> ledger::Result<()> {
        let named = self.open.take_if(|open| files.contains(open.file.published_name()));
        self.closed.extend(named.map(|open| open.file.close()).transpose()?);
        Ok(())
    }

    pub fn has_open_file(&self) -> bool {
        self.open.is_some()
    }

    pub fn write(&mut self, letters: &[DeadLetter], folders: &Folders) -> ledger::Result<()> {
        self.move_to(folders)?;
        let open = self.open.get_or_insert_with(|| OpenLetters::new(&self.writer, folders));
        let mut lines = String::new();
        for letter in letters {
            open.count += 1;
            lines += &Letter::new(format!("{}-{}", open.stem, open.count), letter).encode();
        }
        open.file.write(lines.into())
    }

    pub fn urgency(&self) -> Urgency {
        if !self.closed.is_empty() || self.open.as_ref().is_some_and(OpenLetters::is_due) {
            Urgency::Usual
        } else {
            Urgency::Never
        }
    }

    pub fn prepare(&mut self, close_all: bool) -> ledger::Result<Vec<(FileId, FileRecord)>> {
        let mut files = std::mem::take(&mut self.closed);
        if let Some(open) = self.open.take_if(|open| close_all || open.is_due()) {
            files.push(open.file.close()?);
        } else if let Some(open) = &mut self.open {
            files.extend(open.file.sync()?);
        }
        Ok(files)
    }
}

impl OpenLetters {
    fn new(writer: &Arc<Writer>, folders: &Folders) -> Self {
        let number = writer.next_file_number();
        let stem = format!("{}-{}-{number}", chrono::Utc::now().format("%Y%m%dT%H%M%S"), writer.id().digits());
        let names = FileNames { number, published: folders.current.join(&format!("{stem}{EXTENSION}")) };
        // The file is private, because a dead letter may hold data that no masking interceptor has seen.
        Self {
            file: StagedFile::new(writer, &folders.root, names, Access::Owner),
            stem,
            count: 0,
            since: Instant::now(),
        }
    }

    /// On HDFS a reader sees only the length of an open file that the NameNode knows, so there each checkpoint closes
    /// the file.
    fn is_due(&self) -> bool {
        !self.file.published_name().is_local() || self.since.elapsed() >= ROLL_AFTER
    }
}
