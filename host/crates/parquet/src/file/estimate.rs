//! Estimates how much rows shrink as Parquet, by encoding a sample of them.
//!
//! A file must be closed before it is converted, and rows shrink by anything from nothing to a hundred times.

use std::io;
use std::sync::Arc;

use super::{FileSpec, Writer};

const SAMPLE_BYTES: u64 = 8 << 20;
/// A new sample is taken after this many bytes of rows, since the events may change.
const SAMPLE_EVERY: u64 = 1 << 30;
/// Rows are taken to shrink at most this much, which bounds the time that one conversion takes.
const MOST_SHRINKING: f64 = 32.0;

pub struct SizeEstimate {
    spec: Arc<FileSpec>,
    sample_bytes: u64,
    sample: Option<Writer<io::Sink>>,
    /// The bytes of rows since the last sample began.
    seen: u64,
    shrinking: f64,
}

impl SizeEstimate {
    /// The first sample is done before the rows could fill a file of `file_bytes`.
    pub fn new(spec: &Arc<FileSpec>, file_bytes: u64) -> Self {
        let sample_bytes = SAMPLE_BYTES.min(file_bytes);
        Self { spec: spec.clone(), sample_bytes, sample: None, seen: SAMPLE_EVERY, shrinking: 1.0 }
    }

    /// How many bytes of rows make one byte of Parquet.
    pub fn shrinking(&self) -> f64 {
        self.shrinking
    }

    /// `rows` are whole rows, laid end to end.
    pub fn add(&mut self, rows: &[u8]) -> io::Result<()> {
        if self.seen >= SAMPLE_EVERY {
            (self.sample, self.seen) = (Some(Writer::new(&self.spec, io::sink())?), 0);
        }
        self.seen += rows.len() as u64;
        if let Some(sample) = &mut self.sample {
            sample.write(&rows.to_vec().into())?;
        }
        if let Some(sample) = self.sample.take_if(|_| self.seen >= self.sample_bytes) {
            self.shrinking = MOST_SHRINKING.min(self.seen as f64 / sample.finish()?.1 as f64);
        }
        Ok(())
    }
}
