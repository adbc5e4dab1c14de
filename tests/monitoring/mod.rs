//! The metrics and health checks that `--http` serves, and the alert rules and dashboard in `examples/monitoring`.

mod counters;
mod prometheus;
mod readiness;

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::support::clients::send;
use crate::support::network::free_port;
use crate::support::process::Process;

/// An agent that serves HTTP. Every scrape checks that no counter has gone backwards.
struct Watched {
    agent: Process,
    port: u16,
    /// The latest value of each series, by its name and labels.
    series: BTreeMap<String, f64>,
}

impl Watched {
    fn start(command: Command) -> Self {
        let watched = Self::spawn(command);
        // The agent answers this request only after it has started.
        watched.vitals();
        watched
    }

    fn spawn(mut command: Command) -> Self {
        let port = free_port();
        let mut agent = Process::spawn(command.args(["--http", &port.to_string()]));
        agent.wait_for_log(&format!("listening on 127.0.0.1:{port}"));
        Self { agent, port, series: BTreeMap::new() }
    }

    /// Sends a request such as `GET /metrics`, and returns the status code and the body.
    fn ask(&self, request: &str) -> (u16, String) {
        let answer = send(self.port, format!("{request} HTTP/1.0\r\n\r\n"));
        (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    fn vitals(&self) -> Value {
        serde_json::from_str(&self.ask("GET /vitals").1).unwrap()
    }

    fn scrape(&mut self) -> String {
        let text = self.ask("GET /metrics").1;
        for (series, value) in text.lines().filter(|line| !line.starts_with('#')).filter_map(|it| it.rsplit_once(' ')) {
            let value = value.parse().unwrap();
            let before = self.series.insert(series.to_owned(), value).unwrap_or_default();
            let is_counter = ["_total{", "_bucket{", "_count{", "_sum{"].iter().any(|end| series.contains(end));
            assert!(!is_counter || value >= before, "{series} went from {before} to {value}");
        }
        text
    }

    /// The sum, at the last scrape, of this metric's series that have a label with the value `label`.
    fn value(&self, metric: &str, label: &str) -> Option<f64> {
        let is_wanted =
            |series: &str| series.starts_with(&format!("weir_{metric}{{")) && series.contains(&format!("\"{label}\""));
        self.series.iter().filter(|(series, _)| is_wanted(series)).map(|(_, value)| *value).reduce(|sum, it| sum + it)
    }

    #[track_caller]
    fn wait_until(&mut self, metric: &str, label: &str, holds: impl Fn(f64) -> bool) {
        crate::support::wait::wait_until(&format!("{metric} of {label}"), || {
            self.scrape();
            self.value(metric, label).is_some_and(&holds)
        });
    }

    #[track_caller]
    fn wait_for(&mut self, metric: &str, label: &str, expected: f64) {
        self.wait_until(metric, label, |value| value == expected);
    }

    /// Waits until `/readyz` returns this status, and returns the reasons in its body.
    #[track_caller]
    fn wait_for_readiness(&mut self, status: u16) -> String {
        crate::support::wait::wait_for("/readyz", || Some(self.ask("GET /readyz")).filter(|it| it.0 == status)).1
    }
}
