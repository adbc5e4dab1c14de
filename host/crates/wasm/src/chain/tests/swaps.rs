//! Where a swap falls in the stream, in whatever order the threads arrive.

use super::*;

fn force(chain: &Chain, interceptor: &str, guest: &TestGuest) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, guest.component()).unwrap();
    assert!(chain.swap(interceptor, file.path().to_str().unwrap(), None).unwrap().live);
}

#[test]
fn a_batch_that_a_later_one_overtook_before_a_swap_still_gets_the_old_guest() {
    let counted = "(call $count <<events>> (i64.const 1))";
    let old = TestGuest { each: stamping("(i32.const 97)").each + counted, ..stamping("") };
    let chain = chain(&old, "wasm.workers = 2");
    let run = chain.start();
    let pass = |sequence_number| events(&run.pass(SequenceNumber(sequence_number), batch(&["?"])).unwrap()).concat();
    std::thread::scope(|scope| {
        let overtaking = scope.spawn(|| pass(1));
        while counter(&chain, "events") == 0 {
            std::thread::yield_now();
        }
        force(&chain, "r1.i1", &stamping("(i32.const 98)"));
        assert_eq!([pass(2), pass(0), overtaking.join().unwrap(), pass(3)], ["b", "a", "a", "b"]);
    });
}

#[test]
fn a_swap_leaves_the_state_of_the_other_interceptors_alone() {
    let counting = TestGuest { is_stateful: true, ..stamping("(i32.add (global.get $seen) (i32.const 48))") };
    let chain = chain_of(&[(&TestGuest::packed(""), ""), (&counting, "")]);
    let run = chain.start();
    let pass =
        |sequence_number| events(&run.pass(SequenceNumber(sequence_number), batch(&["?", "?"])).unwrap()).concat();
    assert_eq!(pass(0), "01");
    force(&chain, "r1.i1", &TestGuest::plain(""));
    assert_eq!(pass(1), "23");
}

#[test]
fn cancelling_frees_a_thread_that_waits_for_a_guest_that_was_swapped_out() {
    let chain = chain(&TestGuest::packed("(call $count <<events>> (i64.const 1))"), "");
    let run = chain.start();
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| run.pass(SequenceNumber(1), batch(&["a"])));
        while counter(&chain, "events") == 0 {
            std::thread::yield_now();
        }
        force(&chain, "r1.i1", &TestGuest::plain(""));
        run.pass(SequenceNumber(2), batch(&["a"])).unwrap();
        run.cancel();
        assert!(thread.join().unwrap().is_err());
    });
}
