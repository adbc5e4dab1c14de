//! The metrics and problems of a chain's interceptors. Only `weir status` says why a module was refused, because the
//! reason may quote events.

use std::sync::atomic::Ordering;

use chrono::{DateTime, Utc};
use weir_core::metrics::{InterceptorMetrics, Problem, ProblemKind, SwapMetrics, Traffic};

use crate::chain::live::LiveChain;
use crate::chain::state::{Refusal, Swap};
use crate::chain::version::GuestVersion;
use crate::sandbox::EventTime;

pub fn metrics(chain: &LiveChain) -> Vec<InterceptorMetrics> {
    chain.versions().iter().map(|version| metrics_of(version)).collect()
}

pub fn problems(chain: &LiveChain) -> Vec<Problem> {
    let mut problems = Vec::new();
    for stage in chain.versions().iter().map(|version| &version.stage) {
        problems.extend(stage.watch.fault.ongoing().map(|fault| Problem::fault(Some(&stage.name), fault, false)));
        problems.extend(stage.journal.lock().last_refusal.as_ref().map(|refusal| refused(&stage.name, refusal)));
    }
    problems
}

fn metrics_of(version: &GuestVersion) -> InterceptorMetrics {
    let (stage, live, is_on_probation) = (&version.stage, version.to_saved(), version.revert_target().is_some());
    let (stats, journal) = (&version.stats, stage.journal.lock());
    let counters = stats.metrics.counters.read();
    let bad_times = EventTime::count_bad_times(counters.iter());
    let swap = |Swap { at, by, module, digest }| SwapMetrics { at, by: by.to_string(), module, digest };
    InterceptorMetrics {
        name: stage.name.clone(),
        module: journal.live.as_ref().filter(|it| version.is(it)).map_or(live.module, |it| it.module.clone()),
        digest: live.digest,
        is_on_probation,
        traffic: Traffic { errors: stats.traps.load(Ordering::Relaxed), ..stats.metrics.traffic.read() },
        busy_seconds: stats.metrics.busy_nanos.get() as f64 / 1e9,
        memory_bytes: stats.metrics.memory_bytes.get(),
        restarts: stats.restarts.load(Ordering::Relaxed),
        swaps: journal.swaps,
        history: journal.history.iter().cloned().map(swap).collect(),
        has_refused_swap: journal.last_refusal.is_some(),
        // Another build of `event-time` has other bytes, but raises the same counters.
        bad_times: (version.is_event_time() || counters.contains_key(EventTime::MISSING_COUNTER)).then_some(bad_times),
        counters,
    }
}

fn refused(interceptor: &str, Refusal { at, module, digest, .. }: &Refusal) -> Problem {
    let lasted = DateTime::parse_from_rfc3339(at).ok().and_then(|at| (Utc::now() - at.to_utc()).to_std().ok());
    let cause = format!("{module} ({digest:.12}) was refused, and the earlier guest goes on. weir status says why");
    Problem::new(ProblemKind::RefusedSwap, Some(interceptor), cause, lasted.unwrap_or_default())
}
