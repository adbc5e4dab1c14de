//! Identifies one copy of a ledger that agents do not share, by its host and its folder.
//!
//! A copy of the ledger in any other place is another instance, and only one instance may go on writing a table.

use std::fmt;
use std::sync::LazyLock;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};
use weir_core::ids::random_name;
use weir_core::os::machine;

use crate::store::Location;

static RUN: LazyLock<String> = LazyLock::new(random_name);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerInstance {
    pub host: String,
    /// The machine's fingerprint, which tells apart the clones of an image that keep its host name.
    machine: String,
    pub folder: Location,
    /// The id of the process that was using the ledger. `run` is a random name for that process, since ids recur.
    process: u32,
    run: String,
}

impl LedgerInstance {
    pub fn here(folder: &Location) -> Self {
        Self {
            host: machine::hostname().to_owned(),
            machine: machine::fingerprint().to_owned(),
            folder: folder.clone(),
            process: std::process::id(),
            run: RUN.clone(),
        }
    }

    /// Whether the two are one copy of the ledger, whichever processes were using it.
    pub fn is_same(&self, other: &Self) -> bool {
        self.has_address_of(other) && self.machine == other.machine
    }

    /// Compares only the host's name and the folder, which a host keeps when it is installed again.
    pub(crate) fn has_address_of(&self, other: &Self) -> bool {
        (&self.host, &self.folder) == (&other.host, &other.folder)
    }

    pub(crate) fn is_of_this_run(&self) -> bool {
        self.run == *RUN
    }

    /// Whether the process is known to have ended, which is possible only for a process on this host.
    pub fn has_ended(&self) -> bool {
        let process = i32::try_from(self.process).ok().and_then(Pid::from_raw);
        self.is_same(&Self::here(&self.folder)) && process.is_some_and(|it| test_kill_process(it) == Err(Errno::SRCH))
    }
}

impl fmt::Display for LedgerInstance {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} on {}", self.folder, self.host)
    }
}
