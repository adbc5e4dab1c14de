//! `weir demo --redo`, which ships bad settings to a running agent, rolls them back, and mends the table. It runs each
//! command as a user would.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::devices;

const CHANGES: &str = "changes.conf";
const BAD_SETTINGS: &str =
    "a1.sources.r1.interceptors.i1.timeZone = Etc/GMT-14\na1.sources.r1.interceptors.i1.onError = drop\n";
const FLAGS: [&str; 6] = ["-f", "agent.conf", "-f", CHANGES, "--state-dir", "state"];
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// Stops the agent, however the demo ends.
struct Agent(Child);

impl Drop for Agent {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).ok();
        self.0.wait().ok();
    }
}

pub fn run(folder: &Path, events: u64) -> Result<()> {
    ensure!(
        !folder.join("table").exists(),
        "{} has a table already\n  help: name a new or empty folder",
        folder.display()
    );
    let weir = |words: &[&str]| -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.args(words).args(FLAGS).current_dir(folder).env("TZ", "UTC").stdin(Stdio::null());
        Ok(command)
    };
    let show = |words: &[&str]| {
        writeln!(io::stdout(), "\n$ weir {} {}", words.join(" "), FLAGS.join(" "))?;
        ensure!(weir(words)?.status()?.success(), "`weir {}` has failed", words[0]);
        Ok(())
    };
    let say = |text: &str| writeln!(io::stdout(), "\n# {text}");
    fs::write(folder.join(CHANGES), "")?;
    let mut agent = Agent(weir(&["run", "--no-reload-conf"])?.stderr(File::create(folder.join("agent.out"))?).spawn()?);
    let (events, mut uploaded) = (events.max(1), 0);
    let mut upload = || {
        let mut log = BufWriter::new(File::options().append(true).open(folder.join("logs/startup.log"))?);
        devices::write_log(events, &mut log).and_then(|()| log.flush())?;
        uploaded += events;
        let started = Instant::now();
        while read_so_far(&weir(&["status", "--json"])?.output()?.stdout) < Some(uploaded) {
            let is_running = agent.0.try_wait()?.is_none() && started.elapsed() < LONGEST_WAIT;
            is_running.then_some(()).with_context(|| {
                format!("the agent has not read the log (help: see {})", folder.join("agent.out").display())
            })?;
            thread::sleep(Duration::from_millis(200));
        }
        anyhow::Ok(())
    };

    say(&format!("An agent runs in {}, and files each line under the day on which it happened.", folder.display()))?;
    upload()?;
    say("Someone forces in the wrong time zone, and has lines with bad times dropped. More lines come.")?;
    fs::write(folder.join(CHANGES), BAD_SETTINGS)?;
    show(&["reload", "--force"])?;
    upload()?;
    say("A rollback stops the harm, and leaves the table as it is.")?;
    show(&["rollback", "i1"])?;
    show(&["versions"])?;
    say("A redo reads that part of the log again, and shows what it would mend.")?;
    show(&["redo", "2"])?;
    show(&["redo", "2", "--apply"])?;
    drop(agent);
    show(&["verify"])?;
    let rows: u64 = super::count_partitions(&folder.join("table"))?.values().sum();
    Ok(say(&format!("The log has {} lines, and the table has {rows}.", 2 * events))?)
}

fn read_so_far(status: &[u8]) -> Option<u64> {
    let flow = serde_json::from_slice::<crate::agent::control::Status>(status).ok()?.flows.pop()?;
    Some(flow.tally.read)
}
