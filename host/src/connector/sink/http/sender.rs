//! Posts events in order, and repeats each post until the server has accepted the event or refused it for good.

use std::io::Read;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail};
use ureq::http::header::{ACCEPT, CONTENT_TYPE, EXPECT};
use weir_core::event::{Batch, DeadLetter};

use super::Http;
use super::status::Action;
use crate::connector::sink::{RetryPolicy, Sink};

/// A response is read up to this many bytes. Reading a response to its end lets the connection be used again.
const MAX_ANSWER: u64 = 64 << 10;
const QUOTED_OF_ANSWER: usize = 200;
/// A body of this size may not fit in the sockets' buffers.
const LARGE_BODY: usize = 16 << 10;

pub struct Sender<'a> {
    pub plan: &'a Http,
    pub retry_policy: Box<dyn RetryPolicy + 'a>,
}

impl Sink for Sender<'_> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<DeadLetter>> {
        let mut letters = Vec::new();
        for (index, body) in batch.bodies().iter().enumerate() {
            if body.is_empty() {
                self.plan.empty_events.fetch_add(1, Ordering::Relaxed);
                continue;
            }
            let refusal = self.retry_policy.retry(|| self.post(body).with_context(|| self.plan.failure()))?;
            letters.extend(refusal.map(|reason| batch.refuse(index, &self.plan.name, reason)));
        }
        Ok(letters)
    }
}

impl Sender<'_> {
    /// Posts one event. Returns the reason if the server will never accept the event.
    fn post(&self, body: &[u8]) -> Result<Option<String>> {
        let Http { agent, endpoint, content_type, accept, status_rules, .. } = self.plan;
        let request = || agent.post(&endpoint.uri).header(CONTENT_TYPE, content_type).header(ACCEPT, accept);
        let response = match request().send(body) {
            // A server may refuse a large body by hanging up in the middle. With `Expect`, it answers with a status.
            Err(ureq::Error::Io(_)) if body.len() >= LARGE_BODY => request().header(EXPECT, "100-continue").send(body),
            sent => sent,
        };
        let (head, answer) = response?.into_parts();
        let (status, mut text) = (head.status, Vec::new());
        // The status decides the event's fate, so an error in reading the response's body is ignored.
        answer.into_reader().take(MAX_ANSWER).read_to_end(&mut text).ok();
        match status_rules.of(status.as_u16()) {
            Action::Delivered => Ok(None),
            Action::DeadLetter => {
                let text = String::from_utf8_lossy(&text[..text.len().min(QUOTED_OF_ANSWER)]);
                Ok(Some(format!("{endpoint} answered {status}: {:?}", text.trim())))
            }
            Action::SendAgain if status.is_redirection() => {
                bail!("it answered {status} (help: redirects are not followed, so set `endpoint` to where it leads)")
            }
            Action::SendAgain => {
                bail!("it answered {status} (help: to give such events up, set rollback.{} = false)", status.as_u16())
            }
        }
    }
}
