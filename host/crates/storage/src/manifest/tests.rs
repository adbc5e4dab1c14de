use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, thread};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tempfile::TempDir;
use weir_core::event::{Batch, Guest, Lineage, Origin};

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
    assert_eq!((live.len(), &live[0].lineage_runs), (1, &inherit([original])));
    assert_eq!(live[0].guests().map(|guest| &guest.digest[..2]).collect::<String>(), "aabb");
    let totals = contents.totals().next().unwrap();
    assert_eq!((totals.counts.entered(), totals.counts.left(), totals.here.events_in_manifest()), (130, 130, 7..=12));
    assert_eq!(contents.events_added_by()[totals.ledger.as_str()], 7);
    assert_eq!(contents.dropped().map(|dropped| &dropped.range).collect::<Vec<_>>(), [&range("logs-0", 20, 99, 80)]);
}

#[test]
fn format_2_opens_whole() {
    let entries = decode(SAMPLE).unwrap();
    assert_eq!(encoding::encode(entries.clone()), SAMPLE);
    let contents = union(entries);
    assert_eq!(Vec::from_iter(contents.sources().next().unwrap().streams[0].read.ranges()), [10..100, 300..400]);
    let gaps = contents.gaps().map(|gap| (gap.kind, gap.start, contents.is_acknowledged(&gap.key())));
    assert_eq!(Vec::from_iter(gaps), [(GapKind::Gap, 100, true), (GapKind::Repeat, 350, false)]);
}

#[test]
fn a_newer_format_and_a_path_that_leaves_the_table_are_refused() {
    assert!(matches!(decode(b"weir-accounts 3 0\n"), Err(ManifestError::TooNew(_, 3))));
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
    manifest.add([file("a/b/1"), Entry::Retired(Retired { path: "a/0".to_owned(), at: 1 })]).unwrap();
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
fn no_number_of_streams_or_of_swaps_back_and_forth_makes_an_entry_grow_without_bound() {
    let mut unpublished = UnpublishedEntry::default();
    for number in 0..2000_u64 {
        let mut batch = Batch::default();
        let stream = batch.add_stream(format!("stream-{number}"));
        batch.push(b"", Origin { stream, offset: number });
        let guests = vec![Guest::new("r1.i1", &(number % 2).to_string(), &Default::default())];
        batch.set_lineage(Arc::new(Lineage { guests, ..Lineage::default() }));
        unpublished.add_events(&batch, &[0], number % 4 == 0);
    }
    let FileEntry { events, late, lineage_runs, .. } = unpublished.closed("a", 0, "");
    assert_eq!((events, late, lineage_runs.iter().map(|run| run.events).sum()), (2000, 500, 2000_u64));
    assert_eq!((lineage_runs.len(), lineage_runs.iter().map(|run| run.ranges.len()).max()), (32, Some(256)));
}

#[test]
fn dropped_batches_in_a_row_make_one_range_and_countless_ranges_are_merged() {
    let (mut drops, lineage) = (Drops::default(), Arc::default());
    drops.note_dropped(&lineage, range("a", 0, 9, 10));
    let begun = drops.take_changed();
    drops.note_kept("b");
    drops.note_dropped(&lineage, range("a", 10, 19, 10));
    assert_eq!(drops.take_changed(), [Dropped { range: range("a", 0, 19, 20), ..begun[0].clone() }]);

    for first in (100..100_100).step_by(100) {
        drops.note_kept("a");
        drops.note_dropped(&lineage, range("a", first, first + 1, 2));
    }
    let changed = drops.take_changed();
    assert_eq!((changed.len(), changed.iter().map(|dropped| dropped.range.events).sum()), (63, 2000_u64));
    assert_eq!(changed.iter().position(|dropped| !dropped.is_whole), Some(62));
}

fn entries() -> impl Strategy<Value = Vec<Entry>> {
    let entry = (0..7, select(&["a", "b/\n九"][..]), 0..3_u64, 0..3_i64).prop_map(|(kind, key, count, at)| {
        let key = key.to_owned();
        match kind {
            0 => Entry::File(FileEntry { path: key, added_at: at, events: count, ..FileEntry::default() }),
            1 => Entry::Retired(Retired { path: key, at }),
            2 => Entry::Totals(Totals { ledger: key, sequence: count, added_at: at, ..Totals::default() }),
            3 => Entry::Source(SourceEntry { ledger: key, revision: count, gaps: at as u64, ..Default::default() }),
            4 => Entry::Gap(Gap { id: key, revision: count, at, ..Gap::default() }),
            5 => Entry::Acknowledged(Acknowledged { key, at }),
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
            prop_assert!(inherit(contents.files()).len() <= 4);
        }
    }
}
