//! What sources, channels and sinks have in common: a `type` key that picks an entry of a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_core::config::{Invalid, Section, Zone, nearest};
use weir_storage::store::HadoopConf;

use crate::connector::unsupported;

/// What a component may know besides its own keys.
pub struct Context {
    pub zone: Zone,
    pub hadoop: Arc<HadoopConf>,
    /// What `-D` sets.
    pub system: BTreeMap<String, String>,
}

pub struct Type<T> {
    /// Matches in any letter case.
    pub name: &'static str,
    /// Flume's class for it.
    pub class: &'static str,
    /// `None` when the section has an error.
    pub configure: fn(&mut Section, &Context) -> Option<T>,
}

/// `kind` is `source`, `channel` or `sink`.
pub fn configure<T>(kind: &str, types: &[Type<T>], keys: &mut Section, context: &Context) -> Option<T> {
    let Some(wanted) = keys.required::<String>("type", "What the component is.") else {
        keys.abandon();
        return None;
    };
    if let Some(known) = types.iter().find(|it| it.name.eq_ignore_ascii_case(&wanted) || it.class == wanted) {
        return (known.configure)(keys, context).filter(|_| !keys.is_broken());
    }
    let names: Vec<_> = types.iter().map(|it| it.name).collect();
    let unknown = |help| Invalid::new(format!("Weir has no {kind} of type {wanted:?}"), help);
    // Flume's classes share a long start, which would make any of them near to any other.
    let is_slip = |class: &&str| strsim::damerau_levenshtein(&class.to_lowercase(), &wanted.to_lowercase()) <= 2;
    let class = types.iter().map(|it| it.class).filter(|_| wanted.len() < 200).find(is_slip);
    let what = unsupported::explain(kind, &wanted, &names).filter(|_| class.is_none()).unwrap_or_else(|| {
        match class.or_else(|| nearest(&wanted, names.iter().copied().chain(types.iter().map(|it| it.class)))) {
            Some(near) => unknown(format!("did you mean {near}?")),
            None => unknown(format!("its {kind} types are: {}", names.join(", "))),
        }
    });
    keys.error("type", what);
    keys.abandon();
    None
}
