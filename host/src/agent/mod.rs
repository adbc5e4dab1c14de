//! A running agent: its flows, the commands and signals that change them, and the endpoints that report on them.
//!
//! Swaps and reloads happen one at a time. An agent that follows its sources stops when any flow ends with an error, so
//! that it never looks healthy without all its flows.

mod advice;
mod agent_plan;
pub mod control;
mod guests;
mod hangs;
mod metrics;
mod monitoring;
pub mod overview;
mod page;
mod prometheus;
mod reload;
mod requests;
mod runner;
mod signals;
mod status;
mod systemd;
mod tap;
mod upkeep;
mod watch;
mod web;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Sender};
use hangs::Hangs;
use parking_lot::Mutex;
use reload::Current;
use runner::FlowRunner;
use weir_core::config::Section;
use weir_core::fault::Fault;
use weir_core::os::heap::Trimmer;

use self::control::Identity;
use crate::flow::{EventCounts, Flow, Handoff, Mode, SharedState};
pub use agent_plan::{AgentPlan, ComponentKeys};
pub use monitoring::Monitor;
pub use signals::{note_hangups, stop_on_signals};
pub use watch::WatchedFiles;
pub use web::{Web, WebAddress};

/// How often signals and files are polled.
const TICK: Duration = Duration::from_millis(100);
const LONGEST_EXCHANGE: Duration = Duration::from_secs(10);

/// The settings that stay the same for an agent's whole life.
pub struct AgentOptions {
    pub identity: Identity,
    /// Identifies this agent in a ledger. The id stays the same across restarts.
    pub ledger_identity: String,
    /// The flags that give another command this agent's configuration.
    pub flags: String,
    pub mode: Mode,
    /// When set, asks every flow to finish.
    pub stop: Arc<AtomicBool>,
    pub replan: Option<Replan>,
}

/// Reads and checks the configuration again. Before the check, the given function is called with the sources' keys, so
/// that protective guests can go live even if the check fails.
pub type Replan = Box<dyn Fn(&mut dyn FnMut(&[Section])) -> Result<AgentPlan> + Send + Sync>;

pub struct Agent {
    options: AgentOptions,
    started: Instant,
    runners: Mutex<Vec<Arc<FlowRunner>>>,
    /// Held throughout a swap or a reload, including its trial, so that changes happen one at a time.
    changing: Mutex<Current>,
    /// Held while a reload stops and starts flows, so that a stopped flow is not mistaken for the end of the agent.
    restarting: Mutex<()>,
    /// Why the last reload was refused, and when.
    reload_refusal: Mutex<Option<(String, Instant)>>,
    /// Keeps a refused reload in the log, because the next start would meet the same configuration.
    reload_fault: Fault,
    /// The committed counts of the flows that reloads have ended.
    past: Mutex<EventCounts>,
    totals: SharedState,
    /// The values that are redacted from the agent's metrics.
    secrets: Mutex<Vec<String>>,
    /// Held while the agent exchanges a table's files.
    exchanging: Arc<Mutex<()>>,
    /// Signalled when a flow ends, to wake [`Self::wait`].
    flow_ended: (Sender<()>, Receiver<()>),
}

impl Agent {
    /// Opens every flow and locks the sources' state, without reading any events.
    pub fn open(options: AgentOptions, agent_plan: AgentPlan) -> Result<Arc<Self>> {
        weir_core::os::descriptors::raise_limit();
        let (started, AgentPlan { flows, context, keys, logs }) = (Instant::now(), agent_plan);
        logs.check()?;
        logs.catch_up()?;
        let (totals, secrets) = (SharedState::default(), keys.secrets().to_vec());
        let routes = reload::routes(&flows);
        let open = |plan| FlowRunner::open(plan, &mut Handoff::default(), &context, &options, &totals);
        let runners = flows.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        let refusals: Vec<_> = routes.iter().filter_map(|(chain, route)| chain.resume(route)).collect();
        routes.iter().for_each(|(chain, route)| chain.remember(route));
        logs.note_start();
        let agent = Arc::new(Self {
            reload_fault: Fault::new(&options.identity.agent),
            options,
            started,
            runners: Mutex::new(runners),
            changing: Mutex::new(Current { context, keys, logs }),
            restarting: Mutex::default(),
            reload_refusal: Mutex::default(),
            past: Mutex::default(),
            totals,
            secrets: Mutex::default(),
            exchanging: Arc::default(),
            flow_ended: crossbeam_channel::bounded(1),
        });
        agent.keep_secrets(&secrets);
        refusals.into_iter().for_each(|refusal| agent.note_refused_reload(&anyhow!(refusal)));
        Ok(agent)
    }

    /// Starts the flows. `serve` opens the control socket first, so that commands work as soon as the log says that a
    /// flow runs.
    pub fn start<T>(&self, serve: impl FnOnce() -> T) -> T {
        let _no_change = self.changing.lock();
        let server = serve();
        self.runners().iter().for_each(|runner| runner.start(&self.flow_ended.0));
        server
    }

    /// Returns when every flow has ended. `tick` is called several times a second until then.
    pub fn wait(&self, mut tick: impl FnMut()) -> Result<()> {
        let (mut hangs, mut heap) = (Hangs::from_now(), Trimmer::from_now());
        let (mut errors, mut has_said_stopping) = (Vec::new(), false);
        loop {
            if let Some(_no_restart) = self.restarting.try_lock() {
                let runners = self.runners();
                let is_over = runners.iter().all(|runner| runner.has_ended());
                errors.extend(runners.iter().filter_map(|runner| runner.take_error()));
                if is_over {
                    break;
                }
            }
            // An agent that has lost a flow must not look healthy.
            if !errors.is_empty() && matches!(self.options.mode, Mode::Follow) {
                self.options.stop.store(true, Ordering::Relaxed);
            }
            if matches!(self.options.mode, Mode::Drain { .. }) {
                self.seal_filled_channels();
            }
            if self.is_stopping() {
                self.runners().iter().for_each(|runner| runner.ask_to_stop());
                if !std::mem::replace(&mut has_said_stopping, true) {
                    systemd::say_stopping();
                    tracing::info!("stopping: publishing what has been read. Another signal exits at once");
                }
            }
            hangs.look_at(self);
            heap.tick();
            tick();
            self.flow_ended.1.recv_timeout(TICK).ok();
        }
        // Keep a reload from starting a flow while the process exits.
        self.options.stop.store(true, Ordering::Relaxed);
        self.changing.lock().logs.note_stop();
        // Queries would miss events until another process had finished the exchange.
        std::mem::forget(self.exchanging.try_lock_for(LONGEST_EXCHANGE));
        errors.iter().skip(1).for_each(|error| tracing::error!("{error:#}"));
        errors.into_iter().next().map_or(Ok(()), Err)
    }

    /// In a drain, lets the flow that reads a durable channel finish once no running flow fills that channel.
    fn seal_filled_channels(&self) {
        let runners = self.runners();
        let running = || runners.iter().filter(|runner| !runner.has_ended());
        let is_filling =
            |channel: &str| running().any(|it| it.with_flow(|flow| flow.plan().fills(channel)) == Some(true));
        for runner in running() {
            let exit = runner.with_flow(|flow| flow.plan().exit().map(str::to_owned)).flatten();
            if exit.is_some_and(|channel| !is_filling(&channel)) {
                runner.with_flow(Flow::seal);
            }
        }
    }

    /// The counts that have been committed since the agent started.
    pub fn committed(&self) -> EventCounts {
        let mut tally = *self.past.lock();
        self.each_flow(|flow| tally += flow.committed_without_relays());
        tally
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    /// Calls `read` with each flow. A reload cannot restart a flow during the call.
    pub fn each_flow<T>(&self, mut read: impl FnMut(&Flow) -> T) -> Vec<T> {
        self.runners().iter().filter_map(|runner| runner.with_flow(&mut read)).collect()
    }

    fn runners(&self) -> Vec<Arc<FlowRunner>> {
        self.runners.lock().clone()
    }

    fn is_stopping(&self) -> bool {
        self.options.stop.load(Ordering::Relaxed)
    }
}
