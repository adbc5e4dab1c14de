//! Sample events to test a guest on. A sample's settings and expected output are in files beside it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use serde::Deserialize;
use weir_core::event::{Batch, Event, Origin};

use crate::connector::source::event_of_line;

pub struct Sample {
    pub path: PathBuf,
    pub events: Vec<Event>,
}

/// A line of a `.jsonl` sample.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    #[serde(default)]
    headers: BTreeMap<String, String>,
    #[serde(default)]
    body: String,
    body_base64: Option<String>,
}

impl Sample {
    /// Whether a file in a folder counts as a sample, going by its extension.
    pub fn has_name_of_one(path: &Path) -> bool {
        has_extension(path, "log") || has_extension(path, "jsonl")
    }

    /// Reads the sample at `path`, or all samples in that folder in order of name. Fails if there is none.
    pub fn all_at(path: &Path) -> Result<Vec<Self>> {
        if !path.is_dir() {
            return Ok(vec![Self::read(path)?]);
        }
        let entries = fs::read_dir(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        paths.retain(|path| Self::has_name_of_one(path));
        paths.sort();
        ensure!(!paths.is_empty(), "{} has no samples\n  help: put some lines in NAME.log there", path.display());
        paths.iter().map(|path| Self::read(path)).collect()
    }

    fn read(path: &Path) -> Result<Self> {
        let (name, help) = (path.display(), "name a file of lines, or a folder of .log and .jsonl files");
        let bytes = fs::read(path).map_err(|error| anyhow!("cannot read {name}: {error}\n  help: {help}"))?;
        let events = if has_extension(path, "jsonl") { written_events(path, &bytes)? } else { tailed_events(&bytes) };
        let sample = Self { path: path.to_owned(), events };
        ensure!(sample.expected() != path && sample.settings() != path, "{name} is not a sample\n  help: {help}");
        ensure!(!sample.events.is_empty(), "{name} is empty\n  help: write an event on each line");
        Ok(sample)
    }

    pub fn settings(&self) -> PathBuf {
        self.path.with_extension("properties")
    }

    pub fn expected(&self) -> PathBuf {
        self.path.with_extension("expected")
    }

    /// Adds the events at `indices` until the batch is as full as a source would make it. An event's offset is its
    /// index.
    pub fn batch(&self, mut indices: impl Iterator<Item = usize>) -> Batch {
        let mut batch = Batch::default();
        let stream = batch.add_stream(self.path.display().to_string());
        while let Some(index) = indices.next().filter(|_| !batch.is_full()) {
            let Event { headers, body } = &self.events[index];
            let at = batch.push(body, Origin { stream, offset: index as u64 });
            headers.iter().for_each(|(name, value)| batch.header_mut(name).set(at, value));
        }
        batch
    }
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Splits a file into events as a TAILDIR source would, so a blank line is an event.
fn tailed_events(bytes: &[u8]) -> Vec<Event> {
    let mut offset = 0;
    let event = |whole: &[u8]| {
        let line = whole.strip_suffix(b"\n").unwrap_or(whole);
        let body = line[event_of_line(line, offset)].to_vec();
        offset += whole.len() as u64;
        Event { headers: BTreeMap::new(), body }
    };
    bytes.split_inclusive(|&byte| byte == b'\n').map(event).collect()
}

fn written_events(path: &Path, bytes: &[u8]) -> Result<Vec<Event>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let name = path.display();
    ensure!(!is_malformed, "{name} is not UTF-8\n  help: save it as UTF-8, and write other bytes as \"bodyBase64\"");
    let help = r#"write {"headers": {"a": "b"}, "body": "c"}, or name a file of plain lines NAME.log"#;
    let event =
        |(line, number)| written_event(line).map_err(|error| anyhow!("{name}:{number}: {error}\n  help: {help}"));
    text.lines().zip(1_u64..).filter(|(line, _)| !line.trim().is_empty()).map(event).collect()
}

fn written_event(line: &str) -> Result<Event> {
    // Each line is parsed alone, so the parser's line number is always 1.
    let parsed = serde_json::from_str(line).map_err(|error| anyhow!(error.to_string().replace(" at line 1 ", " at ")));
    let Written { headers, body, body_base64 } = parsed?;
    let decoded = body_base64.map(|text| base64::engine::general_purpose::STANDARD.decode(text)).transpose();
    let decoded = decoded.map_err(|error| anyhow!("bodyBase64 is not base64: {error}"))?;
    Ok(Event { headers, body: decoded.unwrap_or(body.into_bytes()) })
}
