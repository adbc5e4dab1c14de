//! The soak test's job, which is the reference job with a file channel and a second guest, and the changes of one
//! round.

use std::fs;
use std::path::PathBuf;

use crate::support::clients::{connect, request, status_of};
use crate::support::job::Job;
use crate::support::network::free_port;
use crate::support::process::{Exit, Process, Signal};
use crate::support::store::Store;
use crate::support::{assert_mentions, checkout};
use crate::swaps::guests::{digest, version};

/// Compiling the real guest takes far more CPU than everything else, so only one round in this many compiles it.
const ROUNDS_PER_COMPILATION: usize = 4;

pub struct Churn {
    pub job: Job,
    port: u16,
}

impl Churn {
    pub fn new(binary: Option<PathBuf>) -> Self {
        let mut job = Job::unchanged(Store::Local);
        job.binary = binary.unwrap_or(job.binary.clone());
        // Give the agent its own module cache, which must stay bounded too.
        fs::remove_file(job.path("state/compiled")).unwrap();
        let data = job.path("data");
        job.config.set("channels.c1.type", "file").set("channels.c1.dataDirs", data.display());
        job.config.source("interceptors", "i1 i2").source("interceptors.i2.type", "guest.wasm");
        job.config.source("checkpoint.interval", "500ms").sink("rollInterval", 1);
        let churn = Self { job, port: free_port() };
        churn.put("guest.wasm", version("first").component());
        churn
    }

    pub fn start(&self) -> Process {
        let address = format!("127.0.0.1:{}", self.port);
        let mut agent =
            Process::spawn(&mut self.job.command(&["run", "--no-reload-conf", "--http", &address])).quietly();
        agent.wait_for_log(": running");
        agent
    }

    pub fn round(&mut self, round: usize, agent: &mut Process) {
        // The tap stays attached through the swaps and the reload, and is then killed.
        let mut tap = Process::spawn(self.job.weir().args(["tap", "i1", "--rate", "100"])).quietly();
        tap.wait_for_log("tapping");
        self.swap(round, agent);
        self.reload(round);
        tap.end_with(Signal::KILL);

        self.ask(&["tap", "--before", "i2", "--events", "5"]);
        for path in ["/metrics", "/healthz", "/vitals", "/"] {
            assert_eq!(
                status_of(connect(self.port), &request(&format!("GET {path}"), "text/plain", "")),
                200,
                "{path}"
            );
        }
    }

    /// Shadows, swaps and rolls back modules. Each module has a digest that the agent has never seen.
    fn swap(&self, round: usize, agent: &mut Process) {
        self.put("candidate.wasm", version(&format!("by-command-{round}")).component());
        self.ask(&["shadow", "i2", "candidate.wasm", "--events", "1"]);
        self.ask(&["swap", "i2", "candidate.wasm"]);
        self.ask(&["rollback", "i2"]);

        let by_file = version(&format!("by-file-{round}"));
        self.put("guest.wasm", by_file.component());
        let digest = digest(&by_file);
        agent.wait_until("the changed file to go live", || self.ask(&["status", "--json"]).stdout.contains(&digest));

        if round.is_multiple_of(ROUNDS_PER_COMPILATION) {
            let module = fs::read(checkout("host/guests/event-time.wasm")).unwrap();
            self.put("event-time.wasm", [module, custom_section(&format!("round-{round}"))].concat());
            self.ask(&["swap", "i1", "event-time.wasm"]);
        }
    }

    /// Reloads with a change that restarts a flow: in turn, the flow after the channel and the flow before it.
    fn reload(&mut self, round: usize) {
        match round % 2 {
            0 => self.job.config.sink("filePrefix", format!("round{round}")),
            _ => self.job.config.source("checkpoint.interval", format!("{}ms", 501 + round % 4)),
        };
        self.job.save();
        assert_mentions(&self.ask(&["reload"]).stdout, &["restarted"]);
    }

    #[track_caller]
    fn ask(&self, args: &[&str]) -> Exit {
        Process::spawn(self.job.weir().args(args)).quietly().wait().expect_code(0)
    }

    fn put(&self, name: &str, module: Vec<u8>) {
        fs::write(self.job.path("draft"), module).unwrap();
        fs::rename(self.job.path("draft"), self.job.path(name)).unwrap();
    }
}

/// An empty custom section, which changes a module's digest but not its behaviour.
fn custom_section(name: &str) -> Vec<u8> {
    [&[0, name.len() as u8 + 1, name.len() as u8], name.as_bytes()].concat()
}
