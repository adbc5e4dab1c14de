//! Guests that misbehave in a running agent. The unit tests of `weir_wasm` check each limit of the sandbox more
//! closely.

use super::guests::{LOOP, TRAP, on, version, version_that};
use super::*;
use crate::support::assert_mentions;

/// Drains ten lines, expects the guest to fail only on the line with `!`, and returns the dead letter's reason.
#[track_caller]
fn reason_for_one_dead_letter(job: &Job) -> String {
    append(job, 0..10);
    job.drain();
    assert_eq!(job.table.events(), [lines(0..7), lines(8..10)].concat());
    let [letter] = job.dead_letters().try_into().unwrap();
    assert_eq!([&letter["body"], &letter["refusedBy"]], ["!n0007", "r1.i1"]);
    letter["reason"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_all_arrive(job: &Job) -> Exit {
    append(job, 0..10);
    let exit = job.run(&["run", "--drain", "--json"]).expect_code(0);
    assert_versions(job, &[("v1", 0..10)]);
    exit
}

fn job_that(action: &str, keys: &[(&str, &str)]) -> Job {
    let mut job = job_with(&version_that("v1", action));
    for (key, value) in keys {
        job.config.guest(key, value);
    }
    job
}

#[test]
fn a_trap_a_loop_or_a_stack_overflow_costs_one_event() {
    let faults =
        [(TRAP, "no such field\n  at intercept"), (LOOP, "wasm.timeout is 500ms"), ("(call $recurse)", "at recurse")];
    for (action, reason) in faults {
        assert_mentions(
            &reason_for_one_dead_letter(&job_that(&on('!', action), &[("wasm.timeout", "500ms")])),
            &[reason],
        );
    }
}

#[test]
fn memory_and_output_pass_within_their_limits_and_cost_one_event_beyond_them() {
    let hungry = on('!', "(drop (memory.grow (i32.const 100)))");
    assert_all_arrive(&job_that(&hungry, &[("wasm.memory", "8MiB")]));
    assert_mentions(&reason_for_one_dead_letter(&job_that(&hungry, &[("wasm.memory", "4MiB")])), &["wasm.memory"]);

    let copies = |count: u32| {
        let action = format!(
            "(local.set $event (call $allocate (i32.const 1048576)))
            (call $choose (local.get $outcome) (i32.const 2) (global.get $heap) (i32.const {count}))
            (local.set $length (i32.const {count}))
            (loop $more
              (drop (call $pair (i32.const 0) (i32.const 0) (local.get $event) (i32.const 1048576)))
              (br_if $more (local.tee $length (i32.sub (local.get $length) (i32.const 1)))))"
        );
        job_that(&on('!', &action), &[("wasm.maxOutput", "4MiB")])
    };
    let few = copies(3);
    append(&few, 0..10);
    assert_eq!(few.drain()["written"], 12);
    assert_mentions(&reason_for_one_dead_letter(&copies(8000)), &["wasm.maxOutput"]);
}

#[test]
fn lengths_that_do_not_fit_cost_one_event() {
    let beyond_memory = "(call $choose (local.get $outcome) (i32.const 4) (i32.const 1024) (i32.const 900000))";
    let too_few = "(i32.store (i32.const 4) (i32.sub (local.get $count) (i32.const 1)))";
    for action in [beyond_memory, too_few] {
        assert_mentions(&reason_for_one_dead_letter(&job_that(&on('!', action), &[])), &["answer is invalid"]);
    }
}

#[test]
fn a_guest_can_neither_sleep_nor_flood_the_log_nor_get_a_file_or_a_socket() {
    let imports = r#"(import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))
        (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $for (param i64) (result i32)))
        (import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $folders (param i32)))
        (import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $socket (param i32 i32)))"#;
    let action = "(call $block (call $for (i64.const -1)))
        (call $folders (i32.const 64)) (call $count <<folders>> (i64.load32_u (i32.const 68)))
        (call $socket (i32.const 0) (i32.const 64)) (call $count <<no-socket>> (i64.load8_u (i32.const 64)))
        (local.set $length (i32.const 1000))
        (loop $more
          (call $log (i32.const 2) <<chatter>>)
          (br_if $more (local.tee $length (i32.sub (local.get $length) (i32.const 1)))))";
    let mut job = job_with(&TestGuest { items: imports.into(), ..version_that("v1", action) });
    job.config.guest("wasm.timeout", "1h");
    let exit = assert_all_arrive(&job);
    assert_eq!(exit.json()["counters"], serde_json::json!({ "r1.i1.no-socket": 10 }));
    assert!((1..400).contains(&exit.log.matches("chatter").count()), "{}", exit.log);
}

#[test]
fn a_guest_that_leaks_is_replaced_and_loses_only_the_event_that_breaks_a_fresh_one() {
    for (fault, dead_letters) in [("", 0), (TRAP, 1), (LOOP, 1)] {
        let leak = format!("(drop (memory.grow (i32.const 1))) {}", on('!', fault));
        let mut job = job_with(&TestGuest { is_stateful: true, ..version_that("v1", &leak) });
        job.config.guest("wasm.memory", "16MiB").guest("wasm.timeout", "500ms");
        let mut lines: Vec<_> =
            (0..2000).map(|number| format!("{}n{number}", ["", "!"][usize::from(number == 7)])).collect();
        job.log("a.log").append(lines.join("\n") + "\n");

        assert!(job.drain()["counters"]["r1.i1.restarts"].as_u64().unwrap() >= 2000 / 256);
        lines.drain(7..7 + dead_letters);
        assert_eq!((job.table.events(), job.dead_letters().len()), (lines, dead_letters));
    }
}

#[test]
fn a_first_guest_that_traps_on_everything_pauses_the_flow_until_a_good_one_is_swapped_in() {
    let job = job_that(TRAP, &[("wasm.maxFailures", "20")]);
    append(&job, 0..100);
    let mut agent = job.spawn();
    agent.wait_for_log("fails on nearly every event");
    assert_mentions(&ask(&job, &["status"]).stdout, &["FAILING", "r1.i1: paused at offset", "no such field"]);

    let trial = &swap(&job, &version("v2"), &["--json"]).expect_code(0).json()["trial"];
    assert_eq!(trial["recovered"], trial["events"]);
    agent.wait_for_log("working again");
    agent.stop();
    assert_versions(&job, &[("v2", 0..100)]);
}

#[test]
fn a_first_guest_that_loops_on_everything_pauses_the_flow_after_a_few_events() {
    let job = job_that(LOOP, &[("wasm.timeout", "100ms")]);
    append(&job, 0..1000);
    let mut agent = job.spawn();
    agent.wait_for_log("paused at offset 24 ");
    assert_mentions(&agent.stop().log, &["tried again with fewer events"]);
}

#[test]
fn neither_a_swap_nor_a_stop_waits_for_a_looping_guest_to_finish_its_batch() {
    let job = job_that(LOOP, &[("wasm.timeout", "300ms"), ("wasm.maxFailures", "1000000")]);
    append(&job, 0..5000);
    let mut agent = job.spawn();
    agent.wait_for_log("tried again with fewer events");
    agent.stop();

    let mut agent = job.spawn();
    agent.wait_for_log("tried again with fewer events");
    swap(&job, &version("v2"), &["--force"]).expect_code(0);
    job.wait_for_events(&mut agent, 5000);
    agent.stop();
    assert_versions(&job, &[("v2", 0..5000)]);
}

#[test]
fn events_that_fail_again_in_a_replay_or_a_try_pause_nothing() {
    let job = job_that(&on('!', TRAP), &[("wasm.maxFailures", "5")]);
    let mut agent = job.start();
    feed(&job, &mut agent, 0..200);
    assert_eq!(ask(&job, &["dead-letters", "replay", "--at", "i1", "--json"]).expect_code(0).json()["replayed"], 20);
    assert_mentions(&agent.stop().log, &["180 written to 1 file", "40 rejected"]);
    assert_eq!(job.try_lines("!\n".repeat(20)).len(), 20);
}

/// A guest that is slow to compile. The compiler's work grows with the product of the variables and the branches.
fn hard_to_compile() -> TestGuest {
    let (variables, branches) = (30_000, 30_000);
    let reads: String = (1..variables).map(|variable| format!(" local.get {variable} i32.add")).collect();
    let (locals, blocks) = (" i32".repeat(variables), " block local.get 0 br_if 0 end".repeat(branches));
    let items = format!("(func (param i32) (result i32) (local{locals}){blocks} local.get 0{reads})");
    TestGuest { items, ..version("v2") }
}

#[test]
fn compiling_a_module_ends_at_its_limit_on_time_or_memory_and_the_live_guest_goes_on() {
    let module = hard_to_compile().component();
    let limits = [("1s", "1TiB", "over 1s of processor time"), ("1h", "64MiB", "over 64.0 MiB of memory")];
    for (time, memory, cause) in limits {
        let mut job = job_that("", &[("wasm.compileTime", time), ("wasm.compileMemory", memory)]);
        let mut agent = job.start();
        fs::write(job.path("hard.wasm"), &module).unwrap();
        assert_mentions(&ask(&job, &["swap", "i1", "hard.wasm"]).expect_code(1).log, &[cause]);
        feed(&job, &mut agent, 0..10);
        agent.stop();
        assert_versions(&job, &[("v1", 0..10)]);

        job.config.guest("type", "hard.wasm");
        assert_mentions(&job.run(&["check"]).expect_code(1).output(), &["i1.type", cause, "wasm.compile"]);
    }
}
