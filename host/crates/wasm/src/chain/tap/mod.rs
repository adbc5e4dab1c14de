//! Samples of the events that pass one point of a chain.
//!
//! A batch pays one relaxed load while there is no tap. A lane never waits for a reader: it leaves copies in a
//! bounded tray, and counts the events that find no place there.

mod tray;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use self::tray::{Catch, Sighting};
use self::tray::{Lot, Tray};
use super::{Chain, Passed};

/// Interceptors are known by name, so a tap outlasts swaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Point {
    /// What the source reads.
    Entrance,
    Before(String),
    After(String),
}

/// What an interceptor does with an event. All that enters one is `Kept` so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Kept,
    Dropped,
    Rejected,
}

/// The reader's end. Dropping it ends the copying.
pub struct Tap {
    chain: Chain,
    tray: Arc<Tray>,
}

/// All the taps on one chain.
#[derive(Default)]
pub(super) struct Taps {
    is_used: AtomicBool,
    trays: Mutex<Vec<Arc<Tray>>>,
}

/// The taps that see one batch.
#[derive(Default)]
pub(super) struct Onlookers(Vec<Arc<Tray>>);

impl Chain {
    /// Takes at most `rate` events a second, of those with one of these fates.
    pub fn tap(&self, point: Point, fates: &[Fate], rate: u32) -> Tap {
        let tray = Arc::new(Tray::new(point, fates, rate));
        self.0.taps.change(|trays| trays.push(tray.clone()));
        Tap { chain: self.clone(), tray }
    }
}

impl Tap {
    /// What has come since the last call.
    pub fn collect(&self) -> Catch {
        self.tray.empty()
    }

    pub fn is_on(&self, chain: &Chain) -> bool {
        Arc::ptr_eq(&self.chain.0, &chain.0)
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.chain.0.taps.change(|trays| trays.retain(|tray| !Arc::ptr_eq(tray, &self.tray)));
    }
}

impl Taps {
    pub fn onlookers(&self) -> Onlookers {
        Onlookers(if self.is_used.load(Ordering::Relaxed) { self.trays.lock().clone() } else { Vec::new() })
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Arc<Tray>>)) {
        let mut trays = self.trays.lock();
        change(&mut trays);
        self.is_used.store(!trays.is_empty(), Ordering::Relaxed);
    }
}

impl Onlookers {
    pub fn see_entrance(&self, passed: &Passed) {
        let here = self.0.iter().filter(|tray| tray.point == Point::Entrance);
        here.for_each(|tray| tray.offer(&[Lot::Kept(&passed.batches)]));
    }

    /// `pass` takes the batches in `passed` through this interceptor.
    pub fn watch(
        &self,
        interceptor: &str,
        passed: &mut Passed,
        pass: impl FnOnce(&mut Passed) -> Result<()>,
    ) -> Result<()> {
        let before = self.0.iter().filter(|tray| matches!(&tray.point, Point::Before(name) if name == interceptor));
        before.for_each(|tray| tray.offer(&[Lot::Kept(&passed.batches)]));

        let after = || self.0.iter().filter(|tray| matches!(&tray.point, Point::After(name) if name == interceptor));
        passed.discards = after().any(|tray| tray.shows(Fate::Dropped)).then(Vec::new);
        let refused_before = passed.dead_letters.len();
        pass(passed)?;
        let (discards, letters) = (passed.discards.take().unwrap_or_default(), &passed.dead_letters[refused_before..]);
        let lots = [Lot::Kept(&passed.batches), Lot::Dropped(&discards), Lot::Rejected(letters)];
        after().for_each(|tray| tray.offer(&lots));
        Ok(())
    }
}
