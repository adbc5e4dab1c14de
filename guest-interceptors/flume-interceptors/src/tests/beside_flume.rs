//! Runs thousands of generated settings and events through these guests and through Flume's own classes, and compares
//! the results.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::SystemTime;
use std::{env, fs};

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::generate::{self, Pattern, pick};
use super::*;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const UUID: &str = "org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder";

#[derive(Debug, Serialize)]
struct Case {
    settings: BTreeMap<String, String>,
    zone: &'static str,
    events: Vec<Sample>,
}

/// An event whose body is written with one character for each byte.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sample {
    headers: BTreeMap<String, String>,
    body: String,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
enum Answer {
    Kept(Sample),
    Dropped,
    /// Flume fails the batch, and Weir rejects the event.
    Failed,
}

type Generator = fn(&mut Rng) -> Case;

/// The answer for each event, or `None` if the settings are refused.
type Answers = Option<Vec<Answer>>;

#[test]
#[ignore = "needs Java"]
fn each_guest_does_what_flumes_class_does_with_generated_settings_and_events() {
    let seed = env::var("WEIR_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let rng = &mut Rng::with_seed(seed);
    let kinds: [(usize, Generator); 7] = [
        (100, add_header),
        (200, remove_header),
        (1500, replace),
        (1000, scraps),
        (400, filter),
        (400, extract),
        (500, time),
    ];
    let cases: Vec<_> = kinds.iter().flat_map(|&(count, kind)| vec![kind; count]).map(|kind| kind(rng)).collect();

    let (mut differences, mut effects) = (Vec::new(), BTreeMap::new());
    for (case, flumes) in cases.iter().zip(ask_flume(&cases)) {
        let (ours, flumes) = match (ask_weir(case), flumes) {
            (Some(ours), Some(flumes)) => (ours, flumes),
            (None, None) => continue,
            (ours, _) => {
                differences.push(format!("{:?}: only one loads. Weir does: {}", case.settings, ours.is_some()));
                continue;
            }
        };
        assert_eq!((ours.len(), flumes.len()), (case.events.len(), case.events.len()));
        for ((event, ours), flumes) in case.events.iter().zip(ours).zip(flumes) {
            let (ours, flumes) = (normalized(case, ours), normalized(case, flumes));
            *effects.entry(&case.settings["type"]).or_insert(0) += usize::from(flumes != Answer::Kept(event.clone()));
            if ours != flumes {
                differences
                    .push(format!("{:?} in {}\n  {event:?}\n  {ours:?}\n  {flumes:?}", case.settings, case.zone));
                break;
            }
        }
    }
    let count = differences.len();
    assert!(count == 0, "seed {seed}: {count} differ (the event, Weir, Flume):\n{:.20000}", differences.join("\n"));
    assert!(effects.len() == 8 && effects.values().all(|&events| events > 50), "too few were changed: {effects:?}");
}

fn ask_flume(cases: &[Case]) -> Vec<Answers> {
    let folder = tempfile::tempdir().unwrap();
    let (asked, answered) = (folder.path().join("cases"), folder.path().join("answers"));
    fs::write(&asked, serde_json::to_vec(cases).unwrap()).unwrap();
    let mut java = Command::new(format!("{CHECKOUT}/scripts/cluster"));
    let ran = java.args(["flume-java", &format!("{CHECKOUT}/tests/flume/Intercept.java")]).args([&asked, &answered]);
    let ran = ran.output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let answers: Vec<_> = serde_json::from_slice(&fs::read(answered).unwrap()).unwrap();
    assert_eq!(answers.len(), cases.len());
    answers
}

fn ask_weir(case: &Case) -> Answers {
    let host = TestHost::new();
    host.set_time_zone(case.zone);
    // Joda-Time resolves two-digit years by the real clock, so the test host uses the real time too.
    host.set_now(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64);
    let settings = case.settings.iter().map(|(key, value)| (&**key, if value == UUID { "uuid" } else { value }));
    let mut guest = host.configure::<Flume>(&settings.collect::<Vec<_>>()).ok()?;
    let events = case.events.iter().map(|Sample { headers, body }| TestEvent {
        headers: headers.clone(),
        body: body.chars().map(|byte| byte as u8).collect(),
    });
    let answer = |fate| match fate {
        Fate::Kept(_) => {
            Answer::Kept(Sample { headers: fate.event().headers.clone(), ..Sample::of(&fate.event().body) })
        }
        Fate::Dropped => Answer::Dropped,
        Fate::Rejected(_) => Answer::Failed,
    };
    Some(guest.intercept(events).into_iter().map(answer).collect())
}

/// Reduces values that come from the clock, the machine or random numbers to their form, so that answers can be
/// compared.
fn normalized(case: &Case, mut answer: Answer) -> Answer {
    let Answer::Kept(Sample { headers, .. }) = &mut answer else { return answer };
    for value in headers.values_mut().filter(|value| !["", "old"].contains(&value.as_str())) {
        match case.settings["type"].as_str() {
            "timestamp" | UUID => *value = value.replace(|digit| matches!(digit, '0'..='9' | 'a'..='f'), "#"),
            "host" => *value = "this machine".into(),
            _ => {}
        }
    }
    answer
}

impl Sample {
    fn of(body: impl AsRef<[u8]>) -> Self {
        Self { headers: BTreeMap::new(), body: body.as_ref().iter().copied().map(char::from).collect() }
    }

    fn with_headers(rng: &mut Rng, names: &str) -> Self {
        let header = |_| (pick(rng, names).into(), rng.choice(["", "old"]).unwrap().into());
        Self { headers: (0..4).map(header).collect(), ..Self::of("body") }
    }
}

impl Case {
    fn new(rng: &mut Rng, kind: &str, settings: Settings, mut event: impl FnMut(&mut Rng) -> Sample) -> Self {
        let settings = [&[("type", kind)], settings].concat();
        let settings = settings.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self { settings, zone: "UTC", events: (0..16).map(|_| event(rng)).collect() }
    }

    /// Sets about half of these keys, each to one of the values that are listed for the key.
    fn perhaps(mut self, rng: &mut Rng, choices: Settings) -> Self {
        for (key, words) in choices {
            if rng.bool() {
                self.settings.insert((*key).into(), pick(rng, words).into());
            }
        }
        self
    }
}

fn any_text(rng: &mut Rng) -> Sample {
    Sample::of(generate::text(rng))
}

/// Generates an event of arbitrary bytes, for the guests that leave the body alone. On such bodies `search_replace`
/// differs from Flume on purpose.
fn any_bytes(rng: &mut Rng) -> Sample {
    let broken = rng.choice([&b""[..], b"", b"", b"\xff", b"\xe4\xb8"]).unwrap();
    Sample::of([generate::text(rng).as_bytes(), broken, generate::text(rng).as_bytes()].concat())
}

fn add_header(rng: &mut Rng) -> Case {
    let kind = rng.choice(["timestamp", "host", "static", UUID]).unwrap();
    let flags = "true TRUE false yes";
    let keys = [("headerName", "a"), ("hostHeader", "b"), ("key", "a 键"), ("value", "值"), ("prefix", "x-")];
    let case = Case::new(rng, kind, &[], |rng| Sample::with_headers(rng, "timestamp host key id a b other Host"));
    case.perhaps(rng, &keys).perhaps(rng, &[("preserveExisting", flags), ("useIP", flags)])
}

fn remove_header(rng: &mut Rng) -> Case {
    let matching = Pattern::new(rng).whole();
    let keys =
        [("withName", "a ab"), ("fromList", "a,b ab;1,,é, ab a.b"), ("fromListSeparator", r"; [,;] \. (?=b) x*")];
    let event = |rng: &mut Rng| Sample::with_headers(rng, "a b c A 1 é 中 ab aa a1 a.b");
    Case::new(rng, "remove_header", &[("matching", &matching)], event).perhaps(rng, &keys)
}

fn replace(rng: &mut Rng) -> Case {
    let mut pattern = Pattern::new(rng);
    let (search, groups) = (pattern.whole(), pattern.groups);
    let replacement = generate::replacement(rng, groups);
    Case::new(rng, "search_replace", &[("searchPattern", &search), ("replaceString", &replacement)], any_text)
}

fn scraps(rng: &mut Rng) -> Case {
    let search = generate::scraps(rng);
    Case::new(rng, "search_replace", &[("searchPattern", &search), ("replaceString", "<$0>")], any_text)
}

fn filter(rng: &mut Rng) -> Case {
    let regex = Pattern::new(rng).whole();
    Case::new(rng, "regex_filter", &[("regex", &regex)], any_bytes).perhaps(rng, &[("excludeEvents", "true false")])
}

fn extract(rng: &mut Rng) -> Case {
    let regex = Pattern::new(rng).whole();
    let keys = [("regex", &*regex), ("serializers", "x y"), ("serializers.x.name", "a"), ("serializers.y.name", "b")];
    let event = |rng: &mut Rng| Sample { body: any_bytes(rng).body, ..Sample::with_headers(rng, "a c d e") };
    Case::new(rng, "regex_extractor", &keys, event).perhaps(rng, &[("serializers.y.type", "DEFAULT")])
}

fn time(rng: &mut Rng) -> Case {
    let runs = generate::time_pattern(rng);
    let pattern = runs.concat();
    let keys =
        [("serializers.t.name", "timestamp"), ("serializers.t.type", MILLIS), ("serializers.t.pattern", &pattern)];
    let keys = [&[("regex", "(.*)"), ("serializers", "t")], &keys[..]].concat();
    let case = Case::new(rng, "regex_extractor", &keys, |rng| Sample::of(generate::time(rng, &runs)));
    Case { zone: pick(rng, "UTC Asia/Kolkata Europe/Berlin America/New_York"), ..case }
}
