//! Checks the metrics, the alert rules and the dashboard's queries with Prometheus's `promtool`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};

use super::Watched;
use crate::manual::generated::assert_the_page_of_metrics_describes;
use crate::support::job::Job;
use crate::support::kafka::Kafka;
use crate::support::lines::numbered;
use crate::support::network::ClosedPort;
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::{assert_mentions, checkout};

const ALERTS: &str = "examples/monitoring/alerts.yml";
const DASHBOARD: &str = "examples/monitoring/dashboard.json";
const ALERT_TESTS: &str = "tests/monitoring/alerts.test.yml";

fn promtool(words: &[&str]) -> Command {
    let mut command = Command::new(checkout("scripts/promtool"));
    command.current_dir(checkout("")).args(words);
    command
}

fn read(file: &str) -> String {
    fs::read_to_string(checkout(file)).unwrap()
}

fn words_starting(start: &str, text: &str) -> BTreeSet<String> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.filter(|word| word.starts_with(start) && *word != start).map(|it| it.replace("_bucket", "")).collect()
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_and_stays_quiet_and_the_dashboards_queries_are_valid() {
    Process::spawn(&mut promtool(&["check", "rules", ALERTS])).wait().expect_code(0);
    Process::spawn(&mut promtool(&["test", "rules", ALERT_TESTS])).wait().expect_code(0);
    for file in [ALERT_TESTS, "docs/reference/metrics.md"] {
        assert_eq!(words_starting("Weir", &read(file)), words_starting("Weir", &read(ALERTS)), "{file}");
    }

    let dashboard: Value = serde_json::from_str(&read(DASHBOARD).replace("$__rate_interval", "1m")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let queries = panels.filter_map(|panel| panel["targets"].as_array()).flatten();
    let queries = queries.chain(dashboard["annotations"]["list"].as_array().unwrap()).enumerate();
    let rules = Vec::from_iter(queries.map(|(index, it)| json!({ "record": format!("r{index}"), "expr": it["expr"] })));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({ "groups": [{ "name": "dashboard", "rules": rules }] }).to_string()).unwrap();
    let checked = Process::spawn(promtool(&["check", "rules"]).arg(file.path())).wait().expect_code(0);
    assert!(rules.len() > 20 && checked.output().contains(&format!("{} rules found", rules.len())));
}

#[test]
#[ignore = "needs Java and promtool"]
fn promtool_accepts_the_metrics_which_are_those_that_the_manual_the_rules_and_the_dashboard_name() {
    let (topic, dead) = (Kafka::shared().topic_with("watched", 1, &[("retention.ms", "36000000")]), ClosedPort::new());
    topic.observer().commit(&[0]);
    let seven_hours_ago = chrono::Utc::now().timestamp_millis() - 7 * 3_600_000;
    topic.enqueue(topic.record(0).payload(b"old").timestamp(seven_hours_ago));
    topic.enqueue(topic.record(0).payload(b"new"));
    topic.flush();
    let mut job = Job::reference(Store::Local);
    job.config.sink("rollCount", 50).set("sources", "r1 r2").set("channels", "c1 c2").set("sinks", "k1 k2");
    for (key, value) in [
        ("sources.r2.type", "kafka"),
        ("sources.r2.kafka.bootstrap.servers", &Kafka::shared().address()),
        ("sources.r2.kafka.topics", &topic.name),
        ("sources.r2.kafka.consumer.group.id", &topic.group),
        ("sources.r2.channels", "c2"),
        ("channels.c2.type", "memory"),
        ("sinks.k2.type", "hdfs"),
        ("sinks.k2.hdfs.path", &format!("hdfs://{}/logs", dead.address())),
        ("sinks.k2.channel", "c2"),
    ] {
        job.config.set(key, value);
    }
    job.log("a.log").append(numbered(0..200));
    let mut watched = Watched::start(job.command(&["run"]));
    watched.wait_for("events_delivered_total", "k1", 200.0);
    watched.wait_for("catch_up_seconds", "r1", 0.0);
    watched.wait_for("kafka_retention_used_ratio", "r2", 0.7);
    assert_eq!(watched.value("lag_events", "r2"), Some(2.0));
    assert_mentions(&watched.wait_for_readiness(503), &["r2 -> c2 -> k2"]);

    let metrics = watched.scrape();
    fs::write(job.path("metrics"), &metrics).unwrap();
    let scraped = File::open(job.path("metrics")).unwrap();
    Process::spawn_reading(&mut promtool(&["check", "metrics"]), scraped).wait().expect_code(0);
    assert_the_page_of_metrics_describes(&metrics);
    let served = words_starting(
        "weir_",
        &String::from_iter(metrics.lines().filter(|it| it.starts_with("# TYPE")).map(|it| format!("{it}\n"))),
    );
    assert_eq!(words_starting("weir_", &read("docs/reference/metrics.md")), served);
    let named = words_starting("weir_", &(read(ALERTS) + &read(DASHBOARD)));
    assert!(named.len() > 20 && named.is_subset(&served), "{:?}", named.difference(&served));
}
