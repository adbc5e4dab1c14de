//! Makes an event of a syslog message.
//!
//! No message is refused. A message that cannot be parsed keeps its whole text as its body.

use chrono::{DateTime, Utc};
use weir_core::config::{Invalid, Value, Zone};

use super::custom::Custom;
use super::fields::{self, Fields};
use super::frames::Frame;
use super::time::Clock;
use crate::connector::source::charset::Charset;

const STATUS: &str = "flume.syslog.status";

#[derive(Clone)]
pub struct Parser {
    pub dialect: Dialect,
    pub keep: Keep,
}

/// Which of Flume's two syslog parsers is followed.
#[derive(Clone)]
pub enum Dialect {
    SinglePort { zone: Zone, custom: Option<Box<Custom>> },
    Multiport { charset: Charset },
}

/// The value of `keepFields`: the fields that stay in the body.
#[derive(Clone, Copy)]
pub enum Keep {
    All,
    Fields { priority: bool, version: bool, timestamp: bool, hostname: bool },
}

impl Value for Keep {
    const KIND: &'static str = "none, all, or any of priority, version, timestamp, hostname";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let text = text.to_lowercase();
        let [priority, version, timestamp, hostname] =
            ["priority", "version", "timestamp", "hostname"].map(|field| text.contains(field));
        match text.trim() {
            "all" | "true" => Ok(Self::All),
            word if ["none", "false"].contains(&word) || priority || version || timestamp || hostname => {
                Ok(Self::Fields { priority, version, timestamp, hostname })
            }
            _ => Err(Invalid::new(format!("{text:?} names no field"), format!("write {}", Self::KIND))),
        }
    }
}

impl Parser {
    pub fn header_names(&self) -> [&'static str; 7] {
        let is_multiport = matches!(self.dialect, Dialect::Multiport { .. });
        let [priority, version] = if is_multiport { ["Priority", "Version"] } else { ["priority", "version"] };
        ["Facility", "Severity", priority, version, "timestamp", "host", STATUS]
    }

    /// Calls `take` with the event's body and headers, unless the line is blank. The `client` headers come last.
    /// `scratch` is a buffer that saves an allocation.
    pub fn parse(
        &self,
        (line, frame): (&[u8], Frame),
        now: DateTime<Utc>,
        client: &[(String, String)],
        scratch: &mut Vec<u8>,
        take: impl FnOnce(&[u8], &mut dyn Iterator<Item = (&str, &str)>),
    ) {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let line = &line[..line.iter().rposition(|byte| !b"\r\n\0".contains(byte)).map_or(0, |last| last + 1)];
        if line.is_empty() {
            return;
        }
        let (priority, fields, is_valid, charset) = match &self.dialect {
            Dialect::SinglePort { zone, custom } => {
                let (priority, clock) = (fields::priority(line, 3), Clock { zone: *zone, now });
                let custom = || custom.as_ref()?.fields(line, clock);
                let fields = priority.as_ref().and_then(|it| custom().or_else(|| fields::single_port(it, clock)));
                (Some(priority.as_ref().map_or(0, |it| it.value)), fields, priority.is_some(), Charset::UTF_8)
            }
            Dialect::Multiport { charset } => {
                let priority = fields::priority(line, 5).filter(|_| charset.allows(line));
                let fields = priority.as_ref().and_then(|it| fields::multiport(it, Clock { zone: Zone::UTC, now }));
                (fields.and(priority).map(|it| it.value), fields, fields.is_some(), *charset)
            }
        };
        let body = fields.and_then(|fields| self.body(&fields, scratch)).unwrap_or(line);
        let fields = fields.unwrap_or_default();
        let [facility, severity, timestamp] = &mut [itoa::Buffer::new(); 3];
        let [written_priority, version, host] =
            [fields.priority, fields.version, fields.host].map(|it| charset.text(it));
        let values = [
            priority.map_or("", |priority| facility.format(priority / 8)),
            priority.map_or("", |priority| severity.format(priority % 8)),
            &written_priority,
            &version,
            fields.instant.map_or("", |instant| timestamp.format(instant)),
            &host,
            match (is_valid, frame) {
                (false, _) => "Invalid",
                (true, Frame::Cut) => "Incomplete",
                (true, _) => "",
            },
        ];
        let own = self.header_names().into_iter().zip(values).filter(|(_, value)| !value.is_empty());
        take(body, &mut own.chain(client.iter().map(|(name, value)| (name.as_str(), value.as_str()))));
    }

    /// The body with the fields that are kept. `None` means the whole line, which Flume also uses in place of an empty
    /// body.
    fn body<'a>(&self, fields: &Fields<'a>, kept: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let Keep::Fields { priority, version, timestamp, hostname } = self.keep else { return None };
        if fields.body.is_empty() && matches!(self.dialect, Dialect::Multiport { .. }) {
            return None;
        }
        kept.clear();
        if priority {
            kept.extend([b"<", fields.priority, b">"].into_iter().flatten());
        }
        let version = version && !fields.version.is_empty();
        for (is_kept, field) in [(version, fields.version), (timestamp, fields.stamp), (hostname, fields.host)] {
            if is_kept {
                kept.extend_from_slice(if field.is_empty() { b"-" } else { field });
                kept.push(b' ');
            }
        }
        if kept.is_empty() {
            return Some(fields.body).filter(|body| !body.is_empty());
        }
        kept.extend_from_slice(fields.body);
        Some(kept)
    }
}
