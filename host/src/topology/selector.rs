//! Flume's channel selectors, which route a source's events to its channels.
//!
//! A selector knows each channel by its index in the source's list of channels.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use weir_core::config::{Invalid, Section, Value, Words};
use weir_core::event::Batch;

type Channels = BTreeSet<usize>;

pub struct Selector {
    rule: Rule,
    channels: usize,
    /// The channels that some events must reach. The other channels are optional.
    required: Channels,
}

enum Rule {
    Replicating,
    Multiplexing { header: String, by_value: HashMap<Vec<u8>, Channels>, default: Channels },
    RoundRobin { turn: AtomicUsize },
    Random,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Replicating,
    Multiplexing,
    LoadBalancing,
}

/// A batch after routing.
pub struct RoutedBatch {
    /// Each channel that gets events, with the events that it gets.
    pub batches: Vec<(usize, Arc<Batch>)>,
    /// How many events go to no channel, and the start of the selecting header's value in the first such event.
    pub unrouted: Option<(u64, Option<String>)>,
    /// How many of the events in `batches` also go to an earlier channel.
    pub copies: u64,
}

impl Selector {
    pub fn replicating(channels: usize) -> Self {
        Self { rule: Rule::Replicating, channels, required: (0..channels).collect() }
    }

    pub fn read(keys: &mut Section, channels: &[String]) -> Option<Self> {
        let kinds = [
            ("replicating", Kind::Replicating),
            ("multiplexing", Kind::Multiplexing),
            ("load_balancing", Kind::LoadBalancing),
            ("org.apache.flume.channel.ReplicatingChannelSelector", Kind::Replicating),
            ("org.apache.flume.channel.MultiplexingChannelSelector", Kind::Multiplexing),
            ("org.apache.flume.channel.LoadBalancingChannelSelector", Kind::LoadBalancing),
        ];
        let kind = keys.choice("selector.type", &kinds, "Every channel, those that a header picks, or one in turn.");
        let written: Vec<_> = keys.entries().map(|(key, _)| key.to_owned()).collect();
        let optional = keys.optional("selector.optional", "none", "Replicating: the channels that may miss events.");
        let header = keys.or("selector.header", "flume.selector.header", "Multiplexing: the header that picks.");
        let mappings = keys.family("selector.mapping.<value>", "Multiplexing: the channels for this exact value.");
        let default = keys.optional("selector.default", "none: the event is dropped", "Multiplexing: for all others.");
        let extras = keys.family("selector.optional.<value>", "Multiplexing: more channels, which may miss events.");
        let policies = [("round_robin", false), ("random", true)];
        let is_random =
            keys.choice("selector.policy", &policies, "Load balancing: how each event's channel is picked.");
        warn_of_other_kinds(keys, &written, kind);
        if channels.is_empty() {
            return None;
        }

        let mut selector = Self::replicating(channels.len());
        match kind {
            Kind::Replicating => {
                let optional = indices(keys, "selector.optional", optional.unwrap_or_default(), channels);
                selector.required.retain(|channel| !optional.contains(channel));
            }
            Kind::Multiplexing => {
                let default = indices(keys, "selector.default", default.unwrap_or_default(), channels);
                let mut by_value = indices_by_value(keys, "selector.mapping", mappings, channels);
                selector.required = by_value.values().chain([&default]).flatten().copied().collect();
                for (value, more) in indices_by_value(keys, "selector.optional", extras, channels) {
                    by_value.entry(value).or_insert_with(|| default.clone()).extend(more);
                }
                if by_value.is_empty() && default.is_empty() && !keys.is_broken() {
                    let help = "add selector.mapping.<value> or selector.default";
                    keys.warn("selector.type", Invalid::new("it has no mapping, so it drops every event", help));
                }
                selector.rule = Rule::Multiplexing { header, by_value: by_value.into_iter().collect(), default };
            }
            Kind::LoadBalancing if is_random => selector.rule = Rule::Random,
            Kind::LoadBalancing => selector.rule = Rule::RoundRobin { turn: AtomicUsize::new(0) },
        }
        Some(selector)
    }

    pub fn requires(&self, channel: usize) -> bool {
        self.required.contains(&channel)
    }

    /// Whether any event can get to the channel.
    pub fn reaches(&self, channel: usize) -> bool {
        let Rule::Multiplexing { by_value, default, .. } = &self.rule else { return true };
        by_value.values().chain([default]).any(|channels| channels.contains(&channel))
    }

    /// Whether an event's channel is a matter of chance.
    pub fn is_balancing(&self) -> bool {
        matches!(self.rule, Rule::RoundRobin { .. } | Rule::Random)
    }

    pub fn header(&self) -> Option<&str> {
        if let Rule::Multiplexing { header, .. } = &self.rule { Some(header) } else { None }
    }

    /// `None` if every channel gets every event.
    pub fn describe(&self, names: &[&str]) -> Option<String> {
        let list = |channels: &Channels| Vec::from_iter(channels.iter().map(|&it| names[it])).join(" ");
        match &self.rule {
            Rule::Replicating => None,
            Rule::RoundRobin { .. } | Rule::Random => Some(format!("each event goes to one of {}", names.join(" "))),
            Rule::Multiplexing { header, by_value, default } => {
                let mappings = BTreeMap::from_iter(by_value).into_iter();
                let mappings =
                    mappings.map(|(value, to)| format!("{:?} to {}, ", String::from_utf8_lossy(value), list(to)));
                let others =
                    if default.is_empty() { "are dropped".to_owned() } else { format!("to {}", list(default)) };
                Some(format!("by the header {header}: {}others {others}", String::from_iter(mappings)))
            }
        }
    }

    pub fn share(&self, batch: Batch) -> RoutedBatch {
        let batch = Arc::new(batch);
        let (events, unrouted) = match &self.rule {
            Rule::Replicating => {
                let batches = (0..self.channels).map(|channel| (channel, batch.clone())).collect();
                return RoutedBatch { batches, unrouted: None, copies: (batch.len() * (self.channels - 1)) as u64 };
            }
            Rule::Multiplexing { .. } => self.multiplex(&batch),
            Rule::RoundRobin { turn } => {
                let first = turn.fetch_add(batch.len(), Ordering::Relaxed) % self.channels;
                self.deal(&batch, |event| (first + event) % self.channels)
            }
            Rule::Random => self.deal(&batch, |_| fastrand::usize(..self.channels)),
        };
        let copies = (events.iter().map(Vec::len).sum::<usize>() + unrouted.len() - batch.len()) as u64;
        let part =
            |events: Vec<u32>| if events.len() == batch.len() { batch.clone() } else { batch.select(&events).into() };
        let value = |event: u32| batch.header(self.header()?)?.get(event as usize);
        let start = |value: &[u8]| String::from_utf8_lossy(&value[..value.len().min(100)]).into_owned();
        let unrouted = unrouted.first().map(|&first| (unrouted.len() as u64, value(first).map(start)));
        let shares = events.into_iter().enumerate().filter(|(_, events)| !events.is_empty());
        RoutedBatch { batches: shares.map(|(channel, events)| (channel, part(events))).collect(), unrouted, copies }
    }

    /// For each channel, the events of the batch that could be routed to it.
    pub fn reach(&self, batch: &Batch) -> Vec<Vec<u32>> {
        match self.rule {
            Rule::Multiplexing { .. } => self.multiplex(batch).0,
            _ => vec![(0..batch.len() as u32).collect(); self.channels],
        }
    }

    fn deal(&self, batch: &Batch, pick: impl Fn(usize) -> usize) -> (Vec<Vec<u32>>, Vec<u32>) {
        let mut events = vec![Vec::new(); self.channels];
        (0..batch.len()).for_each(|event| events[pick(event)].push(event as u32));
        (events, Vec::new())
    }

    fn multiplex(&self, batch: &Batch) -> (Vec<Vec<u32>>, Vec<u32>) {
        let (mut events, mut unrouted) = (vec![Vec::new(); self.channels], Vec::new());
        let Rule::Multiplexing { header, by_value, default } = &self.rule else { return (events, unrouted) };
        let column = batch.header(header);
        let values = column.iter().flat_map(|column| column.values().iter());
        let by_code: Vec<_> =
            [default].into_iter().chain(values.map(|it| by_value.get(it).unwrap_or(default))).collect();
        for event in 0..batch.len() {
            let channels = by_code[column.map_or(0, |column| column.codes()[event] as usize)];
            channels.iter().for_each(|&channel| events[channel].push(event as u32));
            unrouted.extend(channels.is_empty().then_some(event as u32));
        }
        (events, unrouted)
    }
}

fn warn_of_other_kinds(keys: &mut Section, written: &[String], kind: Kind) {
    for key in written {
        let (owner, name) = match key.strip_prefix("selector.").unwrap_or_default() {
            "optional" => (Kind::Replicating, "replicating"),
            "policy" => (Kind::LoadBalancing, "load_balancing"),
            "header" | "default" => (Kind::Multiplexing, "multiplexing"),
            rest if rest.starts_with("mapping.") || rest.starts_with("optional.") => {
                (Kind::Multiplexing, "multiplexing")
            }
            _ => continue,
        };
        if owner != kind && !keys.is_broken() {
            let help = format!("set selector.type = {name}, or remove the key");
            keys.warn(key, Invalid::new(format!("only a {name} selector reads this key"), help));
        }
    }
}

fn indices_by_value(
    keys: &mut Section,
    prefix: &str,
    lists: Vec<(String, String)>,
    channels: &[String],
) -> BTreeMap<Vec<u8>, Channels> {
    let place = |(value, list): (String, String)| {
        let key = format!("{prefix}.{value}");
        let names = Words::parse(&list).map_err(|what| keys.error(&key, what)).unwrap_or_default();
        (value.into_bytes(), indices(keys, &key, names, channels))
    };
    lists.into_iter().map(place).collect()
}

fn indices(keys: &mut Section, key: &str, Words(names): Words, channels: &[String]) -> Channels {
    let place = |name: &String| {
        let place = channels.iter().position(|channel| channel == name);
        if place.is_none() {
            let help = format!("write one of {}, or add it to {}", channels.join(", "), keys.full_key("channels"));
            keys.error(key, Invalid::new(format!("{name:?} is not a channel of this source"), help));
        }
        place
    };
    names.iter().filter_map(place).collect()
}
