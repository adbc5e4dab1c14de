//! `weir shadow`, which compares a module with a running interceptor on live events.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use weir_wasm::chain::{SwapOutcome, module_argument};

use super::outcome;
use super::target::Target;
use crate::agent::control::{Request, Shadow};
use crate::agent::stop_on_signals;

const BEFORE_PROMOTION: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Arguments {
    /// The interceptor: r1.i1, or i1 where that is unique
    #[arg(id = "interceptor", value_name = "NAME")]
    name: String,
    /// A .wasm file, an hdfs:// URL or a built-in guest's name
    module: String,
    /// End after this long [default: at Ctrl-C, or 30s with --promote]
    #[arg(long = "for", value_name = "DURATION")]
    time: Option<humantime::Duration>,
    /// End once at least this many events have been compared
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    events: Option<u64>,
    /// Then swap the module in, if it has passed. Ctrl-C calls that off
    #[arg(long)]
    promote: bool,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (Arguments { name, module, promote, json, .. }, enough) = (arguments, stop_on_signals()?);
    let outcome = outcome::or_refusal(follow(arguments, &enough), name, module, *json)?;
    outcome::show(&outcome, *json)?;
    ensure!(!promote || outcome.live || !enough.load(Ordering::Relaxed), "interrupted, so nothing was promoted");
    Ok(())
}

fn follow(arguments: &Arguments, enough: &AtomicBool) -> Result<SwapOutcome> {
    let &Arguments { events, promote, .. } = arguments;
    let time = arguments.time.map(Into::into).or((promote && events.is_none()).then_some(BEFORE_PROMOTION));
    let request =
        Shadow { name: arguments.name.clone(), module: module_argument(&arguments.module)?, time, events, promote };
    let agent = arguments.target.connect()?;
    let mut spinner = None;
    let outcome = agent.follow(&Request::Shadow(request), enough, |so_far: SwapOutcome| {
        let spinner = spinner.get_or_insert_with(|| {
            tracing::info!("shadowing {} with {}. Ctrl-C ends it", so_far.interceptor, so_far.module);
            super::logging::progress_bar().with_style(ProgressStyle::default_spinner())
        });
        so_far.trial.iter().for_each(|report| spinner.set_message(report.summary()));
        spinner.tick();
        Ok(())
    });
    spinner.iter().for_each(ProgressBar::finish_and_clear);
    outcome
}
