//! Chooses the table's columns. They are inferred from the sample, and then mended where a sample misleads.

use anyhow::{Context, Result};
use weir_parquet::fill::TimeRules;
use weir_parquet::infer::Inference;
use weir_parquet::schema::{Field, Schema, Type, folded};
use weir_parse::json::{Path, Step};

use super::changes::ChangeStream;
use super::configuration::PARTITION_COLUMN;
use super::draft::Line;
use super::fields::Fields;
use super::format::Format;
use super::request::Request;
use super::time::Time;

const ACCESS_LOG: &str = "time TIMESTAMP, remote_addr STRING, ident STRING, remote_user STRING, method STRING, \
    path STRING, protocol STRING, status INT, bytes BIGINT, referer STRING, user_agent STRING, request STRING, \
    unparsed STRING";

/// Words in the names of measurements, whose values may have a fraction even if the sample's values have none.
const MEASURES: &str = "amount avg balance celsius cost cpu discount distance duration elapsed fee height humidity lat \
    latency latitude lng load lon longitude mean millis ms pct percent price rate rating ratio revenue rt score sec \
    seconds secs speed tax temp temperature time took total usage value weight";
/// The last words in the names of numbers that are always whole.
const COUNTS: &str = "attempt attempts bytes code count errno errors id index length level line num number offset \
    partition pid port quantity retries seq size status type version";

pub struct Columns {
    pub schema: Schema,
    /// The keys `parquet.column.<name>`: each column that no field of its own name fills, and what fills it.
    pub sources: Vec<(String, String)>,
}

impl Columns {
    pub fn choose(
        format: &Format,
        time: &Time,
        request: &Request,
        events: &[Line],
        fields: &Fields,
        times: &TimeRules,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let mut inference = Inference::new(times);
        events.iter().for_each(|event| _ = inference.add(event));
        let is_usual_access_log = *format == Format::AccessLog && request.flags.nginx_format.is_none();
        let schema = inference.schema().or_else(|| is_usual_access_log.then(|| Schema { columns: Vec::new() }));
        let schema =
            schema.context("no event of the sample has a field\n  help: check --format, or pass --sample FILE")?;
        let mut columns = Self { schema, sources: Vec::new() };
        match format {
            Format::AccessLog => columns.shape_access_log(is_usual_access_log),
            Format::Changes(stream) => {
                stream.shape(&mut columns, events, times, notes);
                // Canal's messages declare their types.
                let is_row = |it: &&mut Field| {
                    *stream != ChangeStream::Canal && ["data", "before", "after"].contains(&&*it.name)
                };
                for row in columns.schema.columns.iter_mut().filter(is_row) {
                    allow_fractions(std::slice::from_mut(row), fields, &[]);
                }
                columns.align("before", "after");
            }
            _ => allow_fractions(&mut columns.schema.columns, fields, &[]),
        }
        let paths = time.field().and_then(|list| Path::parse_list(list).ok()).unwrap_or_default();
        paths.iter().for_each(|path| make_timestamp(&mut columns.schema.columns, path.steps()));
        if matches!(time, Time::StartOfLine | Time::KafkaRecord) {
            columns.add_header("event_time", Type::Timestamp, "timestamp");
        }
        // Changes within one second have no other order.
        if matches!(format, Format::Changes(_)) && request.is_from_kafka() {
            columns.add_header("kafka_partition", Type::Int, "partition");
            columns.add_header("kafka_offset", Type::BigInt, "offset");
        }
        [PARTITION_COLUMN, "extra"].into_iter().for_each(|name| columns.rename(name));
        Ok(columns)
    }

    /// Gives each column its type, and adds those that are missing.
    pub fn set_all<const N: usize>(&mut self, types: [(&str, Type); N]) {
        for (name, r#type) in types {
            match self.schema.position(name) {
                Some(index) => self.schema.columns[index].r#type = r#type,
                None => self.schema.columns.push(Field::new(name, r#type)),
            }
        }
    }

    pub fn add_header(&mut self, name: &str, r#type: Type, header: &str) {
        let name = self.unused(name);
        self.schema.columns.push(Field::new(&name, r#type));
        self.sources.push((name, format!("%{{{header}}}")));
    }

    /// Gives two columns of one shape the wider types of either, since the sample may have values in only one of them.
    fn align(&mut self, one: &str, other: &str) {
        let Some((one, other)) = self.schema.position(one).zip(self.schema.position(other)) else { return };
        let Ok([one, other]) = self.schema.columns.get_disjoint_mut([one, other]) else { return };
        let (Type::Struct(one), Type::Struct(other)) = (&mut one.r#type, &mut other.r#type) else { return };
        for (one, other) in one.iter_mut().zip(other).filter(|(one, other)| one.name == other.name) {
            if let (Type::BigInt, Type::Double) | (Type::Double, Type::BigInt) = (&one.r#type, &other.r#type) {
                (one.r#type, other.r#type) = (Type::Double, Type::Double);
            }
        }
    }

    /// Frees a name that the table needs for itself.
    fn rename(&mut self, name: &str) {
        if let Some(index) = self.schema.position(name) {
            let renamed = self.unused(&format!("event_{name}"));
            self.schema.columns[index].name.clone_from(&renamed);
            self.sources.push((renamed, name.to_owned()));
        }
    }

    fn unused(&self, name: &str) -> String {
        let mut name = name.to_owned();
        while self.schema.position(&name).is_some() {
            name.push('_');
        }
        name
    }

    /// The guest `parse` says which fields there are and which are numbers, so the sample's values do not count.
    fn shape_access_log(&mut self, is_usual: bool) {
        let mut known: Schema = ACCESS_LOG.parse().expect("the columns are a constant");
        let is_wanted = |name: &str| {
            is_usual
                || name == "unparsed"
                || self.schema.position(if name == "request" { "method" } else { name }).is_some()
        };
        known.columns.retain(|column| is_wanted(&column.name));
        for Field { name, r#type, .. } in &self.schema.columns {
            let r#type = match name.as_str() {
                "request_time" | "connection_time" | "gzip_ratio" => Type::Double,
                "time_iso8601" | "msec" => Type::Timestamp,
                _ if *r#type == Type::BigInt => Type::BigInt,
                _ => Type::String,
            };
            known.columns.extend(known.position(name).is_none().then(|| Field::new(name, r#type)));
        }
        self.schema = known;
    }
}

/// A `BIGINT` cannot become a `DOUBLE` later, so a whole number is a `DOUBLE` from the start if its name is that of a
/// measurement, or if the sample has only zeros, which is how many programs write 0.0.
fn allow_fractions(columns: &mut [Field], fields: &Fields, parent: &[String]) {
    for Field { name, r#type, .. } in columns {
        let (path, mut r#type) = ([parent, &[folded(name)]].concat(), r#type);
        while let Type::Array(item) = r#type {
            r#type = item;
        }
        match (&mut *r#type, fields.find(&path)) {
            (Type::Struct(members), _) => allow_fractions(members, fields, &path),
            // The versions 1.1 and 1.10 are one number.
            (Type::Double, _)
                if words_of(name).last().is_some_and(|word| ["version", "ver", "release"].contains(&&**word)) =>
            {
                *r#type = Type::String;
            }
            (Type::BigInt, Some(seen)) if !seen.has_long_value => {
                let words = words_of(name);
                let is_in = |list: &str, word: &String| list.split(' ').any(|known| known == word);
                let is_measure = !seen.has_other_than_zero || words.iter().any(|word| is_in(MEASURES, word));
                if is_measure && !words.last().is_some_and(|word| is_in(COUNTS, word)) {
                    *r#type = Type::Double;
                }
            }
            _ => {}
        }
    }
}

/// Words are parted by `_` or by a capital, as in `total_price` and `durationMs`.
fn words_of(name: &str) -> Vec<String> {
    let (mut parted, mut is_after_lower) = (String::new(), false);
    for character in name.chars() {
        parted.extend((is_after_lower && character.is_uppercase()).then_some('_'));
        parted.push(character.to_ascii_lowercase());
        is_after_lower = character.is_lowercase();
    }
    parted.split('_').map(str::to_owned).collect()
}

/// One broken clock in the sample makes the inferred type of the time a `STRING` or a number.
fn make_timestamp(columns: &mut [Field], path: &[Step]) {
    let [Step::Key(name), rest @ ..] = path else { return };
    match columns.iter_mut().find(|column| folded(&column.name) == folded(name)).map(|column| &mut column.r#type) {
        Some(Type::Struct(members)) => make_timestamp(members, rest),
        Some(r#type @ (Type::String | Type::BigInt | Type::Double)) if rest.is_empty() => *r#type = Type::Timestamp,
        _ => {}
    }
}
