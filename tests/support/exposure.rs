//! Checks that query engines and other users cannot read the events that Weir keeps under `_weir`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::store::Store;
use super::table::Table;

impl Table {
    /// The files that Impala would read. Impala skips files whose names start with `_` or `.`, but it skips a folder
    /// only if the name starts with `.`, `_tmp.` or `_spark_metadata`.
    pub fn seen_by_impala(&self) -> Vec<String> {
        let is_skipped = |folder: &str| [".", "_tmp.", "_spark_metadata"].iter().any(|start| folder.starts_with(start));
        let mut files = self.walk("", &|folder| !is_skipped(folder.rsplit('/').next().unwrap()));
        files.retain(|file| !file.rsplit('/').next().unwrap().starts_with(['_', '.']));
        files
    }

    /// Checks that every file under `_weir` that holds a numbered line is private to its owner, or is in a private
    /// folder.
    #[track_caller]
    pub fn assert_no_events_are_exposed(&self) {
        let holds_events = |file: &String| memchr::memmem::find(&self.bytes(file), b"com.AppStart").is_some();
        let all = self.walk("_weir/", &|_| true);
        assert!(all.iter().any(holds_events), "no events are under _weir");
        let mut reachable = self.walk("_weir/", &|folder| !self.is_private(folder));
        reachable.retain(|file| holds_events(file) && !self.is_private(file));
        assert_eq!(reachable, [""; 0]);
    }

    /// Checking the mode is enough even with an ACL, because the group bits limit the rights of everyone the ACL names.
    fn is_private(&self, below: &str) -> bool {
        let Store::Hdfs(hdfs) = self.store else { return fs::metadata(self.path(below)).unwrap().mode() & 0o077 == 0 };
        let status = hdfs.call("GET", &self.path(below), "GETFILESTATUS").unwrap();
        let status: serde_json::Value = serde_json::from_slice(&status).unwrap();
        status["FileStatus"]["permission"].as_str().unwrap().ends_with("00")
    }

    fn walk(&self, folder: &str, enters: &dyn Fn(&str) -> bool) -> Vec<String> {
        let mut files = Vec::new();
        for (name, is_folder) in self.store.list(&self.path(folder)) {
            let path = format!("{folder}{name}");
            if !is_folder {
                files.push(path);
            } else if enters(&path) {
                files.extend(self.walk(&format!("{path}/"), enters));
            }
        }
        files.sort();
        files
    }
}
