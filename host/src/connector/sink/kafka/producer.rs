//! Wraps librdkafka's producer, and collects its delivery reports.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::record::Record;
use crate::connector::protocol::kafka::{Client, ClientErrors};

/// A wait this long with no delivery report is a fault. The records stay in flight meanwhile, so a retry repeats none.
const DEADLINE: Duration = Duration::from_secs(8);

/// The index of an event in the batch, and the error that its record got.
pub type Failure = (usize, Code);

struct ReportCollector {
    errors: ClientErrors,
    reports: Mutex<Reports>,
}

#[derive(Default)]
struct Reports {
    awaited: usize,
    failures: Vec<Failure>,
}

impl ClientContext for ReportCollector {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.errors.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.errors.error(error, reason);
    }
}

impl ProducerContext for ReportCollector {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, event: usize) {
        let mut reports = self.reports.lock();
        reports.awaited -= 1;
        reports.failures.extend(result.as_ref().err().map(|(error, _)| (event, code_of(error))));
    }
}

fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

pub struct Producer(BaseProducer<ReportCollector>);

/// A sink's producer, which is made when it is first needed, and made again after a failure.
pub struct LazyProducer<'a> {
    client: &'a Client,
    pub producer: Option<Producer>,
    tries_idempotence: bool,
}

impl<'a> LazyProducer<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, producer: None, tries_idempotence: client.prefers_idempotence() }
    }

    /// Returns at once, because a new client connects in the background.
    pub fn get(&mut self) -> Result<&Producer> {
        let producer = match self.producer.take() {
            Some(producer) => producer,
            None if self.tries_idempotence => {
                Producer::with(self.client, self.client.config()?.set("enable.idempotence", "true"))?
            }
            None => Producer::with(self.client, &self.client.config()?)?,
        };
        Ok(self.producer.insert(producer))
    }

    /// Whether these failures mean that the brokers offer no idempotence. If so, the next producer does without it.
    /// Idempotence needs Kafka 0.11 and its record format, and before Kafka 2.8 also a separate permission.
    pub fn gives_up_idempotence(&mut self, failures: &[Failure]) -> bool {
        let fatal = self.producer.as_ref().and_then(|producer| producer.0.client().fatal_error()).map(|(code, _)| code);
        let refusal = fatal.into_iter().chain(failures.iter().map(|&(_, code)| code)).find(|code| {
            matches!(
                code,
                Code::UnsupportedFeature | Code::UnsupportedForMessageFormat | Code::ClusterAuthorizationFailed
            )
        });
        let Some(code) = refusal.filter(|_| self.tries_idempotence) else { return false };
        tracing::info!("Kafka at {} offers no idempotence, so records go without it: {code}", self.client.servers());
        (self.producer, self.tries_idempotence) = (None, false);
        true
    }
}

impl Producer {
    fn with(client: &Client, config: &ClientConfig) -> Result<Self> {
        let collector = ReportCollector { errors: ClientErrors::new(client), reports: Mutex::default() };
        config.create_with_context(collector).map(Self).context("cannot set up the Kafka client")
    }

    fn collector(&self) -> &ReportCollector {
        self.0.context()
    }

    pub fn send(&self, record: Record) {
        let outcome = self.0.send(record);
        let mut reports = self.collector().reports.lock();
        match outcome {
            Ok(()) => reports.awaited += 1,
            Err((error, record)) => reports.failures.push((record.delivery_opaque, code_of(&error))),
        }
    }

    /// Waits for the report of every record that was sent, and returns the failures. It can be called again after an
    /// error.
    pub fn failures(&self) -> Result<Vec<Failure>> {
        let (mut last_report, mut awaited) = (Instant::now(), usize::MAX);
        loop {
            self.poll_reports();
            let mut reports = self.collector().reports.lock();
            if reports.awaited == 0 {
                if reports.failures.is_empty() {
                    self.collector().errors.clear();
                }
                return Ok(std::mem::take(&mut reports.failures));
            }
            if reports.awaited < awaited {
                (last_report, awaited) = (Instant::now(), reports.awaited);
            }
            drop(reports);
            if last_report.elapsed() >= DEADLINE {
                let help =
                    "check that the topic exists, and that its partitions have leaders and enough replicas in sync";
                let cause = self.best_error().unwrap_or_else(|| format!("it does not acknowledge (help: {help})"));
                bail!("cannot write to Kafka: {cause}");
            }
            // Sleep here, because the client's own poll always waits for its whole timeout.
            thread::sleep((last_report.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(20)));
        }
    }

    /// Handles the delivery reports and errors that have arrived. Each poll handles only one.
    pub fn poll_reports(&self) {
        (0..16).for_each(|_| self.0.poll(Duration::ZERO));
    }

    pub fn best_error(&self) -> Option<String> {
        self.collector().errors.best()
    }

    /// Fetches the topic's metadata, and returns the topic's error if it has one. The client also learns of new
    /// partitions.
    pub fn look_up(&self, topic: Option<&str>) -> Result<Option<Code>> {
        let metadata = self.0.client().fetch_metadata(topic, DEADLINE).map_err(|error| {
            (0..4).for_each(|_| self.poll_reports());
            anyhow!("cannot get the topics from Kafka: {}", self.collector().errors.cause_of(&error))
        })?;
        Ok(topic.and(metadata.topics().first()).and_then(|topic| topic.error()).map(Code::from))
    }
}

/// Returns the cluster's id, which is empty before Kafka 0.10.1.
pub fn cluster_id(client: &Client) -> Result<String> {
    let producer = Producer::with(client, &client.config()?)?;
    producer.look_up(None)?;
    Ok(producer.0.client().fetch_cluster_id(DEADLINE).unwrap_or_default())
}

/// Checks the connection and the permission, and creates no topic. A missing topic is no error, because the brokers may
/// create the topic for its first record.
pub fn probe(client: &Client, topic: Option<&str>) -> Result<()> {
    let producer = Producer::with(client, client.config()?.set("allow.auto.create.topics", "false"))?;
    match (topic, producer.look_up(topic)?) {
        (Some(topic), Some(Code::TopicAuthorizationFailed)) => {
            bail!("Kafka denies access to the topic {topic} (help: grant Write on it to the agent's user)")
        }
        _ => Ok(()),
    }
}
