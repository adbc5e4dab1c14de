//! The source's checked configuration, from which the source is opened, checked and sampled.
//!
//! Checking and sampling change nothing in the folder.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::fs::Access;
use weir_core::event::{Batch, Column};
use weir_storage::format::avro::{HASH_HEADER, LITERAL_HEADER};

use super::keys::Pattern;
use super::lines::LineRules;
use super::listing::Listing;
use super::open_file::{Cursor, OpenFile};
use super::spool::Spool;
use crate::connector::source::sample::one_by_one;
use crate::connector::source::{
    CsvHeader, Description, Purpose, Reading, Readings, Sample, Source, SourcePlan, Watched,
};

#[derive(Clone)]
pub struct Spooldir {
    pub name: String,
    pub folder: PathBuf,
    pub tracker_folder: PathBuf,
    pub is_recursive: bool,
    pub include: Arc<Pattern>,
    pub ignore: Arc<Pattern>,
    pub order: Order,
    pub poll_delay: Duration,
    pub settle_time: Duration,
    pub suffix: String,
    pub disposal: Disposal,
    pub file_header: Option<String>,
    pub name_header: Option<String>,
    pub csv_header: Option<CsvHeader>,
    pub deserializer: Deserializer,
    pub max_event_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Oldest,
    Youngest,
    Random,
}

/// What becomes of a delivered file.
#[derive(Clone, Copy, PartialEq)]
pub enum Disposal {
    Rename,
    Delete,
    Mark,
}

#[derive(Clone, Copy)]
pub enum Deserializer {
    Lines(LineRules),
    Avro { is_literal: bool },
    Blob { max_bytes: u64 },
}

pub fn with_suffix(path: &Path, suffix: impl AsRef<OsStr>) -> PathBuf {
    let mut text = path.as_os_str().to_owned();
    text.push(suffix);
    text.into()
}

impl Spooldir {
    pub fn own_folder(&self) -> PathBuf {
        self.tracker_folder.join(".weir")
    }

    /// The path of the empty file that marks a file as delivered, with `trackingPolicy = tracker_dir`.
    pub fn marker_of(&self, path: &Path) -> Option<PathBuf> {
        Some(with_suffix(&self.tracker_folder.join(path.strip_prefix(&self.folder).ok()?), &self.suffix))
    }

    pub fn set_headers(&self, batch: &mut Batch, path: &Path) {
        let values = [path.as_os_str(), path.file_name().unwrap_or_default()];
        for (name, value) in [&self.file_header, &self.name_header].into_iter().zip(values) {
            let Some(name) = name else { continue };
            batch.set_header(Column::constant(name, &value.to_string_lossy(), batch.len()));
        }
    }

    /// All of a file's events, one by one.
    fn readings(&self, mut file: OpenFile) -> Readings<'_> {
        let mut cursor = Some(Cursor::default());
        one_by_one(move || {
            let Some(from) = cursor else { return Ok(None) };
            let read = file.read(self, from)?;
            cursor = read.outcome.is_none().then_some(read.cursor);
            Ok(Some((read.batch, read.refused)))
        })
    }

    /// Fails unless the folder exists. Creating a mistyped folder would leave the source watching it in silence.
    fn require_folder(&self) -> Result<()> {
        let failed = || format!("cannot read {:?} (help: make this folder, or correct spoolDir)", self.folder);
        fs::read_dir(&self.folder).map(drop).with_context(failed)
    }
}

impl SourcePlan for Spooldir {
    fn describe(&self) -> Description {
        let schema_header = match self.deserializer {
            Deserializer::Avro { is_literal } => Some(if is_literal { LITERAL_HEADER } else { HASH_HEADER }.to_owned()),
            _ => None,
        };
        let headers = [self.file_header.clone(), self.name_header.clone(), schema_header];
        Description {
            name: self.name.clone(),
            r#type: "spooldir",
            reads: vec![self.folder.display().to_string()],
            headers: Some(headers.into_iter().flatten().collect()),
            max_event_bytes: self.max_event_bytes,
        }
    }

    fn state_folder(&self) -> Option<PathBuf> {
        Some(self.own_folder())
    }

    fn folders(&self) -> Vec<Watched<'_>> {
        vec![Watched { folder: &self.folder, is_recursive: self.is_recursive }]
    }

    fn open(&self, purpose: Purpose) -> Result<Box<dyn Source>> {
        self.require_folder().with_context(|| self.name.clone())?;
        Ok(Box::new(Spool::open(Arc::new(self.clone()), purpose)?))
    }

    fn connect(&self) -> Result<String> {
        self.require_folder()?;
        if self.disposal != Disposal::Mark {
            let help = "let the agent's user write there, or set trackingPolicy = tracker_dir and a trackerDir";
            let failed = || format!("cannot change {:?} (help: {help})", self.folder);
            rustix::fs::access(&self.folder, Access::WRITE_OK).with_context(failed)?;
        }
        match Listing::of(self) {
            Listing { trouble: Some(trouble), .. } => bail!(trouble),
            Listing { files, .. } => Ok(format!("files that wait: {}", files.len())),
        }
    }

    fn sample(&self, most: usize) -> Result<Vec<Reading>> {
        self.require_folder()?;
        let mut readings = Vec::new();
        for waiting in Listing::of(self).files {
            let failed = || format!("cannot read {:?}", waiting.path);
            let file = OpenFile::open(&waiting.path).with_context(failed)?;
            for reading in self.readings(file).take(most - readings.len()) {
                readings.push(reading.with_context(failed)?);
            }
            if readings.len() >= most {
                break;
            }
        }
        Ok(readings)
    }

    fn read_sample(&self, mut sample: Sample) -> Result<Readings<'_>> {
        let file = sample.as_file()?;
        while sample.copy_more(&file).with_context(|| format!("cannot read {}", sample.name))? {}
        Ok(self.readings(OpenFile::of(file, &self.folder.join("sample"))?))
    }
}
