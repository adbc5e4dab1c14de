//! Sorts a batch's events by path. The template is expanded once for each distinct path, not for each event.

use std::mem;

use foldhash::HashMap;
use weir_core::event::{Batch, Column, TIMESTAMP, parse_timestamp};

use super::clock::{Clock, Moment};
use super::template::{EXACT, Template};

const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 4000;
/// Replaces a file prefix that expands to nothing, since the file's name would otherwise start with a dot.
const DEFAULT_PREFIX: &str = "FlumeData";

pub struct Route {
    /// The folder and the file prefix, below the root. The error says why these events have no path.
    pub bucket: Result<String, String>,
    pub events: Vec<u32>,
}

pub struct Router {
    pub template: Template,
    pub clock: Clock,
    pub uses_arrival: bool,
    pub root_length: usize,
    /// How many bytes a file's name has in addition to its prefix.
    pub name_overhead: usize,
}

impl Router {
    /// `now` is in milliseconds since the epoch.
    pub fn route(&self, batch: &Batch, now: i64) -> Vec<Route> {
        let columns: Vec<Option<&Column>> = self.template.headers().iter().map(|name| batch.header(name)).collect();
        let (step, timestamps) = (self.template.time_step(), batch.header(TIMESTAMP));
        let mut routes = Routes::default();
        let mut by_key: HashMap<Vec<i64>, usize> = HashMap::default();
        let (mut key, mut last_key, mut last_route) = (Vec::new(), Vec::new(), None);
        for event in 0..batch.len() {
            key.clear();
            key.extend(columns.iter().flatten().map(|column| i64::from(column.codes()[event])));
            let mut moment = None;
            if let Some(step) = step {
                match self.moment(timestamps.and_then(|column| column.get(event)), now) {
                    Ok(found) => key.extend(time_key(*moment.insert(found), step)),
                    Err(reason) => {
                        let route = routes.index(Err(reason.to_owned()));
                        routes.all[route].events.push(event as u32);
                        continue;
                    }
                }
            }
            // Consecutive events often share a path, and comparing keys costs less than hashing them.
            let same_as_last = last_route.filter(|_| key.iter().eq(&last_key));
            let route = same_as_last.or_else(|| by_key.get(&key).copied()).unwrap_or_else(|| {
                let values: Vec<_> =
                    columns.iter().map(|it| it.and_then(|it| it.get(event)).unwrap_or_default()).collect();
                let route = routes.index(self.bucket(&values, moment));
                by_key.insert(key.clone(), route);
                route
            });
            routes.all[route].events.push(event as u32);
            last_route = Some(route);
            mem::swap(&mut key, &mut last_key);
        }
        routes.all
    }

    fn moment(&self, timestamp: Option<&[u8]>, now: i64) -> Result<Moment, &'static str> {
        let millis = match timestamp {
            _ if self.uses_arrival => Some(now),
            Some(text) => parse_timestamp(text),
            None => {
                return Err("the path has time escapes and the event has no timestamp header \
                            (help: add an event-time interceptor, or set hdfs.useLocalTimeStamp = true)");
            }
        };
        millis.and_then(|millis| self.clock.moment(millis)).ok_or(
            "the path has time escapes and the timestamp header is not a time \
             (help: set it in milliseconds since 1970)",
        )
    }

    fn bucket(&self, values: &[&[u8]], moment: Option<Moment>) -> Result<String, String> {
        let too_long = |what, limit| {
            format!("its headers make a {what} of over {limit} bytes (help: shorten them in an interceptor)")
        };
        if values.iter().any(|value| value.len() > MAX_NAME_BYTES) {
            return Err(too_long("file or folder name", MAX_NAME_BYTES));
        }
        let mut bucket = self.template.expand(values, moment);
        if bucket.is_empty() || bucket.ends_with('/') {
            bucket += DEFAULT_PREFIX;
        }
        let mut lengths = bucket.rsplit('/').map(str::len);
        let file_name = lengths.next().unwrap_or(0) + self.name_overhead;
        if lengths.chain([file_name]).any(|length| length > MAX_NAME_BYTES) {
            return Err(too_long("file or folder name", MAX_NAME_BYTES));
        }
        if self.root_length + bucket.len() + self.name_overhead > MAX_PATH_BYTES {
            return Err(too_long("path", MAX_PATH_BYTES));
        }
        Ok(bucket)
    }
}

/// A key that is equal for two moments only if the time escapes give both the same text.
pub fn time_key(Moment { millis, shown }: Moment, step: i64) -> [i64; 2] {
    // `%s` rounds toward zero, so before 1970 its seconds do not line up with the wall clock's.
    if step == EXACT || millis < 0 {
        return [millis, i64::MAX];
    }
    let offset = i64::from(shown.offset().local_minus_utc());
    [(shown.timestamp() + offset).div_euclid(step), offset]
}

#[derive(Default)]
struct Routes {
    all: Vec<Route>,
    by_bucket: HashMap<Result<String, String>, usize>,
}

impl Routes {
    fn index(&mut self, bucket: Result<String, String>) -> usize {
        *self.by_bucket.entry(bucket).or_insert_with_key(|bucket| {
            self.all.push(Route { bucket: bucket.clone(), events: Vec::new() });
            self.all.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::layout::clock::Rounding;
    use weir_core::config::Zone;

    fn router(text: &str, clock: Clock) -> Router {
        Router {
            template: Template::parse(text).unwrap(),
            clock,
            uses_arrival: false,
            root_length: 1,
            name_overhead: 32,
        }
    }

    fn batch(timestamps: &[String]) -> Batch {
        let mut batch = Batch::from_stream(String::new(), timestamps.iter().collect(), &vec![0; timestamps.len()]);
        for (event, timestamp) in timestamps.iter().enumerate().filter(|(_, text)| !text.is_empty()) {
            batch.header_mut(TIMESTAMP).set(event, timestamp);
        }
        batch
    }

    #[test]
    fn every_event_gets_the_path_that_it_would_get_alone() {
        let mut random = fastrand::Rng::with_seed(3);
        let clocks_go_back = 1_636_264_800_000;
        for text in ["%Y%m%d/f", "%H %z/f", "%M/f", "%s", "%t", "%d/%{timestamp}"] {
            for rounding in
                [None, Some(Rounding { step: 420, cycle: 3600 }), Some(Rounding { step: 18_000, cycle: 86_400 })]
            {
                let router = router(text, Clock { zone: Zone::named("America/New_York").unwrap(), rounding });
                let near = |random: &mut fastrand::Rng| match random.bool() {
                    true => clocks_go_back + random.i64(-30_000_000..30_000_000),
                    false => random.i64(-3000..3000),
                };
                let times: Vec<String> = (0..300).map(|_| near(&mut random).to_string()).collect();
                let routes = router.route(&batch(&times), 0);
                assert_eq!(routes.iter().map(|route| route.events.len()).sum::<usize>(), times.len());
                for (route, &event) in routes.iter().flat_map(|route| route.events.iter().map(move |it| (route, it))) {
                    assert_eq!(route.bucket, router.route(&batch(&times[event as usize..][..1]), 0)[0].bucket);
                }
            }
        }
    }

    #[test]
    fn an_event_with_no_usable_time_or_too_long_a_name_has_no_path() {
        let times = ["", "1.5", "9223372036854775807", &format!("{:0>230}", 1), "1"].map(str::to_owned);
        let routes = router("%Y/%{timestamp}", Clock { zone: Zone::UTC, rounding: None }).route(&batch(&times), 0);
        let expected = [("no timestamp", vec![0]), ("not a time", vec![1, 2]), ("255 bytes", vec![3])];
        for (route, (reason, events)) in routes.iter().zip(expected) {
            assert!(route.bucket.as_ref().unwrap_err().contains(reason));
            assert_eq!(route.events, events);
        }
        assert_eq!(routes[3].bucket.as_deref(), Ok("1970/1"));
    }
}
