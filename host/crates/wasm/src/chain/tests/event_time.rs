//! The built-in `event-time` guest, as the chain runs it.

#[path = "../../../../../../guest-interceptors/parsing/tests/json/documents.rs"]
mod documents;

use std::sync::LazyLock;

use weir_core::config::Zone;

use self::documents::{PATHS, POINTERS, damage, document, is_well_formed};
use super::*;
use crate::chain::EventTime;
use crate::sandbox::Sandbox;

/// One test compiles the guest, which takes seconds in a debug build, and the rest share it.
static SHARED: LazyLock<(Sandbox, Chain)> = LazyLock::new(|| {
    let sandbox = sandbox();
    let chain = built_in(&sandbox, "type = Event-Time");
    (sandbox, chain)
});

pub fn built_in(sandbox: &Sandbox, keys: &str) -> Chain {
    let keys: String = keys.lines().map(|line| format!("interceptors.i1.{line}\n")).collect();
    let mut section = Section::of_text("a1.sources.r1", &format!("interceptors = i1\n{keys}"));
    Chain::configure(&mut section, &Loader::new(sandbox.clone(), Default::default()), &[])
        .unwrap_or_else(|| panic!("{:?}", section.finish()))
}

#[test]
fn the_known_java_class_is_event_time_with_its_own_fallback() {
    let chain = built_in(&SHARED.0, "type = com.eights.EventTimeInterceptor$Builder");
    let line = r#"{"app_active":{"time":1595289600000}}"#;
    let expected = [format!("{line} eventDate=2020-07-21 timestamp=1595289600000"), "dirty eventDate=unknow".into()];
    assert_eq!(events(&pass(&chain, batch(&[line, "dirty"]))), expected);
    assert_eq!(chain.describe()[0].module, "event-time");
    assert_eq!(chain.event_time().unwrap().fallback, "unknow");
}

#[test]
fn what_the_chain_says_of_event_time_is_what_the_guest_does() {
    let said = SHARED.1.event_time().unwrap();
    assert_eq!(events(&pass(&SHARED.1, batch(&["dirty"]))), [format!("dirty {}={}", said.header, said.fallback)]);
    assert_eq!((said.zone, &*said.on_error), (SHARED.0.agent_info().zone, "fallback"));

    let chain = built_in(&SHARED.0, "type = event-time\nheader = day\ntimeZone = UTC\nonError = drop");
    let (interceptor, header, on_error) = ("r1.i1".into(), "day".into(), "drop".into());
    let expected = EventTime {
        interceptor,
        header,
        pattern: "yyyy-MM-dd".into(),
        format: "auto".into(),
        zone: Zone::UTC,
        on_error,
        fallback: "unknown".into(),
    };
    assert_eq!(chain.event_time(), Some(expected));
}

#[test]
fn events_of_16_mib_pass_under_the_default_limits() {
    let chain = built_in(&SHARED.0, "type = event-time");
    let run = chain.start();
    for (sequence_number, mebibytes) in (0..).zip([15, 16, 16]) {
        let mut line = br#"{"app_active":{"time":1595289600000},"padding":""#.to_vec();
        line.resize((mebibytes << 20) - 2, b'x');
        line.extend(br#""}"#);
        let passed = run.pass(SequenceNumber(sequence_number), batch(&[line])).unwrap();
        assert_eq!(passed.batches[0].header("eventDate").unwrap().get(0), Some(&b"2020-07-21"[..]));
    }
    assert_eq!(counter(&chain, "traps"), 0);
}

/// The JSON scanner's own tests run natively, where it uses other vector instructions than in the sandbox. `set-header`
/// reports the scanner's results unchanged. `event-time` also accepts loose JSON, but no JSON that is cut short.
#[test]
fn the_compiled_guest_agrees_with_serde_json() {
    let paths = PATHS.strip_prefix("a, ").unwrap();
    let chain =
        built_in(&SHARED.0, &format!("type = event-time\nfield = {paths}\nformat = epoch-ms\nonError = reject"));
    let strict = built_in(&SHARED.0, &format!("type = set-header\nfield = {paths}\nheader = found"));
    let (mut random, mut times, mut refusals, mut cuts) = (fastrand::Rng::with_seed(9), 0, 0, 0);
    for _ in 0..200 {
        let layouts = [(); 3].map(|()| random.u64(..));
        let mut generate = |_| {
            let mut text = document(layouts[random.usize(..3)], &mut random, 3).into_bytes();
            let sound = random.bool().then(|| serde_json::from_slice::<serde_json::Value>(&text).unwrap());
            if sound.is_none() {
                damage(&mut random, &mut text);
            }
            (text, sound)
        };
        let cases: Vec<_> = (0..140).map(&mut generate).collect();
        let indented = cases.iter().enumerate().map(|(at, (text, _))| [&b"x".repeat(at % 70), &text[..]].concat());
        let lines = Vec::from_iter(indented);
        let (passed, mut is_malformed) = (pass(&chain, batch(&lines)), vec![false; cases.len()]);
        for letter in pass(&strict, batch(&lines)).dead_letters {
            is_malformed[letter.offset as usize] = letter.reason.contains("JSON");
        }

        let mut answers = vec![Ok(String::new()); cases.len()];
        for batch in &passed.batches {
            for (index, origin) in batch.origins().iter().enumerate() {
                answers[origin.offset as usize] = Ok(batch.event(index).headers["timestamp"].clone());
            }
        }
        passed.dead_letters.iter().for_each(|letter| answers[letter.offset as usize] = Err(&letter.reason));
        for (((text, sound), answer), is_malformed) in cases.iter().zip(answers).zip(is_malformed) {
            let (is_refused, shown) = (answer.as_ref().is_err_and(|why| why.contains("JSON")), text.escape_ascii());
            assert_ne!(is_well_formed(text), Some(is_malformed), "{shown}");
            assert!(is_malformed || !is_refused, "{shown}: {answer:?}");
            let is_cut = serde_json::from_slice::<serde_json::Value>(text).is_err_and(|error| error.is_eof());
            assert!(is_refused || !is_cut, "{shown}: {answer:?}");
            refusals += u32::from(is_malformed);
            cuts += u32::from(is_cut);
            let Some(sound) = sound else { continue };
            let mut numbers = POINTERS[1..].iter().filter_map(|pointer| sound.pointer(pointer)?.as_u64());
            let time = numbers.find(|number| number.checked_ilog10() == Some(12));
            times += u32::from(time.is_some());
            assert_eq!(answer.ok(), time.map(|time| time.to_string()), "{shown}");
        }
    }
    assert!(
        times > 500 && refusals > 5000 && cuts > 1000,
        "{times} times, {refusals} refusals and {cuts} cuts test too little"
    );
}
