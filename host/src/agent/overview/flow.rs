//! The overview of one flow: its health, components, guests and table partitions.

use bytesize::ByteSize;
use serde::Serialize;
use weir_core::metrics::{FlowMetrics, InterceptorMetrics, Problem, SwapMetrics};
use weir_core::text::numbers::{count, counters, file_name, short_digest, span};

use super::graph::PartBuilder;
use super::{Activity, Chart, Health, Part, Rates, traffic};

#[derive(Serialize)]
pub struct Flow {
    pub name: String,
    pub health: Health,
    #[serde(skip)]
    pub(super) activity: Activity,
    /// The flow's health in a word or two.
    pub state: &'static str,
    pub notes: Vec<String>,
    /// One list for each source, holding the source and then its interceptors.
    pub inlets: Vec<Vec<Part>>,
    pub channels: Vec<Part>,
    pub sinks: Vec<Part>,
    pub guests: Vec<Guest>,
    pub charts: Vec<Chart>,
}

#[derive(Serialize)]
pub struct Guest {
    pub name: String,
    pub module: String,
    pub digest: String,
    pub notes: Vec<String>,
    pub counters: Vec<String>,
    /// The last swaps, newest first.
    pub swaps: Vec<Swap>,
}

#[derive(Serialize)]
pub struct Swap {
    pub at: String,
    pub by: String,
    pub module: String,
    pub digest: String,
}

impl Flow {
    pub(super) fn of(metrics: &FlowMetrics, problems: &[Problem], rates: &mut Rates) -> Self {
        let problems: Vec<_> = problems.iter().filter(|it| it.flow.as_ref() == Some(&metrics.name)).collect();
        let mut builder = PartBuilder { flow: &metrics.name, rates };
        let interceptors = metrics.sources.iter().flat_map(|source| &source.interceptors);
        let mut flow = Self {
            name: metrics.name.clone(),
            health: Health::Unmeasured,
            activity: Activity::Unmeasured,
            state: Activity::Unmeasured.word(),
            notes: notes(metrics),
            inlets: metrics.sources.iter().map(|source| builder.inlet(source)).collect(),
            channels: metrics.channels.iter().map(|channel| builder.channel(channel)).collect(),
            sinks: metrics.sinks.iter().map(|sink| builder.sink(sink)).collect(),
            guests: interceptors.map(|interceptor| Guest::of(interceptor, rates)).collect(),
            charts: metrics
                .sinks
                .iter()
                .filter_map(|sink| Chart::of(&sink.name, sink.files.as_ref()?, rates))
                .collect(),
        };
        problems.iter().for_each(|problem| flow.blame(problem));
        flow.activity = flow.measure(metrics, rates);
        (flow.health, flow.state) = match problems.is_empty() {
            _ if metrics.is_stuck => (Health::Stuck, "stuck"),
            true => (flow.activity.health(), flow.activity.word()),
            false => (Health::Troubled, flow.activity.word()),
        };
        flow
    }

    fn measure(&self, metrics: &FlowMetrics, rates: &mut Rates) -> Activity {
        let rejected = rates.pace(&[&self.name, "rejected"], traffic(metrics).map(|it| it.rejected).sum());
        let ends = if self.sinks.is_empty() { &self.channels } else { &self.sinks };
        // A source's lag is no sign of waiting events, since the lag may be only half a line.
        let has_queue = metrics.channels.iter().any(|channel| channel.queued.is_some_and(|events| events > 0));
        match rejected.per_second {
            None => Activity::Unmeasured,
            _ if rejected.is_moving() && !ends.iter().any(|part| part.events.is_moving()) => Activity::Rejecting,
            _ if self.parts().any(|part| part.events.is_moving()) => Activity::Flowing,
            _ if has_queue => Activity::HeldUp,
            _ => Activity::Idle,
        }
    }

    /// Finds a component by name. Returns `None` if components of several kinds have that name.
    pub(super) fn part_named(&self, name: &str) -> Option<&Part> {
        let mut named = self.parts().filter(|part| part.name == name);
        named.next().filter(|_| named.next().is_none())
    }

    fn blame(&mut self, problem: &Problem) {
        let Some(name) = problem.part.as_deref().filter(|name| self.part_named(name).is_some()) else { return };
        let trouble = if problem.is_stuck { Health::Stuck } else { Health::Troubled };
        let parts = self.inlets.iter_mut().flatten().chain(&mut self.channels).chain(&mut self.sinks);
        for part in parts.filter(|part| part.name == name) {
            part.trouble = Some(part.trouble.map_or(trouble, |earlier| earlier.min(trouble)));
        }
    }

    /// The components, in the order in which events pass them.
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.inlets.iter().flatten().chain(&self.channels).chain(&self.sinks)
    }
}

fn notes(metrics: &FlowMetrics) -> Vec<String> {
    let unpublished = metrics.unpublished_age_seconds;
    let notes = [
        (metrics.checkpoints > 0).then(|| format!("checkpoint {} ago", span(metrics.checkpoint_age_seconds))),
        (unpublished >= 1.0).then(|| format!("oldest unpublished event {}", span(unpublished))),
        (metrics.rewinds > 0).then(|| count(metrics.rewinds, "rewind")),
    ];
    notes.into_iter().flatten().collect()
}

impl Guest {
    fn of(metrics: &InterceptorMetrics, rates: &mut Rates) -> Self {
        let nanos = rates.per_second(&["busy", &metrics.name], (metrics.busy_seconds * 1e9) as u64);
        let events = rates.per_second(&["calls", &metrics.name], metrics.traffic.events_in).filter(|&rate| rate > 0.0);
        let notes = [
            metrics.is_on_probation.then(|| "on probation".to_owned()),
            nanos.zip(events).map(|(nanos, events)| format!("{:.1} µs an event", nanos / events / 1000.0)),
            (metrics.memory_bytes > 0).then(|| ByteSize(metrics.memory_bytes).to_string()),
            (metrics.restarts > 0).then(|| count(metrics.restarts, "restart")),
            Some(if metrics.swaps == 0 { "never swapped".to_owned() } else { count(metrics.swaps, "swap") }),
        ];
        Self {
            name: metrics.name.clone(),
            module: file_name(&metrics.module),
            digest: short_digest(&metrics.digest),
            notes: notes.into_iter().flatten().collect(),
            counters: counters(&metrics.counters),
            swaps: metrics.history.iter().rev().map(Swap::of).collect(),
        }
    }
}

impl Swap {
    fn of(SwapMetrics { at, by, module, digest }: &SwapMetrics) -> Self {
        let at = at.replace('T', " ").replace('Z', " UTC");
        Self { at, by: by.clone(), module: file_name(module), digest: short_digest(digest) }
    }
}
