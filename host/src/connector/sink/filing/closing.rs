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
pub struct Closing {
    /// The closes in progress, oldest first.
    under_way: VecDeque<JoinHandle<Result<Closed>>>,
    closed: Vec<Closed>,
}

impl Closing {
    /// Starts to close a file. If many closes are in progress, first waits for the oldest, and returns its error.
    pub fn begin(&mut self, output: Output, calls: &Calls) -> Result<()> {
        if self.under_way.len() >= MOST_AT_ONCE {
            self.wait_for_oldest(calls)?;
        }
        let thread = thread::Builder::new().name("closer".into()).spawn(|| output.close());
        self.under_way.push_back(thread.context("cannot start a thread")?);
        Ok(())
    }

    /// How many files are closing or closed, and not yet recorded by a checkpoint.
    pub fn count(&self) -> usize {
        self.under_way.len() + self.closed.len()
    }

    pub fn finish(&mut self, calls: &Calls) -> Result<Vec<Closed>> {
        while !self.under_way.is_empty() {
            self.wait_for_oldest(calls)?;
        }
        Ok(mem::take(&mut self.closed))
    }

    fn wait_for_oldest(&mut self, calls: &Calls) -> Result<()> {
        if let Some(thread) = self.under_way.pop_front() {
            self.closed.push(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
            calls.note_progress();
        }
        Ok(())
    }
}

impl Drop for Closing {
    /// Waits for the closes in progress. Otherwise the next writer would find these files still held.
    fn drop(&mut self) {
        self.under_way.drain(..).for_each(|thread| drop(thread.join()));
    }
}
