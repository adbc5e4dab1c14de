//! The overview of one flow: its health, components, guests and table partitions.

use bytesize::ByteSize;
use serde::Serialize;
use weir_core::metrics::{FlowMetrics, InterceptorMetrics, Problem, SwapMetrics};
use weir_core::text::numbers::{count, counters, file_name, short_digest, span};

use super::graph::Surveyor;
use super::{Chart, Health, Motion, Part, Rates, traffic};

#[derive(Serialize)]
pub struct Flow {
    pub name: String,
    pub health: Health,
    #[serde(skip)]
    pub(super) motion: Motion,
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
    pub(super) fn of(vitals: &FlowMetrics, problems: &[Problem], rates: &mut Rates) -> Self {
        let problems: Vec<_> = problems.iter().filter(|it| it.flow.as_ref() == Some(&vitals.name)).collect();
        let mut surveyor = Surveyor { flow: &vitals.name, rates };
        let interceptors = vitals.sources.iter().flat_map(|source| &source.interceptors);
        let mut flow = Self {
            name: vitals.name.clone(),
            health: Health::Unmeasured,
            motion: Motion::Unmeasured,
            state: Motion::Unmeasured.word(),
            notes: notes(vitals),
            inlets: vitals.sources.iter().map(|source| surveyor.inlet(source)).collect(),
            channels: vitals.channels.iter().map(|channel| surveyor.channel(channel)).collect(),
            sinks: vitals.sinks.iter().map(|sink| surveyor.sink(sink)).collect(),
            guests: interceptors.map(|interceptor| Guest::of(interceptor, rates)).collect(),
            charts: vitals.sinks.iter().filter_map(|sink| Chart::of(&sink.name, sink.files.as_ref()?, rates)).collect(),
        };
        problems.iter().for_each(|problem| flow.blame(problem));
        flow.motion = flow.measure(vitals, rates);
        (flow.health, flow.state) = match problems.is_empty() {
            _ if vitals.is_stuck => (Health::Stuck, "stuck"),
            true => (flow.motion.health(), flow.motion.word()),
            false => (Health::Troubled, flow.motion.word()),
        };
        flow
    }

    fn measure(&self, vitals: &FlowMetrics, rates: &mut Rates) -> Motion {
        let rejected = rates.pace(&[&self.name, "rejected"], traffic(vitals).map(|it| it.rejected).sum());
        let ends = if self.sinks.is_empty() { &self.channels } else { &self.sinks };
        // A source's lag is no sign of waiting events, since the lag may be only half a line.
        let has_queue = vitals.channels.iter().any(|channel| channel.queued.is_some_and(|events| events > 0));
        match rejected.per_second {
            None => Motion::Unmeasured,
            _ if rejected.is_moving() && !ends.iter().any(|part| part.events.is_moving()) => Motion::Rejecting,
            _ if self.parts().any(|part| part.events.is_moving()) => Motion::Flowing,
            _ if has_queue => Motion::HeldUp,
            _ => Motion::Idle,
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

fn notes(vitals: &FlowMetrics) -> Vec<String> {
    let unpublished = vitals.unpublished_age_seconds;
    let notes = [
        (vitals.checkpoints > 0).then(|| format!("checkpoint {} ago", span(vitals.checkpoint_age_seconds))),
        (unpublished >= 1.0).then(|| format!("oldest unpublished event {}", span(unpublished))),
        (vitals.rewinds > 0).then(|| count(vitals.rewinds, "rewind")),
    ];
    notes.into_iter().flatten().collect()
}

impl Guest {
    fn of(vitals: &InterceptorMetrics, rates: &mut Rates) -> Self {
        let nanos = rates.per_second(&["busy", &vitals.name], (vitals.busy_seconds * 1e9) as u64);
        let events = rates.per_second(&["calls", &vitals.name], vitals.traffic.events_in).filter(|&rate| rate > 0.0);
        let notes = [
            vitals.is_on_probation.then(|| "on probation".to_owned()),
            nanos.zip(events).map(|(nanos, events)| format!("{:.1} µs an event", nanos / events / 1000.0)),
            (vitals.memory_bytes > 0).then(|| ByteSize(vitals.memory_bytes).to_string()),
            (vitals.restarts > 0).then(|| count(vitals.restarts, "restart")),
            Some(if vitals.swaps == 0 { "never swapped".to_owned() } else { count(vitals.swaps, "swap") }),
        ];
        Self {
            name: vitals.name.clone(),
            module: file_name(&vitals.module),
            digest: short_digest(&vitals.digest),
            notes: notes.into_iter().flatten().collect(),
            counters: counters(&vitals.counters),
            swaps: vitals.history.iter().rev().map(Swap::of).collect(),
        }
    }
}

impl Swap {
    fn of(SwapMetrics { at, by, module, digest }: &SwapMetrics) -> Self {
        let at = at.replace('T', " ").replace('Z', " UTC");
        Self { at, by: by.clone(), module: file_name(module), digest: short_digest(digest) }
    }
}
