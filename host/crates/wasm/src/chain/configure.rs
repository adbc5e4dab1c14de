//! From an interceptor's keys, and what the agent remembers of it, to the guest that it starts with.
//!
//! A restart changes nothing: what was swapped in stays, and what was refused stays out, until the interceptor's
//! keys or its module change. Nothing is written here, since the configuration may yet be refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_core::config::{Invalid, Section};

use super::java_class::Surroundings;
use super::keys::Keys;
use super::origin::ModuleOrigin;
use super::stage::Stage;
use super::swap::{Cause, Journal, Kept};
use super::unfit::Unfit;
use super::version::Version;
use super::{Description, Loader};
use crate::sandbox::BuiltIn;

pub enum Configured {
    Ready(Arc<Version>),
    Unfetched(Description),
}

pub fn interceptor(name: String, keys: &mut Section, around: &Surroundings, loader: &Loader) -> Option<Configured> {
    let mut read = Keys::read(keys);
    let origin = ModuleOrigin::of_type(read.kind.as_ref()?, keys, around, loader, &mut read.settings);
    let origin = origin.map_err(|what| keys.error("type", what)).ok()?;
    if let ModuleOrigin::BuiltIn(guest @ BuiltIn { flume_class: Some(_), .. }) = origin {
        warn_of_what_flume_overlooks(guest, &read.settings, keys);
    }
    // With a digest or a data file missing, the module must not run.
    if keys.is_broken() {
        return None;
    }
    if origin.is_remote() && loader.hdfs.is_none() {
        keys.warn("type", Invalid::new("the module is on HDFS, so it has not been checked", "pass --connect"));
        let (module, digest, settings) = (origin.to_string(), String::new(), read.settings);
        return Some(Configured::Unfetched(Description { name, module, digest, stateless: false, settings }));
    }
    let stage = Arc::new(Stage::new(name, keys, origin, read, loader));
    let version = first_version(&stage, keys).map_err(|Unfit { key, what }| keys.error(&key, what)).ok()?;
    if !version.is_stateless && stage.keys.workers.is_some_and(|workers| workers > 1) {
        let what = Invalid::new("the guest keeps state between events, so it has one worker", "remove the key");
        keys.warn("wasm.workers", what);
    }
    Some(Configured::Ready(version))
}

/// Flume's guests are as lenient as Flume, so that its files load.
fn warn_of_what_flume_overlooks(guest: &BuiltIn, settings: &BTreeMap<String, String>, keys: &mut Section) {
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

fn first_version(stage: &Arc<Stage>, keys: &mut Section) -> Result<Arc<Version>, Unfit> {
    let mut journal = stage.journal.lock();
    // A guest that ran under other keys may hide less, so a protective interceptor never goes back to one.
    let may_run = |kept: &Kept| !stage.keys.is_protective || stage.has_settings_of(kept);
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
) -> Result<Arc<Version>, Unfit> {
    let swapped_in = journal.live.clone().filter(|live| !is_restart && live.digest != journal.offered);
    if !is_restart {
        journal.reconfigure(&stage.fingerprint);
    }
    let resumable = journal.live.clone().filter(|_| is_restart);
    let copy = journal.live.iter().chain(&journal.earlier).find(|kept| kept.module == stage.origin.to_string());
    let copy = copy.map(|kept| Kept { settings: stage.settings_for(&kept.module), ..kept.clone() });
    let file = match stage.read(&stage.origin) {
        Ok(file) => file,
        Err(what) => {
            let copy = copy.filter(|_| stage.origin.is_remote() || stage.keys.is_protective);
            let version = stand_in(stage, resumable.or(copy), Unfit::of_type(what), keys)?;
            journal.go_live(version.kept(), Cause::Configuration);
            return Ok(version);
        }
    };
    let is_unchanged = std::mem::replace(&mut journal.offered, file.digest.clone()) == file.digest;
    let is_overruled = |live: &&Kept| is_unchanged && !live.is(&file.digest, &stage.settings_for(&file.name));
    if let Some(live) = resumable.as_ref().filter(is_overruled) {
        match Version::of_kept(stage, live) {
            Ok(version) => return Ok(resumed(version, journal)),
            Err(unfit) => tracing::warn!("{}: cannot go on with {live}: {}", stage.name, unfit.what.cause),
        }
    }
    let (module, digest) = (file.name.clone(), file.digest.clone());
    match journal.check_not_refused(&digest).and_then(|()| Version::of_file(stage, file)) {
        Ok(version) => {
            if let Some(swapped_in) = swapped_in.filter(|kept| kept.digest != digest) {
                let cause = format!("its keys have changed, so {module} comes back in place of {swapped_in}");
                keys.warn("type", Invalid::new(cause, "to keep that module, name it here, or use weir swap again"));
            }
            journal.go_live(version.kept(), if is_restart { Cause::File } else { Cause::Configuration });
            Ok(version)
        }
        Err(unfit) => {
            let cause = unfit.what.cause.clone();
            let version = stand_in(stage, resumable.or(copy.filter(|_| stage.keys.is_protective)), unfit, keys)?;
            journal.go_live(version.kept(), Cause::Configuration);
            journal.complain(&module, &digest, cause);
            Ok(version)
        }
    }
}

fn resumed(version: Arc<Version>, journal: &Journal) -> Arc<Version> {
    let (Stage { name, origin, .. }, kept) = (&*version.stage, version.kept());
    match journal.complaint.as_ref().filter(|refusal| refusal.digest == journal.offered) {
        Some(refusal) => tracing::warn!("{name}: goes on with {kept}, since {origin} is refused: {}", refusal.reason),
        None => tracing::info!("{name}: goes on with {kept}, which runs in place of what is configured: {origin}"),
    }
    version
}

/// A module that a running agent would refuse does not stop one that starts.
fn stand_in(stage: &Arc<Stage>, kept: Option<Kept>, unfit: Unfit, keys: &mut Section) -> Result<Arc<Version>, Unfit> {
    let Some(version) = kept.and_then(|kept| Version::of_kept(stage, &kept).ok()) else { return Err(unfit) };
    let cause = format!("{}. The agent goes on with its copy of {}", unfit.what.cause, version.kept());
    keys.warn(&unfit.key, Invalid::new(cause, unfit.what.help));
    Ok(version)
}
