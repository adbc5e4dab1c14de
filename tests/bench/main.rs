//! Measures Weir beside Flume and the raw limits. `scripts/bench` runs it, and `docs/performance.md` has the method.
//!
//! No figure is reported for a run whose output was not checked. Nothing here uses Weir's code.

#![allow(clippy::unwrap_used, reason = "a panic is how a case fails")]

mod bare;
mod bench;
mod cases;
mod chart;
mod check;
mod figures;
mod flume;
mod input;
mod measure;
mod report;
mod support;

use std::process::ExitCode;
use std::time::Instant;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, value_parser};

use bench::Bench;
use cases::CASES;
use report::{Report, Section};

/// Measures a release build of Weir, and prints each figure beside its target.
///
/// The figures are also kept in target/bench. The exit status is 1 if a case fails, and 0 if it only misses a target.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
struct Options {
    /// What to measure [default: all but commits]
    #[arg(value_name = "CASE", value_parser = case_names())]
    cases: Vec<String>,
    /// Lines in the largest log. The other inputs are shares of it
    #[arg(long, value_name = "N", default_value_t = 3_000_000, value_parser = value_parser!(u64).range(30_000..))]
    events: u64,
    /// Runs of each contender
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u64).range(1..))]
    runs: u64,
    /// Leave Flume out
    #[arg(long)]
    no_flume: bool,
    /// Put the figures of the cases that succeed into docs/performance.md, and its chart
    #[arg(long, conflicts_with = "no_flume")]
    update_docs: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn case_names() -> PossibleValuesParser {
    PossibleValuesParser::new(CASES.iter().map(|case| PossibleValue::new(case.name).help(case.title)))
}

fn main() -> ExitCode {
    if bare::serve_if_asked() {
        return ExitCode::SUCCESS;
    }
    let options = Options::parse();
    let bench = Bench::new(options.events, options.runs, !options.no_flume);
    let mut report = Report::new(&bench);
    let is_chosen = |case: &&cases::Case| match &options.cases[..] {
        [] => case.is_default,
        names => names.iter().any(|name| name == case.name),
    };
    for case in CASES.iter().filter(is_chosen) {
        eprintln!("{}: starting", case.name);
        let (mut section, start) = (Section::new(case.name, case.title), Instant::now());
        section.attempt("The case", |section| (case.run)(&bench, section));
        eprintln!("{}: took {} s\n", case.name, start.elapsed().as_secs());
        report.add(section);
    }
    if options.update_docs {
        report.update_docs();
    }
    report.conclude()
}
