//! Chooses the time that decides each event's day.

use std::cmp::Reverse;
use std::fmt;

use weir_parquet::infer::is_name_of_time;
use weir_parquet::schema::folded;

use super::configuration::Step;
use super::draft::Line;
use super::fields::{Field, Fields};
use super::format::{Format, mostly, regex, texts};
use super::request::Request;

/// The time with which a logger starts a line.
const LEADING_TIME: &str = r"^\[?(\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d)?)";

/// The usual names for the time of the event itself, in lower case and without punctuation.
const USUAL_NAMES: [&str; 9] =
    ["timestamp", "time", "ts", "datetime", "eventtime", "eventtimestamp", "occurredat", "timemillis", "asctime"];
/// Parts of the names of times that are something other than the time of the event.
const OTHER_TIMES: [&str; 10] =
    ["birth", "dob", "expir", "until", "deadline", "due_", "next", "last", "signup", "register"];

#[derive(PartialEq)]
pub enum Time {
    /// Holds a path, or several with commas between.
    Field(String),
    StartOfLine,
    KafkaRecord,
    Arrival,
}

impl Time {
    /// Also returns the other fields that could serve, the likeliest first.
    pub fn choose(request: &Request, format: &Format, fields: &Fields, sample: &[Line]) -> (Self, Vec<String>) {
        let is_candidate = |field: &&Field| !field.is_in_array && field.times * 2 >= fields.objects;
        let mut candidates = Vec::from_iter(fields.all.iter().filter(is_candidate));
        candidates.sort_by_key(|field| {
            let name_rank = (!has_usual_name(field), !is_name_of_time(field.name()));
            let tenths = field.times * 10 / fields.objects;
            (is_other_time(field), !field.has_time_of_day, name_rank, field.path.len(), Reverse(tenths))
        });
        let leading_time = regex(LEADING_TIME);
        let has_prefix = *format == Format::Json;
        let has_leading_time = mostly(&texts(sample), |line| leading_time.is_match(line).unwrap_or(false));
        // A field such as `user.created_at` is less likely to be the event's time than the logger's own time is.
        let is_likely =
            |field: &&&Field| !is_other_time(field) && (!(has_prefix && has_leading_time) || has_usual_name(field));
        let known = match format {
            Format::Changes(stream) => Some(stream.time_field().to_owned()),
            Format::AccessLog if request.flags.nginx_format.is_none() => Some("time".to_owned()),
            _ => candidates.first().filter(is_likely).map(|field| field.written_path()),
        };
        let time = match request.flags.time_field.clone().or(known) {
            Some(path) => Self::Field(path),
            None if has_leading_time => Self::StartOfLine,
            None if request.is_from_kafka() => Self::KafkaRecord,
            None => Self::Arrival,
        };
        let others = candidates.iter().map(|field| field.written_path());
        let others = others.filter(|path| time.field().is_none_or(|list| list.split(',').all(|it| it.trim() != path)));
        let others = others.take(8).collect();
        (time, others)
    }

    pub fn field(&self) -> Option<&str> {
        if let Self::Field(path) = self { Some(path) } else { None }
    }

    /// The interceptor that sets `eventDate`. The time of arrival needs none.
    pub fn step(&self, request: &Request) -> Option<Step> {
        let comment = "Find the day on which each event happened. An event with no usable time goes to dt=unknown.";
        let step = Step::new("time", "event-time", comment);
        let step = match self {
            Self::Field(path) => step.with("field", path).with_any("format", request.flags.time_format.as_ref()),
            Self::StartOfLine => step.with("regex", LEADING_TIME),
            Self::KafkaRecord => step.with("fromHeader", "timestamp"),
            Self::Arrival => return None,
        };
        Some(step.with("timeZone", request.zone))
    }

    pub fn note(&self) -> Option<String> {
        matches!(self, Self::KafkaRecord | Self::Arrival).then(|| {
            "No field was found that says when an event happened, so a late event goes to a late day. If there is such \
             a field, pass --time-field, and --time-format for a date such as 21/07/2020."
                .to_owned()
        })
    }
}

fn has_usual_name(field: &Field) -> bool {
    USUAL_NAMES.contains(&&*folded(field.name()).replace('_', ""))
}

fn is_other_time(field: &Field) -> bool {
    let name = folded(field.name());
    OTHER_TIMES.iter().any(|part| name.starts_with(part) || name.contains(&format!("_{part}")))
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(path) => write!(out, "the field {}", path.replace(", ", ", or else ")),
            Self::StartOfLine => out.write_str("the start of the line"),
            Self::KafkaRecord => out.write_str("the Kafka record's timestamp"),
            Self::Arrival => out.write_str("the moment at which the agent reads the line"),
        }
    }
}
