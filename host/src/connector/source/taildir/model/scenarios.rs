//! Fixed schedules that depend on the source's timers. The simulated clock lets them outlast any timer, or stop time.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::agent::Agent;
use super::clock;

fn lines(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("event {number:04} {}", "x".repeat(40))).collect()
}

fn agent_tailing(folder: &Path) -> Agent {
    let root = folder.display();
    Agent::new(&format!("positionFile = {root}/state/positions\nfilegroups = f\nfilegroups.f = {root}/.*log"))
}

#[test]
fn an_old_log_that_is_unpacked_again_is_not_a_missed_generation() {
    for pause in [20, 3600, 86_400] {
        clock::SET.set(Some((Instant::now(), SystemTime::now())));
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let append = |name, numbers| {
            let mut file = File::options().create(true).append(true).open(path(name)).unwrap();
            writeln!(file, "{}", lines(numbers).join("\n")).unwrap();
            file.set_modified(clock::SET.get().unwrap().1).unwrap();
        };
        let mut agent = agent_tailing(folder.path());
        append("a.log", 0..50);
        agent.start();
        agent.run_for(1, true);
        fs::rename(path("a.log"), path("a.log.1")).unwrap();
        append("a.log", 50..60);
        agent.run_for(1, true);
        fs::remove_file(path("a.log.1")).unwrap();
        (0..4).for_each(|_| agent.run_for(pause / 4, true));

        append("a.log.1", 0..50);
        append("a.log", 60..70);
        agent.run_for(1, true);
        fs::rename(path("a.log.1"), path("a.log.2")).unwrap();
        fs::rename(path("a.log"), path("a.log.1")).unwrap();
        append("a.log", 70..80);
        agent.run_for(20, true);

        assert_eq!(agent.delivered, lines(0..80), "after a pause of {pause} s");
    }
}

#[test]
fn a_nul_byte_holds_up_a_log_only_while_it_could_still_be_filled_in() {
    let hour = Duration::from_secs(3600);
    for (age, mebibytes_after, lines_at_once) in [(hour, 17, 18), (hour, 1, 0), (Duration::ZERO, 17, 0)] {
        let (folder, now) = (tempfile::tempdir().unwrap(), SystemTime::now());
        clock::SET.set(Some((Instant::now(), now)));
        let mut file = File::create(folder.path().join("a.log")).unwrap();
        write!(file, "a\0b\n{}", format!("{}\n", "x".repeat(1 << 20)).repeat(mebibytes_after)).unwrap();
        file.set_modified(now - age).unwrap();
        let mut agent = agent_tailing(folder.path());
        agent.start();

        agent.read(1000);
        agent.checkpoint(u8::MAX);
        assert_eq!(agent.delivered.len(), lines_at_once, "{mebibytes_after} MiB, {age:?} old");
        agent.run_for(4, true);
        assert_eq!(agent.delivered.len(), 1 + mebibytes_after);
    }
}

#[test]
fn the_wait_for_a_nul_byte_counts_from_when_its_text_was_first_seen() {
    let folder = tempfile::tempdir().unwrap();
    clock::SET.set(Some((Instant::now(), SystemTime::now())));
    fs::write(folder.path().join("a.log"), "a\0b\nc\n").unwrap();
    let mut agent = agent_tailing(folder.path());
    agent.start();

    super::pass(Duration::from_secs(2));
    agent.read(1000);
    agent.checkpoint(u8::MAX);

    assert_eq!(agent.delivered, ["a\0b", "c"]);
}

#[test]
fn a_nul_byte_in_the_second_half_of_a_line_that_a_rotation_has_cut_does_not_stall_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    clock::SET.set(Some((Instant::now(), SystemTime::now())));
    fs::write(path("a.log"), "first\nsec").unwrap();
    let mut agent = agent_tailing(folder.path());
    agent.start();
    agent.run_for(2, true);

    fs::copy(path("a.log"), path("a.log.1")).unwrap();
    fs::write(path("a.log"), "o\0nd\nthird\n").unwrap();
    (0..3).for_each(|_| agent.run_for(4, true));

    assert_eq!(agent.delivered, ["first", "seco\0nd", "third"]);
}

#[test]
fn a_generation_that_passes_into_a_subfolder_between_two_scans_is_read() {
    for (deletes_first, pause) in [(true, 1), (true, 60), (false, 1)] {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let write = |name, numbers| {
            let mut file = File::create(path(name)).unwrap();
            writeln!(file, "{}", lines(numbers).join("\n")).unwrap();
            file.set_modified(clock::SET.get().unwrap().1).unwrap();
        };
        clock::SET.set(Some((Instant::now(), SystemTime::now())));
        fs::create_dir(path("old")).unwrap();
        write("a.log", 0..50);
        let mut agent = agent_tailing(folder.path());
        agent.start();
        agent.run_for(1, true);
        match deletes_first {
            true => fs::remove_file(path("a.log")).unwrap(),
            false => fs::rename(path("a.log"), path("old/a.log.2")).unwrap(),
        }
        agent.run_for(pause, true);

        write("old/a.log.1", 50..100);
        write("a.log", 100..150);
        (0..3).for_each(|_| agent.run_for(4, true));

        agent.delivered.sort();
        assert_eq!(agent.delivered, lines(0..150), "{deletes_first}, {pause} s");
    }
}
