//! The `logger` sink: one line of the agent's log for each event, in Flume's layout.

use std::fmt::{self, Display, Write};
use std::sync::Arc;

use anyhow::Result;
use weir_core::config::{Positive, Section};
use weir_core::event::{Batch, DeadLetter};
use weir_core::text::escape::plain;
use weir_storage::ledger::Writer;

use super::{Description, RetryPolicy, Sink, SinkPlan};
use crate::connector::component::Context;

/// A shorter body's hex is padded to this many bytes.
const COLUMNS: usize = 16;

pub fn configure(keys: &mut Section, _: &Context) -> Option<Box<dyn SinkPlan>> {
    let Positive(max_bytes) = keys.lenient("maxBytesToLog", "16", "How much of each body is shown.");
    Some(Box::new(Logger { name: keys.name().to_owned(), max_bytes: max_bytes as usize }))
}

struct Logger {
    name: String,
    max_bytes: usize,
}

impl SinkPlan for Logger {
    fn describe(&self) -> Description {
        Description { name: self.name.clone(), r#type: "logger", writes: "the agent's log".to_owned(), files: None }
    }

    fn start<'a>(&'a self, _: &Arc<Writer>, _: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a> {
        Box::new(self)
    }
}

impl Sink for &Logger {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        for index in 0..batch.len() {
            tracing::info!("{}: {}", self.name, Dump { batch, index, max_bytes: self.max_bytes });
        }
        Ok(Vec::new())
    }
}

struct Dump<'a> {
    batch: &'a Batch,
    index: usize,
    max_bytes: usize,
}

impl Display for Dump<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Event: { headers:{")?;
        let headers = self.batch.headers().iter().filter_map(|column| Some((column.name(), column.get(self.index)?)));
        for (position, (name, value)) in headers.enumerate() {
            out.write_str(if position == 0 { "" } else { ", " })?;
            // A header must not be able to forge a line of the log.
            write!(out, "{}={}", plain(name), plain(&String::from_utf8_lossy(value)))?;
        }
        out.write_str("} body:")?;

        let body = self.batch.bodies().get(self.index);
        let shown = &body[..body.len().min(self.max_bytes)];
        if !shown.is_empty() {
            shown.iter().try_for_each(|byte| write!(out, " {byte:02X}"))?;
            write!(out, "{:padding$} ", "", padding = 3 * COLUMNS.saturating_sub(shown.len()))?;
            let printable = |&byte: &u8| if matches!(byte, b' '..=b'~') { char::from(byte) } else { '.' };
            shown.iter().map(printable).try_for_each(|character| out.write_char(character))?;
        }
        out.write_str(" }")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dump(headers: &[(&str, &str)], body: &[u8], max_bytes: usize) -> String {
        let mut batch = Batch::from_stream("a.log".into(), [body].into_iter().collect(), &[0]);
        headers.iter().for_each(|(name, value)| batch.header_mut(name).set(0, value));
        Dump { batch: &batch, index: 0, max_bytes }.to_string()
    }

    #[test]
    fn a_body_is_shown_in_hex_and_as_text_up_to_the_limit() {
        assert_eq!(dump(&[], b"", 16), "Event: { headers:{} body: }");
        assert_eq!(
            dump(&[("a", "1"), ("b", "é")], b"Hello world!\r", 16),
            "Event: { headers:{a=1, b=é} body: 48 65 6C 6C 6F 20 77 6F 72 6C 64 21 0D          Hello world!. }"
        );
        assert_eq!(
            dump(&[], &[b'z'; 40], 17),
            format!("Event: {{ headers:{{}} body:{} {} }}", " 7A".repeat(17), "z".repeat(17))
        );
    }

    #[test]
    fn a_header_cannot_start_a_new_line() {
        assert_eq!(dump(&[("a\r", "1\nERROR")], b"", 16), r"Event: { headers:{a\r=1\nERROR} body: }");
    }
}
