//! The components of a flow as nodes of a graph, each with its rate and notes.

use bytesize::ByteSize;
use serde::Serialize;
use weir_core::metrics::{
    ChannelMetrics, ChannelRole, InterceptorMetrics, Lag, LagUnit, SinkMetrics, SourceMetrics, Traffic,
};
use weir_core::text::numbers::{count, counters, file_name, span, unless_none};

use super::{Health, Pace, Rates};

/// A lag below this share of Kafka's retention gets no note about retention.
const NOTABLE_RETENTION: f64 = 0.5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    /// `source`, `interceptor`, `channel` or `sink`. Names are unique only within a kind.
    pub kind: &'static str,
    pub name: String,
    /// The component's type, or an interceptor's module.
    pub detail: String,
    /// The events that the component passes on.
    pub events: Pace,
    pub is_fed: bool,
    /// Present if the component is the cause of a problem.
    pub trouble: Option<Health>,
    pub notes: Vec<String>,
    /// How full a channel is, from 0 to 1.
    pub fill: Option<f64>,
    /// The names of the next components: interceptors or channels, or a channel's sinks.
    pub feeds: Vec<String>,
}

/// Builds the [`Part`] for each component of one flow.
pub(super) struct PartBuilder<'a> {
    pub flow: &'a str,
    pub rates: &'a mut Rates,
}

impl PartBuilder<'_> {
    /// Builds the parts for a source and then for its interceptors.
    pub fn inlet(&mut self, source: &SourceMetrics) -> Vec<Part> {
        let mut first = self.part("source", &source.name, source.r#type.clone(), source.traffic);
        first.notes.splice(..0, source.lag.iter().flat_map(lag_notes));
        first.notes.extend(counters(&source.counters));
        let mut parts = vec![first];
        parts.extend(source.interceptors.iter().map(|interceptor| self.interceptor(interceptor)));
        let mut next = source.channels.clone();
        for part in parts.iter_mut().rev() {
            part.feeds = std::mem::replace(&mut next, vec![part.name.clone()]);
        }
        parts
    }

    fn interceptor(&mut self, interceptor: &InterceptorMetrics) -> Part {
        let InterceptorMetrics { name, module, traffic, bad_times, .. } = interceptor;
        let mut part = self.part("interceptor", name, file_name(module), *traffic);
        let share = |bad: u64| (bad as f64 * 100.0 / traffic.events_in.max(1) as f64).clamp(0.1, 100.0);
        part.notes.extend(bad_times.filter(|&bad| bad > 0).map(|bad| format!("{:.1}% bad times", share(bad))));
        part
    }

    pub fn channel(&mut self, channel: &ChannelMetrics) -> Part {
        let mut traffic = channel.traffic;
        let detail = match channel.role {
            ChannelRole::Queue => "memory",
            ChannelRole::Exit => "durable, way out",
            ChannelRole::Entrance => {
                traffic.events_out = traffic.events_in;
                "durable, way in"
            }
        };
        let mut part = self.part("channel", &channel.name, detail.to_owned(), traffic);
        let queued = channel.queued.map(|events| unless_none(events, "waiting").unwrap_or_else(|| "empty".to_owned()));
        let full = channel.fill.filter(|&fill| fill >= 0.01).map(|fill| format!("{:.0}% full", fill * 100.0));
        let lag = channel.lag.iter().filter(|lag| lag.amount > 0 || channel.queued.is_none()).flat_map(lag_notes);
        part.notes.splice(..0, queued.into_iter().chain(full).chain(lag));
        part.notes.extend(counters(&channel.counters));
        Part { fill: channel.fill, feeds: channel.sinks.clone(), ..part }
    }

    pub fn sink(&mut self, sink: &SinkMetrics) -> Part {
        let mut part = self.part("sink", &sink.name, sink.r#type.clone(), sink.traffic);
        part.notes.splice(..0, sink.files.iter().map(|files| count(files.open, "open file")));
        part.notes.extend(counters(&sink.counters));
        part
    }

    fn part(&mut self, kind: &'static str, name: &str, detail: String, traffic: Traffic) -> Part {
        let notes = [
            unless_none(traffic.dropped, "dropped"),
            unless_none(traffic.rejected, "rejected"),
            (traffic.errors > 0).then(|| count(traffic.errors, "error")),
        ];
        let rate_in = self.rates.per_second(&[self.flow, kind, name, "in"], traffic.events_in);
        Part {
            kind,
            name: name.to_owned(),
            detail,
            events: self.rates.pace(&[self.flow, kind, name, "out"], traffic.events_out),
            is_fed: rate_in.is_some_and(|rate| rate > 0.0),
            trouble: None,
            notes: notes.into_iter().flatten().collect(),
            fill: None,
            feeds: Vec::new(),
        }
    }
}

fn lag_notes(lag: &Lag) -> Vec<String> {
    let behind = match lag.unit {
        _ if lag.amount == 0 => return vec!["up to date".to_owned()],
        LagUnit::Events => count(lag.amount, "event"),
        LagUnit::Bytes => ByteSize(lag.amount).to_string(),
    };
    let retention = lag.retention_used.filter(|&share| share >= NOTABLE_RETENTION);
    let notes = [
        Some(format!("{behind} behind")),
        lag.catch_up_seconds.filter(|&seconds| seconds >= 1.0).map(|seconds| format!("{} to catch up", span(seconds))),
        retention.map(|share| format!("{:.0}% of retention", share * 100.0)),
    ];
    notes.into_iter().flatten().collect()
}
