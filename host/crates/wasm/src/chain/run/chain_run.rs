//! Takes a batch through each interceptor in turn, and gives copies to trials, taps and the start check.

use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use weir_core::event::Batch;
use weir_core::sequencer::SequenceNumber;

use super::generations::{Admission, Generations};
use super::stage_runner::BatchContext;
use super::start_check::StartCheck;
use crate::chain::live::LiveChain;
use crate::chain::pool::Passed;
use crate::chain::tap::{ActiveTaps, Taps};
use crate::chain::trial::{Destinations, Samples};
use crate::chain::version::SwapPause;

type Choice<'a> = &'a dyn Fn(usize, &str) -> bool;

/// The guests' instances, from one start of the flow until the flow stops or rewinds. Dropping a run closes them.
pub struct ChainRun<'a> {
    chain: &'a LiveChain,
    samples: &'a Samples,
    taps: &'a Taps,
    stop: Option<&'a AtomicBool>,
    generations: Mutex<Generations>,
    start_check: Mutex<StartCheck>,
}

impl<'a> ChainRun<'a> {
    pub(in crate::chain) fn new(chain: &'a LiveChain, samples: &'a Samples, taps: &'a Taps) -> Self {
        let generations = Mutex::new(Generations::new(chain.versions()));
        Self { chain, samples, taps, stop: None, generations, start_check: Mutex::default() }
    }

    /// Once `stop` is set, the run gives up a batch on which a guest keeps timing out.
    pub fn until(self, stop: &'a AtomicBool) -> Self {
        Self { stop: Some(stop), ..self }
    }

    /// Passes a live batch through the chain. Every sequence number must be passed exactly once, even with an empty
    /// batch. After an error, later batches may wait until [`Self::cancel`] is called.
    pub fn pass(&self, sequence_number: SequenceNumber, batch: Batch) -> Result<Passed> {
        self.samples.record(&batch);
        self.take_through(
            &|_, _| true,
            BatchContext { chain: self.chain, stop: self.stop, sequence_number, is_live: true },
            batch,
        )
    }

    /// Passes events that an operator has picked, through those interceptors that `is_chosen` by their place and name.
    /// Their failures neither pause the flow nor revert a guest.
    pub fn pass_chosen(&self, is_chosen: Choice, sequence_number: SequenceNumber, batch: Batch) -> Result<Passed> {
        if let Some(reason) = self.chain.missing_protection() {
            bail!(reason);
        }
        let context = BatchContext { chain: self.chain, stop: self.stop, sequence_number, is_live: false };
        self.take_through(is_chosen, context, batch)
    }

    /// Runs the start check. Call this before each checkpoint, once every batch that the checkpoint covers has passed.
    /// After an error, which may be a `StartRefusal`, the checkpoint must not be taken.
    pub fn check_start(&self, destinations: Destinations, is_drained: bool) -> Result<()> {
        self.start_check.lock().check(self.chain, destinations, is_drained)
    }

    fn take_through(&self, is_chosen: Choice, context: BatchContext, batch: Batch) -> Result<Passed> {
        let Admission { versions, runners, swap } =
            self.generations.lock().enter(self.chain, context.sequence_number)?;
        if context.is_live && self.chain.baseline.lock().is_some() {
            self.start_check.lock().copy(context.sequence_number, &versions, &batch);
        }
        let mut passed = Passed::of(batch);
        let taps = if context.is_live { self.taps.active() } else { ActiveTaps::default() };
        taps.sample_input(&passed);
        for (index, runner) in runners.iter().enumerate() {
            // A skipped interceptor must still see the sequence number.
            if !is_chosen(index, &runner.version().stage.name) {
                runner.pass(context, &mut Passed::default())?;
                continue;
            }
            let refused_before = passed.dead_letters.len();
            taps.watch(&runner.version().stage.name, &mut passed, |passed| runner.pass(context, passed))?;
            for letter in &mut passed.dead_letters[refused_before..] {
                letter.passed = runners[..index].iter().map(|it| it.version().stage.name.clone()).collect();
            }
        }
        if let Some((started, pause)) = swap {
            let [pause_micros, first_batch_micros] = [pause, started.elapsed()].map(|time| time.as_micros() as u64);
            for runner in runners.iter().filter(|runner| {
                runner.version().first_event_at.get().is_none_or(|first_event_at| *first_event_at >= started)
            }) {
                runner.version().handover.get_or_init(|| SwapPause { pause_micros, first_batch_micros });
            }
        }
        Ok(passed)
    }

    /// Makes every [`Self::pass`] return `Cancelled` as soon as its current call to a guest has ended.
    pub fn cancel(&self) {
        self.generations.lock().cancel();
    }
}
