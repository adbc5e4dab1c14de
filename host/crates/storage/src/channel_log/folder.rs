//! The names of the files in a channel's folder.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::store::{Local, Location, Store};

const CLOSED: &str = ".log";
const OPEN: &str = ".open";
const TAKEN: &str = "taken-";
const LINK: &str = "ledger-";

/// A position in the log. If its segment does not exist, it means the start of the next segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub segment: u64,
    pub offset: u64,
    /// The number of the next event, which is used only for counting.
    pub event: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Folder(pub Location);

#[derive(Default)]
pub struct Listing {
    pub closed: BTreeSet<u64>,
    pub open: BTreeSet<u64>,
    pub taken: Option<Position>,
    /// The ids of the ledgers that may have segments to publish here.
    pub ledgers: Vec<String>,
}

impl Folder {
    /// A channel's folder is a subfolder of its data folder. Flume reads no subfolders there, and channels that share
    /// Flume's default data folder are kept apart.
    pub fn of(data: &Path, agent: &str, channel: &str) -> Self {
        Self(Location::local(data).join(&format!("weir.{}.{}", escaped(agent), escaped(channel))))
    }

    /// The log of a listener or a command that feeds this channel.
    pub fn of_source(&self, source: &str) -> Self {
        Self(self.0.join("sources").join(&format!("log-{}", escaped(source))))
    }

    /// The home of the flow that fills this channel.
    pub fn entrance(&self) -> Location {
        self.0.join("entrance")
    }

    /// The home of the flow that empties this channel.
    pub fn exit(&self) -> Location {
        self.0.join("exit")
    }

    pub fn path(&self) -> &Path {
        Path::new(self.0.path())
    }

    /// False if the file system does not report its size.
    pub fn has_less_free_than(&self, bytes: u64) -> bool {
        fail::fail_point!("channel-disk-size", |size: Option<String>| {
            fn used(folder: &Path) -> u64 {
                let entries = fs::read_dir(folder).into_iter().flatten().flatten();
                let size = |entry: fs::DirEntry| {
                    entry.metadata().map(|it| if it.is_dir() { used(&entry.path()) } else { it.len() })
                };
                entries.flat_map(size).sum()
            }
            size.and_then(|size| size.parse::<u64>().ok())
                .is_some_and(|size| size.saturating_sub(used(self.path())) < bytes)
        });
        let disk = rustix::fs::statvfs(self.path());
        disk.is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes)
    }

    /// The folders of all the agent's channels in the same data folder, including this one.
    pub fn neighbours(&self) -> Vec<Self> {
        let (data, name) = (self.0.parent(), self.0.name());
        let agent = &name[..name.rfind('.').map_or(0, |dot| dot + 1)];
        let names = Local.list(&data).unwrap_or_default();
        names.iter().filter(|name| name.starts_with(agent)).map(|name| Self(data.join(name))).collect()
    }

    pub fn closed(&self, segment: u64) -> Location {
        self.0.join(&format!("{segment:020}{CLOSED}"))
    }

    /// Where an earlier release kept the segment that it was writing.
    pub fn open(&self, segment: u64) -> Location {
        self.0.join(&format!("{segment:020}{OPEN}"))
    }

    /// The empty file whose name records the delivered position. A name cannot be torn, and can be changed on a full
    /// disk.
    pub fn taken(&self, Position { segment, offset, event }: Position) -> Location {
        self.0.join(&format!("{TAKEN}{segment}-{offset}-{event}"))
    }

    pub fn damaged(&self, segment: u64, offset: u64) -> Location {
        self.0.join(&format!("damaged/{segment:020}-{offset}"))
    }

    pub fn lineage(&self, tag: &str) -> Location {
        self.0.join("lineages").join(tag)
    }

    /// A symbolic link to the ledger with this id.
    pub fn link(&self, ledger_id: &str) -> Location {
        self.0.join(&format!("{LINK}{ledger_id}"))
    }

    pub(crate) fn linked_ledger(&self, ledger_id: &str) -> Result<Location> {
        let link = self.link(ledger_id);
        Ok(Location::local(&fs::read_link(link.path()).with_context(|| format!("cannot read the link {link}"))?))
    }

    pub fn link_to(&self, ledger_id: &str, ledger: &Location) -> Result<()> {
        if self.linked_ledger(ledger_id).is_ok_and(|linked| linked == *ledger) {
            return Ok(());
        }
        let (draft, link) = (self.0.join("draft"), self.link(ledger_id));
        Local.remove(&draft)?;
        std::os::unix::fs::symlink(ledger.path(), draft.path()).with_context(|| format!("cannot make {link}"))?;
        Ok(Local.replace(&draft, &link)?)
    }

    pub fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        for name in Local.list(&self.0)? {
            listing.closed.extend(closed_segment(&name));
            listing.open.extend(number_before(&name, OPEN));
            listing.taken = listing.taken.max(name.strip_prefix(TAKEN).and_then(position));
            listing.ledgers.extend(name.strip_prefix(LINK).map(str::to_owned));
        }
        Ok(listing)
    }
}

/// A component's name, escaped for use in a file's name.
pub fn escaped(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

pub fn closed_segment(name: &str) -> Option<u64> {
    number_before(name, CLOSED)
}

fn number_before(name: &str, suffix: &str) -> Option<u64> {
    // The number is parsed as signed, so that adding to it cannot overflow.
    name.strip_suffix(suffix).filter(|digits| digits.len() == 20)?.parse::<i64>().ok()?.try_into().ok()
}

pub fn position(text: &str) -> Option<Position> {
    let numbers: Vec<u64> = text.split('-').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [segment, offset, event] = numbers[..] else { return None };
    Some(Position { segment, offset, event })
}
