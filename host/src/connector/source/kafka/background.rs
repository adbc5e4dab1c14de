//! Makes calls to Kafka on a background thread, so that reading and checkpoints need not wait for them.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};

/// Runs one call at a time. Of the requests that arrive during a call, only the last is made.
pub struct BackgroundCall<Request, Response> {
    requests: Sender<Request>,
    outcomes: Receiver<Response>,
    is_busy: bool,
    waiting: Option<Request>,
}

impl<Request: Send + 'static, Response: Send + 'static> BackgroundCall<Request, Response> {
    pub fn start(name: &str, call: impl Fn(Request) -> Response + Send + 'static) -> Result<Self> {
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

    /// Returns the result of the call in progress, if the call ends within `timeout`.
    pub fn outcome(&mut self, timeout: Duration) -> Option<Response> {
        let outcome = self.is_busy.then(|| self.outcomes.recv_timeout(timeout).ok())??;
        self.is_busy = self.waiting.take().is_some_and(|request| self.requests.send(request).is_ok());
        Some(outcome)
    }
}
