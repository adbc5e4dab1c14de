//! The guests of a chain at one moment, and the ways to compare and combine such lists.

use std::sync::Arc;

use super::guest_version::GuestVersion;

/// The guest versions that a batch passes through, in order. A swap makes a new list, and never edits the old one.
pub type ChainVersion = Arc<[Arc<GuestVersion>]>;

/// Whether two chain versions run the same modules in the same order, with the same settings and granted files.
pub fn have_same_guests(one: &[Arc<GuestVersion>], other: &[Arc<GuestVersion>]) -> bool {
    let is_alike = |(one, other): (&Arc<GuestVersion>, &Arc<GuestVersion>)| {
        one.is(&other.to_saved()) && one.stage.keys.data == other.stage.keys.data
    };
    one.len() == other.len() && one.iter().zip(other).all(is_alike)
}

/// Returns the member of `versions` that is configured as `new` is, or `new` if there is none.
pub fn unchanged_in(versions: &[Arc<GuestVersion>], new: &Arc<GuestVersion>) -> Arc<GuestVersion> {
    versions.iter().find(|it| it.stage.is_same_as(&new.stage)).unwrap_or(new).clone()
}

/// Adds the protective `guests` of a configuration to `base`. `order` lists that configuration's interceptors.
pub fn with_protection(
    base: &[Arc<GuestVersion>],
    order: &[String],
    guests: &[Arc<GuestVersion>],
) -> Vec<Arc<GuestVersion>> {
    let mut versions = base.to_vec();
    // A guest with a new name replaces the protective guests that are no longer listed. Otherwise a renamed mask would
    // hash its own hashes.
    if guests.iter().any(|guest| base.iter().all(|it| it.stage.name != guest.stage.name)) {
        versions.retain(|it| !it.stage.keys.is_protective || order.contains(&it.stage.name));
    }
    guests.iter().fold(versions, |versions, guest| inserted(versions, order, unchanged_in(base, guest)))
}

/// Puts `version` in the place of the interceptor of the same name, or else after those that precede it in `order`. In
/// both cases `version` comes before every interceptor that follows it in `order`.
pub fn inserted(
    mut versions: Vec<Arc<GuestVersion>>,
    order: &[String],
    version: Arc<GuestVersion>,
) -> Vec<Arc<GuestVersion>> {
    let rank = |it: &Arc<GuestVersion>| order.iter().position(|name| *name == it.stage.name);
    let same_name = versions.iter().position(|it| it.stage.name == version.stage.name);
    versions.retain(|it| it.stage.name != version.stage.name);
    let last_leader = versions.iter().rposition(|it| rank(it).is_some() && rank(it) < rank(&version));
    let first_follower = versions.iter().position(|it| rank(it) > rank(&version)).unwrap_or(versions.len());
    versions.insert(same_name.or(last_leader.map(|place| place + 1)).unwrap_or(0).min(first_follower), version);
    versions
}
