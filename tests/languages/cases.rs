//! Runs the same cases against the guest in each language's template, under the default limits.

use std::fs;

use sha2::{Digest, Sha256};

use super::modules::{Language, job, transcribe};
use crate::support::assert_mentions;

in_each_language!(
    every_outcome_reaches_the_agent_however_the_batches_fall,
    settings_arrive_and_bad_ones_are_refused_by_key,
    bodies_need_not_be_utf8,
    an_event_of_a_mebibyte_passes_whole,
    one_instance_passes_more_bytes_than_it_has_memory,
);

#[track_caller]
fn output(language: Language, name: &str, sample: impl AsRef<[u8]>, flags: &[&str]) -> String {
    let job = job();
    fs::write(job.path(name), sample).unwrap();
    let (exit, transcript) = transcribe(&job, language.template(), name, flags);
    exit.expect_code(0);
    transcript
}

fn every_outcome_reaches_the_agent_however_the_batches_fall(language: Language) {
    let sample = r##"{"body": "# kept", "headers": {"城市": "九江", "empty": ""}}
        {"body": "tagged", "headers": {"length": "old", "__proto__": "stays"}}
        {"body": "tagged"}
        {"body": "tagged"}
        {"body": "a||b", "headers": {"城市": "Lhasa"}}
        {"body": "eleven long"}
        {"body": ""}
        {"body": ""}"##;
    let expected = r##"1: kept
  body     "# kept"
  header   empty = ""
  header   城市 = "九江"
2: kept
  body     "tagged"
  header   __proto__ = "stays"
  header   length = "6"
3: dropped
4: dropped
5: kept
  body     "a"
  header   城市 = "Lhasa"
  body     ""
  header   城市 = "Lhasa"
  body     "b"
  header   城市 = "Lhasa"
6: rejected
  reason   "longer than maxLength"
7: kept
  body     ""
  header   length = "0"
8: dropped
counter repeats = 3
"##;
    // With batches of one or two events, the guest can detect a repeat only by remembering an earlier batch.
    for batch in ["1", "2", "100"] {
        let flags = ["--set", "maxLength=10", "--batch", batch];
        assert_eq!(output(language, "a.jsonl", sample, &flags), expected, "in batches of {batch}");
    }
}

fn settings_arrive_and_bad_ones_are_refused_by_key(language: Language) {
    let with = |setting| output(language, "a.log", "four", &["--set", setting]);
    assert_eq!(with("header=长度"), "1: kept\n  body     \"four\"\n  header   长度 = \"4\"\n");
    assert_eq!(with("maxLength=0"), "refused\n  maxLength: no event would pass\n  help: write 1 or more\n");
    assert_mentions(&with("maxLength=4 KB"), &["refused\n  maxLength: \"4 KB\" is not a whole number"]);
    assert_mentions(&with("maxLenght=4"), &["refused\n  maxLenght: no such setting\n  help: ", "maxLength"]);
}

fn bodies_need_not_be_utf8(language: Language) {
    let expected = r#"1: kept
  body     "\xff\xfe\u{0}\x80"
  header   length = "4"
2: kept
  body     "\xff\xfe\u{0}\x81"
  header   length = "4"
3: kept
  body     "\xe4\xb9"
  body     "\u{0}九\xc0"
"#;
    let sample = b"\xff\xfe\x00\x80\n\xff\xfe\x00\x81\n\xe4\xb9|\x00\xe4\xb9\x9d\xc0\n";
    assert_eq!(output(language, "a.log", sample, &[]), expected);
}

fn an_event_of_a_mebibyte_passes_whole(language: Language) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = |length: usize| (0..length).map(|_| random.alphanumeric()).collect::<String>();
    let (whole, first, second) = (text(1 << 20), text(1 << 19), text((1 << 19) - 1));
    let shown = |body: &str| {
        let digest = format!("{:x}", Sha256::digest(body));
        format!("  body     \"{}\"… {} bytes, sha256 {}\n", &body[..60], body.len(), &digest[..16])
    };
    let expected = [
        format!("1: kept\n{}  header   length = \"1048576\"\n2: dropped\n", shown(&whole)),
        format!("3: kept\n{}{}", shown(&first), shown(&second)),
        "4: rejected\n  reason   \"longer than maxLength\"\ncounter repeats = 1\n".to_owned(),
    ];
    let sample = format!("{whole}\n{whole}\n{first}|{second}\n{whole}!\n");
    assert_eq!(output(language, "a.log", sample, &[]), expected.concat());
}

fn one_instance_passes_more_bytes_than_it_has_memory(language: Language) {
    // componentize-py never frees a body that the guest returns, as docs/reference/languages.md warns.
    let middle = if language == Language::Python { '-' } else { '|' };
    let sample: String = (100..900).map(|number| format!("{number}{middle}{}\n", ".".repeat(40_000))).collect();
    let transcript = output(language, "a.log", sample, &["--batch", "100", "--set", "wasm.memory=24MiB"]);
    assert_eq!(transcript.matches(": kept").count(), 800);
}
