//! Remembers the fingerprints of the most recently kept events. All memory is allocated at the start.
//!
//! Events are numbered from 1, and stored in a ring buffer. Each bucket of the hash table chains its events from the
//! newest to the oldest. Nothing is ever removed from a chain: the chain ends at the first event that the ring has
//! overwritten.

use weir_sdk::SettingError;

/// The largest round size whose ring fits in one WebAssembly allocation.
const MAX_SIZE: usize = 50_000_000;

pub type Fingerprint = (u64, u64);

#[derive(Clone, Copy, Default)]
struct Entry {
    fingerprint: Fingerprint,
    /// The number of the previous event in this entry's bucket, or 0.
    previous: u64,
}

pub struct Window {
    ring: Vec<Entry>,
    /// The number of each bucket's newest event, or 0.
    buckets: Vec<u64>,
    newest: u64,
}

impl Window {
    pub fn new(size: usize) -> Result<Self, SettingError> {
        if !(1..=MAX_SIZE).contains(&size) {
            return Err(SettingError::new("window", format_args!("{size} is out of range"))
                .help(format_args!("write a number of events from 1 to {MAX_SIZE}")));
        }
        Ok(Self { ring: vec![Entry::default(); size], buckets: vec![0; size], newest: 0 })
    }

    /// Returns whether the fingerprint is new. A new fingerprint replaces the oldest fingerprint in the window.
    pub fn admit(&mut self, fingerprint: Fingerprint) -> bool {
        let size = self.ring.len() as u64;
        let bucket = &mut self.buckets[(fingerprint.0 % size) as usize];
        let mut number = *bucket;
        while number > self.newest.saturating_sub(size) {
            let entry = &self.ring[(number % size) as usize];
            if entry.fingerprint == fingerprint {
                return false;
            }
            number = entry.previous;
        }
        self.newest += 1;
        self.ring[(self.newest % size) as usize] = Entry { fingerprint, previous: *bucket };
        *bucket = self.newest;
        true
    }
}
