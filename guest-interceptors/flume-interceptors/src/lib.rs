//! Apache Flume's eight interceptors, in one module. The agent adds the setting `type`, which selects the interceptor
//! that an instance runs.
//!
//! Where Flume would fail a whole batch, these guests reject only the event. Their reference is
//! `docs/reference/guests/flume.md`.

mod add_header;
mod charset;
mod context;
mod decoded;
mod joda;
mod regex;
mod regex_extractor;
mod regex_filter;
mod remove_header;
mod replacement;
mod search_replace;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use weir_sdk::{Event, Interceptor, Outcome, SettingError};

use crate::add_header::AddHeader;
use crate::context::Context;
use crate::regex_extractor::RegexExtractor;
use crate::regex_filter::RegexFilter;
use crate::remove_header::RemoveHeader;
use crate::search_replace::SearchReplace;

enum Flume {
    AddHeader(AddHeader),
    RemoveHeader(RemoveHeader),
    SearchReplace(SearchReplace),
    RegexFilter(RegexFilter),
    RegexExtractor(RegexExtractor),
}

weir_sdk::export!(Flume);

impl Interceptor for Flume {
    type Settings = BTreeMap<String, String>;

    fn configure(settings: Self::Settings) -> Result<Self, SettingError> {
        let context = Context(settings);
        Ok(match context.or("type", "") {
            "timestamp" => Self::AddHeader(AddHeader::timestamp(&context)),
            "host" => Self::AddHeader(AddHeader::host(&context)?),
            "static" => Self::AddHeader(AddHeader::fixed(&context)),
            "uuid" => Self::AddHeader(AddHeader::uuid(&context)),
            "remove_header" => Self::RemoveHeader(RemoveHeader::new(&context)?),
            "search_replace" => Self::SearchReplace(SearchReplace::new(&context)?),
            "regex_filter" => Self::RegexFilter(RegexFilter::new(&context)?),
            "regex_extractor" => Self::RegexExtractor(RegexExtractor::new(&context)?),
            _ => {
                return Err(SettingError::new("type", "this module holds all of Flume's interceptors")
                    .help("write the name of one, such as regex_filter, in place of the module's path"));
            }
        })
    }

    fn is_stateless(&self) -> bool {
        true
    }

    fn intercept(&mut self, event: &mut Event) -> Outcome {
        let outcome = match self {
            Self::AddHeader(guest) => Ok(guest.intercept(event)),
            Self::RemoveHeader(guest) => guest.intercept(event),
            Self::SearchReplace(guest) => guest.intercept(event),
            Self::RegexFilter(guest) => guest.intercept(event),
            Self::RegexExtractor(guest) => guest.intercept(event),
        };
        outcome.unwrap_or_else(|Rejection(reason)| Outcome::Reject(reason))
    }
}

/// Why an event goes to the dead letters.
#[derive(Debug)]
struct Rejection(String);
