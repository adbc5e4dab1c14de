//! The names under which a ledger keeps its sources' positions. A source that is renamed keeps its name in the ledger,
//! and so keeps its positions.

use std::fs;
use std::path::PathBuf;

use super::PlannedSource;

/// Gives each of a flow's sources a ledger name that no other source of the flow has.
pub fn assign(sources: &mut [PlannedSource]) {
    let earlier = Vec::from_iter(sources.iter().map(earlier_name));
    for (index, source) in sources.iter_mut().enumerate() {
        let name = earlier[index].clone().unwrap_or_else(|| source.name.clone());
        let rivals = if earlier[index].is_some() { &earlier[..index] } else { &earlier[..] };
        // A Kafka source cannot take another name, because its commits to Kafka carry the name.
        let is_taken = !source.plan.is_shared() && rivals.contains(&Some(name.clone()));
        source.ledger_name = if is_taken { format!("{name}~{}", source.name) } else { name };
    }
}

/// Saves the ledger name in the source's folder, which must exist. If saving fails and the source is later renamed, the
/// source goes on from its own position file.
pub fn note(source: &PlannedSource) {
    if let Some(file) = file_of(source).filter(|_| earlier_name(source).as_ref() != Some(&source.ledger_name)) {
        fs::write(file, &source.ledger_name).ok();
    }
}

fn earlier_name(source: &PlannedSource) -> Option<String> {
    match source.plan.log() {
        Some(log) => Some(log.ledger_name.clone()),
        None => fs::read_to_string(file_of(source)?).ok().filter(|name| !name.is_empty()),
    }
}

fn file_of(source: &PlannedSource) -> Option<PathBuf> {
    source.plan.state_folder().filter(|_| source.plan.log().is_none()).map(|folder| folder.join("source-name"))
}
