//! `weir guest bench`, which measures a guest's speed, memory and start time.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bytesize::ByteSize;
use indicatif::HumanCount;
use serde::Serialize;

use super::choice::{Conditions, Module};
use crate::guest_project::{Harness, Sample};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    module: Module,
    /// The events to repeat [default: the first of samples]
    sample: Option<PathBuf>,
    #[command(flatten)]
    conditions: Conditions,
    /// How long to measure
    #[arg(long = "for", value_name = "DURATION", default_value = "2s", value_parser = humantime::parse_duration)]
    time: Duration,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Figures {
    module: String,
    sample: String,
    size: u64,
    stateless: bool,
    /// The time to compile the module, or to read it from the cache.
    load_millis: f64,
    /// The time to instantiate and configure the guest.
    start_millis: f64,
    events: u64,
    dropped: u64,
    rejected: u64,
    events_per_second: u64,
    bytes_per_second: u64,
    memory_at_start: u64,
    /// The memory at the end. A guest's memory never shrinks, so this is also the peak.
    memory: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let sample = arguments.module.samples(arguments.sample.as_slice())?.swap_remove(0);
    let subject = arguments.module.subject()?;
    let loading = Instant::now();
    let harness = Harness::new(subject, arguments.conditions.time_zone)?;
    let figures = Figures { load_millis: millis_since(loading), ..measure(&harness, &sample, arguments)? };
    let mut out = io::stdout().lock();
    Ok(if arguments.json { writeln!(out, "{}", serde_json::to_string(&figures)?) } else { write(&figures, &mut out) }?)
}

fn measure(harness: &Harness, sample: &Sample, arguments: &Arguments) -> Result<Figures> {
    let (name, starting) = (sample.path.display().to_string(), Instant::now());
    let started = harness.start(sample, &arguments.conditions.settings)?;
    let refusal = |lines: Vec<_>| anyhow!("{name}: the guest refuses its settings: {}", lines.join("\n  "));
    let mut instance = started.instance.map_err(refusal)?;
    let mut figures = Figures {
        start_millis: millis_since(starting),
        module: harness.subject.name.clone(),
        sample: name.clone(),
        size: harness.subject.bytes.len() as u64,
        stateless: instance.is_stateless(),
        memory_at_start: instance.memory() as u64,
        ..Figures::default()
    };

    // The batches are built beforehand, so that only the guest is timed.
    let (mut batches, mut next) = (Vec::new(), 0);
    while next < sample.events.len() {
        let batch = sample.batch((0..sample.events.len()).cycle().skip(next));
        next += batch.len();
        batches.push(batch);
    }
    let (mut spent, mut bytes) = (Duration::ZERO, 0);
    for batch in batches.iter().cycle() {
        let calling = Instant::now();
        let answer = instance.intercept(batch, started.room);
        spent += calling.elapsed();
        let events = HumanCount(figures.events);
        let changes;
        (instance, changes) = answer.map_err(|it| anyhow!("{name}: after {events} events, {}", it.with_backtrace()))?;
        figures.events += batch.len() as u64;
        figures.dropped += changes.dropped;
        figures.rejected += changes.rejected() as u64;
        bytes += batch.bodies().bytes().len();
        if spent >= arguments.time {
            break;
        }
    }
    figures.memory = instance.memory() as u64;
    instance.close();
    figures.events_per_second = (figures.events as f64 / spent.as_secs_f64()) as u64;
    figures.bytes_per_second = (bytes as f64 / spent.as_secs_f64()) as u64;
    Ok(figures)
}

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_micros() as f64 / 1000.0
}

fn write(figures: &Figures, out: &mut dyn Write) -> io::Result<()> {
    let Figures { module, sample, load_millis, start_millis, .. } = figures;
    let (events, bytes) = (HumanCount(figures.events_per_second), ByteSize(figures.bytes_per_second));
    let cores = if figures.stateless { "on each core" } else { "in all, since a guest with state gets one core" };
    let share = |count: u64| count as f64 * 100.0 / figures.events as f64;
    let (dropped, rejected) = (share(figures.dropped), share(figures.rejected));
    writeln!(out, "{module} on {sample}, repeated")?;
    writeln!(out, "  speed    {events} events a second ({bytes}/s) {cores}")?;
    writeln!(out, "  events   {}: {dropped:.0}% dropped, {rejected:.0}% rejected", HumanCount(figures.events))?;
    writeln!(out, "  memory   {}, from {} at the start", ByteSize(figures.memory), ByteSize(figures.memory_at_start))?;
    writeln!(out, "  start    {load_millis:.1} ms to load, and {start_millis:.1} ms for each instance")
}
