//! A seeded mix of swaps, redos, rewrites, compactions, expiries and kills, against a model that knows only the lines
//! and the commands. `WEIR_TEST_STEPS` makes it longer.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{Days, NaiveDate, Utc};

use super::{command, run};
use crate::support::job::Job;
use crate::support::lines::joined;
use crate::support::process::Process;
use crate::support::seeded;
use crate::support::store::Store;

const DAYS: u64 = 30;
const USERS: u64 = 12;
const STEPS: [&str; 7] = [
    "rewrite-before-plan",
    "rewrite-after-head",
    "rewrite-before-out",
    "rewrite-after-leaving",
    "rewrite-before-in",
    "rewrite-before-done",
    "redo-before-letters",
];

/// What a version of the chain does.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Chain {
    /// Files each event under the next day.
    misfiles: bool,
    drops_kind: u64,
    rejects: bool,
}

struct Event {
    day: u64,
    user: u64,
    kind: u64,
    chain: Chain,
    is_masked: bool,
    is_erased: bool,
}

struct Model {
    first_day: NaiveDate,
    events: Vec<Event>,
    versions: Vec<Chain>,
    /// The days before this one have expired.
    horizon: u64,
}

impl Model {
    fn line(&self, id: usize, phone: &str) -> String {
        let Event { day, user, kind, .. } = self.events[id];
        format!(
            r#"{{"ts":"{}T20:00:00Z","id":{id},"user":"u{user}","kind":"k{kind}","phone":"{phone}"}}"#,
            self.first_day + Days::new(day)
        )
    }

    fn note(&mut self, chain: Chain) {
        if !self.versions.contains(&chain) {
            self.versions.push(chain);
        }
    }

    #[track_caller]
    fn assert_is(&self, job: &Job) {
        let (mut partitions, mut letters) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        for (id, event) in self.events.iter().enumerate() {
            let (day, is_refused) = (event.day + u64::from(event.chain.misfiles), event.kind == event.chain.drops_kind);
            letters.extend((is_refused && event.chain.rejects && !event.is_erased).then_some(id));
            if !is_refused && !event.is_erased && day >= self.horizon {
                let line = self.line(id, if event.is_masked { "p00" } else { "p7" });
                partitions.entry(format!("dt={}", self.first_day + Days::new(day))).or_default().push(line);
            }
        }
        let mut found = job.table.partitions();
        found.values_mut().chain(partitions.values_mut()).for_each(|rows| rows.sort());
        assert_eq!(found, partitions);
        let id = |letter: serde_json::Value| {
            letter["body"]
                .as_str()
                .unwrap()
                .split(['"', ':', ','])
                .skip_while(|it| *it != "id")
                .find_map(|it| it.parse::<usize>().ok())
                .unwrap()
        };
        let mut found = Vec::from_iter(job.dead_letters().into_iter().map(id));
        found.sort_unstable();
        assert_eq!(found, Vec::from_iter(letters));
        run(job, &["verify"]).expect_code(0);
    }
}

fn configure(job: &mut Job, chain: Chain) {
    job.config.guest("timeZone", if chain.misfiles { "Asia/Tokyo" } else { "UTC" });
    job.config.source("interceptors.i0.equals", format!("k{}", chain.drops_kind));
    job.config.source("interceptors.i0.onMismatch", if chain.rejects { "reject" } else { "drop" });
}

#[test]
fn any_mix_of_swaps_repairs_and_kills_leaves_the_table_that_a_model_predicts() {
    let (mut random, mut job) = (seeded(), Job::reference(Store::Local));
    job.config
        .source("interceptors", "i0 i1")
        .guest("type", "event-time")
        .guest("field", "ts")
        .sink("fileType", "DataStream");
    let filter = |field| [("type", "filter"), ("field", field), ("excludeEvents", "true")];
    let mask = [("type", "mask"), ("regex", "\"p(?<secret>[0-9])"), ("replacement", "00")];
    let erasers = (0..USERS).map(|user| (format!("erase{user}"), filter("user")));
    for (name, keys) in erasers.chain([("i0".to_owned(), filter("kind")), ("hide".to_owned(), mask)]) {
        keys.iter().for_each(|(key, value)| _ = job.config.source(&format!("interceptors.{name}.{key}"), value));
    }
    (0..USERS).for_each(|user| _ = job.config.source(&format!("interceptors.erase{user}.equals"), format!("u{user}")));
    let mut chain = Chain { misfiles: false, drops_kind: 0, rejects: false };
    configure(&mut job, chain);
    let first_day = Utc::now().date_naive() - Days::new(100);
    let mut model = Model { first_day, events: Vec::new(), versions: Vec::new(), horizon: 0 };
    let start = |job: &Job| {
        let mut agent = Process::spawn(&mut job.command(&["run", "--no-reload-conf"]));
        agent.wait_for_log(": running");
        agent
    };
    let mut agent = start(&job);

    for step in 0..std::env::var("WEIR_TEST_STEPS").map_or(30, |steps| steps.parse().unwrap()) {
        let failpoint = random.bool().then(|| format!("{}=return", STEPS[random.usize(..STEPS.len())]));
        let repair = |job: &Job, args: &[&str]| {
            println!("{step}: {args:?}, killed at {failpoint:?}");
            let killed = failpoint.as_ref().map(|it| Process::spawn(command(job, args).env("FAILPOINTS", it)).wait());
            match killed.filter(|exit| !exit.was_aborted()) {
                Some(exit) => exit.expect_code(0),
                None => run(job, args).expect_code(0),
            }
        };
        match if step == 0 { 0 } else { random.u8(..12) } {
            0..=3 => {
                if step > 0 && random.bool() {
                    chain = Chain { misfiles: random.bool(), drops_kind: random.u64(..3), rejects: random.bool() };
                    configure(&mut job, chain);
                    run(&job, &["reload", "--force"]).expect_code(0);
                }
                println!("{step}: lines through {chain:?}");
                let (first, log) = (model.events.len(), job.log("a.log"));
                let event = |_| Event {
                    day: random.u64(..DAYS),
                    user: random.u64(..USERS),
                    kind: random.u64(..4),
                    chain,
                    is_masked: false,
                    is_erased: false,
                };
                model.events.extend((0..80).map(event));
                model.note(chain);
                log.append(joined((first..model.events.len()).map(|id| model.line(id, "p7"))));
                if random.u8(..3) == 0 {
                    agent.kill();
                    agent = start(&job);
                }
                agent.wait_until("the lines to be committed", || job.position(&log) == Some(log.size()));
            }
            4..=6 => {
                let index = random.usize(..model.versions.len());
                repair(&job, &["redo", &(index + 1).to_string(), "--apply"]);
                let version = model.versions[index];
                model.events.iter_mut().filter(|event| event.chain == version).for_each(|event| event.chain = chain);
            }
            7 => {
                let user = random.u64(..USERS);
                repair(&job, &["rewrite", "--through", &format!("erase{user}"), "--purge", "--apply"]);
                model.events.iter_mut().for_each(|event| event.is_erased |= event.user == user);
            }
            8 => {
                repair(&job, &["rewrite", "--through", "hide", "--apply"]);
                model.events.iter_mut().for_each(|event| event.is_masked = true);
            }
            9 => _ = repair(&job, &["compact"]),
            10 if model.horizon < DAYS / 2 => {
                // The age reaches back to the middle of the first day that is kept.
                model.horizon += random.u64(1..4);
                let noon = (first_day + Days::new(model.horizon)).and_hms_opt(12, 0, 0).unwrap().and_utc();
                repair(
                    &job,
                    &["expire", "--older-than", &format!("{}s", (Utc::now() - noon).num_seconds()), "--apply"],
                );
            }
            _ => {
                agent.stop();
                model.assert_is(&job);
                agent = start(&job);
            }
        }
    }
    agent.stop();
    model.assert_is(&job);
}
