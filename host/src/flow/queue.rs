//! A channel inside a flow. The channel puts each batch on the queue of one of its sinks.
//!
//! A [`Queue`] holds no batch itself. The queues that hold batches belong to the sink tasks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_channel::{Select, Sender};
use weir_core::event::{Batch, DeadLetter};
use weir_core::metrics::Volume;
use weir_core::sequencer::Cancelled;

use super::context::FlowContext;
use super::failover::Failover;
use super::metrics::ChannelStats;
use super::sink_task::{Message, SinkHandle};
use crate::topology::{FlowPlan, PlannedChannel};

pub struct Queue<'a> {
    plan: &'a FlowPlan,
    planned: &'a PlannedChannel,
    stats: &'a ChannelStats,
    failover: &'a Failover,
    /// All the sinks of the flow, and not only those of this channel.
    sinks: &'a [SinkHandle],
    /// Counts the batches, so that the active sinks take turns.
    turn: AtomicUsize,
}

impl<'a> Queue<'a> {
    /// `index` is the channel's place in the plan.
    pub fn new(index: usize, context: &'a FlowContext, failover: &'a Failover, sinks: &'a [SinkHandle]) -> Self {
        let (plan, stats) = (&context.plan, &context.metrics.channels[index]);
        Self { plan, planned: &plan.channels[index], stats, failover, sinks, turn: AtomicUsize::new(0) }
    }

    /// Why the channel's sources must wait, if they must. An optional channel drops events instead.
    pub fn backpressure(&self) -> Option<String> {
        if self.planned.is_optional { None } else { self.backpressure_of_sinks() }
    }

    /// Waits until a sink has room for the batch. Returns how many events the channel has missed instead, which only
    /// an optional channel does.
    pub fn put(&self, batch: Arc<Batch>) -> Result<u64, Cancelled> {
        let events = batch.len() as u64;
        self.stats.totals.traffic.came_in(Volume::of(&batch));
        let mut queues = Vec::from_iter(self.failover.active_sinks(self.planned).map(|sink| &self.sinks[sink].queue));
        if self.planned.is_optional && (queues.is_empty() || self.backpressure_of_sinks().is_some()) {
            self.stats.note_missed(events);
            return Ok(events);
        }
        // If no sink is active, a sink has just failed and the flow is about to rewind.
        let turn = self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(queues.len()).ok_or(Cancelled)?;
        queues.rotate_left(turn);
        send_to_any(&queues, Message::Events(batch))?;
        self.stats.put.add(events);
        Ok(0)
    }

    /// Sends dead letters to the task of the channel's first sink, which writes them even while its sink is excluded.
    pub fn put_dead_letters(&self, letters: Vec<DeadLetter>) -> Result<(), Cancelled> {
        self.sinks[self.planned.failover_groups[0][0]].send(Message::DeadLetters(letters))
    }

    fn backpressure_of_sinks(&self) -> Option<String> {
        self.planned.sinks().find_map(|sink| self.plan.sinks[sink].plan.pressure())
    }
}

/// Sends to the first queue that has room, so that a slow sink takes fewer batches.
fn send_to_any(queues: &[&Sender<Message>], message: Message) -> Result<(), Cancelled> {
    let mut select = Select::new_biased();
    queues.iter().for_each(|queue| _ = select.send(queue));
    let ready = select.select();
    let queue = queues[ready.index()];
    ready.send(queue, message).map_err(|_| Cancelled)
}
