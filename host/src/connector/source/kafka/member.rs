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

use super::cluster::{ClosingConsumer, list};
use super::config::Kafka;
use super::partition::{Offsets, Partition};
use crate::connector::protocol::kafka::{Client, explain};

#[derive(Clone, Debug)]
pub enum Rebalance {
    Assign(Vec<Partition>),
    Revoke(Vec<Partition>),
}

/// The client's context, which keeps what the callbacks report.
pub struct MemberContext {
    client: Client,
    pub rebalance: Mutex<Option<Rebalance>>,
    /// The last error, in plain words.
    pub last_error: Mutex<String>,
    is_leaving: AtomicBool,
}

impl ClientContext for MemberContext {
    fn error(&self, error: KafkaError, reason: &str) {
        *self.last_error.lock() = explain(&self.client, &error, reason).0;
    }
}

impl ConsumerContext for MemberContext {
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

pub struct GroupMember(ClosingConsumer<MemberContext>);

impl GroupMember {
    pub fn new(plan: &Kafka) -> Result<Self> {
        let member_context = MemberContext {
            client: plan.client.clone(),
            rebalance: Mutex::default(),
            last_error: Mutex::default(),
            is_leaving: AtomicBool::new(false),
        };
        Ok(Self(ClosingConsumer::new(
            plan.consumer_config()?.create_with_context(member_context).context("cannot set up the Kafka client")?,
        )))
    }

    pub fn consumer(&self) -> &Arc<BaseConsumer<MemberContext>> {
        &self.0
    }

    pub fn context(&self) -> &MemberContext {
        self.0.context()
    }

    pub fn is_rebalancing(&self) -> bool {
        self.context().rebalance.lock().is_some()
    }

    /// Answers the pending assignment. `starts` has the offset from which to fetch each partition.
    pub fn accept(&self, starts: &Offsets) -> KafkaResult<()> {
        self.context().rebalance.lock().take();
        assign(&self.0, &list(starts)?)
    }

    /// Answers the pending revocation.
    pub fn accept_revocation(&self) -> KafkaResult<()> {
        let rebalance = self.context().rebalance.lock().take();
        let Some(Rebalance::Revoke(partitions)) = rebalance else { return Ok(()) };
        unassign(&self.0, &partitions)
    }
}

/// Answers any pending rebalance, because the client cannot close until the rebalance is answered.
impl Drop for GroupMember {
    fn drop(&mut self) {
        self.context().is_leaving.store(true, Ordering::Relaxed);
        let waiting = self.context().rebalance.lock().take();
        waiting.inspect(|rebalance| decline(&self.0, rebalance));
    }
}

fn decline(consumer: &BaseConsumer<MemberContext>, rebalance: &Rebalance) {
    let answered = match rebalance {
        Rebalance::Assign(_) => assign(consumer, &TopicPartitionList::new()),
        Rebalance::Revoke(partitions) => unassign(consumer, partitions),
    };
    answered.ok();
}

fn is_cooperative(consumer: &BaseConsumer<MemberContext>) -> bool {
    matches!(consumer.rebalance_protocol(), RebalanceProtocol::Cooperative)
}

fn assign(consumer: &BaseConsumer<MemberContext>, list: &TopicPartitionList) -> KafkaResult<()> {
    if is_cooperative(consumer) { consumer.incremental_assign(list) } else { consumer.assign(list) }
}

fn unassign(consumer: &BaseConsumer<MemberContext>, partitions: &[Partition]) -> KafkaResult<()> {
    if !is_cooperative(consumer) {
        return consumer.unassign();
    }
    consumer.incremental_unassign(&list(&partitions.iter().map(|partition| (partition.clone(), 0)).collect())?)
}
