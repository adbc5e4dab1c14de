//! Checksums of the text that has been read, to find where reading goes on in a log that was shortened or edited.
//!
//! As in rsync, a signature stands in for a file that is no longer at hand. It has a checksum for each of the last
//! lines, and further back a checksum of one KiB at distances that double. So a change among the last lines is found
//! exactly. An earlier change is placed too early, never too late, which repeats lines and loses none.

use std::collections::{HashMap, HashSet};
use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use crc32c::crc32c;
use serde::{Deserialize, Serialize};

use super::prefix;
use crate::connector::source::file::{Fingerprint, SPAN, Text};

/// The logs of a source share this many checksums of lines, so that the ledger stays small when the logs are many.
const BUDGET: usize = 16_384;
const FEWEST_LINES: usize = 4;
pub const MOST_LINES: usize = 256;
/// How much text is read for each line that is wanted. A signature of longer lines has fewer of them.
const BYTES_PER_LINE: u64 = 512;

#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
pub struct Signature {
    /// Where the first of the `lines` starts.
    start: u64,
    /// Where the last of the `lines` ends.
    pub end: u64,
    lines: Checksums,
    /// For each of the [`block_ends`], the checksum of the KiB before that offset.
    blocks: Checksums,
}

/// How many lines a signature covers in a source that knows so many generations. Beyond the budget, a log gets a
/// signature only if it `is_growing`, so that idle logs take no more memory.
pub fn lines_for(generations: usize, is_growing: bool) -> Option<usize> {
    let share = BUDGET / generations.max(1);
    (share >= FEWEST_LINES || is_growing).then_some(share.clamp(FEWEST_LINES, MOST_LINES))
}

impl Signature {
    /// The signature of the text before `end`, with at most `count` lines and as many blocks.
    pub fn of(text: &dyn Text, end: u64, count: usize) -> io::Result<Self> {
        let from = end.saturating_sub(count as u64 * BYTES_PER_LINE);
        let bytes = text.bytes_at(from, end - from)?;
        let all = Vec::from_iter(lines_of(&bytes).skip(usize::from(from > 0)));
        let last = &all[all.len().saturating_sub(count)..];
        let block = |offset| Ok(crc32c(&text.bytes_at(offset - SPAN, SPAN)?));
        Ok(Self {
            start: end - last.iter().map(|line| line.len() as u64).sum::<u64>(),
            end,
            lines: Checksums(last.iter().map(|line| crc32c(line)).collect()),
            blocks: Checksums(block_ends(end).take(count).map(block).collect::<io::Result<_>>()?),
        })
    }

    /// How many bytes at the start of the text are known to be unchanged. `head` is the old text's first KiB.
    pub fn common_length(&self, head: Fingerprint, text: &dyn Text) -> io::Result<u64> {
        let mut common = 0;
        if self.start > 0 {
            if head.fits(text)? != Some(true) {
                return Ok(0);
            }
            let blocks = Vec::from_iter(block_ends(self.end).zip(&self.blocks.0));
            for (offset, checksum) in blocks.into_iter().rev() {
                if crc32c(&text.bytes_at(offset - SPAN, SPAN)?) != *checksum {
                    break;
                }
                common = offset;
            }
        }
        let bytes = text.bytes_at(self.start, self.end.saturating_sub(self.start))?;
        let unchanged = lines_of(&bytes).zip(&self.lines.0).take_while(|(line, checksum)| crc32c(line) == **checksum);
        let length = unchanged.map(|(line, _)| line.len() as u64).sum::<u64>();
        // Equal lines could be a coincidence if an earlier block differs.
        let has_earlier_change =
            block_ends(self.end).take(self.blocks.0.len()).any(|it| common < it && it <= self.start);
        Ok(if length > 0 && !has_earlier_change { common.max(self.start + length) } else { common })
    }

    /// Looks for the last lines in an edited text, where they may have moved, and some may have changed or gone.
    /// `bytes` is the part of the text to search. Returns where in `bytes` the last line that is left ends.
    pub fn find_lines(&self, bytes: &[u8]) -> Option<usize> {
        let (old, new) = (&self.lines.0, Vec::from_iter(lines_of(bytes).map(crc32c)));
        // A pair of neighbours that occurs exactly once in the new text shows how the two texts are aligned.
        let mut places = HashMap::<_, Vec<_>>::from_iter(old.windows(2).map(|pair| (pair, Vec::new())));
        for (index, pair) in new.windows(2).enumerate() {
            places.get_mut(pair).into_iter().for_each(|places| places.push(index));
        }
        let (in_old, in_new) = old.windows(2).enumerate().rev().find_map(|(index, pair)| match places[pair][..] {
            [place] => Some((index, place)),
            _ => None,
        })?;
        let run = old[in_old..].iter().zip(&new[in_new..]).take_while(|(old, new)| old == new).count();
        let (old_count, new_count) = (in_old + run, in_new + run);
        let (known, before) = (HashSet::<_>::from_iter(old), &new[new_count.saturating_sub(old_count)..new_count]);
        let unchanged = before.iter().filter(|line| known.contains(line)).count();
        let is_edit = prefix::is_most(old_count as u64, old.len() as u64)
            && prefix::is_most(unchanged as u64, before.len() as u64);
        is_edit.then(|| lines_of(bytes).take(new_count).map(<[u8]>::len).sum())
    }
}

/// Offsets before `end`, the nearest first. Each is about twice as far back as the previous offset.
fn block_ends(end: u64) -> impl Iterator<Item = u64> {
    let sizes = std::iter::successors(Some(SPAN), |size| size.checked_mul(2));
    sizes.map(move |size| (end / size).saturating_sub(1) * size).take_while(|&offset| offset > 0)
}

fn lines_of(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n')
}

/// CRC-32C values, stored as the Base64 of their big-endian bytes.
#[derive(Clone, Debug, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Checksums(Box<[u32]>);

impl From<Checksums> for String {
    fn from(checksums: Checksums) -> Self {
        STANDARD.encode(Vec::from_iter(checksums.0.iter().flat_map(|checksum| checksum.to_be_bytes())))
    }
}

impl TryFrom<String> for Checksums {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(STANDARD.decode(text)?.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()))
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;

    use super::*;

    fn file(lines: &[String]) -> File {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(lines.concat().as_bytes()).unwrap();
        file
    }

    fn lines(tag: &str, count: usize, random: &mut fastrand::Rng) -> Vec<String> {
        (0..count).map(|number| format!("{tag} {number} {}\n", "x".repeat(random.usize(..200)))).collect()
    }

    fn length(lines: &[String]) -> u64 {
        lines.concat().len() as u64
    }

    #[test]
    fn a_cut_is_never_placed_too_late_and_is_exact_among_the_last_lines() {
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let old = lines("old", random.usize(1..3000), random);
            let kept = &old[..old.len().saturating_sub(random.choice([0, 1, 30, 255, 300, 1000]).unwrap())];
            let new = file(&[kept, &lines("new", random.usize(..500), random)].concat());
            let (text, end) = (file(&old), length(&old));
            let stored = serde_json::to_string(&Signature::of(&text, end, MOST_LINES).unwrap()).unwrap();
            let head = Fingerprint::at(&text, end.min(SPAN)).unwrap().unwrap();
            let common = serde_json::from_str::<Signature>(&stored).unwrap().common_length(head, &new).unwrap();

            let (exact, cut) = (length(kept), end - length(kept));
            assert!(common <= exact && exact - common <= 4 * cut, "{common} for {exact} of {end}");
            assert!(common == exact || old.len() - kept.len() >= MOST_LINES, "{common} for {exact} of {end}");
        }
    }

    #[test]
    fn the_last_lines_are_found_after_deletions_and_not_in_a_log_that_only_shares_a_few() {
        let random = &mut fastrand::Rng::with_seed(1);
        let (old, new) = (lines("old", 40, random), lines("new", 40, random));
        let signature = Signature::of(&file(&old), length(&old), MOST_LINES).unwrap();
        for kept in [old[1..].to_vec(), old[25..].to_vec(), [&old[..5], &old[6..39]].concat()] {
            let edited = [&kept[..], &new].concat().concat();
            assert_eq!(signature.find_lines(edited.as_bytes()), Some(length(&kept) as usize));
        }
        for other in [[&old[..20], &new].concat(), [&new, &old[35..]].concat()] {
            assert_eq!(signature.find_lines(other.concat().as_bytes()), None);
        }
    }
}
