//! The order of guests, of batches and of an instance's life.

use std::sync::atomic::{AtomicU64, Ordering};

use weir_core::sequencer::Cancelled;

use super::*;

/// Passes the batches on four threads, and returns the results in the order of their sequence numbers.
fn pass_on_threads(chain: &Chain, batches: &[Batch]) -> Vec<Passed> {
    let (run, next) = (chain.start(), AtomicU64::new(0));
    let thread = || {
        let sequence_numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let pass = |sequence_number| {
            Some((
                sequence_number,
                run.pass(SequenceNumber(sequence_number), batches.get(sequence_number as usize)?.clone()).unwrap(),
            ))
        };
        sequence_numbers.map_while(pass).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(thread)).into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    results.sort_by_key(|(sequence_number, _)| *sequence_number);
    results.into_iter().map(|(_, passed)| passed).collect()
}

#[test]
fn each_guest_gets_what_the_one_before_made() {
    let next_letter = stamping("(i32.add (i32.load8_u (local.get $body)) (i32.const 1))");
    let drop_b = TestGuest::plain(on('b', "(i32.store (local.get $outcome) (i32.const 3))"));
    let trap_on_d = TestGuest::packed(on('d', "unreachable"));
    let chain = chain_of(&[(&next_letter, ""), (&drop_b, ""), (&trap_on_d, ""), (&next_letter, "")]);
    let passed = pass(&chain, batch(&["a", "b", "c", "d"]));
    assert_eq!((events(&passed), passed.dropped), (vec!["d".to_owned(), "f".to_owned()], 1));
    let letter = &passed.dead_letters[0];
    assert_eq!((&*letter.refused_by, &*letter.event.body, letter.offset), ("r1.i3", &b"d"[..], 2));
}

#[test]
fn a_guest_with_state_sees_batches_in_order_behind_a_parallel_one() {
    let counting = TestGuest { is_stateful: true, ..stamping("(global.get $seen)") };
    let chain = chain_of(&[(&TestGuest::packed(""), "wasm.workers = 3"), (&counting, "")]);
    assert_eq!(chain.parallelism(), 3);
    let batches: Vec<_> = (0..120).map(|sequence_number| batch(&vec!["?"; sequence_number % 3])).collect();
    // The second run starts again from 0, as it must after a rewind.
    for _ in 0..2 {
        let stamps: String = pass_on_threads(&chain, &batches).iter().flat_map(events).collect();
        assert_eq!(stamps.as_bytes(), Vec::from_iter(0..120));
    }
}

#[test]
fn bad_runs_in_batches_that_pass_side_by_side_do_not_add_up() {
    let chain = chain(&TestGuest::packed(on('!', "unreachable")), "wasm.maxFailures = 10\nwasm.workers = 4");
    let batches: Vec<_> =
        (0..16).map(|sequence_number| batch_at(sequence_number * 12, &numbered(12, |number| number < 10))).collect();
    assert!(pass_on_threads(&chain, &batches).iter().all(|passed| events(passed) == ["n10", "n11"]));
}

#[test]
fn cancelling_frees_a_thread_that_waits_for_its_turn() {
    let chain = chain(&TestGuest { is_stateful: true, ..TestGuest::default() }, "");
    let run = chain.start();
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| run.pass(SequenceNumber(1), batch(&["a"])));
        run.cancel();
        assert!(thread.join().unwrap().unwrap_err().is::<Cancelled>());
    });
}

#[test]
fn instances_are_closed_when_a_run_ends_even_if_closing_traps() {
    let close = "(call $count <<closed>> (i64.const 1))".to_owned();
    let chain = chain_of(&[
        (&TestGuest { close, ..TestGuest::default() }, ""),
        (&TestGuest { close: "unreachable".into(), ..TestGuest::default() }, ""),
    ]);
    let (run, before) = (chain.start(), counter(&chain, "closed"));
    run.pass(SequenceNumber(0), batch(&["a"])).unwrap();
    assert_eq!(counter(&chain, "closed"), before);
    assert_has(&logged(|| drop(run)), "r1.i2: while closing, the guest trapped");
    assert_eq!(counter(&chain, "closed"), before + 1);
}

#[test]
fn a_source_without_interceptors_passes_everything() {
    let chain = configure("").0.unwrap();
    assert_eq!((chain.parallelism(), events(&pass(&chain, batch(&["a"])))), (1, vec!["a".to_owned()]));
    assert!(pass(&chain, Batch::default()).batches.is_empty());
}
