//! A flow's counts under the names that Flume gives them, for the dashboards that were made for it.

use std::collections::BTreeMap;

use super::{Flow, TICK};
use crate::topology::Role;

/// By entries such as `SINK.k1`, and then by counter. In Flume every value is text.
#[derive(Default, serde::Serialize)]
pub struct FlumeMetrics(BTreeMap<String, BTreeMap<&'static str, String>>);

type Counts = Vec<(&'static str, u64)>;

/// What Flume always reports, and stays 0 unless a part knows better.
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
    /// The two halves of a durable channel, each in its flow, make one entry.
    pub fn add(&mut self, flow: &Flow, started_ms: i64) {
        let mut report = |kind: &str, name: &str, zeros: &[&'static str], counts: Counts| {
            let entry = self.0.entry(format!("{kind}.{name}")).or_default();
            for name in zeros.iter().flat_map(|names| names.split_whitespace()).chain(["StopTime"]) {
                entry.entry(name).or_insert_with(|| "0".to_owned());
            }
            entry.extend([("Type", kind.to_owned()), ("StartTime", started_ms.to_string())]);
            entry.extend(counts.into_iter().map(|(name, count)| (name, count.to_string())));
        };
        for (index, source) in flow.plan.sources.iter().enumerate().filter(|_| flow.plan.exit().is_none()) {
            let more = if source.plan.as_kafka().is_some() { OF_KAFKA_SOURCES } else { "" };
            report("SOURCE", &source.name, &[OF_SOURCES, more], flow.source_counts(index));
        }
        for (index, channel) in flow.plan.channels.iter().enumerate() {
            let more = match channel.role {
                Role::Queue => "",
                Role::Entrance if flow.plan.sinks[channel.takers[0][0]].root.is_none() => OF_KAFKA_CHANNELS,
                Role::Exit if flow.plan.sources[0].plan.as_kafka().is_some() => OF_KAFKA_CHANNELS,
                _ => OF_FILE_CHANNELS,
            };
            report("CHANNEL", &channel.name, &[OF_CHANNELS, more], flow.channel_counts(index));
            for sink in channel.sinks().filter(|_| channel.role != Role::Entrance) {
                report("SINK", &flow.plan.sinks[sink].name, &[OF_SINKS], flow.sink_counts(sink));
            }
        }
        for channel in &flow.plan.channels {
            let entry = self.0.entry(format!("CHANNEL.{}", channel.name)).or_default();
            let number = |name| entry.get(name).and_then(|text| text.parse::<f64>().ok()).unwrap_or_default();
            let is_queue = matches!(channel.role, Role::Queue | Role::QueueForDisk);
            let is_failing = |sink: usize| flow.seats[sink].fault.ongoing().is_some();
            let fill = match (number("ChannelSize"), number("ChannelCapacity")) {
                // Its events wait in the source instead, and alerts on a full channel must still fire.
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

impl Flow {
    fn source_counts(&self, source: usize) -> Counts {
        let meter = &self.meters.sources[source];
        let counts = vec![
            ("EventReceivedCount", meter.received.get()),
            ("EventAcceptedCount", meter.accepted.get()),
            ("AppendBatchReceivedCount", meter.batches.get()),
            ("AppendBatchAcceptedCount", meter.batches.get()),
            ("EventReadFail", meter.failures.get()),
        ];
        [counts, self.plan.sources[source].plan.flume_metrics()].concat()
    }

    fn channel_counts(&self, index: usize) -> Counts {
        let (channel, meter) = (&self.plan.channels[index], &self.meters.channels[index]);
        let puts =
            [("EventPutAttemptCount", meter.put.get() + meter.missed.get()), ("EventPutSuccessCount", meter.put.get())];
        let takes = [
            ("EventTakeAttemptCount", channel.sinks().map(|sink| self.meters.sinks[sink].offered.get()).sum()),
            ("EventTakeSuccessCount", self.meters.taken_from(&self.plan, index)),
        ];
        match channel.role {
            Role::Entrance => [&puts[..], &self.plan.sinks[channel.takers[0][0]].plan.flume_metrics()].concat(),
            Role::Exit => [&takes[..], &self.plan.sources[0].plan.flume_metrics()].concat(),
            Role::Queue | Role::QueueForDisk => {
                let feeders =
                    self.plan.sources.iter().zip(&self.sources).filter(|(it, _)| it.channels.contains(&index));
                let buffers = feeders.filter(|(planned, _)| !planned.plan.replays());
                let buffered: u64 = buffers.filter_map(|(_, it)| Some(it.try_lock_for(TICK)?.backlog())).sum();
                let size = self.meters.queued_in(&self.plan, index) + buffered;
                [puts, takes, [("ChannelSize", size), ("ChannelCapacity", channel.nominal_capacity)]].concat()
            }
        }
    }

    fn sink_counts(&self, sink: usize) -> Counts {
        let meter = &self.meters.sinks[sink];
        let counts = vec![
            ("EventDrainAttemptCount", meter.offered.get()),
            ("EventDrainSuccessCount", meter.taken.get()),
            ("BatchCompleteCount", meter.batches.get()),
            ("ConnectionFailedCount", meter.failed_probes.get()),
            ("EventWriteFail", meter.failures.get()),
        ];
        [counts, self.plan.sinks[sink].plan.flume_metrics()].concat()
    }
}

/// `Double.toString`, for a number that is not negative.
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
