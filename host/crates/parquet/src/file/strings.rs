//! The strings of one column on their way into Parquet.
//!
//! A string that is a slice of its block of rows costs no copy. But the column's dictionary keeps the first of each
//! distinct string until the row group ends, and a slice would keep its whole block in memory. So that one is copied.

use std::hash::BuildHasher;

use bytes::Bytes;
use foldhash::HashSet;
use foldhash::fast::RandomState;
use parquet::data_type::ByteArray;

#[derive(Default)]
pub struct Strings {
    pub all: Vec<ByteArray>,
    /// The hashes of the strings that are in the dictionary.
    known: HashSet<u64>,
    hasher: RandomState,
    /// How many more bytes the dictionary can take. Once it is full, the column keeps no more strings.
    room: usize,
}

impl Strings {
    /// Starts a row group whose dictionary holds up to this many bytes.
    pub fn begin(&mut self, dictionary_bytes: usize) {
        self.known.clear();
        self.room = dictionary_bytes;
    }

    /// `string` must be a part of `block`.
    #[inline]
    pub fn push(&mut self, string: &[u8], block: &Bytes) {
        let hash = (self.room > 0).then(|| self.hasher.hash_one(string));
        match hash.filter(|hash| !self.known.contains(hash)) {
            Some(hash) => self.push_new(string, hash),
            None => self.all.push(block.slice_ref(string).into()),
        }
    }

    #[cold]
    fn push_new(&mut self, string: &[u8], hash: u64) {
        self.known.insert(hash);
        self.room = self.room.saturating_sub(string.len() + size_of::<u32>());
        self.all.push(Bytes::copy_from_slice(string).into());
    }
}
