//! `weir run`, which runs an agent until it is stopped, or drains its sources.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::load::{Configuration, Loaded, Planned};
use super::state::State;
use super::{backfill, count, logs_repair};
use crate::agent::control::{Identity, Server};
use crate::agent::{
    Agent, AgentOptions, Monitor, Replan, WatchedFiles, Web, WebAddress, note_hangups, stop_on_signals,
};
use crate::connector::sink::Files;
use crate::connector::source::kafka::Bound;
use crate::flow::{EventCounts, Flow, Mode, Stop};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    pub configuration: Configuration,
    /// Deliver what the sources hold now, publish every file, print the counts and exit
    #[arg(long)]
    pub drain: bool,
    /// Backfill Kafka's records from here, without joining the group: earliest, an offset, or a time with its zone
    #[arg(long, value_name = "WHERE", requires = "drain", conflicts_with_all = ["http", "skip_broken"], value_parser = backfill::bound)]
    from: Option<Bound>,
    /// Backfill Kafka's records before this one: latest, an offset, or a time with its zone
    #[arg(long, value_name = "WHERE", requires = "drain", conflicts_with_all = ["http", "skip_broken"], value_parser = backfill::bound)]
    until: Option<Bound>,
    /// How long a drain retries a fault before it exits with status 1
    #[arg(long, value_name = "DURATION", default_value = "30s", requires = "drain")]
    give_up_after: humantime::Duration,
    /// Serve the status page, /metrics, /healthz and /readyz. A port alone is for this machine only
    #[arg(long, value_name = "[HOST:]PORT")]
    pub http: Option<WebAddress>,
    /// Run the flows that are sound, as Flume does, when others have errors
    #[arg(long)]
    pub skip_broken: bool,
    /// Leave a changed configuration alone until SIGHUP or `weir reload`
    #[arg(long)]
    pub no_reload_conf: bool,
    /// Print a drain's counts as JSON
    #[arg(long)]
    json: bool,
}

/// The counts that a run has committed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(flatten)]
    pub tally: EventCounts,
    pub seconds: f64,
    pub counters: BTreeMap<String, u64>,
    /// The folders that got dead letters.
    pub dead_letters: Vec<String>,
    /// What the sources had left to read at the end.
    #[serde(skip)]
    pub backlog: u64,
    #[serde(skip)]
    writes_only_files: bool,
}

/// What a long-running agent needs in order to reload its configuration and modules. A drain has none of this.
struct Following {
    replan: Replan,
    files: WatchedFiles,
    hangup: Arc<AtomicBool>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    run_and_tell(arguments, &|_| {})
}

/// Runs the agent. `tell` is called with the address that `--http` has bound, once commands can reach the agent.
pub fn run_and_tell(arguments: &Arguments, tell: &dyn Fn(SocketAddr)) -> Result<()> {
    let stop = stop_on_signals()?;
    if arguments.from.or(arguments.until).is_some() {
        let bounds = (arguments.from.unwrap_or(Bound::Earliest), arguments.until.unwrap_or(Bound::Latest));
        let (summary, outcome) = backfill::run(&arguments.configuration, bounds, *arguments.give_up_after, &stop)?;
        return summary.print(arguments, outcome);
    }
    // Start watching before the guests compile, so that a SIGHUP or an edit during that time is not missed.
    let hangup = (!arguments.drain).then(note_hangups).transpose()?;
    let files = arguments.configuration.files.iter().filter(|_| !arguments.no_reload_conf);
    let files = WatchedFiles::new(files.map(PathBuf::as_path));
    let claim = Claim::on(&arguments.configuration)?;
    let web = arguments.http.as_ref().map(Web::listen).transpose()?;
    fail::fail_point!("before-compiling");
    let (planned, state) = claim.plan()?;
    planned.log_problems();
    planned.require_valid(arguments.skip_broken)?;
    for sink in planned.flows.iter().flat_map(|flow| &flow.sinks) {
        if let Some(Files { root, is_local_by_default: true, .. }) = sink.plan.describe().files {
            tracing::info!(
                "{}: {root} is a local folder, since no core-site.xml gives fs.defaultFS (see -c)",
                sink.name
            );
        }
    }
    let mut sources = planned.flows.iter().flat_map(|flow| &flow.sources);
    if let Some(source) = sources.find(|source| arguments.drain && !source.plan.has_end()) {
        bail!(
            "{}: this source has no end, so it cannot be drained\n  help: run the agent without --drain",
            source.name
        );
    }
    let mode = if arguments.drain { Mode::Drain { give_up_after: *arguments.give_up_after } } else { Mode::Follow };
    if let Some(state) = &state {
        logs_repair::empty_logs_into_channels(&planned.logs, &arguments.configuration, state)?;
    }
    let _registration = state.as_ref().and_then(State::register);
    let following = hangup.map(|hangup| Following { replan: planned.replan(&arguments.configuration), files, hangup });
    let (summary, outcome) = run_agent(planned, state.as_ref(), mode, &stop, following, web.as_ref(), tell)?;
    summary.print(arguments, outcome)
}

/// A configuration whose state folder is locked, and whose guests are not compiled yet.
pub struct Claim {
    loaded: Loaded,
    /// `None` if the files define no agent.
    state: Option<State>,
}

impl Claim {
    pub fn on(configuration: &Configuration) -> Result<Self> {
        let loaded = configuration.load()?;
        let state =
            loaded.agent.as_ref().map(|agent| State::take(&configuration.state_folder(&agent.name)?)).transpose()?;
        Ok(Self { loaded, state })
    }

    pub fn plan(self) -> Result<(Planned, Option<State>)> {
        Ok((self.loaded.plan(self.state.as_ref().map(|state| state.folder.as_path()))?, self.state))
    }
}

/// Runs the flows without reloads or `--http`. The summary counts what was committed, even if the run ends with an
/// error.
pub fn run_flows(planned: Planned, state: Option<&State>, mode: Mode, stop: &Stop) -> Result<(Summary, Result<()>)> {
    run_agent(planned, state, mode, stop, None, None, &|_| {})
}

fn run_agent(
    planned: Planned,
    state: Option<&State>,
    mode: Mode,
    stop: &Stop,
    following: Option<Following>,
    web: Option<&Web>,
    tell: &dyn Fn(SocketAddr),
) -> Result<(Summary, Result<()>)> {
    let state = state.context("the configuration defines no agent")?;
    let identity = Identity::of_this_process(&planned.agent, &planned.files, &state.folder);
    let (replan, watched) = following.map(|it| (it.replan, (it.files, it.hangup))).unzip();
    let options = AgentOptions {
        identity,
        ledger_identity: state.identity.clone(),
        flags: planned.flags.clone(),
        mode,
        stop: stop.clone(),
        replan,
    };
    let monitor = Monitor::configure(&planned.context.system)?;
    let agent = Agent::open(options, planned.into_agent_plan())?;
    monitor.map(|monitor| monitor.serve(&agent)).transpose()?;
    let answering = agent.clone();
    let server = agent.start(|| Server::start(&state.folder, move |request, caller| answering.answer(request, caller)));
    if let Err(error) = &server {
        tracing::warn!("commands such as weir status will not reach this agent: {error:#}");
    }
    web.inspect(|web| web.show(&agent));
    watched.map(|(files, hangup)| agent.watch(files, hangup)).transpose()?;
    agent.look_after_tables()?;
    agent.report_to_systemd()?;
    web.inspect(|web| tell(web.address));

    let bar = if matches!(mode, Mode::Drain { .. }) { super::logging::progress_bar() } else { ProgressBar::hidden() };
    bar.set_style(ProgressStyle::with_template("{wide_bar} {percent:>3}%  {eta} left").expect("the template is valid"));
    let outcome = agent.wait(|| show_progress(&agent, &bar));
    bar.finish_and_clear();
    Ok((Summary::of(&agent), outcome))
}

fn show_progress(agent: &Agent, bar: &ProgressBar) {
    if bar.is_hidden() {
        return;
    }
    let backlog: u64 = agent.each_flow(Flow::backlog).iter().sum();
    let whole = backlog.max(bar.length().unwrap_or(0));
    bar.update(|state| {
        state.set_len(whole);
        state.set_pos(whole - backlog);
    });
}

impl Summary {
    fn of(agent: &Agent) -> Self {
        let folder = |flow: &Flow| (flow.committed().rejected > 0).then(|| flow.dead_letter_folder().to_string());
        let has_other_sink = |flow: &Flow| flow.plan().sinks.iter().any(|sink| sink.root.is_none());
        Self {
            tally: agent.committed(),
            seconds: agent.uptime().as_secs_f64(),
            counters: agent.each_flow(Flow::counters).into_iter().flatten().collect(),
            dead_letters: agent.each_flow(folder).into_iter().flatten().collect(),
            backlog: agent.each_flow(|flow| if flow.plan().is_backfill { flow.backlog() } else { 0 }).iter().sum(),
            writes_only_files: !agent.each_flow(has_other_sink).contains(&true),
        }
    }

    pub fn headline(&self) -> String {
        let EventCounts { read, written, dropped, rejected, files, .. } = self.tally;
        let [written, dropped, rejected] = [written, dropped, rejected].map(indicatif::HumanCount);
        let read = count(read, "event");
        let files =
            if self.writes_only_files && files > 0 { format!(" to {}", count(files, "file")) } else { String::new() };
        format!(
            "{read} read in {:.1} s: {written} written{files}, {dropped} dropped, {rejected} rejected",
            self.seconds
        )
    }

    /// Returns the run's `outcome`, or else a failure to print.
    fn print(&self, arguments: &Arguments, outcome: Result<()>) -> Result<()> {
        let mut out = io::stdout().lock();
        let printed = match (arguments.drain, arguments.json) {
            (false, _) => {
                tracing::info!("stopped: {}", self.headline());
                Ok(())
            }
            (true, true) => writeln!(out, "{}", serde_json::to_string(self)?),
            (true, false) => self.write(&mut out),
        };
        outcome.and(Ok(printed?))
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", self.headline())?;
        self.counters
            .iter()
            .try_for_each(|(name, count)| writeln!(out, "  {name}: {}", indicatif::HumanCount(*count)))?;
        self.dead_letters.iter().try_for_each(|folder| writeln!(out, "Dead letters are in {folder}"))
    }
}
