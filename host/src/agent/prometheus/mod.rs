//! Writes an agent's metrics in Prometheus's text format. `docs/reference/metrics.md` lists the metrics.
//!
//! The number of series is bounded. Label values come from the configuration or from a short list, except for the names
//! of guests' counters, of which a component keeps only a limited number.

mod families;

use std::collections::BTreeMap;

use weir_core::metrics::{
    AgentMetrics, ChannelMetrics, ChannelRole, FlowMetrics, InterceptorMetrics, Lag, LagUnit, ProblemKind, SinkMetrics,
    SourceMetrics, Traffic,
};

use self::families::{Families, Series};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn text(metrics: &AgentMetrics) -> prometheus::Result<String> {
    let mut all = Families::default();
    all.of(&[("agent", &metrics.agent), ("version", &metrics.version)]).gauge(
        "agent_info",
        "Always 1. The labels have the agent's name and version.",
        1.0,
    );
    let has_refused = metrics.problems.iter().any(|problem| problem.kind == ProblemKind::RefusedReload);
    all.of(&[]).gauge("uptime_seconds", "Time since the agent started.", metrics.uptime_seconds).gauge(
        "reload_refused",
        "1 while the last reload stands refused.",
        has_refused.into(),
    );
    metrics.flows.iter().for_each(|flow| all.flow(flow));
    all.into_text()
}

impl Families {
    fn flow(&mut self, flow: &FlowMetrics) {
        self.of(&[("flow", &flow.name)])
            .gauge("flow_stuck", "1 while events cannot get through.", flow.is_stuck.into())
            .count("flow_rewinds_total", "Times that the flow went back to its last checkpoint.", flow.rewinds)
            .count("flow_checkpoints_total", "Checkpoints committed.", flow.checkpoints)
            .counter("flow_checkpoint_seconds_total", "Time spent taking checkpoints.", flow.checkpoint_seconds)
            .gauge("flow_checkpoint_age_seconds", "Time since the last checkpoint.", flow.checkpoint_age_seconds)
            .gauge(
                "flow_unpublished_age_seconds",
                "Time since the oldest unpublished event was read.",
                flow.unpublished_age_seconds,
            );
        flow.sources.iter().for_each(|source| self.source(source));
        flow.channels.iter().for_each(|channel| self.channel(channel));
        flow.sinks.iter().for_each(|sink| self.sink(sink));
    }

    fn source(&mut self, source: &SourceMetrics) {
        self.part("source", &source.name).traffic(&source.traffic).own(&source.counters).lag(source.lag).count(
            "events_committed_total",
            "Events read that a checkpoint covers, each once.",
            source.committed,
        );
        source.interceptors.iter().for_each(|interceptor| self.interceptor(interceptor));
    }

    fn interceptor(&mut self, guest: &InterceptorMetrics) {
        let mut series = self.part("interceptor", &guest.name);
        series
            .traffic(&guest.traffic)
            .own(&guest.counters)
            .counter("guest_busy_seconds_total", "Time in calls to the guest.", guest.busy_seconds)
            .gauge("guest_memory_bytes", "Memory of all the guest's instances.", guest.memory_bytes as f64)
            .count("guest_traps_total", "Calls on which the guest failed.", guest.traffic.errors)
            .count("guest_restarts_total", "Instances replaced, after a failure or for their size.", guest.restarts)
            .count("guest_swaps_total", "Swaps, rollbacks and reverts.", guest.swaps)
            .gauge("guest_swap_refused", "1 while a module stands refused or reverted.", guest.has_refused_swap.into());
        if let Some(events) = guest.bad_times {
            series.count("guest_bad_times_total", "Events in which event-time found no usable time.", events);
        }
        series.with(&[("module", &guest.module), ("digest", &guest.digest)]).gauge(
            "guest_info",
            "Always 1. The labels have the guest's module and its digest.",
            1.0,
        );
    }

    fn channel(&mut self, channel: &ChannelMetrics) {
        let mut series = self.part("channel", &channel.name);
        match channel.role {
            ChannelRole::Queue => series.traffic(&channel.traffic),
            ChannelRole::Entrance => series.input(&channel.traffic).losses(&channel.traffic),
            ChannelRole::Exit => series.output(&channel.traffic).losses(&channel.traffic),
        };
        series.own(&channel.counters).lag(channel.lag);
        if let Some(events) = channel.queued {
            series.gauge("channel_queued_events", "Events that wait in the channel.", events as f64);
        }
        if let Some(fill) = channel.fill {
            series.gauge("channel_fill_ratio", "How full the channel is. At 1 its sources wait.", fill);
        }
    }

    fn sink(&mut self, sink: &SinkMetrics) {
        let mut series = self.part("sink", &sink.name);
        series
            .traffic(&sink.traffic)
            .own(&sink.counters)
            .count("events_delivered_total", "Events written that a checkpoint covers, each once.", sink.delivered)
            .histogram(
                "event_lateness_seconds",
                "Time from an event's timestamp until the event reached the sink.",
                &sink.lateness,
            );
        let Some(files) = &sink.files else { return };
        series.gauge("sink_open_files", "Files that are being written.", files.open as f64);
        for (reason, &count) in &files.rolls {
            series.with(&[("reason", reason)]).count("sink_rolls_total", "Files closed, by what closed them.", count);
        }
    }

    fn part(&mut self, kind: &str, name: &str) -> Series<'_> {
        self.of(&[("kind", kind), ("part", name)])
    }
}

impl Series<'_> {
    fn traffic(&mut self, traffic: &Traffic) -> &mut Self {
        self.input(traffic).output(traffic).losses(traffic)
    }

    fn input(&mut self, traffic: &Traffic) -> &mut Self {
        self.count("events_in_total", "Events that entered the part, repeats included.", traffic.events_in);
        self.count("in_bytes_total", "Bytes of the bodies that entered the part.", traffic.bytes_in)
    }

    fn output(&mut self, traffic: &Traffic) -> &mut Self {
        self.count("events_out_total", "Events that left the part, repeats included.", traffic.events_out);
        self.count("out_bytes_total", "Bytes of the bodies that left the part.", traffic.bytes_out)
    }

    fn losses(&mut self, traffic: &Traffic) -> &mut Self {
        self.count("events_dropped_total", "Events that the part discarded.", traffic.dropped)
            .count("events_rejected_total", "Events that the part sent to the dead letters.", traffic.rejected)
            .count("errors_total", "Calls of the part that failed.", traffic.errors)
    }

    fn own(&mut self, counters: &BTreeMap<String, u64>) -> &mut Self {
        for (name, &count) in counters {
            self.with(&[("name", name)]).count("own_total", "What a guest or another part counts itself.", count);
        }
        self
    }

    fn lag(&mut self, lag: Option<Lag>) -> &mut Self {
        let Some(lag) = lag else { return self };
        if let Some(seconds) = lag.catch_up_seconds {
            self.gauge(
                "catch_up_seconds",
                "Time until the lag is gone, if it keeps shrinking at its recent pace.",
                seconds,
            );
        }
        if let Some(share) = lag.retention_used {
            self.gauge("kafka_retention_used_ratio", "At 1, Kafka's retention deletes undelivered records.", share);
        }
        match lag.unit {
            LagUnit::Events => self.gauge("lag_events", "Events left to read.", lag.amount as f64),
            LagUnit::Bytes => self.gauge("lag_bytes", "Bytes left to read.", lag.amount as f64),
        }
    }
}
