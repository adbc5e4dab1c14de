//! The `netcat` source, which makes an event of each line of a TCP connection.
//!
//! Each line is answered with `OK` once its event is on disk. As in Flume, a line that is too long ends its connection.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use weir_core::config::Section;

use super::decoder::Decoder;
use super::{READ_BYTES, reject_unfinished, size_limit};
use crate::connector::component::Context;
use crate::connector::protocol::net::{Address, Binding, Connection, Limits, Listener};
use crate::connector::source::charset::Charset;
use crate::connector::source::push::{self, Inbox, Parcel, Producer};
use crate::connector::source::{Description, SourcePlan};

/// The most bytes of UTF-8 that one of Java's characters takes.
const WIDEST: usize = 3;

#[derive(Clone)]
struct Netcat {
    name: String,
    listener: Listener,
    /// The longest line, with its LF, counted in UTF-16 units as Java counts characters.
    longest: usize,
    acknowledges: bool,
    charset: Charset,
}

pub fn configure(keys: &mut Section, _: &Context) -> Option<Box<dyn SourcePlan>> {
    let (name, address) = (keys.name().to_owned(), Address::read(keys, true));
    let meaning = "In characters, with the newline. A longer line is refused, and ends its connection.";
    let longest = size_limit(keys, "max-line-length", "512", meaning);
    let acknowledges = keys.flag("ack-every-event", true, "Answers each line with `OK`.");
    let charset = keys.or("encoding", "UTF-8", "What clients write in. Bodies are converted to UTF-8.");
    let limits = Limits::read(keys);
    let listener = address.map(|address| Listener::new(&name, vec![address], limits, None));
    push::plan(keys, listener.map(|listener| Netcat { name, listener, longest, acknowledges, charset }))
}

impl Producer for Netcat {
    fn describe(&self) -> Description {
        Description {
            name: self.name.clone(),
            r#type: "netcat",
            reads: self.listener.describe(),
            headers: Some(Vec::new()),
            max_event_bytes: self.longest * WIDEST,
        }
    }

    fn bindings(&self) -> Vec<Binding<'_>> {
        self.listener.bindings()
    }

    fn start(&self, inbox: Inbox) -> Result<()> {
        let shared = Arc::new((self.clone(), inbox.clone()));
        let serve = move |connection| {
            let shared = shared.clone();
            async move { shared.0.serve(connection, &shared.1).await }
        };
        self.listener.start(move || inbox.is_closing(), serve).map(drop)
    }

    fn connect(&self) -> Result<String> {
        self.listener.probe()
    }

    /// After a line that is too long, the sample goes on as if the client had connected again.
    fn sampler(&self) -> Option<push::Sampler<'_>> {
        let (mut reader, mut decoder) = (Reader::new(self.longest), Decoder::new(self.charset));
        Some(Box::new(move |piece, parcel| {
            if !reader.has_refused {
                reader.feed(decoder.decode(piece), parcel);
            }
            if reader.has_refused && piece.ends_with(b"\n") {
                reader = Reader::new(self.longest);
            }
        }))
    }

    fn flume_metrics(&self) -> Vec<(&'static str, u64)> {
        vec![("OpenConnectionCount", self.listener.open_connections())]
    }
}

impl Netcat {
    async fn serve(&self, mut connection: Connection, inbox: &Inbox) -> io::Result<()> {
        let mut parcel = Parcel::new(connection.peer.to_string());
        let mut reader = Reader::new(self.longest);
        let end = self.exchange(&mut connection, inbox, &mut reader, &mut parcel).await;
        if !reader.has_refused {
            reject_unfinished(&reader.unfinished, &end, &mut parcel);
            inbox.put(&mut parcel);
        }
        connection.close().await;
        end
    }

    async fn exchange(
        &self,
        connection: &mut Connection,
        inbox: &Inbox,
        reader: &mut Reader,
        parcel: &mut Parcel,
    ) -> io::Result<()> {
        let (mut input, mut decoder) = (Vec::with_capacity(READ_BYTES), Decoder::new(self.charset));
        // After a failed answer, reading goes on, because a client that sends and hangs up has still sent its lines.
        let mut write_error = None;
        let mut charset = self.charset;
        while connection.read_buf(&mut input).await? > 0 {
            inbox.room().await;
            let taken = reader.feed(decoder.decode(&input), parcel);
            input.clear();
            if taken > 0 {
                connection.end_request();
            }
            let receipt = inbox.put(parcel);
            let mut answers = String::new();
            if self.acknowledges && write_error.is_none() {
                let is_safe = receipt.synced().await;
                answers = if is_safe { "OK\n" } else { "FAILED: the agent is stopping\n" }.repeat(taken);
            }
            if reader.has_refused {
                let longest = self.longest;
                answers += &format!("FAILED: Event exceeds the maximum length ({longest} chars, including newline)\n");
            }
            if !answers.is_empty() && write_error.is_none() {
                let mut encoded = Vec::new();
                charset.encode(&answers, &mut encoded);
                // Only the first answer has a byte-order mark.
                charset = charset.of_file(&encoded).0;
                write_error = connection.write_all(&encoded).await.err();
            }
            if reader.has_refused {
                return Err(io::Error::other(format!("{}\n  help: raise max-line-length", reader.refusal())));
            }
        }
        write_error.map_or(Ok(()), Err)
    }
}

/// Cuts a stream into lines, up to the first line that is too long. How the stream is split into reads has no effect.
struct Reader {
    longest: usize,
    /// The line so far. It is limited in bytes too, because malformed UTF-8 can have any number of bytes per character.
    unfinished: Vec<u8>,
    unfinished_characters: usize,
    has_refused: bool,
}

impl Reader {
    fn new(longest: usize) -> Self {
        Self { longest, unfinished: Vec::new(), unfinished_characters: 0, has_refused: false }
    }

    /// Adds an event for each line that the input ends, and returns how many events were added.
    fn feed(&mut self, mut input: &[u8], parcel: &mut Parcel) -> usize {
        let mut taken = 0;
        while !input.is_empty() && !self.has_refused {
            let line_feed = memchr::memchr(b'\n', input);
            let part = &input[..line_feed.unwrap_or(input.len())];
            input = &input[line_feed.map_or(part.len(), |at| at + 1)..];
            if line_feed.is_some() && self.unfinished.is_empty() && part.len() < self.longest {
                parcel.push_body(part);
                taken += 1;
                continue;
            }
            let room = self.longest * WIDEST - self.unfinished.len();
            self.unfinished.extend_from_slice(&part[..part.len().min(room)]);
            self.unfinished_characters += characters(part);
            // Malformed UTF-8 can count as more characters than it has bytes, and must not make a short line too long.
            if part.len() >= room || self.unfinished_characters.min(self.unfinished.len()) >= self.longest {
                parcel.reject(&self.unfinished, self.refusal());
                self.has_refused = true;
            } else if line_feed.is_some() {
                parcel.push_body(&self.unfinished);
                taken += 1;
                self.unfinished.clear();
                self.unfinished.shrink_to(READ_BYTES);
                self.unfinished_characters = 0;
            }
        }
        taken
    }

    fn refusal(&self) -> String {
        format!("a line is longer than {} characters, so its connection was closed", self.longest)
    }
}

/// The length of a text as Java counts it: a character outside the Basic Multilingual Plane counts as two.
fn characters(utf8: &[u8]) -> usize {
    utf8.iter().map(|byte| usize::from(byte & 0xc0 != 0x80) + usize::from(*byte >= 0xf0)).sum()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(weir_core::seeded::config())]

        #[test]
        fn lines_are_taken_up_to_the_first_with_too_many_of_javas_characters(
            text in "[a\né€😀]{0,40}",
            longest in 1usize..12,
            piece in 1usize..20,
        ) {
            let fits = |line: &&str| line.encode_utf16().count() < longest;
            let (mut reader, mut parcel, mut taken) = (Reader::new(longest), Parcel::new("client"), 0);
            for piece in text.as_bytes().chunks(piece) {
                taken += reader.feed(piece, &mut parcel);
            }
            prop_assert_eq!(taken, text.split('\n').take(text.matches('\n').count()).take_while(fits).count());
            prop_assert_eq!(reader.has_refused, !text.split('\n').all(|line| fits(&line)));
            prop_assert_eq!(parcel.events() as usize, taken + usize::from(reader.has_refused));
        }

        #[test]
        fn lines_are_those_of_reading_byte_by_byte_however_the_stream_arrives(
            pieces in vec(vec(prop_oneof![Just(b'\n'), Just(0x80), any::<u8>()], 0..20), 0..12),
            longest in 1usize..12,
        ) {
            let (mut expected, mut line) = (Vec::new(), Vec::new());
            for &byte in pieces.iter().flatten() {
                match byte {
                    b'\n' => expected.push(std::mem::take(&mut line)),
                    _ => line.push(byte),
                }
                if line.len() == longest * WIDEST || characters(&line).min(line.len()) >= longest {
                    break;
                }
            }

            let (mut reader, mut parcel, mut taken) = (Reader::new(longest), Parcel::new("client"), 0);
            for piece in &pieces {
                taken += reader.feed(piece, &mut parcel);
                prop_assert!(reader.has_refused || reader.unfinished.len() < longest * WIDEST);
            }
            let batch = parcel.take_batch();
            prop_assert_eq!(Vec::from_iter(batch.bodies().iter().take(taken)), expected);
            prop_assert!(reader.unfinished.starts_with(&line));
            prop_assert!(reader.has_refused || reader.unfinished == line);
        }
    }
}
