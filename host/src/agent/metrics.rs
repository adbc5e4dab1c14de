//! Takes one reading of the whole agent's metrics, with secrets redacted.

use std::cmp::Reverse;

use weir_core::metrics::{AgentMetrics, Problem, ProblemKind};
use weir_core::os::machine;

use super::Agent;
use crate::flow::Flow;

/// A fixed message, because the real reason may quote any value of the configuration.
const REFUSED_RELOAD: &str =
    "the changed configuration was refused, and the agent goes on as it was. weir status says why";

impl Agent {
    pub fn metrics(&self) -> AgentMetrics {
        let (flows, problems): (Vec<_>, Vec<Vec<Problem>>) = self.each_flow(Flow::metrics).into_iter().unzip();
        let mut problems = problems.concat();
        problems
            .extend((self.reload_refusal.lock().as_ref()).map(|(_, at)| {
                Problem::new(ProblemKind::RefusedReload, None, REFUSED_RELOAD.to_owned(), at.elapsed())
            }));
        problems.sort_by_key(|problem| Reverse((problem.is_stuck, problem.seconds)));
        let identity = &self.options.identity;
        let mut metrics = AgentMetrics {
            agent: identity.agent.clone(),
            host: machine::hostname().to_owned(),
            pid: identity.pid,
            version: identity.version.clone(),
            uptime_seconds: self.uptime().as_secs_f64(),
            problems,
            flows,
        };
        metrics.redact(&self.secrets.lock());
        metrics
    }

    /// Adds values to redact. Earlier secrets are kept, since a fault or a swap's history may still quote them.
    pub(super) fn keep_secrets(&self, more: &[String]) {
        let mut secrets = self.secrets.lock();
        secrets.extend_from_slice(more);
        // Longest first, since one secret may contain another.
        secrets.sort_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
        secrets.dedup();
    }
}
