//! The services that loading a guest needs: the sandbox, HDFS and the agent's state folder.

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

/// Shared by all the chains of an agent or a command.
#[derive(Clone)]
pub struct Loader {
    pub(in crate::chain) sandbox: Sandbox,
    pub(in crate::chain) hadoop: Arc<HadoopConf>,
    /// `None` when the network must not be touched.
    pub(in crate::chain) hdfs: Option<Arc<Hdfs>>,
    /// `None` except in a running agent.
    pub(in crate::chain) state: Option<Arc<StateFolder>>,
    stats_by_name: Arc<Mutex<HashMap<String, Weak<InterceptorStats>>>>,
}

impl Loader {
    /// Makes a loader that touches no network and saves nothing.
    pub fn new(sandbox: Sandbox, hadoop: Arc<HadoopConf>) -> Self {
        Self { sandbox, hadoop, hdfs: None, state: None, stats_by_name: Arc::default() }
    }

    /// Lets the loader fetch modules from HDFS.
    pub fn online(self, hadoop: Arc<HadoopConf>) -> Self {
        let options = HdfsOptions { call_timeout: CALL_TIMEOUT };
        Self { hdfs: Some(Arc::new(Hdfs::new(hadoop.clone(), &options))), hadoop, ..self }
    }

    /// Lets the loader save modules and swaps in an agent's state folder.
    pub fn keeping_state_in(self, folder: &Path) -> Self {
        Self { state: Some(Arc::new(StateFolder::in_folder(folder))), ..self }
    }

    /// The statistics go by name, so that an interceptor keeps them when a reload changes its keys.
    pub(in crate::chain) fn stats_of(&self, interceptor: &str) -> Arc<InterceptorStats> {
        let mut stats_by_name = self.stats_by_name.lock();
        let stats = stats_by_name.get(interceptor).and_then(Weak::upgrade).unwrap_or_default();
        stats_by_name.retain(|_, stats| stats.strong_count() > 0);
        stats_by_name.insert(interceptor.to_owned(), Arc::downgrade(&stats));
        stats
    }
}
