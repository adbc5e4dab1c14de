//! Configures a source, channel or sink by its `type` key, and suggests a type if the key names none.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_core::config::{Invalid, Section, Zone, nearest};
use weir_storage::store::HadoopConf;

use crate::connector::unsupported;

/// What a component may know besides its own keys.
pub struct Context {
    pub zone: Zone,
    pub hadoop: Arc<HadoopConf>,
    /// The Java system properties, which `-D` sets.
    pub system: BTreeMap<String, String>,
    /// The configuration is read for `weir schema`, so a Parquet sink need not have a schema yet.
    pub infers_schema: bool,
}

/// A row in a `TYPES` table: one type of source, channel or sink.
pub struct Type<T> {
    /// The short name for the `type` key, which matches in any letter case.
    pub name: &'static str,
    /// The name of Flume's class, which the `type` key may give instead.
    pub class: &'static str,
    /// Reads the component's keys. Returns `None` if a key has an error, which is reported in the section.
    pub configure: fn(&mut Section, &Context) -> Option<T>,
}

/// Configures the component with the row of `types` that its `type` key names. `kind` is `source`, `channel` or `sink`,
/// for messages.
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
    // Classes need a stricter test than `nearest`. They share a long prefix, which makes each near to every other.
    let is_typo = |class: &&str| strsim::damerau_levenshtein(&class.to_lowercase(), &wanted.to_lowercase()) <= 2;
    let class = types.iter().map(|it| it.class).filter(|_| wanted.len() < 200).find(is_typo);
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
