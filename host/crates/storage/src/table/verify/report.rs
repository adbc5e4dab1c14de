//! What a verification finds. `weir verify --json` prints these types as they are.

use serde::Serialize;

use crate::manifest::{Counts, FileEntry, Gap, GapKind, ManifestContents, Stranded, Totals, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// The file has no manifest entry, and has a name such as Flume gives.
    Flume,
    /// The file is in the manifest, and has yet to get its final name.
    OnItsWay,
    /// An unfinished rewrite holds the file.
    InRewrite,
    Forgotten,
    Unknown,
    /// The file has been replaced, and is in the table beside its replacement.
    Repeated,
    Unreadable,
    Altered,
    Missing,
}

/// A file that does not simply match a manifest entry.
#[derive(Serialize)]
pub struct Finding {
    pub state: State,
    pub file: String,
    /// The number of events according to the manifest.
    pub events: Option<u64>,
    pub detail: Option<String>,
}

/// Events of a source that the table lacks, or has twice.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GapFinding {
    /// The key that an acknowledgement names.
    #[serde(skip)]
    pub key: String,
    #[serde(skip)]
    pub text: String,
    pub kind: GapKind,
    pub source: String,
    pub stream: String,
    pub unit: Unit,
    pub start: u64,
    pub end: Option<u64>,
    pub cause: String,
    pub found_at: i64,
    pub is_acknowledged: bool,
}

/// One flow's counts, checked against each other and against the manifest.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Balance {
    pub flow: String,
    pub ledger: String,
    #[serde(flatten)]
    pub counts: Counts,
    /// The events written under this table's root. Of these, `booked` are in files that have manifest entries, and
    /// `open` are in open files.
    pub written_here: u64,
    pub booked: u64,
    pub open: u64,
    pub fault: Option<&'static str>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// `files`, `events` and `bytes` count the files that match their manifest entries.
    pub files: u64,
    pub events: u64,
    pub bytes: u64,
    pub files_in_use: u64,
    /// Files in the manifest whose folders this table's path does not make.
    pub files_elsewhere: u64,
    pub findings: Vec<Finding>,
    /// In the order in which they were found.
    pub gaps: Vec<GapFinding>,
    pub flows: Vec<Balance>,
    /// The command of each unfinished rewrite.
    pub unfinished_rewrites: Vec<String>,
}

impl Balance {
    pub(super) fn of(totals: &Totals, booked: u64) -> Self {
        let Totals { flow, ledger, counts, here, .. } = totals.clone();
        let fault = if counts.entered() != counts.left() {
            Some("the two sides differ")
        } else {
            (!here.events_in_manifest().contains(&booked))
                .then_some("the accounts of its files do not add up to what it wrote")
        };
        Self { flow, ledger, counts, written_here: here.written, booked, open: here.open, fault }
    }
}

impl Report {
    pub fn note_stranded(&mut self, stranded: &Stranded, contents: &ManifestContents) {
        let gap = stranded.to_gap();
        self.note_gap(gap.key(), gap, contents);
    }

    pub(super) fn note_gap(&mut self, key: String, gap: Gap, contents: &ManifestContents) {
        let (text, is_acknowledged) = (gap.to_string(), contents.is_acknowledged(&key));
        let Gap { kind, source, stream, unit, start, end, cause, at: found_at, .. } = gap;
        self.gaps.push(GapFinding {
            key,
            text,
            kind,
            source,
            stream,
            unit,
            start,
            end,
            cause,
            found_at,
            is_acknowledged,
        });
    }

    /// Sorts the gaps by when they were found. The other fields give gaps of the same millisecond a fixed order.
    pub(super) fn sort_gaps(&mut self) {
        self.gaps.sort_by_cached_key(|gap| {
            (gap.found_at, gap.source.clone(), gap.stream.clone(), gap.start, gap.end, gap.kind, gap.key.clone())
        });
    }

    pub(super) fn note(&mut self, state: State, file: &str, entry: Option<&FileEntry>, detail: Option<String>) {
        self.findings.push(Finding { state, file: file.to_owned(), events: entry.map(|it| it.events), detail });
    }
}
