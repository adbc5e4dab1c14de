//! The notes in the agent's state folder that say which ledger last wrote each table and each file channel.
//!
//! A change of channel gives a table another ledger, and only the former ledger knows that the table must exist. If the
//! notes are lost, only the checks that read them are missed, so no failure here stops a flow.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use weir_storage::store::Location;

const FOLDER: &str = "tables";

#[derive(Serialize, Deserialize)]
pub struct TableNote {
    pub root: Location,
    pub ledger: Location,
}

impl TableNote {
    pub fn read_all(state: &Path) -> Vec<Self> {
        let files = fs::read_dir(state.join(FOLDER)).into_iter().flatten().flatten();
        files.filter_map(|file| serde_json::from_slice(&fs::read(file.path()).ok()?).ok()).collect()
    }

    pub fn write(&self, state: &Path) {
        let folder = state.join(FOLDER);
        let file = folder.join(format!("{:08x}", crc32c::crc32c(self.root.to_string().as_bytes())));
        let bytes = serde_json::to_vec(self).expect("a note is only text");
        fs::create_dir_all(&folder).and_then(|()| fs::write(file, bytes)).ok();
    }
}
