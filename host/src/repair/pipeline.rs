//! Reads on one thread, transforms on every core, and writes in the order of reading. Only a few items are in memory.

use std::thread;

use anyhow::{Error, Result};
use parking_lot::Mutex;
use weir_core::os::machine::cores;
use weir_core::sequencer::{Cancelled, SequenceNumber, Sequencer};

/// `read` gives each item to its argument. `start_worker` is called on each thread, and returns the transformation.
/// After an error `cancel` is called, to wake the workers that wait for their turn at a guest.
pub fn run<I: Send, O, W: FnMut(SequenceNumber, I) -> Result<O>>(
    read: impl FnOnce(&mut dyn FnMut(I) -> Result<()>) -> Result<()>,
    start_worker: impl Fn() -> W + Sync,
    write: impl FnMut(O) -> Result<()> + Send,
    cancel: impl Fn() + Sync,
) -> Result<()> {
    // One worker is usually writing, and so waits for the store.
    let workers = cores() + 1;
    let (sender, receiver) = crossbeam_channel::bounded(workers);
    let (order, write, failure) = (Sequencer::default(), Mutex::new(write), Mutex::new(None::<Error>));
    let fail = |error: Error| {
        let mut first = failure.lock();
        if first.as_ref().is_none_or(Error::is::<Cancelled>) {
            *first = Some(error);
        }
        order.cancel();
        cancel();
    };
    let work = |receiver: crossbeam_channel::Receiver<_>| {
        let _guard = OnPanic(|| fail(Cancelled.into()));
        let mut transform = start_worker();
        let each =
            |(number, item)| transform(number, item).and_then(|output| order.pass(number, || write.lock()(output))?);
        receiver.into_iter().try_for_each(each).unwrap_or_else(fail);
    };
    thread::scope(|scope| {
        for receiver in std::iter::repeat_n(receiver, workers) {
            scope.spawn(|| work(receiver));
        }
        let (sender, mut numbers) = (sender, (0..).map(SequenceNumber));
        let mut send = |item| Ok(sender.send((numbers.next().unwrap_or_default(), item)).map_err(|_| Cancelled)?);
        read(&mut send).unwrap_or_else(fail);
    });
    failure.into_inner().map_or(Ok(()), Err)
}

struct OnPanic<F: Fn()>(F);

impl<F: Fn()> Drop for OnPanic<F> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0();
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    fn doubled(fails_at: u64) -> Result<Vec<u64>> {
        let mut written = Vec::new();
        let double = |_, item: u64| {
            thread::yield_now();
            ensure!(item != fails_at, "{item} is bad");
            Ok(item * 2)
        };
        let write = |item| {
            written.push(item);
            Ok(())
        };
        run(|send| (0..1000).try_for_each(send), || double, write, || {}).map(|()| written)
    }

    #[test]
    fn items_keep_their_order_and_the_first_failure_ends_the_run() {
        assert_eq!(doubled(u64::MAX).unwrap(), Vec::from_iter((0..2000).step_by(2)));
        assert_eq!(doubled(500).unwrap_err().to_string(), "500 is bad");
    }
}
