//! The `http` sink, which sends one POST for each event, with the event's body and none of its headers. It delivers at
//! least once.

mod endpoint;
mod sender;
mod status;

use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use ureq::Agent;
use ureq::http::HeaderValue;
use ureq::tls::{Certificate, RootCerts, TlsConfig, TlsProvider};
use weir_core::config::{Invalid, Positive, Section, Value};
use weir_storage::ledger::Writer;

use self::endpoint::Endpoint;
use self::sender::Sender;
use self::status::StatusRules;
use super::{Description, RetryPolicy, Sink, SinkPlan};
use crate::connector::component::Context;
use crate::connector::protocol::tls::{StoreKeys, store};

pub fn configure(keys: &mut Section, context: &Context) -> Option<Box<dyn SinkPlan>> {
    let endpoint = keys.required::<Endpoint>("endpoint", "Where events are posted.");
    let mut timeout =
        |key, meaning| Duration::from_millis(keys.or::<Positive>(key, "5000", meaning).0.min(u32::MAX.into()));
    let connect_timeout = timeout("connectTimeout", "The milliseconds to connect.");
    let request_timeout = timeout("requestTimeout", "The milliseconds to send an event, and again for its answer.");
    let Header(content_type) = keys.or("contentTypeHeader", "text/plain", "The requests' `Content-Type`.");
    let Header(accept) = keys.or("acceptHeader", "text/plain", "The requests' `Accept`.");
    let status_rules = StatusRules::read(keys);
    let truststore =
        StoreKeys::read(keys, context, "trust", "For https: JKS, PKCS#12 or PEM. Without one, the system's.");

    let endpoint = endpoint?;
    let trusted = (endpoint.url.scheme() == "https").then(|| truststore.open(keys, store::trusted)).flatten();
    let roots = trusted.map_or(RootCerts::PlatformVerifier, |trusted| {
        trusted.iter().filter_map(|it| Some(Certificate::from_der(&it.to_der().ok()?).to_owned())).into()
    });
    let agent = Agent::config_builder()
        .http_status_as_error(false)
        // Most redirects turn a POST into a GET, whose success would be mistaken for the delivery of the event.
        .max_redirects(0)
        .proxy(None)
        .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build())
        .timeout_resolve(Some(connect_timeout))
        .timeout_connect(Some(connect_timeout))
        .timeout_send_request(Some(request_timeout))
        .timeout_send_body(Some(request_timeout))
        .timeout_recv_response(Some(request_timeout))
        .timeout_recv_body(Some(request_timeout))
        .build()
        .new_agent();
    let (name, empty_events) = (keys.name().to_owned(), AtomicU64::new(0));
    Some(Box::new(Http { name, endpoint, agent, connect_timeout, content_type, accept, status_rules, empty_events }))
}

/// The value of a key that sets an HTTP header.
struct Header(HeaderValue);

impl Value for Header {
    const KIND: &'static str = "text";

    fn parse(text: &str) -> Result<Self, Invalid> {
        text.parse()
            .map(Self)
            .map_err(|_| Invalid::new(format!("{text:?} cannot be a header"), "remove its control characters"))
    }
}

struct Http {
    name: String,
    endpoint: Endpoint,
    agent: Agent,
    connect_timeout: Duration,
    content_type: HeaderValue,
    accept: HeaderValue,
    status_rules: StatusRules,
    empty_events: AtomicU64,
}

impl Http {
    fn failure(&self) -> String {
        format!("cannot post to {}", self.endpoint)
    }
}

impl SinkPlan for Http {
    fn describe(&self) -> Description {
        Description { name: self.name.clone(), r#type: "http", writes: self.endpoint.to_string(), files: None }
    }

    /// Only connects, because the server might take any request for an event.
    fn probe(&self) -> Result<()> {
        let mut result = Err(anyhow!("its name has no address"));
        for address in self.endpoint.url.socket_addrs(|| None).with_context(|| self.failure())? {
            result = result.or_else(|_| Ok(TcpStream::connect_timeout(&address, self.connect_timeout).map(drop)?));
        }
        result.with_context(|| self.failure())
    }

    fn counters(&self) -> Vec<(String, u64)> {
        let count = self.empty_events.load(Ordering::Relaxed);
        Vec::from_iter((count > 0).then(|| (format!("{}.empty_not_sent", self.name), count)))
    }

    fn start<'a>(&'a self, _: &Arc<Writer>, retry_policy: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a> {
        Box::new(Sender { plan: self, retry_policy })
    }
}
