//! Plans drafts of the configuration in a temporary folder, and runs the sample through them. A draft opens no sink and
//! moves no position.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use tempfile::TempDir;
use weir_core::event::{Batch, Column, TIMESTAMP};
use weir_core::sequencer::SequenceNumber;
use weir_core::text::escape::plain;
use weir_parquet::fill::Filler;
use weir_parquet::schema::Schema;

use super::configuration::Job;
use crate::cli::count;
use crate::cli::load::{Configuration, Planned};
use crate::connector::source::{Reading, Sample};
use crate::topology::PlannedSource;

pub const SAMPLE_LINES: usize = 5000;
/// The most that is read of one file, for each line that is wanted.
const BYTES_FOR_A_LINE: usize = 8 << 10;
const BATCH_LINES: usize = 100;

/// The body of an event.
pub type Line = Vec<u8>;

pub struct Draft(TempDir);

/// Reads lines as the job's source does, whatever their encoding and compression.
pub struct Reader(Planned);

/// What became of the sample.
#[derive(Default, Serialize)]
pub struct Trial {
    pub events: u64,
    pub rows: u64,
    pub dropped: u64,
    pub rejected: u64,
    /// The rows that go to `dt=unknown`.
    pub undated: u64,
    /// The values and bodies that go to `extra` because they do not fit.
    pub mismatched: u64,
    #[serde(skip)]
    first_reason: Option<String>,
}

impl Draft {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::Builder::new().prefix("weir-init-").tempdir().context("cannot make a temporary folder")?))
    }

    pub fn reader(&self, job: &Job) -> Result<Reader> {
        self.plan(job, None).map(Reader)
    }

    /// Returns the events that the job's `steps` make of the sample. It is an error if they make none.
    pub fn pass(&self, job: &Job, sample: &[Line]) -> Result<Vec<Line>> {
        let mut events = Vec::new();
        let take = |batch: &Batch| events.extend(batch.bodies().iter().map(<[u8]>::to_vec));
        let trial = pass(source_of(&self.plan(job, None)?)?, sample, take)?;
        if events.is_empty() && trial.events > 0 {
            let cause = trial.first_reason.map_or("all were dropped".to_owned(), |it| format!("in the first, {it}"));
            bail!(
                "the sample's {} gave no row: {cause}\n  \
                 help: check --format and the flags that go with it, such as --nginx-format or --source-table",
                count(trial.events, "event")
            );
        }
        Ok(events)
    }

    /// Runs the sample through the whole configuration, up to the rows.
    pub fn try_out(&self, job: &Job, schema: &Schema, sample: &[Line]) -> Result<Trial> {
        let planned = self.plan(job, Some(schema))?;
        let source = source_of(&planned)?;
        let typed = planned.flows[0].sinks_of(source).find_map(|sink| sink.typed());
        let mapping = typed.context("the configuration has no Parquet sink")?.mapping();
        let (mut filler, mut undated) = (Filler::new(&mapping.complete(schema)?, &mapping), 0);
        let trial = pass(source, sample, |batch| {
            filler.fill(batch, |_| {});
            let day = |event| batch.header("eventDate")?.get(event);
            undated += (0..batch.len()).filter(|&event| day(event) == Some(b"unknown")).count() as u64;
        })?;
        Ok(Trial { undated, mismatched: filler.take_mismatches(), ..trial })
    }

    /// A warning is an error here, because a newcomer should start from a configuration that has none.
    fn plan(&self, job: &Job, schema: Option<&Schema>) -> Result<Planned> {
        let (file, schema_file) = (self.0.path().join("agent.conf"), self.0.path().join("table.schema"));
        fs::write(&file, job.text(&schema_file, schema.is_some())?)
            .and_then(|()| fs::write(&schema_file, schema.map(Schema::to_string).unwrap_or_default()))
            .context("cannot write in the temporary folder")?;
        // With a state folder, the drafts compile each guest only once.
        let state_dir = Some(self.0.path().join("state"));
        let properties = vec![format!("user.timezone={}", job.request.zone)];
        let configuration = Configuration { state_dir, properties, ..Configuration::of_file(file) };
        let planned = configuration.load()?.plan(configuration.state_dir.as_deref())?;
        if let Some(problem) = planned.problems.sorted().first() {
            bail!("the flags give a bad {}: {}", problem.key, problem.what);
        }
        Ok(planned)
    }
}

fn source_of(planned: &Planned) -> Result<&PlannedSource> {
    planned.flows.first().and_then(|flow| flow.sources.first()).context("the configuration has no source")
}

fn pass(source: &PlannedSource, sample: &[Line], mut take: impl FnMut(&Batch)) -> Result<Trial> {
    let (guests, mut trial) = (source.chain.start(), Trial { events: sample.len() as u64, ..Trial::default() });
    let now = chrono::Utc::now().timestamp_millis().to_string();
    for (lines, number) in sample.chunks(BATCH_LINES).zip(0..) {
        let mut batch = Batch::from_stream("sample".to_owned(), lines.iter().collect(), &vec![0; lines.len()]);
        // This stands in for the timestamp of a Kafka record.
        batch.set_header(Column::constant(TIMESTAMP, &now, lines.len()));
        let passed = guests.pass_chosen(&|_, _| true, SequenceNumber(number), batch)?;
        trial.dropped += passed.dropped;
        trial.rejected += passed.dead_letters.len() as u64;
        trial.first_reason = trial.first_reason.or(passed.dead_letters.first().map(|letter| letter.reason.clone()));
        for batch in &passed.batches {
            trial.rows += batch.len() as u64;
            take(batch);
        }
    }
    Ok(trial)
}

impl Reader {
    pub fn read_file(&self, file: &Path, most: usize) -> Result<Vec<Line>> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        for reading in source_of(&self.0)?.plan.read_sample(Sample::open(Some(file))?)?.take(most) {
            lines.extend(bodies(reading?).into_iter().inspect(|line| bytes += line.len()));
            if bytes > most * BYTES_FOR_A_LINE {
                break;
            }
        }
        Ok(lines)
    }

    pub fn read_topic(&self) -> Result<Vec<Line>> {
        let readings = source_of(&self.0)?.plan.sample(SAMPLE_LINES);
        Ok(readings.context("cannot take a sample of the topic")?.into_iter().flat_map(bodies).collect())
    }
}

fn bodies(reading: Reading) -> Vec<Line> {
    let Reading::Events(batch, _) = reading else { return Vec::new() };
    batch.bodies().iter().map(<[u8]>::to_vec).collect()
}

impl Trial {
    /// A sentence for each way in which part of the sample did not become a plain row.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let reason = plain(self.first_reason.as_deref().unwrap_or_default());
        let notes = [
            (self.rejected, "event", format!("would go to the dead letters. In the first, {reason}")),
            (self.undated, "row", "would go to dt=unknown, for lack of a usable time".to_owned()),
            (self.mismatched, "value", "would fit no column, and be kept in the column extra".to_owned()),
        ];
        let notes = notes.into_iter().filter(|(number, ..)| *number > 0);
        notes.map(|(number, noun, fate)| format!("In the sample, {} {fate}.", count(number, noun)))
    }
}
