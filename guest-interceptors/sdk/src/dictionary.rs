//! Dictionary-encodes the values of one header: each value is stored once, and each event gets the value's code.
//!
//! Equal values nearly always share a code. The contract allows a dictionary to hold duplicates, so a lookup gives up
//! after a few probes, and no choice of values can make a lookup slow.

use crate::batch::Packed;

const MAX_SLOTS: usize = 1 << 14;
const MAX_PROBES: usize = 4;

#[derive(Clone, Copy, Default)]
struct Slot {
    hash: u32,
    /// The code of the value in this slot, or 0 while the slot is free.
    code: u32,
}

pub(crate) struct Dictionary {
    values: Packed,
    slots: Vec<Slot>,
    /// The last value and its code. Neighbouring events often have equal values, so this value is tried first.
    last: (Option<ShortKey>, u32),
}

/// A text of 8 to 16 bytes, held as its first word, its last word and its length. Most dates and times are this long.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ShortKey(u64, u64, usize);

impl ShortKey {
    #[inline(always)]
    fn of(text: &[u8]) -> Option<Self> {
        let (first, last) = (text.first_chunk()?, text.last_chunk()?);
        (text.len() <= 16).then_some(Self(u64::from_le_bytes(*first), u64::from_le_bytes(*last), text.len()))
    }
}

impl Dictionary {
    /// Makes a dictionary for a batch. With `skips_lookup`, the dictionary never searches for a value, and gives every
    /// value a new code.
    pub fn for_events(events: usize, skips_lookup: bool) -> Self {
        let slots = if skips_lookup { 0 } else { (events * 2).clamp(64, MAX_SLOTS).next_power_of_two() };
        let values = Packed { bytes: Vec::with_capacity(events * 16), ends: Vec::with_capacity(events) };
        Self { values, slots: vec![Slot::default(); slots], last: (None, 0) }
    }

    #[inline(always)]
    pub fn code(&mut self, value: &[u8]) -> u32 {
        if self.slots.is_empty() {
            self.values.push(value);
            return self.values.len() as u32;
        }
        let key = ShortKey::of(value);
        if key.is_some() && key == self.last.0 {
            return self.last.1;
        }
        let code = self.look_up(value);
        self.last = (key, code);
        code
    }

    #[inline(never)]
    fn look_up(&mut self, value: &[u8]) -> u32 {
        let hash = hash(value);
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        for _ in 0..MAX_PROBES {
            let slot = self.slots[at];
            if slot.code == 0 {
                break;
            }
            if slot.hash == hash && bytes_equal(self.values.get(slot.code as usize - 1), value) {
                return slot.code;
            }
            at = (at + 1) & mask;
        }
        self.values.push(value);
        let code = self.values.len() as u32;
        self.slots[at] = Slot { hash, code };
        code
    }

    pub fn into_values(self) -> Packed {
        self.values
    }
}

#[inline]
fn hash(value: &[u8]) -> u32 {
    let mix = |state: u64, word: u64| (state.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let word = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes);
    let len = value.len() as u64;
    let state = match (value.first_chunk(), value.last_chunk()) {
        (Some(first), Some(last)) if len <= 16 => mix(mix(len, word(first)), word(last)),
        (_, Some(last)) => mix(value.as_chunks().0.iter().map(word).fold(len, mix), word(last)),
        _ => mix(len, value.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))),
    };
    // The low bits of a product do not depend on the high bits of its input, and the high bits are where dates differ.
    (mix(0, state ^ state >> 32) >> 32) as u32
}

/// Returns `a == b`. In WebAssembly, `==` on slices calls a function that compares one byte at a time.
#[inline]
pub(crate) fn bytes_equal(a: &[u8], b: &[u8]) -> bool {
    let words = |bytes| <[u8]>::as_chunks::<8>(bytes).0.iter();
    a.len() == b.len()
        && match a.len() {
            ..8 => a.iter().zip(b).all(|(a, b)| a == b),
            8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            _ => a.last_chunk::<8>() == b.last_chunk() && words(a).zip(words(b)).all(|(a, b)| a == b),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_days_share_codes() {
        let mut dictionary = Dictionary::for_events(3000, false);
        for event in 0..3000 {
            let day = format!("2020-{:02}-{:02}", event % 12 + 1, event / 12 % 28 + 1);
            dictionary.code(day.as_bytes());
        }
        assert_eq!(dictionary.into_values().len(), 12 * 28);
    }

    #[test]
    fn a_code_names_its_value_even_when_the_table_overflows() {
        let mut dictionary = Dictionary::for_events(1, false);
        let values: Vec<String> = (0..5000).map(|n| "x".repeat(n % 20) + &(n % 700).to_string()).collect();
        let codes: Vec<u32> = values.iter().map(|value| dictionary.code(value.as_bytes())).collect();
        let packed = dictionary.into_values();
        for (value, code) in values.iter().zip(codes) {
            assert_eq!(packed.get(code as usize - 1), value.as_bytes());
        }
    }

    #[test]
    fn a_difference_in_any_byte_is_seen() {
        for len in 0..40 {
            let plain = vec![b'a'; len];
            assert!(bytes_equal(&plain, &plain.clone()));
            for at in 0..len {
                let mut other = plain.clone();
                other[at] = b'b';
                assert!(!bytes_equal(&plain, &other));
            }
        }
    }
}
