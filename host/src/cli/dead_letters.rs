//! `weir dead-letters`, which lists or replays dead letters, whether or not the agent is running.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, bail};
use weir_storage::dead_letters::{Letter, Selection};

use super::load::Configuration;
use super::target::Target;
use super::{count, plain};
use crate::agent::control::{Client, Request};
use crate::agent::stop_on_signals;
use crate::flow::{Flow, Handoff, Mode, Replay, ReplayReport, SharedState};
use crate::topology::FlowPlan;

const SHOWN: u64 = 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the dead letters that have not been replayed
    List(Arguments),
    /// Send dead letters through their flow again, each from the part that refused it, exactly once
    Replay {
        #[command(flatten)]
        arguments: Arguments,
        /// Enter at this source, interceptor (r1.i1) or sink instead
        #[arg(long, value_name = "PART")]
        at: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Only these letters
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Only those that this source, interceptor or sink refused
    #[arg(long, value_name = "PART")]
    refused_by: Option<String>,
    /// Print JSON: for list, a line for each letter
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
    /// If the agent is not running: the folder of Hadoop's XML files
    #[arg(short = 'c', long = "conf", value_name = "DIR")]
    hadoop: Option<PathBuf>,
    /// If the agent is not running: a system property
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    properties: Vec<String>,
}

enum Access {
    Running(Client),
    Stopped(Configuration),
}

impl Arguments {
    fn selection(&self) -> Selection {
        Selection { ids: self.ids.iter().cloned().collect(), refused_by: self.refused_by.clone() }
    }

    fn access(&self) -> Result<Access> {
        let Target { files, agent, state_dir } = &self.target;
        Ok(match (self.target.find()?, files.first()) {
            (Some(client), _) => Access::Running(client),
            (None, None) => bail!("no agent is running\n  help: name its configuration with -f"),
            (None, Some(first)) => Access::Stopped(Configuration {
                files: files.clone(),
                agent: agent.clone(),
                state_dir: state_dir.clone(),
                hadoop: self.hadoop.clone(),
                properties: self.properties.clone(),
                ..Configuration::of_file(first.clone())
            }),
        })
    }
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::List(arguments) => list(arguments),
        Command::Replay { arguments, at } => {
            replay(arguments, &Replay { selection: arguments.selection(), at: at.clone() })
        }
    }
}

fn list(arguments: &Arguments) -> Result<()> {
    let (mut out, mut total, mut by_part) = (io::stdout().lock(), 0, BTreeMap::<String, u64>::new());
    let mut show = |letter: Letter| -> Result<()> {
        total += 1;
        *by_part.entry(letter.refused_by.clone()).or_default() += 1;
        match arguments.json {
            true => Ok(writeln!(out, "{}", serde_json::to_string(&letter)?)?),
            false if total <= SHOWN => write_letter(&letter, &mut out),
            false => Ok(()),
        }
    };
    match arguments.access()? {
        Access::Running(client) => {
            let request = Request::DeadLetters(arguments.selection());
            client
                .follow(&request, &AtomicBool::new(false), |letter: Option<Letter>| letter.map_or(Ok(()), &mut show))?;
        }
        Access::Stopped(configuration) => {
            let planned = configuration.plan_or_fail()?;
            for flow in &planned.flows {
                flow.dead_letters(&flow.stores(&planned.context))?.each_waiting(&arguments.selection(), &mut show)?;
            }
        }
    }
    if !arguments.json {
        let more = if total > SHOWN {
            format!(", of which the first {SHOWN} are shown (--json has all)")
        } else {
            String::new()
        };
        writeln!(out, "{}{more}", count(total, "dead letter"))?;
        by_part.iter().try_for_each(|(part, letters)| writeln!(out, "  {}: {letters}", plain(part)))?;
    }
    Ok(())
}

fn write_letter(letter: &Letter, out: &mut dyn Write) -> Result<()> {
    let Letter { id, refused_by, reason, stream, offset, .. } = letter;
    let body: String = String::from_utf8_lossy(&letter.body()?).chars().take(100).collect();
    writeln!(out, "{}", plain(&format!("{id}  refused by {refused_by}, offset {offset} of {stream}")))?;
    Ok(writeln!(out, "  reason  {}\n  body    {}\n", plain(reason.lines().next().unwrap_or_default()), plain(&body))?)
}

fn replay(arguments: &Arguments, replay: &Replay) -> Result<()> {
    let reports: Vec<ReplayReport> = match arguments.access()? {
        Access::Running(client) => client.ask(&Request::Replay(replay.clone()))?,
        Access::Stopped(configuration) => replay_alone(&configuration, replay)?,
    };
    let mut total =
        ReplayReport { replayed: reports.iter().map(|report| report.replayed).sum(), ..ReplayReport::default() };
    total.left.extend(reports.into_iter().flat_map(|report| report.left));
    let mut out = io::stdout().lock();
    if arguments.json {
        writeln!(out, "{}", serde_json::to_string(&total)?)?;
    } else {
        writeln!(
            out,
            "Replayed {}. Any that was refused again is a new dead letter",
            count(total.replayed, "dead letter")
        )?;
    }
    if let Some((part, _)) = total.left.first_key_value().filter(|_| total.replayed == 0) {
        let entrance = plain(replay.at.as_ref().unwrap_or(part));
        bail!(
            "{entrance} is not an interceptor or a sink of the letters' flow, or now comes after an interceptor that they have not passed\n  help: {AT_HELP}"
        );
    }
    for (part, &letters) in &total.left {
        tracing::warn!(
            "{} of {} stayed, having no place to enter that skips no interceptor (help: {AT_HELP})",
            count(letters, "letter"),
            plain(part)
        );
    }
    if let Some(part) = replay.selection.refused_by.as_ref().filter(|_| total.replayed == 0) {
        tracing::warn!(
            "no waiting letter was refused by {} (help: `weir dead-letters list` has the names)",
            plain(part)
        );
    }
    if total.replayed == 0 && !replay.selection.ids.is_empty() {
        bail!("no dead letter that is waiting has such an id\n  help: `weir dead-letters list` shows them");
    }
    Ok(())
}

const AT_HELP: &str = "--at names where they enter, which cannot be after a mask that they have not passed. What a source refused for its size is cut short";

fn replay_alone(configuration: &Configuration, replay: &Replay) -> Result<Vec<ReplayReport>> {
    let stop = stop_on_signals()?;
    let (planned, state) = super::run::Claim::on(configuration)?.plan()?;
    planned.require_valid(false).inspect_err(|_| planned.log_problems())?;
    let (identity, mode) =
        (state.as_ref().map_or("", |it| &it.identity), Mode::Drain { give_up_after: Duration::from_secs(30) });
    let shared = SharedState::default();
    let replay_in = |plan: FlowPlan| {
        plan.open_sinks()?;
        let sources = Handoff::default().sources_for(&plan, mode)?;
        let report = Flow::new(plan, sources, &planned.context, mode, identity, &stop, &shared).replay_alone(replay);
        stop.store(false, std::sync::atomic::Ordering::Relaxed);
        report
    };
    planned.flows.into_iter().map(replay_in).collect()
}
