//! Flume's `remove_header`: removes headers by name, from a list, or by a pattern that must match the whole name.

use std::collections::BTreeSet;

use weir_sdk::{Event, Outcome, SettingError};

use crate::Rejection;
use crate::context::Context;
use crate::regex::{Extent, Groups, Regex};

pub struct RemoveHeader {
    names: BTreeSet<String>,
    matching: Option<Regex>,
}

impl RemoveHeader {
    pub fn new(context: &Context) -> Result<Self, SettingError> {
        let mut names = listed_names(context)?;
        names.extend(context.get("withName").map(str::to_owned));
        let matching = context.get("matching").map(|pattern| context.regex("matching", pattern, Extent::Whole));
        Ok(Self { names, matching: matching.transpose()? })
    }

    pub fn intercept(&mut self, event: &mut Event) -> Result<Outcome, Rejection> {
        for (name, _) in event.headers() {
            if self.names.contains(name) || self.matching.as_mut().map_or(Ok(false), |regex| regex.is_match(name))? {
                event.remove_header(name);
            }
        }
        Ok(Outcome::Keep)
    }
}

fn listed_names(context: &Context) -> Result<BTreeSet<String>, SettingError> {
    const SEPARATOR: &str = "fromListSeparator";
    let Some(list) = context.get("fromList") else { return Ok(BTreeSet::new()) };
    let mut separator = context.regex(SEPARATOR, context.or(SEPARATOR, r"\s*,\s*"), Extent::Anywhere)?;
    let (mut names, mut start) = (BTreeSet::new(), 0);
    let split = separator.find_all(list, &mut Groups::up_to(0), |groups| {
        names.insert(list[start..groups.whole().start].to_owned());
        start = groups.whole().end;
    });
    split.map_err(|Rejection(reason)| SettingError::new("fromList", reason))?;
    names.insert(list[start..].to_owned());
    names.remove("");
    Ok(names)
}
