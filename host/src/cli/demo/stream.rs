//! Keeps appending to the demo's log, and deletes old data so that the demo's folder stays small.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::{devices, visible};

const STEP: Duration = Duration::from_millis(100);
const LINES_A_STEP: f64 = 200.0;
const LONGEST_LOG: u64 = 8 << 20;
/// The most bytes of published files to keep. Open files are bounded by the sink's `rollSize`.
const LARGEST_TABLE: u64 = 64 << 20;

pub fn run(folder: &Path, has_ended: &AtomicBool) {
    if let Err(error) = feed(folder, has_ended) {
        tracing::error!("the demo's devices have stopped, since they cannot work in {folder:?}: {error}");
    }
}

fn feed(folder: &Path, has_ended: &AtomicBool) -> io::Result<()> {
    let (log, started, mut lines) = (folder.join("logs/startup.log"), Instant::now(), Vec::new());
    while !has_ended.load(Ordering::Relaxed) {
        let seconds = started.elapsed().as_secs_f64();
        let tide = 1.0 + 0.3 * (seconds / 6.0).sin() + 0.15 * (seconds / 1.7).sin();
        lines.clear();
        devices::write_log((LINES_A_STEP * tide) as u64, &mut lines)?;
        if append(&log, &lines, LONGEST_LOG)? {
            prune(&folder.join("table"), LARGEST_TABLE)?;
        }
        thread::sleep(STEP);
    }
    Ok(())
}

/// Appends the lines, after rotating the log if it has reached `longest`. Returns whether the log was rotated.
fn append(log: &Path, lines: &[u8], longest: u64) -> io::Result<bool> {
    let is_long = fs::metadata(log).is_ok_and(|metadata| metadata.len() >= longest);
    if is_long {
        fs::rename(log, log.with_added_extension("1"))?;
    }
    File::options().append(true).create(true).open(log)?.write_all(lines)?;
    Ok(is_long)
}

/// Deletes the oldest published files, until the rest total at most `largest` bytes.
fn prune(table: &Path, largest: u64) -> io::Result<()> {
    let mut files = Vec::new();
    // Errors are ignored, since a user who plays with the demo may have moved or blocked the table.
    for file in visible(table).into_iter().flatten().flat_map(|partition| visible(&partition.path())).flatten() {
        let metadata = file.metadata()?;
        files.push((metadata.modified()?, metadata.len(), file.path()));
    }
    files.sort();
    let mut kept = 0;
    for (_, length, path) in files.iter().rev() {
        kept += length;
        if kept > largest {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[test]
    fn the_log_keeps_two_generations() {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("a.log");
        for line in ["1\n", "2\n", "3\n", "4\n", "5\n"] {
            append(&log, line.as_bytes(), 4).unwrap();
        }
        assert_eq!(names(folder.path()), ["a.log", "a.log.1"]);
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!([read("a.log.1"), read("a.log")], ["3\n4\n", "5\n"]);
    }

    #[test]
    fn the_oldest_published_files_go_and_those_in_use_stay() {
        let table = tempfile::tempdir().unwrap();
        let partition = table.path().join("dt=1");
        fs::create_dir(&partition).unwrap();
        for (second, name) in (0..).zip(["_open.tmp", "c", "b", "a"]) {
            let file = File::create(partition.join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        prune(table.path(), 25).unwrap();
        assert_eq!(names(&partition), ["_open.tmp", "a", "b"]);
    }
}
