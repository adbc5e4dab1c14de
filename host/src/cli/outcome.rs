//! Prints the outcome of a swap, a rollback or a shadow run.

use std::io::{self, Write};

use anyhow::{Result, bail};
use indicatif::HumanCount;
use weir_core::text::escape::quoted;
use weir_wasm::chain::{SwapOutcome, TrialReport};

use super::count;

/// Returns the answer unchanged. With `--json`, a failed request is also printed as a refusal, so that scripts always
/// get JSON.
pub fn or_refusal(answer: Result<SwapOutcome>, interceptor: &str, module: &str, as_json: bool) -> Result<SwapOutcome> {
    if let (Err(error), true) = (&answer, as_json) {
        let [interceptor, module, digest] = [interceptor, module, ""].map(str::to_owned);
        let outcome = SwapOutcome {
            interceptor,
            module,
            digest,
            live: false,
            on_trial: false,
            refusal: Some(format!("{error:#}")),
            trial: None,
            redo: Vec::new(),
        };
        writeln!(io::stdout(), "{}", serde_json::to_string(&outcome)?).ok();
    }
    answer
}

/// Prints the outcome, and fails if the module was refused.
pub fn show(outcome: &SwapOutcome, as_json: bool) -> Result<()> {
    let mut out = io::stdout().lock();
    let printed = if as_json { writeln!(out, "{}", serde_json::to_string(outcome)?) } else { write(outcome, &mut out) };
    if let Some(refusal) = &outcome.refusal {
        bail!("{} is not fit for {}, whose guest stays as it is: {refusal}", outcome.module, outcome.interceptor);
    }
    Ok(printed?)
}

fn write(outcome: &SwapOutcome, out: &mut dyn Write) -> io::Result<()> {
    let SwapOutcome { interceptor, module, digest, live, on_trial, refusal, trial, redo } = outcome;
    trial.iter().try_for_each(|report| write_report(report, out))?;
    if *live {
        writeln!(out, "{interceptor} now runs {module} ({digest:.12})")?;
        if !redo.is_empty() {
            writeln!(
                out,
                "What the other guest wrote is still in the table. To mend it, run this, and then add --apply:"
            )?;
        }
        redo.iter().try_for_each(|command| writeln!(out, "  {command}"))
    } else if *on_trial {
        writeln!(
            out,
            "{module} ({digest:.12}) is not live yet. {interceptor} takes it once it has passed on copies of enough live \
             events, which weir status follows. weir swap --force does not wait"
        )
    } else if refusal.is_none() && trial.as_ref().is_some_and(|report| report.events > 0) {
        writeln!(out, "It passes. To go live: weir swap {} {}", quoted(interceptor), quoted(module))
    } else {
        Ok(())
    }
}

fn write_report(report: &TrialReport, out: &mut dyn Write) -> io::Result<()> {
    let skipped = (report.skipped > 0).then(|| format!(", skipping {} to spare the flow", HumanCount(report.skipped)));
    if report.events == 0 {
        return writeln!(out, "There were no events to try it on{}.", skipped.unwrap_or_default());
    }
    writeln!(out, "Compared with the live guest on {}{}:", count(report.events, "event"), skipped.unwrap_or_default())?;
    for (kind, count) in report.counts() {
        let share = count as f64 * 100.0 / report.events as f64;
        writeln!(out, "  {kind:<10} {:>11} {share:>6.1}%", HumanCount(count).to_string())?;
    }
    let [new, old] = [report.nanos_per_event, report.live_nanos_per_event].map(|nanos| nanos as f64 / 1000.0);
    writeln!(out, "  It takes {new:.2} µs an event, and the live guest {old:.2} µs.\n")?;
    let of_kind = |(kind, _)| report.examples.iter().filter(move |example| example.kind == kind);
    for example in report.counts().into_iter().flat_map(of_kind) {
        writeln!(out, "{}: offset {} of {}", example.kind, example.offset, example.stream)?;
        writeln!(
            out,
            "  event      {}\n  live       {}\n  candidate  {}\n",
            example.body, example.live, example.candidate
        )?;
    }
    Ok(())
}
