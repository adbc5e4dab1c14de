//! All that it takes to get from an interceptor's `type` to a guest.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use weir_storage::store::{HadoopConf, Hdfs, HdfsOptions};

use super::stats::InterceptorStats;
use crate::chain::state::StateFolder;
use crate::sandbox::Sandbox;

/// An agent that has a copy of a module should not wait long for HDFS at its start.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Loader {
    pub(in crate::chain) sandbox: Sandbox,
    pub(in crate::chain) hadoop: Arc<HadoopConf>,
    /// `None` when the network must not be touched.
    pub(in crate::chain) hdfs: Option<Arc<Hdfs>>,
    /// Only a running agent has one.
    pub(in crate::chain) state: Option<Arc<StateFolder>>,
    stats_by_name: Arc<Mutex<HashMap<String, Weak<InterceptorStats>>>>,
}

impl Loader {
    /// It touches no network, and remembers nothing.
    pub fn new(sandbox: Sandbox, hadoop: Arc<HadoopConf>) -> Self {
        Self { sandbox, hadoop, hdfs: None, state: None, stats_by_name: Arc::default() }
    }

    /// Lets it fetch modules from HDFS.
    pub fn online(self, hadoop: Arc<HadoopConf>) -> Self {
        let options = HdfsOptions { call_timeout: CALL_TIMEOUT };
        Self { hdfs: Some(Arc::new(Hdfs::new(hadoop.clone(), &options))), hadoop, ..self }
    }

    /// Lets it keep modules and swaps in an agent's state folder.
    pub fn keeping_state_in(self, folder: &Path) -> Self {
        Self { state: Some(Arc::new(StateFolder::in_folder(folder))), ..self }
    }

    /// An interceptor keeps its record when a reload changes its keys.
    pub(in crate::chain) fn stats_of(&self, interceptor: &str) -> Arc<InterceptorStats> {
        let mut stats_by_name = self.stats_by_name.lock();
        let stats = stats_by_name.get(interceptor).and_then(Weak::upgrade).unwrap_or_default();
        stats_by_name.retain(|_, stats| stats.strong_count() > 0);
        stats_by_name.insert(interceptor.to_owned(), Arc::downgrade(&stats));
        stats
    }
}
