//! Finds the generations of logs by their text, under whatever name they have now, and reads stretches of them again.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use weir_core::os::machine::hostname;
use weir_storage::manifest::{Stretch, Unit};

use super::generation::{Generation, open};
use super::keys::Taildir;
use super::lines::{Events, Found, Search, Window};
use super::listing::{Entry, Listing, subfolders};
use super::reader::{Spliced, decompress};
use super::record::{Cursor, Cut};
use crate::connector::source::file::{Contents, Ending, Fingerprint, SPAN, Text};
use crate::connector::source::{Missing, Rereader, Take};

/// A compressed file stays open between its stretches, since its decoder would have to start again.
const OPEN_FILES: usize = 16;
const CHANGED: &str = "the log has been changed or cut short";

/// How a stretch names its generation. The manifest stores this type.
#[derive(Serialize, Deserialize)]
struct Locator {
    host: String,
    /// The name of the log, which decides its headers.
    name: String,
    head: Fingerprint,
    end: Fingerprint,
    /// The next generation's part of a last line that a rotation has cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rest: Option<Box<Locator>>,
}

impl Locator {
    fn of(generation: &Generation, rest: Option<&Generation>) -> Self {
        let record = &generation.record;
        Self {
            host: hostname().to_owned(),
            name: record.name.display().to_string(),
            head: record.head,
            end: record.cursor.fingerprint,
            rest: rest.map(|rest| Self::of(rest, None).into()),
        }
    }

    fn fits(&self, text: &Contents) -> Result<bool> {
        Ok(self.head.fits(text)? == Some(true) && self.end.fits(text)? == Some(true))
    }
}

/// The stretch that a generation has been read over since its cursor was `from`.
pub fn stretch(generation: &Generation, from: Cursor, rest: Option<&Generation>, events: usize) -> Stretch {
    Stretch {
        stream: generation.record.path.display().to_string(),
        unit: Unit::Byte,
        start: from.fingerprint.offset,
        end: generation.record.offset(),
        events: events as u64,
        from: (from.cut != 0).then_some(from.cut).into(),
        to: serde_json::to_value(Locator::of(generation, rest)).expect("a locator holds only numbers and text"),
    }
}

pub struct LogRereader<'a> {
    plan: &'a Taildir,
    /// Each file that may be a log, with the first KiB of its text. `None` until a stretch is looked for.
    files: Option<Vec<(Entry, Vec<u8>)>>,
    by_head: HashMap<Fingerprint, Vec<Entry>>,
    open: HashMap<PathBuf, Rc<Contents>>,
}

impl<'a> LogRereader<'a> {
    pub fn new(plan: &'a Taildir) -> Self {
        Self { plan, files: None, by_head: HashMap::new(), open: HashMap::new() }
    }

    /// Looks in the groups' folders and in those just below, as the source does after a rotation.
    fn list(&self) -> Vec<(Entry, Vec<u8>)> {
        let folders = Listing::of(&self.plan.groups, BTreeSet::new()).folders;
        let entries = Listing::of(&self.plan.groups, folders.keys().flat_map(|it| subfolders(it)).collect()).entries;
        entries
            .into_iter()
            .filter_map(|entry| Some((entry.clone(), open(&entry).ok()?.bytes_at(0, SPAN).ok()?)))
            .collect()
    }

    /// A compressed file is known by its head alone, unless `is_thorough`, since its end takes long to reach.
    fn find(&mut self, stretch: &Stretch, locator: &Locator, is_thorough: bool) -> Result<Rc<Contents>> {
        let files = self.files.take().unwrap_or_else(|| self.list());
        let has_head = |(_, start): &&(_, Vec<u8>)| {
            start.get(..locator.head.offset as usize).is_some_and(|it| locator.head.covers(it))
        };
        let candidates = self.by_head.entry(locator.head);
        let mut candidates =
            candidates.or_insert_with(|| files.iter().filter(has_head).map(|it| it.0.clone()).collect()).clone();
        self.files = Some(files);
        candidates
            .sort_by_key(|entry| (entry.path != Path::new(&stretch.stream), !self.open.contains_key(&entry.path)));
        for entry in &candidates {
            let text = match self.open.get(&entry.path) {
                Some(text) => text.clone(),
                None => open(entry).map(Rc::new).with_context(|| format!("cannot read {:?}", entry.path))?,
            };
            if let Some(compressed) = text.compressed() {
                if !is_thorough {
                    return Ok(text);
                }
                if self.open.len() >= OPEN_FILES {
                    self.open.clear();
                }
                self.open.insert(entry.path.clone(), text.clone());
                while compressed.check()?.is_none() {}
                if matches!(compressed.check()?, Some(Ending::Damaged(_))) {
                    continue;
                }
                // The end is compared once the stretch has been read, unless there is another file to choose.
                if candidates.len() == 1 && locator.end.offset == stretch.end {
                    return Ok(text);
                }
            }
            if locator.fits(&text)? {
                return Ok(text);
            }
        }
        bail!(Missing::all_of(
            stretch,
            match &locator.host {
                host if host != hostname() => format!("the log is on the host {host}"),
                _ if candidates.is_empty() =>
                    "no file in the log's folder, or just below it, has that generation".to_owned(),
                _ => CHANGED.to_owned(),
            }
        ))
    }

    fn read_one(&mut self, stretch: &Stretch, take: Take) -> Result<()> {
        let (plan, locator) = (self.plan, locator_of(stretch)?);
        let head = self.find(stretch, &locator, true)?;
        let tail = locator.rest.as_ref().map(|rest| self.find(stretch, rest, true)).transpose()?;
        let spliced = tail.as_deref().map(|tail| Spliced { head: &*head, joint: stretch.end, tail });
        let text: &dyn Text = if let Some(spliced) = &spliced { spliced } else { &*head };
        let (name, csv_header) = (Path::new(&locator.name), plan.find_csv_header(&head)?);
        let end = stretch.end + locator.rest.as_ref().map_or(0, |rest| rest.end.offset);
        let (mut start, mut cut, mut search) =
            (stretch.start, stretch.from.as_u64().unwrap_or(0) as Cut, Search::default());
        while start < end {
            let extent = head.compressed().map(|compressed| decompress(plan, compressed, start, search.to));
            let (reached, ending) = extent.transpose()?.unwrap_or((stretch.end, None));
            let is_final = reached >= stretch.end;
            ensure!(is_final || ending.is_none(), Missing::all_of(stretch, CHANGED));
            if start >= reached && !is_final {
                continue;
            }
            let all = Window::of(text, if is_final { end } else { reached }, plan.max_event_bytes)?;
            match plan.format.read(&Window { start, cut, search, is_over: is_final, is_final, ..all }, &mut 0)? {
                Found::Nothing(stopped) => {
                    ensure!(!is_final || stopped.to > search.to, Missing::all_of(stretch, CHANGED));
                    search = stopped;
                }
                Found::Events(events) => {
                    (start, cut, search) = (events.next, events.cut, Search::default());
                    let (events, group) = (Events { csv_header: csv_header.clone(), ..events }, plan.group_of(name));
                    let (batch, refused) =
                        plan.make_batch(events, Path::new(&stretch.stream), name, group.unwrap_or(0));
                    take(batch, refused)?;
                }
            }
        }
        ensure!(locator.fits(&head)?, Missing::all_of(stretch, CHANGED));
        Ok(())
    }
}

fn locator_of(stretch: &Stretch) -> Result<Locator, Missing> {
    Locator::deserialize(&stretch.to).map_err(|_| Missing::all_of(stretch, "the source then read no logs"))
}

impl Rereader for LogRereader<'_> {
    fn held_until(&mut self, stretch: &Stretch) -> Result<Option<i64>> {
        let locator = locator_of(stretch)?;
        let mut parts = [&locator].into_iter().chain(locator.rest.as_deref());
        parts.try_for_each(|part| self.find(stretch, part, false).map(drop)).map(|()| None)
    }

    fn read(&mut self, stretches: &[&Stretch], take: Take) -> Result<()> {
        stretches.iter().try_for_each(|stretch| self.read_one(stretch, take))
    }
}
