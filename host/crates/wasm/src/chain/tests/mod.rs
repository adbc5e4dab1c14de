//! Tests that run real components, configured from keys, in the real sandbox.

mod answers;
mod built_in;
mod configuration;
mod confinement;
mod event_time;
mod failures;
mod flume;
mod order;
mod outcomes;
mod swaps;

use std::io::{Read, Seek};

use tracing::Dispatch;
use weir_core::config::Section;
use weir_core::event::Batch;
use weir_core::sequencer::SequenceNumber;

use super::{Chain, Loader, Passed};
use crate::sandbox::test_guest::{TestGuest, numbers, on, sandbox};

fn loader() -> Loader {
    Loader::new(sandbox(), Default::default())
}

/// Configures a chain from a source's keys. Returns the chain and the problems with the keys.
fn configure(text: &str) -> (Option<Chain>, String) {
    let mut keys = Section::of_text("a1.sources.r1", text);
    let chain = Chain::configure(&mut keys, &loader(), &[]);
    (chain, keys.finish().sorted().iter().map(|problem| format!("{problem}\n")).collect())
}

/// Configures interceptors `i1`, `i2` and so on, each from a module and its own keys, which start on line 3.
fn configure_modules(modules: &[(Vec<u8>, &str)]) -> (Option<Chain>, String) {
    let folder = tempfile::tempdir().unwrap();
    let names: Vec<_> = (1..=modules.len()).map(|number| format!("i{number}")).collect();
    let mut text = format!("interceptors = {}\n", names.join(" "));
    for (name, (module, keys)) in names.iter().zip(modules) {
        let path = folder.path().join(format!("{name}.wasm"));
        std::fs::write(&path, module).unwrap();
        text += &format!("interceptors.{name}.type = {}\n", path.display());
        text.extend(keys.lines().map(|line| format!("interceptors.{name}.{line}\n")));
    }
    configure(&text)
}

fn chain_of(guests: &[(&TestGuest, &str)]) -> Chain {
    let modules: Vec<_> = guests.iter().map(|&(guest, keys)| (guest.component(), keys)).collect();
    let (chain, problems) = configure_modules(&modules);
    assert_eq!(problems, "");
    chain.unwrap()
}

fn chain(guest: &TestGuest, keys: &str) -> Chain {
    chain_of(&[(guest, keys)])
}

/// A guest that overwrites the first byte of each body.
fn stamping(byte: &str) -> TestGuest {
    let finish = "(call $choose (i32.const 12) (i32.const 1) (local.get $bytes) (local.get $size))
        (call $put (i32.const 24) (local.get $ends) (local.get $count))";
    TestGuest { finish: finish.into(), ..TestGuest::packed(format!("(i32.store8 (local.get $body) {byte})")) }
}

/// The problems with a guest that must not be accepted.
fn refusal(module: Vec<u8>, keys: &str) -> String {
    let (chain, problems) = configure_modules(&[(module, keys)]);
    assert!(chain.is_none());
    problems
}

/// Events whose offsets count up from `first`.
fn batch_at<T: AsRef<[u8]>>(first: u64, bodies: &[T]) -> Batch {
    let offsets = Vec::from_iter(first..first + bodies.len() as u64);
    Batch::from_stream("app.log".into(), bodies.iter().collect(), &offsets)
}

fn batch<T: AsRef<[u8]>>(bodies: &[T]) -> Batch {
    batch_at(0, bodies)
}

/// `n0`, `n1` and so on, with `!` in front of the bad ones.
fn numbered(count: usize, is_bad: impl Fn(usize) -> bool) -> Vec<String> {
    (0..count).map(|number| format!("{}n{number}", if is_bad(number) { "!" } else { "" })).collect()
}

fn pass(chain: &Chain, batch: Batch) -> Passed {
    chain.start().pass(SequenceNumber(0), batch).unwrap()
}

/// Each event as its body, followed by ` name=value` for each header.
fn events(passed: &Passed) -> Vec<String> {
    assert!(passed.batches.iter().all(|batch| !batch.is_empty()));
    let events = passed.batches.iter().flat_map(|batch| (0..batch.len()).map(|index| batch.event(index)));
    let show = |event: weir_core::event::Event| {
        let headers = event.headers.iter().map(|(name, value)| format!(" {name}={value}"));
        String::from_utf8_lossy(&event.body).into_owned() + &headers.collect::<String>()
    };
    events.map(show).collect()
}

/// Checks that of three events only `!bad` fails, and returns the reason.
fn reason_for_bad_event(chain: &Chain) -> String {
    let passed = pass(chain, batch(&["before", "!bad", "after"]));
    assert_eq!(events(&passed), ["before", "after"]);
    let [letter] = &passed.dead_letters[..] else { panic!("{:?}", passed.dead_letters) };
    assert_eq!((&*letter.event.body, letter.offset, &*letter.refused_by), (&b"!bad"[..], 1, "r1.i1"));
    letter.reason.clone()
}

fn counter(chain: &Chain, name: &str) -> u64 {
    let name = format!("r1.i1.{name}");
    chain.counters().into_iter().find(|(other, _)| *other == name).map_or(0, |(_, count)| count)
}

/// What this thread logs during `work`.
fn logged(work: impl FnOnce()) -> String {
    let mut file = tempfile::tempfile().unwrap();
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(file.try_clone().unwrap()).finish();
    // With only one subscriber alive, tracing lets a thread that has none switch a message off for all.
    let _second = Dispatch::new(tracing::subscriber::NoSubscriber::new());
    tracing::subscriber::with_default(subscriber, work);
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
    text
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
