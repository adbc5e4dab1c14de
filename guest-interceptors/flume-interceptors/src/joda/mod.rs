//! Reads times as Joda-Time's `DateTimeFormat` does in English, for the millis serializer of `regex_extractor`.
//!
//! This reader must give exactly the numbers that Flume gave, including Joda-Time's oddities. `event-time` has a
//! separate reader, which makes better guesses.

mod field;
mod pattern;
mod text;

use chrono::NaiveDateTime;
use weir_sdk::{SettingError, Zone};

use self::field::Field;
use self::pattern::Item;
use self::text::Text;
use crate::Rejection;

/// The year that Joda-Time assumes for a time that has a month or a day, but no year.
const DEFAULT_YEAR: i32 = 2000;

/// The length of the longest zone id that is looked for.
const MAX_ZONE_BYTES: usize = 32;

const DAY_SECONDS: i64 = 86_400;

/// The abbreviations that `z` reads.
const ZONE_NAMES: [(&str, &str); 11] = [
    ("UTC", "UTC"),
    ("UT", "UTC"),
    ("GMT", "UTC"),
    ("EST", "America/New_York"),
    ("EDT", "America/New_York"),
    ("CST", "America/Chicago"),
    ("CDT", "America/Chicago"),
    ("MST", "America/Denver"),
    ("MDT", "America/Denver"),
    ("PST", "America/Los_Angeles"),
    ("PDT", "America/Los_Angeles"),
];

pub struct Reader {
    /// The key and its value, for messages.
    setting: String,
    items: Vec<Item>,
    agent_zone: Zone,
    /// The zone that a time named most recently, kept for its cache of offsets.
    named_zone: Option<Zone>,
    /// The fields of the time that is being read.
    values: Vec<(Field, i32)>,
}

/// Where a time's offset comes from: the agent's zone, a zone that the text names, or an offset in the text.
#[derive(Clone, Copy)]
enum ZoneSource {
    Agent,
    NamedZone,
    OffsetMillis(i32),
}

impl Reader {
    pub fn new(key: &str, pattern: &str) -> Result<Self, SettingError> {
        let items = pattern::parse(key, pattern)?;
        let setting = format!("{key} = {pattern}");
        Ok(Self { setting, items, agent_zone: Zone::agent(), named_zone: None, values: Vec::new() })
    }

    /// Reads a time as milliseconds since the epoch.
    pub fn read(&mut self, text: &str) -> Result<i64, Rejection> {
        let time = self.read_items(Text(text)).ok_or("does not follow").and_then(|source| {
            let wall = self.wall_time().ok_or("is not on the calendar, read by")?;
            self.instant(wall, source).ok_or("was skipped when the clocks changed, read by")
        });
        time.map_err(|problem| Rejection(format!("the time \"{text:.100}\" {problem} {}", self.setting)))
    }

    fn read_items(&mut self, mut text: Text) -> Option<ZoneSource> {
        let mut source = ZoneSource::Agent;
        self.values.clear();
        for item in &self.items {
            match *item {
                Item::Literal(ref literal) => text.word(literal).then_some(())?,
                Item::Value(field, spelling) => self.values.push((field, text.value(spelling)?)),
                Item::Era => (text.word("AD") || text.word("CE")).then_some(())?,
                Item::Offset => source = ZoneSource::OffsetMillis(text.offset()?),
                Item::ZoneName => {
                    let (_, id) = ZONE_NAMES.iter().find(|(name, _)| text.word(name))?;
                    source = use_zone(&mut self.named_zone, id)?;
                }
                Item::ZoneId => {
                    let is_in_id = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
                    let longest = text.0.bytes().take(MAX_ZONE_BYTES).take_while(is_in_id).count();
                    let mut splits = (1..=longest).rev().map(|length| text.0.split_at(length));
                    (source, text.0) =
                        splits.find_map(|(id, rest)| Some((use_zone(&mut self.named_zone, id)?, rest)))?;
                }
            }
        }
        text.0.is_empty().then_some(source)
    }

    /// Builds the local time by setting the fields on 1970-01-01, from the largest field to the smallest. As in
    /// Joda-Time, a weekday therefore overrides the date.
    fn wall_time(&mut self) -> Option<NaiveDateTime> {
        self.values.sort_by_key(|(field, _)| field.rank());
        if self.values.first().is_some_and(|(field, _)| field.implies_a_year()) {
            self.values.insert(0, (Field::Year, DEFAULT_YEAR));
        }
        let mut time = NaiveDateTime::default();
        for &(field, value) in &self.values {
            time = field.floor(field.set(time, value)?)?;
        }
        // The fields are set a second time, since setting one field may have changed another.
        for &(field, value) in &self.values {
            time = field.set(time, value)?;
        }
        self.values.last().map_or(Some(time), |(field, _)| field.floor(time))
    }

    /// Converts a local time to an instant. A time that occurs twice gives the earlier instant, and a skipped time
    /// gives `None`.
    fn instant(&mut self, wall: NaiveDateTime, source: ZoneSource) -> Option<i64> {
        let (millis, seconds) = (wall.and_utc().timestamp_millis(), wall.and_utc().timestamp());
        let zone = match source {
            ZoneSource::OffsetMillis(offset) => return Some(millis - i64::from(offset)),
            ZoneSource::NamedZone => self.named_zone.as_mut()?,
            ZoneSource::Agent => &mut self.agent_zone,
        };
        let around = [seconds - DAY_SECONDS, seconds + DAY_SECONDS].map(|near| i64::from(zone.offset_at(near)));
        let offset = around.into_iter().find(|&offset| i64::from(zone.offset_at(seconds - offset)) == offset)?;
        Some(millis - offset * 1000)
    }
}

fn use_zone(last: &mut Option<Zone>, id: &str) -> Option<ZoneSource> {
    if last.as_ref().is_none_or(|zone| zone.name() != id) {
        *last = Some(Zone::named(id)?);
    }
    Some(ZoneSource::NamedZone)
}
