//! Makes a typed row of an event, from the JSON that ends its line and from its headers.
//!
//! Nothing changes in silence. Each part of an event's body is held exactly by a column, or is kept in the `extra`
//! column, or the event is refused with a reason that names the column.

mod extra;
mod mapping;
mod members;
mod number;
mod restore;
mod scalar;
mod time;
mod values;

use base64::prelude::{BASE64_STANDARD, Engine};
use weir_core::event::Batch;
use weir_parse::json::{self, Document, Parser};

pub use self::extra::ExtraFields;
use self::extra::{Extra, Held};
pub use self::mapping::{Mapping, Source};
use self::members::Names;
pub(crate) use self::members::name_of;
pub use self::restore::Restorer;
pub(crate) use self::scalar::{Fit, put as put_scalar};
pub(crate) use self::time::TimeReader;
pub use self::time::{TimeFormat, TimeRules};
use self::values::{Filled, Mismatch, Target, Values};
use crate::row::{NULL, put_bytes};
use crate::schema::Schema;

const HELP: &str =
    "widen it, give the field a second column with parquet.column.<name>, or set parquet.onMismatch = keep";
const MOST_ROW_BYTES: usize = 128 << 20;

struct Column {
    name: String,
    target: Target,
    /// `None` if the field of the column's own name fills it.
    source: Option<Source>,
    is_extra: bool,
}

pub struct Filler {
    parser: Parser,
    row: RowBuilder,
    keeps_mismatches: bool,
    /// Some column has a path, so one field may fill two columns.
    has_paths: bool,
    mismatches: u64,
}

struct RowBuilder {
    columns: Vec<Column>,
    names: Names,
    values: Values,
    extra: Extra,
    /// The headers of this event that their columns do not hold exactly, as the members of an object.
    headers: Vec<u8>,
}

impl Filler {
    /// The schema must have the columns that [`Mapping::complete`] adds.
    pub fn new(schema: &Schema, mapping: &Mapping) -> Self {
        let columns = Vec::from_iter(schema.columns.iter().map(|column| Column {
            name: column.name.clone(),
            target: Target::new(&column.r#type),
            source: mapping.source_of(&column.name).cloned(),
            is_extra: mapping.is_extra(&column.name),
        }));
        let names = Names::new(columns.iter().map(|it| (it.source.is_none() && !it.is_extra).then_some(&*it.name)));
        let values = Values::new(TimeReader::new(&mapping.times));
        let has_paths = columns.iter().any(|column| matches!(column.source, Some(Source::Path(_))));
        let row = RowBuilder { columns, names, values, extra: Extra::default(), headers: Vec::new() };
        Self { parser: Parser::default(), row, keeps_mismatches: mapping.keeps_mismatches, has_paths, mismatches: 0 }
    }

    /// Calls `take` for each event in turn, with its row or with the reason for which it has none.
    pub fn fill(&mut self, batch: &Batch, mut take: impl FnMut(Result<&[u8], String>)) {
        self.row.values.times.now = chrono::Utc::now().timestamp_millis();
        for (event, body) in batch.bodies().iter().enumerate() {
            let line = weir_parse::field::line(body);
            let document = self.parser.parse(line).map_err(|error| error.reason().to_owned()).and_then(in_utf8);
            let header = |name: &str| batch.header(name)?.get(event);
            let document = document.as_ref().map_err(String::as_str);
            let mut filled = self.row.fill_columns(document, line, header, self.keeps_mismatches);
            // A value that one column refuses is not lost if another column holds it.
            if filled.is_err() && self.has_paths && document.is_ok() {
                let lenient = self.row.fill_columns(document, line, header, true);
                let Values { mismatches, held, .. } = &self.row.values;
                if mismatches.iter().all(|&node| node > 0 && held[node] == Held::All) {
                    filled = lenient;
                }
            }
            let row = filled.and_then(|extra_at| self.row.finish(document.ok(), line, extra_at));
            self.mismatches += if row.is_ok() { self.row.values.mismatches.len() as u64 } else { 0 };
            take(row.map(|()| &*self.row.values.row));
        }
    }

    /// The fields that have gone to `extra`, or that would have if there were such a column.
    pub fn extra_fields(&mut self) -> &mut ExtraFields {
        &mut self.row.extra.fields
    }

    /// How many values and bodies have become nulls since the last call, because they did not fit.
    pub fn take_mismatches(&mut self) -> u64 {
        std::mem::take(&mut self.mismatches)
    }
}

fn in_utf8(document: Document) -> Result<Document, String> {
    let is_text = |bytes: &[u8]| simdutf8::basic::from_utf8(bytes).is_ok();
    if is_text(document.root().value()) && is_text(document.prefix) {
        return Ok(document);
    }
    let mut nodes = (1..document.nodes()).map(|number| document.node(number));
    let culprit = nodes.find(|it| it.value()[0] == b'"' && !is_text(it.value()) && !it.key().is_empty());
    let culprit = culprit.map_or("the line".to_owned(), |it| format!("the field {:.100}", name_of(it.key())));
    Err(format!("{culprit} is not UTF-8"))
}

impl RowBuilder {
    /// Fills all columns but `extra`, and returns that column's place in the row.
    fn fill_columns<'h>(
        &mut self,
        document: Result<&Document, &str>,
        line: &[u8],
        header: impl Fn(&str) -> Option<&'h [u8]>,
        keeps_mismatches: bool,
    ) -> Result<Option<usize>, String> {
        let Self { columns, names, values, headers, .. } = self;
        values.begin(line.len(), keeps_mismatches);
        headers.clear();
        let document = match document {
            Ok(document) => Some(document),
            Err(_) if keeps_mismatches => None,
            Err(cause) => return Err(format!("no column can be filled: {cause} (help: see parquet.onMismatch)")),
        };
        let (mut left, mut extra_at) = (0, None);
        if let Some(document) = document {
            values.has_escapes = memchr::memchr(b'\\', document.root().value()).is_some();
            values.held.resize(document.nodes(), Held::Nothing);
            left = names.assign(document.root(), &mut values.slots);
        }
        for (slot, Column { name, target, source, is_extra }) in columns.iter().enumerate() {
            let filled: Filled = match (source, document) {
                _ if *is_extra => {
                    // The column's value is known last, and is moved here then.
                    extra_at = Some(values.row.len());
                    continue;
                }
                (Some(Source::Header(name)), _) if let Some(text) = header(name) => {
                    values.put_text(text, &target.r#type).inspect(|held| keep_header(headers, name, text, *held))
                }
                (Some(Source::Path(path)), Some(document)) => values.put_path(document, path, target),
                (None, Some(document)) => {
                    values.put_slot(document, slot, target).inspect(|held| left -= usize::from(*held == Held::All))
                }
                _ => values.put_missing(),
            };
            if let Err(mismatch) = filled {
                let Mismatch { path, r#type, misfit } = *mismatch;
                let kind = r#type.to_string();
                let kind = kind.split('<').next().unwrap_or_default();
                return Err(format!("the column {name}{path} is {kind}, and its value {misfit} (help: {HELP})"));
            }
        }
        match document {
            Some(document) => _ = values.hold(document.root(), if left == 0 { Held::All } else { Held::Part }),
            None => values.mismatches.push(0),
        }
        Ok(extra_at)
    }

    fn finish(&mut self, document: Option<&Document>, line: &[u8], extra_at: Option<usize>) -> Result<(), String> {
        let Self { values, extra, headers, .. } = self;
        extra.clear();
        match document {
            Some(document) => extra.add_rest(document, &values.held),
            None => match str::from_utf8(line) {
                Ok(_) => json::write_string(line, extra.add_key(extra::LINE, None)),
                Err(_) => {
                    json::write_string(BASE64_STANDARD.encode(line).as_bytes(), extra.add_key(extra::BASE64, None))
                }
            },
        }
        if let [_, members @ ..] = &headers[..] {
            extra.add_key(extra::HEADERS, document).extend([b"{", members, b"}"].concat());
        }
        if let Some(at) = extra_at {
            let end = values.row.len();
            match extra.finish() {
                Some(text) => put_bytes(&mut values.row, text),
                None => values.row.push(NULL),
            }
            let length = values.row.len() - end;
            values.row[at..].rotate_right(length);
        }
        match values.row.len() {
            ..=MOST_ROW_BYTES => Ok(()),
            _ => Err("its row would be over 128 MiB (help: split the event in an interceptor)".to_owned()),
        }
    }
}

fn keep_header(members: &mut Vec<u8>, name: &str, text: &[u8], held: Held) {
    if held != Held::All {
        for (separator, part) in [(b',', name.as_bytes()), (b':', text)] {
            members.push(separator);
            json::write_string(part, members);
        }
    }
}
