//! Keeps a fenced writer from writing to its HDFS files while its successor recovers them.
//!
//! A writer holds a short lease, which it renews by checking that it is live. Its successor waits until that lease has
//! run out. The ledger does not need this, but HDFS does: recovering a file interrupts the DataNode's thread, and a
//! thread that was in the middle of a packet leaves a replica that cannot be recovered until the DataNode restarts.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{LedgerError, Result, Writer};
use crate::store::Location;

/// How long a writer may go on writing after it has checked that it is live.
const LEASE_PERIOD: Duration = Duration::from_secs(1);

/// Only the writers of a shared ledger have a lease, since no other writer is fenced while it runs.
#[derive(Default)]
pub(super) struct Lease {
    began: Mutex<Option<Instant>>,
}

impl Writer {
    /// Fails if this writer was fenced at least one lease period ago. If the ledger cannot be read, the writer goes on,
    /// and its next commit reports the error.
    pub(super) fn renew_lease(&self, file: &Location) -> Result<()> {
        let Some(lease) = self.lease_for(file) else { return Ok(()) };
        let mut began = lease.began.lock();
        if began.is_none_or(|began| began.elapsed() >= LEASE_PERIOD) {
            if self.is_live().is_ok_and(|is_live| !is_live) {
                return Err(LedgerError::Fenced);
            }
            *began = Some(Instant::now());
        }
        Ok(())
    }

    /// Waits until the leases of these files' fenced writers have run out, and as long again for their last writes to
    /// end.
    pub(crate) fn wait_for_leases<'a>(&self, mut files: impl Iterator<Item = &'a Location>) {
        if files.any(|file| self.lease_for(file).is_some()) {
            std::thread::sleep(LEASE_PERIOD * 2);
        }
    }

    fn lease_for(&self, file: &Location) -> Option<&Lease> {
        self.lease.as_ref().filter(|_| !file.is_local())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::ledger::{Checkpoint, FileNames, Ledger, Registration, StagedFile};
    use crate::publish::FilePublisher;
    use crate::store::Access;

    #[test]
    fn a_fenced_writer_has_stopped_writing_when_its_successor_takes_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let root = Location::new("hdfs://namenode", folder.path().to_str().unwrap());
        let ledger = Ledger::local(root.join("ledger"));
        ledger.create_if_missing().unwrap();
        let register = |agent| {
            let registration =
                Registration { agent, peer_timeout: Some(Duration::MAX), roots: std::slice::from_ref(&root) };
            Arc::new(Writer::register(&ledger, &registration).unwrap())
        };
        let first = register("first");
        first.prepare_staging(&root).unwrap();
        let names = FileNames { number: first.next_file_number(), published: root.join("a") };
        let mut file = StagedFile::new(&first, &root, names, Access::Everyone);
        file.write("committed\n".into()).unwrap();
        let mut checkpoint = Checkpoint::default();
        checkpoint.files.extend(file.sync().unwrap());
        first.commit(&checkpoint).unwrap();

        let successor = register("successor");
        successor.fence_peers().unwrap();
        FilePublisher::new(successor, Arc::default()).recover_abandoned_files().unwrap();
        assert!(matches!(file.write("too late\n".into()), Err(LedgerError::Fenced)));
        assert!(matches!(file.close(), Err(LedgerError::Fenced)));
    }
}
