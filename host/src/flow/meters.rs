//! Each part's counts as Flume keeps them: since the flow started, and with the work that a rewind repeats.

use weir_core::metrics::Count;

use crate::topology::FlowPlan;

/// In the order of the plan's parts.
pub struct Meters {
    pub sources: Vec<SourceMeter>,
    pub channels: Vec<ChannelMeter>,
    pub sinks: Vec<SinkMeter>,
}

#[derive(Default)]
pub struct SourceMeter {
    pub received: Count,
    /// Passed on, dropped or dead-lettered.
    pub accepted: Count,
    pub batches: Count,
    pub unrouted: Count,
    pub failures: Count,
}

#[derive(Default)]
pub struct ChannelMeter {
    pub put: Count,
    /// By an optional channel that could not take them.
    pub missed: Count,
    /// Put, and discarded by a rewind before a sink had written them.
    pub discarded: Count,
}

#[derive(Default)]
pub struct SinkMeter {
    pub offered: Count,
    /// Written or dead-lettered.
    pub taken: Count,
    pub batches: Count,
    pub failures: Count,
    pub failed_probes: Count,
    /// The events of files that were removed while in use.
    pub lost: Count,
}

impl Meters {
    pub fn new(plan: &FlowPlan) -> Self {
        Self {
            sources: plan.sources.iter().map(|_| SourceMeter::default()).collect(),
            channels: plan.channels.iter().map(|_| ChannelMeter::default()).collect(),
            sinks: plan.sinks.iter().map(|_| SinkMeter::default()).collect(),
        }
    }

    pub fn taken_from(&self, plan: &FlowPlan, channel: usize) -> u64 {
        plan.channels[channel].sinks().map(|sink| self.sinks[sink].taken.get()).sum()
    }

    pub fn queued_in(&self, plan: &FlowPlan, channel: usize) -> u64 {
        let ChannelMeter { put, discarded, .. } = &self.channels[channel];
        put.get().saturating_sub(discarded.get() + self.taken_from(plan, channel))
    }

    pub fn empty_queues(&self, plan: &FlowPlan) {
        for (channel, meter) in self.channels.iter().enumerate() {
            meter.discarded.set(meter.put.get().saturating_sub(self.taken_from(plan, channel)));
        }
    }
}
