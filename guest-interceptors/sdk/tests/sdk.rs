//! Tests the SDK through its public API, as a guest's author uses it.

use std::collections::BTreeMap;

use chrono::{DateTime, Offset, TimeZone};
use serde::Deserialize;
use weir_sdk::host::Level;
use weir_sdk::testing::{CountingAllocator, Fate, TestEvent, TestHost};
use weir_sdk::{Event, Interceptor, Outcome, SettingError, Zone, host};

/// A guest that takes each word of an event's body as a command.
struct Scripted;

impl Interceptor for Scripted {
    type Settings = ();

    fn configure((): ()) -> Result<Self, SettingError> {
        Ok(Self)
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        for word in String::from_utf8_lossy(event.body()).split_whitespace() {
            match word.split(':').collect::<Vec<_>>()[..] {
                ["set", name, value] => event.set_header(name, value),
                ["copy", from, to] => event.set_header(to, event.header(from).unwrap_or("absent")),
                ["list"] => event.set_body(format!("{:?}", event.headers().collect::<BTreeMap<_, _>>())),
                ["remove", name] => event.remove_header(name),
                ["body", body] => event.set_body(body),
                ["emit"] => event.emit(),
                ["drop"] => return Outcome::Drop,
                ["reject"] => return Outcome::reject("told to"),
                ["count"] => host::count("told", 2),
                ["now"] => event.set_header("now", &host::now().to_string()),
                ["read", name] => event.set_body(host::read_data(name).unwrap_or_default()),
                _ => {}
            }
        }
        Outcome::Keep
    }
}

/// Works out the fate that [`Scripted`] should give an event, without the SDK's batches.
fn expected_fate(input: &TestEvent) -> Fate {
    let (mut outputs, mut event) = (Vec::new(), input.clone());
    for word in String::from_utf8_lossy(&input.body).split_whitespace() {
        match word.split(':').collect::<Vec<_>>()[..] {
            ["set", name, value] => event = event.with_header(name, value),
            ["copy", from, to] => event = event.with_header(to, input.headers.get(from).map_or("absent", |it| it)),
            ["list"] => event.body = format!("{:?}", input.headers).into(),
            ["remove", name] => _ = event.headers.remove(name),
            ["body", body] => event.body = body.into(),
            ["emit"] => outputs.push(std::mem::replace(&mut event, input.clone())),
            ["drop"] if outputs.is_empty() => return Fate::Dropped,
            ["drop"] => return Fate::Kept(outputs),
            ["reject"] => return Fate::Rejected("told to".into()),
            _ => {}
        }
    }
    outputs.push(event);
    Fate::Kept(outputs)
}

#[test]
fn any_mix_of_edits_in_a_batch_gives_each_event_its_own_fate() {
    let words = "set:a:1 set:a: set:b:石嘴山 set:c:2020-07-21 set:c:a-value-longer-than-sixteen-bytes copy:a:b list \
                 remove:a remove:z body:x body: body:exactly8 emit emit drop reject nothing";
    let words: Vec<_> = words.split_whitespace().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut guest = TestHost::new().configure::<Scripted>(&[]).unwrap();
    for _ in 0..5000 {
        let event = |_| {
            let body: Vec<_> = (0..random.usize(..5)).map(|_| words[random.usize(..words.len())]).collect();
            let names = ["a", "b", "kept"].into_iter().filter(|_| random.bool());
            names.fold(TestEvent::new(body.join(" ")), |event, name| event.with_header(name, &format!("old {name}")))
        };
        let events: Vec<_> = [(); 7].map(event).into();
        let events = &events[random.usize(..=7)..];
        let expected: Vec<_> = events.iter().map(expected_fate).collect();
        assert_eq!(guest.intercept(events.to_vec()), expected, "{events:?}");
    }
}

#[test]
fn the_clock_and_a_counter_cost_one_call_each_for_a_whole_batch() {
    let host = TestHost::new();
    let mut guest = host.configure::<Scripted>(&[]).unwrap();
    guest.intercept(["count now"; 100]);
    assert_eq!((host.counter("told"), host.calls()), (200, 2));

    host.set_now(42);
    assert_eq!(guest.intercept_one("now").header("now"), Some("42"));
    assert_eq!(host.counter("told"), 200);
}

#[test]
fn a_granted_file_can_be_read() {
    let host = TestHost::new();
    host.grant("table", "contents");
    assert_eq!(host.configure::<Scripted>(&[]).unwrap().intercept_one("read:table").event().body, b"contents");
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[test]
fn editing_allocates_nothing_per_event() {
    struct Busy(Zone);

    impl Interceptor for Busy {
        type Settings = ();

        fn configure((): ()) -> Result<Self, SettingError> {
            Ok(Self(Zone::agent()))
        }

        fn intercept(&mut self, event: &mut Event) -> Outcome {
            event.set_header("copy", event.header("id").unwrap());
            event.set_body(&event.body()[1..]);
            event.emit();
            event.remove_header("id");
            host::count("headers", event.headers().count() as u64);
            assert_eq!(self.0.offset_at(host::now() / 1000), 0);
            if event.header("id").unwrap().ends_with('7') { Outcome::Drop } else { Outcome::Keep }
        }
    }

    let host = TestHost::new();
    let events = (0..20_000).map(|id| TestEvent::new("some body").with_header("id", &id.to_string()));
    let allocations = host.configure::<Busy>(&[]).unwrap().allocations(events);
    assert_eq!(host.counter("headers"), 20_000);
    assert!(allocations < 100, "{allocations}");
}

#[test]
fn a_guest_that_allocates_for_each_event_is_found_out() {
    let mut guest = TestHost::new().configure::<Scripted>(&[]).unwrap();
    assert!(guest.allocations(["list"; 1000]) >= 1000);
}

#[test]
fn state_lasts_from_batch_to_batch_and_the_hooks_run_in_order() {
    struct Tally(u32);

    impl Interceptor for Tally {
        type Settings = ();

        fn configure((): ()) -> Result<Self, SettingError> {
            Ok(Self(0))
        }

        fn intercept(&mut self, _: &mut Event) -> Outcome {
            self.0 += 1;
            Outcome::Keep
        }

        fn end_batch(&mut self) {
            host::log(Level::Debug, &format!("{} so far", self.0));
        }

        fn close(&mut self) {
            host::count("total", self.0.into());
        }
    }

    let host = TestHost::new();
    let mut guest = host.configure::<Tally>(&[]).unwrap();
    assert!(!guest.is_stateless(), "a guest that says nothing must get one worker");
    guest.intercept(["a", "b"]);
    guest.intercept(["c"]);
    guest.close();
    assert_eq!(host.logs(), ["2 so far", "3 so far"].map(|line| (Level::Debug, line.to_owned())));
    assert_eq!(host.counter("total"), 3);
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Mode {
    KeepAll,
    Strict,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "the tests read the fields through Debug")]
struct Settings {
    header_name: String,
    limit: Option<u16>,
    #[serde(default)]
    verbose: bool,
    #[serde(default)]
    modes: Vec<Mode>,
    #[serde(rename = "weight.")]
    weights: BTreeMap<String, f64>,
}

impl Interceptor for Settings {
    type Settings = Self;

    fn configure(settings: Self) -> Result<Self, SettingError> {
        Ok(settings)
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        event.set_header("settings", &format!("{self:?}"));
        Outcome::Keep
    }
}

#[test]
fn settings_are_read_as_the_types_of_their_fields() {
    let settings = [
        ("weight.a.b", "0.5"),
        ("headerName", "007"),
        ("limit", "12 "),
        ("verbose", "TRUE"),
        ("modes", "keepall, Strict"),
        ("weight.c", "2"),
    ];
    let fate = TestHost::new().configure::<Settings>(&settings).unwrap().intercept_one("");
    let expected = concat!(
        r#"Settings { header_name: "007", limit: Some(12), verbose: true, modes: [KeepAll, Strict], "#,
        r#"weights: {"a.b": 0.5, "c": 2.0} }"#
    );
    assert_eq!(fate.header("settings"), Some(expected));
}

#[test]
fn a_bad_setting_is_reported_under_its_key_with_a_fix() {
    let error = |key, value| TestHost::new().configure::<Settings>(&[(key, value)]).unwrap_err().to_string();
    assert_eq!(error("headername", "x"), "headername: no such setting\nhelp: did you mean headerName?");
    assert_eq!(error("limti", "1"), "limti: no such setting\nhelp: did you mean limit?");
    assert_eq!(error("wieght.a", "1"), "wieght.a: no such setting\nhelp: did you mean weight.<name>?");
    assert!(error("区域", "1").ends_with("out of headerName, limit, verbose, modes, weight.<name>"));
    assert_eq!(error("verbose", "yes"), "verbose: \"yes\" is not a choice\nhelp: write one of true, false");
    assert_eq!(error("modes", "strict,lax"), "modes: \"lax\" is not a choice\nhelp: write one of keepAll, strict");
    assert_eq!(error("limit", "70000"), "limit: \"70000\" is not 65535 or less");
    assert_eq!(error("weight.a", "heavy"), "weight.a: \"heavy\" is not a number");
    assert_eq!(error("limit", "1"), "headerName: this setting is required");
}

#[test]
fn a_map_in_place_of_the_settings_takes_every_key() {
    struct Headers(BTreeMap<String, String>);

    impl Interceptor for Headers {
        type Settings = BTreeMap<String, String>;

        fn configure(settings: Self::Settings) -> Result<Self, SettingError> {
            Ok(Self(settings))
        }

        fn intercept(&mut self, event: &mut Event) -> Outcome {
            self.0.iter().for_each(|(key, value)| event.set_header(key, value));
            Outcome::Keep
        }
    }

    let fate = TestHost::new().configure::<Headers>(&[("a.b", "1"), ("c", "2, 3")]).unwrap().intercept_one("");
    assert_eq!(*fate.event(), TestEvent::new("").with_header("a.b", "1").with_header("c", "2, 3"));
}

#[test]
fn a_shared_group_of_keys_reads_and_fails_like_the_guests_own() {
    #[derive(Deserialize)]
    struct Outer {
        colour: Option<String>,
        #[serde(rename = "*")]
        shared: Settings,
    }

    impl Interceptor for Outer {
        type Settings = Self;

        fn configure(settings: Self) -> Result<Self, SettingError> {
            Ok(settings)
        }

        fn intercept(&mut self, event: &mut Event) -> Outcome {
            event.set_body(format!("{:?} {} {:?}", self.colour, self.shared.header_name, self.shared.weights));
            Outcome::Keep
        }
    }

    let host = TestHost::new();
    let mut guest = host.configure::<Outer>(&[("headerName", "h"), ("colour", "red"), ("weight.a", "1")]).unwrap();
    assert_eq!(guest.intercept_one("").body(), r#"Some("red") h {"a": 1.0}"#);
    let error = |key| host.refusal::<Outer>(&[(key, "x")]);
    assert_eq!(error("color"), "color: no such setting\nhelp: did you mean colour?");
    assert_eq!(error("limti"), "limti: no such setting\nhelp: did you mean limit?");
    assert!(error("*").ends_with("out of colour, headerName, limit, verbose, modes, weight.<name>"));
    assert_eq!(error("limit"), "limit: \"x\" is not a whole number");
    assert_eq!(error("colour"), "headerName: this setting is required");
}

#[test]
fn a_guest_with_no_settings_refuses_any() {
    let error = TestHost::new().configure::<Scripted>(&[("key", "value")]).unwrap_err();
    assert_eq!(error.to_string(), "key: no such setting\nhelp: this interceptor has no settings");
}

#[test]
fn remembered_offsets_are_right_to_the_second_around_every_transition() {
    let _host = TestHost::new();
    // These zones include a summer time of one week, a summer time of half an hour, and a day that was skipped.
    for name in ["Europe/Berlin", "America/Boa_Vista", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Gaza"] {
        let rules: chrono_tz::Tz = name.parse().unwrap();
        let offset = |second| {
            let instant = DateTime::from_timestamp(second, 0).unwrap().naive_utc();
            rules.offset_from_utc_datetime(&instant).fix().local_minus_utc()
        };
        let mut zone = Zone::named(name).unwrap();
        for half_hour in (-100_000_000..1_800_000_000).step_by(1800) {
            for second in [half_hour - 1, half_hour] {
                assert_eq!(zone.offset_at(second), offset(second), "{name} at {second}");
            }
        }
    }
}

#[test]
fn a_zone_survives_the_remotest_instants() {
    let _host = TestHost::new();
    let mut zone = Zone::named("Asia/Shanghai").unwrap();
    assert_eq!([i64::MIN, i64::MAX, 0].map(|second| zone.offset_at(second)), [0, 0, 8 * 3600]);
}
