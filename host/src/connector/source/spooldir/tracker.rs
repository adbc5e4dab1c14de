//! Reads and writes Flume's tracker, so that a team can move from Flume and back in the middle of a file.
//!
//! The tracker is an Avro file. Its metadata names the file that is being read, and its last datum is the offset.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use weir_storage::format::avro::{self, Container, Marker, ReadError, SCHEMA_KEY, binary};

use super::open_file::Cursor;
use super::plan::{Deserializer, Spooldir};

const NAME: &str = ".flumespool-main.meta";
const SCHEMA: &str = concat!(
    r#"{"type":"record","name":"TransferStateFileMeta","namespace":"org.apache.flume.serialization","#,
    r#""fields":[{"name":"offset","type":"long"}]}"#
);
const TARGET_KEY: &str = "file";
/// Marks a tracker as Weir's. Flume rewrites the tracker when it opens it, and so drops this key.
const OWN_KEY: &str = "weir";

pub struct Tracked {
    pub path: PathBuf,
    pub cursor: Cursor,
    /// Tells one of Flume's trackers from the next. `None` if Weir wrote the tracker.
    pub checksum: Option<u32>,
}

pub fn path(plan: &Spooldir) -> PathBuf {
    plan.tracker_folder.join(NAME)
}

pub fn read(plan: &Spooldir) -> Result<Option<Tracked>, ReadError> {
    match fs::read(path(plan)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => decode(&bytes?, offset_shift(plan)).map(Some),
    }
}

/// Replaces the tracker in one step. As in Flume, the tracker is removed when no file is being read.
pub fn write(plan: &Spooldir, under_way: Option<&(PathBuf, Cursor)>) -> io::Result<()> {
    let Some((target, cursor)) = under_way else {
        return fs::remove_file(path(plan))
            .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) });
    };
    let draft = plan.own_folder().join(NAME);
    let mut file = File::create(&draft)?;
    file.write_all(&encode(target, cursor.offset.saturating_sub(offset_shift(plan))))?;
    file.sync_data()?;
    fs::rename(draft, path(plan))
}

/// How far Flume's offset is before Weir's. In an Avro file, Flume points at the sync marker before a block.
fn offset_shift(plan: &Spooldir) -> u64 {
    if matches!(plan.deserializer, Deserializer::Avro { .. }) { size_of::<Marker>() as u64 } else { 0 }
}

fn encode(target: &Path, offset: u64) -> Vec<u8> {
    let (marker, mut datum) = (fastrand::u128(..).to_be_bytes(), Vec::new());
    let metadata = [(SCHEMA_KEY, SCHEMA.as_bytes()), (TARGET_KEY, target.as_os_str().as_bytes()), (OWN_KEY, b"")];
    let mut bytes = avro::write_header(&metadata, marker);
    binary::put_count(&mut datum, offset as usize);
    avro::write_block(&mut bytes, 1, &datum, marker);
    bytes
}

fn decode(bytes: &[u8], offset_shift: u64) -> Result<Tracked, ReadError> {
    let mut file = io::Cursor::new(bytes);
    let container = Container::open(&mut file)?;
    let target = container.metadata.get(TARGET_KEY).and_then(|path| std::path::absolute(OsStr::from_bytes(path)).ok());
    let path = target.ok_or_else(|| ReadError::Damage("it names no file".into()))?;
    let (mut start, mut offset) = (container.first_block, 0);
    // A crash may have torn the last block.
    while let Ok(block) = container.block_at(&mut file, start) {
        let mut rest = &block.datums[..];
        offset = std::iter::from_fn(|| binary::long(&mut rest)).last().unwrap_or(offset);
        start = block.end;
    }
    let cursor =
        Cursor { offset: if offset > 0 { offset.unsigned_abs() + offset_shift } else { 0 }, ..Cursor::default() };
    Ok(Tracked { path, cursor, checksum: (!container.metadata.contains_key(OWN_KEY)).then(|| crc32c::crc32c(bytes)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_or_damaged_tracker_gives_an_offset_or_an_error() {
        let whole = encode(Path::new("/spool/a.log"), 70_000);
        let found = decode(&whole, 0).unwrap();
        assert_eq!((found.path.to_str(), found.cursor.offset, found.checksum), (Some("/spool/a.log"), 70_000, None));
        let mut random = fastrand::Rng::with_seed(6);
        for place in 0..whole.len() {
            assert!(decode(&whole[..place], 16).map_or(true, |found| found.cursor.offset == 0));
            let mut damaged = whole.clone();
            damaged[place] = random.u8(..);
            assert!(decode(&damaged, 16).map_or(true, |found| found.path.is_absolute()));
        }
    }
}
