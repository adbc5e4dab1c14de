use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{EXTENSION, Letter, folder};
use crate::event::DeadLetter;
use crate::ledger::{self, FileId, FileRecord, Names, StagedFile, Urgency, Writer};
use crate::store::{Access, Location};

const ROLL_AFTER: Duration = Duration::from_secs(60);

/// Writes one file of letters at a time.
pub struct DeadLetters {
    writer: Arc<Writer>,
    home: Location,
    open: Option<OpenLetters>,
}

struct OpenLetters {
    file: StagedFile,
    stem: String,
    count: u64,
    since: Instant,
}

impl DeadLetters {
    pub fn new(writer: &Arc<Writer>, home: &Location) -> Self {
        Self { writer: writer.clone(), home: home.clone(), open: None }
    }

    pub fn write(&mut self, letters: &[DeadLetter]) -> ledger::Result<()> {
        if letters.is_empty() {
            return Ok(());
        }
        let open = self.open.get_or_insert_with(|| OpenLetters::new(&self.writer, &self.home));
        let mut lines = String::new();
        for letter in letters {
            open.count += 1;
            lines += &Letter::new(format!("{}-{}", open.stem, open.count), letter).encode();
        }
        open.file.write(lines.into())
    }

    pub fn urgency(&self) -> Urgency {
        if self.open.as_ref().is_some_and(OpenLetters::is_old) { Urgency::Usual } else { Urgency::Never }
    }

    pub fn prepare(&mut self, close_all: bool) -> ledger::Result<Option<(FileId, FileRecord)>> {
        if let Some(open) = self.open.take_if(|open| close_all || open.is_old()) {
            return open.file.close().map(Some);
        }
        self.open.as_mut().map_or(Ok(None), |open| open.file.sync())
    }
}

impl OpenLetters {
    fn new(writer: &Arc<Writer>, home: &Location) -> Self {
        let number = writer.next_file_number();
        let stem = format!("{}-{}-{number}", chrono::Utc::now().format("%Y%m%dT%H%M%S"), writer.id().digits());
        let names = Names { number, published: folder(home).join(&format!("{stem}{EXTENSION}")) };
        // They may hold what no mask has seen.
        Self { file: StagedFile::new(writer, home, names, Access::Owner), stem, count: 0, since: Instant::now() }
    }

    fn is_old(&self) -> bool {
        self.since.elapsed() >= ROLL_AFTER
    }
}
