//! Channel selectors, which decide the channels that receive each event.

use std::time::Duration;

use serde_json::json;

use super::{assert_exactly_once_between, numbers, two_branches};
use crate::support::assert_mentions;
use crate::support::feeder::Feeder;
use crate::support::job::Job;
use crate::support::lines::{joined, line, numbered, with_time};
use crate::support::log::Rotation;
use crate::support::store::Store;

fn multiplex(job: &mut Job) {
    job.config.source("selector.type", "Multiplexing").source("selector.header", "eventDate");
    job.config.source("selector.mapping.2020-07-21", "c1").source("selector.mapping.2020-07-20", "c1 c2");
}

fn of_days(range: std::ops::Range<u64>, days: &[&str]) -> Vec<u64> {
    range.filter(|&number| days.iter().any(|day| line(number).partition.ends_with(day))).collect()
}

#[test]
fn multiplexing_follows_the_header_and_counts_what_has_no_channel() {
    let (mut job, second) = two_branches();
    multiplex(&mut job);
    job.config.source("selector.optional.unknow", "c2");
    job.log("a.log").append(numbered(0..5000));

    let exit = job.run(&["run", "--drain", "--json"]).expect_code(0);

    assert_eq!(numbers(&job.table), of_days(0..5000, &["07-21", "07-20"]));
    assert_eq!(numbers(&second), of_days(0..5000, &["07-20", "unknow"]));
    let unrouted = of_days(0..5000, &["07-19", "07-18"]).len();
    assert_eq!(
        (&exit.json()["dropped"], &exit.json()["counters"]["r1.unrouted"]),
        (&json!(unrouted), &json!(unrouted))
    );
    let [warning] = exit.logged_at("WARN").try_into().unwrap();
    assert_mentions(warning, &["eventDate is \"2020-07-1", "selector.default"]);
}

#[test]
fn try_and_check_show_where_the_selector_sends_events() {
    let (mut job, second) = two_branches();
    multiplex(&mut job);
    let times = ["1595312507640", "1595226107640", "1495226107640"];

    let fates = job.try_lines(joined(times.map(|time| with_time(0, time))));

    let paths = |fate: usize| fates[fate]["events"][0]["paths"].clone();
    assert_eq!(paths(0), json!([job.table.path("dt=2020-07-21/startlog")]));
    assert_eq!(paths(1), json!([job.table.path("dt=2020-07-20/startlog"), second.path("dt=2020-07-20/startlog")]));
    assert_eq!((&fates[2]["outcome"], paths(2)), (&json!("dropped"), json!([])));
    let report = job.run(&["check"]).expect_code(0).stdout;
    assert_mentions(&report, &[r#"eventDate: "2020-07-20" to c1 c2, "2020-07-21" to c1, others are dropped"#]);
}

#[test]
fn load_balancing_gives_each_event_to_one_channel_through_kills() {
    for policy in ["round_robin", "RANDOM"] {
        let (mut job, second) = two_branches();
        job.config.source("selector.type", "load_balancing").source("selector.policy", policy);
        let mut feeder = Feeder::new([(job.log("a.log"), Rotation::Rename)]);
        for _ in 0..3 {
            let agent = job.start();
            feeder.feed_a_while(Duration::from_millis(400));
            agent.kill();
        }
        let end = feeder.pause().end + 1000;
        job.log("b.log").append(numbered(end - 1000..end));
        job.drain();

        assert_exactly_once_between([&job.table, &second], 0..end);
        let first_share = numbers(&job.table).len() as u64;
        assert!((end / 3..end * 2 / 3).contains(&first_share), "{first_share} of {end} with {policy}");
    }
}

#[test]
fn an_optional_channel_that_fails_misses_counted_events_and_comes_back() {
    let (mut job, second) = two_branches();
    job.config.source("selector.optional", "c2");
    Store::Local.forbid(&second.root);
    job.log("a.log").append(numbered(0..1000));
    let mut agent = job.start();
    job.wait_for_events(&mut agent, 1000);

    Store::Local.allow(&second.root);
    agent.wait_for_log("k2: working again");
    job.log("a.log").append(numbered(1000..1500));
    job.wait_for_events(&mut agent, 1500);

    let exit = agent.stop();
    assert_mentions(&exit.log, &["The optional channel c2 misses events", "1,000 dropped"]);
    job.table.assert_exactly_once(0..1500);
    second.assert_exactly_once(1000..1500);
}

#[test]
fn mistakes_in_a_selector_are_named() {
    let (mut job, _) = two_branches();
    multiplex(&mut job);
    job.config.source("selector.default", "c3").source("selector.optional", "c2");
    job.config.source("selector.mapping.x", "c1,c2");

    let report = job.run(&["check"]).expect_code(1).stdout;

    let line = job.config.line_of("sources.r1.selector.default");
    assert_mentions(
        &report,
        &[
            &format!("agent.conf:{line}: a1.sources.r1.selector.default: \"c3\" is not a channel of this source"),
            "selector.optional: only a replicating selector reads this key",
            "selector.mapping.x: \"c1,c2\" has a comma",
        ],
    );
}
