//! Guests that trap, loop or leak, and what becomes of their events.

use super::*;

fn trapping() -> TestGuest {
    TestGuest::packed(on('!', "unreachable"))
}

fn leaking(pages: u32) -> String {
    format!("(drop (memory.grow (i32.const {pages})))")
}

#[test]
fn an_event_that_traps_goes_alone_to_the_dead_letters_with_the_backtrace() {
    let panic = on('!', "(call $log (i32.const 3) <<panicked: no such field>>) unreachable");
    for guest in [TestGuest::packed(&panic), TestGuest::plain(&panic)] {
        let reason = reason_for_bad_event(&chain(&guest, ""));
        assert_has(&reason, "the guest trapped: wasm `unreachable` instruction executed");
        assert_has(&reason, "after saying: panicked: no such field\n  at intercept");
    }
}

#[test]
fn bad_events_are_found_in_a_few_tries_and_the_rest_keep_their_order_and_count_once() {
    let each = format!("(call $count <<events>> (i64.const 1)) {}", trapping().each);
    let chain = chain(&TestGuest::packed(each), "");
    let mut bodies = numbered(4096, |number| [0, 1777, 4095].contains(&number));
    let passed = pass(&chain, batch(&bodies));
    bodies.retain(|body| !body.starts_with('!'));
    assert_eq!(events(&passed), bodies);
    assert_eq!(passed.dead_letters.iter().map(|letter| letter.offset).collect::<Vec<_>>(), [0, 1777, 4095]);
    assert_eq!(counter(&chain, "events"), 4093);
    assert!((3..=18).contains(&counter(&chain, "traps")), "{:?}", chain.counters());
}

#[test]
fn batches_are_whole_again_soon_after_a_bad_event() {
    let chain = chain(&trapping(), "wasm.workers = 1\nwasm.timeout = 1h");
    let run = chain.start();
    run.pass(SequenceNumber(0), batch(&numbered(1000, |number| number == 999))).unwrap();
    run.pass(SequenceNumber(1), batch(&numbered(2000, |_| false))).unwrap();
    assert_eq!(run.pass(SequenceNumber(2), batch(&numbered(1000, |_| false))).unwrap().batches.len(), 1);
}

#[test]
fn an_event_is_not_blamed_for_an_instance_that_was_already_spoilt() {
    let chain = chain(&TestGuest::packed("(if (global.get $seen) (then unreachable))"), "");
    let bodies = numbered(20, |_| false);
    assert_eq!(events(&pass(&chain, batch(&bodies))), bodies);
}

#[test]
fn an_endless_loop_costs_one_event() {
    let chain = chain(&TestGuest::packed(on('!', "(loop $again (br $again))")), "wasm.timeout = 200ms");
    assert_has(&reason_for_bad_event(&chain), "the guest ran out of time (wasm.timeout is 200ms)\n  at intercept");
}

#[test]
fn a_stack_overflow_costs_one_event() {
    let reason = reason_for_bad_event(&chain(&TestGuest::packed(on('!', "(call $recurse)")), ""));
    assert_has(&reason, "call stack exhausted\n  at recurse");
    assert!(reason.lines().count() < 30);
}

#[test]
fn a_slow_or_hungry_guest_gets_smaller_batches_and_that_is_no_failure() {
    let beyond_ten = |action| format!("(if (i32.gt_u (local.get $count) (i32.const 10)) (then {action}))");
    for action in ["(loop $again (br $again))", &leaking(2000)] {
        let chain = chain(&TestGuest::packed(beyond_ten(action)), "wasm.timeout = 200ms\nwasm.onFailure = stop");
        let bodies = numbered(20, |_| false);
        assert_eq!(events(&pass(&chain, batch(&bodies))), bodies);
        assert_eq!(counter(&chain, "traps"), 0);
    }
}

#[test]
fn a_guest_that_leaks_is_replaced_and_loses_nothing() {
    let faults = [("", 0), ("unreachable", 1), ("(loop $again (br $again))", 1)];
    for (is_stateful, (fault, dead_letters)) in [false, true].into_iter().flat_map(|is| faults.map(|one| (is, one))) {
        let guest = TestGuest { is_stateful, ..TestGuest::packed(leaking(1) + &on('!', fault)) };
        let chain = chain(&guest, "wasm.memory = 16MiB\nwasm.timeout = 200ms");
        let mut bodies = numbered(2000, |number| number == 7 && dead_letters == 1);
        let passed = pass(&chain, batch(&bodies));
        bodies.retain(|body| !body.starts_with('!'));
        assert_eq!((events(&passed), passed.dead_letters.len()), (bodies, dead_letters));
        assert!(counter(&chain, "restarts") >= 2000 / 256);
    }
}

#[test]
fn a_stateless_guest_that_grows_is_closed_before_it_hits_the_limit() {
    let guest = TestGuest { close: "(call $count <<closed>> (i64.const 1))".into(), ..TestGuest::packed(leaking(1)) };
    let chain = chain(&guest, "wasm.memory = 4MiB");
    let run = chain.start();
    (0..200).for_each(|sequence_number| drop(run.pass(SequenceNumber(sequence_number), batch(&["a"])).unwrap()));
    assert!(counter(&chain, "closed") > 3);
    assert_eq!(counter(&chain, "traps"), 0);
}

#[test]
fn a_million_events_pass_through_a_small_guest_whose_memory_stays_level() {
    let chain = chain(&TestGuest { is_stateful: true, ..TestGuest::default() }, "wasm.memory = 16MiB");
    let (run, small, large) = (chain.start(), batch(&vec![[b'x'; 200]; 1000]), batch(&[vec![b'x'; 1 << 20]]));
    let inputs = (0..1010).map(|sequence_number| {
        (SequenceNumber(sequence_number), if sequence_number % 101 == 0 { &large } else { &small })
    });
    let arrived =
        inputs.map(|(sequence_number, input)| run.pass(sequence_number, input.clone()).unwrap().batches[0].len());
    assert_eq!((arrived.sum::<usize>(), chain.counters()), (1_000_010, vec![]));
}

#[test]
fn on_failure_may_pass_the_event_unchanged_or_stop_the_flow() {
    let bodies = numbered(30, |number| number > 2);
    let passing = chain(&trapping(), "wasm.onFailure = PASS\nwasm.maxFailures = 5");
    assert_has(&logged(|| assert_eq!(events(&pass(&passing, batch(&bodies))), bodies)), "passes unchanged");

    let error =
        chain(&trapping(), "wasm.onFailure = stop").start().pass(SequenceNumber(0), batch(&bodies)).unwrap_err();
    assert_has(&error.to_string(), "r1.i1: stopped at the event at offset 3 of app.log: the guest trapped");
}

#[test]
fn a_guest_that_fails_on_nearly_everything_pauses_the_flow() {
    let chain = chain(&trapping(), "");
    for bodies in [numbered(4000, |_| true), numbered(4000, |number| number % 50 != 0)] {
        let error = chain.start().pass(SequenceNumber(0), batch(&bodies)).unwrap_err().to_string();
        assert_has(&error, "because the guest fails on nearly every event: the guest trapped");
        assert_has(&error, "wasm.maxFailures");
    }
    assert!(counter(&chain, "traps") < 600);
}

#[test]
fn a_pause_holds_however_slowly_events_come_and_however_often_the_flow_retries() {
    let chain = chain(&trapping(), "wasm.maxFailures = 5");
    let dead_letters_from = |first: u64| {
        let run = chain.start();
        (0..100)
            .take_while(|&sequence_number| {
                run.pass(SequenceNumber(sequence_number), batch_at(first + sequence_number, &["!"])).is_ok()
            })
            .count()
    };
    assert_eq!([0, 5, 5, 3].map(dead_letters_from), [5, 0, 0, 2]);
}

#[test]
fn short_runs_of_bad_events_never_pause_the_flow_even_when_they_are_read_again() {
    let chain = chain(&trapping(), "wasm.maxFailures = 9");
    for _ in 0..3 {
        let passed = pass(&chain, batch(&numbered(99, |number| number % 10 != 9)));
        assert_eq!((events(&passed).len(), passed.dead_letters.len()), (9, 90));
    }
}
