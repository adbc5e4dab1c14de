//! Chooses the next file to read.
//!
//! A file that is still being written, or that cannot be read, is passed over until the next listing, so it never holds
//! up the other files for long.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_core::fault::{Fault, Throttle};

use super::listing::{Listing, Waiting};
use super::open_file::{Cursor, OpenFile, Writing};
use super::plan::{Order, Spooldir};
use super::progress::Progress;

pub enum Next {
    File(Box<OpenFile>, Cursor),
    Wait(Duration),
    /// A drain has been given every file of its listing.
    End,
}

pub struct Queue {
    plan: Arc<Spooldir>,
    is_drain: bool,
    files: VecDeque<Waiting>,
    listed: Option<Instant>,
    has_trouble: bool,
    pub unreadable: Fault,
    stalled_warning: Throttle,
    /// The total size of the files that wait.
    pub bytes: u64,
    pub lost_bytes: u64,
    /// The files that were there at `noted_at`, and are still to be read.
    pub noted: HashSet<PathBuf>,
    noted_at: Instant,
}

impl Queue {
    pub fn new(plan: Arc<Spooldir>, is_drain: bool) -> Self {
        let (unreadable, files) = (Fault::new(&plan.name), VecDeque::new());
        let (noted, noted_at) = (HashSet::new(), Instant::now());
        Self {
            plan,
            is_drain,
            files,
            noted,
            noted_at,
            listed: None,
            has_trouble: false,
            unreadable,
            stalled_warning: Throttle::default(),
            bytes: 0,
            lost_bytes: 0,
        }
    }

    pub fn start_again(&mut self) {
        self.listed = None;
    }

    /// Notes the files that are in the folder now, so that the source can tell when it has read them all.
    pub fn note_end(&mut self, progress: &Progress) -> anyhow::Result<()> {
        let Listing { files, trouble } = Listing::of(&self.plan);
        let paths = files.into_iter().map(|file| file.path);
        self.noted =
            paths.filter(|path| progress.files.get(path).is_none_or(|record| record.outcome.is_none())).collect();
        self.noted_at = Instant::now();
        trouble.map_or(Ok(()), |trouble| Err(anyhow::anyhow!(trouble)))
    }

    pub fn next(&mut self, progress: &mut Progress) -> Next {
        let listed = match self.listed {
            Some(listed) if self.is_drain || listed.elapsed() < self.listing_lifetime() => listed,
            _ => self.list(progress),
        };
        while let Some(waiting) = self.files.pop_front() {
            let size = waiting.size;
            match self.open(&waiting.path, progress) {
                Ok(Some((file, cursor))) => {
                    self.bytes -= size;
                    return Next::File(file, cursor);
                }
                // Waiting keeps the files in order. After the timeout, every listed file with no writer has settled.
                Ok(None) if listed.elapsed() <= self.settle_timeout() => {
                    self.files.push_front(waiting);
                    return Next::Wait(self.settle_timeout().saturating_sub(listed.elapsed()));
                }
                Ok(None) if self.is_drain => {
                    tracing::warn!("{}: {:?} is still being written, and is not read", self.plan.name, waiting.path);
                }
                // The file has changed since the listing, so it had not fully arrived when the end was noted.
                Ok(None) if listed >= self.noted_at => _ = self.noted.remove(&waiting.path),
                Ok(None) => {}
                Err(error) => self.note_failure(&waiting.path, &error),
            }
            self.bytes -= size;
        }
        if !self.has_trouble {
            self.unreadable.clear();
        }
        if self.is_drain { Next::End } else { Next::Wait(self.plan.poll_delay.saturating_sub(listed.elapsed())) }
    }

    pub fn note_failure(&mut self, path: &Path, error: &io::Error) {
        if error.kind() != io::ErrorKind::NotFound {
            self.note_trouble(format!("cannot read {path:?}: {error}"));
        }
    }

    /// Reports only the first error of a listing. Otherwise two bad files would alternate in the agent's log for ever.
    fn note_trouble(&mut self, trouble: String) {
        if !std::mem::replace(&mut self.has_trouble, true) {
            self.unreadable.raise(format!("{trouble} (help: let the agent's user read it. Other files go on)"));
        }
    }

    /// `settleTime` with a margin, because the kernel stamps files with a coarser clock.
    fn settle_timeout(&self) -> Duration {
        self.plan.settle_time + Duration::from_millis(20)
    }

    /// How long a listing is used before the folder is listed again.
    fn listing_lifetime(&self) -> Duration {
        match self.plan.order {
            _ if self.files.is_empty() => self.plan.poll_delay,
            Order::Youngest => self.plan.poll_delay.max(10 * self.settle_timeout()),
            Order::Oldest | Order::Random => Duration::MAX,
        }
    }

    fn list(&mut self, progress: &mut Progress) -> Instant {
        progress.dispose_of_committed();
        let Listing { mut files, trouble } = Listing::of(&self.plan);
        self.has_trouble = false;
        trouble.into_iter().for_each(|trouble| self.note_trouble(trouble));
        let is_gone = |path: &Path| self.plan.folder.is_dir() && !path.try_exists().unwrap_or(true);
        let gone = progress.files.iter().filter(|(path, it)| it.outcome.is_none() && is_gone(path));
        for path in Vec::from_iter(gone.map(|(path, _)| path.clone())) {
            self.note_loss(&path, progress.give_up(&path));
        }
        files.retain(|file| progress.files.get(&file.path).is_none_or(|record| record.outcome.is_none()));
        if !self.has_trouble && !self.noted.is_empty() {
            self.noted = files.iter().filter_map(|file| self.noted.take(&file.path)).collect();
        }
        files.sort_by_key(|file| !progress.files.contains_key(&file.path));
        (self.bytes, self.files) = (files.iter().map(|file| file.size).sum(), files.into());
        *self.listed.insert(Instant::now())
    }

    /// Opens a file, and finds the cursor to read it from. `None` if the file is still being written.
    fn open(&mut self, path: &Path, progress: &mut Progress) -> io::Result<Option<(Box<OpenFile>, Cursor)>> {
        let file = Box::new(OpenFile::open(path)?);
        let writing = file.writing(&self.plan)?;
        if writing == Writing::Stalled && self.stalled_warning.is_due() {
            let help = "have the program close it, or follow it with taildir";
            tracing::warn!("{}: {path:?} waits, since it is still open for writing (help: {help})", self.plan.name);
        }
        if writing != Writing::Over {
            return Ok(None);
        }
        let Some(record) = progress.files.get(path) else { return Ok(Some((file, Cursor::default()))) };
        if record.identity.fits(file.file())? {
            return Ok(Some((file, record.cursor)));
        }
        self.note_loss(path, progress.give_up(path));
        Ok(Some((file, Cursor::default())))
    }

    fn note_loss(&mut self, path: &Path, bytes: u64) {
        self.lost_bytes += bytes;
        tracing::warn!("{}: {path:?} was removed or replaced before Weir read its last {bytes} bytes", self.plan.name);
    }
}
