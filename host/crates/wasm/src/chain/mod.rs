//! A source's interceptors, in order, and the ways to change them while events flow.
//!
//! Whatever a guest does, an event that enters the chain comes out as events, a dead letter or a counted drop.
//! Otherwise the flow stops and reads the event again. A retry runs only the guest that failed, on the same input.
//! A swap replaces the whole chain version, and each batch passes through exactly one chain version.
//!
//! [`Chain`] is the interface for the other crates. Below it, a folder imports only from those listed before it:
//!
//! | Folder | Job |
//! |---|---|
//! | `state` | Stores journals, saved chains and modules in the agent's state folder |
//! | `config` | Reads one interceptor's keys into a `Stage`, and finds its module |
//! | `version` | Loads a module as a `GuestVersion` of a stage. A list of those is a `ChainVersion` |
//! | `pool` | Passes batches to a guest's instances, and isolates the events that the guest fails on |
//! | `trial` | Compares two chain versions on copies of events |
//! | `tap` | Samples events for `weir tap` |
//! | `live` | Holds the live chain version, and replaces it |
//! | `run` | Takes a flow's batches through the live chain version |
//! | `swap` | Decides whether a new module or configuration goes live |

mod config;
mod control;
mod live;
mod pool;
mod run;
mod state;
mod swap;
mod tap;
#[cfg(test)]
mod tests;
mod trial;
mod version;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use weir_core::config::{Invalid, Problems, Section, Words};
use weir_core::event::Guest;

use self::config::SourceContext;
use self::live::LiveChain;
use self::swap::Candidates;
use self::tap::Taps;
use self::trial::Samples;
use self::version::{ChainVersion, Configured, GuestVersion, configure_interceptor};

pub use self::config::{Keys, Loader, declare_keys, module_argument};
pub use self::pool::Passed;
pub use self::run::{ChainRun, StartRefusal};
pub use self::state::{forget_saved_chains, purge_saved_swaps};
pub use self::swap::{GuestStatus, ModuleLocation, Successor, SwapOutcome};
pub use self::tap::{Tap, TapOutcome, TapPoint, TapSample, TappedEvent};
pub use self::trial::{Destinations, TrialReport};
pub use self::version::Description;
pub use crate::sandbox::EventTime;

/// The interceptors of one source. A chain outlasts the flow's rewinds, and its clones share all their state.
#[derive(Clone)]
pub struct Chain(Arc<Shared>);

#[derive(Default)]
struct Shared {
    live: LiveChain,
    candidates: Candidates,
    samples: Samples,
    taps: Arc<Taps>,
    /// Interceptors whose modules are on HDFS while the loader is offline. Such a chain is described, but never run.
    unfetched: Vec<Description>,
}

impl Chain {
    /// Reads a source's `interceptors`, and loads and configures each guest once. Problems are reported in `keys`.
    /// `needed` lists the headers that the sinks' paths use and that the source does not set.
    pub fn configure(keys: &mut Section, loader: &Loader, needed: &[String]) -> Option<Self> {
        let names = keys.optional::<Words>("interceptors", "none", "The interceptors' names, in the order they run.");
        let names = names.or_else(|| (!keys.has("interceptors")).then(Words::default))?;
        let (source, before) = (keys.name().to_owned(), keys.clone());
        let context = SourceContext { source: &before, listed: &names.0, needed };
        let configure = |name: &String| {
            let stage = |keys: &mut Section| configure_interceptor(format!("{source}.{name}"), keys, &context, loader);
            keys.within(&format!("interceptors.{name}"), "interceptors", stage)
        };
        // All are configured before any error returns, so that one broken interceptor does not hide the next.
        let configured: Vec<_> = names.0.iter().map(configure).collect();
        warn_of_unlisted(keys);
        let (mut versions, mut unfetched) = (Vec::new(), Vec::new());
        for interceptor in configured {
            match interceptor? {
                Configured::Ready(version) => versions.push(version),
                Configured::Unfetched(description) => unfetched.push(description),
            }
        }
        let (versions, loader) = (Mutex::new(versions.into()), Some(loader.clone()));
        let live = LiveChain { source, loader, versions, ..LiveChain::default() };
        Some(Self(Arc::new(Shared { live, unfetched, ..Shared::default() })))
    }

    pub fn empty() -> Self {
        Self(Arc::default())
    }

    /// Builds one chain of the interceptors of these chains, in this order.
    pub fn joined<'a>(chains: impl IntoIterator<Item = &'a Self>) -> Self {
        let versions = Mutex::new(chains.into_iter().flat_map(|chain| chain.versions().to_vec()).collect());
        Self(Arc::new(Shared { live: LiveChain { versions, ..LiveChain::default() }, ..Shared::default() }))
    }

    /// A chain of only the interceptor with this full name, if this chain has it.
    pub fn only(&self, name: &str) -> Option<Self> {
        Some(Self::of(self.versions().iter().find(|version| version.stage.name == name)?.clone()))
    }

    /// Loads an interceptor that has keys, and that the source's `interceptors` need not list.
    pub fn unlisted(source: &Section, name: &str, loader: &Loader) -> Result<Self, Problems> {
        let mut keys = source.clone().split_off(&format!("interceptors.{name}"), "interceptors");
        let context = SourceContext { source, listed: &[name.to_owned()], needed: &[] };
        match configure_interceptor(format!("{}.{name}", source.name()), &mut keys, &context, loader) {
            Some(Configured::Ready(version)) => Ok(Self::of(version)),
            _ => Err(keys.finish()),
        }
    }

    fn of(version: Arc<GuestVersion>) -> Self {
        let versions = Mutex::new([version].into());
        Self(Arc::new(Shared { live: LiveChain { versions, ..LiveChain::default() }, ..Shared::default() }))
    }

    /// How many threads can usefully call [`ChainRun::pass`] at once.
    pub fn parallelism(&self) -> usize {
        self.versions().iter().map(|version| version.workers).max().unwrap_or(1)
    }

    /// Starts a run with fresh instances. A guest that remembered events would drop those that are read again.
    pub fn start(&self) -> ChainRun<'_> {
        ChainRun::new(&self.0.live, &self.0.samples, &self.0.taps)
    }

    pub fn describe(&self) -> Vec<Description> {
        self.versions().iter().map(|version| version.describe()).chain(self.0.unfetched.clone()).collect()
    }

    /// The guests as a manifest names them, but not yet salted.
    pub fn guests(&self) -> Vec<Guest> {
        self.versions().iter().map(|version| Guest::clone(&version.identity)).collect()
    }

    /// Each interceptor whose result depends on the time at which it runs, with the key or the type that makes it so.
    /// `has_time` says that events come with a `timestamp`, and `needs_time` that a path follows that header.
    pub fn clock_readers(&self, has_time: bool, needs_time: bool) -> Vec<(String, String)> {
        let (mut readers, mut has_time, mut stamp) = (Vec::new(), has_time, None);
        for version in self.versions().iter() {
            let name = || version.stage.name.clone();
            readers.extend(version.clock_setting().map(|setting| (name(), setting)));
            if version.is_event_time() {
                stamp.take_if(|_| !version.reads_timestamp());
                has_time = true;
            } else if version.stamps_arrival() || (version.stamps_if_absent() && !has_time) {
                stamp = Some((name(), "type = timestamp".to_owned()));
            }
        }
        readers.extend(stamp.filter(|_| needs_time || self.versions().iter().any(|it| it.reads_timestamp())));
        readers
    }

    /// How the chain's last `event-time` dates events. The sinks see the headers of that interceptor.
    pub fn event_time(&self) -> Option<EventTime> {
        self.versions().iter().rev().find_map(|version| version.event_time())
    }

    /// How many events the last `event-time` has passed on without a usable time, since its last swap.
    pub fn fallbacks(&self) -> u64 {
        let versions = self.versions();
        let Some((version, dating)) = versions.iter().rev().find_map(|it| Some((it, it.event_time()?))) else {
            return 0;
        };
        let counters = version.guest.counters();
        let bad_times = EventTime::count_bad_times(counters.iter().map(|(name, count)| (name, count)));
        if dating.passes_bad_times() { bad_times } else { 0 }
    }

    /// The name of the interceptor that sets `timestamp` to the time of arrival, unless an `event-time` follows it.
    pub fn arrival_stamp(&self) -> Option<String> {
        let versions = self.versions();
        let mut last = versions.iter().rev().take_while(|version| !version.is_event_time());
        last.find(|version| version.stamps_arrival()).map(|version| version.stage.name.clone())
    }

    /// The headers that the chain can set. `None` if it may set any.
    pub fn headers(&self) -> Option<Vec<String>> {
        let sets: Option<Vec<_>> = self.versions().iter().map(|version| version.headers()).collect();
        sets.filter(|_| self.0.unfetched.is_empty()).map(|sets| sets.concat())
    }

    /// The counters above 0, under names such as `r1.i1.traps`.
    pub fn counters(&self) -> Vec<(String, u64)> {
        self.versions().iter().flat_map(|version| version.counters()).collect()
    }

    /// Samples at most `rate` events a second at `point`, from the events that have one of these outcomes.
    pub fn tap(&self, point: TapPoint, outcomes: &[TapOutcome], rate: u32) -> Tap {
        self.0.taps.open(point, outcomes, rate)
    }

    fn versions(&self) -> ChainVersion {
        self.0.live.versions()
    }
}

impl Tap {
    pub fn is_on(&self, chain: &Chain) -> bool {
        chain.0.taps.includes(self)
    }
}

/// Warns of the keys of interceptors that are not listed. The listed interceptors have taken their keys by now.
fn warn_of_unlisted(keys: &mut Section) {
    let owner = |key: &str| Some(key.strip_prefix("interceptors.")?.split_once('.')?.0.to_owned());
    let strays: BTreeMap<_, _> = keys.entries().filter_map(|(key, _)| Some((owner(key)?, key.to_owned()))).collect();
    for (name, key) in strays {
        let help = format!(
            "add it to {}, unless it is only for repairs such as `weir rewrite`",
            keys.full_key("interceptors")
        );
        keys.warn(&key, Invalid::new(format!("{name:?} is not listed, so its keys have no effect"), help));
        keys.within(&format!("interceptors.{name}"), "interceptors", Section::abandon);
    }
}
