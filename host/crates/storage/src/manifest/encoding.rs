//! The stored form of a manifest file: an envelope around one JSON entry on each line.

use super::{Entry, ManifestError, Result};
use crate::envelope::{Envelope, Flaw};
use crate::store::Location;

pub const ENVELOPE: Envelope = Envelope { magic: "weir-accounts", format: 3 };

pub fn encode(entries: impl IntoIterator<Item = Entry>) -> Vec<u8> {
    let mut lines = Vec::new();
    for entry in entries {
        serde_json::to_writer(&mut lines, &entry).expect("an entry has no maps");
        lines.push(b'\n');
    }
    ENVELOPE.wrap(&lines)
}

pub fn decode(bytes: &[u8], path: &Location) -> Result<Vec<Entry>> {
    let damaged = |cause: &str| ManifestError::Damaged(path.clone(), cause.to_owned());
    let lines = ENVELOPE.open(bytes).map_err(|flaw| match flaw {
        Flaw::Foreign => damaged("it does not start as a page should"),
        Flaw::Unnumbered => damaged("it has no format number"),
        Flaw::TooNew(format) => ManifestError::TooNew(path.clone(), format),
        Flaw::Checksum => damaged("it does not match its checksum"),
    })?;
    let entries: serde_json::Result<Vec<Entry>> = serde_json::Deserializer::from_slice(lines).into_iter().collect();
    let entries = entries.map_err(|error| damaged(&error.to_string()))?;
    // Commands move and remove the files that the manifest names, so no path may lead out of the table.
    let leaves_the_table = |path: &String| path.split('/').any(|part| ["", ".", ".."].contains(&part));
    if entries.iter().flat_map(Entry::paths).any(leaves_the_table) {
        return Err(damaged("it names a path that is not below the table's root"));
    }
    Ok(entries)
}
