//! What a guest cannot reach, and cannot use up.

use super::*;

const STDERR: &str = r#"(import "wasi:cli/stderr@0.2.0" "get-stderr" (func $stderr (result i32)))
(import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush" (func $write (param i32 i32 i32 i32)))"#;

fn with(items: &str, each: impl Into<String>) -> TestGuest {
    TestGuest { items: items.into(), ..TestGuest::packed(each) }
}

#[test]
fn a_guest_finds_no_files_sockets_arguments_or_environment() {
    let imports = r#"(import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $folders (param i32)))
        (import "wasi:cli/environment@0.2.0" "get-environment" (func $variables (param i32)))
        (import "wasi:cli/environment@0.2.0" "get-arguments" (func $arguments (param i32)))
        (import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $socket (param i32 i32)))"#;
    let count = |name| format!("(call ${name} (i32.const 64)) (call $count <<{name}>> (i64.load32_u (i32.const 68)))");
    let each = ["folders", "variables", "arguments"].map(count).concat()
        + "(call $socket (i32.const 0) (i32.const 64)) (call $count <<socket-refused>> (i64.load8_u (i32.const 64)))";
    let chain = chain(&with(imports, each), "");
    pass(&chain, batch(&["a"]));
    assert_eq!(chain.counters(), [("r1.i1.socket-refused".to_owned(), 1)]);
}

#[test]
fn an_import_that_the_sandbox_lacks_is_refused_by_name() {
    let guest = with(r#"(import "wasi:http/outgoing-handler@0.2.0" "handle" (func))"#, "");
    assert_has(&refusal(guest.component(), ""), "`wasi:http/outgoing-handler@0.2.0`");
    let guest = with(r#"(import "env" "system" (func (result i32)))"#, "");
    assert_has(&refusal(guest.core_module(), ""), "env::system");
}

#[test]
fn a_guest_that_sleeps_for_ever_wakes_at_once() {
    let imports = r#"(import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))
        (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $for (param i64) (result i32)))
        (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-instant" (func $until (param i64) (result i32)))"#;
    let guest = with(imports, "(call $block (call $for (i64.const -1))) (call $block (call $until (i64.const -1)))");
    assert_eq!(events(&pass(&chain(&guest, ""), batch(&["a"]))), ["a"]);
}

#[test]
fn hoarding_handles_is_a_trap() {
    let guest = with(STDERR, on('!', "(loop $more (drop (call $stderr)) (br $more))"));
    assert_has(&reason_for_bad_event(&chain(&guest, "")), "the guest trapped");
}

#[test]
fn the_memory_limit_is_on_the_sum_of_memories_and_tables() {
    let items = "(memory $second 0) (table $table 0 funcref)";
    let first = "(drop (memory.grow (i32.const 40)))";
    for second in ["(memory.grow $second (i32.const 40))", "(table.grow $table (ref.null func) (i32.const 330000))"] {
        let guest = with(items, on('!', &format!("{first} (drop {second})")));
        assert_eq!(events(&pass(&chain(&guest, "wasm.memory = 6MiB"), batch(&["!"]))), ["!"]);
        let reason = reason_for_bad_event(&chain(&guest, "wasm.memory = 4MiB"));
        assert_has(&reason, "the guest ran out of memory (wasm.memory is 4.0 MiB)");
    }
}

#[test]
fn the_limits_hold_while_a_guest_starts() {
    assert_has(&refusal(with("(memory 100)", "").component(), "wasm.memory = 1MiB"), "wasm.memory is 1.0 MiB");
    assert_has(&refusal(with(&"(memory 0)".repeat(8), "").component(), ""), "cannot be instantiated");
    let spin = "(loop $again (br $again))";
    let in_configure = TestGuest { configure: spin.into(), ..TestGuest::default() };
    for guest in [in_configure, with(&format!("(func $start {spin}) (start $start)"), "")] {
        assert_has(&refusal(guest.component(), "wasm.timeout = 5ms"), "while starting, the guest ran out of time");
    }
}

#[test]
fn a_guest_can_neither_flood_the_log_nor_forge_a_line_of_it() {
    let forged = "<<hello\nERROR \u{1b}[2Jforged>>";
    let each = format!("(call $log (i32.const 0) <<hidden>>) (call $log (i32.const 1) {forged})");
    let chain = chain(&TestGuest::packed(each), "");
    let log = logged(|| drop(pass(&chain, batch(&numbered(1000, |_| false)))));
    assert_has(&log, r"r1.i1: hello\nERROR \u{1b}[2Jforged");
    assert_has(&log, "the rest are left out");
    assert!(log.lines().count() <= 21 && !log.contains("hidden"), "{log}");
}

#[test]
fn standard_error_reaches_the_log_and_explains_a_trap() {
    let write = |text| format!("(call $write (call $stderr) <<{text}>> (i32.const 64))");
    let guest = with(STDERR, on('!', &(write("Traceback:\nKey") + &write("Error: time") + "unreachable")));
    let chain = chain(&guest, "");
    let log = logged(|| assert_has(&reason_for_bad_event(&chain), "after saying: Traceback: KeyError: time"));
    assert_has(&log, "r1.i1: KeyError: time\n");
}

#[test]
fn a_guest_has_only_so_many_counters_and_only_plain_names() {
    let chain = chain(&TestGuest::packed("(call $count (local.get $body) (local.get $length) (i64.const -1))"), "");
    pass(&chain, batch(&["a b", "", "a\n", &"a".repeat(65), "traps", "full", "full"]));
    assert_eq!(chain.counters(), [("r1.i1.full".to_owned(), u64::MAX)]);
    pass(&chain, batch(&numbered(1000, |_| false)));
    assert!((60..=64).contains(&chain.counters().len()));
}
