//! The bytes of a segment: a line that names the format, and then records.
//!
//! A record holds one whole event, so damage costs only the events that it touches.

use weir_core::event::{Batch, Epoch};

pub const FORMAT: u32 = 1;
const NAME: &str = "weir-channel";
/// More bytes than the first line of any format has.
pub const LONGEST_FIRST_LINE: usize = 64;

/// The first byte occurs in no UTF-8 text.
pub const MAGIC: [u8; 4] = *b"\xf5wev";
pub const HEAD_BYTES: usize = 24;
pub const TAG_DIGITS: usize = 12;
const LARGEST_PAYLOAD: usize = 1 << 30;

pub fn first_line(format: u32) -> String {
    let text = format!("{NAME} {format}");
    format!("{text} {:08x}\n", crc32c::crc32c(text.as_bytes()))
}

/// The format that these bytes name at their start, if that line is intact.
pub(crate) fn format_of(bytes: &[u8]) -> Option<u32> {
    let format = str::from_utf8(bytes.split(|&byte| byte == b' ').nth(1)?).ok()?.parse().ok()?;
    bytes.starts_with(first_line(format).as_bytes()).then_some(format)
}

/// The header of a record. It has a checksum of its own, so that a damaged length is never believed.
#[derive(Clone, Copy)]
pub struct Head {
    /// The event's number in the channel. In a mark, it is the next event's number.
    pub number: u64,
    /// The length of the payload, which is 0 in a mark.
    pub length: usize,
    checksum: u32,
}

impl Head {
    pub fn decode(mut bytes: &[u8], segment: u64) -> Option<Self> {
        let covered = bytes.get(..HEAD_BYTES - 4)?;
        let (magic, length) = (take(&mut bytes)?, u32::from_le_bytes(take(&mut bytes)?) as usize);
        let (number, checksum) = (u64::from_le_bytes(take(&mut bytes)?), u32::from_le_bytes(take(&mut bytes)?));
        let is_intact = magic == MAGIC && u32::from_le_bytes(take(&mut bytes)?) == head_checksum(covered, segment);
        (is_intact && length <= LARGEST_PAYLOAD).then_some(Self { number, length, checksum })
    }

    /// A head that lacks only what [`number`] adds.
    fn unnumbered(payload: &[u8]) -> [u8; HEAD_BYTES] {
        let mut bytes = [0; HEAD_BYTES];
        bytes[..4].copy_from_slice(&MAGIC);
        bytes[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
        bytes[16..20].copy_from_slice(&crc32c::crc32c(payload).to_le_bytes());
        bytes
    }

    pub fn fits(&self, payload: &[u8]) -> bool {
        crc32c::crc32c(payload) == self.checksum
    }
}

/// The checksum is seeded with the segment's number. So if an event's body contains a record of another segment, that
/// record is not taken for one of this segment.
fn head_checksum(covered: &[u8], segment: u64) -> u32 {
    crc32c::crc32c_append(segment as u32, covered)
}

/// A mark is the empty record that ends each checkpoint or sync. It shows how many events came before it, even if the
/// last of them are damaged.
pub fn mark(segment: u64, next_event: u64) -> [u8; HEAD_BYTES] {
    let mut bytes = Head::unnumbered(&[]);
    number(&mut bytes, segment, next_event);
    bytes
}

/// Appends the record of one event of a batch. Returns false, and appends nothing, if the event is too large.
///
/// `tag` names the batch's lineage and then its epoch, and is empty if the batch has neither. It is stored after the
/// stream's name and a NUL.
pub fn append(out: &mut Vec<u8>, segment: u64, event_number: u64, (batch, tag): (&Batch, &str), event: usize) -> bool {
    let (start, origin) = (out.len(), batch.origins()[event]);
    let stream = [batch.stream(origin), if tag.is_empty() { "" } else { "\0" }, tag];
    let headers = batch.headers().iter().filter_map(|column| Some((column.name(), column.get(event)?)));
    let fits = append_unnumbered(out, &stream, origin.offset, batch.bodies().get(event), headers);
    number(&mut out[start..], segment, event_number);
    fits
}

/// Appends a record whose position in the log is not known yet. Returns false, and appends nothing, if the event is too
/// large. `stream` holds the pieces of the stream's name.
pub fn append_unnumbered(
    out: &mut Vec<u8>,
    stream: &[&str],
    offset: u64,
    body: &[u8],
    headers: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
) -> bool {
    let start = out.len();
    out.extend([0; HEAD_BYTES]);
    out.extend(offset.to_le_bytes());
    out.extend((stream.iter().map(|part| part.len()).sum::<usize>() as u32).to_le_bytes());
    stream.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
    let mut counted = |bytes: &[u8]| {
        out.extend((bytes.len() as u32).to_le_bytes());
        out.extend_from_slice(bytes);
    };
    counted(body);
    for (name, value) in headers {
        counted(name.as_ref().as_bytes());
        counted(value.as_ref());
    }
    let (head, payload) = out[start..].split_at_mut(HEAD_BYTES);
    if payload.len() > LARGEST_PAYLOAD {
        out.truncate(start);
        return false;
    }
    head.copy_from_slice(&Head::unnumbered(payload));
    true
}

/// Numbers these records for their position in the log, and returns the number after the last. Records may be numbered
/// again.
pub fn number(mut records: &mut [u8], segment: u64, mut next: u64) -> u64 {
    while let Some((head, rest)) = records.split_first_chunk_mut::<HEAD_BYTES>() {
        head[8..16].copy_from_slice(&next.to_le_bytes());
        let checksum = head_checksum(&head[..20], segment);
        head[20..].copy_from_slice(&checksum.to_le_bytes());
        let length = u32::from_le_bytes([head[4], head[5], head[6], head[7]]);
        (records, next) = (&mut rest[length as usize..], next.wrapping_add(1));
    }
    next
}

/// The payloads of records that this process has just encoded. No checksum is verified, so this is not for stored
/// bytes.
pub fn payloads(mut records: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let [_, _, _, _, a, b, c, d, ..] = take::<HEAD_BYTES>(&mut records)?;
        records.split_off(..u32::from_le_bytes([a, b, c, d]) as usize)
    })
}

/// The event in a record's payload. Its stream and its headers are valid UTF-8.
pub struct Stored<'a> {
    /// See [`stream_and_tag`].
    pub stream: &'a [u8],
    pub offset: u64,
    pub body: &'a [u8],
    pub header_count: usize,
    headers: &'a [u8],
}

impl<'a> Stored<'a> {
    pub fn decode(mut bytes: &'a [u8]) -> Option<Self> {
        let is_text = |bytes: &[u8]| bytes.is_ascii() || str::from_utf8(bytes).is_ok();
        let (offset, stream) = (u64::from_le_bytes(take(&mut bytes)?), take_counted(&mut bytes)?);
        let (body, headers, mut header_count) = (take_counted(&mut bytes)?, bytes, 0);
        // The length prefixes of short texts are ASCII bytes too, so one check usually covers all the headers.
        let are_ascii = headers.is_ascii();
        while !bytes.is_empty() {
            take_header(&mut bytes).filter(|(name, value)| are_ascii || (is_text(name) && is_text(value)))?;
            header_count += 1;
        }
        is_text(stream).then_some(Self { stream, offset, body, header_count, headers })
    }

    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut bytes = self.headers;
        std::iter::from_fn(move || take_header(&mut bytes))
    }
}

/// The name of a stored event's stream, and the tag of its lineage, which is empty if it has none.
pub(crate) fn stream_and_tag(stored: &[u8]) -> (String, String) {
    let text = String::from_utf8_lossy(stored);
    let is_tag = |tag: &str| {
        [TAG_DIGITS, TAG_DIGITS + Epoch::DIGITS].contains(&tag.len())
            && tag.bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    let (stream, tag) = text.rsplit_once('\0').filter(|(_, tag)| is_tag(tag)).unwrap_or((&text, ""));
    (stream.to_owned(), tag.to_owned())
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

fn take_counted<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take(bytes)?);
    bytes.split_off(..length as usize)
}

fn take_header<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    Some((take_counted(bytes)?, take_counted(bytes)?))
}
