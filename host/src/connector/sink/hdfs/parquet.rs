//! Reads the `parquet.` keys of the `hdfs` sink.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use weir_core::config::{Invalid, Section, Zone};
use weir_parquet::file::{Codec, Readers};
use weir_parquet::fill::{Mapping, Source, TimeFormat, TimeRules};
use weir_parquet::schema::{Field, Schema, SchemaError, Type, folded};
use weir_storage::format::CodecChoice;
use weir_storage::hive::Metastore;
use weir_storage::table::typed::TypedKeys;

use crate::connector::component::Context;

const SCHEMA: &str = "parquet.schema";
const READERS: &str = "parquet.readers";
const CODEC: &str = "hdfs.codeC";
const MAX_SCHEMA_BYTES: u64 = 1 << 20;

/// Returns `None` if the sink does not write Parquet, or if a key has an error. `zone` is that of the sink's path.
pub fn read(keys: &mut Section, context: &Context, is_parquet: bool, zone: Zone) -> Option<TypedKeys> {
    let file: Option<PathBuf> =
        keys.optional(SCHEMA, "the columns of `hive.table`", "A file of columns, as `CREATE TABLE` lists them.");
    let (mapping, has_zone, has_time_format) = mapping(keys, zone);
    let readers = keys.choice(
        READERS,
        &[("current", Readers::Current), ("hive-1", Readers::Hive1)],
        "`hive-1` writes only what Hive 1.1 reads. It is the default with a metastore that is older than Hive 2.3.",
    );
    if !is_parquet {
        warn_if_set(keys);
        return None;
    }
    let codec = codec(keys, readers);
    let given_readers = keys.has(READERS).then_some(readers);
    let typed =
        |schema, mapping| TypedKeys { schema, mapping, has_zone, has_time_format, readers: given_readers, codec };
    let declared = match file {
        // `weir schema` is run to make the file, so it uses every key but this one.
        _ if context.infers_schema => Schema { columns: Vec::new() },
        Some(file) => read_schema(&file).map_err(|what| keys.error(SCHEMA, what)).ok()?,
        None if keys.has(Metastore::TABLE) => return Some(typed(None, mapping)),
        None => {
            let help =
                format!("run `weir schema` to infer the columns, and add the line {} = FILE", keys.full_key(SCHEMA));
            keys.error("hdfs.fileType", Invalid::new("Parquet needs a schema", help));
            return None;
        }
    };
    let schema = mapping.complete(&declared).map_err(|what| keys.error(SCHEMA, what)).ok()?;
    if let Some(Field { name, .. }) = schema.column_with(|it| *it == Type::Date).filter(|_| readers == Readers::Hive1) {
        let cause = format!("Hive 1.1 reads no DATE from Parquet, and the column {name} has one");
        keys.error(READERS, Invalid::new(cause, "declare it as STRING or TIMESTAMP"));
    }
    Some(typed(Some(schema), mapping))
}

/// Also returns whether keys have given the zone and the format of times.
fn mapping(keys: &mut Section, zone: Zone) -> (Mapping, bool, bool) {
    let places = keys.family(
        "parquet.column.<name>",
        "Fill this column from a path such as `attr.uid`, or from a header such as `%{offset}`. If the schema has no \
         such column, a `STRING` is added.",
    );
    let mut sources: Vec<(String, Source)> = Vec::new();
    for (name, place) in places {
        let key = format!("parquet.column.{name}");
        match weir_core::config::Value::parse(&place) {
            _ if sources.iter().any(|(other, _)| folded(other) == folded(&name)) => {
                keys.error(&key, Invalid::new("another key fills this column too", "remove one of them"));
            }
            Ok(source) => sources.push((name, source)),
            Err(what) => keys.error(&key, what),
        }
    }
    let extra: String = keys.or(
        "parquet.extra",
        "extra",
        "The column that keeps, as JSON, all of an event that no other column holds. `off`: leave that out.",
    );
    let keeps_mismatches = keys.choice(
        "parquet.onMismatch",
        &[("reject", false), ("keep", true)],
        "An event that does not fit becomes a dead letter. With `keep` it gets nulls, and the values go to `extra`.",
    );
    let given_zone = keys.optional(
        "parquet.timeZone",
        "that of the source's `event-time`, or `hdfs.timeZone`",
        "The zone of dates, and of times that have no offset.",
    );
    let format: Option<TimeFormat> = keys.optional(
        "parquet.timeFormat",
        "that of the source's `event-time`, or `auto`",
        "As `event-time`'s `format`. A time that does not follow it is read as `auto`.",
    );
    let (has_zone, has_format) = (given_zone.is_some(), format.is_some());
    let times = TimeRules { zone: given_zone.unwrap_or(zone), format: format.unwrap_or_default() };
    let extra = Some(extra).filter(|name| !name.eq_ignore_ascii_case("off"));
    (Mapping { sources, extra, keeps_mismatches, times }, has_zone, has_format)
}

fn codec(keys: &mut Section, readers: Readers) -> Option<Codec> {
    let text = keys.entries().find(|(key, _)| *key == CODEC)?.1;
    let CodecChoice(choice) = weir_core::config::Value::parse(text).ok()?;
    let codec = match choice.map(|codec| codec.extension) {
        None => Ok(Codec::None),
        Some(".zst") if readers == Readers::Hive1 => {
            Err(Invalid::new("Hive 1 cannot read zstd", "write snappy or gzip"))
        }
        Some(".zst") => Ok(Codec::Zstd),
        Some(".snappy") => Ok(Codec::Snappy),
        Some(".gz") => Ok(Codec::Gzip),
        Some(_) => {
            Err(Invalid::new("this is not a codec for Parquet", "write zstd, snappy or gzip, or remove this key"))
        }
    };
    codec.map_err(|what| keys.error(CODEC, what)).ok()
}

fn read_schema(file: &Path) -> Result<Schema, Invalid> {
    const HELP: &str = "`weir schema` infers the columns from sample events";
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|it| it.take(MAX_SCHEMA_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Invalid::new(format!("cannot read {file:?}: {error}"), HELP))? as u64 > MAX_SCHEMA_BYTES {
        return Err(Invalid::new(format!("{file:?} is over 1 MiB, so it is no list of columns"), HELP));
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    text.parse()
        .map_err(|SchemaError { line, cause, help }| Invalid::new(format!("{}:{line}: {cause}", file.display()), help))
}

fn warn_if_set(keys: &mut Section) {
    let key = keys.entries().map(|(key, _)| key.to_owned()).find(|key| key.starts_with("parquet."));
    if let Some(key) = key {
        let help = format!("add the line {} = Parquet", keys.full_key("hdfs.fileType"));
        keys.warn(&key, Invalid::new("the sink does not write Parquet, so this key has no effect", help));
    }
}
