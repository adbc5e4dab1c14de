//! Flows: the connected parts of an agent's graph, each with one ledger.
//!
//! Any error ends the flow's current attempt. The next starts from the last checkpoint, exactly as a new process would.

mod advice;
mod attempt;
mod bookkeeper;
mod completion;
mod draft;
mod estate;
mod flume_metrics;
mod group;
mod home;
mod instruments;
mod intake;
mod kafka_advice;
mod meters;
mod observe;
mod outlet;
mod plan;
mod problems;
mod publisher;
mod queue;
mod reference;
mod register;
mod replay;
mod roster;
mod schedule;
mod selector;
mod tally;
mod vitals;
mod wiring;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use self::completion::Completion;
pub use self::draft::plan;
pub use self::estate::{Estate, Sources};
pub use self::flume_metrics::FlumeMetrics;
use self::home::Home;
pub use self::home::ledger_in;
use self::instruments::Instruments;
pub use self::instruments::Totals;
use self::meters::Meters;
use self::outlet::LeftOut;
pub use self::plan::{FlowPlan, PlannedChannel, PlannedSink, PlannedSource, Role};
pub use self::reference::reference;
use self::replay::Order;
pub use self::replay::{Replay, Report};
use self::roster::Seat;
use self::tally::Tallies;
pub use self::tally::Tally;
use crate::component::Context;
use crate::fault::{Fault, Throttle};
use crate::ledger::{Checkpoint, Enrolment, LedgerError, Snapshot, Writer};
use crate::source::kafka::Cluster;
use crate::source::{Hopeless, Source, Start};
use crate::store::{Location, Stores};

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
    booking_fault: Fault,
    /// For each source, a full channel that holds it back.
    hold_ups: Vec<Fault>,
    is_sealed: AtomicBool,
    completion: Completion,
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
            booking_fault: Fault::minor(&plan.name),
            hold_ups: plan.sources.iter().map(|source| Fault::new(&source.name)).collect(),
            seats: plan.sinks.iter().map(|sink| Seat::new(&sink.name)).collect(),
            meters: Meters::new(&plan),
            instruments: Instruments::new(&plan, &sources, totals),
            completion: Completion::new(&plan),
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

    pub fn dead_letter_folder(&self) -> Location {
        crate::dead_letters::folder(&self.home_folder())
    }

    fn home_folder(&self) -> Location {
        self.home.get().map_or_else(|| self.plan.home_pattern(), |home| home.folder.clone())
    }

    /// Returns when the flow is stopped or drained, or cannot go on.
    pub fn run(&self) -> Result<()> {
        let (running, finished) = crossbeam_channel::bounded::<()>(0);
        thread::scope(|scope| {
            // Logs go on rotating while a sink is down.
            scope.spawn(move || {
                while finished.recv_timeout(TICK).is_err_and(|error| error.is_timeout()) {
                    self.watch_sources();
                }
            });
            let _running = running;
            let outcome = self.supervise();
            // After a failure, clients must not go on being told that their events are taken.
            self.sources.iter().for_each(|source| _ = source.lock().wind_down());
            outcome.map_err(|error| error.context(self.plan.name.clone()))
        })
    }

    fn watch_sources(&self) {
        for (source, instruments) in self.sources.iter().zip(&self.instruments.sources) {
            if let Some(mut source) = source.try_lock() {
                let _call = instruments.reading.begin();
                source.watch();
                instruments.ask(&**source);
            }
        }
    }

    fn supervise(&self) -> Result<()> {
        let (mut latest, mut has_had_last_try): (Option<Arc<Writer>>, _) = (None, false);
        loop {
            let starting = self.instruments.starting.begin();
            let attempt = self.home().and_then(|home| {
                let writer = latest.insert(self.register(home)?);
                self.recover(home, writer)?;
                completion::enlist(self, writer)?;
                drop(starting);
                attempt::run(self, writer)
            });
            // The group is left last, so that whoever takes over finds the files published.
            let outcome = attempt.map(|ending| ending.conclude(self));
            self.sources.iter().for_each(|source| source.lock().halt());
            let error = match outcome {
                Ok(conclusion) => return conclusion,
                Err(error) if error.is::<LeftOut>() => continue,
                Err(error) if is_hopeless(&error) || self.give_up_on(&self.publishing_fault).is_err() => {
                    return Err(error);
                }
                Err(error) => error,
            };
            // Its files are another agent's to publish now.
            latest.take_if(|_| matches!(error.downcast_ref(), Some(LedgerError::Evicted)));
            let mut needed = (0..self.seats.len()).filter(|&sink| !self.can_spare(sink));
            if let Err(verdict) = needed.try_for_each(|sink| self.give_up_on(&self.seats[sink].fault)) {
                bail!("{error:#}: {verdict}");
            }
            self.fault.raise(format!("{error:#}. Nothing is lost, and it will be tried again"));
            if let Err(error) = self.back_off(&self.fault) {
                // The sink may have come back during the pause.
                if self.is_stopping() && self.events_at_risk() > 0 && !std::mem::replace(&mut has_had_last_try, true) {
                    continue;
                }
                let unpublished = latest.map_or(0, |writer| writer.files_unpublished());
                return if self.is_stopping() && unpublished == 0 { Ok(()) } else { Err(error) };
            }
        }
    }

    /// The ledger is made only here, once. One that vanishes under a running agent is never made again silently.
    fn home(&self) -> Result<&Home> {
        match self.home.get() {
            Some(home) => Ok(home),
            None => self.plan.settle(&self.stores).map(|home| self.home.get_or_init(|| home)),
        }
    }

    fn register(&self, home: &Home) -> Result<Arc<Writer>> {
        let patience = self.plan.kafka().map(|kafka| kafka.evict_after);
        let enrolment = Enrolment { agent: &self.agent, patience, roots: &self.roots() };
        Ok(Arc::new(Writer::register(&home.ledger, &enrolment)?))
    }

    fn recover(&self, home: &Home, writer: &Writer) -> Result<()> {
        let (snapshot, mut checkpoint) = (writer.snapshot(), Checkpoint::default());
        self.plan.sinks.iter().for_each(|sink| sink.plan.committed(&snapshot));
        for (planned, source) in self.plan.sources.iter().zip(&self.sources) {
            let (key, mut source) = (self.plan.ledger_key(planned), source.lock());
            source.rewind(&Start {
                recorded: snapshot.partitions(&key),
                stamp: self.plan.kafka().map(|_| home.stamp(snapshot.ledger_id())),
                is_before_disk: self.plan.is_before_disk(planned),
            })?;
            checkpoint.add_progress(&key, source.progress());
        }
        // What the sources have found is recorded first, whether or not the sinks can be reached.
        if !checkpoint.is_empty() {
            self.tell_of_commit(&*writer.commit(&checkpoint)?)?;
        }
        self.muster(writer)?;
        Ok(writer.prepare_staging(&self.home_folder())?)
    }

    fn tell_of_commit(&self, snapshot: &Snapshot) -> Result<()> {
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
        self.reads_sources && self.plan.kafka().is_some_and(is_alone)
    }

    fn is_warning_due(&self, part: &str) -> bool {
        self.warnings.lock().entry(part.to_owned()).or_default().is_due()
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Waits before a retry. The error says that there will be none.
    fn back_off(&self, fault: &Fault) -> Result<()> {
        if !self.wait_to_retry(fault, || self.is_stopping())? {
            bail!("stopped with files that are not published. The next start publishes them");
        }
        Ok(())
    }

    /// False if the wait is cut short. Fails if a drain gives up during it.
    fn wait_to_retry(&self, fault: &Fault, is_cut_short: impl Fn() -> bool) -> Result<bool> {
        let lasted = fault.ongoing().map(|(_, lasted)| lasted).unwrap_or_default();
        let retry_at = Instant::now() + retry_pause(lasted);
        while !is_cut_short() {
            self.give_up_on(fault)?;
            if Instant::now() >= retry_at {
                return Ok(true);
            }
            thread::sleep(TICK);
        }
        Ok(false)
    }

    /// Fails if this is a drain, and the fault has lasted too long.
    fn give_up_on(&self, fault: &Fault) -> Result<()> {
        match (self.mode, fault.ongoing()) {
            (Mode::Drain { give_up_after }, Some((_, lasted))) if lasted >= give_up_after => bail!(
                "gave up after {} (--give-up-after). Nothing is lost: the next run goes on from the last checkpoint",
                humantime::format_duration(give_up_after)
            ),
            _ => Ok(()),
        }
    }
}

/// Retries spread out as a fault lasts.
fn retry_pause(lasted: Duration) -> Duration {
    (lasted / 2).clamp(Duration::from_millis(200), Duration::from_secs(10))
}

/// Whether only an operator can put it right.
fn is_hopeless(error: &anyhow::Error) -> bool {
    error.is::<Hopeless>() || matches!(error.downcast_ref(), Some(LedgerError::Damaged(..) | LedgerError::TooNew(..)))
}
