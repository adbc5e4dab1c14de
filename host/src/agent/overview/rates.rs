//! Computes rates over the last few seconds from counters that only grow.

use std::collections::{HashMap, VecDeque};

use indicatif::HumanCount;
use serde::Serialize;
use weir_core::text::numbers;

/// The seconds over which a rate is averaged. The window is long enough that batches do not make a rate jump.
const WINDOW: f64 = 5.0;
/// The fewest seconds between stored readings, so that many viewers take no more memory than one.
const SPACING: f64 = 0.4;
/// A reading that is older than this many seconds says nothing about the present, and is dropped.
const STALE: f64 = 30.0;

#[derive(Default)]
pub struct Rates {
    pid: u32,
    /// The stored readings, oldest first.
    earlier: VecDeque<Reading>,
    now: Reading,
}

#[derive(Default)]
struct Reading {
    uptime: f64,
    counts: HashMap<String, u64>,
}

/// A count and its rate.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pace {
    /// `None` at the first reading.
    pub per_second: Option<f64>,
    pub rate: String,
    pub total: String,
}

impl Pace {
    pub fn is_moving(&self) -> bool {
        self.per_second.is_some_and(|rate| rate > 0.0)
    }
}

impl Rates {
    pub(super) fn begin(&mut self, pid: u32, uptime: f64) {
        let last = std::mem::replace(&mut self.now, Reading { uptime, counts: HashMap::new() });
        // The uptime is checked too, because an agent that restarts in a container gets the same pid.
        if std::mem::replace(&mut self.pid, pid) != pid || uptime < last.uptime {
            return self.earlier.clear();
        }
        if self.earlier.back().is_none_or(|kept| last.uptime - kept.uptime >= SPACING) {
            self.earlier.push_back(last);
        }
        self.earlier.retain(|reading| uptime - reading.uptime < STALE);
        while self.earlier.get(1).is_some_and(|next| uptime - next.uptime >= WINDOW) {
            self.earlier.pop_front();
        }
    }

    /// Records a count, and returns its rate if an earlier reading has the count. `name` must be unique within a
    /// reading.
    pub(super) fn per_second(&mut self, name: &[&str], count: u64) -> Option<f64> {
        let name = name.join("\0");
        let before = self.earlier.iter().find_map(|reading| Some((reading.uptime, *reading.counts.get(&name)?)));
        self.now.counts.insert(name, count);
        let (then, before) = before.filter(|(then, _)| self.now.uptime - then >= SPACING)?;
        Some(count.saturating_sub(before) as f64 / (self.now.uptime - then))
    }

    pub(super) fn pace(&mut self, name: &[&str], count: u64) -> Pace {
        let per_second = self.per_second(name, count);
        let rate = per_second.map_or_else(|| "–".to_owned(), numbers::rate);
        Pace { per_second, rate, total: HumanCount(count).to_string() }
    }
}
