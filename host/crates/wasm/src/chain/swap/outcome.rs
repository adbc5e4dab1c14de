//! The answer to `weir swap`, `weir rollback` and `weir shadow`.

use serde::{Deserialize, Serialize};

use crate::chain::config::Stage;
use crate::chain::trial::TrialReport;

/// The result of trying to swap a module into an interceptor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SwapOutcome {
    pub interceptor: String,
    pub module: String,
    pub digest: String,
    /// Whether the module is now the one that runs.
    pub live: bool,
    /// Too few events have arrived to decide. The module goes live by itself once it has passed its trial.
    pub on_trial: bool,
    /// Why the module was refused, followed by help.
    pub refusal: Option<String>,
    pub trial: Option<TrialReport>,
    /// After a rollback, the commands that would mend what the guest has written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redo: Vec<String>,
}

impl SwapOutcome {
    pub(super) fn of(stage: &Stage, module: &str, digest: &str) -> Self {
        let [interceptor, module, digest] = [&stage.name, module, digest].map(str::to_owned);
        Self { interceptor, module, digest, live: false, on_trial: false, refusal: None, trial: None, redo: Vec::new() }
    }
}
