//! A simulated host: an application that writes a real log file, and the tools and people that move the file about.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use tempfile::TempDir;

use crate::connector::source::taildir::clock::{self, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    /// `app.log.1`. The number of each older file goes up by one.
    Numbered,
    Dated,
    /// `app.20240101.log`
    DatedInside,
    CopyTruncate,
}

pub struct Line {
    pub text: String,
    /// The indexes of the generations that the line was written to.
    generations: Range<usize>,
    disk: usize,
    /// The agent may have seen the line's start without its end.
    had_pause: bool,
    pub was_destroyed: bool,
    /// The line may be delivered in two parts. A rotation cut it, and then its folder or its file went away, as when a
    /// pod ends.
    pub may_be_split: bool,
    /// The time from when the line was whole until it was destroyed.
    pub in_sight: Range<Time>,
}

pub struct Host {
    root: TempDir,
    style: Style,
    pattern: &'static str,
    is_linked: bool,
    is_container: bool,
    /// The folder may be copied to another disk. Such a log is never truncated inside a line, because nothing on the
    /// other disk would show the truncation.
    may_move: bool,
    /// How many times the folder has been copied to another disk.
    disk: usize,
    pub is_away: bool,
    writer: File,
    /// The writer still has the last rotated file open.
    is_behind: bool,
    /// The pieces of the last line that are still to be written, in reverse order.
    unwritten: Vec<Vec<u8>>,
    /// The file name of each rotated generation, oldest first. `None` for a file that has been deleted.
    rotated: Vec<Option<String>>,
    /// A compressor has written the start of this generation's archive.
    compressing: Option<usize>,
    pub lines: Vec<Line>,
}

fn now() -> std::time::SystemTime {
    clock::SET.get().unwrap().1
}

fn stamp(path: &Path) {
    File::open(path).unwrap().set_modified(now()).unwrap();
}

fn open(path: &Path) -> File {
    File::options().create(true).append(true).open(path).unwrap()
}

impl Host {
    pub fn new(random: &mut Rng) -> Self {
        // The folder is in memory, because each checkpoint syncs a position file.
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        ["disk0", "links"].iter().for_each(|folder| fs::create_dir(root.path().join(folder)).unwrap());
        symlink("disk0", root.path().join("logs")).unwrap();
        symlink("../logs/app.log", root.path().join("links/app.log")).unwrap();
        let style = random.choice([Style::Numbered, Style::Dated, Style::DatedInside, Style::CopyTruncate]).unwrap();
        let host = Self {
            writer: open(&root.path().join("logs/app.log")),
            root,
            style,
            pattern: random.choice(["app[.]log", "app.*log", "app.*"]).unwrap(),
            is_linked: random.u8(..3) == 0,
            is_container: random.u8(..3) == 0 && style != Style::DatedInside,
            may_move: style != Style::CopyTruncate || random.bool(),
            disk: 0,
            is_away: false,
            is_behind: false,
            unwritten: Vec::new(),
            rotated: Vec::new(),
            compressing: None,
            lines: Vec::new(),
        };
        [host.path("app.log"), host.path(""), host.root.path().join("links")].iter().for_each(|path| stamp(path));
        host
    }

    pub fn keys(&self) -> String {
        let (root, folder) = (self.root.path().display(), if self.is_linked { "links" } else { "logs" });
        let format = if self.is_container { "container" } else { "lines" };
        format!(
            "positionFile = {root}/positions\nformat = {format}\nfilegroups = f\nfilegroups.f = {root}/{folder}/{}",
            self.pattern
        )
    }

    pub fn describe(&self) -> String {
        let Self { style, pattern, is_linked, is_container, .. } = self;
        format!("{style:?}, following {pattern}, linked: {is_linked}, container: {is_container}")
    }

    pub fn has_deleted_any(&self) -> bool {
        self.rotated.contains(&None)
    }

    /// Whether a long pause is safe. An unfinished line waits only a limited time for a writer whose log has been
    /// moved.
    pub fn may_pause(&self) -> bool {
        let is_in_current = |line: &Line| line.generations.start == self.rotated.len() && !self.is_away;
        self.unwritten.is_empty() || self.lines.last().is_some_and(is_in_current)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(format!("disk{}", self.disk)).join(name)
    }

    pub fn act(&mut self, random: &mut Rng) -> String {
        let (kind, entries) = (random.u8(..20), |host: &Self| fs::read_dir(host.path("")).unwrap().count());
        let before = entries(self);
        let step = match kind {
            ..7 => self.write(random),
            _ if self.is_away => self.come_back(),
            _ if self.compressing.is_some() => self.compress(random),
            _ if self.is_behind => self.reopen(),
            7..12 => self.rotate(random),
            12..15 => self.compress(random),
            15 => self.delete(),
            16 => self.back_up(),
            17 if self.may_move => self.change_disks(random),
            // Otherwise the generation with this line's start might be found only after the generation with its rest.
            _ if !self.unwritten.is_empty() && self.writer.metadata().unwrap().len() == 0 => self.write(random),
            _ => {
                fs::remove_file(self.root.path().join("logs")).unwrap();
                self.is_away = true;
                let newest = self.rotated.len();
                for line in self.lines.iter_mut().filter(|line| line.had_pause) {
                    let is_renamed = self.style != Style::CopyTruncate && !self.is_container;
                    let file = self.rotated.get(line.generations.start).cloned().flatten();
                    let is_compressed = file.is_some_and(|name| name.ends_with(".gz"));
                    let is_cut = line.generations.start < newest && !is_renamed;
                    line.may_be_split |= line.disk < self.disk || is_compressed || is_cut;
                }
                "the folder goes away".to_owned()
            }
        };
        if kind >= 7 || entries(self) != before {
            stamp(&self.path(""));
        }
        step
    }

    pub fn finish(&mut self, random: &mut Rng) {
        _ = self.is_away.then(|| self.come_back());
        _ = self.compressing.map(|_| self.compress(random));
        self.flush();
        stamp(&self.path(""));
    }

    fn write(&mut self, random: &mut Rng) -> String {
        self.flush();
        let first = self.lines.len();
        for _ in 0..random.usize(1..8) {
            self.flush();
            let length = random.choice([0, 20, 300]).unwrap();
            let text =
                format!("<{}>{}.", self.lines.len(), String::from_iter((0..length).map(|_| random.alphanumeric())));
            let (start, rest) = text.split_at(random.usize(1..text.len()));
            let wrap = |tag, text| format!("2024-01-01T00:00:00Z stdout {tag} {text}\n");
            let pieces = if self.is_container {
                [wrap('F', rest), wrap('P', start)]
            } else {
                [format!("{rest}\n"), start.to_owned()]
            };
            self.unwritten = pieces.map(String::into_bytes).into();
            let generations = self.generation()..self.generation() + 1;
            self.lines.push(Line {
                text,
                generations,
                disk: self.disk,
                had_pause: false,
                was_destroyed: false,
                may_be_split: false,
                in_sight: 0..0,
            });
            self.write_piece();
        }
        match random.u8(..3) {
            0 => self.lines.last_mut().unwrap().had_pause = true,
            _ => self.flush(),
        }
        format!(
            "lines {first} to {} are written{}",
            self.lines.len() - 1,
            if self.unwritten.is_empty() { "" } else { ", but for the end" }
        )
    }

    fn generation(&self) -> usize {
        self.rotated.len() - usize::from(self.is_behind)
    }

    fn write_piece(&mut self) {
        let Some(piece) = self.unwritten.pop() else { return };
        self.writer.write_all(&piece).and_then(|()| self.writer.set_modified(now())).unwrap();
        let (generation, line) = (self.generation(), self.lines.last_mut().unwrap());
        line.generations.end = generation + 1;
        line.in_sight = if self.unwritten.is_empty() && !self.is_away && !line.was_destroyed {
            clock::wall()..Time::MAX
        } else {
            0..0
        };
    }

    fn flush(&mut self) {
        (0..2).for_each(|_| self.write_piece());
    }

    fn reopen(&mut self) -> String {
        // A container's runtime opens the new file between any two pieces.
        _ = (!self.is_container).then(|| self.flush());
        let is_new = !self.path("app.log").exists();
        (self.writer, self.is_behind) = (open(&self.path("app.log")), false);
        _ = is_new.then(|| stamp(&self.path("app.log")));
        "the writer opens its log again".to_owned()
    }

    fn rotate(&mut self, random: &mut Rng) -> String {
        let date = 20_240_101 + self.rotated.len();
        let name = match self.style {
            Style::Dated => format!("app.log-{date}"),
            Style::DatedInside => format!("app.{date}.log"),
            Style::Numbered | Style::CopyTruncate => "app.log.1".to_owned(),
        };
        for generation in (0..self.rotated.len()).filter(|_| name == "app.log.1") {
            let Some(old) = self.rotated[generation].clone() else { continue };
            let extension = if old.ends_with(".gz") { ".gz" } else { "" };
            let new = format!("app.log.{}{extension}", self.rotated.len() - generation + 1);
            fs::rename(self.path(&old), self.path(&new)).unwrap();
            self.rotated[generation] = Some(new);
        }
        if self.style == Style::CopyTruncate {
            _ = self.may_move.then(|| self.flush());
            fs::copy(self.path("app.log"), self.path(&name)).unwrap();
            self.writer.set_len(0).unwrap();
            ["app.log", &name].iter().for_each(|name| stamp(&self.path(name)));
        } else {
            fs::rename(self.path("app.log"), self.path(&name)).unwrap();
            _ = random.bool().then(|| open(&self.path("app.log")).set_modified(now()));
            self.is_behind = true;
        }
        self.rotated.push(Some(name.clone()));
        // If the line's file is compressed and no new log exists, the source cannot tell this from the end of a pod.
        if self.is_container && !self.unwritten.is_empty() && !self.path("app.log").exists() {
            let line = self.lines.last_mut().unwrap();
            line.may_be_split |= line.generations.start + 1 < self.rotated.len();
        }
        let is_quick = self.is_behind && random.bool();
        format!("the log is rotated to {name}. {}", if is_quick { self.reopen() } else { String::new() })
    }

    /// Compresses the oldest plain generation, sometimes in two steps, so that the agent can meet half of an archive.
    fn compress(&mut self, random: &mut Rng) -> String {
        let is_plain = |name: &Option<String>| name.as_ref().is_some_and(|name| !name.ends_with(".gz"));
        let Some(generation) = self.rotated.iter().position(is_plain) else { return String::new() };
        let name = self.rotated[generation].clone().unwrap();
        let (plain, archive) = (self.path(&name), self.path(&format!("{name}.gz")));
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let bytes = encoder.write_all(&fs::read(&plain).unwrap()).and_then(|()| encoder.finish()).unwrap();
        let mut file = open(&archive);
        let written = file.metadata().unwrap().len() as usize;
        if self.compressing.take().is_none() && random.bool() {
            file.write_all(&bytes[..random.choice([0, 10, bytes.len() / 2]).unwrap()]).unwrap();
            (self.compressing, _) = (Some(generation), stamp(&archive));
            return format!("{name} is being compressed");
        }
        let is_stamped = random.bool() && self.style != Style::CopyTruncate && !self.is_container;
        let time = if is_stamped { now() } else { plain.metadata().unwrap().modified().unwrap() };
        file.write_all(&bytes[written..]).and_then(|()| file.set_modified(time)).unwrap();
        fs::remove_file(plain).unwrap();
        self.rotated[generation] = Some(format!("{name}.gz"));
        format!("{name} is compressed, with a new time: {is_stamped}")
    }

    fn delete(&mut self) -> String {
        let Some(generation) = self.rotated.iter().position(Option::is_some) else { return String::new() };
        let name = self.rotated[generation].take().unwrap();
        fs::remove_file(self.path(&name)).unwrap();
        for line in self.lines.iter_mut().filter(|line| line.generations.contains(&generation)) {
            (line.was_destroyed, line.in_sight.end) = (true, line.in_sight.end.min(clock::wall()));
        }
        format!("{name} is deleted")
    }

    fn back_up(&mut self) -> String {
        // A backup with half of a line could be mistaken for copytruncate's copy, and the half be joined to another
        // line.
        _ = (self.style == Style::CopyTruncate).then(|| self.flush());
        // A short backup that is found together with its log cannot be told from an earlier generation.
        if (1..1024).contains(&self.writer.metadata().unwrap().len()) {
            return String::new();
        }
        let name = format!("app.log.{}", 19_990_101 + self.lines.len());
        _ = (!self.path(&name).exists())
            .then(|| fs::copy(self.path("app.log"), self.path(&name)).map(|_| stamp(&self.path(&name))));
        format!("the log is copied to {name}")
    }

    fn change_disks(&mut self, random: &mut Rng) -> String {
        let (old, keeps_old) = (self.path(""), random.bool());
        // The copy of a blank log is recognised by its folder's creation time, which comes from the kernel's coarse
        // clock.
        _ = (self.path("app.log").metadata().unwrap().len() == 0).then(|| thread::sleep(Duration::from_millis(10)));
        self.disk += 1;
        fs::create_dir(self.path("")).unwrap();
        for entry in fs::read_dir(&old).unwrap().map(Result::unwrap) {
            let copy = self.path(entry.file_name().to_str().unwrap());
            fs::copy(entry.path(), &copy).unwrap();
            open(&copy).set_modified(entry.metadata().unwrap().modified().unwrap()).unwrap();
        }
        fs::remove_file(self.root.path().join("logs")).unwrap();
        self.come_back();
        self.writer = open(&self.path("app.log"));
        _ = (!keeps_old).then(|| fs::remove_dir_all(old));
        format!("the folder is copied to another disk. The old one stays: {keeps_old}")
    }

    fn come_back(&mut self) -> String {
        symlink(format!("disk{}", self.disk), self.root.path().join("logs")).unwrap();
        self.is_away = false;
        "the folder comes back".to_owned()
    }
}
