//! Compares the beginnings of two texts, and decides whether what they share makes them one log.
//!
//! Two different logs can begin with the same banner, and passing over a banner would lose its lines. So a shared
//! prefix counts only if its lines have timestamps, or if it is far longer than any banner.

use std::io;

use crate::connector::source::file::{Fingerprint, Text};

/// A prefix of this many bytes is longer than a banner, if its lines have timestamps.
pub const LONG: u64 = 16 << 10;
/// A prefix of this many bytes is longer than a banner, whatever its lines hold.
pub const VERY_LONG: u64 = 64 << 10;
/// How far back the start of a line is looked for.
const LONGEST_LINE: u64 = 1 << 20;

/// How many bytes two texts share at their start, up to `limit`.
///
/// The search is a bisection, so it assumes that texts which have parted do not agree again at a later offset.
pub fn common_length(one: &dyn Text, other: &dyn Text, limit: u64) -> io::Result<u64> {
    let (mut low, mut high) = (0, limit);
    while low < high {
        let middle = high - (high - low) / 2;
        let fingerprint = Fingerprint::at(one, middle)?;
        let agree = fingerprint.is_some() && fingerprint == Fingerprint::at(other, middle)?;
        (low, high) = if agree { (middle, high) } else { (low, middle - 1) };
    }
    Ok(low)
}

/// Whether a text is an earlier log, given that they share their first `common` bytes of the log's `total`.
pub fn is_same_log(text: &dyn Text, common: u64, total: u64) -> io::Result<bool> {
    Ok(match has_timestamps_before(text, common)? {
        true => is_most(common, total) || common >= LONG,
        false => is_most(common, total) && common >= VERY_LONG,
    })
}

/// Whether the part is at least three quarters of the whole.
pub fn is_most(part: u64, whole: u64) -> bool {
    4 * part >= 3 * whole
}

/// Whether most of the last lines before the offset say when they were written, which a banner's lines do not.
pub fn has_timestamps_before(text: &dyn Text, offset: u64) -> io::Result<bool> {
    const TIMES: [&[u8]; 2] = [b"##:##:##", b"1############"];
    const DATES: [&[u8]; 2] = [b"####-##-##", b"####/##/##"];
    // A job that runs twice a day can write the same few dated lines each time.
    const FEWEST_DATES: usize = 5;
    let bytes = text.bytes_at(offset.saturating_sub(LONG), offset.min(LONG))?;
    let lines = Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n'));
    let count = |shapes: [&[u8]; 2]| lines.iter().filter(|line| shapes.iter().any(|it| has_shape(line, it))).count();
    Ok(2 * count(TIMES) > lines.len() || 2 * count(DATES) > lines.len().max(2 * FEWEST_DATES - 1))
}

/// Whether the shape occurs in the line. In a shape, `#` stands for any digit.
fn has_shape(line: &[u8], shape: &[u8]) -> bool {
    let fits = |(byte, wanted): (&u8, &u8)| if *wanted == b'#' { byte.is_ascii_digit() } else { byte == wanted };
    line.windows(shape.len()).any(|window| window.iter().zip(shape).all(fits))
}

/// The start of the line that contains the offset, or the offset itself if the line starts too far back.
pub fn start_of_line(text: &dyn Text, offset: u64) -> io::Result<u64> {
    let from = offset.saturating_sub(LONGEST_LINE);
    // In UTF-16LE, a line feed is the usual byte and then a NUL.
    let width = if text.bytes_at(0, 2)? == b"\xff\xfe" { 2 } else { 1 };
    let line_feed = memchr::memrchr(b'\n', &text.bytes_at(from, offset - from)?);
    Ok(line_feed.map_or(if from == 0 { 0 } else { offset }, |at| from + at as u64 + width))
}
