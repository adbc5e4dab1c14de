//! Reads Flume's sink groups.
//!
//! The sinks of a channel always share its events and fail over to each other. So a group adds only an order of
//! preference, and a limit on the back-off of a failed sink.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_core::config::{Invalid, Section, Value, Words, nearest};

use super::draft::{Draft, Membership, SinkParts};

pub const DEFAULT_MAX_BACKOFF: Duration = Duration::from_secs(30);

pub struct Group {
    sinks: Vec<String>,
    /// Each sink's priority, if this is a failover group.
    priorities: Option<BTreeMap<String, i64>>,
    max_backoff: Duration,
}

pub fn read(keys: &mut Section) -> Group {
    let Words(sinks) = keys.required("sinks", "Its sinks.").unwrap_or_default();
    let processors = [
        ("default", false),
        ("failover", true),
        ("load_balance", false),
        ("org.apache.flume.sink.DefaultSinkProcessor", false),
        ("org.apache.flume.sink.FailoverSinkProcessor", true),
        ("org.apache.flume.sink.LoadBalancingSinkProcessor", false),
    ];
    let fails_over = keys.choice("processor.type", &processors, "With failover one sink works. Otherwise all do.");
    let mut priorities = BTreeMap::new();
    for (sink, text) in keys.family("processor.priority.<sink>", "Failover: highest first. Unset ones are -1, -2…") {
        let key = format!("processor.priority.{sink}");
        if !sinks.contains(&sink) {
            keys.warn(&key, Invalid::new("the group has no such sink", format!("write one of {}", sinks.join(", "))));
        } else if !fails_over {
            keys.warn(&key, Invalid::new("only a failover group has priorities", "set processor.type = failover"));
        }
        priorities.extend(i64::parse(&text).map_err(|what| keys.error(&key, what)).map(|priority| (sink, priority)));
    }
    let mut lower = (1..).map(|step: i64| -step);
    for sink in &sinks {
        priorities.entry(sink.clone()).or_insert_with(|| lower.next().unwrap_or(i64::MIN));
    }
    let rest = "The longest that a failed sink is left out, in ms. It is 2 s at first, and doubles.";
    let rests: [i64; 2] =
        ["processor.maxpenalty", "processor.selector.maxTimeOut"].map(|key| keys.lenient(key, "30000", rest));
    let selectors = [("round_robin", ()), ("random", ())];
    keys.choice("processor.selector", &selectors, "Either way, batches go in turn to the sinks that have room.");
    keys.ignore(&["processor.backoff"], "A failed sink always rests.");
    let max_backoff = Duration::from_millis(rests[usize::from(!fails_over)].clamp(0, 86_400_000).unsigned_abs());
    Group { sinks, priorities: fails_over.then_some(priorities), max_backoff }
}

pub(super) fn add_members(keys: &mut Section, sinks: &mut [Draft<SinkParts>]) {
    let (group, mut channels) = (read(keys), Vec::new());
    for name in &group.sinks {
        let Some(sink) = sinks.iter_mut().find(|sink| sink.keys.name() == name) else {
            let near = nearest(name, sinks.iter().map(|sink| sink.keys.name()));
            let help = near.map_or("add it to the agent's sinks".to_owned(), |near| format!("did you mean {near}?"));
            keys.error("sinks", Invalid::new(format!("the agent has no sink {name:?}"), help));
            continue;
        };
        channels.extend(sink.channels.clone());
        let Some(part) = &mut sink.part else { continue };
        if let Some(Membership { group, .. }) = &part.membership {
            let what = Invalid::new(format!("{name} is already in the group {group}"), "leave it in only one");
            keys.error("sinks", what);
            continue;
        }
        let priority = group.priorities.as_ref().and_then(|priorities| priorities.get(name)).copied();
        part.membership = Some(Membership { group: keys.name().to_owned(), priority, max_backoff: group.max_backoff });
    }
    if channels.iter().any(|channel| *channel != channels[0]) {
        let cause = "its sinks are on different channels, and a sink can stand in only for those on its own";
        keys.warn("sinks", Invalid::new(cause, "give them one channel"));
    }
    // Without the group's priorities, the standby sinks would take events that were meant for the first sink.
    if keys.is_broken() {
        sinks
            .iter_mut()
            .filter(|it| group.sinks.iter().any(|name| name == it.keys.name()))
            .for_each(|it| it.part = None);
    }
}
