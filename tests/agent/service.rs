//! The agent under systemd. The tests run the packaged unit's commands, and listen on their own `NOTIFY_SOCKET`.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use crate::support::assert_mentions;
use crate::support::job::Job;
use crate::support::lines::numbered;
use crate::support::process::{Exit, Process, Signal};
use crate::support::store::Store;

const UNIT: &str = include_str!("../../packaging/weir@.service");

struct Service {
    agent: Process,
    socket: UnixDatagram,
    /// The notifications, such as `READY=1`, that have arrived and that `hear` has not yet returned.
    said: Vec<String>,
}

/// Builds a command of the unit file, with its paths changed to the job's folder.
fn command_of(setting: &str, job: &Job) -> Command {
    let line = UNIT.lines().find_map(|line| line.strip_prefix(setting)?.strip_prefix("=/usr/bin/weir ")).unwrap();
    let moved = |word| match word {
        "/etc/weir/%i.conf" => job.save(),
        "/var/lib/weir/%i" => job.path("state"),
        word => word.into(),
    };
    let mut command = job.weir();
    command.args(line.split(' ').filter(|word| *word != "$WEIR_ARGS").map(moved));
    command
}

fn reload(job: &Job) -> Exit {
    job.save();
    Process::spawn(&mut command_of("ExecReload", job)).wait()
}

impl Service {
    fn start(job: &Job) -> Self {
        let socket = UnixDatagram::bind(job.path("notify")).unwrap();
        socket.set_nonblocking(true).unwrap();
        let agent = Process::spawn(command_of("ExecStart", job).env("NOTIFY_SOCKET", job.path("notify")));
        Self { agent, socket, said: Vec::new() }
    }

    /// Waits for a notification that begins with `start`, and returns all notifications up to and including that one.
    #[track_caller]
    fn hear(&mut self, start: &str) -> Vec<String> {
        let position = |said: &[String]| said.iter().position(|it| it.starts_with(start));
        self.agent.wait_until(start, || {
            let mut message = [0; 4096];
            while let Ok(length) = self.socket.recv(&mut message) {
                self.said.extend(str::from_utf8(&message[..length]).unwrap().lines().map(str::to_owned));
            }
            position(&self.said).is_some()
        });
        self.said.drain(..=position(&self.said).unwrap()).collect()
    }
}

#[test]
fn systemd_hears_of_the_start_of_each_reload_and_of_the_stop() {
    let mut job = Job::reference(Store::Local);
    job.log("a.log").append(numbered(0..100));
    let mut service = Service::start(&job);
    assert_eq!(service.hear("READY=1"), ["READY=1"]);
    // A unit that is ordered after this service may use the agent as soon as it is ready.
    job.run(&["status"]).expect_code(0);
    service.hear("STATUS=running");

    job.config.sink("filePrefix", "later");
    assert_mentions(&reload(&job).expect_code(0).stdout, &["restarted"]);
    service.hear("RELOADING=1");
    assert_mentions(&service.hear("READY=1").concat(), &["MONOTONIC_USEC="]);

    service.agent.signal(Signal::HUP);
    service.hear("RELOADING=1");
    service.hear("READY=1");

    job.wait_for_events(&mut service.agent, 100);
    service.agent.signal(Signal::TERM);
    service.hear("STOPPING=1");
    service.agent.wait().expect_code(0);
    job.table.assert_exactly_once(0..100);
}

#[test]
fn a_refused_reload_fails_and_leaves_the_service_ready_and_saying_why() {
    let mut job = Job::plain(Store::Local);
    let mut service = Service::start(&job);
    service.hear("STATUS=running");

    job.config.sink("rollSize", "plenty");
    assert_mentions(&reload(&job).expect_code(1).log, &["rollSize", "plenty"]);
    service.hear("RELOADING=1");
    // The status and `READY=1` may arrive in either order.
    let mut said = service.hear("STATUS=running, but the last reload was refused");
    assert_mentions(said.last().unwrap(), &["rollSize"]);
    if !said.contains(&"READY=1".to_owned()) {
        said.extend(service.hear("READY=1"));
    }
    // The refusal has several lines, and systemd must not take any of them for a notification.
    said.append(&mut service.said);
    let is_known = |it: &String| ["MONOTONIC_USEC=", "READY=1", "STATUS="].iter().any(|start| it.starts_with(start));
    assert!(said.iter().all(is_known), "{said:?}");

    job.config.sink("rollSize", 1000);
    reload(&job).expect_code(0);
    assert_eq!(service.hear("STATUS=").last().unwrap(), "STATUS=running");
    service.agent.stop();
}

#[test]
fn a_failing_sink_shows_in_the_status_line_until_it_works() {
    let job = Job::plain(Store::Local);
    fs::write(&job.table.root, "a file where the folder should be").unwrap();
    job.log("a.log").append(numbered(0..100));
    let mut service = Service::start(&job);
    service.hear("READY=1");
    assert_mentions(service.hear("STATUS=failing: ").last().unwrap(), &[&job.table.root]);
    fs::remove_file(&job.table.root).unwrap();
    service.hear("STATUS=running");
    service.agent.stop();
}

#[test]
fn an_agent_that_cannot_start_is_never_ready() {
    let mut job = Job::plain(Store::Local);
    job.config.sink("rollSize", "plenty");
    let Service { agent, socket, .. } = Service::start(&job);
    agent.wait().expect_code(1);
    assert!(socket.recv(&mut [0; 4096]).is_err());
}
