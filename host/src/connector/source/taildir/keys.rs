//! Reads the source's keys into a [`Taildir`], the checked configuration from which the source is opened.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context as _;
use weir_core::config::{Invalid, Positive, Section, Words};
use weir_core::event::{Batch, Column, DeadLetter};

use super::format::Format;
use super::group::FileGroup;
use super::lines::Events;
use super::listing::Listing;
use super::reread::LogRereader;
use super::tail::Tail;
use super::{container, sample};
use crate::connector::component::Context;
use crate::connector::source::charset::Charset;
use crate::connector::source::file::Contents;
use crate::connector::source::{
    self, CsvHeader, Description, Purpose, Reading, Readings, Rereader, Sample, Source, SourcePlan, Watched,
};

const OFFSET_HEADER: &str = "byteoffset";

#[derive(Clone)]
pub struct Taildir {
    pub name: String,
    pub groups: Vec<FileGroup>,
    pub position_file: PathBuf,
    /// How many lines are read from one file before the source moves on to the next file.
    pub lines_per_round: u64,
    pub skip_to_end: bool,
    pub idle_timeout: Duration,
    pub reads_missed_rotations: bool,
    pub max_event_bytes: usize,
    pub format: Format,
    pub csv_header: Option<CsvHeader>,
    offset_header: bool,
    file_header: Option<String>,
}

pub fn configure(keys: &mut Section, _: &Context) -> Option<Box<dyn SourcePlan>> {
    Some(Box::new(read(keys)?))
}

pub fn read(keys: &mut Section) -> Option<Taildir> {
    let groups = groups(keys);
    let position_file: Option<PathBuf> = keys.optional(
        "positionFile",
        "`~/.flume/taildir_position.json`",
        "Flume's position file, which Weir takes over and keeps current. \
         Its own state is beside it, in `<positionFile>.weir`.",
    );
    let position_file = position_file.or_else(|| Some(std::env::home_dir()?.join(".flume/taildir_position.json")));
    if position_file.is_none() {
        keys.error("positionFile", Invalid::new("this user has no home folder for it", "set it to a path"));
    }
    let Positive(batch_size) = keys.or("batchSize", "100", "Counts only as the unit of `maxBatchCount`.");
    let batch_count: Option<i64> = keys.optional(
        "maxBatchCount",
        "as many as make 32,768 lines",
        "Batches from one file before the next has its turn.",
    );
    let batch_count = batch_count.filter(|&count| count > 0).map(i64::unsigned_abs);
    let skip_to_end = keys.flag("skipToEnd", false, "At a start, skip what files with no position already hold.");
    let idle_millis: i64 = keys.or(
        "idleTimeout",
        "120000",
        "Milliseconds of quiet after which a file is closed, and a drain sends its last line without a newline.",
    );
    let reads_missed_rotations = keys.flag(
        "readMissedRotations",
        true,
        "Read a log that came and was rotated away unseen, although its name (`a.log.1`) does not match.",
    );
    let offset_header = keys.flag("byteOffsetHeader", false, "Set the header `byteoffset` to where the line starts.");
    let has_file_header =
        keys.flag("fileHeader", false, "Set a header to the path under which the file was first followed.");
    let file_header: String = keys.or("fileHeaderKey", "file", "That header's name.");
    let max_event_bytes = source::max_event_bytes(keys);
    let format = Format::configure(keys, max_event_bytes);
    keys.ignore(&["writePosInterval"], "Positions are saved at each checkpoint.");
    keys.ignore(&["cachePatternMatching", "backoffSleepIncrement", "maxBackoffSleep"], "Weir paces its own polling.");
    Some(Taildir {
        name: keys.name().to_owned(),
        groups,
        position_file: position_file?,
        lines_per_round: batch_count.map_or(32_768, |count| count.saturating_mul(batch_size)),
        skip_to_end,
        idle_timeout: Duration::from_millis(idle_millis.max(0).unsigned_abs()),
        reads_missed_rotations,
        max_event_bytes,
        format,
        csv_header: CsvHeader::of(keys),
        offset_header,
        file_header: has_file_header.then_some(file_header),
    })
}

fn groups(keys: &mut Section) -> Vec<FileGroup> {
    let Words(names) = keys.required("filegroups", "The names of the file groups.").unwrap_or_default();
    let paths = keys.family(
        "filegroups.<group>",
        "A folder, which may have `*` and `**`, then `/` and a regular expression for the whole of a file's name.",
    );
    let headers = keys.family("headers.<group>.<name>", "A header for every event of the group.");
    let stray_paths = paths.iter().map(|(group, _)| (format!("filegroups.{group}"), group.as_str()));
    let stray_headers =
        headers.iter().map(|(key, _)| (format!("headers.{key}"), key.split('.').next().unwrap_or_default()));
    for (key, group) in stray_paths.chain(stray_headers).filter(|(_, group)| !names.iter().any(|name| name == group)) {
        let help = format!("add it to {}", keys.full_key("filegroups"));
        keys.warn(&key, Invalid::new(format!("the group {group:?} is not listed, so this has no effect"), help));
    }

    let mut groups = Vec::new();
    let has_any_path = paths.iter().any(|(group, _)| names.contains(group));
    for name in &names {
        let key = format!("filegroups.{name}");
        let Some((_, text)) = paths.iter().find(|(group, _)| group == name) else {
            let help = format!("add the line {} = /var/log/app/.*log", keys.full_key(&key));
            let what = Invalid::new(format!("the group {name:?} has no path"), help);
            if has_any_path {
                keys.warn("filegroups", what)
            } else {
                keys.error("filegroups", what)
            }
            continue;
        };
        let own = |(key, value): &(String, String)| {
            Some((key.strip_prefix(name)?.strip_prefix('.')?.to_owned(), value.clone()))
        };
        match FileGroup::parse(text, headers.iter().filter_map(own).collect()) {
            Ok(group) => groups.push(group),
            Err(what) => keys.error(&key, what),
        }
    }
    groups
}

impl Taildir {
    /// The folder beside the position file that holds the source's lock and state.
    pub fn own_folder(&self) -> PathBuf {
        self.position_file.with_added_extension("weir")
    }

    /// The index of the first group that matches the path.
    pub fn group_of(&self, path: &Path) -> Option<usize> {
        self.groups.iter().position(|group| group.matches(path))
    }

    /// See [`CsvHeader::find`].
    pub fn find_csv_header(&self, text: &Contents) -> io::Result<Option<String>> {
        self.csv_header.as_ref().map_or(Ok(None), |it| it.find(text.file(), Charset::UTF_8))
    }

    /// Sets the events' headers, and separates the dead letters. The events come from the file `path` of the log
    /// `name`.
    pub fn make_batch(&self, events: Events, path: &Path, name: &Path, group: usize) -> (Batch, Vec<DeadLetter>) {
        let mut batch = Batch::from_stream(path.to_string_lossy().into_owned(), events.bodies, &events.offsets);
        container::set_headers(&mut batch, &events.line_metadata);
        CsvHeader::set(events.csv_header.as_deref(), &mut batch);
        self.set_headers(&mut batch, group, &name.to_string_lossy());
        if events.refusals.is_empty() {
            return (batch, Vec::new());
        }
        let kept = Vec::from_iter((0..batch.len() as u32).filter(|&it| !events.refusals.contains_key(&(it as usize))));
        let letters = events.refusals.into_iter().map(|(index, reason)| batch.refuse(index, &self.name, reason));
        (batch.select(&kept), letters.collect())
    }

    /// Later headers override earlier ones, as in Flume.
    fn set_headers(&self, batch: &mut Batch, group: usize, file: &str) {
        if self.offset_header {
            let mut column = Column::absent(OFFSET_HEADER, batch.len());
            for (event, origin) in batch.origins().iter().enumerate() {
                column.set(event, itoa::Buffer::new().format(origin.offset));
            }
            batch.set_header(column);
        }
        let fixed = self.groups[group].headers.iter().map(|(name, value)| (name, value.as_str()));
        for (name, value) in fixed.chain(self.file_header.iter().map(|name| (name, file))) {
            batch.set_header(Column::constant(name, value, batch.len()));
        }
    }
}

impl SourcePlan for Taildir {
    fn describe(&self) -> Description {
        let fixed = self.groups.iter().flat_map(|group| &group.headers).map(|(name, _)| name.clone());
        let offset = self.offset_header.then(|| OFFSET_HEADER.to_owned());
        let of_format = container::HEADERS.iter().filter(|_| self.format.is_container).map(|&name| name.to_owned());
        Description {
            name: self.name.clone(),
            r#type: "taildir",
            reads: self.groups.iter().map(|group| group.text.clone()).collect(),
            headers: Some(fixed.chain(of_format).chain(offset).chain(self.file_header.clone()).collect()),
            max_event_bytes: self.max_event_bytes,
        }
    }

    fn state_folder(&self) -> Option<PathBuf> {
        Some(self.own_folder())
    }

    fn folders(&self) -> Vec<Watched<'_>> {
        self.groups.iter().map(|group| Watched { folder: &group.base, is_recursive: group.has_wildcards() }).collect()
    }

    fn open(&self, purpose: Purpose) -> anyhow::Result<Box<dyn Source>> {
        Ok(Box::new(Tail::open(self.clone(), purpose)?))
    }

    fn rereader(&self) -> Option<Box<dyn Rereader + '_>> {
        Some(Box::new(LogRereader::new(self)))
    }

    fn connect(&self) -> anyhow::Result<String> {
        let mut listing = Listing::of(&self.groups, Default::default());
        if let Some((folder, error)) = listing.failures.pop() {
            return Err(error).context(format!("cannot read {folder:?}"));
        }
        let matching = listing.entries.iter().filter(|entry| self.group_of(entry.name()).is_some()).count();
        Ok(format!("files that match: {matching}"))
    }

    fn sample(&self, most: usize) -> anyhow::Result<Vec<Reading>> {
        Tail::open(self.clone(), Purpose::Sample)?.first_events(most)
    }

    fn read_sample(&self, sample: Sample) -> anyhow::Result<Readings<'_>> {
        sample::read(self, sample)
    }
}
