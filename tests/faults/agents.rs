//! Faults of agents: kills, stops, crashes, freezes, and changes to their interceptors.

use std::mem;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};
use std::thread;

use super::{Fault, Subject};
use crate::kafka::checkpoint_steps;
use crate::support::binary;
use crate::support::process::{Process, Signal};

pub const FAULTS: &[Fault] = &[
    ("an agent is killed", |subject| subject.replace_agent(Signal::KILL)),
    ("an agent is stopped", |subject| subject.replace_agent(Signal::TERM)),
    ("an agent crashes in a checkpoint", crash),
    ("an agent is frozen", freeze),
    ("a swap would drop every event", mistype_filter),
    ("a mask is added or changed", change_mask),
];

impl Subject<'_> {
    pub fn start_agents(&mut self) {
        while self.agents.len() < self.hosts {
            self.agents.push(spawn_lasting(self.command()));
        }
    }

    /// Kills or stops all the job's agents. The exit status is ignored, because an agent that stops while HDFS recovers
    /// may have to leave its files to a successor, and then exits with an error.
    pub fn end_agents(&mut self) {
        let signal = if self.random.bool() { Signal::KILL } else { Signal::TERM };
        self.agents.iter_mut().for_each(|agent| agent.signal(signal));
        self.agents.drain(..).for_each(|agent| drop(agent.wait()));
    }

    pub fn wait_until_running(&mut self) {
        // A flow that starts during an outage logs that it works only after the outage.
        let is_running = |log: String| log.contains(": running") || log.contains("working again");
        for agent in &mut self.agents {
            let log = agent.log_reader();
            agent.wait_until("the agent to run", || is_running(log()));
        }
    }

    /// The command that starts an agent. An agent of a Kafka group needs no local state, so it gets a new state folder.
    pub fn command(&self) -> Command {
        if self.input.as_topic().is_some() { self.job.on_a_new_host() } else { self.job.command(&["run"]) }
    }

    fn take_agent(&mut self) -> Process {
        self.agents.remove(self.random.usize(..self.agents.len()))
    }

    fn replace_agent(&mut self, signal: Signal) -> bool {
        self.take_agent().end_with(signal);
        self.start_agents();
        true
    }
}

/// Spawns from a permanent thread, because a child is killed when the thread that started it ends, and each round has
/// new threads.
fn spawn_lasting(mut command: Command) -> Process {
    static SPAWNER: LazyLock<Sender<Box<dyn FnOnce() + Send>>> = LazyLock::new(|| {
        let (sender, jobs) = channel::<Box<dyn FnOnce() + Send>>();
        thread::spawn(|| jobs.into_iter().for_each(|job| job()));
        sender
    });
    let (sender, spawned) = channel();
    SPAWNER.send(Box::new(move || drop(sender.send(Process::spawn(&mut command).quietly())))).unwrap();
    spawned.recv().unwrap()
}

fn crash(subject: &mut Subject) -> bool {
    subject.take_agent().end_with(Signal::TERM);
    let step = subject.random.choice(checkpoint_steps()).unwrap();
    let failpoints = format!("{step}={}*off->return", subject.random.usize(..3));
    // Only a test build has failpoints.
    let usual = mem::replace(&mut subject.job.binary, binary());
    let mut agent = Process::spawn(subject.command().env("FAILPOINTS", failpoints)).quietly();
    subject.job.binary = usual;
    for _ in 0..10 {
        if !agent.has_exited() {
            subject.feed();
            subject.pause();
        }
    }
    // This job publishes files only when it stops, so some failpoints are reached only then.
    let exit = if agent.has_exited() { agent.wait() } else { agent.end_with(Signal::TERM) };
    subject.start_agents();
    exit.was_aborted()
}

fn freeze(subject: &mut Subject) -> bool {
    let mut frozen = subject.take_agent();
    frozen.signal(Signal::STOP);
    if subject.agents.is_empty() {
        subject.feed();
        subject.pause();
    } else {
        subject.catch_up();
    }
    frozen.signal(Signal::CONT);
    subject.agents.push(frozen);
    true
}

fn mistype_filter(subject: &mut Subject) -> bool {
    // An agent that starts on a new host would treat the bad filter as its first configuration, which gets no trial.
    subject.catch_up();
    subject.wait_until_running();
    let (sound, refusals) = (subject.job.config.clone(), count(subject, "wasm.trial.maxDropped"));
    let names = format!("{} typo", sound.get("sources.r1.interceptors").unwrap());
    subject.job.config.source("interceptors", names).source("interceptors.typo.type", "regex_filter");
    subject.job.config.source("interceptors.typo.regex", "AppStrat");
    subject.job.save();
    for tries in 0.. {
        assert!(tries < 300, "the typo was never refused");
        subject.feed();
        subject.pause();
        if count(subject, "wasm.trial.maxDropped") > refusals {
            break;
        }
    }
    subject.job.config = sound;
    subject.job.save();
    true
}

/// Adds or changes a mask. The mask matches nothing in the events, but it moves the dead letters out of the table.
fn change_mask(subject: &mut Subject) -> bool {
    subject.job.config.source("interceptors", "hide i1").source("interceptors.hide.type", "mask");
    subject.job.config.source("interceptors.hide.regex", format!("secret-{}", subject.random.u32(..)));
    subject.job.save();
    true
}

fn count(subject: &Subject, text: &str) -> usize {
    subject.agents.iter().map(|agent| agent.log().matches(text).count()).sum()
}
