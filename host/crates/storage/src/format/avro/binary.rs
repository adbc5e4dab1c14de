//! Avro's primitive encodings. Each reading function takes its value off the front of a slice, and never allocates.

pub fn long(rest: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        }
    }
    None
}

/// Reads a `bytes` or a `string`, which have the same encoding.
pub fn bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(long(rest)?).ok()?;
    rest.split_off(..length)
}

/// Calls `item` for each item of an array or a map. `item` must consume at least one byte or fail, which bounds the
/// work.
pub fn items<'a>(rest: &mut &'a [u8], mut item: impl FnMut(&mut &'a [u8]) -> Option<()>) -> Option<()> {
    loop {
        match items_in_block(rest)? {
            0 => return Some(()),
            count => (0..count).try_for_each(|_| item(rest))?,
        }
    }
}

/// Reads the item count that starts a block of an array or a map. The last block has no items.
pub fn items_in_block(rest: &mut &[u8]) -> Option<u64> {
    let count = long(rest)?;
    // A negative count is followed by the block's size in bytes.
    if count < 0 {
        long(rest)?;
    }
    Some(count.unsigned_abs())
}

/// Reads a union of null and one other type.
pub fn optional<'a, T>(rest: &mut &'a [u8], value: impl FnOnce(&mut &'a [u8]) -> Option<T>) -> Option<Option<T>> {
    match long(rest)? {
        0 => Some(None),
        1 => value(rest).map(Some),
        _ => None,
    }
}

/// Skips a map of bytes.
pub fn metadata(rest: &mut &[u8]) -> Option<()> {
    items(rest, |rest| bytes(rest).and(bytes(rest)).map(drop))
}

/// Writes a length, a count or an index as a `long`. Weir writes no negative numbers.
pub fn put_count(out: &mut Vec<u8>, count: usize) {
    let mut zigzag = (count as u64) << 1;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_count(out, bytes.len());
    out.extend_from_slice(bytes);
}
