//! Notices that the module which an interceptor's `type` names has changed.
//!
//! Polling sees every way of replacing a file: in place, by rename, by turning a link, and over NFS.

use std::sync::Arc;
use std::time::Instant;

use super::swapper::Swapper;
use crate::chain::config::{ModuleOrigin, Stage};
use crate::chain::state::{ModuleFile, SwapCause};
use crate::chain::trial::Destinations;

/// Which modules to poll. A call to HDFS can take long, and must not delay the polling of local files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ModuleLocation {
    Local,
    Remote,
}

/// A configured module whose digest has changed.
pub struct ChangedModule {
    stage: Arc<Stage>,
    file: ModuleFile,
}

impl Swapper<'_> {
    pub fn changed_modules(&self, location: ModuleLocation) -> Vec<ChangedModule> {
        let look = |stage: &Arc<Stage>| {
            let read = match location {
                ModuleLocation::Local => read_if_changed(stage),
                ModuleLocation::Remote => fetch_if_changed(stage),
            }?;
            let file = read.map_err(|why| stage.watch.fault.raise(format!("{why}. The live guest goes on"))).ok()?;
            stage.watch.fault.clear();
            let on_trial = self.candidates.module_on_trial(stage).filter(|(_, by)| *by == SwapCause::File);
            let known =
                on_trial.map_or_else(|| stage.journal.lock().configured_digest.clone(), |(it, _)| it.to_saved().digest);
            (file.digest != known).then(|| ChangedModule { stage: stage.clone(), file })
        };
        self.chain.versions().iter().filter_map(|version| look(&version.stage)).collect()
    }

    /// Tries to swap in a changed module. If a reload has replaced the stage meanwhile, nothing is done, because the
    /// new stage has read the module itself.
    pub fn consider(&self, ChangedModule { stage, file }: ChangedModule, destinations: Destinations) {
        if self.chain.has(&stage) {
            self.attempt_swap(&stage, file, SwapCause::File, Some(destinations));
        }
    }
}

fn read_if_changed(stage: &Stage) -> Option<Result<ModuleFile, String>> {
    let ModuleOrigin::File(path) = &stage.origin else { return None };
    let is_due = stage.watch.local.lock().has_changed(path, 1);
    is_due.then(|| stage.read(&stage.origin).map_err(|what| what.cause))
}

fn fetch_if_changed(stage: &Stage) -> Option<Result<ModuleFile, String>> {
    let (ModuleOrigin::Remote(url), Some(hdfs)) = (&stage.origin, &stage.loader.hdfs) else { return None };
    let (asked, read) = &mut *stage.watch.remote.lock();
    if asked.elapsed() < stage.keys.poll {
        return None;
    }
    *asked = Instant::now();
    let revision = match hdfs.revision(url) {
        Ok(revision) if *read == Some(revision) => {
            stage.watch.fault.clear();
            return None;
        }
        Ok(revision) => revision,
        Err(error) => return Some(Err(format!("cannot look for {url}: {}", error.cause))),
    };
    Some(stage.read(&stage.origin).inspect(|_| *read = Some(revision)).map_err(|what| what.cause))
}
