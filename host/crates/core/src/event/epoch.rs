//! Names the unit in which Weir traces events from their source to a table's rows.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const RANDOM_BITS: u32 = 21;

/// The events that one agent has read from one source, through one version of its chain, one after another. The name
/// holds the time at which the epoch began, so epochs sort by that time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Epoch(u64);

impl Epoch {
    pub const DIGITS: usize = 16;

    /// `began` is in milliseconds since 1970.
    pub fn new(began: i64) -> Self {
        Self(began.max(0).unsigned_abs() << RANDOM_BITS | fastrand::u64(..1 << RANDOM_BITS))
    }

    pub fn began(self) -> i64 {
        (self.0 >> RANDOM_BITS).cast_signed()
    }

    /// The epoch that replaces this one in a redo. It keeps the time, and each table's redo finds the same name.
    pub fn redone(self) -> Self {
        let mask = (1 << RANDOM_BITS) - 1;
        Self(self.0 & !mask | self.0.wrapping_add(1) & mask)
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

impl FromStr for Epoch {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

impl From<Epoch> for String {
    fn from(epoch: Epoch) -> Self {
        epoch.to_string()
    }
}

impl TryFrom<String> for Epoch {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
