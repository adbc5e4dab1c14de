//! Describes a plan's guarantees in plain words: delivery, channels, and the clocks that paths follow.

use weir_wasm::chain;

use crate::connector::sink;
use crate::topology::{FlowPlan, PlannedChannel, PlannedSink, PlannedSource, Role};

pub fn delivery(flow: &FlowPlan) -> String {
    let goes_by_offsets = !flow.shares_ledger() && flow.sources.iter().any(|source| source.plan.is_shared());
    let (exact, repeating): (Vec<_>, Vec<_>) =
        flow.sinks.iter().partition(|sink| sink.root.is_some() && !goes_by_offsets);
    let names = |sinks: &[&PlannedSink]| Vec::from_iter(sinks.iter().map(|sink| sink.name.as_str())).join(" ");
    let mut promise = match (exact.is_empty(), repeating.is_empty()) {
        (_, true) => "exactly once".to_owned(),
        (true, _) => "at least once".to_owned(),
        _ => format!("exactly once to {} and at least once to {}", names(&exact), names(&repeating)),
    };
    if flow.shares_ledger() && (flow.home_pattern().is_local() || flow.local_root().is_some()) {
        promise += ", for agents on this host";
    }
    for log in flow.sources.iter().filter(|_| flow.exit().is_none()).filter_map(|source| source.plan.log()) {
        promise += &format!("; {} first syncs its events to {}", log.name, log.folder.0);
    }
    promise
}

pub fn channel_plan(flow: &FlowPlan, channel: &PlannedChannel) -> String {
    let mut plan = match channel.role {
        Role::Queue => "a queue in memory: positions move only after the sink",
        Role::QueueForDisk => "a queue in memory, not on disk: Kafka already holds the events",
        Role::Entrance => "durable: this flow's sink",
        Role::Exit => "durable: this flow's source",
    }
    .to_owned();
    if channel.sinks().count() > 1 {
        let order =
            |sinks: &Vec<usize>| Vec::from_iter(sinks.iter().map(|&it| &*flow.sinks[it].name)).join(", or else ");
        let failover_groups = Vec::from_iter(channel.failover_groups.iter().map(order));
        plan += &format!(
            "; events go {}to {}",
            if failover_groups.len() > 1 { "in turn " } else { "" },
            failover_groups.join(" and ")
        );
    }
    let is_fed_by = |source: &PlannedSource| {
        let place = source.channels.iter().position(|&it| flow.channels[it].name == channel.name);
        place.is_some_and(|place| source.selector.reaches(place))
    };
    if !flow.sources.iter().any(is_fed_by) {
        plan += "; it gets no events, since no selector names it";
    } else if channel.is_optional {
        plan += "; optional: it misses events while it cannot take them";
    }
    plan
}

pub fn clocks(source: &PlannedSource, sink: &sink::Files) -> Vec<String> {
    let (guest, mut clocks) = (source.chain.event_time(), Vec::new());
    let bad_times = |guest: &chain::EventTime, fallback: String| match guest.on_error.as_str() {
        "drop" => "are dropped".to_owned(),
        "reject" => "go to the dead letters".to_owned(),
        "now" => "count as the time of arrival".to_owned(),
        _ => fallback,
    };
    if let Some(guest) = guest.as_ref().filter(|guest| sink.headers.contains(&guest.header)) {
        let bad_times = bad_times(guest, format!("go to {:?}", guest.fallback));
        let chain::EventTime { header, interceptor, zone, .. } = guest;
        clocks.push(format!("%{{{header}}} follows event time ({interceptor}) in {zone}; bad times {bad_times}"));
    }
    let unset = "go to the dead letters, unless the event already has a timestamp".to_owned();
    clocks.extend(sink.time.map(|sink::PathTime { uses_arrival, zone }| match &guest {
        _ if uses_arrival => format!("time escapes follow the time of arrival in {zone}"),
        _ if let Some(stamp) = source.chain.arrival_stamp() => {
            format!("time escapes follow the timestamp header in {zone}, which {stamp} sets to the time of arrival")
        }
        Some(guest) => {
            format!(
                "time escapes follow event time ({}) in {zone}; bad times {}",
                guest.interceptor,
                bad_times(guest, unset)
            )
        }
        None => format!("time escapes follow the timestamp header in {zone}; events with none go to the dead letters"),
    }));
    clocks
}
