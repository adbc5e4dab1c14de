//! `regex_filter`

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
        // A habitual `.*` at the start changes no verdict, and would make backtracking quadratic.
        let rest = pattern.strip_prefix(".*").filter(|rest| rest.starts_with(|it| !"+?*{".contains(it)));
        let regex = context.regex("regex", rest.unwrap_or(pattern), Extent::Anywhere)?;
        Ok(Self { regex, excludes: context.flag("excludeEvents", false) })
    }

    pub fn intercept(&mut self, event: &Event) -> Result<Outcome, Rejection> {
        let matches = self.regex.is_match(Decoded::new(event.body()).text())?;
        Ok(if matches == self.excludes { Outcome::Drop } else { Outcome::Keep })
    }
}
