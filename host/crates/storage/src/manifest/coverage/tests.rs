use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use crate::manifest::*;

fn stream(key: impl ToString) -> Stream {
    Stream { key: key.to_string(), name: key.to_string(), identity: Some(key.to_string()), unit: Unit::Byte }
}

fn checkpoint(coverage: &mut Coverage, ledger: &str, tell: impl FnOnce(&mut Reads)) {
    let mut reads = Reads::default();
    tell(&mut reads);
    if let Some(next) = coverage.after(&reads, ledger, "r1") {
        *coverage = next;
    }
}

fn offsets(coverage: &Coverage, kind: GapKind) -> BTreeSet<u64> {
    let none = Coverage::default();
    let gaps = coverage.gaps_since(&none).filter(|(gap, _)| gap.kind == kind);
    gaps.flat_map(|(gap, _)| gap.start..gap.end.unwrap()).collect()
}

proptest! {
    #![proptest_config(weir_core::seeded::config())]

    #[test]
    fn every_offset_that_is_passed_over_is_in_a_gap_and_those_read_again_are_the_repeats(
        moves in vec((proptest::option::weighted(0.4, 0..60_u64), 1..10_u64), 1..12),
    ) {
        let (mut coverage, log, mut position) = (Coverage::default(), stream("a"), 20);
        let (mut read, mut repeated, mut passed) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        checkpoint(&mut coverage, "one", |reads| reads.position(&log, position));
        for (jump, length) in moves {
            let start = jump.unwrap_or(position);
            position = start + length;
            checkpoint(&mut coverage, "one", |reads| reads.read(&log, start..position));
            repeated.extend((start..position).filter(|&offset| !read.insert(offset)));
            passed.extend((read.first().copied().unwrap().min(20)..start).filter(|offset| !read.contains(offset)));
        }
        prop_assert_eq!(offsets(&coverage, GapKind::Repeat), repeated);
        let gaps = offsets(&coverage, GapKind::Gap);
        prop_assert!(gaps.is_superset(&(&passed - &read)) && gaps.is_subset(&passed));
    }
}

#[test]
fn a_loss_that_is_told_twice_is_one_gap_and_truncated_offsets_may_be_read_again() {
    let (mut coverage, log) = (Coverage::default(), stream("a"));
    checkpoint(&mut coverage, "one", |reads| reads.read(&log, 0..10));
    for _ in 0..2 {
        checkpoint(&mut coverage, "one", |reads| {
            reads.lose(&log, 5..20, "gone");
            reads.position(&log, 20);
        });
    }
    checkpoint(&mut coverage, "one", |reads| {
        reads.read(&log, 20..30);
        reads.truncate(&log, 25);
        reads.read(&log, 25..40);
    });
    assert_eq!((coverage.to_entry("r1").gaps, offsets(&coverage, GapKind::Gap)), (1, BTreeSet::from_iter(10..20)));
}

#[test]
fn under_a_new_id_a_ledger_answers_only_for_what_it_reads_from_then_on() {
    let (mut coverage, log) = (Coverage::default(), stream("a"));
    checkpoint(&mut coverage, "one", |reads| [0..10, 15..20].into_iter().for_each(|it| reads.read(&log, it)));
    checkpoint(&mut coverage, "two", |reads| reads.read(&log, 20..30));
    let SourceEntry { ledger, gaps, streams, .. } = coverage.to_entry("r1");
    assert_eq!((ledger.as_str(), gaps, &streams[0].read), ("two", 0, &Spans::from(20..30)));
}

#[test]
fn no_number_of_files_or_of_gaps_makes_a_ledger_or_an_entry_grow_without_bound() {
    let mut coverage = Coverage::default();
    for round in 0..10 {
        checkpoint(&mut coverage, "one", |reads| {
            (0..2000).for_each(|file| reads.lose(&stream(round * 2000 + file), 0..10, "gone"));
            (0..100)
                .for_each(|step| reads.read(&stream("long"), round * 1000 + step * 10..round * 1000 + step * 10 + 1));
            reads.end_all_others();
        });
        assert_eq!(coverage.to_entry("r1").streams.len(), 1024);
    }
    checkpoint(&mut coverage, "one", |reads| {
        reads.position(&stream("long"), 0);
        reads.end_all_others();
    });
    assert_eq!(coverage.to_entry("r1").gaps, 20_999);
    assert!(serde_json::to_vec(&coverage).unwrap().len() < 24_000);
}
