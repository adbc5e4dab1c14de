//! Reads the source's keys into a [`Spooldir`].

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use weir_core::config::{Invalid, Positive, Section, Value};

use super::lines::LineRules;
use super::plan::{Deserializer, Disposal, Order, Spooldir};
use crate::connector::component::Context;
use crate::connector::java_regex::JavaRegex;
use crate::connector::source::charset::{Charset, OnError};
use crate::connector::source::{self, CsvHeader, SourcePlan};

/// A Java regular expression for the whole of a name.
pub struct Pattern(JavaRegex);

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name).unwrap_or(false)
    }
}

impl Value for Pattern {
    const KIND: &'static str = "regular expression";

    fn parse(text: &str) -> Result<Self, Invalid> {
        JavaRegex::whole(text).map(Self)
    }
}

pub fn configure(keys: &mut Section, _: &Context) -> Option<Box<dyn SourcePlan>> {
    let folder: Option<PathBuf> = keys.required("spoolDir", "The folder into which finished files are put.");
    let is_recursive = keys.flag("recursiveDirectorySearch", false, "Read the folders in it too.");
    let include = keys.or("includePattern", "^.*$", "Read only files whose whole name matches.");
    let ignore = keys.or("ignorePattern", "^$", "Skip files and folders whose whole name matches.");
    let orders = [("oldest", Order::Oldest), ("youngest", Order::Youngest), ("random", Order::Random)];
    let order = keys.choice("consumeOrder", &orders, "Which file is next, by the time of its last change.");
    let poll_millis: i64 = keys.or("pollDelay", "500", "Milliseconds between looks for new files.");
    let settle_time = keys.or("settleTime", "1s", "A file is read once it has not changed for this long.");
    let suffix = suffix(keys);
    let disposal = disposal(keys);
    let tracker_folder: String = keys.or(
        "trackerDir",
        ".flumespool",
        "For Flume's tracker, and Weir's own state in `.weir`. A relative path is under `spoolDir`.",
    );
    let file_header = header(keys, ("fileHeader", "Set a header to the file's path."), "file");
    let name_header = header(keys, ("basenameHeader", "Set a header to the file's name."), "basename");
    let deserializer = deserializer(keys);
    let max_event_bytes = source::max_event_bytes(keys);
    keys.ignore(&["batchSize", "bufferMaxLines"], "Weir sizes batches itself.");
    keys.ignore(&["maxBackoff"], "Reading goes on as soon as the channel has room.");

    let folder: PathBuf = folder?.components().collect();
    Some(Box::new(Spooldir {
        name: keys.name().to_owned(),
        tracker_folder: folder.join(tracker_folder).components().collect(),
        folder,
        is_recursive,
        include: Arc::new(include),
        ignore: Arc::new(ignore),
        order,
        poll_delay: Duration::from_millis(poll_millis.clamp(10, i32::MAX.into()).unsigned_abs()),
        settle_time,
        suffix,
        disposal,
        file_header,
        name_header,
        csv_header: CsvHeader::of(keys),
        deserializer,
        max_event_bytes,
    }))
}

fn suffix(keys: &mut Section) -> String {
    let suffix: String = keys.or("fileSuffix", ".COMPLETED", "What is added to the name of a delivered file.");
    if suffix.is_empty() || suffix.contains(['/', '\0']) {
        let help = "write one such as .COMPLETED. To leave names as they are, set trackingPolicy = tracker_dir";
        keys.error("fileSuffix", Invalid::new("a suffix cannot be empty, or have a /", help));
    }
    suffix
}

fn disposal(keys: &mut Section) -> Disposal {
    let deletes =
        keys.choice("deletePolicy", &[("never", false), ("immediate", true)], "Whether a delivered file is deleted.");
    let kept = keys.choice(
        "trackingPolicy",
        &[("rename", Disposal::Rename), ("tracker_dir", Disposal::Mark)],
        "A delivered file that is kept is renamed, or else marked by an empty file in `trackerDir`.",
    );
    if deletes { Disposal::Delete } else { kept }
}

fn header(keys: &mut Section, (key, meaning): (&str, &'static str), usual_name: &'static str) -> Option<String> {
    let is_wanted = keys.flag(key, false, meaning);
    Some(keys.or(&format!("{key}Key"), usual_name, "That header's name.")).filter(|_| is_wanted)
}

fn deserializer(keys: &mut Section) -> Deserializer {
    let name: String =
        keys.or("deserializer", "line", "`line`, `avro` for container files, or `blob` for whole files.");
    let input: Charset = keys.or("inputCharset", "UTF-8", "What files of lines are written in.");
    let on_error = keys.choice(
        "decodeErrorPolicy",
        &[("fail", OnError::Fail), ("replace", OnError::Replace), ("ignore", OnError::Ignore)],
        "For bytes that are not of that character set. With `fail` their line is a dead letter.",
    );
    let output = keys.or("deserializer.outputCharset", "UTF-8", "What the bodies of lines are written in.");
    let max =
        keys.optional("deserializer.maxLineLength", "no cutting", "A line of more characters becomes several events.");
    let max = keys.optional("bufferMaxLineLength", "", "Its old name, which overrides it.").or(max);
    let max_characters = max.map_or(usize::MAX, |Positive(max)| max as usize);
    let trims_return = keys.flag("deserializer.trimCarriageReturn", false, "Remove a CR from the end of each line.");
    let is_literal = keys.choice(
        "deserializer.schemaType",
        &[("hash", false), ("literal", true)],
        "Whether Avro events get `flume.avro.schema.hash`, or `flume.avro.schema.literal`.",
    );
    let Positive(max_blob) =
        keys.or("deserializer.maxBlobLength", "100000000", "A file of more bytes becomes several `blob` events.");
    let lines = LineRules { input, on_error, output, max_characters, trims_return };
    let known = [
        ("line", "org.apache.flume.serialization.LineDeserializer$Builder", Deserializer::Lines(lines)),
        ("avro", "org.apache.flume.serialization.AvroEventDeserializer$Builder", Deserializer::Avro { is_literal }),
        (
            "blob",
            "org.apache.flume.sink.solr.morphline.BlobDeserializer$Builder",
            Deserializer::Blob { max_bytes: max_blob },
        ),
    ];
    let found = known.into_iter().find(|(short, class, _)| short.eq_ignore_ascii_case(&name) || *class == name);
    found.map(|(.., deserializer)| deserializer).unwrap_or_else(|| {
        let help = "write line, avro or blob, and parse the events further in an interceptor";
        keys.error("deserializer", Invalid::new(format!("Weir has no deserializer {name:?}"), help));
        Deserializer::Lines(lines)
    })
}
