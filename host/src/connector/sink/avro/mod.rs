//! The `avro` sink: a client of Flume's RPC, which feeds another agent. It delivers at least once.

mod client;
mod sender;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result};
use weir_core::config::{Invalid, Section};
use weir_storage::ledger::Writer;

use self::client::Server;
use self::sender::{Connection, Sender};
use super::kafka::Origins;
use super::{Description, RetryPolicy, Sink, SinkPlan};
use crate::connector::component::Context;
use crate::connector::protocol::avro_rpc::deflate;
use crate::connector::protocol::net::{ClientTls, Port};

/// Ten years in milliseconds. That is as good as no limit, and can still be added to an `Instant`.
const LONGEST: u64 = 10 * 365 * 86_400_000;

pub fn configure(keys: &mut Section, context: &Context) -> Option<Box<dyn SinkPlan>> {
    let host = keys.required::<String>("hostname", "The name or address of the agent with the avro source.");
    let port = keys.required::<Port>("port", "Its port.");
    let batch_size = within(keys, "batch-size", "100", 1..=u64::MAX, "The most events in a request.");
    let mut timeout =
        |key, meaning| Duration::from_millis(within(keys, key, "20000", 1000..=u64::MAX, meaning).min(LONGEST));
    let connect_timeout = timeout("connect-timeout", "The milliseconds to connect, and again for the handshakes.");
    let request_timeout = timeout("request-timeout", "The milliseconds to send a request and have its answer.");
    let meaning = "Connects anew after this many seconds, to spread the load behind a balancer. 0 is never.";
    let reset_after = within(keys, "reset-connection-interval", "0", 0..=u64::MAX, meaning);
    let is_deflated = deflate::is_wanted(keys);
    let level = within(keys, "compression-level", "6", 0..=9, "From 0 to 9, as in zlib.") as u32;
    let tls = ClientTls::read(keys, context);
    keys.ignore(&["maxIoWorkers"], "The sink has one thread.");
    if let Some(host) = host.as_ref().filter(|host| !is_a_host(host)) {
        let help = "write one name or address, with no scheme or port";
        keys.error("hostname", Invalid::new(format!("{host:?} is not a host"), help));
    }
    if port == Some(Port(0)) {
        keys.error("port", Invalid::new("no server has port 0", "write the port of the avro source"));
    }
    let server = Server {
        host: host?.trim_matches(['[', ']']).to_owned(),
        port: port?.0,
        tls,
        level: is_deflated.then_some(level),
        connect_timeout,
        request_timeout,
        compresses_last: false.into(),
    };
    Some(Box::new(Avro {
        name: keys.name().to_owned(),
        server,
        batch_size: batch_size as usize,
        reset_after: (reset_after > 0).then_some(Duration::from_secs(reset_after)),
        connections: Connections::default(),
        origins: Origins::default(),
    }))
}

fn is_a_host(text: &str) -> bool {
    // An IPv6 address has at least two colons, so a single colon must come before a port.
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || ".-_:%[]".contains(character);
    !text.is_empty() && text.chars().all(is_allowed) && text.matches(':').count() != 1
}

/// Reads a number. As in Flume, the default replaces a number that is out of range.
fn within(
    keys: &mut Section,
    key: &str,
    default: &'static str,
    range: std::ops::RangeInclusive<u64>,
    meaning: &'static str,
) -> u64 {
    let number: i64 = keys.or(key, default, meaning);
    u64::try_from(number).ok().filter(|number| range.contains(number)).unwrap_or_else(|| {
        let (least, most) = range.into_inner();
        let help = if most == u64::MAX { format!("write {least} or more") } else { format!("write {least} to {most}") };
        keys.warn(key, Invalid::new(format!("{number} is out of range, and counts as {default}"), help));
        default.parse().expect("a key's default has the key's type")
    })
}

struct Avro {
    name: String,
    server: Server,
    batch_size: usize,
    reset_after: Option<Duration>,
    connections: Connections,
    origins: Origins,
}

#[derive(Default)]
struct Connections {
    created: AtomicU64,
    closed: AtomicU64,
    failed: AtomicU64,
}

impl Avro {
    fn failure(&self) -> String {
        format!("cannot send to {}", self.server)
    }
}

impl SinkPlan for Avro {
    fn describe(&self) -> Description {
        let transport = if self.server.tls.is_some() { "TLS" } else { "TCP" };
        let writes = format!(
            "the avro source at {} ({transport}{})",
            self.server,
            self.server.level.map_or("", |_| ", deflated")
        );
        Description { name: self.name.clone(), r#type: "avro", writes, files: None }
    }

    fn origins(&self) -> Option<&Origins> {
        Some(&self.origins)
    }

    fn probe(&self) -> Result<()> {
        Connection::new(self).connect().map(drop).with_context(|| self.failure())
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        let Connections { created, closed, failed } = &self.connections;
        let counts =
            [("ConnectionCreatedCount", created), ("ConnectionClosedCount", closed), ("ConnectionFailedCount", failed)];
        counts.map(|(name, count)| (name, count.load(Ordering::Relaxed))).into()
    }

    fn start<'a>(&'a self, _: &Arc<Writer>, retry_policy: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a> {
        Box::new(Sender::new(self, retry_policy))
    }
}

#[cfg(test)]
mod tests {
    use super::is_a_host;

    #[test]
    fn a_host_is_one_name_or_address() {
        for host in ["hadoop102", "flume_collector.example.com", "10.0.0.1", "::1", "[fe80::1%eth0]"] {
            assert!(is_a_host(host), "{host}");
        }
        for wrong in ["", "a b", "a,b", "a # the collector", "\"a\"", "a:4545", "avro://a"] {
            assert!(!is_a_host(wrong), "{wrong}");
        }
    }
}
