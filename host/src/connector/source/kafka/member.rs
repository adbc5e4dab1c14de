//! This agent as a member of the consumer group, which assigns and revokes its partitions.
//!
//! A rebalance is not answered in the client's callback. The group waits until the ledger has recorded the change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::cluster::{Closing, list};
use super::config::Kafka;
use super::partition::{Offsets, Partition};
use crate::connector::protocol::kafka::{Client, explain};

#[derive(Clone, Debug)]
pub enum Rebalance {
    Assign(Vec<Partition>),
    Revoke(Vec<Partition>),
}

/// The client's context, which keeps what the callbacks report.
pub struct Inbox {
    client: Client,
    pub rebalance: Mutex<Option<Rebalance>>,
    /// The last error, in plain words.
    pub complaint: Mutex<String>,
    is_leaving: AtomicBool,
}

impl ClientContext for Inbox {
    fn error(&self, error: KafkaError, reason: &str) {
        *self.complaint.lock() = explain(&self.client, &error, reason).0;
    }
}

impl ConsumerContext for Inbox {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let elements = list.elements();
        let partitions =
            elements.iter().map(|it| Partition { topic: it.topic().to_owned(), number: it.partition() }).collect();
        let is_assign = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let rebalance = if is_assign { Rebalance::Assign(partitions) } else { Rebalance::Revoke(partitions) };
        if self.is_leaving.load(Ordering::Relaxed) {
            decline(consumer, &rebalance);
        } else {
            *self.rebalance.lock() = Some(rebalance);
        }
    }
}

pub struct Member(Closing<Inbox>);

impl Member {
    pub fn new(plan: &Kafka) -> Result<Self> {
        let inbox = Inbox {
            client: plan.client.clone(),
            rebalance: Mutex::default(),
            complaint: Mutex::default(),
            is_leaving: AtomicBool::new(false),
        };
        Ok(Self(Closing::new(
            plan.consumer_config()?.create_with_context(inbox).context("cannot set up the Kafka client")?,
        )))
    }

    pub fn consumer(&self) -> &Arc<BaseConsumer<Inbox>> {
        &self.0
    }

    pub fn inbox(&self) -> &Inbox {
        self.0.context()
    }

    pub fn is_rebalancing(&self) -> bool {
        self.inbox().rebalance.lock().is_some()
    }

    /// Answers the pending assignment. `starts` has the offset from which to fetch each partition.
    pub fn accept(&self, starts: &Offsets) -> KafkaResult<()> {
        self.inbox().rebalance.lock().take();
        assign(&self.0, &list(starts)?)
    }

    /// Answers the pending revocation.
    pub fn give_back(&self) -> KafkaResult<()> {
        let rebalance = self.inbox().rebalance.lock().take();
        let Some(Rebalance::Revoke(partitions)) = rebalance else { return Ok(()) };
        unassign(&self.0, &partitions)
    }
}

/// Answers any pending rebalance, because the client cannot close until the rebalance is answered.
impl Drop for Member {
    fn drop(&mut self) {
        self.inbox().is_leaving.store(true, Ordering::Relaxed);
        let waiting = self.inbox().rebalance.lock().take();
        waiting.inspect(|rebalance| decline(&self.0, rebalance));
    }
}

fn decline(consumer: &BaseConsumer<Inbox>, rebalance: &Rebalance) {
    let answered = match rebalance {
        Rebalance::Assign(_) => assign(consumer, &TopicPartitionList::new()),
        Rebalance::Revoke(partitions) => unassign(consumer, partitions),
    };
    answered.ok();
}

fn is_cooperative(consumer: &BaseConsumer<Inbox>) -> bool {
    matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative)
}

fn assign(consumer: &BaseConsumer<Inbox>, list: &TopicPartitionList) -> KafkaResult<()> {
    if is_cooperative(consumer) { consumer.incremental_assign(list) } else { consumer.assign(list) }
}

fn unassign(consumer: &BaseConsumer<Inbox>, partitions: &[Partition]) -> KafkaResult<()> {
    if !is_cooperative(consumer) {
        return consumer.unassign();
    }
    consumer.incremental_unassign(&list(&partitions.iter().map(|partition| (partition.clone(), 0)).collect())?)
}
