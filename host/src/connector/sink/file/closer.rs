//! Closes rolled files on background threads, so that the sink can go on writing. A close syncs the whole file, and
//! mostly waits for storage.

use std::collections::VecDeque;
use std::mem;
use std::panic::resume_unwind;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use weir_core::metrics::Calls;
use weir_storage::ledger::{FileId, FileRecord};

use super::output::Output;

const MOST_AT_ONCE: usize = 16;

type Closed = (FileId, FileRecord);

#[derive(Default)]
pub struct Closer {
    /// The closes in progress, oldest first.
    in_progress: VecDeque<JoinHandle<Result<Closed>>>,
    closed: Vec<Closed>,
}

impl Closer {
    /// Starts to close a file. If many closes are in progress, first waits for the oldest, and returns its error.
    pub fn begin(&mut self, output: Output, calls: &Calls) -> Result<()> {
        if self.in_progress.len() >= MOST_AT_ONCE {
            self.wait_for_oldest(calls)?;
        }
        let thread = thread::Builder::new().name("closer".into()).spawn(|| output.close());
        self.in_progress.push_back(thread.context("cannot start a thread")?);
        Ok(())
    }

    /// How many files are closing or closed, and not yet recorded by a checkpoint.
    pub fn count(&self) -> usize {
        self.in_progress.len() + self.closed.len()
    }

    pub fn finish(&mut self, calls: &Calls) -> Result<Vec<Closed>> {
        while !self.in_progress.is_empty() {
            self.wait_for_oldest(calls)?;
        }
        Ok(mem::take(&mut self.closed))
    }

    fn wait_for_oldest(&mut self, calls: &Calls) -> Result<()> {
        if let Some(thread) = self.in_progress.pop_front() {
            self.closed.push(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
            calls.note_progress();
        }
        Ok(())
    }
}

impl Drop for Closer {
    /// Waits for the closes in progress. Otherwise the next writer would find these files still held.
    fn drop(&mut self) {
        self.in_progress.drain(..).for_each(|thread| drop(thread.join()));
    }
}
