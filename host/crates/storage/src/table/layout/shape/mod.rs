//! Reads a sink's path template backwards: which folders and names the sink could make, and what they say of their
//! events.

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{DateTime, TimeDelta};
use fancy_regex::{Regex, RegexBuilder, escape};
use weir_core::config::Zone;

use super::template::{DEFAULT_PARTITION, Part, Template};

/// Flume's default suffix, which files from before a change of the key still have, and the suffix of `hdfs dfs -put`.
const OTHER_IN_USE_SUFFIXES: [&str; 2] = [".tmp", "._COPYING_"];

/// What Flume puts around the name of an open file. Weir's own open files are in staging.
#[derive(Clone)]
pub struct InUse {
    pub prefix: String,
    pub suffix: String,
}

/// What a file's path says of its events.
#[derive(Debug, Default, PartialEq)]
pub struct PathValues {
    pub headers: Vec<(String, String)>,
    /// The earliest time for which the time escapes give this path, in milliseconds since the epoch. If the path has no
    /// year, the time is in 2000.
    pub time: Option<i64>,
}

/// The set of paths that a sink's template can make.
pub struct Shape {
    /// The template of the folders below the root. Empty if there are none.
    pub folders: String,
    levels: Vec<Level>,
    name: Level,
    /// The expressions that read a path's folders, and a file's name.
    decoders: [Regex; 2],
    partitions: Regex,
    partitions_and_parents: Regex,
    zone: Zone,
    extension: String,
    in_use: InUse,
}

/// The template of one name in the path.
#[derive(Default)]
struct Level {
    /// The text before the first escape.
    start: String,
    /// A regular expression with a group for each of the fields.
    pattern: String,
    fields: Vec<Field>,
    /// Every event has this level. Otherwise the level is only headers, and an event that lacks them has no such
    /// folder.
    is_certain: bool,
}

enum Field {
    Header(String),
    Time { letter: char, pattern: &'static str },
    Machine,
}

impl Shape {
    pub fn new(template: &Template, zone: Zone, extension: &str, in_use: InUse) -> Self {
        let text = template.text().replace("%%", "\0").replace("%D", "%m/%d/%y").replace('\0', "%%");
        let (folders, name) = text.rsplit_once('/').unwrap_or(("", &text));
        let levels = folders.split('/').filter(|level| !["", "."].contains(level)).map(Level::of).collect();
        Self::of(folders, levels, Level::of(name), zone, extension, in_use)
    }

    /// The shape of a sink that puts all files in the root, under names that say nothing of their events.
    pub fn flat(extension: &str, in_use: InUse) -> Self {
        Self::of("", Vec::new(), Level::default(), Zone::UTC, extension, in_use)
    }

    fn of(folders: &str, levels: Vec<Level>, name: Level, zone: Zone, extension: &str, in_use: InUse) -> Self {
        let strict: String = levels.iter().map(|level| level.folder(&level.pattern)).collect();
        // Hive takes any value for a column, so `dt=unknow` is a partition of `dt=%Y-%m-%d`.
        let loose = levels.iter().map(|level| match level.start.split_once('=') {
            Some((column, _)) => level.folder(&format!("{}=[^/]*", escape(column))),
            None => level.folder(&level.pattern),
        });
        let loose: Vec<_> = loose.collect();
        let beginnings: Vec<_> = (0..=loose.len()).map(|depth| loose[..depth].concat()).collect();
        Self {
            folders: folders.to_owned(),
            decoders: [whole(&strict), whole(&format!(r"{}\.[0-9]{{10,}}[^/]*", name.pattern))],
            partitions: whole(&loose.concat()),
            partitions_and_parents: whole(&beginnings.join("|")),
            levels,
            name,
            zone,
            extension: extension.to_owned(),
            in_use,
        }
    }

    /// Whether the sink could put files in this folder below its root.
    pub fn is_partition(&self, folder: &str) -> bool {
        self.fits(&self.partitions, folder)
    }

    /// Whether the sink could put files in this folder, or in a folder below it.
    pub fn leads_to_partitions(&self, folder: &str) -> bool {
        self.fits(&self.partitions_and_parents, folder)
    }

    fn fits(&self, folders: &Regex, folder: &str) -> bool {
        let is_spelt_out =
            |name: &str| self.levels.iter().any(|level| !level.start.is_empty() && name.starts_with(&level.start));
        let is_foreign = |name: &str| name == "_weir" || (name.starts_with(['_', '.']) && !is_spelt_out(name));
        !folder.split('/').any(is_foreign) && folders.is_match(&with_slash(folder)).unwrap_or(false)
    }

    /// Whether a file of this name is still being written, or was when its writer died.
    pub fn is_in_use(&self, name: &str) -> bool {
        let InUse { prefix, suffix } = &self.in_use;
        let is_marked_by = |suffix: &str| {
            let rest = name.strip_suffix(suffix).filter(|_| !suffix.is_empty());
            rest.is_some_and(|rest| !self.extension.ends_with(suffix) || rest.ends_with(&self.extension))
        };
        let is_final = |name: &str| self.decoders[1].is_match(name).unwrap_or(false) && !name.ends_with(".crc");
        let has_only_a_prefix = !prefix.is_empty() && suffix.is_empty();
        OTHER_IN_USE_SUFFIXES.into_iter().chain([suffix.as_str()]).any(is_marked_by)
            || (has_only_a_prefix && name.strip_prefix(prefix).is_some_and(is_final))
    }

    /// Reads a file's path below the root. A folder or a name that the template could not have made gives no values.
    /// Where two headers are in one name, the first header gets as little text as possible.
    pub fn values(&self, file: &str) -> PathValues {
        let (folder, name) = file.rsplit_once('/').unwrap_or(("", file));
        let (mut headers, mut shown) = (Vec::<(String, String)>::new(), Vec::new());
        let folder = with_slash(folder);
        let parts = [(folder.as_str(), &self.levels[..]), (name, std::slice::from_ref(&self.name))];
        for ((text, levels), decoder) in parts.into_iter().zip(&self.decoders) {
            let Ok(Some(groups)) = decoder.captures(text) else { continue };
            for (field, group) in levels.iter().flat_map(|level| &level.fields).zip(groups.iter().skip(1)) {
                let text = group.map(|group| group.as_str()).filter(|text| *text != DEFAULT_PARTITION).unwrap_or("");
                match field {
                    Field::Header(name) if headers.iter().all(|(known, _)| known != name) => {
                        headers.push((name.clone(), unescape(text)));
                    }
                    Field::Time { letter, pattern } => shown.push((*letter, *pattern, text)),
                    Field::Header(_) | Field::Machine => {}
                }
            }
        }
        PathValues { headers, time: earliest_time(&shown, self.zone) }
    }

    /// Whether the first folder level is `name=value`. If so, a query reads only the partitions' folders, and never
    /// looks into `_weir`.
    pub fn has_hive_partitions(&self) -> bool {
        matches!(self.columns().first(), Some((Some(_), _)))
    }

    /// For each folder level below the root: its Hive column if it is written `name=…`, and whether it has an escape.
    pub fn columns(&self) -> Vec<(Option<&str>, bool)> {
        let named = self.levels.iter().map(|level| (level.start.split_once('='), !level.fields.is_empty()));
        named.map(|(name, varies)| (name.map(|(name, _)| name), varies)).collect()
    }
}

impl Level {
    fn of(text: &str) -> Self {
        let (mut level, template) = (Self::default(), Template::parse(text).expect("it is a part of a template"));
        for part in template.parts() {
            let (pattern, field) = match *part {
                Part::Text(ref text) => {
                    level.pattern += &escape(text);
                    level.start += if level.fields.is_empty() { text } else { "" };
                    level.is_certain |= !text.is_empty();
                    continue;
                }
                Part::Unknown(_) => continue,
                Part::Header(index) => ("[^/]*?", Field::Header(template.headers()[index].clone())),
                Part::Machine(_) => ("[^/]+?", Field::Machine),
                Part::Time { letter, pattern, .. } => (time_pattern(letter), Field::Time { letter, pattern }),
            };
            level.pattern += &format!("({pattern})");
            level.is_certain |= !matches!(field, Field::Header(_));
            level.fields.push(field);
        }
        level
    }

    fn folder(&self, pattern: &str) -> String {
        format!("(?:{pattern}/){}", if self.is_certain { "" } else { "?" })
    }
}

fn time_pattern(letter: char) -> &'static str {
    match letter {
        'Y' => "[0-9]{4,5}?",
        'j' => "[0-9]{3}",
        'n' | 'e' | 'k' | 'l' => "[0-9]{1,2}",
        'a' | 'A' | 'b' | 'B' | 'p' => "[A-Za-z]+?",
        'z' => "[+-][0-9]{4}",
        's' | 't' => "-?[0-9]+",
        'c' => "[A-Za-z]{3} [A-Za-z]{3} [0-9]{1,2} [0-9:]{8} [0-9]{4}",
        _ => "[0-9]{2}",
    }
}

fn whole(pattern: &str) -> Regex {
    let regex = RegexBuilder::new(&format!("^(?:{pattern})$")).delegate_size_limit(usize::MAX).build();
    regex.expect("all text in it is escaped")
}

fn with_slash(folder: &str) -> String {
    if folder.is_empty() { String::new() } else { format!("{folder}/") }
}

/// `shown` has each escape's letter, its pattern and its text.
fn earliest_time(shown: &[(char, &str, &str)], zone: Zone) -> Option<i64> {
    let number =
        |wanted| shown.iter().find(|(letter, ..)| *letter == wanted).map(|(.., text)| text.parse::<i64>().ok());
    if let Some(exact) = number('t').or(number('s').map(|seconds| seconds?.checked_mul(1000))) {
        return exact;
    }
    let mut parsed = Parsed::new();
    shown.first()?;
    for &(letter, pattern, text) in shown {
        match letter {
            'Y' => parsed.set_year(text.parse().ok()?),
            _ => parse(&mut parsed, text, StrftimeItems::new(pattern)),
        }
        .ok()?;
    }
    // Setting a field that is already set fails, so these defaults fill in only what the path lacks.
    if parsed.year_mod_100().is_none() {
        parsed.set_year(2000).ok();
    }
    if parsed.ordinal().is_none() {
        parsed.set_month(1).ok();
        parsed.set_day(1).ok();
    }
    parsed.set_ampm(false).ok();
    parsed.set_hour12(12).ok();
    parsed.set_minute(0).ok();
    let wall = parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?).and_utc();
    let back_by = |seconds: i32| wall.checked_sub_signed(TimeDelta::seconds(seconds.into()));
    if let Some(offset) = parsed.offset() {
        return back_by(offset).map(|instant| instant.timestamp_millis());
    }
    // Near a change of the clocks, either offset may apply. The hour that is skipped in spring starts at the instant
    // when it ends.
    let offset_near = |days| Some(zone.offset_at(wall.checked_add_signed(TimeDelta::days(days))?).local_minus_utc());
    let candidates = [-1, 1].into_iter().filter_map(|days| back_by(offset_near(days)?));
    let is_reached = |instant: &DateTime<_>| zone.local(*instant).naive_local() >= wall.naive_utc();
    candidates.filter(is_reached).min().map(|instant| instant.timestamp_millis())
}

/// Undoes Hive's escapes, each of which is one character. Any other `%` is plain text, as in Flume's folders.
pub fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) => plain.extend([char::from(code)].into_iter().chain(piece[2..].chars())),
            None => plain.extend(["%", piece]),
        }
    }
    plain
}

#[cfg(test)]
mod tests;
