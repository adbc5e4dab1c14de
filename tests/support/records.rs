//! Independent readers of text, gzip and SequenceFile output, written from the public descriptions of those formats.

use std::io::Read;

use flate2::read::MultiGzDecoder;

/// Returns the event bodies in a file, or `None` if the file is torn or malformed. The first bytes decide the format.
pub fn bodies(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    match file {
        [b'S', b'E', b'Q', 6, rest @ ..] => sequence_file(Cursor(rest)),
        [b'P', b'A', b'R', b'1', ..] => super::parquet::numbered_lines(file),
        _ if let Some(blocks) = file.strip_prefix(b"weir-spool 1\n") => super::parquet::spooled_lines(blocks),
        [0x1f, 0x8b, ..] => text(&gunzip(file)?),
        _ => text(file),
    }
}

fn text(mut file: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut lines = Vec::new();
    while !file.is_empty() {
        let end = memchr::memchr(b'\n', file)?;
        lines.push(file[..end].to_vec());
        file = &file[end + 1..];
    }
    Some(lines)
}

fn gunzip(packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(packed).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn sequence_file(mut file: Cursor) -> Option<Vec<Vec<u8>>> {
    assert_eq!(file.counted()?, b"org.apache.hadoop.io.LongWritable");
    let is_text = file.counted()? == b"org.apache.hadoop.io.Text";
    let has_blocks = file.take(2)? == [1, 1];
    if has_blocks {
        assert_eq!(file.counted()?, b"org.apache.hadoop.io.compress.GzipCodec", "the only codec read here");
    }
    assert_eq!(file.be32()?, 0, "metadata entries");
    let sync = file.take(16)?;

    let mut bodies = Vec::new();
    while !file.0.is_empty() {
        let length = file.be32()?;
        if length != u32::MAX as usize {
            let key_length = file.be32()?;
            bodies.push(value(file.take(length)?.get(key_length..)?, is_text)?);
        } else if file.take(16)? != sync {
            return None;
        } else if has_blocks && !file.0.is_empty() && !file.0.starts_with(&[0xff; 4]) {
            let count = file.vint()?;
            let [_key_lengths, _keys, lengths, values] = [(); 4].map(|()| gunzip(file.counted()?));
            let (lengths, values) = (lengths?, values?);
            let (mut lengths, mut values) = (Cursor(&lengths), Cursor(&values));
            for _ in 0..count {
                bodies.push(value(values.take(lengths.vint()?)?, is_text)?);
            }
        }
    }
    Some(bodies)
}

fn value(bytes: &[u8], is_text: bool) -> Option<Vec<u8>> {
    let mut value = Cursor(bytes);
    let length = if is_text { value.vint()? } else { value.be32()? };
    (value.0.len() == length).then(|| value.0.to_vec())
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        Some(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn be32(&mut self) -> Option<usize> {
        self.number(4)
    }

    /// Reads Hadoop's variable-length integer. Negative values are not supported.
    fn vint(&mut self) -> Option<usize> {
        match self.number(1)? {
            small @ ..0x80 => Some(small),
            marker @ 0x8c..=0x8f => self.number(0x90 - marker),
            _ => None,
        }
    }

    fn counted(&mut self) -> Option<&'a [u8]> {
        let count = self.vint()?;
        self.take(count)
    }
}
