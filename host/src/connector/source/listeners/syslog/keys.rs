//! Reads the keys of the three syslog sources.

use std::collections::BTreeMap;

use weir_core::config::{Invalid, Positive, Section, Value, Words};

use super::custom::Custom;
use super::frames::Limit;
use super::parser::{Dialect, Parser};
use super::{Format, Syslog, Transport};
use crate::connector::component::Context;
use crate::connector::protocol::net::{Address, Limits, Listener, Port, ServerTls};
use crate::connector::source::charset::Charset;
use crate::connector::source::listeners::at_most_largest;
use crate::connector::source::{self, SourcePlan, push};

pub fn tcp(keys: &mut Section, context: &Context) -> Option<Box<dyn SourcePlan>> {
    let (address, format) = single_port(keys, context);
    let transport = stream(keys, context, address.map(|address| vec![address]));
    plan(keys, "syslogtcp", transport, format)
}

pub fn udp(keys: &mut Section, context: &Context) -> Option<Box<dyn SourcePlan>> {
    let (address, format) = single_port(keys, context);
    keys.ignore(&["eventSize"], "A datagram is an event, whatever its size.");
    plan(keys, "syslogudp", address.map(Transport::Datagrams), format)
}

pub fn multiport(keys: &mut Section, context: &Context) -> Option<Box<dyn SourcePlan>> {
    let host = host(keys);
    let ports = keys.required("ports", "The ports to listen on, separated by spaces.").and_then(|Words(ports)| {
        let ports = ports.iter().map(|port| Port::parse(port)).collect::<Result<Vec<_>, _>>();
        ports.map_err(|what| keys.error("ports", what)).ok()
    });
    let charset = keys.or("charset.default", "UTF-8", "A message that is not in this charset is marked `Invalid`.");
    let charset = with_ascii(keys, "charset.default", charset);
    let mut format = format(keys, Dialect::Multiport { charset });
    format.charsets = charsets_by_port(keys);
    format.port_header = keys.optional("portHeader", "", "A header for the port that the message came to.");
    keys.ignore(&["batchSize", "readBufferBytes", "numProcessors"], "Weir sizes its own batches, buffers and threads.");
    let addresses = ports.map(|ports| ports.into_iter().map(|port| Address::new(host.as_deref(), port)).collect());
    let transport = stream(keys, context, addresses);
    plan(keys, "multiport_syslogtcp", transport, format)
}

fn plan(
    keys: &mut Section,
    r#type: &'static str,
    transport: Option<Transport>,
    format: Format,
) -> Option<Box<dyn SourcePlan>> {
    let name = keys.name().to_owned();
    push::plan(keys, transport.map(|transport| Syslog { name, r#type, transport, format }))
}

fn single_port(keys: &mut Section, context: &Context) -> (Option<Address>, Format) {
    let (host, port) = (host(keys), keys.required("port", "The port to listen on."));
    let dialect = Dialect::SinglePort { zone: context.zone, custom: Custom::read(keys).map(Box::new) };
    (port.map(|port| Address::new(host.as_deref(), port)), format(keys, dialect))
}

fn host(keys: &mut Section) -> Option<String> {
    let host = keys.optional("host", "`0.0.0.0`", "The name or address to listen on. `0.0.0.0` stands for all.");
    keys.ignore(&["bind"], "Syslog sources call it `host`.");
    if host.is_none() && keys.has("bind") {
        let help = format!("call it {}", keys.full_key("host"));
        keys.warn("bind", Invalid::new("this has no effect, so the source listens on every address", help));
    }
    host
}

fn format(keys: &mut Section, dialect: Dialect) -> Format {
    Format {
        parser: Parser { dialect, keep: keys.or("keepFields", "none", "The fields that stay in the body.") },
        ip_header: keys.optional("clientIPHeader", "", "A header for the client's address."),
        hostname_header: keys.optional("clientHostnameHeader", "", "A header for the client's name, from DNS."),
        port_header: None,
        charsets: BTreeMap::new(),
    }
}

fn stream(keys: &mut Section, context: &Context, addresses: Option<Vec<Address>>) -> Option<Transport> {
    let meaning = "In bytes. A longer message is cut and marked `Incomplete`, and its rest is the next message.";
    let cut = keys
        .optional("eventSize", "no cutting", meaning)
        .map(|Positive(size)| at_most_largest(keys, "eventSize", size));
    let longest = source::max_event_bytes(keys);
    let limit = cut.map_or(Limit::Refuse(longest), Limit::Cut);
    let (tls, limits) = (ServerTls::read(keys, context), Limits::read(keys));
    Some(Transport::Stream { listener: Listener::new(keys.name(), addresses?, limits, tls), limit })
}

fn charsets_by_port(keys: &mut Section) -> BTreeMap<u16, Charset> {
    let mut charsets = BTreeMap::new();
    for (port, name) in keys.family("charset.port.<port>", "The charset for one port.") {
        let key = format!("charset.port.{port}");
        match Port::parse(&port).and_then(|Port(port)| Ok((port, Charset::parse(&name)?))) {
            Ok((port, charset)) => _ = charsets.insert(port, with_ascii(keys, &key, charset)),
            Err(what) => keys.error(&key, what),
        }
    }
    charsets
}

fn with_ascii(keys: &mut Section, key: &str, charset: Charset) -> Charset {
    if !charset.includes_ascii() {
        keys.error(key, Invalid::new("messages in this charset cannot be split at newline bytes", "send UTF-8"));
    }
    charset
}
