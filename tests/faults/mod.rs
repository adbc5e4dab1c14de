//! A seeded random mix of every fault, in many jobs at once, on default settings. `scripts/test-faults` runs a long
//! mix.
//!
//! The jobs share a broker and an HDFS cluster, which also fail. At the end, each table is compared with what the test
//! itself read from the job's source.

mod agents;
mod inputs;
mod servers;
mod state;
mod topics;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use self::inputs::Input;
use self::servers::Servers;
use crate::support::job::Job;
use crate::support::lines::{line, number_of};
use crate::support::process::Process;
use crate::support::store::Store;
use crate::support::{binary, seeded};

/// A fault's name, and a function that injects the fault and returns whether it took effect.
type Fault = (&'static str, fn(&mut Subject) -> bool);

/// How many times each fault has taken effect.
#[derive(Default)]
struct FaultCounts(Mutex<BTreeMap<&'static str, usize>>);

impl FaultCounts {
    fn count(&self, fault: &'static str) {
        *self.0.lock().unwrap().entry(fault).or_default() += 1;
    }

    fn total(&self) -> usize {
        self.0.lock().unwrap().values().sum()
    }
}

/// One job, with its agents and its input. `agents` is the first field, so that the agents are killed before the job's
/// folder is deleted.
struct Subject<'a> {
    agents: Vec<Process>,
    /// The number of agents that the job has while none is down.
    hosts: usize,
    job: Job,
    input: Input,
    servers: &'a Servers,
    random: fastrand::Rng,
    /// The faults still to be injected before any fault is repeated.
    coming: Vec<Fault>,
    faults: usize,
    has_failed: bool,
}

/// The average number of faults for each job between two truncations of the broker's logs.
const ROUND: RangeInclusive<usize> = 16..=50;

#[test]
#[ignore = "needs Java"]
fn a_random_mix_of_every_fault_loses_and_repeats_nothing() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (wanted, topics) = (number("WEIR_TEST_FAULTS", 1), number("WEIR_TEST_TOPICS", 2));
    let (servers, fault_counts, mut random) = (Servers::start(), FaultCounts::default(), seeded());
    let mut kinds = vec![Input::topic as fn(&_, _) -> _; topics];
    kinds.extend([Input::log, Input::listener].iter().cycle().take(number("WEIR_TEST_OTHERS", 2 + topics / 4)));
    let mut subjects = Vec::from_iter(kinds.into_iter().enumerate().map(|(index, kind)| {
        let store = if index >= topics && random.bool() { Store::Local } else { servers.hdfs.store() };
        Subject::new(kind(&servers, store), &servers, random.fork())
    }));
    in_parallel(&mut subjects, Subject::begin, |_| ());
    while fault_counts.total() < wanted && !subjects.iter().any(|subject| subject.has_failed) {
        let enough =
            fault_counts.total() + wanted.div_ceil(subjects.len()).clamp(*ROUND.start(), *ROUND.end()) * subjects.len();
        let meet_faults = |subject: &mut Subject| {
            while fault_counts.total() < enough {
                subject.meet_fault(&fault_counts);
            }
        };
        in_parallel(&mut subjects, meet_faults, |is_over| servers.fail_until(is_over, &mut random, &fault_counts));
        topics::cut_logs(&mut subjects, &servers, &fault_counts);
        println!("{} {} faults so far", chrono::Utc::now().format("%T"), fault_counts.total());
    }
    in_parallel(&mut subjects, Subject::finish, |_| ());
    fault_counts.0.lock().unwrap().iter().for_each(|(fault, count)| println!("{count:6} {fault}"));
    let events: usize = subjects.iter().map(|subject| subject.input.seen.len()).sum();
    let of_others: usize = subjects.iter().filter(|it| it.input.as_topic().is_none()).map(|it| it.faults).sum();
    println!("{:6} faults in {} jobs with {events} events", fault_counts.total(), subjects.len());
    println!("{of_others:6} of them in the jobs of logs and listeners");
    let failed = Vec::from_iter(subjects.iter().filter(|subject| subject.has_failed).map(|it| it.job.path("")));
    assert!(failed.is_empty(), "these jobs failed: {failed:?}");
}

/// Runs `work` on all jobs at once. A job that fails is left out from then on, and the other jobs are still checked.
/// `meanwhile` receives a function that tells whether all the work has ended.
fn in_parallel<'a>(
    subjects: &mut [Subject<'a>],
    work: impl Fn(&mut Subject<'a>) + Sync,
    meanwhile: impl FnOnce(&dyn Fn() -> bool),
) {
    let attempt = |subject: &mut Subject<'a>| {
        subject.has_failed = subject.has_failed || catch_unwind(AssertUnwindSafe(|| work(subject))).is_err();
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter(subjects.iter_mut().map(|subject| scope.spawn(|| attempt(subject))));
        meanwhile(&|| threads.iter().all(|thread| thread.is_finished()));
    });
}

impl<'a> Subject<'a> {
    fn new((mut job, input): (Job, Input), servers: &'a Servers, mut random: fastrand::Rng) -> Self {
        job.binary = std::env::var_os("WEIR_BINARY").map_or_else(binary, Into::into);
        if random.bool() {
            job.write_parquet();
        }
        let hosts = if input.as_topic().is_some() { random.usize(1..=2) } else { 1 };
        Self {
            agents: Vec::new(),
            hosts,
            job,
            input,
            servers,
            random,
            coming: Vec::new(),
            faults: 0,
            has_failed: false,
        }
    }

    fn begin(&mut self) {
        // A new group starts at the end of its topic, so the group must exist before any event is added.
        self.job.run(&["run", "--drain", "--give-up-after", "3m"]).expect_code(0);
        self.start_agents();
    }

    fn meet_fault(&mut self, fault_counts: &FaultCounts) {
        if self.coming.is_empty() {
            let of_input = if self.input.as_topic().is_some() { topics::FAULTS } else { state::LOCAL_FAULTS };
            self.coming = [agents::FAULTS, state::FAULTS, of_input].concat();
            self.random.shuffle(&mut self.coming);
        }
        let (name, inflict) = self.coming.pop().unwrap();
        // Slow down the jobs that read no topic. They recover much sooner than a Kafka group, and would get nearly all
        // the faults.
        for _ in 0..if self.input.as_topic().is_some() { 1 } else { 2 } {
            self.feed();
            self.pause();
        }
        println!("{} {}: {name}", chrono::Utc::now().format("%T"), self.job.path("").display());
        if inflict(self) {
            fault_counts.count(name);
            self.faults += 1;
        }
        // Two times in three, the next fault comes during the recovery from this fault.
        if self.random.u8(..3) == 0 {
            self.catch_up();
        }
    }

    fn feed(&mut self) {
        self.input.feed(&self.job, self.random.u64(1..200));
    }

    fn pause(&mut self) {
        thread::sleep(Duration::from_millis(self.random.u64(..3000)));
    }

    /// Adds events, and waits until the agents have read them all. No fault may make an agent exit.
    #[track_caller]
    fn catch_up(&mut self) {
        self.feed();
        let mut is_taken = self.input.watch(&self.job);
        self.agents[0].wait_until(&format!("{} to catch up", self.job.path("").display()), &mut is_taken);
        assert!(!self.agents.iter_mut().any(Process::has_exited));
    }

    fn finish(&mut self) {
        self.catch_up();
        self.wait_until_running();
        self.agents.drain(..).for_each(|agent| drop(agent.stop()));
        self.job.run(&["run", "--drain", "--give-up-after", "3m"]).expect_code(0);

        self.input.read_source(&self.job);
        let (table, place) = (&self.job.table, self.job.path(""));
        let mut missing = self.input.seen.clone();
        let mut unanswered = self.input.unanswered.clone();
        for file in table.published() {
            for body in table.bodies(&file) {
                let is_due = missing.remove(&body) || unanswered.remove(&body);
                assert!(is_due, "{place:?}: {file} has a repeat or a stray: {}", String::from_utf8_lossy(&body));
                assert!(file.starts_with(line(number_of(&body).unwrap()).partition), "{place:?}: {file}");
            }
        }
        let missing = Vec::from_iter(missing.iter().map(|body| number_of(body).unwrap()));
        assert!(missing.is_empty(), "{place:?} has lost {missing:?}");
        table.assert_nothing_is_left_over();

        // When a log is truncated or deleted, Weir cannot know that it had read everything, so it records an open-ended
        // gap.
        let report = self.job.run(&["verify", "--json", "--state-dir", "state"]).json();
        let gaps = report["gaps"].as_array().unwrap();
        assert!(gaps.iter().all(|gap| gap["kind"] == "gap" && gap["end"].is_null()), "{place:?}: {report}");
        assert_eq!(gaps.is_empty(), !self.input.was_replaced, "{place:?}: {report}");
        self.job.run(&["verify", "--acknowledge", "--state-dir", "state"]).expect_code(0);
        self.job.verify();
    }
}
