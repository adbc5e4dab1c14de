//! Everything that a correct guest can do with an event, in both worlds.

use super::*;

fn with_headers(mut batch: Batch) -> Batch {
    for event in 0..batch.len() {
        batch.header_mut("old").set(event, &event.to_string());
    }
    batch
}

#[test]
fn a_plain_guest_can_keep_edit_replace_discard_and_reject() {
    let outcome = |case: u8, payload: &str| format!("(call $choose (local.get $outcome) (i32.const {case}) {payload})");
    let two_events = "(call $both
        (call $pair (call $pair <<new>> <<x>>) (i32.const 1) <<first>>)
        (call $pair (i32.const 0) (i32.const 0) (local.get $body) (local.get $length)))";
    let each = [
        on('s', &outcome(1, "(call $both (call $pair <<new>> <<>>) (call $pair <<old>> <<é>>))")),
        on('r', &outcome(2, two_events)),
        on('n', &outcome(2, "(i32.const 0) (i32.const 0)")),
        on('d', &outcome(3, "(i32.const 0) (i32.const 0)")),
        on('x', &outcome(4, "<<not wanted>>")),
    ];
    let chain = chain(&TestGuest::plain(each.concat()), "");
    let passed = pass(&chain, with_headers(batch(&["keep", "set", "replace", "discard", "x", "nothing", ""])));
    assert_eq!(events(&passed), ["keep old=0", "set new= old=é", "first new=x", "replace", " old=6"]);
    assert_eq!(passed.dropped, 2);
    let [letter] = &passed.dead_letters[..] else { panic!() };
    assert_eq!((&*letter.reason, letter.offset, &*letter.event.headers["old"]), ("not wanted", 4, "4"));
    let offsets: Vec<_> = passed.batches[0].origins().iter().map(|origin| origin.offset).collect();
    assert_eq!(offsets, [0, 1, 2, 2, 6]);

    let passed = pass(&chain, with_headers(batch(&["keep", "set"])));
    assert_eq!(events(&passed), ["keep old=0", "set new= old=é"]);
    assert_eq!(chain.counters(), []);
}

#[test]
fn a_plain_guest_sees_each_events_own_headers_and_bytes() {
    let echo = TestGuest::plain("(call $choose (local.get $outcome) (i32.const 2) (local.get $event) (i32.const 1))");
    let mut input = batch(&[&b"\xff\x00"[..], b"", b"c"]);
    input.header_mut("a").set(0, "1");
    input.header_mut("b").set(2, "");
    let output = pass(&chain(&echo, ""), input.clone()).batches.remove(0);
    assert!((0..3).all(|index| output.event(index) == input.event(index)));
}

#[test]
fn a_packed_guest_can_split_rewrite_drop_and_reject() {
    let finish = format!(
        "(call $choose (i32.const 0) (i32.const 1) {origins})
         (call $choose (i32.const 12) (i32.const 1) <<xyyzzz>>) (call $put (i32.const 24) {ends})
         (call $put (i32.const 32) (call $pair <<new>> <<pq>>) (i32.const 1)) (drop (call $pair {values} {codes}))
         (call $choose (i32.const 64) (i32.const 2) <<why>>) (call $put (i32.const 40) (i32.const 64) (i32.const 1))",
        origins = numbers(&[0, 0, 3]),
        ends = numbers(&[1, 3, 6]),
        values = numbers(&[1, 2]),
        codes = numbers(&[2, 0, 1]),
    );
    let chain = chain(&TestGuest { finish, ..TestGuest::default() }, "");
    let passed = pass(&chain, with_headers(batch(&["a", "b", "c", "d"])));
    assert_eq!(events(&passed), ["x new=q old=0", "yy old=0", "zzz new=p old=3"]);
    assert_eq!((passed.dropped, &*passed.dead_letters[0].event.body), (1, &b"c"[..]));
}

#[test]
fn bodies_that_a_guest_leaves_alone_are_not_copied() {
    let chain = chain_of(&[(&TestGuest::packed(""), ""), (&TestGuest::plain(""), "")]);
    let input = batch(&["a", "b"]);
    let address = input.bodies().bytes().as_ptr();
    assert_eq!(pass(&chain, input).batches[0].bodies().bytes().as_ptr(), address);
}

#[test]
fn a_core_module_with_metadata_runs_as_a_component_does() {
    let guest = TestGuest::plain(on('d', "(i32.store (local.get $outcome) (i32.const 3))"));
    let chain = configure_modules(&[(guest.core_module(), "")]).0.unwrap();
    assert_eq!(events(&pass(&chain, batch(&["drop", "keep"]))), ["keep"]);
    assert!(pass(&chain, batch(&["drop"])).batches.is_empty());
}

#[test]
fn a_guest_can_ask_the_host_for_agent_info_and_granted_files() {
    let reject = |at: u8| format!("(call $choose (local.get $outcome) (i32.const 4) (call $get (i32.const {at})))");
    let reject_some = format!("(if (i32.load8_u (i32.const 64)) (then {}))", reject(68));
    let each = [
        on('z', &format!("(call $time-zone (i32.const 64)) {}", reject(64))),
        on('n', &format!("(call $agent-info (local.get $body) (local.get $length) (i32.const 64)) {reject_some}")),
        on('t', &format!("(call $read-data (local.get $body) (local.get $length) (i32.const 64)) {reject_some}")),
    ];
    let close = "(call $utc-offset <<GMT+2>> (i64.const 0) (i32.const 64))
        (call $count <<offset>> (i64.load32_u (i32.const 68)))
        (call $count <<late>> (i64.extend_i32_u (i64.gt_s (call $now) (i64.const 1600000000000))))
        (call $count <<random>> (i64.extend_i32_u (i64.ne (call $random) (call $random))))";
    let table = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&table, "contents").unwrap();
    let guest = TestGuest { close: close.into(), ..TestGuest::plain(each.concat()) };
    let chain = chain(&guest, &format!("wasm.data.table = {}", table.path().display()));
    assert_eq!(["offset", "late", "random"].map(|name| counter(&chain, name)), [7200, 1, 1]);

    let passed = pass(&chain, batch(&["zone", "name", "no such fact", "table", "table2"]));
    let answers: Vec<_> = passed.dead_letters.iter().map(|letter| &letter.reason).collect();
    assert_eq!(answers, ["Asia/Shanghai", "a1", "contents"]);
    assert_eq!(events(&passed), ["no such fact", "table2"]);
}
