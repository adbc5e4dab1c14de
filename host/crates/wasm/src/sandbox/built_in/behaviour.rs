//! What the host knows of the built-in guests' behaviour: the headers that they set, and how `event-time` dates events.
//!
//! The WIT gives a guest no way to declare these things, so they are copies of what the guests' code does. They are
//! all in this file, and `chain/tests/built_in.rs` runs the real guests to check that no copy has drifted.

use std::collections::BTreeMap;

use weir_core::config::Zone;
use weir_core::event::TIMESTAMP;

use super::catalog::{BuiltIn, EVENT_TIME};

type Settings = BTreeMap<String, String>;

/// How an `event-time` interceptor dates events, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventTime {
    pub interceptor: String,
    pub header: String,
    pub pattern: String,
    /// How the time is written in the event.
    pub format: String,
    pub zone: Zone,
    /// The value of `onError`, in lower case.
    pub on_error: String,
    pub fallback: String,
}

impl EventTime {
    const DEFAULT_HEADER: &str = "eventDate";
    pub(crate) const DEFAULT_FALLBACK: &str = "unknown";
    pub(crate) const FALLBACK_KEY: &str = "fallback";

    /// The counter of events that have no time at all. No other built-in guest has a counter of this name.
    pub(crate) const MISSING_COUNTER: &str = "time_missing";

    /// An event without a usable time raises exactly one of these counters.
    pub(crate) const BAD_TIME_COUNTERS: [&str; 8] = [
        "no_json",
        "malformed_json",
        "json_too_deep",
        Self::MISSING_COUNTER,
        "time_unreadable",
        "time_implausible",
        "time_too_old",
        "time_too_new",
    ];

    pub(crate) fn new(interceptor: &str, settings: &Settings, agent_zone: Zone) -> Self {
        Self {
            interceptor: interceptor.to_owned(),
            header: setting(settings, "header", Self::DEFAULT_HEADER),
            pattern: setting(settings, "headerFormat", "yyyy-MM-dd"),
            format: setting(settings, "format", "auto"),
            zone: settings.get("timeZone").and_then(|name| Zone::named(name)).unwrap_or(agent_zone),
            on_error: setting(settings, "onError", "fallback").to_ascii_lowercase(),
            fallback: setting(settings, Self::FALLBACK_KEY, Self::DEFAULT_FALLBACK),
        }
    }

    /// Whether an event without a usable time is passed on, rather than dropped or rejected.
    pub(crate) fn passes_bad_times(&self) -> bool {
        ["fallback", "now"].contains(&self.on_error.as_str())
    }

    /// How many events had no usable time, according to the guest's counters.
    pub(crate) fn count_bad_times<'a>(counters: impl Iterator<Item = (&'a String, &'a u64)>) -> u64 {
        counters.filter(|(name, _)| Self::BAD_TIME_COUNTERS.contains(&name.as_str())).map(|(_, count)| count).sum()
    }
}

impl BuiltIn {
    pub(crate) fn is_event_time(&self) -> bool {
        self.name == EVENT_TIME
    }

    /// The headers that the guest can set with these settings. `None` if they are not known.
    pub(crate) fn headers(&self, settings: &Settings) -> Option<Vec<String>> {
        let named = |key, default| setting(settings, key, default);
        Some(match self.name {
            EVENT_TIME => vec![named("header", EventTime::DEFAULT_HEADER), TIMESTAMP.to_owned()],
            "timestamp" => vec![named("headerName", TIMESTAMP)],
            "host" => vec![named("hostHeader", "host")],
            "static" => vec![named("key", "key")],
            "uuid" => vec![named("headerName", "id")],
            "set-header" => vec![named("header", "")],
            "split" => vec![named("indexHeader", "")],
            "regex_extractor" => {
                settings.iter().filter(|(key, _)| key.ends_with(".name")).map(|(_, it)| it.clone()).collect()
            }
            "dedupe" | "filter" | "mask" | "parse" | "reshape" | "regex_filter" | "remove_header"
            | "search_replace" => Vec::new(),
            _ => return None,
        })
    }

    /// Whether the guest overwrites `timestamp`, which time escapes follow, with the time of arrival.
    pub(crate) fn stamps_arrival(&self, settings: &Settings) -> bool {
        self.stamps_if_absent(settings) && !setting(settings, "preserveExisting", "false").eq_ignore_ascii_case("true")
    }

    /// Whether the guest gives the time of arrival to an event that has no `timestamp`.
    pub(crate) fn stamps_if_absent(&self, settings: &Settings) -> bool {
        self.name == "timestamp" && self.headers(settings).is_some_and(|headers| headers == [TIMESTAMP])
    }

    /// The setting that makes the guest keep, drop or date an event according to the present time.
    pub(crate) fn clock_setting(&self, settings: &Settings) -> Option<String> {
        let is_clocked = |(key, value): &(&String, &String)| match (self.name, key.as_str()) {
            (EVENT_TIME, "maxPast") => !value.eq_ignore_ascii_case("off"),
            (EVENT_TIME, "onError") => value.eq_ignore_ascii_case("now"),
            ("filter", "maxAge" | "minAge") => true,
            _ => false,
        };
        settings.iter().find(is_clocked).map(|(key, value)| format!("{key} = {value}"))
    }

    pub(crate) fn excluded_values(&self, settings: &Settings) -> Vec<String> {
        let excludes = self.name == "filter" && setting(settings, "excludeEvents", "").eq_ignore_ascii_case("true");
        let listed = settings.get("equals").into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let values = listed.chain(settings.get("contains").map(String::as_str));
        values.filter(|value| excludes && !value.is_empty()).map(str::to_owned).collect()
    }
}

fn setting(settings: &Settings, key: &str, default: &str) -> String {
    settings.get(key).map_or(default, String::as_str).to_owned()
}
