//! Takes a snapshot of a flow's live metrics. It never asks a source or a sink anything that could make it wait.

use weir_core::metrics::{ChannelMetrics, ChannelRole, FlowMetrics, Problem, SinkMetrics, SourceMetrics, Traffic};

use super::components::SourcePoll;
use super::{LiveMetrics, SinkStats, SourceStats};
use crate::flow::failover::Failover;
use crate::topology::{FlowPlan, PlannedChannel, PlannedSink, PlannedSource, Role};

pub fn snapshot(plan: &FlowPlan, live: &LiveMetrics, failover: &Failover, problems: &[Problem]) -> FlowMetrics {
    live.collect_counters_of_sinks(plan);
    // The entrance and the exit of a durable channel are shown as that channel, and not as a sink and a source.
    let sources = plan.sources.iter().zip(&live.sources).filter(|_| plan.exit().is_none());
    let sinks = (0..plan.sinks.len()).filter(|&sink| plan.channel_of(sink).role != Role::Entrance);
    let mut flow = FlowMetrics {
        name: plan.name.clone(),
        is_stuck: problems.iter().any(|problem| problem.is_stuck),
        rewinds: live.totals.rewinds.get(),
        checkpoints: live.totals.checkpoints.get(),
        checkpoint_seconds: live.totals.checkpoint_micros.get() as f64 / 1e6,
        checkpoint_age_seconds: live.last_checkpoint.lock().elapsed().as_secs_f64(),
        unpublished_age_seconds: live.unpublished_since().map_or(0.0, |it| it.elapsed().as_secs_f64()),
        sources: sources.map(|(planned, stats)| source(plan, planned, stats)).collect(),
        channels: (0..plan.channels.len()).map(|index| channel(plan, live, failover, index)).collect(),
        sinks: sinks.map(|index| sink(&plan.sinks[index], &live.sinks[index])).collect(),
    };
    // A stuck component cannot count what it cannot read, so its lag of 0 means nothing and is left out.
    let is_blamed = |name: &String| problems.iter().any(|it| it.is_stuck && it.part.as_ref() == Some(name));
    let of_sources = flow.sources.iter_mut().map(|source| (&source.name, &mut source.lag));
    for (name, lag) in of_sources.chain(flow.channels.iter_mut().map(|it| (&it.name, &mut it.lag))) {
        lag.take_if(|lag| lag.amount == 0 && is_blamed(name));
    }
    flow
}

fn source(plan: &FlowPlan, planned: &PlannedSource, stats: &SourceStats) -> SourceMetrics {
    SourceMetrics {
        name: planned.name.clone(),
        r#type: planned.plan.describe().r#type.to_owned(),
        interceptors: planned.chain.metrics(),
        channels: planned.channels.iter().map(|&channel| plan.channels[channel].name.clone()).collect(),
        traffic: stats.totals.traffic.read(),
        committed: stats.totals.committed.get(),
        lag: stats.last_poll.lock().as_ref().map(|poll| poll.lag),
        counters: stats.totals.counters.read(),
    }
}

fn channel(plan: &FlowPlan, live: &LiveMetrics, failover: &Failover, index: usize) -> ChannelMetrics {
    let planned = &plan.channels[index];
    let (name, traffic) = (planned.name.clone(), live.channels[index].totals.traffic.read());
    let sinks = planned.sinks().map(|sink| plan.sinks[sink].name.clone()).collect();
    let queued = live.queued_in(plan, index);
    match planned.role {
        Role::Queue | Role::QueueForDisk => {
            let (queued, fill) = (Some(queued), Some(queue_fill(planned, live, failover)));
            ChannelMetrics { name, sinks, traffic, queued, fill, ..ChannelMetrics::default() }
        }
        Role::Entrance => {
            let entrance = &live.sinks[planned.failover_groups[0][0]].totals;
            let Traffic { rejected, errors, .. } = entrance.traffic.read();
            let traffic = Traffic { events_out: 0, bytes_out: 0, rejected, errors, ..traffic };
            let (role, counters) = (ChannelRole::Entrance, entrance.counters.read());
            ChannelMetrics { name, role, traffic, counters, ..ChannelMetrics::default() }
        }
        Role::Exit => {
            let exit = &live.sources[0];
            let (Traffic { rejected, errors, .. }, poll) = (exit.totals.traffic.read(), exit.last_poll.lock().clone());
            let (lag, fill) = poll.map(|SourcePoll { lag, fill, .. }| (lag, fill)).unzip();
            ChannelMetrics {
                name,
                role: ChannelRole::Exit,
                sinks,
                traffic: Traffic { events_in: 0, bytes_in: 0, rejected, errors, ..traffic },
                queued: lag.map(|lag| lag.amount + queued),
                fill: fill.flatten(),
                lag,
                counters: exit.totals.counters.read(),
            }
        }
    }
}

/// How full the queues of the channel's active sinks are, from 0 to 1.
fn queue_fill(channel: &PlannedChannel, live: &LiveMetrics, failover: &Failover) -> f64 {
    let queues =
        Vec::from_iter(failover.active_sinks(channel).filter_map(|sink| live.sinks[sink].queue.lock().clone()));
    let capacity: usize = queues.iter().filter_map(|queue| queue.capacity()).sum();
    queues.iter().map(|queue| queue.len()).sum::<usize>() as f64 / capacity.max(1) as f64
}

fn sink(planned: &PlannedSink, SinkStats { totals, .. }: &SinkStats) -> SinkMetrics {
    SinkMetrics {
        name: planned.name.clone(),
        r#type: planned.plan.describe().r#type.to_owned(),
        traffic: totals.traffic.read(),
        delivered: totals.committed.get(),
        lateness: totals.lateness.read(),
        files: planned.root.is_some().then(|| totals.files.read()),
        counters: totals.counters.read(),
    }
}
