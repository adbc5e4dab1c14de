//! `weir init`. Each kind of input goes through it, `weir check` and a drain, and the table is compared with the input.

mod changes;
mod files;
mod formats;
mod refusals;
mod traps;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::job::Job;
use crate::support::process::{Exit, Process};
use crate::support::store::Store;
use crate::support::{files_below, parquet};

/// Someone with an empty folder, and no configuration.
struct Newcomer(Job);

impl Newcomer {
    fn new() -> Self {
        Self(Job::unchanged(Store::Local))
    }

    fn write(&self, file: &str, text: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    fn weir(&self, args: &[&str]) -> Exit {
        Process::spawn(self.0.weir().args(args)).wait()
    }

    /// Runs `weir init job` with these flags, and returns its report.
    #[track_caller]
    fn init(&self, flags: &[&str]) -> Value {
        let exit = self.weir(&[&["init", "job", "--json"], flags].concat()).expect_code(0);
        assert_eq!(exit.log, "");
        exit.json()
    }

    /// Drains from another folder and in another zone than `weir init` had. Returns the counts and the table's rows,
    /// each with its partition in `dt`.
    #[track_caller]
    fn drain(&self, report: &Value) -> (Value, Vec<Value>) {
        let mut run = self.0.weir();
        run.current_dir("/").env("TZ", "Pacific/Kiritimati");
        run.args(["run", "--drain", "--json", "-f", report["configuration"].as_str().unwrap()]);
        let exit = Process::spawn(&mut run).wait().expect_code(0);
        // The agent logs what `weir check` would warn of, with its place in the file.
        assert!(!exit.log.contains("agent.conf:"), "{}", exit.log);

        let table = Path::new(report["table"].as_str().unwrap().strip_prefix("file://").unwrap());
        let (mut files, mut rows) = (files_below(table), Vec::new());
        files.sort();
        for file in files {
            let partition = file.parent().unwrap().strip_prefix(table).unwrap().to_str().unwrap();
            let Some(day) = partition.strip_prefix("dt=") else { continue };
            for mut row in parquet::rows(&fs::read(&file).unwrap()) {
                row["dt"] = day.into();
                rows.push(row);
            }
        }
        (exit.json(), rows)
    }
}

/// For each row, the values at these paths, which have `/` between their names.
fn select(rows: &[Value], paths: &str) -> Value {
    let of_row = |row: &Value| json!(Vec::from_iter(paths.split(' ').map(|path| row.pointer(&format!("/{path}")))));
    rows.iter().map(of_row).collect()
}
