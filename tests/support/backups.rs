//! Reads the ledger backups in a table, to learn which files are committed but not yet published.

use serde_json::Value;

use super::table::Table;

/// A file that is committed but not yet published. Its paths are relative to the table's root.
pub struct Unpublished {
    pub staged: String,
    pub final_name: String,
    pub length: usize,
    pub is_open: bool,
}

/// Lists the files in each ledger's newest backup. A call can miss a backup that is being replaced, so poll.
pub fn unpublished(table: &Table) -> Vec<Unpublished> {
    let newest = |(ledger, _): (String, bool)| {
        let folder = table.path(&format!("_weir/{ledger}/backup"));
        let names = table.store.list(&folder).into_iter().map(|(name, _)| name);
        let name = names.filter(|name| !name.starts_with(".draft")).max()?;
        let bytes = table.store.read(&format!("{folder}/{name}"))?;
        serde_json::from_slice::<Value>(bytes.splitn(2, |&byte| byte == b'\n').nth(1)?).ok()
    };
    let below_root = |path: &Value| Some(path.as_str()?.split_once(&table.path(""))?.1.to_owned());
    let file = |record: &Value| {
        Some(Unpublished {
            staged: below_root(record["trail"].as_array()?.last()?)?,
            final_name: below_root(&record["published"]).filter(|_| record["account"].is_object())?,
            length: record["length"].as_u64()? as usize,
            is_open: record["state"] != "closed",
        })
    };
    // An agent deletes a backup only after writing a newer backup, so a failed read is worth retrying.
    let ledgers = table.store.list(&table.path("_weir")).into_iter().filter(|(name, _)| name.len() == 16);
    let backups = Vec::from_iter(ledgers.filter_map(|ledger| (0..5).find_map(|_| newest(ledger.clone()))));
    backups.iter().flat_map(|backup| backup["files"].as_object().unwrap().values().filter_map(file)).collect()
}
