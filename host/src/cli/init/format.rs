//! Recognises what a sample's lines are, and gives the interceptors that turn such lines into JSON objects.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use fancy_regex::Regex;
use weir_parquet::schema::identifier;
use weir_parse::field::Delimiter;

use super::changes::ChangeStream;
use super::configuration::Step;
use super::draft::Line;
use super::fields::count_objects;
use super::flags::{Arguments, FormatName};

static ACCESS_LOG: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^[^{]* \[\d\d/\w{3}/\d{4}(:\d\d){3} [+-]\d{4}\] .*" \d{3}( |$)"#));
static PAIR: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?:^|\s)[A-Za-z_@][\w.-]*=(?:"(?:[^"\\]|\\.)*"|\S*)"#));

const DELIMITERS: [&str; 4] = [",", "tab", ";", "|"];

#[derive(Clone, PartialEq)]
pub enum Format {
    Json,
    Changes(ChangeStream),
    AccessLog,
    Csv { columns: Vec<String>, delimiter: String },
    Logfmt,
    KeyValue,
    Regex,
}

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// The lines that are not blank, as text.
pub fn texts(lines: &[Line]) -> Vec<String> {
    let filled = lines.iter().map(|line| weir_parse::field::line(line)).filter(|line| !line.trim_ascii().is_empty());
    // The format shows in the first thousand lines, and at the start of each.
    filled.take(1000).map(|line| String::from_utf8_lossy(&line[..line.len().min(16 << 10)]).into_owned()).collect()
}

/// Whether there are lines, and at least half of them pass the test.
pub fn mostly(lines: &[String], test: impl Fn(&str) -> bool) -> bool {
    !lines.is_empty() && lines.iter().filter(|line| test(line)).count() * 2 >= lines.len()
}

impl Format {
    /// The format that the flags name or imply, or else the format of the sample.
    pub fn choose(flags: &Arguments, sample: &[Line]) -> Result<Self> {
        let implying = [
            (flags.nginx_format.is_some(), FormatName::AccessLog, "--nginx-format"),
            (flags.regex.is_some(), FormatName::Regex, "--regex"),
            (!flags.columns.is_empty(), FormatName::Csv, "--columns"),
            (flags.delimiter.is_some() && flags.format != Some(FormatName::KeyValue), FormatName::Csv, "--delimiter"),
        ];
        let implied = implying.into_iter().find(|(is_given, ..)| *is_given);
        if let Some((_, _, flag)) = implied.filter(|(_, name, _)| flags.format.is_some_and(|given| given != *name)) {
            bail!("{flag} does not go with this --format\n  help: leave one of them out");
        }
        let (name, lines) = (flags.format.or(implied.map(|(_, name, _)| name)), texts(sample));
        ensure!(
            !lines.is_empty() || (name == Some(FormatName::AccessLog) && flags.nginx_format.is_none()),
            "there is no event to look at yet\n  help: pass --sample FILE with some typical lines"
        );
        Ok(match name {
            Some(FormatName::Json) => Self::Json,
            Some(FormatName::AccessLog) => Self::AccessLog,
            Some(FormatName::Maxwell) => Self::Changes(ChangeStream::Maxwell),
            Some(FormatName::Canal) => Self::Changes(ChangeStream::Canal),
            Some(FormatName::Debezium) => Self::Changes(ChangeStream::debezium(sample)),
            Some(FormatName::Csv) => csv_as_told(flags, &lines)?,
            Some(FormatName::Logfmt) => Self::Logfmt,
            Some(FormatName::KeyValue) => Self::KeyValue,
            Some(FormatName::Regex) => Self::Regex,
            None => Self::recognise(sample).context(
                "the sample is not JSON with an object on each line, an access log, logfmt or CSV with a header\n  \
                 help: describe its lines with --columns a,b,c or with --nginx-format, or with a pattern such as \
                 --regex '^(?<time>\\S+ \\S+) (?<level>\\w+) (?<message>.*)'",
            )?,
        })
    }

    pub fn recognise(sample: &[Line]) -> Option<Self> {
        let (lines, objects) = (texts(sample), count_objects(sample, |_| true));
        let filled = sample.iter().filter(|line| !line.trim_ascii().is_empty()).count();
        let json = || ChangeStream::recognise(sample).map_or(Self::Json, Self::Changes);
        let pairs = |line: &str| PAIR.find_iter(line).take(2).count();
        if mostly(&lines, |line| ACCESS_LOG.is_match(line).unwrap_or(false)) {
            Some(Self::AccessLog)
        } else if let Some(csv) = csv_with_header(&lines) {
            // A last column may hold JSON, so CSV is tried first.
            Some(csv)
        } else if objects > 0 && objects * 2 >= filled {
            Some(json())
        } else if mostly(&lines, |line| pairs(line) == 2) {
            let has_only_pairs = |line: &str| PAIR.try_replacen(line, 0, "").is_ok_and(|rest| rest.trim().is_empty());
            Some(if mostly(&lines, has_only_pairs) { Self::Logfmt } else { Self::KeyValue })
        } else {
            // Stack traces may outnumber the events of a JSON log. A document that is spread over lines has lines that
            // end in an object too, but those are indented.
            let is_indented = mostly(&lines, |line| line.starts_with("  "));
            (objects > 0 && objects * 10 >= filled && !is_indented).then(json)
        }
    }

    /// Whether one chain of interceptors can read both formats.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Json | Self::Changes(_), Self::Json | Self::Changes(_)) => true,
            (Self::Logfmt | Self::KeyValue, Self::Logfmt | Self::KeyValue) => true,
            _ => self == other,
        }
    }

    /// The value of `--format`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Changes(ChangeStream::Maxwell) => "maxwell",
            Self::Changes(ChangeStream::Canal) => "canal",
            Self::Changes(ChangeStream::Debezium { .. }) => "debezium",
            Self::AccessLog => "access-log",
            Self::Csv { .. } => "csv",
            Self::Logfmt => "logfmt",
            Self::KeyValue => "key-value",
            Self::Regex => "regex",
        }
    }

    pub fn steps(&self, flags: &Arguments) -> Result<Vec<Step>> {
        if let Self::Changes(stream) = self {
            return Ok(stream.steps(flags.source_table.as_deref()));
        }
        ensure!(
            flags.source_table.is_none(),
            "--source-table is for a change stream, and the format is {}\n  help: leave the flag out, or pass --format",
            self.name()
        );
        let comment = "Make a JSON object of each line. A line in another format becomes a dead letter.";
        let parse = Step::new("parse", "parse", comment).with("format", self.name());
        Ok(vec![match self {
            Self::Json | Self::Changes(_) => return Ok(Vec::new()),
            Self::AccessLog => parse.with_any("logFormat", flags.nginx_format.as_deref().map(joined_log_format)),
            Self::Csv { columns, delimiter } => parse.with("columns", columns.join(", ")).with("delimiter", delimiter),
            Self::Logfmt => parse,
            Self::KeyValue => parse.with_any("delimiter", flags.delimiter.as_deref().map(delimiter_name)),
            Self::Regex => parse.with("regex", flags.regex.as_ref().context("--format regex needs --regex PATTERN")?),
        }])
    }
}

/// nginx.conf has a `log_format` as several strings in single quotes, which may be pasted as they are.
fn joined_log_format(text: &str) -> String {
    match text.trim() {
        pasted if pasted.starts_with('\'') => pasted.split('\'').skip(1).step_by(2).collect(),
        text => text.to_owned(),
    }
}

/// A properties file cannot hold a value that is only a blank or a control character.
fn delimiter_name(given: &str) -> String {
    match given.as_bytes() {
        b"\t" | b"\\t" => "tab".to_owned(),
        b" " => "space".to_owned(),
        [control] if control.is_ascii_control() => format!("\\u{control:04x}"),
        _ => given.to_owned(),
    }
}

/// The columns of a line, without their quotes. There are none if the line cannot be split.
fn columns_of(line: &str, delimiter: &str) -> Vec<String> {
    let Ok(delimiter) = Delimiter::parse(Some(delimiter)) else { return Vec::new() };
    let spans: Result<Vec<_>, _> = delimiter.columns(line.as_bytes()).collect();
    spans.unwrap_or_default().into_iter().map(|span| line[span].trim().trim_matches('"').to_owned()).collect()
}

/// The names in the line, if it can be a header. pandas leaves the name of its first column empty.
fn header(line: &str, delimiter: &str) -> Option<Vec<String>> {
    let columns = columns_of(line, delimiter);
    let is_name =
        |it: &String| !it.starts_with(|it: char| it.is_ascii_digit() || it == '-') && !it.contains([':', '=']);
    let name = |column: &String| match identifier(column).trim_matches('_') {
        "" => "_".to_owned(),
        name => name.to_ascii_lowercase(),
    };
    let names = Vec::from_iter(columns.iter().map(name));
    (names.len() > 1 && columns.iter().all(is_name) && BTreeSet::from_iter(&names).len() == names.len())
        .then_some(names)
}

/// The first line is a header only if the other lines differ from it, by having a number or a date.
fn csv_with_header(lines: &[String]) -> Option<Format> {
    let (first, rows) = lines.split_first()?;
    DELIMITERS.into_iter().find_map(|delimiter| {
        let columns = header(first, delimiter)?;
        let is_row = |line: &str| {
            let values = columns_of(line, delimiter);
            values.len() == columns.len() && values.iter().any(|it| it.starts_with(|it: char| it.is_ascii_digit()))
        };
        mostly(rows, is_row).then(|| Format::Csv { columns, delimiter: delimiter.to_owned() })
    })
}

fn csv_as_told(flags: &Arguments, lines: &[String]) -> Result<Format> {
    let commonest = || DELIMITERS.into_iter().rev().max_by_key(|it| columns_of(&lines[0], it).len()).unwrap_or(",");
    let delimiter = flags.delimiter.as_deref().map_or_else(|| commonest().to_owned(), delimiter_name);
    let columns = match &flags.columns[..] {
        [] => header(&lines[0], &delimiter).context("the CSV has no header\n  help: pass its names with --columns")?,
        given => given.iter().map(|name| name.trim().to_owned()).collect(),
    };
    Ok(Format::Csv { columns, delimiter })
}
