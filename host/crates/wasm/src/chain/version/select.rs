//! Picks the guest that an interceptor starts with, from the interceptor's keys and its journal.
//!
//! A restart changes nothing. A guest that was swapped in stays, and a module that was refused stays out, until the
//! interceptor's keys or its module change. Nothing is saved here, since the configuration may yet be refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_core::config::{Invalid, Section};

use super::guest_version::{Description, GuestVersion};
use super::load_error::LoadError;
use crate::chain::config::{Keys, Loader, ModuleOrigin, SourceContext, Stage};
use crate::chain::state::{Journal, SavedGuest, SwapCause};
use crate::sandbox::BuiltIn;

/// An interceptor whose keys are valid. It is `Unfetched` if its module is on HDFS and the loader is offline.
pub enum Configured {
    Ready(Arc<GuestVersion>),
    Unfetched(Description),
}

pub fn configure_interceptor(
    name: String,
    keys: &mut Section,
    context: &SourceContext,
    loader: &Loader,
) -> Option<Configured> {
    let mut read = Keys::read(keys);
    let origin = ModuleOrigin::of_type(read.kind.as_ref()?, keys, context, loader, &mut read.settings);
    let origin = origin.map_err(|what| keys.error("type", what)).ok()?;
    if let ModuleOrigin::BuiltIn(guest @ BuiltIn { flume_class: Some(_), .. }) = origin {
        warn_of_ignored_settings(guest, &read.settings, keys);
    }
    // A broken key may be the pinned digest or a granted file, and the module must not run without those.
    if keys.is_broken() {
        return None;
    }
    if origin.is_remote() && loader.hdfs.is_none() {
        keys.warn("type", Invalid::new("the module is on HDFS, so it has not been checked", "pass --connect"));
        let (module, digest, settings) = (origin.to_string(), String::new(), read.settings);
        return Some(Configured::Unfetched(Description { name, module, digest, stateless: false, settings }));
    }
    let stage = Arc::new(Stage::new(name, keys, origin, read, loader));
    let version = first_version(&stage, keys).map_err(|LoadError { key, what }| keys.error(&key, what)).ok()?;
    if !version.is_stateless && stage.keys.workers.is_some_and(|workers| workers > 1) {
        let what = Invalid::new("the guest keeps state between events, so it has one worker", "remove the key");
        keys.warn("wasm.workers", what);
    }
    Some(Configured::Ready(version))
}

/// Flume's guests ignore unknown settings, as Flume does, so that its files load. The host warns in their place.
fn warn_of_ignored_settings(guest: &BuiltIn, settings: &BTreeMap<String, String>, keys: &mut Section) {
    let known = guest.keys();
    for key in settings.keys() {
        match known.iter().find(|known| known.covers(key)) {
            Some(known) if ["`true`", "`false`"].contains(&known.default.as_str()) => _ = keys.flag(key, false, ""),
            Some(_) => {}
            None => {
                keys.warn_of_unknown(key, known.iter().map(|known| known.name), "read docs/reference/guests/flume.md")
            }
        }
    }
}

fn first_version(stage: &Arc<Stage>, keys: &mut Section) -> Result<Arc<GuestVersion>, LoadError> {
    let mut journal = stage.journal.lock();
    // A guest that ran under other keys may hide less, so a protective interceptor never goes back to such a guest.
    let may_run = |saved_guest: &SavedGuest| !stage.keys.is_protective || stage.has_settings_of(saved_guest);
    let is_restart = journal.keys == stage.fingerprint && journal.live.as_ref().is_none_or(may_run);
    let version = choose_version(stage, &mut journal, is_restart, keys)?;
    if stage.keys.is_protective && !(is_restart && journal.earlier.as_ref().is_none_or(may_run)) {
        (journal.earlier, journal.is_on_probation) = (None, false);
    }
    Ok(version)
}

fn choose_version(
    stage: &Arc<Stage>,
    journal: &mut Journal,
    is_restart: bool,
    keys: &mut Section,
) -> Result<Arc<GuestVersion>, LoadError> {
    let swapped_in = journal.live.clone().filter(|live| !is_restart && live.digest != journal.configured_digest);
    if !is_restart {
        journal.reconfigure(&stage.fingerprint);
    }
    let resumable = journal.live.clone().filter(|_| is_restart);
    let copy =
        journal.live.iter().chain(&journal.earlier).find(|saved_guest| saved_guest.module == stage.origin.to_string());
    let copy =
        copy.map(|saved_guest| SavedGuest { settings: stage.settings_for(&saved_guest.module), ..saved_guest.clone() });
    let file = match stage.read(&stage.origin) {
        Ok(file) => file,
        Err(what) => {
            let copy = copy.filter(|_| stage.origin.is_remote() || stage.keys.is_protective);
            let version = use_saved_copy(stage, resumable.or(copy), LoadError::of_type(what), keys)?;
            journal.go_live(version.to_saved(), SwapCause::Configuration);
            return Ok(version);
        }
    };
    if let Some(guest) = BuiltIn::of_module(&file.bytes, &stage.settings_for(&file.name)) {
        stage.built_in.get_or_init(|| guest);
    }
    let is_unchanged = std::mem::replace(&mut journal.configured_digest, file.digest.clone()) == file.digest;
    let is_overruled = |live: &&SavedGuest| is_unchanged && !live.is(&file.digest, &stage.settings_for(&file.name));
    if let Some(live) = resumable.as_ref().filter(is_overruled) {
        match GuestVersion::from_saved(stage, live) {
            Ok(version) => return Ok(resumed(version, journal)),
            Err(load_error) => tracing::warn!("{}: cannot go on with {live}: {}", stage.name, load_error.what.cause),
        }
    }
    let (module, digest) = (file.name.clone(), file.digest.clone());
    match journal
        .check_not_refused(&digest)
        .map_err(LoadError::of_type)
        .and_then(|()| GuestVersion::from_file(stage, file))
    {
        Ok(version) => {
            if let Some(swapped_in) = swapped_in.filter(|saved_guest| saved_guest.digest != digest) {
                let cause = format!("its keys have changed, so {module} comes back in place of {swapped_in}");
                keys.warn("type", Invalid::new(cause, "to keep that module, name it here, or use weir swap again"));
            }
            journal.go_live(version.to_saved(), if is_restart { SwapCause::File } else { SwapCause::Configuration });
            Ok(version)
        }
        Err(load_error) => {
            let cause = load_error.what.cause.clone();
            let version =
                use_saved_copy(stage, resumable.or(copy.filter(|_| stage.keys.is_protective)), load_error, keys)?;
            journal.go_live(version.to_saved(), SwapCause::Configuration);
            journal.note_refusal(&module, &digest, cause);
            Ok(version)
        }
    }
}

fn resumed(version: Arc<GuestVersion>, journal: &Journal) -> Arc<GuestVersion> {
    let (Stage { name, origin, .. }, saved_guest) = (&*version.stage, version.to_saved());
    match journal.last_refusal.as_ref().filter(|refusal| refusal.digest == journal.configured_digest) {
        Some(refusal) => {
            tracing::warn!("{name}: goes on with {saved_guest}, since {origin} is refused: {}", refusal.reason)
        }
        None => {
            tracing::info!("{name}: goes on with {saved_guest}, which runs in place of what is configured: {origin}")
        }
    }
    version
}

/// Falls back on the saved guest. A bad module does not stop a running agent, so it must not stop a restart either.
fn use_saved_copy(
    stage: &Arc<Stage>,
    saved_guest: Option<SavedGuest>,
    load_error: LoadError,
    keys: &mut Section,
) -> Result<Arc<GuestVersion>, LoadError> {
    let Some(version) = saved_guest.and_then(|saved_guest| GuestVersion::from_saved(stage, &saved_guest).ok()) else {
        return Err(load_error);
    };
    let cause = format!("{}. The agent goes on with its copy of {}", load_error.what.cause, version.to_saved());
    keys.warn(&load_error.key, Invalid::new(cause, load_error.what.help));
    Ok(version)
}
