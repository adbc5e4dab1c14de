//! Flume's position file. Weir rewrites it after each checkpoint, so that a team can go back to Flume.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::followed::{Followed, Presence};
use super::keys::Taildir;
use crate::fault::Fault;
use crate::ledger::Urgency;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub inode: u64,
    pub pos: u64,
    pub file: String,
}

impl Entry {
    pub fn of(file: &Followed) -> Option<Self> {
        let record = &file.record;
        let is_listed = file.group.is_some() && file.presence == Presence::Listed;
        is_listed.then(|| Self {
            inode: record.stat.inode,
            pos: record.cursor.offset,
            file: record.path.display().to_string(),
        })
    }
}

pub fn encode(entries: Vec<Entry>) -> Vec<u8> {
    serde_json::to_vec(&entries).expect("entries hold only numbers and text")
}

/// The entries up to any damage, and what the damage is.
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
    /// Of what is on disk.
    pub checksum: Option<u32>,
    pub fault: Fault,
}

impl PositionFile {
    pub fn new(plan: &Taildir) -> Self {
        let (path, draft) = (plan.position_file.clone(), plan.own_folder().join("position-file.new"));
        Self { path, draft, checksum: None, fault: Fault::new(&plan.name) }
    }

    /// A save that failed is tried again at the next checkpoint.
    pub fn urgency(&self) -> Urgency {
        if self.fault.ongoing().is_some() { Urgency::Usual } else { Urgency::Never }
    }

    pub fn save(&mut self, bytes: &[u8]) {
        match self.replace(bytes) {
            Ok(()) => self.fault.clear(),
            Err(error) => self.fault.raise(format!(
                "cannot update {:?}: {error}. The ledger has the positions, but Flume would repeat lines if it took over",
                self.path
            )),
        }
    }

    /// The old file stays whole until the new one is.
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
        // The ledger knows the checksums of the last two versions only, so an older one must not come back.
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
