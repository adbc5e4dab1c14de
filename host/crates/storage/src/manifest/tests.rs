use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, thread};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tempfile::TempDir;
use weir_core::event::{Batch, Epoch, Guest, Lineage, Origin};

use super::*;
use crate::store::{Local, Store, Stores};

const SAMPLE: &[u8] = include_bytes!("../../../../../tests/samples/accounts-v2");

fn decode(bytes: &[u8]) -> Result<Vec<Entry>> {
    encoding::decode(bytes, &Location::new("", "/page"))
}

fn union(entries: impl IntoIterator<Item = Entry>) -> ManifestContents {
    let mut contents = ManifestContents::default();
    entries.into_iter().for_each(|entry| _ = contents.insert(entry));
    contents
}

fn new_manifest() -> (Manifest, TempDir) {
    let root = TempDir::new().unwrap();
    (Manifest::of(&Stores { local: Arc::new(Local), hdfs: Arc::new(Local) }, &Location::local(root.path())), root)
}

fn file(path: impl ToString) -> Entry {
    Entry::File(FileEntry { path: path.to_string(), events: 1, ..FileEntry::default() })
}

fn manifest_files(manifest: &Manifest) -> Vec<String> {
    Local.list(manifest.folder()).unwrap()
}

fn range(stream: &str, first: u64, last: u64, events: u64) -> Range {
    Range { stream: stream.to_owned(), first, last, events }
}

#[test]
fn format_1_opens_whole() {
    let entries = decode(include_bytes!("../../../../../tests/samples/accounts-v1")).unwrap();
    assert_eq!(entries, decode(SAMPLE).unwrap()[..5]);
    let contents = union(entries);
    let original = contents.file("dt=九江/log.1").unwrap();
    assert_eq!((original.events, original.length, original.checksum, original.late), (7, 140, 3_808_858_755, 2));
    assert_eq!(original.lineage_runs[0].ranges, [range("logs-0", 10, 14, 3), range("logs-1", 0, 1, 2)]);
    let live: Vec<_> = contents.live_files().filter(|file| file.partition() == "dt=九江").collect();
    assert_eq!((live.len(), &live[0].lineage_runs), (1, &original.lineage_runs));
    assert_eq!(live[0].guests().map(|guest| &guest.digest[..2]).collect::<String>(), "aabb");
    let totals = contents.totals().next().unwrap();
    assert_eq!((totals.counts.entered(), totals.counts.left(), totals.here.events_in_manifest()), (130, 130, 7..=12));
    assert_eq!(contents.events_added_by()[totals.ledger.as_str()], 7);
    assert_eq!(contents.dropped().map(|dropped| &dropped.range).collect::<Vec<_>>(), [&range("logs-0", 20, 99, 80)]);
}

#[test]
fn format_2_opens_whole() {
    let entries = decode(SAMPLE).unwrap();
    assert_eq!(decode(&encoding::encode(entries.clone())).unwrap(), entries);
    let contents = union(entries);
    assert_eq!(Vec::from_iter(contents.sources().next().unwrap().streams[0].read.ranges()), [10..100, 300..400]);
    let gaps = contents.gaps().map(|gap| (gap.kind, gap.start, contents.is_acknowledged(&gap.key())));
    assert_eq!(Vec::from_iter(gaps), [(GapKind::Gap, 100, true), (GapKind::Repeat, 350, false)]);
}

#[test]
fn format_3_opens_whole() {
    let sample = include_bytes!("../../../../../tests/samples/accounts-v3");
    assert_eq!(encoding::encode(decode(sample).unwrap()), sample);
    let contents = union(decode(sample).unwrap());
    let [(old, redone), (new, record)] = Vec::from_iter(contents.epochs()).try_into().unwrap();
    assert_eq!((old.redone(), redone.redone.is_some(), record.stretches().next().unwrap().end), (*new, true, 98));
    let [file] = Vec::from_iter(contents.live_files()).try_into().unwrap();
    let rows = &file.traced_rows()[0];
    assert_eq!(
        (rows.epoch, &rows.run.lineage.also_passed),
        (Some(*new), &contents.rewritten().first().unwrap().guests)
    );
    assert_eq!((contents.versions()[0].counts.read, contents.events_added_by().into_values().sum()), (3, 2_u64));
}

#[test]
fn a_newer_format_and_a_path_that_leaves_the_table_are_refused() {
    assert!(matches!(decode(b"weir-accounts 4 0\n"), Err(ManifestError::TooNew(_, 4))));
    for path in ["../other/a", "/etc/a", "dt=1/../../a", "dt=1/", ""] {
        assert!(matches!(decode(&encoding::encode([file(path)])), Err(ManifestError::Damaged(..))), "{path}");
    }
}

#[test]
fn thousands_of_publications_leave_few_manifest_files() {
    let ((manifest, _root), mut most) = (new_manifest(), 0);
    for round in 0..400 {
        manifest.add((0..10).map(|number| file(format!("dt={round}/{number}")))).unwrap();
        manifest.merge().unwrap();
        most = most.max(manifest_files(&manifest).len());
    }
    assert!(most <= 21, "{most} pages");
    assert_eq!(manifest.read().unwrap().live_files().count(), 4000);
}

#[test]
fn a_reader_misses_nothing_while_others_add_and_merge() {
    let ((manifest, _root), added) = (new_manifest(), AtomicU64::new(0));
    thread::scope(|scope| {
        let write = |writer: u64| {
            for number in 0..60 {
                manifest.add([file(format!("{writer}/{number}"))]).unwrap();
                added.fetch_add(1, Ordering::SeqCst);
                manifest.merge().unwrap();
            }
        };
        let writers = [0, 1, 2].map(|writer| scope.spawn(move || write(writer)));
        while !writers.iter().all(|writer| writer.is_finished()) {
            let before = added.load(Ordering::SeqCst);
            assert!(manifest.read().unwrap().files().count() as u64 >= before);
        }
    });
    assert_eq!(manifest.read().unwrap().files().count(), 180);
}

#[test]
fn a_refresh_reads_only_new_manifest_files_and_reports_only_new_entries() {
    let (manifest, _root) = new_manifest();
    let refresh = |contents: &mut ManifestContents| {
        let mut changed = BTreeSet::new();
        manifest.refresh(contents, |partition| _ = changed.insert(partition.to_owned())).unwrap();
        Vec::from_iter(changed)
    };
    (0..8).for_each(|number| manifest.add([file(format!("a/{number}"))]).unwrap());
    let mut contents = manifest.read().unwrap();
    manifest.merge().unwrap();
    assert_eq!((manifest_files(&manifest).len(), refresh(&mut contents)), (1, vec![]));

    fs::write(manifest.folder().join(&manifest_files(&manifest)[0]).path(), "not read again").unwrap();
    manifest
        .add([file("a/b/1"), Entry::Retired(Retired { path: "a/0".to_owned(), at: 1, is_replaced: false })])
        .unwrap();
    assert_eq!(refresh(&mut contents), ["a", "a/b"]);
    assert_eq!(contents.live_files().filter(|file| file.partition() == "a").count(), 7);
}

#[test]
fn merging_passes_over_a_damaged_manifest_file_and_clears_old_drafts() {
    let (manifest, _root) = new_manifest();
    (0..9).for_each(|number| manifest.add([file(number)]).unwrap());
    let kept = [".0-0".to_owned(), format!("draft-{}-0", now()), "notes.txt".to_owned()];
    for name in kept.iter().chain([&"draft-1-0".to_owned()]) {
        fs::write(manifest.folder().join(name).path(), "torn").unwrap();
    }
    assert!(manifest.merge().unwrap_err().to_string().contains("/.0-0 of the table's accounts is damaged"));
    assert!(manifest_files(&manifest).len() == 5 && kept.iter().all(|name| manifest_files(&manifest).contains(name)));
    assert!(matches!(manifest.read(), Err(ManifestError::Damaged(..))));
    Local.remove(&manifest.folder().join(".0-0")).unwrap();
    assert_eq!(manifest.read().unwrap().files().count(), 9);
}

#[test]
fn no_number_of_streams_makes_an_entry_grow_without_bound() {
    let mut unpublished = UnpublishedEntry::default();
    for number in 0..2000_u64 {
        let mut batch = Batch::default();
        let stream = batch.add_stream(format!("stream-{number}"));
        batch.push(b"", Origin { stream, offset: number });
        let guests = vec![Guest::new("r1.i1", "aa", &Default::default())];
        batch.set_lineage(Arc::new(Lineage { guests, ..Lineage::default() }));
        unpublished.add_events(&batch, &[0], number % 4 == 0);
    }
    let FileEntry { events, late, lineage_runs, .. } = unpublished.closed("a", 0, "");
    assert_eq!((events, late, lineage_runs.iter().map(|run| run.events).sum()), (2000, 500, 2000_u64));
    assert_eq!((lineage_runs.len(), lineage_runs.iter().map(|run| run.ranges.len()).max()), (1, Some(256)));
}

#[test]
fn a_file_of_an_earlier_format_says_which_guests_only_some_of_its_events_have_passed() {
    let run = |names: &[&str], events| {
        let lineage = Lineage { guests: names.iter().copied().map(Guest::named).collect(), ..Lineage::default() };
        LineageRun { lineage: lineage.into(), events, ranges: Vec::new() }
    };
    let written = FileEntry {
        events: 5,
        lineage_runs: vec![run(&["time"], 2), run(&["time", "mask"], 3)],
        ..FileEntry::default()
    };
    let guests = |rows: &TracedRows| (rows.events, rows.run.lineage.guests.len(), rows.run.lineage.unsure.len());
    assert_eq!(Vec::from_iter(written.traced_rows().iter().map(guests)), [(2, 1, 0), (3, 2, 0)]);
    let compacted = FileEntry { rewrite: Some(Rewrite::default()), ..written };
    assert_eq!(Vec::from_iter(compacted.traced_rows().iter().map(guests)), [(5, 1, 1)]);
}

#[test]
fn expiry_keeps_the_manifest_from_growing_and_keeps_its_sums() {
    const DAY: i64 = 86_400_000;
    let ((manifest, _root), mut sizes) = (new_manifest(), Vec::new());
    for day in 0..60 {
        let (path, ledger) = (format!("dt={day:02}/a"), Some("l".to_owned()));
        let file = Entry::File(FileEntry { path, ledger, events: 10, ..FileEntry::default() });
        manifest.add([file, tally(Epoch::new(day * DAY), "source", 1, 10)]).unwrap();
        let expired = manifest.read().unwrap().expire(|it| it < format!("dt={:02}", day - 5).as_str(), (day - 5) * DAY);
        expired.iter().for_each(|expired| manifest.add([Entry::Expired(expired.clone())]).unwrap());
        expired.iter().for_each(|expired| manifest.remove_expired(expired).unwrap());
        let stored =
            manifest_files(&manifest).into_iter().map(|name| fs::read(manifest.folder().join(&name).path()).unwrap());
        sizes.push(stored.map(|bytes| decode(&bytes).unwrap().len()).sum::<usize>());
    }
    assert_eq!(sizes[10..], [13; 50]);
    let contents = manifest.read().unwrap();
    assert_eq!((contents.events_added_by()["l"], contents.versions()[0].counts.read), (600, 600));
}

fn tally(epoch: Epoch, id: &str, revision: u64, read: u64) -> Entry {
    let reader = Some(Reader {
        version: Arc::default(),
        first: epoch.began(),
        last: epoch.began(),
        arrived: None,
        open_in: None,
    });
    Entry::Tally(Tally {
        epoch,
        id: id.to_owned(),
        revision,
        counts: VersionCounts { read, ..Default::default() },
        reader,
    })
}

fn entries() -> impl Strategy<Value = Vec<Entry>> {
    let entry = (0..11, select(&["a", "b/\n九"][..]), 0..3_u64, 0..3_i64).prop_map(|(kind, key, count, at)| {
        let (key, epoch) = (key.to_owned(), count.to_string().parse().unwrap());
        match kind {
            0 => Entry::File(FileEntry { path: key, added_at: at, events: count, ..FileEntry::default() }),
            1 => Entry::Retired(Retired { path: key, at, is_replaced: count > 1 }),
            2 => Entry::Totals(Totals { ledger: key, sequence: count, added_at: at, ..Totals::default() }),
            3 => Entry::Source(SourceEntry { ledger: key, revision: count, gaps: at as u64, ..Default::default() }),
            4 => Entry::Gap(Gap { id: key, revision: count, at, ..Gap::default() }),
            5 => Entry::Acknowledged(Acknowledged { key, at }),
            6 => tally(epoch, &key, count, at as u64),
            7 => Entry::Redone(Redone { epoch, by: key }),
            8 => Entry::Rewritten(Rewritten {
                until: at,
                guests: Vec::new(),
                partitions: vec![key],
                ..Rewritten::default()
            }),
            9 => {
                let stretch = Stretch { end: count, events: at as u64, ..Stretch::default() };
                Entry::Stretch(StretchEntry { epoch, number: key.len(), stretch })
            }
            _ => Entry::Dropped(Dropped {
                id: key,
                lineage: Arc::default(),
                range: range("s", 0, 9, count),
                is_whole: at > 0,
            }),
        }
    });
    vec(entry, 0..20)
}

proptest! {
    #![proptest_config(weir_core::seeded::config())]

    #[test]
    fn entries_read_back_and_give_the_same_contents_in_any_order(
        (entries, shuffled) in entries()
            .prop_flat_map(|it| (Just(it.clone()), Just([&it[..], &it].concat()).prop_shuffle())),
    ) {
        prop_assert_eq!(&decode(&encoding::encode(entries.clone())).unwrap(), &entries);
        prop_assert!(union(entries).into_entries().eq(union(shuffled).into_entries()));
    }

    #[test]
    fn a_manifest_file_that_is_cut_or_changed_anywhere_is_refused(place in any::<Index>(), bit in 0..5_u8) {
        prop_assert!(decode(&SAMPLE[..place.index(SAMPLE.len())]).is_err());
        let mut bytes = SAMPLE.to_vec();
        *place.get_mut(&mut bytes) ^= 1 << bit;
        prop_assert!(decode(&bytes).is_err());
    }

    #[test]
    fn any_text_under_a_true_checksum_is_refused_or_makes_usable_contents(
        place in any::<Index>(),
        length in 0..4_usize,
        piece in prop_oneof![
            select(&["", "\"", "[]", "{}", "null", "-1", "18446744073709551615", "/", "..", "é", "\\ud800"][..]).prop_map(Vec::from),
            Just(b"[".repeat(100_000)),
            vec(any::<u8>(), 0..20),
        ],
    ) {
        let mut lines = SAMPLE.splitn(2, |&byte| byte == b'\n').last().unwrap().to_vec();
        let start = place.index(lines.len());
        lines.splice(start..(start + length).min(lines.len()), piece);
        if let Ok(entries) = decode(&encoding::ENVELOPE.wrap(&lines)) {
            prop_assert_eq!(&decode(&encoding::encode(entries.clone())).unwrap(), &entries);
            let contents = union(entries);
            let events = contents.events_added_by().into_values().max().unwrap_or(0);
            prop_assert!(contents.files().all(|file| file.ledger.is_none() || file.events <= events));
            let rows = |file: &FileEntry| file.traced_rows().iter().map(|rows| rows.events).sum::<u64>();
            prop_assert!(contents.files().all(|file| rows(file) == file.events));
        }
    }
}
