//! Turns an agent's metrics into an overview for people: health, rates and sentences.
//!
//! The status page and `weir top` only lay out this overview, so they cannot disagree. Any text in the overview may
//! come from an event or a guest, and must be escaped. `page/overview.d.ts` declares the same types.

mod activity;
mod flow;
mod graph;
mod partitions;
mod problem;
mod rates;
#[cfg(test)]
mod tests;

use activity::Activity;
use serde::Serialize;
use weir_core::metrics::{self, AgentMetrics, FlowMetrics, Traffic};
use weir_core::text::numbers::{count, span};

pub use flow::{Flow, Guest};
pub use graph::Part;
pub use partitions::Chart;
pub use problem::Problem;
pub use rates::{Pace, Rates};

#[derive(Serialize)]
pub struct Overview {
    pub agent: String,
    pub host: String,
    pub version: String,
    pub uptime: String,
    pub health: Health,
    pub headline: String,
    pub read: Pace,
    pub written: Pace,
    pub dropped: Pace,
    pub rejected: Pace,
    pub problems: Vec<Problem>,
    /// The flows, with those that have problems first.
    pub flows: Vec<Flow>,
}

/// Ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Health {
    Stuck,
    Troubled,
    Flowing,
    Idle,
    /// No rate is known yet, since a rate takes two readings.
    Unmeasured,
}

impl Overview {
    /// Builds the overview. `rates` remembers this reading, to compute the rates of the next.
    pub fn of(metrics: &AgentMetrics, rates: &mut Rates) -> Self {
        rates.begin(metrics.pid, metrics.uptime_seconds);
        let mut flows: Vec<_> = metrics.flows.iter().map(|flow| Flow::of(flow, &metrics.problems, rates)).collect();
        flows.sort_by_key(|flow| flow.health.min(Health::Flowing));
        let all = || metrics.flows.iter();
        let read = all().flat_map(|flow| &flow.sources).map(|source| source.traffic.events_in).sum();
        let written = all().flat_map(|flow| &flow.sinks).map(|sink| sink.traffic.events_out).sum();
        let (health, headline) = verdict(&flows, &metrics.problems);
        Self {
            agent: metrics.agent.clone(),
            host: metrics.host.clone(),
            version: metrics.version.clone(),
            uptime: span(metrics.uptime_seconds),
            health,
            headline,
            read: rates.pace(&["read"], read),
            written: rates.pace(&["written"], written),
            dropped: rates.pace(&["dropped"], all().flat_map(traffic).map(|it| it.dropped).sum()),
            rejected: rates.pace(&["rejected"], all().flat_map(traffic).map(|it| it.rejected).sum()),
            problems: metrics.problems.iter().map(|problem| Problem::of(problem, &flows)).collect(),
            flows,
        }
    }
}

fn traffic(flow: &FlowMetrics) -> impl Iterator<Item = Traffic> {
    let guests = flow.sources.iter().flat_map(|source| &source.interceptors).map(|it| it.traffic);
    let rest = flow.channels.iter().map(|it| it.traffic).chain(flow.sinks.iter().map(|it| it.traffic));
    flow.sources.iter().map(|it| it.traffic).chain(guests).chain(rest)
}

fn verdict(flows: &[Flow], problems: &[metrics::Problem]) -> (Health, String) {
    let stuck = flows.iter().filter(|flow| flow.health == Health::Stuck).count();
    let activity = flows.iter().map(|flow| flow.activity).min().unwrap_or(Activity::Idle);
    match (stuck, problems.len() as u64) {
        (0, 0) => (activity.health(), activity.headline().to_owned()),
        (0, problems) => (Health::Troubled, format!("{}, with {}", activity.headline(), count(problems, "problem"))),
        _ if problems.iter().all(|it| it.is_in_publishing || !it.is_stuck) => {
            (Health::Stuck, "Files cannot be published".to_owned())
        }
        _ if stuck == flows.len() => (Health::Stuck, "Data is not flowing".to_owned()),
        (1, _) => (Health::Stuck, format!("1 of {} flows is stuck", flows.len())),
        _ => (Health::Stuck, format!("{stuck} of {} flows are stuck", flows.len())),
    }
}
