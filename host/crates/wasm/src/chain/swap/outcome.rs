//! The answer to `weir swap`, `weir rollback` and `weir shadow`.

use serde::{Deserialize, Serialize};

use crate::chain::config::Stage;
use crate::chain::trial::Report;

/// What came of offering a module to an interceptor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub interceptor: String,
    pub module: String,
    pub digest: String,
    /// Whether the module is now the one that runs.
    pub live: bool,
    /// Too few events have come by. The module goes live by itself once it has passed on enough.
    pub on_trial: bool,
    /// Why it is not fit to, with the way out.
    pub refusal: Option<String>,
    pub trial: Option<Report>,
}

impl Outcome {
    pub(super) fn of(stage: &Stage, module: &str, digest: &str) -> Self {
        let [interceptor, module, digest] = [&stage.name, module, digest].map(str::to_owned);
        Self { interceptor, module, digest, live: false, on_trial: false, refusal: None, trial: None }
    }
}
