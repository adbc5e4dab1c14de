//! What the sinks that write files share: formats, rolling, and exactly-once publication through the ledger.

mod closing;
mod compressors;
mod files;
mod output;
mod overflow;
mod rolling;
mod schema_rules;
mod schemas;
mod serializer;

use std::sync::Arc;

use weir_core::event::Batch;
use weir_storage::format::Format;
use weir_storage::format::avro::Schema;
use weir_storage::ledger::Writer;
use weir_storage::store::Location;
use weir_storage::table::layout::route::Route;

pub use self::rolling::{PublishWithin, Rolling};
pub use self::schema_rules::SchemaKeys;
use self::schema_rules::SchemaRules;
use self::schemas::Schemas;
pub use self::serializer::serializer;
use super::Sink;

/// What sets one such sink apart from another: where its events go.
pub trait Layout: Sync {
    /// `now` is in milliseconds since the epoch.
    fn route(&self, batch: &Batch, now: i64) -> Vec<Route>;

    /// A path under the root. `stamp` is the time in milliseconds, and `serial` is digits that no other file has.
    fn final_name(&self, bucket: &str, stamp: i64, serial: &str) -> String;

    /// When the period of the bucket's partition ends, in milliseconds since the epoch, if it has one.
    fn period_end(&self, _bucket: &str) -> Option<i64> {
        None
    }
}

/// What the events of one file have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Slot {
    bucket: String,
    schema: Option<Arc<Schema>>,
}

pub struct Filing {
    pub name: String,
    pub root: Location,
    pub rolling: Rolling,
    pub format: Format,
    /// Present if bodies are written as Avro datums.
    pub schema_rules: Option<SchemaRules>,
}

impl Filing {
    pub fn start<'a>(&'a self, layout: &'a dyn Layout, writer: &Arc<Writer>) -> Box<dyn Sink + 'a> {
        Box::new(files::Files::new(self, layout, writer.clone()))
    }

    pub fn destinations(&self, batch: &Batch, routes: Vec<Route>) -> Vec<Result<String, String>> {
        let mut schemas = self.schema_rules.as_ref().map(Schemas::new);
        let mut destinations = vec![Ok(String::new()); batch.len()];
        for route in routes {
            let destination = route.bucket.map(|bucket| self.root.join(&bucket).to_string());
            for event in route.events.into_iter().map(|event| event as usize) {
                let refusal = schemas.as_mut().and_then(|schemas| schemas.foreseeable_refusal(batch, event));
                destinations[event] = refusal.map_or_else(|| destination.clone(), Err);
            }
        }
        destinations
    }

    pub fn probe(&self) -> anyhow::Result<()> {
        self.schema_rules.as_ref().map_or(Ok(()), SchemaRules::probe)
    }
}
