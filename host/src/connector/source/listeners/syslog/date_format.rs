//! A pattern of Java's `SimpleDateFormat`, for reading, as one of chrono's.

use chrono::FixedOffset;
use chrono::format::{Item, Parsed, StrftimeItems, parse, parse_and_remainder};
use weir_core::config::{Invalid, Value, Zone};
use weir_java_syntax::date_pattern::{self, Lexed, Token};

use super::time::{Clock, instant};

#[derive(Clone)]
pub struct DateFormat {
    items: Vec<Item<'static>>,
    /// A zone's name or offset follows the items.
    ends_with_zone: bool,
}

impl Value for DateFormat {
    const KIND: &'static str = "Java date pattern";

    fn parse(text: &str) -> Result<Self, Invalid> {
        let help = "use the letters y M d E H h a m s S Z X and a last z, and put other letters in single quotes";
        let Lexed { tokens, has_open_quote } = date_pattern::lex(text);
        let (mut format, mut ends_with_zone) = (String::new(), false);
        let mut tokens = tokens.into_iter().peekable();
        while let Some(token) = tokens.next() {
            let (letter, width) = match token {
                Token::Letters(letter, width) => (letter, width),
                Token::Literal(literal) => {
                    format += &literal.replace('%', "%%");
                    continue;
                }
            };
            // chrono's fraction of any length takes its own dot.
            let is_fraction = letter == 'S' && format.ends_with('.');
            format.truncate(format.len() - usize::from(is_fraction));
            format += match (letter, width) {
                ('y' | 'Y', 2) => "%y",
                ('y' | 'Y', _) => "%Y",
                ('M', 3..) => "%B",
                ('M', _) => "%m",
                ('d', _) => "%d",
                ('E', _) => "%A",
                ('H', _) => "%H",
                ('h', _) => "%I",
                ('a', _) => "%p",
                ('m', _) => "%M",
                ('s', _) => "%S",
                ('S', _) if is_fraction => "%.f",
                ('S', 6) => "%6f",
                ('S', _) => "%3f",
                ('z' | 'Z', _) if tokens.peek().is_none() => {
                    ends_with_zone = true;
                    ""
                }
                ('Z' | 'X', _) => "%#z",
                _ => return Err(Invalid::new(format!("Weir cannot read the letter {letter} in {text:?}"), help)),
            };
        }
        let items = StrftimeItems::new(&format).parse_to_owned().ok().filter(|_| !has_open_quote);
        let items = items.ok_or_else(|| Invalid::new(format!("{text:?} is not a date pattern"), help))?;
        Ok(Self { items, ends_with_zone })
    }
}

impl DateFormat {
    /// In epoch milliseconds. As in Java, text after the time is ignored, and a missing part is the first of its range.
    pub fn read(&self, text: &str, clock: Clock) -> Option<i64> {
        let mut parts = Parsed::new();
        let rest = parse_and_remainder(&mut parts, text, self.items.iter()).ok()?.trim();
        let named = if self.ends_with_zone { Zone::named(rest) } else { Some(clock.zone) };
        if named.is_none() {
            parse(&mut parts, rest, StrftimeItems::new("%#z")).ok()?;
        }
        let zone = parts.offset().and_then(FixedOffset::east_opt).map(Zone::Fixed).or(named)?;
        let hour = parts.hour_div_12().unwrap_or(0) * 12 + parts.hour_mod_12().unwrap_or(0);
        let [minute, second, nano] = [parts.minute(), parts.second(), parts.nanosecond()].map(|it| it.unwrap_or(0));
        let in_year = |year| {
            let date = chrono::NaiveDate::from_ymd_opt(year, parts.month().unwrap_or(1), parts.day().unwrap_or(1))?;
            instant(date.and_hms_nano_opt(hour, minute, second.min(59), nano)?, zone)
        };
        let year = parts.year().or(parts.year_mod_100().map(|year| year + if year < 69 { 2000 } else { 1900 }));
        Some(year.map_or_else(|| clock.in_likely_year(in_year), in_year)?.timestamp_millis())
    }
}
