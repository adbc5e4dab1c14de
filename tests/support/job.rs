//! A job is everything that one agent needs: its configuration, logs, state folder and table.
//!
//! The job's temporary folder is deleted when the test passes, and kept when the test fails. Every job starts from the
//! reference job, `examples/reference-job/agent.conf`, whose components are the source `r1`, the interceptor `i1`, the
//! channel `c1` and the sink `k1`.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use serde_json::Value;
use tempfile::TempDir;

use super::config::Config;
use super::log::Log;
use super::process::{Exit, Process};
use super::store::Store;
use super::table::Table;

const REFERENCE: &str = include_str!("../../examples/reference-job/agent.conf");

pub struct Job {
    /// The agent's configuration, which is saved each time the job builds a command.
    pub config: Config,
    /// The properties that the job writes to the agent's `core-site.xml`.
    pub hadoop: BTreeMap<&'static str, String>,
    pub table: Table,
    pub binary: PathBuf,
    dir: TempDir,
}

impl Job {
    /// The reference job with only its folders changed.
    pub fn unchanged(store: Store) -> Self {
        let dir = tempfile::Builder::new().prefix("weir-test-").tempdir().unwrap();
        let home = dir.path().to_str().unwrap();
        for folder in ["middlelog", "conf", "hadoop", "state"] {
            fs::create_dir(dir.path().join(folder)).unwrap();
        }
        share_compiled_guests(&dir.path().join("state"));
        let hadoop = match store {
            Store::Local => vec![("fs.defaultFS", "file:///".to_owned())],
            Store::Hdfs(hdfs) => {
                hdfs.make_folder(home, 0o777);
                // Use small blocks: a DataNode reserves a whole block for each open file, even one that a killed agent
                // left open.
                [hdfs.client_keys(), vec![("dfs.blocksize", "16m".to_owned())]].concat()
            }
        };
        let mut job = Self {
            config: Config::parse(&REFERENCE.replace("/u01/sample_data", home).replace("/ext-data", home)),
            hadoop: hadoop.into_iter().collect(),
            table: Table { store, root: format!("{home}/start-log") },
            binary: super::binary(),
            dir,
        };
        if std::env::var_os("WEIR_TEST_PARQUET").is_some() {
            job.write_parquet();
        }
        job
    }

    /// Makes the sink write numbered lines as Parquet. Malformed lines are kept too, so the usual checks apply.
    pub fn write_parquet(&mut self) {
        self.declare_columns(super::parquet::COLUMNS);
        self.config.set("sinks.k1.parquet.onMismatch", "keep");
    }

    /// Makes the sink write Parquet with these columns.
    pub fn declare_columns(&mut self, columns: &str) {
        let file = self.path("table.schema");
        write_if_changed(&file, columns);
        self.config.sink("fileType", "Parquet").set("sinks.k1.parquet.schema", file.display());
    }

    /// The reference job, with frequent checkpoints so that tests wait less.
    pub fn reference(store: Store) -> Self {
        let mut job = Self::unchanged(store);
        job.config.source("checkpoint.interval", "100ms");
        job
    }

    /// A job with no guest, which copies the lines of logs that match `.*log` into text files in the table's root.
    pub fn plain(store: Store) -> Self {
        let mut job = Self::reference(store);
        job.config.remove("sources.r1.interceptors").sink("fileType", "DataStream").sink("path", &job.table.root);
        job
    }

    /// A path in the job's temporary folder.
    pub fn path(&self, below: &str) -> PathBuf {
        self.dir.path().join(below)
    }

    /// A log in the folder that the source follows. The file is created by the first write.
    pub fn log(&self, name: &str) -> Log {
        Log { path: self.path("middlelog").join(name) }
    }

    /// Sets the pattern of the file names that the source follows.
    pub fn follow(&mut self, pattern: &str) {
        let pattern = self.log(pattern).path;
        self.config.source("filegroups.f1", pattern.display());
    }

    /// Sets the part of the sink's path that follows the table's root, as in `dt=%Y-%m-%d`.
    pub fn partition_by(&mut self, escapes: &str) {
        self.config.sink("path", self.table.path(escapes));
    }

    /// Saves the configuration, and returns its path.
    pub fn save(&self) -> PathBuf {
        let properties = self.hadoop.iter();
        let xml: String = properties
            .map(|(name, value)| format!("<property><name>{name}</name><value>{value}</value></property>"))
            .collect();
        write_if_changed(&self.path("hadoop/core-site.xml"), &format!("<configuration>{xml}</configuration>"));
        write_if_changed(&self.path("agent.conf"), &self.config.to_string());
        self.path("agent.conf")
    }

    /// Builds a `weir` command that inherits only `WEIR_LOG` and `RUST_BACKTRACE` from the environment of the tests.
    pub fn weir(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command.current_dir(self.dir.path()).env_clear().env("HOME", self.dir.path()).env("TZ", "UTC");
        command.env("HADOOP_CONF_DIR", self.path("hadoop")).env("HADOOP_USER_NAME", "weir");
        command.envs(std::env::vars().filter(|(name, _)| ["WEIR_LOG", "RUST_BACKTRACE"].contains(&name.as_str())));
        command
    }

    /// Saves the configuration, and builds the command `weir ARGS -f agent.conf`.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.weir();
        command.args(args).arg("-f").arg(self.save());
        if ["run", "recover"].contains(&args[0]) {
            command.arg("--state-dir").arg(self.path("state"));
        }
        command
    }

    /// Runs `weir ARGS -f agent.conf`, and waits for it to exit.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Exit {
        Process::spawn(&mut self.command(args)).wait()
    }

    /// Starts an agent, and returns at once.
    pub fn spawn(&self) -> Process {
        Process::spawn(&mut self.command(&["run"]))
    }

    /// Starts an agent with failpoints, such as `before-publish=2*off->return`, and returns at once.
    pub fn spawn_failing(&self, failpoints: &str) -> Process {
        Process::spawn(self.command(&["run"]).env("FAILPOINTS", failpoints))
    }

    /// Starts an agent, and waits until it logs that it is running.
    #[track_caller]
    pub fn start(&self) -> Process {
        let mut agent = self.spawn();
        agent.wait_for_log(": running");
        agent
    }

    /// Runs `weir run --drain`, expects success, and returns the counts that the command prints.
    #[track_caller]
    pub fn drain(&self) -> Value {
        self.run(&["run", "--drain", "--json"]).expect_code(0).json()
    }

    /// Runs `weir run --drain` with failpoints, and returns its exit, whether it succeeded or crashed.
    #[track_caller]
    pub fn drain_failing(&self, failpoints: &str) -> Exit {
        Process::spawn(self.command(&["run", "--drain"]).env("FAILPOINTS", failpoints)).wait()
    }

    /// Runs `weir verify`, expects it to check some files and find nothing wrong, and returns its report.
    #[track_caller]
    pub fn verify(&self) -> Value {
        let report = self.run(&["verify", "--json"]).expect_code(0).json();
        assert!(report["files"] != 0 && report["findings"].as_array().unwrap().is_empty(), "{report}");
        report
    }

    /// Returns the output of `weir status`.
    pub fn status(&self) -> String {
        Process::spawn(self.weir().arg("status").arg("--state-dir").arg(self.path("state"))).wait().stdout
    }

    /// Runs `weir try --json` on the lines, and returns the result for each line.
    #[track_caller]
    pub fn try_lines(&self, lines: impl AsRef<[u8]>) -> Vec<Value> {
        fs::write(self.path("sample"), lines).unwrap();
        let tried = self.run(&["try", "--json", "sample"]).expect_code(0);
        tried.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits until at least `count` events are committed, whether or not their files are published.
    #[track_caller]
    pub fn wait_for_events(&self, agent: &mut Process, count: usize) {
        agent.wait_until(&format!("{count} events in the table"), || self.table.committed().len() >= count);
    }

    pub fn position_file(&self) -> PathBuf {
        self.path("conf/startlog_position.json")
    }

    /// The log's offset in the source's position file, which has Flume's format.
    pub fn position(&self, log: &Log) -> Option<u64> {
        let entries: Vec<Value> = serde_json::from_slice(&fs::read(self.position_file()).ok()?).ok()?;
        let is_of_log = |entry: &&Value| entry["inode"] == log.inode() && entry["file"] == log.path.to_str().unwrap();
        entries.iter().find(is_of_log)?["pos"].as_u64()
    }

    pub fn dead_letter_files(&self) -> Vec<PathBuf> {
        let folder = self.position_file().with_added_extension("weir").join("dead-letters");
        let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "jsonl"));
        files.sort();
        files
    }

    pub fn dead_letters(&self) -> Vec<Value> {
        let text: String = self.dead_letter_files().iter().map(|file| fs::read_to_string(file).unwrap()).collect();
        text.lines().filter(|line| !line.is_empty()).map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if thread::panicking() {
            self.dir.disable_cleanup(true);
            println!("the job's files are kept in {}", self.dir.path().display());
        }
    }
}

/// Lets all jobs share one module cache. A debug build takes over a second to compile a guest, which is longer than the
/// rest of most tests.
fn share_compiled_guests(state: &Path) {
    let shared = Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled");
    DirBuilder::new().recursive(true).mode(0o700).create(&shared).unwrap();
    symlink(shared, state.join("compiled")).unwrap();
}

/// Replaces the file by a rename, so that a starting agent never reads it half written.
fn write_if_changed(path: &Path, text: &str) {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        let draft = path.with_added_extension("draft");
        fs::write(&draft, text).and_then(|()| fs::rename(&draft, path)).unwrap();
    }
}
