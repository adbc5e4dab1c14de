//! Reads a flow's instruments. It never asks a source or a sink anything that could make it wait.

use weir_core::metrics::{ChannelMetrics, ChannelRole, FlowMetrics, Problem, SinkMetrics, SourceMetrics, Traffic};

use super::Flow;
use super::instruments::Answer;
use crate::topology::Role;

impl Flow {
    pub fn metrics(&self) -> (FlowMetrics, Vec<Problem>) {
        let (instruments, problems) = (&self.instruments, self.problems());
        self.follow_counters_of_sinks();
        // The ends of a durable channel are shown as that channel.
        let sources = (0..self.plan.sources.len()).filter(|_| self.plan.exit().is_none());
        let sinks = (0..self.plan.sinks.len()).filter(|&sink| self.plan.channel_of(sink).role != Role::Entrance);
        let mut vitals = FlowMetrics {
            name: self.plan.name.clone(),
            is_stuck: problems.iter().any(|problem| problem.is_stuck),
            rewinds: instruments.total.rewinds.get(),
            checkpoints: instruments.total.checkpoints.get(),
            checkpoint_seconds: instruments.total.checkpoint_micros.get() as f64 / 1e6,
            checkpoint_age_seconds: instruments.last_checkpoint.lock().elapsed().as_secs_f64(),
            unpublished_age_seconds: instruments.unpublished_since().map_or(0.0, |it| it.elapsed().as_secs_f64()),
            sources: sources.map(|source| self.source_vitals(source)).collect(),
            channels: (0..self.plan.channels.len()).map(|channel| self.channel_vitals(channel)).collect(),
            sinks: sinks.map(|sink| self.sink_vitals(sink)).collect(),
        };
        // A part in trouble cannot count what it cannot read, so its 0 says nothing.
        let is_blamed = |name: &String| problems.iter().any(|it| it.is_stuck && it.part.as_ref() == Some(name));
        let of_sources = vitals.sources.iter_mut().map(|source| (&source.name, &mut source.lag));
        for (name, lag) in of_sources.chain(vitals.channels.iter_mut().map(|it| (&it.name, &mut it.lag))) {
            lag.take_if(|lag| lag.amount == 0 && is_blamed(name));
        }
        (vitals, problems)
    }

    /// Before the parts are let go, with what they have counted since they were last asked.
    pub(super) fn follow_last_counters(&self) {
        self.follow_counters_of_sinks();
        for (source, instruments) in self.sources.iter().zip(&self.instruments.sources) {
            instruments.total.counters.follow(&source.lock().counters());
        }
    }

    fn follow_counters_of_sinks(&self) {
        for (sink, instruments) in self.instruments.sinks.iter().enumerate() {
            instruments.total.counters.follow(&self.sink_counters(sink));
        }
    }

    fn source_vitals(&self, index: usize) -> SourceMetrics {
        let (planned, instruments) = (&self.plan.sources[index], &self.instruments.sources[index]);
        SourceMetrics {
            name: planned.name.clone(),
            r#type: planned.plan.describe().r#type.to_owned(),
            interceptors: planned.chain.metrics(),
            channels: planned.channels.iter().map(|&channel| self.plan.channels[channel].name.clone()).collect(),
            traffic: instruments.total.traffic.read(),
            committed: instruments.total.committed.get(),
            lag: instruments.answer.lock().as_ref().map(|answer| answer.lag),
            counters: instruments.total.counters.read(),
        }
    }

    fn channel_vitals(&self, index: usize) -> ChannelMetrics {
        let (planned, instruments) = (&self.plan.channels[index], &self.instruments);
        let (name, traffic) = (planned.name.clone(), instruments.channels[index].traffic.read());
        let sinks = planned.sinks().map(|sink| self.plan.sinks[sink].name.clone()).collect();
        let queued = self.meters.queued_in(&self.plan, index);
        match planned.role {
            Role::Queue | Role::QueueForDisk => {
                let (queued, fill) = (Some(queued), Some(self.queue_fill(index)));
                ChannelMetrics { name, sinks, traffic, queued, fill, ..ChannelMetrics::default() }
            }
            Role::Entrance => {
                let end = &instruments.sinks[planned.takers[0][0]].total;
                let Traffic { rejected, errors, .. } = end.traffic.read();
                let traffic = Traffic { events_out: 0, bytes_out: 0, rejected, errors, ..traffic };
                let (role, counters) = (ChannelRole::Entrance, end.counters.read());
                ChannelMetrics { name, role, traffic, counters, ..ChannelMetrics::default() }
            }
            Role::Exit => {
                let end = &instruments.sources[0];
                let (Traffic { rejected, errors, .. }, answer) = (end.total.traffic.read(), end.answer.lock().clone());
                let (lag, fill) = answer.map(|Answer { lag, fill, .. }| (lag, fill)).unzip();
                ChannelMetrics {
                    name,
                    role: ChannelRole::Exit,
                    sinks,
                    traffic: Traffic { events_in: 0, bytes_in: 0, rejected, errors, ..traffic },
                    queued: lag.map(|lag| lag.amount + queued),
                    fill: fill.flatten(),
                    lag,
                    counters: end.total.counters.read(),
                }
            }
        }
    }

    /// Of the queues of the sinks that take turns now.
    fn queue_fill(&self, channel: usize) -> f64 {
        let takers = self.plan.channels[channel].takers.iter();
        let working = takers.filter_map(|sinks| sinks.iter().find(|&&sink| self.seats[sink].is_working()));
        let feeds = Vec::from_iter(working.filter_map(|&sink| self.instruments.sinks[sink].feed.lock().clone()));
        let room: usize = feeds.iter().filter_map(|feed| feed.capacity()).sum();
        feeds.iter().map(|feed| feed.len()).sum::<usize>() as f64 / room.max(1) as f64
    }

    fn sink_vitals(&self, index: usize) -> SinkMetrics {
        let (planned, total) = (&self.plan.sinks[index], &self.instruments.sinks[index].total);
        SinkMetrics {
            name: planned.name.clone(),
            r#type: planned.plan.describe().r#type.to_owned(),
            traffic: total.traffic.read(),
            delivered: total.committed.get(),
            lateness: total.lateness.read(),
            files: planned.root.is_some().then(|| total.files.read()),
            counters: total.counters.read(),
        }
    }
}
