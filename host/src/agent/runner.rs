//! Runs one of an agent's flows on its own thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow};
use crossbeam_channel::Sender;
use parking_lot::{Mutex, RwLock};
use weir_wasm::chain::Chain;

use super::AgentOptions;
use crate::connector::component::Context;
use crate::flow::{Flow, Handoff, SharedState, Sources, Stop};
use crate::topology::FlowPlan;

pub struct FlowRunner {
    pub name: String,
    pub started: Instant,
    /// The start time, in milliseconds since the epoch.
    pub started_ms: i64,
    /// A reload that ends the flow takes the flow out, so that its sources are released even if another thread still
    /// holds this runner.
    flow: RwLock<Option<Flow>>,
    stop: Stop,
    has_ended: AtomicBool,
    error: Mutex<Option<anyhow::Error>>,
}

impl FlowRunner {
    /// Opens the flow without reading any events. Locks the sources' state, unless `handoff` has the sources from an
    /// earlier flow.
    pub fn open(
        plan: FlowPlan,
        handoff: &mut Handoff,
        context: &Context,
        options: &AgentOptions,
        totals: &SharedState,
    ) -> Result<Arc<Self>> {
        let (name, stop) = (plan.name.clone(), Stop::default());
        plan.open_sinks()?;
        let sources = handoff.sources_for(&plan, options.mode)?;
        let flow = Flow::new(plan, sources, context, options.mode, &options.ledger_identity, &stop, totals);
        Ok(Self::new(name, Ok(flow), stop))
    }

    /// Stands for a flow that could not be opened. The error stops the agent.
    pub fn failed(name: String, error: anyhow::Error) -> Arc<Self> {
        Self::new(name, Err(error), Stop::default())
    }

    fn new(name: String, flow: Result<Flow>, stop: Stop) -> Arc<Self> {
        let (flow, error) = flow.map_or_else(|error| (None, Some(error)), |flow| (Some(flow), None));
        let (started, started_ms) = (Instant::now(), chrono::Utc::now().timestamp_millis());
        let has_ended = error.is_some().into();
        Arc::new(Self { name, started, started_ms, flow: flow.into(), stop, has_ended, error: error.into() })
    }

    /// Starts the flow's thread, which signals `ended` when the flow ends.
    pub fn start(self: &Arc<Self>, ended: &Sender<()>) {
        let (runner, ended) = (self.clone(), ended.clone());
        let run = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| runner.with_flow(Flow::run).unwrap_or(Ok(()))));
            runner.end(outcome.unwrap_or_else(|_| Err(anyhow!("{}: it panicked, which is a bug", runner.name))).err());
            ended.try_send(()).ok();
        };
        if let Err(error) = thread::Builder::new().name("flow".into()).spawn(run) {
            self.end(Some(anyhow!("{}: cannot start a thread: {error}", self.name)));
        }
    }

    /// Calls `read` with the flow. Returns `None` once a reload has ended the flow.
    pub fn with_flow<T>(&self, read: impl FnOnce(&Flow) -> T) -> Option<T> {
        self.flow.read_recursive().as_ref().map(read)
    }

    /// Each source's name and chain.
    pub fn chains(&self) -> Vec<(String, Chain)> {
        let chains = |flow: &Flow| flow.plan().sources.iter().map(|it| (it.name.clone(), it.chain.clone())).collect();
        self.with_flow(chains).unwrap_or_default()
    }

    /// Closes a flow that has ended, and returns its plan and its sources for reuse.
    pub fn close(&self) -> Option<(FlowPlan, Sources)> {
        self.flow.write().take().map(Flow::close)
    }

    pub fn ask_to_stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    pub fn take_error(&self) -> Option<anyhow::Error> {
        self.error.lock().take()
    }

    fn end(&self, error: Option<anyhow::Error>) {
        *self.error.lock() = error;
        self.has_ended.store(true, Ordering::Release);
    }
}
