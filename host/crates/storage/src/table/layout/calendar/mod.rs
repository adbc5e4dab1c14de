//! Reads a partition's path back as the period of time that its events are from.
//!
//! Where a path could mean several periods, as in the hour that repeats in autumn, the result covers them all.

use std::collections::BTreeMap;

use chrono::{DateTime, Months, NaiveDate, NaiveDateTime, TimeDelta};
use fancy_regex::{Regex, escape};
use weir_core::config::{Invalid, Zone};

use super::field::{self, ANYTHING, Field, MONTHS, Token};

const DAY: i64 = 86_400;

/// A part of a path's template.
#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    Header(String),
    /// A time escape's letter.
    Time(char),
    Machine,
}

/// How a sink makes the path of a file, below its root.
pub struct PathPlan {
    pub pieces: Vec<Piece>,
    pub zone: Zone,
    /// `(step, cycle)` in seconds: time escapes show the start of a step, and the steps start again with each cycle.
    pub rounding: Option<(i64, i64)>,
    pub uses_arrival: bool,
    /// What a header's value becomes in a path.
    pub escape: fn(&str) -> String,
}

/// A header whose value is a date.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DatedHeader {
    pub name: String,
    /// A Java date pattern, such as `yyyy-MM-dd`.
    pub pattern: String,
    pub zone: Zone,
}

/// A half-open range of time, in milliseconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub start: i64,
    pub end: i64,
}

/// Finds the period of each of a sink's partitions.
pub struct Calendar {
    paths: Regex,
    /// The field that each group of `paths` captures.
    fields: Vec<Field>,
    zone: Zone,
    rounding: Option<(i64, i64)>,
}

impl Calendar {
    /// The error says why such paths name no period.
    pub fn new(plan: &PathPlan, dated: Option<&DatedHeader>) -> Result<Self, Invalid> {
        let pieces = folders_of(&plan.pieces);
        let dated =
            dated.filter(|it| pieces.iter().any(|piece| matches!(piece, Piece::Header(name) if *name == it.name)));
        // If the header and the time escapes follow different clocks, only the header is read, since it has the event's
        // own time.
        let reads_escapes = dated.is_none_or(|it| !plan.uses_arrival && it.zone.agrees_with(plan.zone));
        let mut tokens = Vec::new();
        for piece in &pieces {
            match (piece, dated) {
                (Piece::Text(text), _) => tokens.extend(text.chars().map(|character| Token::Text(character.into()))),
                (Piece::Time(letter), _) if reads_escapes => tokens.extend(field::of_escape(*letter)),
                (Piece::Time(_), _) => tokens.push(Token::Other(".+")),
                (Piece::Header(name), Some(dated)) if *name == dated.name => {
                    tokens.extend(field::of_pattern(&dated.pattern)?.into_iter().map(|token| match token {
                        Token::Text(text) => Token::Text((plan.escape)(&text)),
                        other => other,
                    }));
                }
                _ => tokens.push(ANYTHING),
            }
        }
        let (paths, fields) = expression(&tokens)?;
        let years = [Field::Year, Field::ShortYear, Field::EpochSeconds, Field::EpochMillis];
        if !years.iter().any(|year| fields.contains(year)) {
            let help = "put a date with its year in hdfs.path, as in dt=%Y-%m-%d, or name the header that holds one \
                        in hdfs.complete.header";
            return Err(Invalid::new("the partitions' paths do not say when they end", help));
        }
        let is_rounded = reads_escapes && pieces.iter().any(|it| matches!(it, Piece::Time(letter) if *letter != 't'));
        let zone = dated.map_or(plan.zone, |it| it.zone);
        Ok(Self { paths, fields, zone, rounding: plan.rounding.filter(|_| is_rounded) })
    }

    /// `partition` is a folder below the root. One such as `dt=unknown` has no period.
    pub fn period(&self, partition: &str) -> Option<Period> {
        let path = format!("{partition}/");
        let groups = self.paths.captures(&path).ok()??;
        let read = |(field, text): (&Field, Option<fancy_regex::Match>)| Some((*field, field.read(text?.as_str())?));
        let values: BTreeMap<_, _> = self.fields.iter().zip(groups.iter().skip(1)).map(read).collect::<Option<_>>()?;
        let epoch = values.get(&Field::EpochMillis).map(|millis| millis / 1000);
        let (start, end) = match values.get(&Field::EpochSeconds).copied().or(epoch) {
            Some(start) if self.rounding.is_none() => (start, start + 1),
            // Steps follow the wall clock, whose offset may change inside a step.
            Some(start) => (start, self.last_reaching(self.rounded_up(start + self.offset_at(start)? + 1))?),
            None => {
                let (start, end) = wall_clock_period(&values)?;
                let (start, end) = (start.and_utc().timestamp(), end.and_utc().timestamp());
                (start - self.offset_at(start - DAY)?, self.last_reaching(self.rounded_up(end))?)
            }
        };
        Some(Period { start: start * 1000, end: end * 1000 })
    }

    /// What decides the periods, in a form that can be compared.
    pub(crate) fn period_rules(&self) -> (&str, &[Field], Zone) {
        (self.paths.as_str(), &self.fields, self.zone)
    }

    /// The end of the rounding step that holds the second before this wall-clock time.
    fn rounded_up(&self, wall: i64) -> i64 {
        let Some((step, cycle)) = self.rounding else { return wall };
        let within = (wall - 1).rem_euclid(cycle);
        wall - 1 - within + (within - within % step + step).min(cycle)
    }

    /// The instant from which the wall clock never again shows a time before `wall`.
    fn last_reaching(&self, wall: i64) -> Option<i64> {
        let offsets = [self.offset_at(wall - DAY)?, self.offset_at(wall + DAY)?];
        let real = offsets.iter().filter(|&&offset| self.offset_at(wall - offset - 1) == Some(offset)).min();
        Some(wall - real.or(offsets.iter().min())?)
    }

    fn offset_at(&self, seconds: i64) -> Option<i64> {
        Some(self.zone.offset_at(DateTime::from_timestamp(seconds, 0)?).local_minus_utc().into())
    }
}

/// The pieces of the folders alone: without the file's prefix, and with a `/` at the end.
fn folders_of(pieces: &[Piece]) -> Vec<Piece> {
    let mut pieces = pieces.to_vec();
    while let Some(last) = pieces.pop() {
        if let Piece::Text(text) = last
            && let Some(slash) = text.rfind('/')
        {
            pieces.push(Piece::Text(text[..=slash].to_owned()));
            break;
        }
    }
    pieces
}

fn expression(tokens: &[Token]) -> Result<(Regex, Vec<Field>), Invalid> {
    let (mut text, mut fields, mut unpadded) = (String::from("(?s)^"), Vec::new(), 0);
    for token in tokens {
        unpadded = if let Token::Number(_, fewest, most) = token { unpadded + usize::from(fewest < most) } else { 0 };
        if unpadded > 1 {
            let cause = "the path has numbers with no padding side by side, so it could be read as several dates";
            return Err(Invalid::new(cause, "pad them, as in %m%d or MMdd, or put a separator between them"));
        }
        text += &match token {
            // A folder whose name expands to nothing is left out of the path.
            Token::Text(slash) if slash == "/" => "(?:/|^|(?<=/))".to_owned(),
            Token::Text(plain) => escape(plain).into_owned(),
            Token::Number(_, fewest, most) => format!("([0-9]{{{fewest},{most}}})"),
            Token::Name(Field::HalfDay) => "(AM|PM)".to_owned(),
            Token::Name(_) => format!("((?:{})[a-z]*)", MONTHS.join("|")),
            Token::Other(any) => (*any).to_owned(),
        };
        if let Token::Number(field, ..) | Token::Name(field) = token {
            fields.push(*field);
        }
    }
    let too_long = |_| Invalid::new("the path is too involved to be read back", "shorten it");
    Ok((Regex::new(&(text + "$")).map_err(too_long)?, fields))
}

/// The period in wall-clock time. A finer field counts only if all the coarser fields are there, since a folder of
/// `%Y/%H` gets events all year.
fn wall_clock_period(values: &BTreeMap<Field, i64>) -> Option<(NaiveDateTime, NaiveDateTime)> {
    let get = |field| values.get(&field).and_then(|&value| u32::try_from(value).ok());
    let year = i32::try_from(get(Field::Year).or(get(Field::ShortYear).map(|year| 2000 + year))?).ok()?;
    let months = |first, count| {
        let start = NaiveDate::from_ymd_opt(year, first, 1)?.and_hms_opt(0, 0, 0)?;
        Some((start, start.checked_add_months(Months::new(count))?))
    };
    let date = match (get(Field::DayOfYear), get(Field::Month).or(get(Field::MonthName)), get(Field::Day)) {
        (Some(day), ..) => NaiveDate::from_yo_opt(year, day)?,
        (_, Some(month), Some(day)) => NaiveDate::from_ymd_opt(year, month, day)?,
        (_, Some(month), None) => return months(month, 1),
        (_, None, _) => return months(1, 12),
    };
    let by_halves = get(Field::HalfDayHour).zip(get(Field::HalfDay)).map(|(hour, half)| hour % 12 + 12 * half);
    let hour = get(Field::Hour).map(|hour| if hour == 24 { 0 } else { hour }).or(by_halves);
    let (minute, second) = (hour.and(get(Field::Minute)), hour.and(get(Field::Minute)).and(get(Field::Second)));
    let seconds = second.map(|_| 1).or(minute.map(|_| 60)).or(hour.map(|_| 3600)).unwrap_or(DAY);
    let start = date.and_hms_opt(hour.unwrap_or(0), minute.unwrap_or(0), second.unwrap_or(0))?;
    Some((start, start.checked_add_signed(TimeDelta::seconds(seconds))?))
}

#[cfg(test)]
mod tests;
