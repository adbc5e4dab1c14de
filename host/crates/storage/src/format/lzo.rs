//! Compresses LZO1X in one greedy pass.
//!
//! Users choose LZO for its speed, and the permissively licensed libraries are slower than gzip.

const HASH_BITS: u32 = 13;
const SHORTEST_MATCH: usize = 4;
/// How far back each of the three kinds of match reaches.
const NEAR: usize = 0x800;
const MIDDLE: usize = 0x4000;
const FAR: usize = 0xbfff;
const END: [u8; 3] = [0x11, 0, 0];

/// Compresses one block, which must be under 64 KiB.
pub fn compress(block: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(block.len() / 2);
    let mut last_seen = [0_u16; 1 << HASH_BITS];
    // The first instruction must be a literal.
    let (mut written, mut here) = (0, 1);
    while let Some(word) = block.get(here..).and_then(<[u8]>::first_chunk::<SHORTEST_MATCH>) {
        let hash = u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> (u32::BITS - HASH_BITS);
        let earlier = usize::from(std::mem::replace(&mut last_seen[hash as usize], here as u16));
        if here - earlier > FAR || !block[earlier..].starts_with(word) {
            // The longer nothing has matched, the more positions are skipped.
            here += 1 + (here - written) / 32;
            continue;
        }
        let length = block[earlier..].iter().zip(&block[here..]).take_while(|(one, other)| one == other).count();
        put_literals(&mut out, &block[written..here]);
        put_match(&mut out, here - earlier, length);
        here += length;
        written = here;
    }
    put_literals(&mut out, &block[written..]);
    out.extend(END);
    out
}

fn put_literals(out: &mut Vec<u8>, literals: &[u8]) {
    match (out.len(), literals.len()) {
        (_, 0) => {}
        (0, count @ ..=238) => out.push(17 + count as u8),
        // The preceding match has two spare bits, which hold a count of up to three literals.
        (end, count @ ..=3) => out[end - 2] |= count as u8,
        (_, count) => put_length(out, 0, 15, count - 3),
    }
    out.extend_from_slice(literals);
}

fn put_match(out: &mut Vec<u8>, distance: usize, length: usize) {
    if distance <= NEAR && length <= 8 {
        let back = distance - 1;
        return out.extend([((length - 1) << 5 | (back & 7) << 2) as u8, (back >> 3) as u8]);
    }
    let back = if distance <= MIDDLE { distance - 1 } else { distance - MIDDLE };
    let (code, most) = if distance <= MIDDLE { (0x20, 31) } else { (0x10 | (back >> 14 << 3) as u8, 7) };
    put_length(out, code, most, length - 2);
    out.extend(((back << 2) as u16).to_le_bytes());
}

/// Writes a length. Up to `most` fits in the instruction's byte. The rest follows, with a zero byte for each 255.
fn put_length(out: &mut Vec<u8>, code: u8, most: usize, length: usize) {
    if length <= most {
        return out.push(code | length as u8);
    }
    let beyond = length - most - 1;
    out.push(code);
    out.resize(out.len() + beyond / 255, 0);
    out.push((beyond % 255 + 1) as u8);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::codec::BLOCK_BYTES;

    /// Makes a block of noise and repeats, whose lengths and distances cluster around the format's boundaries.
    fn block(random: &mut fastrand::Rng) -> Vec<u8> {
        let size = if random.bool() { random.usize(1..600) } else { BLOCK_BYTES };
        let mut block = Vec::new();
        while block.len() < size {
            let length = random.choice([0, 3, 7, 16, 32, 236, 262, 271, 286]).unwrap() + random.usize(1..5);
            let distance = random.choice([2, NEAR, MIDDLE, 2 * MIDDLE, FAR]).unwrap() + random.usize(..3) - 1;
            let start = block.len().checked_sub(distance).filter(|_| random.bool());
            (0..length).for_each(|n| block.push(start.map_or_else(|| random.u8(..), |start| block[start + n])));
        }
        block.truncate(size);
        block
    }

    #[test]
    fn another_library_restores_any_block() {
        let mut random = fastrand::Rng::with_seed(8);
        for block in (0..300).map(|_| block(&mut random)).chain([vec![7], vec![0; BLOCK_BYTES]]) {
            let (packed, mut restored) = (compress(&block), vec![0; block.len()]);
            assert_eq!(lzokay::decompress::decompress(&packed, &mut restored).unwrap(), block.len());
            assert!(restored == block && packed.len() < 64 * 1024);
        }
        assert!(compress(&b"a line of a log\n".repeat(1000)).len() < 100);
    }
}
