//! Answers that break the contract, or ask for too much.

use super::*;

/// Returns the reason why `guest` fails on the single event `ab`.
fn reason(guest: TestGuest, keys: &str) -> String {
    let mut passed = pass(&chain(&guest, keys), batch(&["ab"]));
    assert!(passed.batches.is_empty() && passed.dropped == 0);
    passed.dead_letters.remove(0).reason
}

fn origins(list: &str) -> String {
    format!("(call $choose (i32.const 0) (i32.const 1) {list})")
}

fn bodies(bytes: &str, ends: &[u8]) -> String {
    format!("(call $choose (i32.const 12) (i32.const 1) {bytes}) (call $put (i32.const 24) {})", numbers(ends))
}

fn columns(count: usize, bytes: &str, ends: &[u8], codes: &[u8]) -> String {
    let column = format!("(drop (call $pair <<h>> {bytes})) (drop (call $pair {} {}))", numbers(ends), numbers(codes));
    format!("(call $put (i32.const 32) (global.get $heap) (i32.const {count})) {}", column.repeat(count))
}

fn rejections(indices: &[u8]) -> String {
    let records: Vec<_> = indices.iter().flat_map(|&index| [index, 0, 0]).collect();
    format!("(call $put (i32.const 40) {} (drop) (i32.const {}))", numbers(&records), indices.len())
}

#[test]
fn a_packed_answer_that_breaks_a_rule_is_a_failure_that_names_it() {
    for (answer, expected) in [
        (origins(&numbers(&[1])), "an origin names no input"),
        (origins(&numbers(&[1, 0])), "the origins decrease"),
        (origins(&numbers(&[0])) + &rejections(&[0]), "both rejected and passed on"),
        (origins("(i32.const 0) (i32.const -1)"), "out of bounds"),
        (rejections(&[1]), "a rejection names no input"),
        (rejections(&[0, 0]), "not in ascending order"),
        (bodies("<<xy>>", &[1, 2]), "2 bodies for 1 outputs"),
        (bodies("<<xy>>", &[3]), "do not fit their bytes"),
        (bodies("<<xy>>", &[1]), "do not fit their bytes"),
        (columns(1, "<<v>>", &[1], &[1, 1]), "the header h has 2 codes for 1 outputs"),
        (columns(1, "<<v>>", &[1], &[2]), "a code that names no value"),
        (columns(1, "<<é>>", &[1, 2], &[1]), "not UTF-8"),
        (columns(1, "<<vw>>", &[2, 1, 2], &[1]), "ends that do not fit"),
        (columns(2, "<<v>>", &[1], &[1]), "has two columns"),
        ("(i32.store (i32.const 0) (i32.const 7))".to_owned(), "discriminant"),
    ] {
        let reason = reason(TestGuest::packed(answer), "");
        assert_has(&reason, "the guest's answer is invalid: ");
        assert_has(&reason, expected);
    }
}

#[test]
fn a_plain_answer_that_breaks_a_rule_is_a_failure_that_names_it() {
    let outcome = |case, payload| format!("(call $choose (local.get $outcome) (i32.const {case}) {payload})");
    for (answer, expected) in [
        ("(i32.store (i32.const 4) (i32.const 0))".to_owned(), "0 outcomes for 1 events"),
        (outcome(1, "(call $both (call $pair <<h>> <<1>>) (call $pair <<h>> <<2>>))"), "the header h twice"),
        (outcome(4, "<<é>> (drop) (i32.const 1)"), "utf-8"),
    ] {
        assert_has(&reason(TestGuest::plain(answer), ""), expected);
    }
}

#[test]
fn repeating_an_origin_cannot_make_gigabytes() {
    let repeating = |times: u32| {
        let finish = origins(&format!("(call $allocate (i32.const {})) (i32.const {times})", times * 4));
        chain(&TestGuest { finish, ..TestGuest::default() }, "")
    };
    let mebibyte = || batch(&[vec![b'x'; 1 << 20]]);
    assert_eq!(pass(&repeating(8), mebibyte()).batches[0].len(), 8);
    assert_has(&pass(&repeating(8000), mebibyte()).dead_letters[0].reason, "wasm.maxOutput");
}

#[test]
fn returning_one_buffer_many_times_cannot_make_gigabytes() {
    let aliases = "(local.set $body (call $allocate (i32.const 1048576)))
        (call $choose (local.get $outcome) (i32.const 2) (global.get $heap) (i32.const 8000))
        (local.set $length (i32.const 8000))
        (loop $more
          (drop (call $pair (i32.const 0) (i32.const 0) (local.get $body) (i32.const 1048576)))
          (br_if $more (local.tee $length (i32.sub (local.get $length) (i32.const 1)))))";
    assert_has(&reason(TestGuest::plain(aliases), "wasm.maxOutput = 4MiB"), "wasm.maxOutput");
}

#[test]
fn the_limit_on_output_holds_for_a_batch_however_it_is_split() {
    let large = "(call $pair (i32.const 0) (i32.const 0) (i32.const 0) (i32.const 60000))";
    let each = on('!', &format!("(call $choose (local.get $outcome) (i32.const 2) {large} (i32.const 1))"));
    let chain = chain(&TestGuest::plain(each), "wasm.maxOutput = 200kB");
    let passed = pass(&chain, batch(&numbered(20, |number| number < 10)));
    assert_eq!((events(&passed).len(), passed.dead_letters.len()), (13, 7));
}

#[test]
fn events_with_many_different_header_names_come_out_in_smaller_batches() {
    let header = "(call $pair (local.get $body) (local.get $length) <<v>>)";
    let guest = TestGuest::plain(format!("(call $choose (local.get $outcome) (i32.const 1) {header} (i32.const 1))"));
    let bodies = numbered(600, |_| false);
    let passed = pass(&chain(&guest, ""), batch(&bodies));
    assert_eq!(events(&passed), bodies.iter().map(|body| format!("{body} {body}=v")).collect::<Vec<_>>());
    assert!(passed.batches.iter().all(|batch| batch.headers().len() <= 256));
}
