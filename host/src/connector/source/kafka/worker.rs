//! Makes a call to Kafka from a thread of its own, so that reading and checkpoints never wait for it.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};

/// One call is under way at a time. Of those asked for meanwhile, only the last is made.
pub struct Worker<Request, Outcome> {
    requests: Sender<Request>,
    outcomes: Receiver<Outcome>,
    is_busy: bool,
    waiting: Option<Request>,
}

impl<Request: Send + 'static, Outcome: Send + 'static> Worker<Request, Outcome> {
    pub fn start(name: &str, call: impl Fn(Request) -> Outcome + Send + 'static) -> Result<Self> {
        let (requests, requested) = crossbeam_channel::unbounded();
        let (report, outcomes) = crossbeam_channel::unbounded();
        let work = move || requested.iter().try_for_each(|request| report.send(call(request))).ok();
        thread::Builder::new().name(name.to_owned()).spawn(work)?;
        Ok(Self { requests, outcomes, is_busy: false, waiting: None })
    }

    pub fn request(&mut self, request: Request) {
        if self.is_busy {
            self.waiting = Some(request);
        } else {
            self.is_busy = self.requests.send(request).is_ok();
        }
    }

    /// The outcome of the call under way, if it comes within this long.
    pub fn outcome(&mut self, patience: Duration) -> Option<Outcome> {
        let outcome = self.is_busy.then(|| self.outcomes.recv_timeout(patience).ok())??;
        self.is_busy = self.waiting.take().is_some_and(|request| self.requests.send(request).is_ok());
        Some(outcome)
    }
}
