//! An independent reader of a table's manifest, which is stored in `_weir/accounts`, and checks that the manifest
//! agrees with the table's files.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value;

use super::job::Job;
use super::records;
use super::table::Table;

/// The entries of all the table's manifest files. Where several files hold an entry, the newest entry wins.
#[derive(Debug, Default)]
pub struct Manifest {
    /// The number of manifest files that were read.
    pub manifest_files: usize,
    /// The entry of each published file, by the file's path.
    pub files: BTreeMap<String, Value>,
    /// The committed counts of each flow, by the id of its ledger.
    pub totals: BTreeMap<String, Value>,
}

impl Manifest {
    /// Reads the table's manifest. A read can miss a manifest file that an agent is merging, so poll while an agent
    /// runs.
    pub fn of(table: &Table) -> Self {
        let (mut manifest, folder) = (Self::default(), table.path("_weir/accounts"));
        let names = table.store.list(&folder).into_iter().filter(|(name, _)| !name.contains("draft"));
        for page in names.filter_map(|(name, _)| table.store.read(&format!("{folder}/{name}"))) {
            manifest.manifest_files += 1;
            for line in String::from_utf8(page).unwrap().lines().skip(1) {
                let entry: BTreeMap<String, Value> = serde_json::from_str(line).unwrap();
                let (kind, entry) = entry.into_iter().next().unwrap();
                let (entries, key, rank) = match kind.as_str() {
                    "file" => (&mut manifest.files, "path", "/booked"),
                    "totals" => (&mut manifest.totals, "ledger", "/sequence"),
                    _ => continue,
                };
                let rank = |entry: &Value| entry.pointer(rank).unwrap().as_u64();
                let known = entries.entry(entry[key].as_str().unwrap().to_owned()).or_insert(entry.clone());
                if rank(&entry) > rank(known) {
                    *known = entry;
                }
            }
        }
        manifest
    }

    /// The committed counts of the flow that writes the table. Fails unless there is exactly one such flow.
    #[track_caller]
    pub fn counts(&self) -> &Value {
        assert_eq!(self.totals.len(), 1);
        &self.totals.values().next().unwrap()["counts"]
    }
}

impl Job {
    /// Checks what must hold after any fault: each line is in the table once, the manifest matches the files, and `weir
    /// verify` finds nothing wrong.
    #[track_caller]
    pub fn assert_exact_and_verified(&self, numbers: Range<u64>) {
        self.table.assert_exactly_once(numbers);
        self.table.assert_matches_manifest();
        self.verify();
    }
}

impl Table {
    /// Checks that every published file matches its manifest entry, and that the totals add up. Call this only after
    /// the table's agents have stopped cleanly.
    #[track_caller]
    pub fn assert_matches_manifest(&self) -> Manifest {
        let (manifest, mut events) = (Manifest::of(self), 0);
        assert_eq!(Vec::from_iter(manifest.files.keys().cloned()), self.published());
        for (path, account) in &manifest.files {
            let bytes = self.bytes(path);
            assert_eq!(account["length"], bytes.len(), "{path}");
            assert_eq!(account["checksum"], crc32c::crc32c(&bytes), "{path}");
            if !path.ends_with(".lzo") {
                assert_eq!(account["events"], records::bodies(&bytes).unwrap().len(), "{path}");
            }
            assert_eq!(account["events"], sum(account["stretches"].as_array().unwrap(), &["/events"]), "{path}");
            events += account["events"].as_u64().unwrap();
        }
        assert_eq!(sum(manifest.totals.values(), &["/here/written"]), events, "{:?}", manifest.totals);
        for totals in manifest.totals.values() {
            let entered = sum([&totals["counts"]], &["/read", "/replayed", "/split", "/copied"]);
            assert_eq!(entered, sum([&totals["counts"]], &["/written", "/dropped", "/rejected"]), "{totals}");
            assert_eq!(totals["here"]["open"], 0);
        }
        manifest
    }
}

/// Adds up the numbers that the JSON `pointers` select in each of the `values`.
pub fn sum<'a>(values: impl IntoIterator<Item = &'a Value>, pointers: &[&str]) -> u64 {
    let numbers = |value: &'a Value| pointers.iter().map(|pointer| value.pointer(pointer).unwrap().as_u64().unwrap());
    values.into_iter().flat_map(numbers).sum()
}
