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
