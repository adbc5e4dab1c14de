//! Flows: the connected parts of an agent's graph, each with one ledger.

mod attempt;
mod audit;
mod bookkeeper;
mod completeness;
mod dead_letters;
mod flume_metrics;
mod handoff;
mod instruments;
mod intake;
mod meters;
mod observe;
mod outlet;
mod problems;
mod publisher;
mod queue;
mod recovery;
mod register;
mod replay;
mod retry;
mod roster;
mod schedule;
mod supervisor;
mod tally;
mod vitals;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use weir_core::fault::{Fault, Throttle};
use weir_storage::ledger::Snapshot;
use weir_storage::store::{Location, Stores};

use self::audit::Audit;
use self::completeness::Completion;
use self::dead_letters::Whereabouts;
pub use self::flume_metrics::FlumeMetrics;
pub use self::handoff::{Handoff, Sources};
use self::instruments::Instruments;
pub use self::instruments::Totals;
use self::meters::Meters;
pub use self::recovery::{Recovery, Repair};
use self::replay::Order;
pub use self::replay::{Replay, Report};
use self::roster::Seat;
use self::tally::Tallies;
pub use self::tally::Tally;
use crate::connector::component::Context;
use crate::connector::source::Source;
use crate::connector::source::kafka::Cluster;
use crate::topology::FlowPlan;
use crate::topology::home::Home;

/// How often a thread with nothing to do looks at timers and signals.
const TICK: Duration = Duration::from_millis(100);

/// Asks flows to finish what they have read, publish it and return.
pub type Stop = Arc<AtomicBool>;

#[derive(Clone, Copy, Debug)]
pub enum Mode {
    Follow,
    /// Deliver what the sources hold now. Fail when a fault has lasted this long.
    Drain {
        give_up_after: Duration,
    },
}

pub struct Flow {
    plan: FlowPlan,
    mode: Mode,
    agent: String,
    stop: Stop,
    sources: Vec<Mutex<Box<dyn Source>>>,
    stores: Stores,
    /// Known once the flow has first reached it.
    home: OnceLock<Home>,
    /// Only a replay made while the agent is stopped runs without them.
    reads_sources: bool,
    /// Hands a replay to the running attempt.
    orders: (Sender<Order>, Receiver<Order>),
    /// Of what is committed.
    tallies: Mutex<Tallies>,
    meters: Meters,
    instruments: Instruments,
    /// One for each sink.
    seats: Vec<Seat>,
    fault: Fault,
    publishing_fault: Fault,
    /// Why the last round of moves, and of adoptions, did not finish. A rewind mends neither.
    publishing_failures: Mutex<[Option<String>; 2]>,
    booking_fault: Fault,
    /// For each source, a full channel that holds it back.
    hold_ups: Vec<Fault>,
    is_sealed: AtomicBool,
    completion: Completion,
    audit: Audit,
    letters: Whereabouts,
    /// By the part that refused or dropped an event.
    warnings: Mutex<HashMap<String, Throttle>>,
}

impl Flow {
    /// `agent` tells this agent from every other, and outlasts a restart.
    pub fn new(
        plan: FlowPlan,
        Sources(sources): Sources,
        context: &Context,
        mode: Mode,
        agent: &str,
        stop: &Stop,
        totals: &Totals,
    ) -> Self {
        Self {
            stores: plan.stores(context),
            fault: Fault::new(&plan.name),
            publishing_fault: Fault::new(&plan.name),
            publishing_failures: Mutex::default(),
            booking_fault: Fault::minor(&plan.name),
            hold_ups: plan.sources.iter().map(|source| Fault::new(&source.name)).collect(),
            seats: plan.sinks.iter().map(|sink| Seat::new(&sink.name)).collect(),
            meters: Meters::new(&plan),
            instruments: Instruments::new(&plan, &sources, totals),
            completion: Completion::new(&plan),
            audit: Audit::new(&plan, &totals.outbox),
            letters: Whereabouts::new(&plan, context),
            plan,
            mode,
            agent: agent.to_owned(),
            stop: stop.clone(),
            sources,
            home: OnceLock::new(),
            reads_sources: true,
            orders: crossbeam_channel::bounded(0),
            tallies: Mutex::default(),
            is_sealed: AtomicBool::new(false),
            warnings: Mutex::default(),
        }
    }

    pub fn plan(&self) -> &FlowPlan {
        &self.plan
    }

    pub fn close(self) -> (FlowPlan, Sources) {
        self.follow_last_counters();
        (self.plan, Sources(self.sources))
    }

    /// In a drain, nothing more will enter the durable channel that this flow reads.
    pub fn seal(&self) {
        if !self.is_sealed.swap(true, Ordering::Relaxed) {
            self.sources.iter().for_each(|source| source.lock().seal());
        }
    }

    fn home_folder(&self) -> Location {
        self.home.get().map_or_else(|| self.plan.home_pattern(), |home| home.folder.clone())
    }

    fn tell_of_commit(&self, snapshot: &Snapshot) -> Result<()> {
        self.audit_sources(snapshot);
        self.completion.committed(snapshot);
        self.plan.sinks.iter().for_each(|sink| sink.plan.committed(snapshot));
        for (planned, source) in self.plan.sources.iter().zip(&self.sources) {
            source.lock().committed(snapshot.partitions(&self.plan.ledger_key(planned)))?;
        }
        Ok(())
    }

    fn roots(&self) -> Vec<Location> {
        self.plan.sinks.iter().filter_map(|sink| sink.root.clone()).chain([self.home_folder()]).collect()
    }

    fn is_alone_in_its_group(&self) -> bool {
        let is_alone = |kafka| Cluster::of(kafka).members().is_ok_and(|all| all == 1);
        self.reads_sources && self.plan.ledger_group().is_some_and(is_alone)
    }

    fn is_warning_due(&self, part: &str) -> bool {
        self.warnings.lock().entry(part.to_owned()).or_default().is_due()
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }
}
