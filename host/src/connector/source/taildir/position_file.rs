//! Reads and writes Flume's position file, so that a team can move from Flume and back.
//!
//! The file is replaced in one step, and only after a checkpoint, so it is never torn and never ahead of the ledger.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use weir_core::fault::Fault;
use weir_storage::ledger::Urgency;

use super::clock;
use super::files::Files;
use super::generation::Generation;
use super::keys::Taildir;
use super::record::Form;

/// The position file lists every log, so a large file is rewritten less often, to stay below this rate.
const BYTES_PER_SECOND: usize = 128 << 10;

/// One file's position, in Flume's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub inode: u64,
    pub pos: u64,
    pub file: String,
}

impl Entry {
    fn of(generation: &Generation) -> Option<Self> {
        let record = &generation.record;
        let is_listed = generation.group.is_some() && record.absence.is_none() && !generation.record.is_held;
        is_listed.then(|| Self {
            inode: record.stat.inode,
            // Flume would take the rest of a compressed file or a copy for new lines.
            pos: if record.form == Form::Plain && !record.is_skipped { record.offset() } else { record.stat.size },
            file: if record.is_at_live_path() { &record.name } else { &record.path }.display().to_string(),
        })
    }
}

fn encode(entries: Vec<Entry>) -> Vec<u8> {
    serde_json::to_vec(&entries).expect("entries hold only numbers and text")
}

/// Returns the entries before any damage, and a description of the damage.
pub fn decode(bytes: &[u8]) -> (Vec<Entry>, Option<String>) {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let error = match serde_json::from_str(&text) {
        Ok(entries) => return (entries, None),
        Err(_) if text.trim().is_empty() => "it is empty".to_owned(),
        Err(error) => error.to_string(),
    };
    let (mut entries, mut rest) = (Vec::new(), &*text);
    loop {
        rest = rest.trim_start_matches(|character: char| character.is_whitespace() || "[,".contains(character));
        let mut values = serde_json::Deserializer::from_str(rest).into_iter();
        let Some(Ok(entry)) = values.next() else { return (entries, Some(error)) };
        entries.push(entry);
        rest = &rest[values.byte_offset()..];
    }
}

pub struct PositionFile {
    path: PathBuf,
    draft: PathBuf,
    /// The checksum of the file on disk.
    pub checksum: Option<u32>,
    pub fault: Fault,
    /// The file on disk may lack positions that the ledger has.
    is_stale: bool,
    next_save: Instant,
}

impl PositionFile {
    pub fn new(plan: &Taildir) -> Self {
        let (path, draft) = (plan.position_file.clone(), plan.own_folder().join("position-file.new"));
        Self { path, draft, checksum: None, fault: Fault::new(&plan.name), is_stale: true, next_save: clock::now() }
    }

    /// A save that failed or was put off needs a later checkpoint.
    pub fn urgency(&self) -> Urgency {
        if self.is_stale && clock::now() >= self.next_save { Urgency::Usual } else { Urgency::Never }
    }

    /// The bytes to save once the checkpoint under way is committed. `None` if the file is current, or was saved too
    /// recently.
    pub fn prepare(&mut self, files: &Files, have_changed: bool, is_last: bool) -> Option<Vec<u8>> {
        self.is_stale |= have_changed;
        let is_due = self.is_stale && (is_last || clock::now() >= self.next_save);
        is_due.then(|| encode(files.iter().filter_map(|(_, generation)| Entry::of(generation)).collect()))
    }

    pub fn save(&mut self, bytes: &[u8]) {
        self.next_save = clock::now() + Duration::from_secs((bytes.len() / BYTES_PER_SECOND) as u64);
        match self.replace(bytes) {
            Ok(()) => {
                self.is_stale = false;
                self.fault.clear();
            }
            Err(error) => self.fault.raise(format!(
                "cannot update {:?}: {error}. The ledger has the positions, \
                 but Flume would repeat lines if it took over",
                self.path
            )),
        }
    }

    /// Writes a draft and renames it, so that a crash leaves either the old file or the new file.
    fn replace(&mut self, bytes: &[u8]) -> io::Result<()> {
        let checksum = Some(crc32c::crc32c(bytes));
        if checksum == self.checksum {
            return Ok(());
        }
        let mut file = File::create(&self.draft)?;
        fail::fail_point!("save-position-file", |_| Err(io::Error::other("failpoint")));
        file.write_all(bytes)?;
        file.sync_data()?;
        fs::rename(&self.draft, &self.path)?;
        self.checksum = checksum;
        // The ledger knows the checksums of only the last two versions, so a power cut must not bring back an older
        // version.
        File::open(self.path.parent().unwrap_or(Path::new("/")))?.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_cut_anywhere_gives_its_whole_entries() {
        let entries = [1, 2].map(|inode| Entry { inode, pos: 13, file: "/var/log/a},{.log".into() });
        let bytes = encode(entries.to_vec());
        assert!(bytes.starts_with(br#"[{"inode":1,"pos":13,"file":"/var/log/"#));
        let first_ends = encode(entries[..1].to_vec()).len() - 1;
        for length in 0..=bytes.len() {
            let (found, damage) = decode(&bytes[..length]);
            let whole = usize::from(length >= first_ends) + usize::from(length >= bytes.len() - 1);
            assert_eq!((&found[..], damage.is_some()), (&entries[..whole], length < bytes.len()));
        }
    }
}
