//! Looks up the offsets of time zones. The agent holds the zone data, and this module caches the agent's answers.

use crate::host::imports;

/// The cache divides time into spans of 2^18 seconds, about three days. No zone has changed its offset twice in so
/// short a time, so the offsets at the two ends of a span tell whether the span holds a transition.
const SPAN_BITS: u32 = 18;
/// The size of the cache. The spans of any 34 consecutive years fit without evicting each other.
const SLOTS: usize = 4096;

#[derive(Clone, Copy)]
struct Span {
    number: i64,
    /// The first second at which the offset is `after`.
    transition: i64,
    before: i32,
    after: i32,
}

/// A time zone. Offsets are cached, so [`offset_at`](Self::offset_at) is cheap enough to call for every event, and it
/// is exact to the second when clocks change. Each `Zone` has its own cache, so create the zone once, in `configure`.
pub struct Zone {
    name: String,
    spans: Vec<Span>,
}

impl Zone {
    /// Returns the zone with an IANA name such as `Asia/Shanghai`, a fixed offset such as `GMT+8`, or one of Java's
    /// short ids such as `CTT`. Returns `None` if there is no such zone.
    pub fn named(name: &str) -> Option<Self> {
        imports::utc_offset(name, 0).map(|_| Self::new(name.to_owned()))
    }

    /// Returns the agent's own time zone.
    pub fn agent() -> Self {
        Self::new(imports::time_zone())
    }

    fn new(name: String) -> Self {
        // No instant falls in a span with this number.
        let unused = Span { number: i64::MIN, transition: 0, before: 0, after: 0 };
        Self { name, spans: vec![unused; SLOTS] }
    }

    /// Returns the name that was given to [`Zone::named`], or the name of the agent's zone.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the zone's offset at an instant, in seconds east of UTC. The offset is 0 for an instant that is too
    /// remote for the agent's calendar.
    #[inline]
    pub fn offset_at(&mut self, epoch_seconds: i64) -> i32 {
        let number = epoch_seconds >> SPAN_BITS;
        let span = &mut self.spans[number as usize % SLOTS];
        if span.number != number {
            *span = Span::fetch(&self.name, number);
        }
        if epoch_seconds < span.transition { span.before } else { span.after }
    }
}

impl Span {
    #[cold]
    fn fetch(zone: &str, number: i64) -> Self {
        let offset = |second| imports::utc_offset(zone, second).unwrap_or(0);
        let mut low = number << SPAN_BITS;
        let mut high = low | ((1 << SPAN_BITS) - 1);
        let (before, after) = (offset(low), offset(high));
        while before != after && high - low > 1 {
            let middle = low + (high - low) / 2;
            if offset(middle) == before {
                low = middle;
            } else {
                high = middle;
            }
        }
        Self { number, transition: high, before, after }
    }
}
