//! Keeps the most specific error that a client has reported.
//!
//! A failing call to librdkafka only times out. The cause arrives separately, through the error and log callbacks.

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::Client;
use super::explain::explain;

/// A client context that collects the errors from librdkafka's callbacks.
pub struct ClientErrors {
    client: Client,
    /// The best explanation so far, and whether it is more specific than a lost connection.
    best: Mutex<Option<(String, bool)>>,
    /// Why `kinit` failed, which is reported only if the login then fails too.
    kinit: Mutex<Option<String>>,
}

impl ClientErrors {
    pub fn new(client: &Client) -> Self {
        Self { client: client.clone(), best: Mutex::default(), kinit: Mutex::default() }
    }

    pub fn best(&self) -> Option<String> {
        let kinit = self.kinit.lock().as_ref().map(|failure| format!(". {failure}")).unwrap_or_default();
        self.best.lock().as_ref().map(|(message, _)| format!("{message}{kinit}"))
    }

    /// Returns the best explanation so far, or else an explanation of `error` itself.
    pub fn cause_of(&self, error: &KafkaError) -> String {
        self.best().unwrap_or_else(|| explain(&self.client, error, &error.to_string()).0)
    }

    /// Discards the errors. Call this when Kafka has answered.
    pub fn clear(&self) {
        *self.best.lock() = None;
        *self.kinit.lock() = None;
    }
}

impl ClientContext for ClientErrors {
    /// Treats some log lines as errors. librdkafka only logs a broker that hangs up, as a broker does on the wrong
    /// protocol.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::trace!("librdkafka: {facility} {message}");
        if facility == "FAIL" {
            self.error(KafkaError::Global(RDKafkaErrorCode::BrokerTransportFailure), message);
        } else if let Some(start) = message.find("Kerberos ticket refresh failed") {
            *self.kinit.lock() = Some(message[start..].to_owned());
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let (message, is_specific) = explain(&self.client, &error, reason);
        let is_summary = error.rdkafka_error_code() == Some(RDKafkaErrorCode::AllBrokersDown);
        let mut best = self.best.lock();
        if best.as_ref().is_none_or(|(_, was_specific)| is_specific || !(*was_specific || is_summary)) {
            *best = Some((message, is_specific));
        }
    }
}

impl ConsumerContext for ClientErrors {}
