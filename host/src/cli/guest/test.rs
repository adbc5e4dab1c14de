//! `weir guest test`, which runs samples through a guest and compares the output with what is expected.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde::Serialize;
use serde_json::json;
use similar::TextDiff;

use super::choice::{Conditions, Module};
use crate::cli::count;
use crate::guest_project::{Harness, Sample, transcribe};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    module: Module,
    /// Files of events, or folders of them [default: samples]
    #[arg(value_name = "SAMPLE")]
    samples: Vec<PathBuf>,
    /// Take each sample's output as the expected one
    #[arg(long)]
    accept: bool,
    #[command(flatten)]
    conditions: Conditions,
    /// Where the guest's clock stands
    #[arg(long, value_name = "TIME", default_value = "2025-01-01T00:00:00Z", value_parser = time)]
    now: DateTime<Utc>,
    /// The most events in a batch. The output should not depend on it
    #[arg(long, value_name = "N", default_value = "1")]
    batch: NonZeroUsize,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Tested {
    sample: String,
    #[serde(flatten)]
    verdict: TestResult,
}

#[derive(Serialize)]
#[serde(tag = "result", rename_all = "lowercase")]
enum TestResult {
    Passed,
    Differs { diff: String },
    Accepted { diff: String },
    Failed { error: String },
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let samples = arguments.module.samples(&arguments.samples)?;
    let harness = Harness::new(arguments.module.subject()?, arguments.conditions.time_zone)?;
    harness.sandbox.make_deterministic(arguments.now);
    let test = |sample: &Sample| Tested {
        sample: sample.path.display().to_string(),
        verdict: run_test(&harness, sample, arguments)
            .unwrap_or_else(|error| TestResult::Failed { error: format!("{error:#}") }),
    };
    let results: Vec<_> = samples.iter().map(test).collect();
    let failed = results.iter().filter(|it| matches!(it.verdict, TestResult::Failed { .. })).count();
    let differing = results.iter().filter(|it| matches!(it.verdict, TestResult::Differs { .. })).count();

    let mut out = io::stdout().lock();
    let printed = match arguments.json {
        true => writeln!(out, "{}", json!({ "passed": failed + differing == 0, "samples": results })),
        false => results.iter().try_for_each(|tested| write(tested, &mut out)),
    };
    let help = if differing > 0 { "\n  help: if the new output is right, run it again with --accept" } else { "" };
    ensure!(
        failed + differing == 0,
        "{} of {} did not pass{help}",
        failed + differing,
        count(results.len() as u64, "sample")
    );
    Ok(printed?)
}

fn run_test(harness: &Harness, sample: &Sample, arguments: &Arguments) -> Result<TestResult> {
    let output = transcribe(harness.start(sample, &arguments.conditions.settings)?, sample, arguments.batch.get())?;
    let path = sample.expected();
    let expected = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => tidied(&read.with_context(|| format!("cannot read {}", path.display()))?),
    };
    let output = tidied(output.as_bytes());
    if output == expected {
        return Ok(TestResult::Passed);
    }
    let name = path.display().to_string();
    let diff = TextDiff::from_lines(&expected, &output).unified_diff().header(&name, "output").to_string();
    if !arguments.accept {
        return Ok(TestResult::Differs { diff });
    }
    fs::write(&path, output).with_context(|| format!("cannot write {name}"))?;
    Ok(TestResult::Accepted { diff })
}

/// Normalises what git or an editor may change: a byte-order mark, line endings, trailing blanks and blank lines.
fn tidied(bytes: &[u8]) -> String {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

fn write(Tested { sample, verdict }: &Tested, out: &mut dyn Write) -> io::Result<()> {
    let (word, detail) = match verdict {
        TestResult::Passed => ("passed", ""),
        TestResult::Differs { diff } => ("differs", &**diff),
        TestResult::Accepted { diff } => ("accepted", &**diff),
        TestResult::Failed { error } => ("failed", &**error),
    };
    writeln!(out, "{word:8} {sample}")?;
    let has_colour = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    detail.lines().try_for_each(|line| match line.chars().next() {
        Some('-') if has_colour => writeln!(out, "  \x1b[31m{line}\x1b[0m"),
        Some('+') if has_colour => writeln!(out, "  \x1b[32m{line}\x1b[0m"),
        _ => writeln!(out, "  {line}"),
    })
}

fn time(text: &str) -> Result<DateTime<Utc>> {
    text.parse().ok().context("write a time such as 2020-07-21T08:00:00+08:00")
}
