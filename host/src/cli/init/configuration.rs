//! Writes the configuration. Every value is escaped, so a user's text is read back as that text.

use std::fmt::{Display, Write};
use std::path::Path;

use anyhow::Result;
use weir_core::text::escape::is_unsafe_to_print;

use super::files::Pattern;
use super::request::{Input, Request, text_of};
use super::time::Time;

pub const PARTITION_COLUMN: &str = "dt";

/// What the configuration says. It is filled in as the sample is studied, and can be written at any stage.
pub struct Job<'a> {
    pub request: &'a Request<'a>,
    /// TAILDIR's file groups.
    pub groups: Vec<String>,
    /// The interceptors that make JSON objects of the input.
    pub steps: Vec<Step>,
    pub time: Time,
    /// The keys `parquet.column.<name>`.
    pub sources: Vec<(String, String)>,
}

/// One interceptor.
#[derive(Clone)]
pub struct Step {
    name: &'static str,
    comment: &'static str,
    keys: Vec<(&'static str, String)>,
}

impl Step {
    pub fn new(name: &'static str, guest: &str, comment: &'static str) -> Self {
        Self { name, comment, keys: Vec::new() }.with("type", guest)
    }

    pub fn with(self, key: &'static str, value: impl Display) -> Self {
        self.with_any(key, Some(value))
    }

    pub fn with_any(mut self, key: &'static str, value: Option<impl Display>) -> Self {
        self.keys.extend(value.map(|value| (key, value.to_string())));
        self
    }
}

impl<'a> Job<'a> {
    pub fn new(request: &'a Request) -> Self {
        let groups = match &request.input {
            Input::Files(patterns) => patterns.iter().map(Pattern::group).collect(),
            Input::Kafka { .. } => Vec::new(),
        };
        Self { request, groups, steps: Vec::new(), time: Time::Arrival, sources: Vec::new() }
    }

    /// Unless it `is_whole`, the configuration has only the source and `steps`, and a sink that discards events.
    pub fn text(&self, schema_file: &Path, is_whole: bool) -> Result<String> {
        let mut out = Properties { text: String::new(), prefix: "a1".to_owned() };
        out.comment("Written by `weir init`. `weir keys` lists every key, and `weir check -f FILE` checks a change.");
        out.set("sources", "r1").set("channels", "c1").set("sinks", "k1");
        self.write_source(out.begin("a1.sources.r1"))?;
        let steps = if is_whole { self.chain() } else { self.steps.clone() };
        if !steps.is_empty() {
            out.set("interceptors", Vec::from_iter(steps.iter().map(|step| step.name)).join(" "));
        }
        for Step { name, comment, keys } in &steps {
            out.begin(&format!("a1.sources.r1.interceptors.{name}")).comment(comment);
            keys.iter().for_each(|(key, value)| _ = out.set(key, value));
        }
        out.begin("a1.channels.c1");
        out.comment("A crash loses nothing, because the source moves on only when the sink has stored the events.");
        out.set("type", "memory");
        out.begin("a1.sinks.k1").set("type", if is_whole { "hdfs" } else { "null" }).set("channel", "c1");
        if is_whole {
            self.write_sink(&mut out, text_of(schema_file)?);
        }
        Ok(out.text)
    }

    fn chain(&self) -> Vec<Step> {
        let mut steps = self.steps.clone();
        // The other formats' interceptors drop blank lines themselves.
        let drops_blanks = steps.is_empty().then_some(true);
        match self.time.step(self.request) {
            // `parse` leaves no start of the line to read.
            Some(step) if self.time == Time::StartOfLine => steps.insert(0, step.with("dropEmpty", true)),
            Some(step) => steps.push(step.with_any("dropEmpty", drops_blanks)),
            None if steps.is_empty() => {
                steps.push(Step::new("blanks", "filter", "Drop blank lines.").with("matches", r"\S"))
            }
            None => {}
        }
        steps
    }

    fn write_source(&self, out: &mut Properties) -> Result<()> {
        match &self.request.input {
            Input::Files(_) => {
                out.set("type", "TAILDIR").set("channels", "c1");
                out.set("positionFile", text_of(&self.request.position_file())?);
                out.comment(
                    "After the last / comes a regular expression. Each line is read once, however logs rotate.",
                );
                out.set("filegroups", Vec::from_iter((1..=self.groups.len()).map(|it| format!("f{it}"))).join(" "));
                (1..)
                    .zip(&self.groups)
                    .for_each(|(number, group)| _ = out.set(&format!("filegroups.f{number}"), group));
            }
            Input::Kafka { brokers, topic, settings } => {
                out.set("type", "org.apache.flume.source.kafka.KafkaSource").set("channels", "c1");
                out.set("kafka.bootstrap.servers", brokers).set("kafka.topics", topic);
                let usual = [("group.id", self.request.consumer_group()), ("auto.offset.reset", "earliest".to_owned())];
                let usual = usual.iter().filter(|(key, _)| settings.iter().all(|(given, _)| given != key));
                let given = settings.iter().map(|(key, value)| (key.as_str(), value));
                for (key, value) in usual.map(|(key, value)| (*key, value)).chain(given) {
                    out.set(&format!("kafka.consumer.{key}"), value);
                }
            }
        }
        Ok(())
    }

    fn write_sink(&self, out: &mut Properties, schema_file: &str) {
        let Request { table, name, zone, hive, .. } = self.request;
        let day = if self.time == Time::Arrival { "%Y-%m-%d" } else { "%{eventDate}" };
        out.set("hdfs.path", format!("{}/{PARTITION_COLUMN}={day}", table.replace('%', "%%")));
        if self.time == Time::Arrival {
            out.set("hdfs.useLocalTimeStamp", true).set("hdfs.timeZone", zone);
        }
        out.set("hdfs.filePrefix", name).set("hdfs.fileType", "Parquet");
        out.comment("Queries see an event within this time. A longer time gives fewer and larger files.");
        out.set("hdfs.publishWithin", "5m");
        out.set("parquet.schema", schema_file);
        self.sources.iter().for_each(|(column, source)| _ = out.set(&format!("parquet.column.{column}"), source));
        out.comment(
            "A value that does not fit its column is kept in the column `extra`, as are fields with no column.",
        );
        out.set("parquet.onMismatch", "keep");
        if let Some(hive) = hive {
            out.comment("The agent creates the table in the metastore, and adds each partition.");
            out.set("hive.metastore", &hive.metastore)
                .set("hive.database", &hive.database)
                .set("hive.table", &hive.name);
        }
    }
}

struct Properties {
    text: String,
    prefix: String,
}

impl Properties {
    fn begin(&mut self, prefix: &str) -> &mut Self {
        self.text.push('\n');
        prefix.clone_into(&mut self.prefix);
        self
    }

    /// Takes only Weir's own words, so nothing in a comment needs an escape.
    fn comment(&mut self, words: &'static str) {
        _ = writeln!(self.text, "# {words}");
    }

    fn set(&mut self, key: &str, value: impl Display) -> &mut Self {
        let escape = |it: char| if is_unsafe_to_print(it) { format!("\\u{:04x}", u32::from(it)) } else { it.into() };
        let value = String::from_iter(value.to_string().replace('\\', "\\\\").replace("${", "$${").chars().map(escape));
        _ = writeln!(self.text, "{}.{key} = {value}", self.prefix);
        self
    }
}
