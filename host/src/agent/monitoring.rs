//! Serves Flume's JSON metrics, as Flume does with `-Dflume.monitoring.type=http`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use hyper::{Method, StatusCode};
use weir_core::config::Value;

use super::Agent;
use crate::connector::protocol::net::http::{self, Request, Response};
use crate::connector::protocol::net::{Address, Limits, Listener, Port};
use crate::flow::FlumeMetrics;

const LIMITS: Limits = Limits { connections: 64, idle: Duration::from_secs(1), stall: Duration::from_secs(10) };
const FRONT_PAGE: &str = "<p>The agent's counters are at <a href=\"./metrics\">metrics</a>.</p>\n";

pub struct Monitor(Listener);

impl Monitor {
    /// Returns `None` unless the `-D` properties ask for HTTP monitoring.
    pub fn configure(system: &BTreeMap<String, String>) -> Result<Option<Self>> {
        let property = |name: &str| system.get(&format!("flume.monitoring.{name}")).map(|value| value.trim());
        let Some(kind) = property("type") else { return Ok(None) };
        if !kind.eq_ignore_ascii_case("http") && kind != "org.apache.flume.instrumentation.http.HTTPMetricsServer" {
            tracing::warn!(
                "-Dflume.monitoring.type={kind:?} has no effect: Weir pushes metrics nowhere \
                 (help: set it to http, and poll /metrics)"
            );
            return Ok(None);
        }
        let port = Port::parse(property("port").unwrap_or("41414"))
            .map_err(|what| anyhow!("-Dflume.monitoring.port: {}\n  help: {}", what.cause, what.help))?;
        Ok(Some(Self(Listener::new("metrics", vec![Address::new(property("bind"), port)], LIMITS, None))))
    }

    /// Starts the server, which runs until the process ends.
    pub fn serve(&self, agent: &Arc<Agent>) -> Result<()> {
        let agent = agent.clone();
        let answer =
            move |request: Request, _| std::future::ready(tokio::task::block_in_place(|| answer(&agent, &request)));
        http::start(&self.0, || false, answer).map(drop).context("-Dflume.monitoring.port")
    }
}

fn answer(agent: &Agent, request: &Request) -> Response {
    match request.uri().path() {
        _ if [Method::TRACE, Method::OPTIONS].contains(request.method()) => {
            http::response(StatusCode::FORBIDDEN, "text/plain", "Only GET is served\n")
        }
        "/" => http::response(StatusCode::OK, "text/html;charset=utf-8", FRONT_PAGE),
        path if path.eq_ignore_ascii_case("/metrics") => {
            let json = serde_json::to_string(&agent.flume_metrics()).expect("the maps have text keys");
            http::response(StatusCode::OK, "application/json;charset=utf-8", json)
        }
        _ => http::response(StatusCode::NOT_FOUND, "text/plain", "The counters are at /metrics\n"),
    }
}

impl Agent {
    fn flume_metrics(&self) -> FlumeMetrics {
        let mut metrics = FlumeMetrics::default();
        for runner in self.runners() {
            runner.with_flow(|flow| metrics.add(flow, runner.started_ms));
        }
        metrics
    }
}
