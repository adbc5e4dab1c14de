//! Decides what happens when an agent starts with other interceptors than those of its last run.
//!
//! Interceptors that a reload's trial refused stay out. Any other change is live at once, and the chain of the last run
//! is the baseline of the start check until that check has passed.

use std::sync::Arc;

use weir_core::text::escape::quoted;

use crate::chain::live::{Baseline, LiveChain};
use crate::chain::state::{SavedInterceptor, SwapCause};
use crate::chain::version::{ChainVersion, GuestVersion, have_same_guests, with_protection};

/// Compares the configured chain with the saved one, if both are on the same `route`. Returns a warning if the saved
/// interceptors run in place of the configured ones.
pub fn resume(chain: &LiveChain, route: &str) -> Option<String> {
    let (loader, configured) = (chain.loader.as_ref()?, chain.versions());
    let Some(saved) = chain.state()?.chain(&chain.source) else {
        apply_journaled_refusals(chain);
        return None;
    };
    if saved.route != route {
        return None;
    }
    let restore = |saved: &SavedInterceptor| {
        let is_same = |it: &&Arc<GuestVersion>| {
            it.stage.name == saved.name && it.stage.fingerprint == saved.fingerprint && it.is(&saved.guest)
        };
        configured.iter().find(is_same).cloned().or_else(|| saved.restore(loader))
    };
    // An interceptor that cannot be restored is treated as if it had passed every event on.
    let earlier: Vec<_> = saved.interceptors.iter().filter_map(restore).collect();
    let is_whole = earlier.len() == saved.interceptors.len();
    let protective = Vec::from_iter(configured.iter().filter(|it| it.stage.keys.is_protective).cloned());
    let earlier: ChainVersion = with_protection(&earlier, &chain.interceptors(), &protective).into();
    if have_same_guests(&earlier, &configured) {
        return None;
    }
    let Some(refused) = saved.refused.filter(|refused| is_whole && refused.is(&configured)) else {
        *chain.baseline.lock() = Some(Baseline { versions: earlier, refusal: None });
        return None;
    };
    *chain.versions.lock() = earlier;
    let message = format!(
        "{} goes on with its earlier interceptors, since a trial refused those of the configuration: {}\n  \
         help: correct them; or, if this is meant, use weir reload --force",
        chain.source, refused.reason
    );
    *chain.refused.lock() = Some(refused);
    Some(message)
}

/// Applies the refusals in a state folder of an earlier release, which saved no chains. There, a refused reload is
/// recorded in the journal of each changed interceptor.
fn apply_journaled_refusals(chain: &LiveChain) {
    for version in chain.versions().iter().filter(|version| !version.stage.keys.is_protective) {
        let (stage, mut journal) = (&version.stage, version.stage.journal.lock());
        let refusal = journal.refused_keys.take().filter(|refusal| refusal.digest == stage.fingerprint);
        let Some((refusal, earlier)) = refusal.zip(journal.earlier.clone()) else { continue };
        let Ok(earlier) = GuestVersion::from_saved(stage, &earlier) else { continue };
        tracing::warn!(
            "{}: goes on with {} and its earlier settings, since a trial refused the present keys: {}\n  \
             help: correct them; or, if this is meant, use weir swap --force {} {}",
            stage.name,
            earlier.to_saved(),
            refusal.reason,
            quoted(&stage.name),
            quoted(&stage.origin.to_string())
        );
        journal.go_live(earlier.to_saved(), SwapCause::Revert);
        journal.refuse(&version.to_saved(), refusal.reason);
        let versions = chain.versions_with(&earlier);
        *chain.versions.lock() = versions;
    }
}
