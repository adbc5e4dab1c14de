//! Chooses the topic that each event goes to.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use weir_core::config::{Invalid, Zone};
use weir_core::event::{Batch, Column, TIMESTAMP, parse_timestamp};
use weir_storage::table::layout::clock::Clock;
use weir_storage::table::layout::route::time_key;
use weir_storage::table::layout::template::Template;

use crate::connector::protocol::kafka::{TOPIC_NAMES, is_topic_name};

const HOUR: i64 = 3_600_000;

/// The ages, in milliseconds, at which an event counts as current. The sink waits for the missing topic of a current
/// event. An event with a stray time is refused instead, so that it cannot hold up the stream.
const PRESENT: RangeInclusive<i64> = -HOUR..=24 * HOUR;

pub struct Topics {
    /// The header whose value overrides the template.
    pub header: Option<String>,
    /// Whether a key sets the template. If none does, the template is Flume's default topic.
    pub is_named: bool,
    pub(super) template: Template,
    pub(super) clock: Clock,
    /// The topic that the template always gives, if the template does not depend on the event.
    pub(super) fixed: Option<String>,
}

impl Topics {
    pub fn only(topic: &str) -> Result<Self, Invalid> {
        require_name(topic, topic)?;
        Self::new(None, topic, Zone::UTC)
    }

    pub fn chosen_by(header: String, otherwise: &str, zone: Zone) -> Result<Self, Invalid> {
        Self::new(Some(header), otherwise, zone)
    }

    fn new(header: Option<String>, text: &str, zone: Zone) -> Result<Self, Invalid> {
        let (template, clock) = (Template::parse(text)?, Clock { zone, rounding: None });
        let example = template.expand_plainly(&vec![&b"x"[..]; template.headers().len()], clock.moment(0));
        require_name(&example, text)?;
        let fixed = (template.headers().is_empty() && template.time_step().is_none()).then_some(example);
        Ok(Self { header, is_named: true, template, clock, fixed })
    }

    pub fn text(&self) -> &str {
        self.template.text()
    }

    pub fn fixed(&self) -> Option<&str> {
        self.fixed.as_deref()
    }

    pub fn warnings(&self) -> Vec<Invalid> {
        self.template.warnings()
    }

    pub fn of<'a>(&'a self, batch: &'a Batch, returning: Vec<bool>) -> TopicChooser<'a> {
        TopicChooser {
            topics: self,
            overrides: self.header.as_ref().and_then(|name| batch.header(name)),
            returning,
            columns: self.template.headers().iter().map(|name| batch.header(name)).collect(),
            timestamps: batch.header(TIMESTAMP),
            expanded: HashMap::default(),
            key: Vec::new(),
            now: chrono::Utc::now().timestamp_millis(),
        }
    }
}

fn require_name(name: &str, written: &str) -> Result<(), Invalid> {
    let what =
        || Invalid::new(format!("{written:?} cannot be a topic's name"), format!("name one topic: {TOPIC_NAMES}"));
    is_topic_name(name).then_some(()).ok_or_else(what)
}

/// Expands the template once for each distinct topic of a batch.
pub struct TopicChooser<'a> {
    topics: &'a Topics,
    overrides: Option<&'a Column>,
    /// For each event, whether its override names the topic that it was read from, and so is ignored. It may be empty.
    returning: Vec<bool>,
    columns: Vec<Option<&'a Column>>,
    timestamps: Option<&'a Column>,
    expanded: HashMap<Vec<i64>, String>,
    key: Vec<i64>,
    /// Fixed for the batch, so that events which wait for their topic do not stop counting as current.
    now: i64,
}

impl TopicChooser<'_> {
    /// Returns the topic and whether the event's headers chose it, or else why the event is refused.
    pub fn choose(&mut self, event: usize) -> Result<(&str, bool), String> {
        let Topics { fixed, template, .. } = self.topics;
        let named = self.overrides.and_then(|column| column.get(event));
        let (named, origin) = if self.returning.get(event) == Some(&true) { (None, named) } else { (named, None) };
        let is_configured = named.is_none()
            && template.time_step().is_some()
            && self.columns.is_empty()
            && self.is_of_the_present(event);
        let topic = match (named, fixed) {
            (Some(named), _) => str::from_utf8(named).unwrap_or_default(),
            (None, Some(fixed)) => return Ok((fixed, false)),
            (None, None) => self.expand(event)?,
        };
        if !is_topic_name(topic) {
            let shown: String = topic.chars().take(300).collect();
            return Err(format!(
                "its headers make the topic {shown:?} in place of {} (help: {TOPIC_NAMES})",
                template.text()
            ));
        }
        if origin == Some(topic.as_bytes()) && !template.headers().is_empty() {
            return Err(format!(
                "{} sends it back to the topic {topic}, which it was read from (help: make kafka.topic another name)",
                template.text()
            ));
        }
        Ok((topic, !is_configured && fixed.as_deref() != Some(topic)))
    }

    fn is_of_the_present(&self, event: usize) -> bool {
        self.millis(event).is_some_and(|millis| PRESENT.contains(&self.now.saturating_sub(millis)))
    }

    fn millis(&self, event: usize) -> Option<i64> {
        parse_timestamp(self.timestamps?.get(event)?)
    }

    fn expand(&mut self, event: usize) -> Result<&str, &'static str> {
        let Topics { template, clock, .. } = self.topics;
        self.key.clear();
        self.key.extend(self.columns.iter().flatten().map(|column| i64::from(column.codes()[event])));
        let mut moment = None;
        if let Some(step) = template.time_step() {
            let found = self.millis(event).and_then(|millis| clock.moment(millis)).ok_or(
                "the topic has time escapes and the event has no usable timestamp header \
                 (help: add a timestamp or event-time interceptor)",
            )?;
            self.key.extend(time_key(*moment.insert(found), step));
        }
        if !self.expanded.contains_key(&self.key) {
            let values: Vec<_> =
                self.columns.iter().map(|it| it.and_then(|it| it.get(event)).unwrap_or_default()).collect();
            self.expanded.insert(self.key.clone(), template.expand_plainly(&values, moment));
        }
        Ok(&self.expanded[&self.key])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_overrides_the_escapes_and_an_event_with_no_legal_topic_is_refused() {
        let topics = Topics::chosen_by("topic".into(), "%{app}-%Y%m%d", Zone::named("Asia/Shanghai").unwrap()).unwrap();
        let cases = [
            ([("app", "_web"), ("timestamp", "1709999999999")], Ok("_web-20240309")),
            ([("app", "_web"), ("timestamp", "1710000000000")], Ok("_web-20240310")),
            ([("other", "x"), ("timestamp", "0")], Ok("-19700101")),
            ([("app", "web"), ("topic", "audit")], Ok("audit")),
            ([("app", "web"), ("topic", "")], Err("make the topic \"\"")),
            ([("app", "a b"), ("timestamp", "0")], Err("\"a b-19700101\"")),
            ([("app", "web"), ("timestamp", "noon")], Err("no usable timestamp")),
        ];
        let mut batch = Batch::from_stream(String::new(), cases.iter().map(|_| "").collect(), &cases.map(|_| 0));
        for (event, (headers, _)) in cases.iter().enumerate() {
            headers.iter().for_each(|(name, value)| batch.header_mut(name).set(event, value));
        }
        let mut chooser = topics.of(&batch, Vec::new());
        for (event, (_, expected)) in cases.into_iter().enumerate() {
            match expected {
                Ok(topic) => assert_eq!(chooser.choose(event), Ok((topic, true))),
                Err(reason) => assert!(chooser.choose(event).unwrap_err().contains(reason), "{reason}"),
            }
        }
    }

    #[test]
    fn a_topic_that_no_event_could_have_is_refused_at_once() {
        assert!(["a,b", "%{app}", ".."].iter().all(|topic| Topics::only(topic).is_err()));
        assert!(
            ["a,b", "logs/%{app}", "%D"].iter().all(|it| Topics::chosen_by("topic".into(), it, Zone::UTC).is_err())
        );
    }

    #[test]
    fn the_topic_of_the_present_is_the_configurations_unless_a_header_has_a_say() {
        let is_own = |template, age: i64, header| {
            let topics = Topics::chosen_by("topic".into(), template, Zone::UTC).unwrap();
            let mut batch = Batch::from_stream(String::new(), [""].into_iter().collect(), &[0]);
            batch.header_mut(TIMESTAMP).set(0, &(chrono::Utc::now().timestamp_millis() - age).to_string());
            batch.header_mut(header).set(0, "web");
            topics.of(&batch, Vec::new()).choose(0).unwrap().1
        };
        let ages = [-48 * HOUR, -HOUR / 2, 0, 20 * HOUR, 48 * HOUR];
        assert_eq!(ages.map(|age| is_own("logs-%Y%m%d", age, "app")), [true, false, false, false, true]);
        assert!(is_own("%{app}-%Y%m%d", 0, "app") && is_own("logs-%Y%m%d", 0, "topic"));
    }
}
