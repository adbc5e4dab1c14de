//! The server behind `--http`. Every route is read-only, and draws on the agent's metrics.

use std::net::SocketAddr;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fmt, future};

use anyhow::{Context, Result};
use hyper::header::{ALLOW, CACHE_CONTROL, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Method, StatusCode};
use weir_core::metrics::AgentMetrics;

use super::page::Page;
use super::{Agent, prometheus};
use crate::connector::protocol::net::http::{self, Request, Response};
use crate::connector::protocol::net::{Address, Limits, Listener, Port};

const LIMITS: Limits = Limits { connections: 64, idle: Duration::from_secs(1), stall: Duration::from_secs(10) };
const TEXT: &str = "text/plain; charset=utf-8";

/// `PORT`, `:PORT` or `HOST:PORT`. The host defaults to loopback, since the server has no authentication.
#[derive(Clone, Debug)]
pub struct WebAddress {
    address: Address,
    has_host: bool,
}

impl FromStr for WebAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HELP: &str = "write a port such as 9464, for this machine only, or HOST:PORT such as 0.0.0.0:9464";
        let text = text.trim().to_ascii_lowercase();
        let text = text.strip_prefix("http://").unwrap_or(&text).trim_end_matches('/');
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
        let port = port.parse().ok().filter(|_| !is_bare_ipv6 && !host.contains('/')).ok_or(HELP)?;
        let has_host = !host.is_empty();
        Ok(Self { address: Address::new(Some(if has_host { host } else { "127.0.0.1" }), Port(port)), has_host })
    }
}

impl fmt::Display for WebAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(out)
    }
}

/// The server listens before the agent exists. Otherwise a liveness probe would take an agent that is compiling its
/// guests for dead.
pub struct Web {
    pub address: SocketAddr,
    agent: Arc<OnceLock<Arc<Agent>>>,
}

impl Web {
    /// Starts the server, which runs until the process ends.
    pub fn listen(at: &WebAddress) -> Result<Self> {
        let (agent, listener) =
            (Arc::new(OnceLock::new()), Listener::new("--http", vec![at.address.clone()], LIMITS, None));
        let (shown, page) = (agent.clone(), Page::default());
        let answer =
            move |request: Request, _| future::ready(tokio::task::block_in_place(|| answer(&shown, &page, &request)));
        let address = http::start(&listener, || false, answer).context("--http")?[0];
        if !at.has_host {
            tracing::info!("--http: only this machine can reach it. For others too, write 0.0.0.0:{}", address.port());
        }
        Ok(Self { address, agent })
    }

    pub fn show(&self, agent: &Arc<Agent>) {
        self.agent.get_or_init(|| agent.clone());
    }
}

fn answer(agent: &OnceLock<Arc<Agent>>, page: &Page, request: &Request) -> Response {
    let mut response = match *request.method() {
        Method::GET | Method::HEAD => route(agent, page, request.uri().path())
            .unwrap_or_else(|error| http::response(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error:#}\n"))),
        _ => http::response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "Only GET and HEAD are served\n"),
    };
    let headers = [(ALLOW, "GET, HEAD"), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn route(agent: &OnceLock<Arc<Agent>>, page: &Page, path: &str) -> Result<Response> {
    let metrics = || agent.wait().metrics();
    Ok(match path.trim_end_matches('/') {
        "/healthz" => http::response(StatusCode::OK, TEXT, "ok\n"),
        "/readyz" if agent.get().is_none() => http::response(
            StatusCode::SERVICE_UNAVAILABLE,
            TEXT,
            "the agent is starting, and may be compiling guests\n",
        ),
        "/readyz" => readiness(&metrics()),
        "/metrics" => http::response(StatusCode::OK, prometheus::CONTENT_TYPE, prometheus::text(&metrics())?),
        "/vitals" => http::response(StatusCode::OK, "application/json", serde_json::to_vec(&metrics())?),
        other => (page.answer(other, metrics)?)
            .unwrap_or_else(|| http::response(StatusCode::NOT_FOUND, TEXT, "Try /, /metrics, /healthz or /readyz\n")),
    })
}

fn readiness(metrics: &AgentMetrics) -> Response {
    let reasons: String = metrics.problems.iter().filter(|it| it.is_stuck).map(|it| format!("{it}\n")).collect();
    match reasons.is_empty() {
        true => http::response(StatusCode::OK, TEXT, "ok\n"),
        false => http::response(StatusCode::SERVICE_UNAVAILABLE, TEXT, reasons),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_without_a_host_is_loopback() {
        let read = |text: &str| text.parse::<WebAddress>().ok().map(|address| address.to_string());
        assert!(["80", ":80", " 80\r"].iter().all(|text| read(text).as_deref() == Some("127.0.0.1:80")));
        assert_eq!(read("HTTP://Localhost:80/").as_deref(), Some("localhost:80"));
        assert_eq!(read("[::1]:80").as_deref(), Some("[::1]:80"));
        assert!(["", "host", "host:", "::1", "65536", "https://host:80"].iter().all(|text| read(text).is_none()));
    }
}
