//! What all cases share: the size of the run, and the inputs and servers, which are created on first use.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::input::{Dates, Lines, Logs, Records};
use crate::support::checkout;
use crate::support::hdfs::Layout;
use crate::support::own_hdfs::OwnHdfs;
use crate::support::store::Store;

pub const KAFKA_PARTITIONS: i32 = 4;

pub struct Bench {
    pub events: u64,
    pub runs: u64,
    pub has_flume: bool,
    logs: OnceCell<Logs>,
    records: OnceCell<Records>,
    guest: OnceCell<PathBuf>,
}

impl Bench {
    pub fn new(events: u64, runs: u64, has_flume: bool) -> Self {
        Self { events, runs, has_flume, logs: OnceCell::new(), records: OnceCell::new(), guest: OnceCell::new() }
    }

    /// The first lines of the reference job's input. `share` is a fraction of the largest input of any case.
    pub fn lines(&self, share: f64) -> Lines {
        Lines { count: (self.events as f64 * share) as u64, dates: Dates::Reference }
    }

    pub fn logs(&self) -> &Logs {
        self.logs.get_or_init(|| Logs::write(self.lines(1.0), 1))
    }

    pub fn records(&self) -> &Records {
        self.records.get_or_init(|| Records::produce(self.lines(2.0 / 3.0), KAFKA_PARTITIONS))
    }

    pub fn cluster(&self) -> &'static OwnHdfs {
        static CLUSTER: OnceLock<OwnHdfs> = OnceLock::new();
        CLUSTER.get_or_init(|| OwnHdfs::start(Layout::SMALLEST))
    }

    pub fn hdfs(&self) -> Store {
        self.cluster().store()
    }

    /// Builds the guest in `guest/` on first use, and returns the path of its module.
    pub fn guest(&self) -> &Path {
        self.guest.get_or_init(|| {
            let mut compile = Command::new(checkout("scripts/guests"));
            let built = compile.args(["compile", "bench-guest"]).stderr(Stdio::inherit()).output().unwrap();
            assert!(built.status.success(), "the benchmark's guest did not compile");
            String::from_utf8(built.stdout).unwrap().trim().into()
        })
    }
}
