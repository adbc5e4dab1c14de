//! Tests of the overview's rates, headlines and charts.

use std::time::Duration;

use weir_core::metrics::{self, FileMetrics, PartitionMetrics, SinkMetrics, SourceMetrics};
use weir_core::text::numbers;

use super::*;

/// Makes metrics with one flow for each count. That many events have passed through the flow.
fn reading(uptime_seconds: f64, counts: &[u64]) -> AgentMetrics {
    let flow = |(number, &events): (usize, &u64)| {
        let traffic = Traffic { events_in: events, events_out: events, ..Traffic::default() };
        FlowMetrics {
            name: format!("f{number}"),
            sources: vec![SourceMetrics { name: format!("r{number}"), traffic, ..SourceMetrics::default() }],
            sinks: vec![SinkMetrics { name: format!("k{number}"), traffic, ..SinkMetrics::default() }],
            ..FlowMetrics::default()
        }
    };
    AgentMetrics {
        pid: 1,
        uptime_seconds,
        flows: counts.iter().enumerate().map(flow).collect(),
        ..AgentMetrics::default()
    }
}

#[test]
fn a_rate_covers_the_last_five_seconds_however_often_it_is_asked_for() {
    for readings_a_second in [1, 50] {
        let mut rates = Rates::default();
        let mut rate_at = |tick: u64| {
            let seconds = tick as f64 / readings_a_second as f64;
            Overview::of(&reading(seconds, &[(seconds.min(20.0) * 100.0).round() as u64]), &mut rates).read.rate
        };
        let shown: Vec<_> = (0..=26 * readings_a_second).map(&mut rate_at).collect();
        let at = |second: u64| shown[(second * readings_a_second) as usize].as_str();
        assert_eq!([at(0), at(1), at(20), at(26)], ["–", "100", "100", "0"]);
        assert!(!["0", "100"].contains(&at(23)));
    }
}

#[test]
fn a_restart_or_a_long_gap_starts_the_rates_anew() {
    for (pid, uptime) in [(2, 12.0), (1, 3.0), (1, 600.0)] {
        let mut rates = Rates::default();
        Overview::of(&reading(10.0, &[500]), &mut rates);
        let overview = Overview::of(&AgentMetrics { pid, ..reading(uptime, &[900]) }, &mut rates);
        assert_eq!((overview.read.per_second, overview.health), (None, Health::Unmeasured));
    }
}

#[test]
fn the_headline_says_whether_data_flows_and_a_stuck_flow_comes_first() {
    let after = |now: AgentMetrics| {
        let mut rates = Rates::default();
        Overview::of(&reading(1.0, &[5, 5]), &mut rates);
        Overview::of(&now, &mut rates)
    };
    assert_eq!(after(reading(2.0, &[5, 5])).headline, "No events are arriving");
    assert_eq!(after(reading(2.0, &[5, 6])).headline, "Data is flowing");

    let mut metrics = reading(2.0, &[5, 5]);
    metrics.flows[1].channels.push(metrics::ChannelMetrics { queued: Some(3), ..Default::default() });
    assert_eq!(after(metrics).headline, "Events are held up");

    for (written, headline) in [(5, "Events are rejected, and none is written"), (6, "Data is flowing")] {
        let mut metrics = reading(2.0, &[9, 5]);
        (metrics.flows[0].sinks[0].traffic.events_out, metrics.flows[0].sinks[0].traffic.rejected) = (written, 3);
        assert_eq!(after(metrics).headline, headline);
    }

    let mut metrics = reading(2.0, &[6, 5]);
    let fault = metrics::Problem::fault(Some("k1"), ("the disk is full".to_owned(), Duration::from_secs(7)), false);
    metrics.problems.push(metrics::Problem { flow: Some("f1".to_owned()), ..fault });
    assert_eq!(after(metrics.clone()).headline, "Data is flowing, with 1 problem");
    (metrics.flows[1].is_stuck, metrics.problems[0].is_stuck) = (true, true);
    let overview = after(metrics.clone());
    assert_eq!([&overview.headline, &overview.flows[0].name], ["1 of 2 flows is stuck", "f1"]);
    assert_eq!(overview.problems[0].title, "The sink k1 is failing");
    assert_eq!(overview.flows[0].sinks[0].trouble, Some(Health::Stuck));
    metrics.problems[0].is_in_publishing = true;
    assert_eq!(after(metrics).headline, "Files cannot be published");
}

#[test]
fn a_chart_keeps_the_partitions_that_grow_and_sums_those_that_it_leaves_out() {
    let mut rates = Rates::default();
    let mut chart = |uptime, newest| {
        let old = (10..30).map(|day| PartitionMetrics { name: format!("dt={day}"), events: 1000 });
        let partitions = old.chain([PartitionMetrics { name: "dt=30".to_owned(), events: newest }]).collect();
        let mut metrics = reading(uptime, &[0]);
        metrics.flows[0].sinks[0].files = Some(FileMetrics { partitions, other_events: 5, ..FileMetrics::default() });
        Overview::of(&metrics, &mut rates).flows.remove(0).charts.remove(0)
    };
    chart(1.0, 1);
    let chart = chart(2.0, 4);
    let last = chart.bars.last().unwrap();
    assert_eq!((chart.bars.len(), last.name.as_str(), last.events.rate.as_str()), (12, "dt=30", "3.0"));
    assert_eq!(chart.others.as_deref(), Some("9,005"));
}

#[test]
fn a_part_shows_its_own_counters_that_are_above_0() {
    let counters = |name: &str| [(name.to_owned(), 1200_u64), ("unused".to_owned(), 0)];
    let mut metrics = reading(1.0, &[5]);
    let flow = &mut metrics.flows[0];
    flow.sources[0].counters = counters("lost-offsets").into();
    flow.channels.push(metrics::ChannelMetrics { counters: counters("lost-events").into(), ..Default::default() });
    flow.sinks[0].counters = counters("missing-header").into();
    let overview = Overview::of(&metrics, &mut Rates::default());
    let notes: Vec<_> = overview.flows[0].parts().map(|part| part.notes.join("; ")).collect();
    assert_eq!(notes, ["lost-offsets 1,200", "lost-events 1,200", "missing-header 1,200"]);
}

#[test]
fn numbers_read_at_a_glance() {
    assert_eq!([0.0, 0.01, 9.94, 9.96, 1234.5].map(numbers::rate), ["0", "0.1", "9.9", "10", "1,235"]);
    assert_eq!([119.9, 120.0, 7260.0, 180_000.0].map(span), ["119 s", "2 min", "2 h 1 min", "2 d 2 h"]);
}
