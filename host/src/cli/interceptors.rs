//! Finds the interceptors that a command names, whether or not their sources list them.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use weir_core::config::Severity;
use weir_storage::table::Table;
use weir_wasm::chain::Chain;

use super::load::Planned;

impl Planned {
    /// One chain of the interceptors with these names, such as `r1.i1`. A short name such as `i1` means the interceptor
    /// of a source that feeds the table, or else that of any source.
    pub fn chain_of(&self, names: &[String], table: &Table) -> Result<Chain> {
        let defined = self.sources.iter().flat_map(|source| {
            let names =
                source.entries().filter_map(|(key, _)| key.strip_prefix("interceptors.")?.strip_suffix(".type"));
            names.filter(|name| !name.contains('.')).map(|name| (source.name(), format!("{}.{name}", source.name())))
        });
        let defined = Vec::from_iter(defined);
        let feeding = self.flows.iter().flat_map(|flow| {
            flow.sources
                .iter()
                .filter(|it| flow.sinks_of(it).any(|sink| sink.table().is_some_and(|it| it.root == table.root)))
        });
        let feeding = BTreeSet::from_iter(feeding.map(|source| source.name.as_str()));
        let load = |name: &String| {
            let name = name.trim();
            let mut meant = Vec::from_iter(
                defined.iter().filter(|(source, full)| full == name || *full == format!("{source}.{name}")),
            );
            if meant.iter().any(|(source, _)| feeding.contains(source)) {
                meant.retain(|(source, _)| feeding.contains(source));
            }
            let known = || Vec::from_iter(defined.iter().map(|(_, full)| full.as_str())).join(", ");
            match meant[..] {
                [(_, only)] => self.interceptor(only)?.ok_or_else(|| anyhow!("{only} is not defined")),
                _ if defined.is_empty() => bail!("the agent has no interceptor\n  help: add one, in a second -f file"),
                _ => bail!("{name:?} does not name one interceptor\n  help: write one of {}", known()),
            }
        };
        let chain = Chain::joined(&names.iter().map(load).collect::<Result<Vec<_>>>()?);
        let mut seen = BTreeSet::new();
        if let Some(name) = chain.interceptors().into_iter().find(|name| !seen.insert(name.clone())) {
            bail!("{name} is named twice\n  help: name each interceptor once");
        }
        Ok(chain)
    }

    /// A chain of the one interceptor with this full name. `None` if the configuration does not define it.
    pub fn interceptor(&self, name: &str) -> Result<Option<Chain>> {
        if let Some(listed) =
            self.flows.iter().flat_map(|flow| &flow.sources).find_map(|source| source.chain.only(name))
        {
            return Ok(Some(listed));
        }
        let find = |source: &'_ weir_core::config::Section| {
            let short = name.strip_prefix(source.name())?.strip_prefix('.')?;
            source.has(&format!("interceptors.{short}.type")).then_some(())?;
            Some(Chain::unlisted(source, short, self.loader.as_ref()?))
        };
        self.sources.iter().find_map(find).transpose().map_err(|problems| {
            let errors: String = problems.with(Severity::Error).map(|error| format!("\n  {error}")).collect();
            anyhow!("{name} cannot be loaded{errors}")
        })
    }
}
