//! Takes over the positions from a position file that Flume or an operator has written.
//!
//! The ledger knows the checksums of Weir's own versions of the file, so only another program's version can move a
//! cursor.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

use anyhow::Context;

use super::files::Files;
use super::keys::Taildir;
use super::position_file::{self, Entry};
use super::record::Form;
use super::{listing, rotation};

/// What the position file held at a start.
#[derive(Default)]
pub struct Found {
    /// The checksum of the file on disk.
    pub checksum: Option<u32>,
    /// The file's entries, if they are to override the ledger.
    pub entries: Option<Vec<Entry>>,
    pub is_damaged: bool,
}

/// Reads the position file. `ours` has the checksums of the versions that Weir may have left there, and is `None` if
/// the ledger has no position for this source.
pub fn inspect(plan: &Taildir, ours: Option<&[u32]>) -> anyhow::Result<Found> {
    let (source, path) = (&plan.name, &plan.position_file);
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            if ours.is_some() {
                tracing::warn!(
                    "{source}: {path:?} is gone, and the ledger's positions hold \
                     (help: to read a file again, stop the agent and set its pos to 0 there)"
                );
            }
            return Ok(Found::default());
        }
        bytes => bytes.with_context(|| format!("{source}: cannot read the position file {path:?}"))?,
    };
    let checksum = crc32c::crc32c(&bytes);
    if ours.is_some_and(|ours| ours.contains(&checksum)) {
        return Ok(Found { checksum: Some(checksum), ..Found::default() });
    }
    let (entries, damage) = position_file::decode(&bytes);
    let Some(damage) = damage else {
        tracing::info!("{source}: taking over the positions from {path:?}, files: {}", entries.len());
        return Ok(Found { checksum: Some(checksum), entries: Some(entries), is_damaged: false });
    };
    let kept = path.with_added_extension("damaged");
    fs::write(&kept, &bytes).with_context(|| format!("{source}: cannot keep the damaged position file as {kept:?}"))?;
    let consequence = match ours {
        Some(_) => "The ledger's positions hold".to_owned(),
        None => format!(
            "{} positions could be read. Every other file is read from its start, which may repeat lines",
            entries.len()
        ),
    };
    tracing::warn!(
        "{source}: the position file {path:?} is damaged ({damage}), and is kept as {kept:?}. {consequence}"
    );
    Ok(Found { checksum: Some(checksum), entries: ours.is_none().then_some(entries), is_damaged: true })
}

/// Moves the cursors to the entries' positions. `were_matching` has the numbers of the generations whose names matched
/// a group when Weir last ran.
pub fn apply(
    plan: &Taildir,
    files: &mut Files,
    entries: &[Entry],
    were_matching: &[u64],
    only_forward: bool,
) -> anyhow::Result<()> {
    let mut by_inode: HashMap<u64, Vec<&Entry>> = HashMap::new();
    entries.iter().for_each(|entry| by_inode.entry(entry.inode).or_default().push(entry));
    for (number, generation) in files.iter_mut() {
        let (path, is_listed) = (generation.record.path.clone(), generation.record.absence.is_none());
        // Any file may have reused an inode, so the name must fit too. Behind a link, the rotated name is the target's.
        let is_it = |entry: &&&Entry| {
            let file = Path::new(&entry.file);
            file == path || file == generation.record.name || rotation::is_form_of(&path, &listing::target_of(file))
        };
        let listed = by_inode.get(&generation.record.stat.inode).into_iter().flatten().find(is_it);
        match listed.filter(|_| is_listed) {
            // Flume's position counts compressed bytes, and Flume has already read the text from the plain file.
            Some(entry) if generation.record.form != Form::Plain && entry.pos > 0 => {
                generation.record.is_skipped |= generation.is_new();
            }
            Some(_) if generation.record.is_skipped => {}
            Some(entry) if only_forward && entry.pos <= generation.record.offset() => {}
            Some(entry) => {
                if let Some(group) = plan.group_of(entry.file.as_ref()).filter(|_| generation.group.is_none()) {
                    generation.rename(entry.file.as_ref(), Some(group));
                }
                generation.start_at(entry.pos).with_context(|| format!("{}: cannot read {path:?}", plan.name))?;
            }
            // Flume read the file to its end, and dropped its entry when the file was rotated away.
            None if !only_forward
                && were_matching.binary_search(&number).is_ok()
                && (!is_listed || generation.record.form != Form::Plain || !generation.has_matching_path(plan)) =>
            {
                generation.record.is_skipped = true;
            }
            None => {}
        }
    }
    Ok(())
}
