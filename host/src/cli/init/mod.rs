//! `weir init`, which writes a configuration and a schema from a look at sample events.
//!
//! The sample is read by the real source and passed through the real interceptors. The two files are written only once
//! the configuration has been planned without a warning and the sample has given rows.

mod changes;
mod columns;
mod configuration;
mod draft;
mod fields;
mod files;
mod flags;
mod format;
mod report;
mod request;
mod save;
mod time;

use anyhow::{Result, bail};
use weir_parquet::fill::{TimeFormat, TimeRules};

use self::columns::Columns;
use self::configuration::Job;
use self::draft::{Draft, Line, Trial};
use self::fields::Fields;
pub use self::flags::Arguments;
use self::format::Format;
use self::report::Report;
pub use self::report::duckdb_table;
use self::request::{Input, Request};
use self::time::Time;
use super::count;

pub fn run(arguments: &Arguments) -> Result<()> {
    let request = Request::read(arguments)?;
    save::refuse_to_overwrite(&request)?;
    let (draft, mut job, mut notes) = (Draft::new()?, Job::new(&request), Vec::new());

    let sample = take_sample(&draft, &mut job, &mut notes)?;
    let format = Format::choose(arguments, &sample)?;
    job.steps = format.steps(arguments)?;
    let events = draft.pass(&job, &sample)?;

    let times = TimeRules { zone: request.zone, format: time_format(arguments)? };
    let fields = Fields::of(&events);
    let other_times;
    (job.time, other_times) = Time::choose(&request, &format, &fields, &sample);
    let columns = Columns::choose(&format, &job.time, &request, &events, &fields, &times, &mut notes)?;
    job.sources = columns.sources;

    let trial = draft.try_out(&job, &columns.schema, &sample)?;
    require_dates(&trial, &job.time, &other_times)?;
    notes.extend(job.time.note());
    notes.extend(request.position_file().exists().then(|| {
        "This job has run before, and the events that it has delivered stay as they are. To deliver them again with these \
         settings, name a new table with --to."
            .to_owned()
    }));
    notes.extend(trial.notes());
    save::save(&request, &job.text(&request.schema_file(), true)?, &format!("{}\n", columns.schema))?;
    Report::new(&job, &format, other_times, &columns.schema, trial, notes).print(arguments.json)
}

/// Also settles the job's file groups, since the files in a folder are chosen by what they hold.
fn take_sample(draft: &Draft, job: &mut Job, notes: &mut Vec<String>) -> Result<Vec<Line>> {
    let request = job.request;
    let (reader, given) = (draft.reader(job)?, request.flags.sample.as_deref());
    let found = match &request.input {
        Input::Files(patterns) => {
            let survey = files::survey(request, patterns, &reader, notes)?;
            job.groups = survey.groups;
            survey.lines
        }
        Input::Kafka { .. } if given.is_none() => reader.read_topic()?,
        Input::Kafka { .. } => Vec::new(),
    };
    given.map_or(Ok(found), |file| reader.read_file(file, draft::SAMPLE_LINES))
}

fn time_format(arguments: &Arguments) -> Result<TimeFormat> {
    let parsed = arguments.time_format.as_deref().map(weir_core::config::Value::parse).transpose();
    Ok(parsed.map_err(|what| anyhow::anyhow!("--time-format: {what}"))?.unwrap_or_default())
}

fn require_dates(trial: &Trial, time: &Time, other_times: &[String]) -> Result<()> {
    if trial.rows > 0 && trial.undated == trial.rows {
        let others = match other_times {
            [] => String::new(),
            names => format!(". The sample has times in {}", names.join(", ")),
        };
        bail!(
            "none of the sample's {} has a usable time in {time}\n  \
             help: name the field with --time-field, or give its pattern as in \
             --time-format 'dd/MM/yyyy HH:mm'{others}",
            count(trial.rows, "event")
        );
    }
    Ok(())
}
