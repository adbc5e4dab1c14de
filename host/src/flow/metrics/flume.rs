//! A flow's live counts under the names that Flume gives them, for dashboards that were made for Flume.

use std::collections::BTreeMap;

use super::{LiveMetrics, SinkStats, SourceStats};
use crate::flow::Flow;
use crate::flow::context::TICK;
use crate::flow::sources::Sources;
use crate::topology::{FlowPlan, PlannedSink, PlannedSource, Role};

/// The metrics by component, such as `SINK.k1`, and then by counter. Every value is text, as in Flume.
#[derive(Default, serde::Serialize)]
pub struct FlumeMetrics(BTreeMap<String, BTreeMap<&'static str, String>>);

type Counts = Vec<(&'static str, u64)>;

/// The counters that Flume always reports. Each is 0 unless the component has a value for it.
const OF_SOURCES: &str =
    "AppendReceivedCount AppendAcceptedCount OpenConnectionCount ChannelWriteFail GenericProcessingFail";
const OF_CHANNELS: &str =
    "ChannelSize ChannelCapacity EventPutAttemptCount EventPutSuccessCount EventTakeAttemptCount EventTakeSuccessCount";
const OF_FILE_CHANNELS: &str =
    "Closed Unhealthy EventPutErrorCount EventTakeErrorCount CheckpointWriteErrorCount CheckpointBackupWriteErrorCount";
const OF_SINKS: &str =
    "BatchUnderflowCount BatchEmptyCount ConnectionCreatedCount ConnectionClosedCount ChannelReadFail";
const OF_KAFKA_SOURCES: &str = "KafkaEventGetTimer KafkaCommitTimer KafkaEmptyCount";
const OF_KAFKA_CHANNELS: &str = "KafkaEventGetTimer KafkaEventSendTimer KafkaCommitTimer RollbackCount";

impl FlumeMetrics {
    /// Adds a flow's components. The two ends of a durable channel are in different flows, and make one entry.
    pub fn add(&mut self, flow: &Flow, started_ms: i64) {
        let (plan, live) = (flow.plan(), &flow.context.metrics);
        let mut report = |kind: &str, name: &str, zeros: &[&'static str], counts: Counts| {
            let entry = self.0.entry(format!("{kind}.{name}")).or_default();
            for name in zeros.iter().flat_map(|names| names.split_whitespace()).chain(["StopTime"]) {
                entry.entry(name).or_insert_with(|| "0".to_owned());
            }
            entry.extend([("Type", kind.to_owned()), ("StartTime", started_ms.to_string())]);
            entry.extend(counts.into_iter().map(|(name, count)| (name, count.to_string())));
        };
        for (index, source) in plan.sources.iter().enumerate().filter(|_| plan.exit().is_none()) {
            let more = if source.plan.as_kafka().is_some() { OF_KAFKA_SOURCES } else { "" };
            report("SOURCE", &source.name, &[OF_SOURCES, more], source_counts(source, &live.sources[index]));
        }
        for (index, channel) in plan.channels.iter().enumerate() {
            let more = match channel.role {
                Role::Queue => "",
                Role::Entrance if plan.sinks[channel.failover_groups[0][0]].root.is_none() => OF_KAFKA_CHANNELS,
                Role::Exit if plan.sources[0].plan.as_kafka().is_some() => OF_KAFKA_CHANNELS,
                _ => OF_FILE_CHANNELS,
            };
            report("CHANNEL", &channel.name, &[OF_CHANNELS, more], channel_counts(plan, live, &flow.sources, index));
            for sink in channel.sinks().filter(|_| channel.role != Role::Entrance) {
                report("SINK", &plan.sinks[sink].name, &[OF_SINKS], sink_counts(&plan.sinks[sink], &live.sinks[sink]));
            }
        }
        for channel in &plan.channels {
            let entry = self.0.entry(format!("CHANNEL.{}", channel.name)).or_default();
            let number = |name| entry.get(name).and_then(|text| text.parse::<f64>().ok()).unwrap_or_default();
            let is_queue = matches!(channel.role, Role::Queue | Role::QueueForDisk);
            let is_failing = |sink: usize| flow.failover.fault(sink).ongoing().is_some();
            let fill = match (number("ChannelSize"), number("ChannelCapacity")) {
                // A stalled flow's events wait in the source. The channel is shown as full, so that alerts still fire.
                _ if is_queue && (flow.fault.ongoing().is_some() || channel.sinks().all(is_failing)) => 100.0,
                (_, 0.0) => f64::MAX,
                (size, capacity) => (size / capacity * 100.0).min(100.0),
            };
            entry.insert("ChannelFillPercentage", as_java_writes(fill));
            if entry.contains_key("Closed") {
                entry.insert("Open", "true".to_owned());
            }
        }
    }
}

fn source_counts(planned: &PlannedSource, stats: &SourceStats) -> Counts {
    let counts = vec![
        ("EventReceivedCount", stats.received.get()),
        ("EventAcceptedCount", stats.accepted.get()),
        ("AppendBatchReceivedCount", stats.batches.get()),
        ("AppendBatchAcceptedCount", stats.batches.get()),
        ("EventReadFail", stats.failures.get()),
    ];
    [counts, planned.plan.flume_metrics()].concat()
}

fn channel_counts(plan: &FlowPlan, live: &LiveMetrics, sources: &Sources, index: usize) -> Counts {
    let (channel, stats) = (&plan.channels[index], &live.channels[index]);
    let puts =
        [("EventPutAttemptCount", stats.put.get() + stats.missed.get()), ("EventPutSuccessCount", stats.put.get())];
    let takes = [
        ("EventTakeAttemptCount", channel.sinks().map(|sink| live.sinks[sink].offered.get()).sum()),
        ("EventTakeSuccessCount", live.taken_from(plan, index)),
    ];
    match channel.role {
        Role::Entrance => [&puts[..], &plan.sinks[channel.failover_groups[0][0]].plan.flume_metrics()].concat(),
        Role::Exit => [&takes[..], &plan.sources[0].plan.flume_metrics()].concat(),
        Role::Queue | Role::QueueForDisk => {
            let feeders = plan.sources.iter().zip(sources.iter()).filter(|(it, _)| it.channels.contains(&index));
            let buffers = feeders.filter(|(planned, _)| !planned.plan.replays());
            let buffered: u64 = buffers.filter_map(|(_, it)| Some(it.try_lock_for(TICK)?.backlog())).sum();
            let size = live.queued_in(plan, index) + buffered;
            [puts, takes, [("ChannelSize", size), ("ChannelCapacity", channel.nominal_capacity)]].concat()
        }
    }
}

fn sink_counts(planned: &PlannedSink, stats: &SinkStats) -> Counts {
    let counts = vec![
        ("EventDrainAttemptCount", stats.offered.get()),
        ("EventDrainSuccessCount", stats.taken.get()),
        ("BatchCompleteCount", stats.batches.get()),
        ("ConnectionFailedCount", stats.failed_health_checks.get()),
        ("EventWriteFail", stats.failures.get()),
    ];
    [counts, planned.plan.flume_metrics()].concat()
}

/// Formats a number that is not negative as Java's `Double.toString` does.
fn as_java_writes(number: f64) -> String {
    if number == 0.0 || (1e-3..1e7).contains(&number) {
        return format!("{number:?}");
    }
    let text = format!("{number:E}");
    if text.contains('.') { text } else { text.replace('E', ".0E") }
}

#[cfg(test)]
mod tests {
    #[test]
    fn percentages_are_written_as_java_writes_them() {
        let written = [0.0, 12.5, 100.0, 0.001, 0.0001, 0.00025, f64::MAX].map(super::as_java_writes);
        assert_eq!(written, ["0.0", "12.5", "100.0", "0.001", "1.0E-4", "2.5E-4", "1.7976931348623157E308"]);
    }
}
