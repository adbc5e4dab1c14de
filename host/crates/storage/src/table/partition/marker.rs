//! The content of a `_SUCCESS` marker: one line of JSON, so that any script can read it.

use chrono::{SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marker {
    #[serde(rename = "weirMarker")]
    format: u64,
    /// Starts at 1, and rises whenever the counts change.
    pub revision: u64,
    #[serde(flatten)]
    pub counts: MarkerCounts,
    /// When the first revision was written. This time and `revised` are in RFC 3339.
    pub completed: String,
    pub revised: String,
}

/// The counts of a partition's published files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MarkerCounts {
    pub events: u64,
    pub files: u64,
    pub bytes: u64,
    /// The events that were written after the period had ended.
    pub late: u64,
    /// Files with no manifest entry, which are in none of the other counts.
    pub unknown_files: u64,
}

impl Marker {
    pub fn after(earlier: Option<&Self>, counts: MarkerCounts) -> Self {
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
        Self {
            format: FORMAT,
            revision: earlier.map_or(1, |earlier| earlier.revision.saturating_add(1)),
            counts,
            completed: earlier.map_or(&now, |earlier| &earlier.completed).clone(),
            revised: now,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        (serde_json::to_string(self).expect("a marker holds only numbers and text") + "\n").into_bytes()
    }

    /// `None` for a marker that is not Weir's, such as an empty file. The error is the number of a format that is too
    /// new.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, u64> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Ok(json) = serde_json::from_slice::<serde_json::Value>(bytes) else { return Ok(None) };
        match json.get("weirMarker").and_then(serde_json::Value::as_u64) {
            Some(FORMAT) => Ok(Self::deserialize(json).ok()),
            Some(newer) if newer > FORMAT => Err(newer),
            _ => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &[u8] = include_bytes!("../../../../../../tests/samples/marker-v1");

    #[test]
    fn format_1_opens_whole() {
        let marker = Marker::decode(SAMPLE).unwrap().unwrap();
        let counts = MarkerCounts { events: 86_412, files: 5, bytes: 9_532_004, late: 12, unknown_files: 1 };
        assert_eq!((marker.revision, marker.counts), (2, counts));
        assert_eq!(marker.encode(), SAMPLE);
    }

    #[test]
    fn another_programs_marker_is_none_and_a_newer_one_is_refused() {
        for foreign in ["", "done\n", "{\"committer\":\"magic\"}", "[1]"] {
            assert_eq!(Marker::decode(foreign.as_bytes()), Ok(None));
        }
        assert_eq!(Marker::decode(b"{\"weirMarker\":2}"), Err(2));
    }

    #[test]
    fn any_bytes_give_an_answer() {
        let (mut random, deep, mut opened) = (fastrand::Rng::with_seed(8), "[".repeat(10_000), 0);
        let pieces = ["", "\"", "{}", "null", "-1", "7", "18446744073709551615", "é", "\\ud800", &deep];
        for _ in 0..2000 {
            let (mut bytes, start) = (SAMPLE.to_vec(), random.usize(..SAMPLE.len()));
            bytes.splice(start..(start + random.usize(..4)).min(SAMPLE.len()), random.choice(pieces).unwrap().bytes());
            let Ok(Some(marker)) = Marker::decode(&bytes) else { continue };
            let next = Marker::after(Some(&marker), marker.counts);
            assert_eq!(Marker::decode(&next.encode()), Ok(Some(next)));
            opened += 1;
        }
        assert!(opened > 50, "only {opened} got past the parser");
    }
}
