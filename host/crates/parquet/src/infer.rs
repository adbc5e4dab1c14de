//! Finds a schema that sample events fit.
//!
//! A field gets the first type that all of its values fit, as the filler judges them. Every value fits a `STRING`, so
//! no sample that has a JSON object is refused by the schema that was inferred from it.

use foldhash::HashMap;
use weir_parse::json::{self, Node, Parser};

use crate::fill::{Fit, TimeReader, TimeRules, name_of, put_scalar};
use crate::schema::{Field, MAX_LEAVES, Schema, Type, folded, identifier};

/// Values that are deeper than this are kept as JSON text.
const MAX_DEPTH: usize = 10;
/// An object with more keys than this, over all samples, has data for keys.
const MAX_FIELDS: usize = 250;

const CANDIDATES: [Type; 6] =
    [Type::Boolean, Type::Date, Type::Timestamp, Type::BigInt, Type::Decimal { precision: 38, scale: 0 }, Type::Double];

/// A number is taken for a time only if its field's name ends with one of these words.
const TIME_WORDS: [&str; 14] = [
    "time",
    "timestamp",
    "ts",
    "es",
    "at",
    "date",
    "datetime",
    "created",
    "updated",
    "modified",
    "ms",
    "millis",
    "epoch",
    "t",
];

/// What one field has held in all the samples so far.
#[derive(Default)]
enum Seen {
    #[default]
    Nothing,
    /// Holds the candidates that every value has fitted.
    Plain(Vec<Type>),
    Array(Box<Seen>),
    Object(Fields),
    Map,
}

#[derive(Default)]
struct Fields {
    all: Vec<(String, Seen)>,
    by_folded: HashMap<String, usize>,
}

pub struct Inference {
    parser: Parser,
    root: Fields,
    judge: Judge,
}

struct Judge {
    times: TimeReader,
    row: Vec<u8>,
    unescaped: Vec<u8>,
}

impl Inference {
    pub fn new(times: &TimeRules) -> Self {
        let judge = Judge { times: TimeReader::new(times), row: Vec::new(), unescaped: Vec::new() };
        Self { parser: Parser::default(), root: Fields::default(), judge }
    }

    /// The error says why the body has no JSON object to learn from.
    pub fn add(&mut self, body: &[u8]) -> Result<(), &'static str> {
        let document = self.parser.parse(weir_parse::field::line(body)).map_err(|error| error.reason())?;
        self.judge.add_members(&mut self.root, document.root(), MAX_LEAVES, 1);
        Ok(())
    }

    /// The columns, in the order in which they were first seen. `None` if no sample has had a field.
    pub fn schema(&self) -> Option<Schema> {
        // Half of the limit is left for the columns that a user adds.
        let mut room = MAX_LEAVES / 2;
        let fits = |column: &Field| room.checked_sub(column.r#type.leaves().len()).map(|left| room = left).is_some();
        let columns = Vec::from_iter(self.root.fields().into_iter().filter(fits));
        (!columns.is_empty()).then_some(Schema { columns })
    }
}

impl Judge {
    fn add_members(&mut self, fields: &mut Fields, object: Node, most: usize, depth: usize) {
        for member in object.children() {
            let name = identifier(&name_of(member.key()));
            let index = match fields.by_folded.get(&folded(&name)) {
                Some(&index) => index,
                None if name.is_empty() || fields.all.len() > most => continue,
                None => {
                    fields.by_folded.insert(folded(&name), fields.all.len());
                    fields.all.push((name, Seen::Nothing));
                    fields.all.len() - 1
                }
            };
            let (name, seen) = &mut fields.all[index];
            self.add_value(seen, member, name, depth);
        }
    }

    fn add_value(&mut self, seen: &mut Seen, node: Node, name: &str, depth: usize) {
        let first = node.value()[0];
        if matches!(seen, Seen::Nothing) {
            *seen = match first {
                b'n' => return,
                b'{' if depth < MAX_DEPTH => Seen::Object(Fields::default()),
                b'[' if depth < MAX_DEPTH => Seen::Array(Box::default()),
                _ => Seen::Plain(CANDIDATES.into()),
            };
        }
        match (&mut *seen, first) {
            (_, b'n') | (Seen::Map, b'{') => {}
            (Seen::Plain(types), _) => types.retain(|r#type| self.suits(node.value(), r#type, name)),
            (Seen::Array(item), b'[') => node.children().for_each(|it| self.add_value(item, it, name, depth + 1)),
            (Seen::Object(fields), b'{') => {
                self.add_members(fields, node, MAX_FIELDS, depth + 1);
                if fields.all.len() > MAX_FIELDS {
                    *seen = Seen::Map;
                }
            }
            _ => *seen = Seen::Plain(Vec::new()),
        }
    }

    /// Quoted digits stay text, because a later value of such a field is often not a number.
    fn suits(&mut self, value: &[u8], r#type: &Type, name: &str) -> bool {
        let text = json::text(value, &mut self.unescaped).unwrap_or_default();
        let is_numeric = text.iter().all(|byte| byte.is_ascii_digit() || b".eE+".contains(byte));
        let is_apt = match r#type {
            Type::Boolean => matches!(value[0], b't' | b'f'),
            Type::Date => value[0] == b'"' && !is_numeric && !text.contains(&b':'),
            Type::Timestamp => !is_numeric || is_name_of_time(name),
            Type::Double => value[0] != b'"' || matches!(text, b"NaN" | b"Infinity" | b"-Infinity"),
            _ => value[0] != b'"' && !value.iter().any(|byte| b".eE".contains(byte)),
        };
        self.row.clear();
        let is_enough = |fit| fit == Fit::Exact || *r#type == Type::Timestamp;
        is_apt && put_scalar(&mut self.row, text, r#type, &mut self.times).is_ok_and(is_enough)
    }
}

/// Whether a field of this name is likely to hold a time. Words are parted by `_` or by a capital, as in `created_at`
/// and `eventTime`.
pub fn is_name_of_time(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let ends_with = |word: &&str| {
        lower.strip_suffix(word).is_some_and(|start| {
            let is_capital = name[start.len()..].starts_with(char::is_uppercase) && name != name.to_ascii_uppercase();
            start.is_empty() || start.ends_with('_') || is_capital || word.starts_with("time")
        })
    };
    TIME_WORDS.iter().any(ends_with)
}

impl Fields {
    fn fields(&self) -> Vec<Field> {
        self.all.iter().map(|(name, seen)| Field::new(name, seen.r#type())).collect()
    }
}

impl Seen {
    fn r#type(&self) -> Type {
        let is_data = |(name, _): &(String, Seen)| name.starts_with(|it: char| it.is_ascii_digit());
        match self {
            Self::Nothing => Type::String,
            Self::Plain(types) => types.first().cloned().unwrap_or(Type::String),
            Self::Array(item) => Type::Array(item.r#type().into()),
            Self::Object(fields) if !fields.all.iter().all(is_data) => Type::Struct(fields.fields()),
            Self::Object(_) | Self::Map => Type::Map(Type::String.into(), Type::String.into()),
        }
    }
}
