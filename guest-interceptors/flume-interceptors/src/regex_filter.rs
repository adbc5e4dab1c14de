//! Flume's `regex_filter`: keeps or drops each event by whether its body has a match. No event is changed.

use weir_sdk::{Event, Outcome, SettingError};

use crate::Rejection;
use crate::context::Context;
use crate::decoded::Decoded;
use crate::regex::{Extent, Regex};

pub struct RegexFilter {
    regex: Regex,
    excludes: bool,
}

impl RegexFilter {
    pub fn new(context: &Context) -> Result<Self, SettingError> {
        let pattern = context.or("regex", ".*");
        // People often start a pattern with `.*`. Removing it changes no result, and keeps backtracking from being
        // quadratic.
        let rest = pattern.strip_prefix(".*").filter(|rest| rest.starts_with(|it| !"+?*{".contains(it)));
        let regex = context.regex("regex", rest.unwrap_or(pattern), Extent::Anywhere)?;
        Ok(Self { regex, excludes: context.flag("excludeEvents", false) })
    }

    pub fn intercept(&mut self, event: &Event) -> Result<Outcome, Rejection> {
        let matches = self.regex.is_match(Decoded::new(event.body()).text())?;
        Ok(if matches == self.excludes { Outcome::Drop } else { Outcome::Keep })
    }
}
