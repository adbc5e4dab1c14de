//! Flume's `file_roll` sink, which writes one local file at a time and closes the file by a timer. It delivers exactly
//! once.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::DateTime;
use weir_core::config::{Invalid, Section, Zone};
use weir_core::event::Batch;
use weir_storage::format::Format;
use weir_storage::ledger::Writer;
use weir_storage::store::{HdfsOptions, Location};
use weir_storage::table::TableSink;
use weir_storage::table::layout::route::Route;
use weir_storage::table::layout::shape::{InUse, Shape};

use super::file::{self, FileLayout, FileSink, PublishWithin, Rolling};
use super::{Description, Files, RetryPolicy, Sink, SinkPlan, Sorter};
use crate::connector::component::Context;

const INTERVAL_KEY: &str = "sink.rollInterval";
/// More than one file may be open, because events with different Avro schemas cannot share a file.
const MAX_OPEN_FILES: usize = 64;

struct FileRoll {
    file_sink: FileSink,
    table: Arc<TableSink>,
    prefix: String,
    extension: String,
    /// Present if file names show the date and time instead of milliseconds.
    zone: Option<Zone>,
}

pub fn configure(keys: &mut Section, context: &Context) -> Option<Box<dyn SinkPlan>> {
    let folder: Option<PathBuf> =
        keys.required("sink.directory", "The local folder of the files. It takes no escapes.");
    let seconds: i64 = keys.or(INTERVAL_KEY, "30", "Close a file this many seconds after it opens. 0: never.");
    let publish_within = PublishWithin::read(keys, "sink.publishWithin");
    let managers = [
        ("default", false),
        ("rolltime", true),
        ("org.apache.flume.formatter.output.DefaultPathManager$Builder", false),
        ("org.apache.flume.formatter.output.RollTimePathManager$Builder", true),
    ];
    let shows_date =
        keys.choice("sink.pathManager", &managers, "Names have milliseconds, or the local `yyyyMMddHHmmss`.");
    let prefix = name_part(keys, "sink.pathManager.prefix", "How names start.");
    let extension = name_part(keys, "sink.pathManager.extension", "How names end, after a dot.");
    let (serializer, schemas) = file::serializer(keys, "sink.serializer", true);
    keys.ignore(&["sink.batchSize", "batchSize"], "Weir sizes batches itself.");

    let root = Location::local(&folder?);
    let rolling = Rolling {
        interval: (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs())),
        interval_key: INTERVAL_KEY,
        idle: None,
        publish_within,
        bytes: None,
        events: None,
        max_open_files: MAX_OPEN_FILES,
    };
    let in_use = InUse { prefix: String::new(), suffix: ".tmp".to_owned() };
    let schema_rules = schemas.map(|schemas| schemas.rules(keys, context, &root));
    let format = Format::Stream { serializer, codec: None };
    let (name, extension) =
        (keys.name().to_owned(), if extension.is_empty() { extension } else { format!(".{extension}") });
    let table = TableSink {
        name: name.clone(),
        root: root.clone(),
        path: root.join(&prefix).to_string(),
        shape: Shape::flat(&extension, in_use),
        folders: None,
        format,
        typed: None,
        partitioning: None,
        hive: None,
        flume_marks_open_files: false,
        hdfs_options: HdfsOptions::default(),
    };
    let file_sink = FileSink { name, root, rolling, format, schema_rules, rows: None };
    Some(Box::new(FileRoll {
        file_sink,
        table: Arc::new(table),
        prefix,
        extension,
        zone: shows_date.then_some(context.zone),
    }))
}

fn name_part(keys: &mut Section, key: &str, meaning: &'static str) -> String {
    let text: String = keys.optional(key, "", meaning).unwrap_or_default();
    if text.contains(['/', '\0']) || text.len() > 100 {
        let help = "write up to 100 bytes with no /, and put any folder in sink.directory";
        keys.error(key, Invalid::new("this cannot be part of a file's name", help));
    }
    text
}

impl FileLayout for FileRoll {
    fn route(&self, batch: &Batch, _: i64) -> Vec<Route> {
        vec![Route { bucket: Ok(self.prefix.clone()), events: (0..batch.len() as u32).collect() }]
    }

    fn final_name(&self, prefix: &str, name_millis: i64, serial: &str) -> String {
        let time = match self.zone.zip(DateTime::from_timestamp_millis(name_millis)) {
            Some((zone, instant)) => zone.local(instant).format("%Y%m%d%H%M%S").to_string(),
            None => name_millis.to_string(),
        };
        format!("{prefix}{time}-{serial}{}", self.extension)
    }
}

impl SinkPlan for FileRoll {
    fn describe(&self) -> Description {
        let FileSink { name, root, .. } = &self.file_sink;
        let files = Files {
            root: root.clone(),
            template: self.prefix.clone(),
            headers: Vec::new(),
            time: None,
            is_local_by_default: false,
        };
        Description { name: name.clone(), r#type: "file_roll", writes: self.table.path.clone(), files: Some(files) }
    }

    fn table(&self) -> Option<&Arc<TableSink>> {
        Some(&self.table)
    }

    fn sorter(&self) -> Option<Sorter<'_>> {
        Some(self.file_sink.sorter(self))
    }

    fn visibility(&self) -> Option<String> {
        Some(self.file_sink.rolling.visibility(false))
    }

    fn destinations(&self, batch: &Batch) -> Vec<Result<String, String>> {
        self.file_sink.destinations(batch, self.route(batch, 0))
    }

    fn probe(&self) -> anyhow::Result<()> {
        self.file_sink.probe()
    }

    fn start<'a>(&'a self, writer: &Arc<Writer>, _: Box<dyn RetryPolicy + 'a>) -> Box<dyn Sink + 'a> {
        self.file_sink.start(self, writer)
    }
}
