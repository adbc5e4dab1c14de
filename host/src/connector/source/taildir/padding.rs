//! Finds where a file's text ends, ignoring the NUL bytes that pad the file.
//!
//! A writer that maps its log into memory sizes the file first, and fills it later. The search does a bounded amount of
//! work, even in a sparse file of terabytes.

use std::fs::File;
use std::io;

use crate::connector::source::charset::Charset;
use crate::connector::source::file::{Text, is_all_nul};

const PROBE: u64 = 256;
const CHUNK: u64 = 64 << 10;
/// How many chunks of NUL bytes one call reads at most. A sparse file's holes are skipped, and do not count.
const MOST_CHUNKS: usize = 1024;

#[derive(Clone, Copy)]
pub struct End {
    /// The length of the text, without the NUL bytes at the end of the file.
    pub length: u64,
    pub is_inside_line: bool,
}

/// Finds the end of a text that is at least `known` bytes long. With `looks_far`, text is also sought behind the first
/// run of NUL bytes, where a writer goes on after a crash.
pub fn end_of_text(file: &File, known: u64, size: u64, looks_far: bool) -> io::Result<End> {
    let byte_before = |offset: u64| Ok::<_, io::Error>(file.bytes_at(offset.saturating_sub(1), offset.min(1))?.pop());
    match byte_before(size)? {
        Some(0) => {}
        last => return Ok(End { length: size, is_inside_line: last.is_some_and(|byte| byte != b'\n') }),
    }
    let (known, mut chunks) = (known.min(size), MOST_CHUNKS);
    let mut length = next_end(file, known, size)?;
    while looks_far && let Some(more) = next_text(file, length, size, &mut chunks)? {
        length = next_end(file, more + 1, size)?;
    }
    let is_inside_line = byte_before(length)?.is_some_and(|byte| !matches!(byte, b'\n' | 0));
    // In UTF-16, a character's second byte is often NUL.
    let is_wide = !Charset::UTF_8.of_file(&file.bytes_at(0, 3)?).0.includes_ascii();
    Ok(End { length: if is_wide { length.next_multiple_of(2).min(size) } else { length }, is_inside_line })
}

/// Finds by bisection an offset from `low` on that has text before it, and NUL bytes after it.
fn next_end(file: &File, mut low: u64, size: u64) -> io::Result<u64> {
    let (mut high, mut middle) = (size, low);
    while low < high {
        match file.bytes_at(middle, PROBE)?.iter().rposition(|&byte| byte != 0) {
            Some(last) => low = middle + last as u64 + 1,
            None => high = middle,
        }
        middle = low + high.saturating_sub(low) / 2;
    }
    Ok(low.min(size))
}

/// The offset of the next byte that is not NUL. Each chunk that is read is taken from the budget in `chunks`.
fn next_text(file: &File, mut from: u64, size: u64, chunks: &mut usize) -> io::Result<Option<u64>> {
    while *chunks > 0 {
        (from, *chunks) = (file.skip_hole(from), *chunks - 1);
        if from >= size {
            break;
        }
        let bytes = file.bytes_at(from, CHUNK.min(size - from))?;
        if !is_all_nul(&bytes) {
            return Ok(bytes.iter().position(|&byte| byte != 0).map(|at| from + at as u64));
        }
        from += CHUNK;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    #[test]
    fn the_text_ends_after_its_last_byte_however_it_is_padded() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (file, mut known, mut size) = (tempfile::tempfile().unwrap(), 0, 0);
            for _ in 0..3 {
                let (start, text) = (size, vec![b'x'; random.usize(1..5000)]);
                size += text.len() as u64 + random.choice([0, 1, 300, 70_000, 1 << 33]).unwrap();
                file.set_len(size).and_then(|()| file.write_all_at(&text, start)).unwrap();
                let found = end_of_text(&file, if random.bool() { known } else { 0 }, size, true).unwrap();
                known = start + text.len() as u64;
                assert_eq!((found.length, found.is_inside_line), (known, true));
            }
        }
    }
}
