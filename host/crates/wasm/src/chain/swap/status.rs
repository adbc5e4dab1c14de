//! What `weir status` says of an interceptor. Settings are left out, because they may be secret.

use serde::{Deserialize, Serialize};

use crate::chain::live::LiveChain;
use crate::chain::state::{Refusal, Swap};
use crate::chain::version::{GuestVersion, SwapPause};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GuestStatus {
    /// The full name, such as `r1.i1`.
    pub name: String,
    /// Where the live module came from.
    pub module: String,
    pub digest: String,
    pub stateless: bool,
    /// What the interceptor's `type` names.
    pub configured: String,
    /// Whether a swap, a refusal or a revert keeps another guest live than the configured module and settings.
    pub overridden: bool,
    /// Why the configured module cannot be read.
    pub fault: Option<String>,
    /// The digest that a rollback would bring back.
    pub earlier: Option<String>,
    /// Whether a rollback would keep the module, and change only its settings.
    pub earlier_differs_in_settings_only: bool,
    /// Whether the live guest can still be reverted automatically.
    pub on_probation: bool,
    /// The number of swaps, over all restarts.
    pub swaps: u64,
    /// The last swaps, oldest first.
    pub history: Vec<Swap>,
    /// The last refusal since the last swap.
    pub refused: Option<Refusal>,
    /// How long the last swap held up the flow. Set once the new guest has had a batch.
    pub handover: Option<SwapPause>,
}

pub fn status(chain: &LiveChain) -> Vec<GuestStatus> {
    let _installing = chain.installing.lock();
    chain.versions().iter().map(|version| status_of(version)).collect()
}

fn status_of(version: &GuestVersion) -> GuestStatus {
    let (stage, on_probation) = (&version.stage, version.revert_target().is_some());
    let journal = stage.journal.lock().clone();
    let live = journal.live.unwrap_or_else(|| version.to_saved());
    GuestStatus {
        name: stage.name.clone(),
        overridden: !journal.configured_digest.is_empty() && !live.is(&journal.configured_digest, &stage.keys.settings),
        earlier_differs_in_settings_only: journal.earlier.as_ref().is_some_and(|it| it.digest == live.digest),
        module: live.module,
        digest: live.digest,
        stateless: version.is_stateless,
        configured: stage.origin.to_string(),
        fault: stage.watch.fault.ongoing().map(|(message, _)| message),
        earlier: journal.earlier.map(|earlier| earlier.digest),
        on_probation,
        swaps: journal.swaps,
        history: journal.history,
        refused: journal.last_refusal,
        handover: version.handover.get().copied(),
    }
}
