//! The ports of Flume's built-in interceptors, in the sandbox. The tests in their own package compare many more
//! settings with Flume's classes.

use chrono::DateTime;

use crate::support::assert_mentions;
use crate::support::flume::run_flume_until_published;
use crate::support::job::Job;
use crate::support::store::Store;

/// A chain in which each of the eight interceptors affects the output.
const CHAIN: &str = r"
    arrival.type = TIMESTAMP
    arrival.headerName = arrived
    machine.type = org.apache.flume.interceptor.HostInterceptor$Builder
    site.type = static
    site.key = site
    site.value = east
    id.type = org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder
    id.prefix = web-
    quiet.type = regex_filter
    quiet.regex = (?i)\\bdebug\\b(?!-me)|\\s$
    quiet.excludeEvents = true
    fields.type = regex_extractor
    fields.regex = ^\\[([^]]++)] (\\w+) (?<user>\\p{L}+)
    fields.serializers = time level user
    fields.serializers.time.name = timestamp
    fields.serializers.time.type = org.apache.flume.interceptor.RegexExtractorInterceptorMillisSerializer
    fields.serializers.time.pattern = dd/MMM/YYYY:HH:mm:ss Z
    fields.serializers.level.name = level
    fields.serializers.user.name = tmp_user
    phones.type = search_replace
    phones.searchPattern = (?<!\\d)(?<area>1\\d\\d)\\d{4}(\\d{4})(?!\\d)
    phones.replaceString = ${area}\\$$20
    tidy.type = remove_header
    tidy.matching = tmp_.*";

fn job_with_all_eight() -> Job {
    let mut job = Job::plain(Store::Local);
    job.config.source("interceptors", "arrival machine site id quiet fields phones tidy");
    for (key, value) in CHAIN.lines().filter_map(|line| line.trim().split_once(" = ")) {
        job.config.source(&format!("interceptors.{key}"), value);
    }
    job.config.set("sinks.k1.serializer", "header_and_text");
    job
}

/// Returns a random line, and whether the chain should keep it.
fn generated_line(random: &mut fastrand::Rng) -> (String, bool) {
    let time = DateTime::from_timestamp(random.i64(0..2_000_000_000), 0).unwrap().format("%d/%b/%Y:%H:%M:%S");
    let phone = random.u64(9_000_000_000..21_000_000_000);
    let mut one_of = |words: &[&'static str]| *random.choice(words).unwrap();
    let (offset, user) = (one_of(&["+0800", "-03:30", "Z"]), one_of(&["ann", "石嘴山", "Zoë", "42"]));
    let (level, end) = (one_of(&["INFO", "WARN", "Debug", "debug-me", "debugger"]), one_of(&["", "", ".", "7", " "]));
    (format!("[{time} {offset}] {level} {user} called {phone}{end}\n"), level != "Debug" && end != " ")
}

/// The events in the table, with their headers sorted. Timestamps and UUIDs are reduced to their shape.
fn events(job: &Job) -> Vec<String> {
    let comparable = |event: &String| {
        let (headers, body) = event.strip_prefix('{').unwrap().split_once("} ").unwrap();
        let form = |header: &str| match header.split_once('=').unwrap() {
            (name @ ("arrived" | "id"), value) => {
                format!("{name}={}", value.replace(|digit: char| digit.is_ascii_hexdigit(), "#"))
            }
            _ => header.to_owned(),
        };
        let mut headers: Vec<_> = headers.split(", ").map(form).collect();
        headers.sort();
        format!("{} {body}", headers.join(" "))
    };
    let mut events: Vec<_> = job.table.events().iter().map(comparable).collect();
    events.sort();
    events
}

#[test]
#[ignore = "needs Java"]
fn a_chain_of_all_eight_gives_the_events_that_flume_gives() {
    let (mut flume, weir) = (job_with_all_eight(), job_with_all_eight());
    let mut random = fastrand::Rng::with_seed(8);
    let (lines, kept): (String, Vec<bool>) = (0..5000).map(|_| generated_line(&mut random)).unzip();
    let kept = kept.into_iter().filter(|&is_kept| is_kept).count();
    weir.log("startup.log").append(&lines);
    let log = flume.log("startup.log");
    log.append(&lines);

    weir.drain();
    run_flume_until_published(&mut flume, &log, kept);

    let (ours, flumes) = (events(&weir), events(&flume));
    assert_eq!((ours.len(), flumes.len()), (kept, kept));
    ours.iter().zip(&flumes).for_each(|(ours, flumes)| assert_eq!(ours, flumes));
}

#[test]
fn a_time_that_would_block_flume_is_a_dead_letter_and_what_flume_overlooks_is_a_warning() {
    let mut job = job_with_all_eight();
    job.config.source("interceptors.site.preserveExistng", "false").source("interceptors.machine.useIP", "yes");
    let lines = ["[17/Oct/2012:25:00:00 Z] INFO ann\n", "[17/Oct/2012:14:34:44 Z] INFO ann called 13812345678\n"];
    job.log("startup.log").append(lines.concat());

    let drained = job.run(&["run", "--drain"]).expect_code(0);

    let [event] = &events(&job)[..] else { panic!("{:?}", events(&job)) };
    assert!(event.ends_with(" site=east timestamp=1350484484000 [17/Oct/2012:14:34:44 Z] INFO ann called 138$56780"));
    let [letter] = &job.dead_letters()[..] else { panic!("{:?}", job.dead_letters()) };
    assert_mentions(letter["reason"].as_str().unwrap(), &["17/Oct/2012:25:00:00 Z", "serializers.time.pattern"]);
    let line = format!("agent.conf:{}", job.config.line_of("sources.r1.interceptors.site.preserveExistng"));
    assert_mentions(&drained.log, &[&line, "site.preserveExisting?", "useIP: \"yes\" counts as false"]);
    assert_eq!(drained.log.matches("interceptors.").count(), 3, "{}", drained.log);
}
