//! Tests the guest on the test host. The end-to-end tests of the standard guests run `dedupe` under a fault.

use std::collections::VecDeque;

use weir_sdk::testing::{CountingAllocator, Fate, TestEvent, TestGuest, TestHost};

use crate::Dedupe;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn start(settings: &[(&str, &str)]) -> TestGuest {
    TestHost::new().configure::<Dedupe>(settings).unwrap()
}

/// Returns a letter for each event, which says whether the event was kept, dropped or rejected.
fn letters(fates: Vec<Fate>) -> String {
    let letter = |fate| match fate {
        Fate::Kept(_) => 'k',
        Fate::Dropped => 'd',
        Fate::Rejected(_) => 'r',
    };
    fates.into_iter().map(letter).collect()
}

#[test]
fn repeated_lines_are_dropped_across_batches_and_counted() {
    let host = TestHost::new();
    let mut guest = host.configure::<Dedupe>(&[]).unwrap();
    assert_eq!(letters(guest.intercept(["\u{feff}a", "b", "a\r\n", ""])), "kkdk");
    assert_eq!(letters(guest.intercept(["b", "B", ""])), "dkd");
    assert_eq!(host.counter("repeats"), 3);
    assert!(!guest.is_stateless());
}

#[test]
fn the_window_is_exactly_the_latest_kept_events() {
    let mut random = fastrand::Rng::with_seed(1);
    for size in [1, 2, 7, 64] {
        let (mut guest, mut model) = (start(&[("window", &size.to_string())]), VecDeque::new());
        let lines: Vec<_> = (0..3000).map(|_| random.usize(..size * 2 + 1).to_string()).collect();
        let mut expect = |line| {
            if model.contains(&line) {
                return 'd';
            }
            model.push_front(line);
            model.truncate(size);
            'k'
        };
        assert_eq!(letters(guest.intercept(&lines)), lines.iter().map(&mut expect).collect::<String>(), "{size}");
    }
}

#[test]
fn all_the_named_fields_are_compared_and_nothing_else() {
    let lines = [
        r#"{"a":"xy","b":"z","try":1}"#,
        r#"{"a":"x","b":"yz"}"#,
        r#"{"a":"xy","b":"other"}"#,
        r#"{"try":2,"b":"z","a":"x\u0079"}"#,
    ];
    assert_eq!(letters(start(&[("field", "a, b")]).intercept(lines)), "kkkd");
    assert_eq!(letters(start(&[("column", "0, 2")]).intercept(["1,a,x", "1,a,y", "1,b,\"x\""])), "kkd");
    assert_eq!(letters(start(&[("regex", r"id=(\S+)")]).intercept([b"id=\xff a", b"id=\xfe a", b"id=\xff b"])), "kkd");
    let keyed = |key, body| TestEvent::new(body).with_header("key", key);
    let events = [keyed("1", "a"), keyed("2", "a"), keyed("1", "b")];
    assert_eq!(letters(start(&[("fromHeader", "key")]).intercept(events)), "kkd");
}

#[test]
fn events_without_an_id_are_never_repeats_of_each_other() {
    let lines = [r#"{"a":1}"#, r#"{"a":1,"b":""}"#, r#"{"a":1,"b":null}"#, "{"].repeat(2);
    assert_eq!(letters(start(&[("field", "a, b")]).intercept(&lines)), "rrrrrrrr");
    assert_eq!(letters(start(&[("field", "a, b"), ("onError", "keep")]).intercept(&lines)), "kkkkkkkk");
}

#[test]
fn nothing_is_allocated_per_event() {
    assert!(start(&[("window", "100")]).allocations((0..3000).map(|number| (number / 2).to_string())) < 100);
}

#[test]
fn a_bad_setting_is_refused_under_its_key_with_a_fix() {
    let refusal = |key, value| TestHost::new().refusal::<Dedupe>(&[(key, value)]);
    assert_eq!(refusal("windows", "5"), "windows: no such setting\nhelp: did you mean window?");
    assert_eq!(refusal("window", "10m"), "window: \"10m\" is not a whole number");
    assert!(refusal("window", "0").starts_with("window: 0 is out of range\nhelp: write a number of events from 1"));
    assert!(refusal("window", "4000000000").contains("out of range"));
}
