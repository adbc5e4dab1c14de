//! Makes protective guests, such as masks, fail closed.
//!
//! A protective guest that is new, or whose keys have changed, goes live before the rest of its configuration is
//! checked, so that no error elsewhere can keep the guest out. If the guest does not load, the source waits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_core::config::{Section, Severity};

use crate::chain::config::{Loader, SourceContext, digest_of_guest_keys, is_meant_to_protect};
use crate::chain::live::{LiveChain, Unprotected};
use crate::chain::version::{Configured, GuestVersion, configure_interceptor, unchanged_in, with_protection};

/// Loading is retried, because a missing module may yet be put in place, and HDFS may come back.
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// If loading was slow to fail, the retry waits this many times as long as the loading took.
const IDLE_FACTOR: u32 = 10;

pub fn is_protected_by(source: &Section) -> bool {
    !protective_keys(source).1.is_empty()
}

/// Copies the protective guests of `from` into the keys of `source`. Guests that `source` lacks go first.
pub fn add_protection(source: &mut Section, from: &Section) {
    for (_, guest) in protective_keys(from).1.into_iter().rev() {
        source.insert_part("interceptors", guest);
    }
}

/// Makes the protective guests of the source's new keys live. Returns whether the chain changed.
pub fn protect(chain: &LiveChain, source: &Section) -> bool {
    let Some(loader) = &chain.loader else { return false };
    let (started, (order, wanted)) = (Instant::now(), protective_keys(source));
    let (mut guests, mut failures) = (Vec::new(), Vec::new());
    for (name, keys) in wanted {
        match protective_guest(chain, &name, keys, loader) {
            Ok(version) => guests.push(version),
            Err(reason) => failures.push((name, reason)),
        }
    }
    let live = chain.versions();
    let protected = with_protection(&live, &order, &guests);
    let is_changed = protected.len() != live.len() || protected.iter().zip(&*live).any(|(a, b)| !Arc::ptr_eq(a, b));
    if is_changed {
        chain.amend_baseline(|baseline| with_protection(baseline, &order, &guests));
        chain.replace_interceptors(&protected);
        tracing::info!("{}: the protective guests of the configuration are live, with no trial", chain.source);
    }

    let mut unprotected = chain.unprotected.lock();
    let is_live = |name: &String| guests.iter().any(|version| version.stage.name == *name);
    unprotected.take_if(|it| !it.missing.is_empty() && it.missing.iter().all(is_live));
    if let Some((name, reason)) = failures.first() {
        *unprotected = Some(Unprotected {
            message: format!("it waits, since the protective guest {name} does not load\n  {reason}"),
            missing: failures.iter().map(|(name, _)| name.clone()).collect(),
            retry: Some((source.clone(), Instant::now() + RETRY_AFTER.max(started.elapsed() * IDLE_FACTOR))),
        });
    } else if let Some(unprotected) = unprotected.as_mut() {
        unprotected.retry = None;
    }
    is_changed
}

pub fn keys_to_retry(chain: &LiveChain) -> Option<Section> {
    let unprotected = chain.unprotected.lock();
    let (keys, due) = unprotected.as_ref()?.retry.as_ref()?;
    (Instant::now() >= *due).then(|| keys.clone())
}

pub fn wait_for_successor(chain: &LiveChain, successor: &str) {
    let message = format!(
        "it waits, since the refused configuration replaces it by {successor}, which has a protective guest\n  \
         help: correct the configuration"
    );
    *chain.unprotected.lock() = Some(Unprotected { message, missing: Vec::new(), retry: None });
}

pub fn stop_waiting_for_protection(chain: &LiveChain) {
    chain.unprotected.lock().take();
}

fn protective_guest(
    chain: &LiveChain,
    name: &str,
    mut keys: Section,
    loader: &Loader,
) -> Result<Arc<GuestVersion>, String> {
    let (live, guest_keys) = (chain.versions(), digest_of_guest_keys(&keys));
    let alone = SourceContext { source: &Section::empty(), listed: &[], needed: &[] };
    let configured = configure_interceptor(name.to_owned(), &mut keys, &alone, loader);
    let problems = keys.finish();
    if let Some(Configured::Ready(new)) = configured {
        let version = unchanged_in(&live, &new);
        // The reload's own check will find this guest already live, so the warnings must be logged here.
        let warnings = problems.with(Severity::Warning).filter(|_| Arc::ptr_eq(&version, &new));
        warnings.for_each(|warning| tracing::warn!("{warning}"));
        return Ok(version);
    }
    // If only the module or a limit is wrong, the live guest hides everything that the new guest would hide.
    let hides_the_same = |version: &&Arc<GuestVersion>| {
        let stage = &version.stage;
        stage.name == name && stage.keys.is_protective && stage.guest_keys == guest_keys
    };
    let reason = || problems.with(Severity::Error).next().map(ToString::to_string).unwrap_or_default();
    live.iter().find(hides_the_same).cloned().ok_or_else(reason)
}

/// Returns the full names of all the source's interceptors in order, and the names and keys of the protective ones.
fn protective_keys(source: &Section) -> (Vec<String>, Vec<(String, Section)>) {
    let mut source = source.clone();
    // A list with commas is an error, but the error must not hide a mask that the list names.
    let listed: String = source.optional("interceptors", "", "").unwrap_or_default();
    let mut names = Vec::new();
    for name in listed.split([' ', '\t', ',']).filter(|name| !name.is_empty()) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let order: Vec<_> = names.iter().map(|name| format!("{}.{name}", source.name())).collect();
    let keys = names.iter().map(|name| source.split_off(&format!("interceptors.{name}"), "interceptors"));
    let protective = order.iter().cloned().zip(keys).filter(|(_, keys)| is_meant_to_protect(keys)).collect();
    (order, protective)
}
