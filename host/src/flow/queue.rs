//! A channel inside a flow: it hands each batch to one of its sinks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_channel::{Select, Sender};
use weir_core::event::{Batch, DeadLetter};
use weir_core::metrics::{TrafficStats, Volume};
use weir_core::sequencer::Cancelled;

use super::Flow;
use super::meters::ChannelMeter;
use super::outlet::{Link, Message};
use crate::topology::PlannedChannel;

pub struct Queue<'a> {
    flow: &'a Flow,
    plan: &'a PlannedChannel,
    meter: &'a ChannelMeter,
    traffic: &'a TrafficStats,
    links: &'a [Link],
    turn: AtomicUsize,
}

impl<'a> Queue<'a> {
    pub fn new(flow: &'a Flow, channel: usize, links: &'a [Link]) -> Self {
        let (plan, meter) = (&flow.plan.channels[channel], &flow.meters.channels[channel]);
        let traffic = &flow.instruments.channels[channel].traffic;
        Self { flow, plan, meter, traffic, links, turn: AtomicUsize::new(0) }
    }

    /// Why its sources must wait.
    pub fn pressure(&self) -> Option<String> {
        if self.plan.is_optional { None } else { self.sinks_pressure() }
    }

    /// Returns how many events it has missed, which only an optional channel does.
    pub fn put(&self, batch: Arc<Batch>) -> Result<u64, Cancelled> {
        let events = batch.len() as u64;
        self.traffic.came_in(Volume::of(&batch));
        let is_working = |sink: &&usize| self.flow.seats[**sink].is_working();
        let working = self.plan.takers.iter().filter_map(|sinks| sinks.iter().find(is_working));
        let mut feeds: Vec<_> = working.map(|&sink| &self.links[sink].queue).collect();
        if self.plan.is_optional && (feeds.is_empty() || self.sinks_pressure().is_some()) {
            self.meter.missed.add(events);
            self.traffic.dropped.add(events);
            return Ok(events);
        }
        // A sink has just failed, and the flow is about to rewind.
        let turn = self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(feeds.len()).ok_or(Cancelled)?;
        feeds.rotate_left(turn);
        send_to_any(&feeds, Message::Events(batch))?;
        self.meter.put.add(events);
        Ok(0)
    }

    /// A sink that is left out still writes dead letters.
    pub fn bury(&self, letters: Vec<DeadLetter>) -> Result<(), Cancelled> {
        self.links[self.plan.takers[0][0]].queue.send(Message::DeadLetters(letters)).map_err(|_| Cancelled)
    }

    fn sinks_pressure(&self) -> Option<String> {
        self.plan.sinks().find_map(|sink| self.flow.plan.sinks[sink].plan.pressure())
    }
}

/// To the first that has room, so that a slow sink takes less.
fn send_to_any(feeds: &[&Sender<Message>], message: Message) -> Result<(), Cancelled> {
    let mut select = Select::new_biased();
    feeds.iter().for_each(|feed| _ = select.send(feed));
    let ready = select.select();
    let feed = feeds[ready.index()];
    ready.send(feed, message).map_err(|_| Cancelled)
}
