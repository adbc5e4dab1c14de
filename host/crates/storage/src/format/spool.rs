//! The spool of a Parquet file: typed rows in frames, which can be cut at any checkpoint as a Parquet file cannot.
//!
//! When a spool is closed, [`convert`] makes the Parquet file of it in one pass. So row groups are full however slowly
//! the rows came, and an open file takes no more memory than one of text. A spool starts with the spec of its file, so
//! any agent can convert it, whatever its own configuration says.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::mem;
use std::sync::LazyLock;

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};
use weir_core::event::Batch;
use weir_core::failpoint::crash_point;
use weir_parquet::file::{FileSpec, Writer};

use super::read::input::{array, damage, fill, is_at_end, within_limit};
use super::{Encoder, Frame};
use crate::store::OpenFile;

const FIRST_LINE: &[u8; 13] = b"weir-spool 1\n";
/// Each read from HDFS is a request, so reads are large.
const BUFFER_BYTES: usize = 1 << 20;

/// Holds a message for each running conversion. A conversion keeps a row group in memory, so few may run at once.
static CONVERSIONS: LazyLock<(Sender<()>, Receiver<()>)> = LazyLock::new(|| crossbeam_channel::bounded(2));

/// Takes rows as the bodies of a batch.
pub(super) struct Spool {
    /// The spec as JSON, until the first frame takes it.
    spec: Option<Vec<u8>>,
    rows: Vec<u8>,
    /// Where each block but the last ends. A frame holds whole batches, which may be larger than a reader allows a block.
    ends: Vec<usize>,
}

impl Spool {
    pub fn new(spec: &FileSpec) -> Self {
        Self { spec: Some(serde_json::to_vec(spec).expect("a spec has no map")), rows: Vec::new(), ends: Vec::new() }
    }
}

impl Encoder for Spool {
    fn reserve(&mut self, _events: usize, bytes: usize) {
        self.rows.reserve(bytes);
    }

    fn append(&mut self, batch: &Batch, event: usize, _time: i64) {
        if self.rows.len() - self.ends.last().unwrap_or(&0) >= BUFFER_BYTES {
            self.ends.push(self.rows.len());
        }
        self.rows.extend_from_slice(batch.bodies().get(event));
    }

    fn buffered(&self) -> usize {
        self.rows.len()
    }

    fn take_frame(&mut self) -> Frame {
        let (spec, rows, ends) = (self.spec.take(), mem::take(&mut self.rows), mem::take(&mut self.ends));
        Frame::deferred(move || {
            let (mut frame, mut start) = (Vec::new(), 0);
            if let Some(spec) = spec {
                frame.extend(FIRST_LINE);
                put_block(&mut frame, &spec);
            }
            for end in ends.into_iter().chain([rows.len()]) {
                put_block(&mut frame, &rows[mem::replace(&mut start, end)..end]);
            }
            Ok(frame)
        })
    }
}

/// A block is the length of its LZ4 data, their CRC-32C, and the data.
fn put_block(frame: &mut Vec<u8>, contents: &[u8]) {
    let packed = lz4_flex::compress_prepend_size(contents);
    frame.extend([packed.len() as u32, crc32c::crc32c(&packed)].map(u32::to_le_bytes).as_flattened());
    frame.extend(packed);
}

fn read_block(spool: &mut impl Read, packed: &mut Vec<u8>) -> io::Result<Vec<u8>> {
    let (length, checksum) = (u32::from_le_bytes(array(spool)?), u32::from_le_bytes(array(spool)?));
    fill(packed, spool, length as usize)?;
    if crc32c::crc32c(packed) != checksum {
        return Err(damage("a block does not match its checksum"));
    }
    let (length, data) = lz4_flex::block::uncompressed_size(packed).map_err(io::Error::other)?;
    lz4_flex::decompress(data, within_limit(length)?).map_err(io::Error::other)
}

/// The Parquet file that a spool has become.
#[derive(Clone, Copy, Default)]
pub struct Converted {
    pub rows: u64,
    pub length: u64,
    /// The CRC-32C of the whole file.
    pub checksum: u32,
}

/// Writes the spool's rows to `target` as Parquet. The caller must close `target`.
pub fn convert(spool: impl Read, target: &mut dyn OpenFile) -> io::Result<Converted> {
    let (_turn, mut packed) = (Turn::wait(), Vec::new());
    let mut spool = BufReader::with_capacity(BUFFER_BYTES, spool);
    if array(&mut spool)? != *FIRST_LINE {
        return Err(damage("it does not start as a spool of this release does"));
    }
    let spec: FileSpec = serde_json::from_slice(&read_block(&mut spool, &mut packed)?)?;
    let out = BufWriter::with_capacity(BUFFER_BYTES, Measured { target: Some(target), so_far: Converted::default() });
    let (mut writer, mut rows) = (Writer::new(&spec, out)?, 0);
    while !is_at_end(&mut spool)? {
        rows += writer.write(&read_block(&mut spool, &mut packed)?.into())?;
        crash_point("convert-after-block");
    }
    let measured = writer.finish()?.0.into_inner().map_err(io::IntoInnerError::into_error)?;
    Ok(Converted { rows, ..measured.so_far })
}

struct Turn;

impl Turn {
    fn wait() -> Self {
        CONVERSIONS.0.send(()).ok();
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        CONVERSIONS.1.recv().ok();
    }
}

struct Measured<'a> {
    /// `None` after an error. A buffer that is dropped writes once more, which the file must be spared.
    target: Option<&'a mut dyn OpenFile>,
    so_far: Converted,
}

impl Write for Measured<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let target = self.target.take().ok_or(io::ErrorKind::BrokenPipe)?;
        target.write(Bytes::copy_from_slice(bytes)).map_err(io::Error::other)?;
        self.target = Some(target);
        self.so_far.length += bytes.len() as u64;
        self.so_far.checksum = crc32c::crc32c_append(self.so_far.checksum, bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use weir_parquet::row::to_json_columns;

    use super::*;
    use crate::format::read::Reader;
    use crate::format::{FileSchema, Format};
    use crate::store::{Access, Local, Location, Store};

    const SPOOL: &[u8] = include_bytes!("../../../../../tests/samples/parquet-spool-v1");
    const PARQUET: &[u8] = include_bytes!("../../../../../tests/samples/parquet-v1");

    fn converted(spool: &[u8]) -> io::Result<Vec<u8>> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("file");
        let mut file = Local.create(&Location::local(&path), Access::Owner).unwrap();
        let Converted { length, checksum, .. } = convert(spool, &mut *file)?;
        file.close().unwrap();
        let bytes = std::fs::read(path)?;
        assert_eq!((length, checksum), (bytes.len() as u64, crc32c::crc32c(&bytes)));
        Ok(bytes)
    }

    #[test]
    fn format_1_of_a_spool_and_of_a_parquet_file_opens_whole() {
        let [from_spool, stored] = [&converted(SPOOL).unwrap(), PARQUET].map(|file| {
            let mut reader = Reader::open(file, "a.parquet", Format::Parquet).unwrap();
            (reader.next_records().unwrap().unwrap().values, reader.kind.schema)
        });
        assert_eq!(from_spool, stored);
        let (rows, Some(FileSchema::Parquet(spec))) = stored else { panic!("the file has no spec") };
        let row = serde_json::Map::from_iter(to_json_columns(rows.get(1), &spec.schema).unwrap());
        assert_eq!((rows.len(), &row["big"], &row["cents"]), (6, &i64::MAX.into(), &"99.99".into()));
        assert_eq!((&row["moment"], &row["items"][0]["tags"][0]), (&"9999-12-31T23:59:59.999999Z".into(), &"a".into()));
    }

    #[test]
    fn damage_anywhere_in_a_spool_is_an_error() {
        for place in (0..SPOOL.len()).step_by(3) {
            let mut damaged = SPOOL.to_vec();
            damaged[place] ^= 1 << (place % 8);
            assert!(converted(&damaged).is_err(), "{place}");
        }
    }
}
