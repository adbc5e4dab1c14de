//! Splits a batch into requests, and repeats each request until the server has accepted it.
//!
//! A request that is too large for the server is halved. A single event that is too large becomes a dead letter.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use tokio::runtime::{Builder, Runtime};
use weir_core::event::{Batch, DeadLetter};

use super::Avro;
use super::client::{Client, HungUp};
use crate::connector::protocol::avro_rpc::event;
use crate::connector::protocol::avro_rpc::reply::{CallResult, TOO_LARGE};
use crate::connector::sink::{RetryPolicy, Sink};

/// A request ends with the event that takes it past this size.
const REQUEST_BYTES: usize = 1 << 20;

pub struct Sender<'a> {
    connection: Connection<'a>,
    retry_policy: Box<dyn RetryPolicy + 'a>,
    encoded: Vec<u8>,
}

impl<'a> Sender<'a> {
    pub fn new(plan: &'a Avro, retry_policy: Box<dyn RetryPolicy + 'a>) -> Self {
        Self { connection: Connection::new(plan), retry_policy, encoded: Vec::new() }
    }
}

impl Sink for Sender<'_> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        let plan = self.connection.plan;
        let mark = || plan.origins.mark(batch);
        let marked = mark().or_else(|_| self.retry_policy.retry(mark))?;
        let (mut next, mut most, mut letters) = (0, plan.batch_size, Vec::new());
        while next < batch.len() {
            self.encoded.clear();
            let mut count = 0;
            while count < most.min(batch.len() - next) && self.encoded.len() < REQUEST_BYTES {
                event::encode(&marked, next + count, &mut self.encoded);
                count += 1;
            }
            let send = || self.connection.send(count, &self.encoded).with_context(|| plan.failure());
            match self.retry_policy.retry(send)? {
                Sent::Accepted => (next, most) = (next + count, plan.batch_size.min(most.saturating_mul(2))),
                Sent::TooLarge(_) if count > 1 => most = count / 2,
                Sent::TooLarge(reason) => {
                    letters.push(batch.refuse(next, &plan.name, format!("{} says that {reason}", plan.server)));
                    next += 1;
                }
            }
        }
        Ok(letters)
    }

    fn tick(&mut self) -> Result<()> {
        self.connection.reset_if_due();
        Ok(())
    }
}

enum Sent {
    Accepted,
    TooLarge(String),
}

/// A connection that is opened whenever it is needed. Its calls block.
pub struct Connection<'a> {
    plan: &'a Avro,
    /// The client, and when it connected.
    client: Option<(Client, Instant)>,
    runtime: Option<Runtime>,
}

impl<'a> Connection<'a> {
    pub fn new(plan: &'a Avro) -> Self {
        Self { plan, client: None, runtime: None }
    }

    pub fn connect(&mut self) -> Result<(&Runtime, &mut Client)> {
        let Avro { server, connections, .. } = self.plan;
        let runtime = self.runtime.take().map_or_else(|| Builder::new_current_thread().enable_all().build(), Ok)?;
        let runtime = self.runtime.insert(runtime);
        let connected = match self.client.take() {
            Some(connected) => connected,
            None => {
                let client = runtime.block_on(server.connect());
                if client.is_ok() { &connections.created } else { &connections.failed }.fetch_add(1, Relaxed);
                (client?, Instant::now())
            }
        };
        Ok((runtime, &mut self.client.insert(connected).0))
    }

    fn send(&mut self, count: usize, events: &[u8]) -> Result<Sent> {
        self.reset_if_due();
        let (was_connected, deadline) = (self.client.is_some(), self.plan.server.request_timeout);
        let (runtime, client) = self.connect()?;
        let result = runtime.block_on(client.append(count, events, deadline));
        if !matches!(result, Ok(CallResult::Accepted)) {
            // Behind a load balancer, the next connection may find a better server.
            self.disconnect();
        }
        match result {
            Ok(CallResult::Accepted) => Ok(Sent::Accepted),
            Ok(CallResult::Failed) => bail!(
                "it takes no events for now (help: its channel is full, or its transactionCapacity is below batch-size)"
            ),
            Ok(CallResult::Error(text)) if text.starts_with(TOO_LARGE) => Ok(Sent::TooLarge(text)),
            Ok(CallResult::Error(text)) => bail!("it answered {:?}", String::from_iter(text.chars().take(500))),
            // Servers and firewalls close idle connections, which is no fault.
            Err(error) if was_connected && error.is::<HungUp>() => self.send(count, events),
            Err(error) => Err(error),
        }
    }

    fn reset_if_due(&mut self) {
        if self.client.as_ref().zip(self.plan.reset_after).is_some_and(|((_, since), most)| since.elapsed() >= most) {
            self.disconnect();
        }
    }

    fn disconnect(&mut self) {
        if self.client.take().is_some() {
            self.plan.connections.closed.fetch_add(1, Relaxed);
        }
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.disconnect();
        // Dropping the runtime would wait for a DNS lookup that has already timed out.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
