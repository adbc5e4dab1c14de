//! The threads that notice a changed configuration, SIGHUP and changed modules.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};
use weir_core::debounce::Debounce;
use weir_wasm::chain::Reach;

use super::{Agent, TICK};

/// Half a configuration may well be a valid one, so it gets longer to settle than a module does.
const QUIET_LOOKS: u32 = 5;

/// The configuration's files, as they were before they were read.
pub struct WatchedFiles(Vec<(Box<Path>, Debounce)>);

impl WatchedFiles {
    /// What is not a file, such as a pipe, cannot be read again.
    pub fn new<'a>(files: impl Iterator<Item = &'a Path>) -> Self {
        Self(files.filter(|file| file.is_file()).map(|file| (file.into(), Debounce::from_now(file))).collect())
    }

    /// True once for each change, when all the files have been left alone.
    fn have_changed(&mut self) -> bool {
        let changes = self.0.iter_mut().map(|(file, debounce)| debounce.has_changed(file, QUIET_LOOKS));
        changes.filter(|has_changed| *has_changed).count() > 0 && self.0.iter().all(|(_, it)| it.is_quiet(QUIET_LOOKS))
    }
}

impl Agent {
    /// The threads end with the agent, which does not wait for them: all that they write is atomic.
    pub fn watch(self: &Arc<Self>, mut files: WatchedFiles, hangup: Arc<AtomicBool>) -> Result<()> {
        self.repeat("watch-files", move |agent| {
            if hangup.swap(false, Ordering::Relaxed) | files.have_changed() {
                // It has been logged, and the status has it.
                agent.reload(false).ok();
            }
            agent.follow_modules(Reach::Local);
            agent.follow_unfinished_changes();
        })?;
        self.repeat("watch-hdfs", |agent| agent.follow_modules(Reach::Remote))
    }

    pub(super) fn repeat(self: &Arc<Self>, name: &str, mut look: impl FnMut(&Self) + Send + 'static) -> Result<()> {
        let agent = self.clone();
        let repeat = move || {
            while !agent.is_stopping() {
                // The panic has been printed. A module that trips the compiler must not end the watching.
                catch_unwind(AssertUnwindSafe(|| look(&agent))).ok();
                thread::sleep(TICK);
            }
        };
        thread::Builder::new().name(name.into()).spawn(repeat).map(drop).context("cannot start a thread")
    }
}
