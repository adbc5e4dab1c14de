//! The `syslogtcp`, `syslogudp` and `multiport_syslogtcp` sources.
//!
//! [`frames`] cuts a TCP stream into messages, and [`parser`] makes an event of each message. Syslog has no
//! acknowledgements. When the log is full, a TCP client is slowed down, and datagrams are dropped and counted.

mod custom;
mod date_format;
mod fields;
mod frames;
mod keys;
mod parser;
mod scan;
#[cfg(test)]
mod tests;
mod time;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use chrono::{DateTime, Utc};
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use self::frames::{Frame, Frames, Limit};
pub use self::keys::{multiport, tcp, udp};
use self::parser::{Dialect, Parser};
use super::{READ_BYTES, datagrams, reject_unfinished};
use crate::connector::protocol::net::{Address, Binding, Connection, Listener, peer};
use crate::connector::source::charset::Charset;
use crate::connector::source::push::{Inbox, Parcel, Producer, Sampler};
use crate::connector::source::{Description, too_long};

/// The headers of up to `KNOWN_SENDERS` UDP senders are cached for `KNOWN_FOR`, which saves a DNS query for each
/// datagram.
const KNOWN_SENDERS: usize = 16_384;
const KNOWN_FOR: Duration = Duration::from_secs(3600);
/// The memory that all unfinished long messages may take together. Two messages are always allowed, whatever their
/// size.
const MEMORY: usize = 128 << 20;

#[derive(Clone)]
struct Syslog {
    name: String,
    r#type: &'static str,
    transport: Transport,
    format: Format,
}

#[derive(Clone)]
enum Transport {
    Stream { listener: Listener, limit: Limit },
    Datagrams(Address),
}

/// How a message becomes an event, and which headers describe its client.
#[derive(Clone)]
struct Format {
    parser: Parser,
    /// The character sets of the ports that do not use the parser's character set.
    charsets: BTreeMap<u16, Charset>,
    port_header: Option<String>,
    ip_header: Option<String>,
    hostname_header: Option<String>,
}

type Headers = Vec<(String, String)>;

impl Format {
    /// `look_up` is called only if a header needs the client's name.
    fn client_headers(&self, client: IpAddr, port: u16, look_up: impl FnOnce() -> String) -> Headers {
        let port = self.port_header.clone().map(|name| (name, port.to_string()));
        let ip = self.ip_header.clone().map(|name| (name, peer::ip(client)));
        [port, ip, self.hostname_header.clone().map(|name| (name, look_up()))].into_iter().flatten().collect()
    }
}

impl Producer for Syslog {
    fn describe(&self) -> Description {
        let (reads, max_event_bytes) = match &self.transport {
            Transport::Stream { listener, limit } => (listener.describe(), limit.bytes()),
            Transport::Datagrams(address) => (vec![datagrams::describe(address)], datagrams::LARGEST),
        };
        let Format { parser, port_header, ip_header, hostname_header, .. } = &self.format;
        let chosen = [port_header, ip_header, hostname_header].into_iter().flatten().cloned();
        let headers = Some(parser.header_names().map(str::to_owned).into_iter().chain(chosen).collect());
        Description { name: self.name.clone(), r#type: self.r#type, reads, headers, max_event_bytes }
    }

    fn bindings(&self) -> Vec<Binding<'_>> {
        match &self.transport {
            Transport::Stream { listener, .. } => listener.bindings(),
            Transport::Datagrams(address) => vec![Binding::Udp(address)],
        }
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        let (listener, limit) = match &self.transport {
            Transport::Stream { listener, limit } => (listener, *limit),
            Transport::Datagrams(address) => return self.receive(address, inbox),
        };
        let shared = Arc::new((self.clone(), inbox.clone(), Semaphore::new((MEMORY / limit.bytes()).max(2))));
        let serve = move |connection| {
            let shared = shared.clone();
            async move { shared.0.serve(connection, &shared.1, limit, &shared.2).await }
        };
        listener.start(move || inbox.is_closing(), serve).map(drop)
    }

    fn connect(&self) -> Result<String> {
        match &self.transport {
            Transport::Stream { listener, .. } => listener.probe(),
            Transport::Datagrams(address) => datagrams::probe(address),
        }
    }

    fn sampler(&self) -> Option<Sampler<'_>> {
        let client = self.format.client_headers(Ipv4Addr::LOCALHOST.into(), 0, || "localhost".to_owned());
        let (parser, mut scratch) = (&self.format.parser, Vec::new());
        let Transport::Stream { limit, .. } = self.transport else {
            return Some(datagrams::sampler(move |line, parcel| {
                parser.add_datagram(line, &client, &mut scratch, parcel)
            }));
        };
        let mut frames = Frames::new(limit);
        Some(Box::new(move |piece, parcel| {
            let mut add =
                |message: &[u8], frame| parser.add((message, frame), limit, Utc::now(), &client, &mut scratch, parcel);
            if !piece.is_empty() {
                return frames.feed(piece, &mut add);
            }
            frames.end_line(&mut add);
            let unfinished = std::mem::replace(&mut frames, Frames::new(limit)).finish(&mut add);
            reject_unfinished(&unfinished, &Ok(()), parcel);
        }))
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        match &self.transport {
            Transport::Stream { listener, .. } => vec![("OpenConnectionCount", listener.open_connections())],
            Transport::Datagrams(_) => Vec::new(),
        }
    }
}

impl Parser {
    fn add(
        &self,
        (message, frame): (&[u8], Frame),
        limit: Limit,
        now: DateTime<Utc>,
        client: &Headers,
        scratch: &mut Vec<u8>,
        parcel: &mut Parcel,
    ) {
        match frame {
            Frame::TooLong(length) => parcel.reject(message, too_long(length, limit.bytes())),
            _ => self.parse((message, frame), now, client, scratch, |body, headers| parcel.push(body, headers)),
        }
    }

    fn add_datagram(&self, datagram: &[u8], client: &Headers, scratch: &mut Vec<u8>, parcel: &mut Parcel) {
        let blank_lines = datagram.iter().take_while(|byte| **byte == b'\n').count();
        let message =
            frames::without_count(datagram).unwrap_or_else(|| datagrams::first_line(&datagram[blank_lines..], parcel));
        self.parse((message, Frame::Whole), Utc::now(), client, scratch, |body, headers| parcel.push(body, headers));
    }
}

impl Syslog {
    /// Reads one connection to its end. The connection holds one of the `permits` while it is inside a long message.
    async fn serve(
        &self,
        mut connection: Connection,
        inbox: &Inbox,
        limit: Limit,
        permits: &Semaphore,
    ) -> io::Result<()> {
        let (ip, port) = (connection.peer.ip(), connection.local.port());
        let client = self.format.client_headers(ip, port, || block_in_place(|| peer::hostname(ip)));
        let for_port = |&charset| Parser { dialect: Dialect::Multiport { charset }, keep: self.format.parser.keep };
        let own_parser = self.format.charsets.get(&port).map(for_port);
        let parser = own_parser.as_ref().unwrap_or(&self.format.parser);
        let mut parcel = Parcel::new(connection.peer.to_string());
        let (mut input, mut scratch) = (Vec::with_capacity(READ_BYTES), Vec::new());
        let (mut frames, mut permit) = (Frames::new(limit), None);
        let end = loop {
            match connection.read_buf(&mut input).await {
                Ok(1..) => {}
                end => break end.map(drop),
            }
            inbox.room().await;
            let now = Utc::now();
            frames.feed(&input, &mut |message, frame| {
                connection.end_request();
                parser.add((message, frame), limit, now, &client, &mut scratch, &mut parcel);
            });
            input.clear();
            inbox.put(&mut parcel);
            match frames.held() {
                ..READ_BYTES => permit = None,
                _ if permit.is_none() => permit = permits.acquire().await.ok(),
                _ => {}
            }
        };
        let unfinished = frames.finish(&mut |message, frame| {
            parser.add((message, frame), limit, Utc::now(), &client, &mut scratch, &mut parcel)
        });
        reject_unfinished(&unfinished, &end, &mut parcel);
        inbox.put(&mut parcel);
        connection.close().await;
        end
    }

    fn receive(&self, address: &Address, inbox: Inbox) -> Result<()> {
        let (format, mut scratch) = (self.format.clone(), Vec::new());
        let (mut known, mut known_since) = (HashMap::new(), Instant::now());
        datagrams::start(&self.name, address, inbox, move |datagram, sender, parcel| {
            if known.len() >= KNOWN_SENDERS || known_since.elapsed() > KNOWN_FOR {
                (known, known_since) = (HashMap::new(), Instant::now());
            }
            let ip = sender.ip();
            let client = known.entry(ip).or_insert_with(|| format.client_headers(ip, 0, || peer::hostname(ip)));
            format.parser.add_datagram(datagram, client, &mut scratch, parcel);
        })
    }
}
