//! The threads that watch for a changed configuration, SIGHUP and changed modules.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use weir_core::debounce::Debounce;
use weir_wasm::chain::ModuleLocation;

use super::{Agent, TICK};

/// Half a configuration may well be valid, so a configuration must stay unchanged for more polls than a module.
const QUIET_POLLS: u32 = 5;

/// The configuration files, with the state that they had before they were read.
pub struct WatchedFiles(Vec<(Box<Path>, Debounce)>);

impl WatchedFiles {
    /// Only regular files are watched. Anything else, such as a pipe, cannot be read again.
    pub fn new<'a>(files: impl Iterator<Item = &'a Path>) -> Self {
        Self(files.filter(|file| file.is_file()).map(|file| (file.into(), Debounce::from_now(file))).collect())
    }

    /// Returns true once for each change, when all the files have stopped changing.
    fn have_changed(&mut self) -> bool {
        let changes = self.0.iter_mut().map(|(file, debounce)| debounce.has_changed(file, QUIET_POLLS));
        changes.filter(|has_changed| *has_changed).count() > 0 && self.0.iter().all(|(_, it)| it.is_quiet(QUIET_POLLS))
    }
}

impl Agent {
    /// Starts the watching threads. The agent exits without waiting for them, which is safe because all their writes
    /// are atomic.
    pub fn watch(self: &Arc<Self>, mut files: WatchedFiles, hangup: Arc<AtomicBool>) -> Result<()> {
        self.repeat("watch-files", move |agent| {
            if hangup.swap(false, Ordering::Relaxed) | files.have_changed() {
                // A refusal has already been logged, and shows in the status.
                agent.reload(false).ok();
            }
            agent.follow_modules(ModuleLocation::Local);
            agent.follow_unfinished_changes();
        })?;
        self.repeat("watch-hdfs", |agent| agent.follow_modules(ModuleLocation::Remote))
    }

    pub(super) fn repeat(self: &Arc<Self>, name: &str, mut look: impl FnMut(&Self) + Send + 'static) -> Result<()> {
        let agent = self.clone();
        let repeat = move || {
            while !agent.is_stopping() {
                // The panic hook has logged any panic. A module that crashes the compiler must not end the watching.
                catch_unwind(AssertUnwindSafe(|| look(&agent))).ok();
                thread::sleep(TICK);
            }
        };
        thread::Builder::new().name(name.into()).spawn(repeat).map(drop).context("cannot start a thread")
    }
}
