//! Reads the keys of the `hdfs` sink.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use weir_core::config::{Invalid, Positive, Section, Value};
use weir_storage::format::{Codec, CodecChoice, Format, ValueClass};
use weir_storage::hive::Metastore;
use weir_storage::store::{Hdfs, HdfsOptions, Location, Login, Stores};
use weir_storage::table::TableSink;
use weir_storage::table::hive::{AvroRecords, HiveTable, PartitionKeys};
use weir_storage::table::layout::clock::{Clock, Rounding};
use weir_storage::table::layout::route::Router;
use weir_storage::table::layout::shape::{InUse, Shape};
use weir_storage::table::layout::template::{self, Template};
use weir_storage::table::layout::{Folders, PathPlan};
use weir_storage::table::partition::Partitioning;
use weir_storage::table::typed::Typed;

use super::{HdfsSink, parquet};
use crate::connector::component::Context;
use crate::connector::sink::SinkPlan;
use crate::connector::sink::file::{self, FileSink, PublishWithin, Rolling, Rows, SchemaKeys, SchemaRules};

/// The length of the digits in a file's name, with space for the counter to grow.
const DIGITS: usize = 32;
const PUBLISH_WITHIN: &str = "hdfs.publishWithin";
const TEN_YEARS: u64 = 10 * 365 * 86_400;

pub fn configure(keys: &mut Section, context: &Context) -> Option<Box<dyn SinkPlan>> {
    let path: Option<String> = keys.required(
        "hdfs.path",
        "The folder of each event, with escapes. Without a scheme it is on `fs.defaultFS`, or else local.",
    );
    let prefix: String = keys.or("hdfs.filePrefix", "FlumeData", "How file names start. It may have escapes and `/`.");
    let (format, schemas) = format(keys);
    let (extension, in_use) = naming(keys, format);
    let rolling = rolling(keys, format == Format::Parquet);
    let zone = keys.optional("hdfs.timeZone", "the agent's", "The zone of time escapes.").unwrap_or(context.zone);
    let uses_arrival = keys.flag(
        "hdfs.useLocalTimeStamp",
        false,
        "Time escapes follow the agent's clock, not the `timestamp` header.",
    );
    let clock = Clock { zone, rounding: rounding(keys) };
    let typed = parquet::read(keys, context, format == Format::Parquet, zone);
    let partitioning = Partitioning::read_keys(keys);
    let options = options(keys);
    log_in(keys, context);
    let user = proxy_user(keys);
    let metastore = Metastore::configure(keys, &context.hadoop, user.as_deref()).map(Arc::new);
    let partition_columns = PartitionKeys::read_names(keys);
    keys.ignore(&["hdfs.batchSize", "hdfs.threadsPoolSize", "hdfs.rollTimerPoolSize"], "Weir sizes these itself.");
    keys.ignore(&["hdfs.minBlockReplicas"], "A block with too few replicas never rolls a file.");
    keys.ignore(&["hdfs.closeTries", "hdfs.retryInterval"], "A file is retried until it is published.");
    keys.ignore(&["hdfs.useRawLocalFileSystem"], "No `.crc` files are written.");

    let path = path?;
    let (root, template) = destination(keys, &path, &prefix, user.as_deref(), context)?;
    advise(keys, &rolling, format);
    let stores = || Stores::new(Hdfs::new(context.hadoop.clone(), &options));
    let typed = typed.map(|typed| Arc::new(Typed::new(keys.name(), &root, stores(), typed, metastore.clone())));
    let name_overhead = DIGITS + extension.len();
    let schema_rules = schemas.map(|schemas| schemas.rules(keys, context, &root));
    let (pieces, rounding) = (template.pieces(), clock.rounding.map(|it| (it.step, it.cycle)));
    let paths = PathPlan { pieces, zone, rounding, uses_arrival, escape: template::escape_within_name };
    let partitioning =
        partitioning.for_table(keys.name(), &root, paths, (in_use.prefix.clone(), in_use.suffix.clone()));
    let router = Router { template, clock, uses_arrival, root_length: root.path().len(), name_overhead };
    let flume_marks_open_files = !(in_use.prefix.is_empty() && in_use.suffix.is_empty());
    let shape = Shape::new(&router.template, zone, &extension, in_use);
    let avro = schema_rules.clone().map_or(AvroRecords::Events, SchemaRules::into_records);
    let hive = metastore.and_then(|it| HiveTable::new(keys, it, partition_columns, (&shape, format), avro));
    let table = TableSink {
        name: keys.name().to_owned(),
        root: root.clone(),
        path: root.join(router.template.text()).to_string(),
        flume_marks_open_files,
        shape,
        folders: Folders::of(&router),
        format,
        typed: typed.clone(),
        partitioning: Some(partitioning),
        hive,
        hdfs_options: options,
    };
    Some(Box::new(HdfsSink {
        table: Arc::new(table),
        is_local_by_default: root.is_local() && !path.to_ascii_lowercase().starts_with("file:"),
        router,
        file_sink: FileSink {
            name: keys.name().to_owned(),
            root,
            rolling,
            format,
            schema_rules,
            rows: typed.map(Rows::new),
        },
        extension,
        missing_headers: Default::default(),
        missing_header_warning: Default::default(),
        expired: Default::default(),
    }))
}

/// Splits the path into its fixed part and a template of the rest.
fn destination(
    keys: &mut Section,
    path: &str,
    prefix: &str,
    user: Option<&str>,
    context: &Context,
) -> Option<(Location, Template)> {
    for (key, text) in [("hdfs.path", path), ("hdfs.filePrefix", prefix)] {
        match Template::parse(text) {
            Ok(template) => template.warnings().into_iter().for_each(|what| keys.warn(key, what)),
            Err(what) => keys.error(key, what),
        }
    }
    let whole = format!("{path}/{prefix}");
    let (fixed, rest) = template::split_fixed(&whole);
    let template = Template::parse(rest).ok()?;
    let root = if fixed.ends_with("://") {
        Err(Invalid::new("the host has an escape in it", "give each cluster a sink of its own"))
    } else if rest.split('/').any(|part| part == "..") {
        Err(Invalid::new("`..` after an escape could leave the table", "write the path without it"))
    } else {
        context.hadoop.locate_as(user, fixed)
    };
    let root = root.map_err(|what| keys.error("hdfs.path", what)).ok()?;
    if !root.is_local() && (root.path().contains(':') || template.makes_colons()) {
        let key = if prefix.contains(':') || prefix.contains("%c") { "hdfs.filePrefix" } else { "hdfs.path" };
        keys.error(key, Invalid::new("HDFS allows no `:` in a name", "write another separator, as in %H%M or %H-%M"));
    }
    Some((root, template))
}

#[derive(Clone, Copy, PartialEq)]
enum FileType {
    Sequence,
    Data,
    Compressed,
    Parquet,
}

fn format(keys: &mut Section) -> (Format, Option<SchemaKeys>) {
    let file_type = keys.choice(
        "hdfs.fileType",
        &[
            ("SequenceFile", FileType::Sequence),
            ("DataStream", FileType::Data),
            ("CompressedStream", FileType::Compressed),
            ("Parquet", FileType::Parquet),
        ],
        "The container.",
    );
    let given_codec: Option<CodecChoice> = keys.optional(
        "hdfs.codeC",
        "none, or `zstd` for Parquet",
        "`gzip`, `bzip2`, `deflate`, `default`, `snappy`, `lz4`, `zstandard`, `lzo` or `lzop`, or Hadoop's class for \
         one. A SequenceFile is compressed in blocks. Parquet takes `zstd`, `snappy` or `gzip`.",
    );
    let given_codec = given_codec.map(|CodecChoice(codec)| codec);
    let is_unknown_codec = given_codec.is_none() && keys.has("hdfs.codeC");
    let codec = given_codec.flatten();
    if file_type == FileType::Data && codec.is_some() {
        let what =
            Invalid::new("a DataStream is not compressed", "set hdfs.fileType = CompressedStream, or remove this key");
        keys.error("hdfs.codeC", what);
    } else if file_type == FileType::Compressed && codec.is_none() && !is_unknown_codec {
        let help = format!("add the line {} = gzip", keys.full_key("hdfs.codeC"));
        keys.error("hdfs.fileType", Invalid::new("a CompressedStream needs a codec", help));
    }

    // Flume reads each of these only for the file types that use it, so a wrong value elsewhere is harmless.
    const VALUES: &str = "The class of a SequenceFile's values.";
    let (serializer, schemas) =
        file::serializer(keys, "serializer", matches!(file_type, FileType::Data | FileType::Compressed));
    if file_type != FileType::Sequence {
        keys.optional::<String>("hdfs.writeFormat", "`Writable`", VALUES);
        return (
            if file_type == FileType::Parquet { Format::Parquet } else { Format::Stream { serializer, codec } },
            schemas,
        );
    }
    let classes = [
        ("Writable", ValueClass::BytesWritable),
        ("Text", ValueClass::Text),
        ("org.apache.flume.sink.hdfs.HDFSWritableSerializer$Builder", ValueClass::BytesWritable),
        ("org.apache.flume.sink.hdfs.HDFSTextSerializer$Builder", ValueClass::Text),
    ];
    let values = keys.choice("hdfs.writeFormat", &classes, VALUES);
    let stand_in = codec.and_then(Codec::stand_in_for_blocks);
    if stand_in.is_some() {
        let cause = "Hadoop cannot read lzop inside a SequenceFile, so the blocks are compressed with lzo";
        keys.warn(
            "hdfs.codeC",
            Invalid::new(cause, "write lzo, or set hdfs.fileType = CompressedStream for .lzo files"),
        );
    }
    (Format::SequenceFile { values, codec: stand_in.or(codec) }, None)
}

fn naming(keys: &mut Section, format: Format) -> (String, InUse) {
    const SUFFIX: &str = "hdfs.fileSuffix";
    let suffix: Option<String> =
        keys.optional(SUFFIX, "the codec's extension, or `.parquet`", "How final names end. No dot is added.");
    if suffix.as_ref().is_some_and(|text| text.contains(['/', ':', '\0']) || text.len() > 64) {
        keys.error(
            SUFFIX,
            Invalid::new("this cannot be part of a file's name", "write up to 64 bytes, with no / or :"),
        );
    }
    const OF_FLUME: &str = "No effect on Weir's files. Commands know the files that Flume has open by it.";
    let in_use_prefix: Option<String> = keys.optional("hdfs.inUsePrefix", "", OF_FLUME);
    let in_use_suffix: Option<String> = keys.optional("hdfs.inUseSuffix", "`.tmp`", OF_FLUME);
    let has_no_suffix = keys.flag("hdfs.emptyInUseSuffix", false, OF_FLUME);
    let in_use = InUse {
        prefix: in_use_prefix.unwrap_or_default(),
        suffix: if has_no_suffix { String::new() } else { in_use_suffix.unwrap_or_else(|| ".tmp".to_owned()) },
    };
    (suffix.unwrap_or_else(|| format.extension().to_owned()), in_use)
}

fn rolling(keys: &mut Section, is_parquet: bool) -> Rolling {
    let mut limit = |key, flume: i64, parquet: i64, meaning| {
        let default =
            if flume == parquet { format!("`{flume}`") } else { format!("`{flume}`, or `{parquet}` for Parquet") };
        let limit = keys.optional(key, &default, meaning).unwrap_or(if is_parquet { parquet } else { flume });
        u64::try_from(limit).ok().filter(|&limit| limit > 0)
    };
    Rolling {
        interval_key: "hdfs.rollInterval",
        interval: limit("hdfs.rollInterval", 30, 0, "Close a file this many seconds after it opens. 0: never.")
            .map(Duration::from_secs),
        idle: limit("hdfs.idleTimeout", 0, 0, "Close a file after this many seconds with no event. 0: never.")
            .map(Duration::from_secs),
        bytes: limit(
            "hdfs.rollSize",
            1024,
            128 << 20,
            "Roll once a file has this many bytes of bodies, or would be about this large as Parquet. 0: never.",
        ),
        events: limit("hdfs.rollCount", 10, 0, "Roll once a file has this many events. 0: never."),
        publish_within: PublishWithin::read(keys, PUBLISH_WITHIN),
        max_open_files: keys
            .or::<Positive>("hdfs.maxOpenFiles", "512", "Past this, the least recently used is closed.")
            .0 as usize,
    }
}

fn rounding(keys: &mut Section) -> Option<Rounding> {
    let is_on = keys.flag("hdfs.round", false, "Round the time of escapes down, on the wall clock of their zone.");
    let unit: String = keys.or("hdfs.roundUnit", "second", "`second`, `minute` or `hour`.");
    let value: i64 = keys.or("hdfs.roundValue", "1", "How many units to round to: up to 60, or 24 for hours.");
    if !is_on {
        return None;
    }
    let (unit_seconds, most) = match unit.to_ascii_lowercase().as_str() {
        "second" => (1, 60),
        "minute" => (60, 60),
        "hour" => (3600, 24),
        _ => {
            let cause = format!("{unit:?} is not a unit, so nothing is rounded, as in Flume");
            keys.warn(
                "hdfs.roundUnit",
                Invalid::new(cause, "write second, minute or hour. %Y-%m-%d needs no rounding"),
            );
            return None;
        }
    };
    if !(1..=most).contains(&value) {
        keys.error("hdfs.roundValue", Invalid::new(format!("{value} is out of range"), format!("write 1 to {most}")));
        return None;
    }
    Some(Rounding { step: value * unit_seconds, cycle: most * unit_seconds })
}

fn options(keys: &mut Section) -> HdfsOptions {
    let millis: i64 = keys.or("hdfs.callTimeout", "30000", "Milliseconds that one call to HDFS may take. 0: no limit.");
    let limit = u64::try_from(millis).ok().filter(|&millis| millis > 0).map_or(Duration::MAX, Duration::from_millis);
    HdfsOptions { call_timeout: limit.min(Duration::from_secs(TEN_YEARS)) }
}

fn log_in(keys: &mut Section, context: &Context) {
    const PRINCIPAL: &str = "hdfs.kerberosPrincipal";
    const KEYTAB: &str = "hdfs.kerberosKeytab";
    let mut read = |key, meaning| keys.optional::<String>(key, "the ticket cache", meaning).filter(|it| !it.is_empty());
    let principal = read(PRINCIPAL, "Whom the whole agent logs in as. `_HOST` stands for this host's full name.");
    let (given, missing) = match (principal, read(KEYTAB, "The file with that principal's keys.")) {
        (None, None) => return,
        (Some(_), None) => (PRINCIPAL, KEYTAB),
        (None, Some(_)) => (KEYTAB, PRINCIPAL),
        (Some(principal), Some(keytab)) => {
            let login = PathBuf::parse(&keytab).and_then(|keytab| Login::new(&principal, &keytab));
            if let Err(what) = login.and_then(|login| context.hadoop.log_in(login)) {
                keys.error(KEYTAB, what);
            }
            return;
        }
    };
    let help = format!("add the line {} = …, or remove this one to use the ticket cache", keys.full_key(missing));
    keys.error(given, Invalid::new("a login needs both a principal and a keytab", help));
}

fn proxy_user(keys: &mut Section) -> Option<String> {
    let user: String = keys.optional("hdfs.proxyUser", "the agent's user", "Whom this sink acts as on HDFS.")?;
    if user.contains(|character: char| character == '/' || character.is_whitespace() || character.is_control()) {
        keys.error("hdfs.proxyUser", Invalid::new(format!("{user:?} is not a user's name"), "write one such as hive"));
        return None;
    }
    Some(user).filter(|user| !user.is_empty())
}

/// Warns of settings that work as they do in Flume, but that hurt a warehouse.
fn advise(keys: &mut Section, rolling: &Rolling, format: Format) {
    if !rolling.has_timer() && !keys.has(Partitioning::AFTER) {
        let cause = "no timer closes files, so queries may not see a partition's last events until the agent stops";
        keys.warn(PUBLISH_WITHIN, Invalid::new(cause, "remove this key, or set hdfs.idleTimeout = 600"));
    }
    if !rolling.has_timer() && rolling.bytes.is_none() && rolling.events.is_none() {
        let cause = "nothing limits the size of a file, and after a crash an open file on HDFS is copied whole";
        keys.warn("hdfs.rollSize", Invalid::new(cause, "set hdfs.rollSize = 134217728"));
    }
    if let Some(key) =
        ["hdfs.rollCount", "hdfs.rollSize"].into_iter().find(|key| !keys.has(key) && format != Format::Parquet)
    {
        let cause =
            "Flume's default makes a new file every 10 events or 1024 bytes, which is slow and floods the NameNode";
        keys.warn(key, Invalid::new(cause, "set hdfs.rollCount = 0 and hdfs.rollSize = 134217728"));
    }
}
