//! `weir tap`, which shows a sample of the events that pass a running source or interceptor.

use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::thread;

use anyhow::Result;
use clap::ValueEnum;
use indicatif::HumanCount;
use weir_core::text::escape::{self, plain};
use weir_wasm::chain::{TapOutcome, TapSample, TappedEvent};

use super::count;
use super::target::Target;
use crate::agent::control::{Request, TapRequest, Tapped};
use crate::agent::stop_on_signals;

/// How much of a body is shown, except in JSON.
const SHOWN_CHARACTERS: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// A source, or an interceptor: r1.i1, or i1 where that is unique [default: the only source]
    #[arg(id = "point", value_name = "NAME")]
    name: Option<String>,
    /// Show what enters the interceptor
    #[arg(long, requires = "point")]
    before: bool,
    /// Show what the interceptor keeps, drops and rejects. This is the default
    #[arg(long, requires = "point", conflicts_with = "before")]
    after: bool,
    /// Show only the events with these outcomes
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',', ignore_case = true)]
    only: Vec<TapOutcome>,
    /// Show at most this many events a second
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    rate: u32,
    /// End after this many events
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    events: Option<u64>,
    /// End after this long [default: at Ctrl-C]
    #[arg(long = "for", value_name = "DURATION")]
    time: Option<humantime::Duration>,
    /// Print a line of JSON for each event
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let fates = if arguments.only.is_empty() { TapOutcome::value_variants() } else { &arguments.only }.to_vec();
    let request = TapRequest { name: arguments.name.clone(), is_before: arguments.before, fates, rate: arguments.rate };
    let (agent, enough) = (arguments.target.connect()?, stop_on_signals()?);
    if let Some(time) = arguments.time {
        let enough = enough.clone();
        thread::Builder::new().spawn(move || {
            thread::sleep(*time);
            enough.store(true, Ordering::Relaxed);
        })?;
    }
    let (most, mut shown, mut seen, mut has_begun) = (arguments.events.unwrap_or(u64::MAX), 0, 0, false);
    let mut show = |Tapped { place, catch: TapSample { sightings, seen: more } }| -> Result<()> {
        if !std::mem::replace(&mut has_begun, true) {
            tracing::info!("tapping {place}, up to {} a second. Ctrl-C ends it", count(arguments.rate.into(), "event"));
        }
        seen += more;
        for sighting in sightings.iter().take((most - shown).try_into().unwrap_or(usize::MAX)) {
            let text = if arguments.json { escape::json(sighting)? + "\n" } else { describe(sighting) };
            io::stdout().write_all(text.as_bytes())?;
            shown += 1;
        }
        enough.fetch_or(shown == most, Ordering::Relaxed);
        Ok(())
    };
    let last = agent.follow(&Request::Tap(request), &enough, &mut show)?;
    show(last)?;
    tracing::info!("showed {} of the {} that came by", HumanCount(shown), count(seen, "event"));
    Ok(())
}

fn describe(TappedEvent { outcome, stream, offset, event, reason }: &TappedEvent) -> String {
    let outcome = match outcome {
        TapOutcome::Kept => "",
        TapOutcome::Dropped => "dropped: ",
        TapOutcome::Rejected => "rejected: ",
    };
    let start: String = event.body.chars().take(SHOWN_CHARACTERS).collect();
    let mut lines = vec![format!("{outcome}offset {offset} of {stream}")];
    lines.extend(reason.iter().flat_map(|reason| reason.lines()).map(|line| format!("  reason   {line}")));
    lines.push(format!("  body     {start}{}", if start.len() < event.body.len() { "…" } else { "" }));
    lines.extend(event.headers.iter().map(|(name, value)| format!("  header   {name} = {value}")));
    lines.iter().map(|line| plain(line) + "\n").collect()
}
