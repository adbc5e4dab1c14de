//! Takes batches through a chain whose lineup may change at any moment.
//!
//! A new lineup starts at one ticket: every earlier batch passes through the old one and every later batch through
//! the new, in whatever order the lanes arrive. Interceptors that did not change keep their instances.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use weir_core::event::Batch;
use weir_core::sequencer::{Cancelled, SequenceNumber};

use super::post::{Passage, Post};
use super::start_check::StartCheck;
use super::tap::Onlookers;
use super::{Chain, Destinations, Lineup, Passed};

/// The guests' instances, from one start of the flow until it stops or rewinds. Dropping it closes them.
pub struct Run<'a> {
    chain: &'a Chain,
    stop: Option<&'a AtomicBool>,
    eras: Mutex<Eras>,
    start_check: Mutex<StartCheck>,
}

/// What a swap cost the flow.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    /// How long no batch could enter the chain.
    pub pause_micros: u64,
    /// From the start of that pause until the first batch had left the chain.
    pub first_batch_micros: u64,
}

struct Eras {
    current: Era,
    /// Those with tickets yet to come, each with the number of them.
    ending: Vec<(Era, u64)>,
    /// No ticket from this one on has come.
    frontier: SequenceNumber,
    /// Every post at which a lane may still be waiting.
    manned: Vec<Weak<Post>>,
    is_cancelled: bool,
}

/// The tickets that pass through one lineup.
struct Era {
    first: SequenceNumber,
    lineup: Lineup,
    posts: Posts,
    arrivals: u64,
}

type Posts = Arc<[Arc<Post>]>;

/// What one ticket passes through.
struct Entry {
    lineup: Lineup,
    posts: Posts,
    /// If the ticket is the one to find a new lineup: when that was, and how long the change took.
    swap: Option<(Instant, Duration)>,
}

impl<'a> Run<'a> {
    pub(super) fn new(chain: &'a Chain) -> Self {
        let (lineup, first) = (chain.lineup(), SequenceNumber::default());
        let posts: Posts = lineup.iter().map(|version| Arc::new(Post::new(version.clone(), first))).collect();
        let manned = posts.iter().map(Arc::downgrade).collect();
        let current = Era { first, lineup, posts, arrivals: 0 };
        let eras = Eras { current, ending: Vec::new(), frontier: first, manned, is_cancelled: false };
        Self { chain, stop: None, eras: Mutex::new(eras), start_check: Mutex::default() }
    }

    /// Once this is set, a guest that keeps running out of time is not waited for.
    pub fn until(self, stop: &'a AtomicBool) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// Every ticket must come by once, even with an empty batch. After an error, later tickets may wait until
    /// [`Self::cancel`].
    pub fn pass(&self, sequence_number: SequenceNumber, batch: Batch) -> Result<Passed> {
        self.chain.0.samples.offer(&batch);
        self.take_through(0, Passage { chain: self.chain, stop: self.stop, sequence_number, is_live: true }, batch)
    }

    /// For events that an operator has picked, and that have been through the interceptors before `first_stage`.
    /// However many of them fail, that neither pauses the flow nor reverts a guest.
    pub fn pass_from(&self, first_stage: usize, sequence_number: SequenceNumber, batch: Batch) -> Result<Passed> {
        if let Some(reason) = self.chain.missing_protection() {
            bail!(reason);
        }
        self.take_through(
            first_stage,
            Passage { chain: self.chain, stop: self.stop, sequence_number, is_live: false },
            batch,
        )
    }

    /// Call it before each checkpoint, once every batch that the checkpoint covers has passed. After an error, which may
    /// be a `StartRefusal`, the checkpoint must not be taken.
    pub fn check_start(&self, destinations: Destinations, is_drained: bool) -> Result<()> {
        self.start_check.lock().judge(self.chain, destinations, is_drained)
    }

    fn take_through(&self, first_stage: usize, passage: Passage, batch: Batch) -> Result<Passed> {
        let Entry { lineup, posts, swap } = self.enter(passage.sequence_number)?;
        if passage.is_live && self.chain.0.baseline.lock().is_some() {
            self.start_check.lock().copy(passage.sequence_number, &lineup, &batch);
        }
        let (earlier, rest) = posts.split_at(first_stage.min(posts.len()));
        earlier.iter().try_for_each(|post| post.pass(passage, &mut Passed::default()))?;
        let mut passed = Passed::of(batch);
        let taps = if passage.is_live { self.chain.0.taps.onlookers() } else { Onlookers::default() };
        taps.see_entrance(&passed);
        for (index, post) in rest.iter().enumerate() {
            let refused_before = passed.dead_letters.len();
            taps.watch(&post.version().stage.name, &mut passed, |passed| post.pass(passage, passed))?;
            for letter in &mut passed.dead_letters[refused_before..] {
                letter.passed =
                    posts[..earlier.len() + index].iter().map(|it| it.version().stage.name.clone()).collect();
            }
        }
        if let Some((started, pause)) = swap {
            let [pause_micros, first_batch_micros] = [pause, started.elapsed()].map(|time| time.as_micros() as u64);
            for post in posts.iter().filter(|post| post.version().debut.get().is_none_or(|debut| *debut >= started)) {
                post.version().handover.get_or_init(|| Handover { pause_micros, first_batch_micros });
            }
        }
        Ok(passed)
    }

    /// Makes every [`Self::pass`] return, with `Cancelled`, once the call to a guest that it is in has ended.
    pub fn cancel(&self) {
        let mut eras = self.eras.lock();
        eras.is_cancelled = true;
        eras.manned.iter().filter_map(Weak::upgrade).for_each(|post| post.cancel());
    }

    fn enter(&self, sequence_number: SequenceNumber) -> Result<Entry, Cancelled> {
        let mut eras = self.eras.lock();
        if eras.is_cancelled {
            return Err(Cancelled);
        }
        let lineup = self.chain.lineup();
        let swap = (!Arc::ptr_eq(&lineup, &eras.current.lineup)).then(|| {
            let started = Instant::now();
            eras.begin(lineup);
            (started, started.elapsed())
        });
        let (lineup, posts) = eras.admit(sequence_number);
        Ok(Entry { lineup, posts, swap })
    }
}

impl Eras {
    fn begin(&mut self, lineup: Lineup) {
        let first = self.frontier;
        let post_of = |version| match self.current.posts.iter().find(|post| Arc::ptr_eq(post.version(), version)) {
            Some(post) => post.clone(),
            None => Arc::new(Post::new(version.clone(), first)),
        };
        let posts: Posts = lineup.iter().map(post_of).collect();
        let old = std::mem::replace(&mut self.current, Era { first, lineup, posts, arrivals: 0 });

        let is_among = |post: &Arc<Post>, posts: &Posts| posts.iter().any(|other| Arc::ptr_eq(post, other));
        self.manned.retain(|post| post.strong_count() > 0);
        self.manned.extend(self.current.posts.iter().filter(|post| !is_among(post, &old.posts)).map(Arc::downgrade));
        retire(old.posts.iter().filter(|post| !is_among(post, &self.current.posts)).cloned().collect());
        let due = first.0 - old.first.0 - old.arrivals;
        self.ending.extend((due > 0).then_some((old, due)));
    }

    fn admit(&mut self, sequence_number: SequenceNumber) -> (Lineup, Posts) {
        self.frontier = self.frontier.max(SequenceNumber(sequence_number.0 + 1));
        let is_late = sequence_number < self.current.first;
        let Some((era, due)) = self.ending.iter_mut().rfind(|(era, _)| is_late && era.first <= sequence_number) else {
            self.current.arrivals += 1;
            return (self.current.lineup.clone(), self.current.posts.clone());
        };
        *due -= 1;
        let admitted = (era.lineup.clone(), era.posts.clone());
        self.ending.retain(|(_, due)| *due > 0);
        admitted
    }
}

/// Closing a guest runs its code and frees its memory, so no lane may be the last to let go of it.
fn retire(posts: Vec<Arc<Post>>) {
    let outlast_the_lanes = move || {
        while posts.iter().any(|post| Arc::strong_count(post) > 1) {
            thread::sleep(Duration::from_millis(20));
        }
    };
    // With no thread to be had, a lane does it after all.
    thread::Builder::new().name("retire".into()).spawn(outlast_the_lanes).ok();
}
