//! Checks a table against its sources: reports the gaps that each ledger has recorded, and finds those between ledgers.
//!
//! A ledger checks its own streams at every commit. This is the only place where different ledgers are compared.

use std::collections::BTreeMap;

use super::{Report, State};
use crate::manifest::{Gap, GapKind, ManifestContents, SourceEntry, StreamEntry};

/// One source's entry for a stream.
type Reader<'a> = (&'a SourceEntry, &'a StreamEntry);

/// Call this after the search for files, since a removed file that has come back is no longer a gap.
pub(super) fn check(contents: &ManifestContents, report: &mut Report) {
    for gap in contents.gaps().filter(|gap| !gap.is_filled()) {
        if gap.kind == GapKind::RemovedFile {
            let missing = report.findings.extract_if(.., |it| it.state == State::Missing && it.file == gap.stream);
            if missing.count() == 0 && !contents.is_acknowledged(&gap.key()) {
                continue;
            }
        }
        report.note_gap(gap.key(), gap.clone(), contents);
    }
    note_unnamed_gaps(contents, report);

    let mut readers = BTreeMap::<_, Vec<Reader>>::new();
    for source in contents.sources() {
        source.streams.iter().for_each(|stream| readers.entry(&stream.identity).or_default().push((source, stream)));
    }
    for mut readers in readers.into_values() {
        readers.sort_by_key(|(_, stream)| stream.start);
        note_holes(&readers, contents, report);
        note_overlaps(&readers, contents, report);
    }
}

fn note_unnamed_gaps(contents: &ManifestContents, report: &mut Report) {
    let mut named = BTreeMap::<_, u64>::new();
    contents.gaps().for_each(|gap| *named.entry((&gap.ledger, &gap.source)).or_default() += 1);
    for source in contents.sources() {
        let unnamed = source.gaps.saturating_sub(named.get(&(&source.ledger, &source.source)).copied().unwrap_or(0));
        if unnamed > 0 {
            let cause = format!("further gaps or repeats, which came too fast for the accounts to name: {unnamed}");
            report.note_gap(format!("{}:{unnamed}", name(source)), Gap { cause, ..found_in(source) }, contents);
        }
    }
}

/// Reports the offsets that lie between the ranges of two readers. `readers` must be sorted by their starts.
fn note_holes(readers: &[Reader], contents: &ManifestContents, report: &mut Report) {
    // A backfill can fill a hole, but what lies outside its bounds was not meant to be read.
    let starts = || readers.iter().filter(|it| !it.0.source.ends_with(SourceEntry::OF_BACKFILL)).map(|it| it.1.start);
    let (Some(first), Some(last), mut furthest) = (starts().min(), starts().max(), readers[0]) else { return };
    for &(source, stream) in readers {
        if stream.start > furthest.1.end && first <= furthest.1.end && stream.start <= last {
            let cause = format!("{} ended there, and {} began after them", name(furthest.0), name(source));
            let gap = Gap { start: furthest.1.end, end: Some(stream.start), cause, ..found_between((source, stream)) };
            report.note_gap(format!("{}:{}", stream.identity, stream.start), gap, contents);
        }
        if stream.end > furthest.1.end {
            furthest = (source, stream);
        }
    }
}

fn note_overlaps(readers: &[Reader], contents: &ManifestContents, report: &mut Report) {
    for (place, &(one, ours)) in readers.iter().enumerate() {
        // A log that is truncated and then begins with the same bytes has several generations with one identity.
        for &(other, theirs) in readers[place + 1..].iter().filter(|(other, _)| name(other) != name(one)) {
            let mut names = [name(one), name(other)];
            names.sort();
            for both in ours.read.ranges().flat_map(|offsets| theirs.read.within(offsets)) {
                let cause = format!("both {} and {} read them", names[0], names[1]);
                let gap = found_between((other, theirs));
                let gap = Gap { kind: GapKind::Repeat, start: both.start, end: Some(both.end), cause, ..gap };
                // Two sources may share streams on purpose, so one acknowledgement covers all that they share.
                report.note_gap(names.join(" and "), gap, contents);
            }
        }
    }
}

fn name(source: &SourceEntry) -> String {
    format!("{} of ledger {}", source.source, source.ledger)
}

fn found_in(SourceEntry { ledger, source, revision, .. }: &SourceEntry) -> Gap {
    Gap { ledger: ledger.clone(), source: source.clone(), at: *revision as i64, ..Gap::default() }
}

fn found_between((source, stream): Reader) -> Gap {
    Gap { stream: stream.name.clone(), unit: stream.unit, ..found_in(source) }
}
