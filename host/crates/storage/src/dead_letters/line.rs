//! The stored form of one dead letter: a line of JSON with a checksum.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use weir_core::event::{DeadLetter, Epoch, Event};

const FORMAT: u32 = 1;
/// The last field holds the CRC-32C of all that comes before it.
const CHECKSUM: &str = ",\"crc32c\":\"";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Letter {
    format: u32,
    /// The name of the letter's file without its extension, then `-` and the line's number.
    pub id: String,
    /// When the event was refused, in milliseconds since the epoch.
    pub time: i64,
    pub refused_by: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewritten: Vec<String>,
    pub reason: String,
    pub stream: String,
    pub offset: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<Epoch>,
    pub headers: BTreeMap<String, String>,
    #[serde(flatten)]
    body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Body {
    #[serde(rename = "body")]
    Text(String),
    #[serde(rename = "bodyBase64")]
    Bytes(String),
}

impl Body {
    fn of(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|it| Self::Bytes(STANDARD.encode(it.as_bytes())), Self::Text)
    }
}

impl Letter {
    pub(super) fn new(id: String, letter: &DeadLetter) -> Self {
        let DeadLetter { refused_by, passed, rewritten, reason, event, stream, offset, epoch } = letter.clone();
        let (time, headers, body) = (chrono::Utc::now().timestamp_millis(), event.headers, Body::of(event.body));
        Self { format: FORMAT, id, time, refused_by, passed, rewritten, reason, stream, offset, epoch, headers, body }
    }

    pub fn to_dead_letter(&self) -> Result<DeadLetter> {
        let Self { refused_by, passed, rewritten, reason, stream, offset, epoch, headers, .. } = self.clone();
        let event = Event { headers, body: self.body()? };
        Ok(DeadLetter { refused_by, passed, rewritten, reason, event, stream, offset, epoch })
    }

    /// Another letter, under this letter's id and time.
    pub fn with(&self, letter: &DeadLetter) -> Self {
        Self { time: self.time, ..Self::new(self.id.clone(), letter) }
    }

    pub fn body(&self) -> Result<Vec<u8>> {
        match &self.body {
            Body::Text(text) => Ok(text.clone().into()),
            Body::Bytes(text) => Ok(STANDARD.decode(text)?),
        }
    }

    pub(super) fn encode(&self) -> String {
        let mut line = serde_json::to_string(self).expect("a letter holds only numbers and text");
        line.pop();
        format!("{line}{CHECKSUM}{:08x}\"}}\n", crc32c::crc32c(line.as_bytes()))
    }

    pub(super) fn decode(line: &[u8]) -> Result<Self> {
        let line = str::from_utf8(line)?;
        let (covered, checksum) = line.rsplit_once(CHECKSUM).context("it has no checksum")?;
        ensure!(
            checksum.starts_with(&format!("{:08x}", crc32c::crc32c(covered.as_bytes()))),
            "it does not match its checksum"
        );
        let letter: Self = serde_json::from_str(line)?;
        ensure!(letter.format == FORMAT, "it has format {}, which needs a newer Weir", letter.format);
        Ok(letter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dead_letters::Replayed;

    #[test]
    fn a_letter_with_an_epoch_opens_whole() {
        let line = include_str!("../../../../../tests/samples/dead-letters-epoch-v1.jsonl");
        let letter = Letter::decode(line.as_bytes()).unwrap();
        assert_eq!(
            (letter.epoch.is_some(), &letter.rewritten[..], &*letter.encode()),
            (true, &["r1.hide".to_owned()][..], line)
        );
    }

    #[test]
    fn format_1_opens_whole() {
        let lines = include_str!("../../../../../tests/samples/dead-letters-v1.jsonl").split_inclusive('\n');
        for (line, body) in lines.zip(["石嘴山".as_bytes(), b"a\xffb"]) {
            let letter = Letter::decode(line.as_bytes()).unwrap();
            assert_eq!((&letter.body().unwrap()[..], letter.encode().as_str()), (body, line));
        }
        let replayed = Replayed::recorded(&crate::ledger::Snapshot::sample(), "20200721T062147-12345678-3").unwrap();
        assert_eq!(replayed.0, [1, 2, 5].into());
        assert_eq!(replayed.to_record().to_string(), "[[1,2],[5,5]]");
    }
}
