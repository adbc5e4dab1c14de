//! A source's interceptors, in order, and the ways to change them while events flow.
//!
//! Whatever a guest does, an event that enters comes out as events, a dead letter or a counted drop, or else the
//! flow stops and reads it again. A retry runs only the guest that failed, on the input that it had.
//!
//! A [`Stage`] is an interceptor as configured, and a [`GuestVersion`] is a guest that is fit to run there. A chain is a
//! lineup of versions. A swap replaces the lineup, and each batch passes through exactly one.

mod configure;
mod headers;
mod java_class;
mod keys;
mod load_error;
mod loader;
mod origin;
mod pool;
mod run;
mod runner;
mod sizer;
mod stage;
mod start_check;
mod streak;
mod swap;
mod tap;
#[cfg(test)]
mod tests;
mod trial;
mod version;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;

use configure::Configured;
use parking_lot::Mutex;
use serde::Serialize;
use swap::{Baseline, Candidate, RefusedChain, Unprotected};
use tap::Taps;
use trial::Samples;
use version::GuestVersion;
use weir_core::config::{Invalid, Section, Words, Zone};
use weir_core::event::{self, Batch, DeadLetter};

pub use keys::{Keys, declare_keys};
pub use loader::Loader;
pub use origin::module_argument;
pub use run::Run;
#[cfg(doc)]
use stage::Stage;
pub use start_check::StartRefusal;
pub use swap::{GuestStatus, Outcome, Reach, Successor, forget_saved_chains};
pub use tap::{Catch, Fate, Point, Sighting, Tap};
pub use trial::{Destinations, Report};

type ChainVersion = Arc<[Arc<GuestVersion>]>;

/// The configured guests. It outlasts the flow's rewinds, and a clone is the same chain.
#[derive(Clone)]
pub struct Chain(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The source's name.
    source: String,
    /// Only a configured chain has one.
    loader: Option<Loader>,
    /// Every batch takes this lock, so it is never held for longer than a clone.
    versions: Mutex<ChainVersion>,
    /// Held while the lineup and its journals change together.
    installing: Mutex<()>,
    /// Stands for what the source reads and where its events go, since chains are only compared on the same route.
    route: Mutex<String>,
    candidates: Mutex<Vec<Arc<Candidate>>>,
    refused: Mutex<Option<RefusedChain>>,
    baseline: Mutex<Option<Baseline>>,
    unprotected: Mutex<Option<Unprotected>>,
    samples: Samples,
    taps: Taps,
    /// Interceptors whose modules are on a network that was not to be touched. Such a chain is only described.
    unfetched: Vec<Description>,
}

/// What became of a batch.
#[derive(Debug, Default)]
pub struct Passed {
    /// In order. None is empty.
    pub batches: Vec<Batch>,
    pub dead_letters: Vec<DeadLetter>,
    /// How many events the guests discarded.
    pub dropped: u64,
    /// Those events, while a tap asks for them.
    pub discards: Option<Vec<Batch>>,
    /// How many they added, by making several of one.
    pub split: u64,
    /// Those that did the work, which after a revert are not all in the batch's lineup.
    pub guests: Vec<Arc<event::Guest>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Description {
    /// Such as `r1.i1`.
    pub name: String,
    /// A built-in guest's name, a path or a URL.
    pub module: String,
    /// Empty if the module has not been fetched.
    pub digest: String,
    pub stateless: bool,
    pub settings: BTreeMap<String, String>,
}

/// How an `event-time` interceptor dates events, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventTime {
    pub interceptor: String,
    pub header: String,
    pub pattern: String,
    pub zone: Zone,
    /// In lower case.
    pub on_error: String,
    pub fallback: String,
}

impl Chain {
    /// Reads a source's `interceptors`, and loads and configures each guest once. Problems are reported in `keys`.
    /// `needed` are the headers that its sinks' paths use, and that its source does not set.
    pub fn configure(keys: &mut Section, loader: &Loader, needed: &[String]) -> Option<Self> {
        let names = keys.optional::<Words>("interceptors", "none", "The interceptors' names, in the order they run.");
        let names = names.or_else(|| (!keys.has("interceptors")).then(Words::default))?;
        let (source, before) = (keys.name().to_owned(), keys.clone());
        let context = java_class::SourceContext { source: &before, listed: &names.0, needed };
        let configure = |name: &String| {
            let stage = |keys: &mut Section| configure::interceptor(format!("{source}.{name}"), keys, &context, loader);
            keys.within(&format!("interceptors.{name}"), "interceptors", stage)
        };
        // Collected first, so that one broken interceptor does not hide the problems of the next.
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
        Some(Self(Arc::new(Shared { source, loader, versions, unfetched, ..Shared::default() })))
    }

    pub fn empty() -> Self {
        Self(Arc::default())
    }

    /// The interceptors of these full names, in this order, from whichever chains have them.
    pub fn picked_from(chains: &[&Self], names: &[String]) -> Self {
        let all: Vec<_> = chains.iter().flat_map(|chain| chain.versions().to_vec()).collect();
        let named = |name: &String| all.iter().find(|version| version.stage.name == *name).cloned();
        let versions = Mutex::new(names.iter().filter_map(named).collect());
        Self(Arc::new(Shared { versions, ..Shared::default() }))
    }

    /// How many threads can usefully call [`Run::pass`] at once.
    pub fn lanes(&self) -> usize {
        self.versions().iter().map(|version| version.workers).max().unwrap_or(1)
    }

    /// Instances are fresh, or a guest that remembers events would drop those that are read again.
    pub fn start(&self) -> Run<'_> {
        Run::new(self)
    }

    pub fn describe(&self) -> Vec<Description> {
        self.versions().iter().map(|version| version.describe()).chain(self.0.unfetched.clone()).collect()
    }

    /// Of the last built-in `event-time`, whose headers are those that the sinks see.
    pub fn event_time(&self) -> Option<EventTime> {
        self.versions().iter().rev().find_map(|version| version.stage.event_time())
    }

    /// How many events that `event-time` has passed on without a time of their own, since it was last swapped.
    pub fn fallbacks(&self) -> u64 {
        let versions = self.versions();
        let Some((version, dating)) = versions.iter().rev().find_map(|it| Some((it, it.stage.event_time()?))) else {
            return 0;
        };
        let causes = version.counters().filter(|(name, _)| is_bad_time(name)).map(|(_, count)| count);
        if ["fallback", "now"].contains(&dating.on_error.as_str()) { causes.sum() } else { 0 }
    }

    /// The interceptor that puts the time of arrival in `timestamp`, unless an `event-time` follows it.
    pub fn arrival_stamp(&self) -> Option<String> {
        let versions = self.versions();
        let mut last = versions.iter().rev().map(|version| &version.stage).take_while(|it| !it.origin.is_event_time());
        last.find(|stage| stage.stamps_arrival()).map(|stage| stage.name.clone())
    }

    /// The headers that it can set. `None` if it may set any.
    pub fn headers(&self) -> Option<Vec<String>> {
        let sets = self.describe().into_iter().map(|guest| headers::set_by(&guest.module, &guest.settings));
        Some(sets.collect::<Option<Vec<_>>>()?.concat())
    }

    /// The counters above 0, under names such as `r1.i1.traps`.
    pub fn counters(&self) -> Vec<(String, u64)> {
        self.versions().iter().flat_map(|version| version.counters()).collect()
    }

    fn runs(&self, version: &Arc<GuestVersion>) -> bool {
        self.versions().iter().any(|live| Arc::ptr_eq(live, version))
    }

    fn versions(&self) -> ChainVersion {
        self.0.versions.lock().clone()
    }
}

/// Whether `event-time` counts events without a usable time under this name.
fn is_bad_time(counter: &str) -> bool {
    counter.rsplit('.').next().is_some_and(|it| it.starts_with("time_") || it.contains("json"))
}

/// The listed interceptors have taken their keys by now.
fn warn_of_unlisted(keys: &mut Section) {
    let owner = |key: &str| Some(key.strip_prefix("interceptors.")?.split_once('.')?.0.to_owned());
    let strays: BTreeMap<_, _> = keys.entries().filter_map(|(key, _)| Some((owner(key)?, key.to_owned()))).collect();
    for (name, key) in strays {
        let help = format!("add it to {}, or remove its keys", keys.full_key("interceptors"));
        keys.warn(&key, Invalid::new(format!("{name:?} is not listed, so its keys have no effect"), help));
        keys.within(&format!("interceptors.{name}"), "interceptors", Section::abandon);
    }
}

impl Passed {
    fn of(batch: Batch) -> Self {
        let mut passed = Self::default();
        passed.push(batch);
        passed
    }

    fn push(&mut self, batch: Batch) {
        if !batch.is_empty() {
            self.batches.push(batch);
        }
    }
}
