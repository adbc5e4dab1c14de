//! Fixed schedules in which much time must pass. The simulated clock lets them outlast any of the source's timers.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::time::{Instant, SystemTime};

use super::agent::Agent;
use super::clock;

fn lines(numbers: Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("event {number:04} {}", "x".repeat(40))).collect()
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
        let root = folder.path().display();
        let mut agent =
            Agent::new(&format!("positionFile = {root}/state/positions\nfilegroups = f\nfilegroups.f = {root}/.*log"));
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
