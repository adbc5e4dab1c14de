//! Counts the DataNodes that a file is being written to. The NameNode may silently grant fewer replicas than were asked
//! for.
//!
//! The client shows a block's locations only in its debug log, so one call is made with that log captured in memory.
//! The client's version is pinned, and a test against a real NameNode fails if the log line changes.

use std::fmt;
use std::sync::Arc;

use hdfs_native::Client;
use parking_lot::Mutex;
use tracing::field::Field;
use tracing::instrument::WithSubscriber;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

pub struct Shortfall {
    pub granted: usize,
    pub wanted: usize,
}

pub async fn shortfall(client: &Client, path: &str) -> hdfs_native::Result<Option<Shortfall>> {
    let wanted = client.get_file_info(path).await?.replication.unwrap_or_default() as usize;
    let listener = Listener::default();
    // This enables debug records for the listener. The agent's log still filters by its own level.
    log::set_max_level(log::max_level().max(log::LevelFilter::Debug));
    client.read(path).with_subscriber(tracing_subscriber::registry().with(listener.clone())).await?;
    let granted = *listener.nodes.lock();
    Ok(granted.filter(|granted| (1..wanted).contains(granted)).map(|granted| Shortfall { granted, wanted }))
}

#[derive(Clone, Default)]
struct Listener {
    nodes: Arc<Mutex<Option<usize>>>,
}

impl<S: Subscriber> Layer<S> for Listener {
    fn on_event(&self, event: &Event, _: Context<S>) {
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
            if let Some((_, block)) = format!("{value:?}").rsplit_once("last_block: Some(") {
                *self.nodes.lock() = Some(block.matches("DatanodeInfoProto {").count());
            }
        });
    }
}
